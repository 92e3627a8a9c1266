"""What a caller may tune."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sgalign.errors import InputError
from sgalign.scene import Scene


@dataclass(frozen=True)
class Settings:
    """The defaults suit indoor scans in metres, and the confidence is calibrated for them."""

    voxel_m: float = 0.08
    """Working resolution for clouds. Every other distance of the point search is a multiple of it."""
    centre_noise_m: float = 0.1
    """How far an object's centre typically shifts between two maps without points."""
    min_confidence: float = 0.5
    """A pose less likely than this to be right is withheld."""
    effort: float = 1.0
    """Scales how long the search goes on while no pose is decisive."""
    synonyms: bool = False
    """Compare labels by meaning, through the text model of the `text` extra."""
    affinity: Callable[[Scene, Scene], np.ndarray] | None = None
    """Gives an (n_src, n_ref) similarity from 0 to 1 to use in place of labels, such as a learned one."""
    top_k: int = 2
    """For methods that only rank nodes: how many matches per object feed the registration."""

    def __post_init__(self) -> None:
        for name in ("voxel_m", "centre_noise_m", "effort", "top_k"):
            if not 0 < getattr(self, name) < math.inf:
                raise InputError(f"{name} must be a positive number, not {getattr(self, name)}")
        if not 0 <= self.min_confidence <= 1:
            raise InputError(f"min_confidence must be from 0 to 1, not {self.min_confidence}")
