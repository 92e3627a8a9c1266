"""The lengths at which scenes are compared."""

from collections.abc import Sequence

from sgalign.scene import Scene
from sgalign.settings import Settings


def voxel_m_for(scenes: Sequence[Scene], settings: Settings) -> float:
    """The voxel size that suits these clouds, unless the caller has set one."""
    return settings.voxel_m or 0.08


def centre_noise_m_for(scenes: Sequence[Scene], settings: Settings) -> float:
    """How far centres are expected to shift between these maps, unless the caller has said."""
    return settings.centre_noise_m or 0.1
