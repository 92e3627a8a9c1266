"""Poses under examination, and how to tell which of them are distinct."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sgalign.aligner.level import Level
from sgalign.aligner.score import Measurements

APART = 4.0  # twice the reach of refinement: poses that differ by less are one answer
DRIFT_COSINE = np.cos(np.radians(10))  # a map bends by less, and a symmetry turns by more
CLEARLY_BETTER = 1.0  # in merit: about one more sample that fits
GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True, eq=False)
class Candidate:
    level: Level
    T: np.ndarray
    """Between the level's own frames."""
    log_odds: float
    """That it is right, judged on its own."""
    batch: Measurements
    index: int
    """Its place in the batch of poses with which it was measured."""

    def measured(self, name: str) -> float:
        return float(self.batch[name][self.index])

    @cached_property
    def T_ref_from_src(self) -> np.ndarray:
        return self.level.scene_poses(self.T)


class Suppression:
    """Non-maximum suppression over many batches: it passes over a pose that lies near a better one picked before."""

    def __init__(self, samples: np.ndarray) -> None:
        homogeneous = np.column_stack([samples, np.ones(len(samples))])
        # With this factor, the distance between two places is how far apart two poses put the samples.
        self._spread = np.linalg.cholesky(homogeneous.T @ homogeneous / len(samples) + 1e-6 * np.eye(4))
        self._places, self._merits = np.empty((0, 12)), np.empty(0)

    def pick(self, poses: np.ndarray, merits: np.ndarray, count: int) -> np.ndarray:
        """Indices of up to `count` poses, best first."""
        places, left = (poses[:, :3] @ self._spread).reshape(-1, 12), merits.astype(float)
        squares = (places**2).sum(axis=1)
        near = squares[:, None] - 2 * places @ self._places.T + (self._places**2).sum(axis=1) < APART**2
        left[(near & (merits[:, None] <= self._merits + CLEARLY_BETTER)).any(axis=1)] = -np.inf
        chosen: list[int] = []
        while len(chosen) < min(count, len(left)) and left[best := int(left.argmax())] > -np.inf:
            chosen.append(best)
            left[squares - 2 * places @ places[best] + squares[best] < APART**2] = -np.inf
        self._places, self._merits = np.vstack([self._places, places[chosen]]), np.append(self._merits, merits[chosen])
        return np.array(chosen, int)


def distinct(candidates: list[Candidate]) -> list[Candidate]:
    """Best first, less those that lie near a better one, or meet it somewhere and bend away as drift does."""
    ranked = sorted(candidates, key=lambda candidate: -candidate.log_odds)
    if len(ranked) < 2:
        return ranked
    level = ranked[0].level
    poses = np.array([c.T if c.level is level else level.own_poses(c.T_ref_from_src) for c in ranked])
    linear, samples = poses[:, :3, :3].reshape(-1, 9), level.samples[:: len(level.samples) // 64 + 1]
    linear = linear / np.linalg.norm(linear, axis=1, keepdims=True)
    placed = poses[:, :3, :3] @ samples.T + poses[:, :3, 3:]
    gaps = np.sqrt(((placed[:, None] - placed) ** 2).sum(axis=2))
    same = np.where(3 * linear @ linear.T > 1 + 2 * DRIFT_COSINE, gaps.min(axis=2), gaps.mean(axis=2)) < APART
    kept: list[int] = []
    for index, row in enumerate(same.tolist()):
        if not any(row[better] for better in kept):
            kept.append(index)
    return [ranked[index] for index in kept]


def scattered(count: int) -> np.ndarray:
    """The numbers below `count`, in an order of which every beginning is evenly spread."""
    return np.argsort((np.arange(count) + 0.5) * GOLDEN_RATIO % 1)
