"""How remarkable it is for two objects to coincide."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sgalign.aligner.affinity import Affinity
from sgalign.aligner.objects.fitting import assign
from sgalign.aligner.objects.prepared import Layout

SCALE_PER_NOISE = 0.5  # the scale of `shift_density` at which the median shift is about the noise length
SEARCH_TRUST = 0.8  # the share of labels taken to be right while searching


@dataclass(frozen=True, eq=False)
class Chance:
    src: Layout
    ref: Layout
    affinity: Affinity
    noise_m: float
    scale_m: float
    surprise: np.ndarray
    """(n_src, n_ref): how much more alike a pair is than the source object and a random partner; 1 if unknown."""
    density: np.ndarray
    """Around each reference object."""
    odds: np.ndarray
    """(n_src, n_ref): times the density of a shift, the odds of "the same object" against "a chance hit"."""

    @classmethod
    def of(cls, src: Layout, ref: Layout, affinity: Affinity, noise_m: float) -> "Chance":
        surprise = np.add(affinity.kind, np.float32(1), order="C")
        surprise /= surprise.mean(axis=1, keepdims=True) + np.float32(1e-6)
        density = ref.density(noise_m).astype(np.float32)
        odds = trusting(surprise, SEARCH_TRUST)
        odds /= density
        return cls(src, ref, affinity, noise_m, SCALE_PER_NOISE * noise_m, surprise, density, odds)

    def partners(self, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Per pose and source object: its partner or -1, and the squared distance to its first choice, if any."""
        shape = len(poses), len(self.odds)
        partners, squared, claims = np.empty(shape, np.int64), np.empty(shape), np.empty((len(self.density), 2))
        assign(self.src.sites, self.ref.sites, self.odds, self.scale_m, poses, partners, squared, claims)
        return partners, squared


def trusting(surprise: Any, trust: Any) -> Any:
    """The surprise when only that share of the labels is right."""
    return trust * surprise + (1 - trust)
