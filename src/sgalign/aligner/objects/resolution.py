"""How far object centres are expected to shift between two maps."""

from collections.abc import Sequence

from sgalign.aligner.objects.prepared import layout_of
from sgalign.scene import Scene
from sgalign.settings import Settings

NOISE_PER_SPACING = 0.08  # sparse maps are of larger things, seen from further away


def spacing_m(scene: Scene) -> float:
    return layout_of(scene, 1.0).spacing_m + 1e-9


def centre_noise_m_for(scenes: Sequence[Scene], settings: Settings) -> float:
    spacings = [spacing_m(scene) for scene in scenes if len(scene.ids) > 1]
    return settings.centre_noise_m or max(0.1, NOISE_PER_SPACING * min(spacings, default=0))
