"""What a caller may tune, or knows beforehand."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sgalign.errors import InputError
from sgalign.scene import Scene


@dataclass(frozen=True)
class Settings:
    """The defaults suit any sensor and any size of scene."""

    voxel_m: float | None = None
    """Working resolution for clouds; by default it comes from the data."""
    centre_noise_m: float | None = None
    """How far an object's centre typically shifts between two maps without points; by default from the data."""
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
            if getattr(self, name) is not None and not 0 < getattr(self, name) < math.inf:
                raise InputError(f"{name} must be a positive number, not {getattr(self, name)}")
        if not 0 <= self.min_confidence <= 1:
            raise InputError(f"min_confidence must be from 0 to 1, not {self.min_confidence}")


@dataclass(frozen=True, eq=False)
class Prior:
    """A guess of the pose with its spread, as odometry gives it: T_true = T_ref_from_src @ exp(xi).

    The spread is a standard deviation per axis, at the source's origin: one number or three, in metres and in degrees.
    Or it is the 6x6 covariance of xi = (rotation in rad, translation in m), given as `covariance` or second argument.
    """

    T_ref_from_src: ArrayLike
    sigma_m: ArrayLike | None = None
    sigma_deg: ArrayLike | None = None
    covariance: ArrayLike | None = None
