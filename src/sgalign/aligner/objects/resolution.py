"""How far object centres are expected to shift between two maps."""

from collections.abc import Sequence

from sgalign.aligner.objects.layout import NOISE_PER_SPACING, layout_of
from sgalign.scene import Scene
from sgalign.settings import Settings


def centre_noise_m_for(scenes: Sequence[Scene], settings: Settings) -> float:
    """It goes with the spacing of the densest map, since sparse maps are of larger things seen from further away."""
    noises_m = (layout_of(scene).unit_m for scene in scenes if len(scene.ids) > 1)
    return settings.centre_noise_m or min(noises_m, default=NOISE_PER_SPACING)  # a lone object fits any spacing
