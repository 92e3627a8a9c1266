"""Poses under examination, and how to tell which of them are distinct."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from sgalign.aligner.level import Level
from sgalign.aligner.score import Measurements, shares
from sgalign.aligner.stages import Stages
from sgalign.geometry.compiled import lean_kernel

APART = 4.0  # twice the reach of refinement: proposals that differ by less come to the same pose
DRIFT_COSINE = np.cos(np.radians(10))  # a map bends by less, and a symmetry turns by more
CLEARLY_BETTER = 1.0  # in merit: about one more sample that fits
MAX_CANDIDATES = 24
GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True, eq=False)
class Candidate:
    level: Level
    T: np.ndarray
    """Between the level's own frames."""
    log_odds: float
    """Judged on its own. They count from the `bar` of its ranking."""
    batch: Measurements
    index: int
    """Its place in the batch of poses with which it was measured."""

    def measured(self, name: str) -> float:
        return float(self.batch[name][self.index])

    @cached_property
    def T_ref_from_src(self) -> np.ndarray:
        return self.level.scene_poses(self.T)


@dataclass(frozen=True, eq=False)
class Ranking:
    candidates: list[Candidate]
    """Distinct, best first."""
    stages: Stages

    def __bool__(self) -> bool:
        return bool(self.candidates)

    @property
    def best(self) -> Candidate:
        return self.candidates[0]

    @cached_property
    def log_odds(self) -> np.ndarray:
        return np.array([candidate.log_odds for candidate in self.candidates])

    @cached_property
    def bar(self) -> float:
        return self.stages.pose_model.bar(self.log_odds).item()

    @cached_property
    def chances(self) -> np.ndarray:
        """What is left of 1 is the chance that none is right."""
        return shares(self.log_odds - self.bar)

    def is_sure(self, least: float) -> bool:
        return bool(self) and self.best.measured("constraint") > 0 and self.chances[0] > least

    def joined_by(self, more: list[Candidate]) -> "Ranking":
        if not more:
            return self
        return Ranking(distinct(self.candidates + more, 2 * self.stages.tolerance)[:MAX_CANDIDATES], self.stages)


class Suppression:
    """Non-maximum suppression over many batches: it passes over a pose that lies near a better one picked before."""

    def __init__(self, samples: np.ndarray) -> None:
        homogeneous = np.column_stack([samples, np.ones(len(samples))])
        # With this factor, the distance between two places is how far apart two poses put the samples.
        self._spread = np.linalg.cholesky(homogeneous.T @ homogeneous / len(samples) + 1e-6 * np.eye(4))
        self._places, self._merits = np.empty((0, 12)), np.empty(0)

    def pick(self, poses: np.ndarray, merits: np.ndarray, count: int) -> np.ndarray:
        """Indices of up to `count` poses, best first."""
        if len(poses) == 0:
            return np.empty(0, int)
        order, earlier = np.argsort(-merits, kind="stable"), len(self._merits)
        places = np.concatenate([self._places, (poses[order, :3] @ self._spread).reshape(-1, 12)])
        merits, kept = np.concatenate([self._merits, merits[order]]), np.arange(len(places))
        kept = kept[: _keep_apart(places, merits, earlier, earlier + count, kept)]
        self._places, self._merits = places[kept], merits[kept]
        return order[kept[earlier:] - earlier]


@lean_kernel
def _keep_apart(places: np.ndarray, merits: np.ndarray, count: int, most: int, kept: np.ndarray) -> int:
    """Adds to the first `count` of `kept`, and says how many they are then."""
    for k in range(count, len(places)):
        wanted = count < most
        for other in kept[: count * wanted]:
            squared = 0.0
            for axis in range(places.shape[1]):
                squared += (places[k, axis] - places[other, axis]) ** 2
            wanted &= (squared >= APART**2) | (merits[k] > merits[other] + CLEARLY_BETTER)
        kept[count] = k
        count += wanted
    return count


def distinct(candidates: list[Candidate], apart: float) -> list[Candidate]:
    """Best first, less those that lie near a better one, or meet it somewhere and bend away as drift does."""
    ranked = sorted(candidates, key=lambda candidate: -candidate.log_odds)
    level = ranked[0].level
    poses = level.own_poses(np.array([candidate.T_ref_from_src for candidate in ranked]))
    linear, samples = poses[:, :3, :3].reshape(-1, 9), level.samples[:: len(level.samples) // 64 + 1]
    linear = linear / np.linalg.norm(linear, axis=1, keepdims=True)
    worse, better = np.nonzero(np.tril(3 * linear @ linear.T > 1 + 2 * DRIFT_COSINE, -1))
    steps = poses[worse, :3] - poses[better, :3]
    meeting = ((steps[..., :3] @ samples.T + steps[..., 3:]) ** 2).sum(axis=1).min(axis=1) < apart**2
    centres = poses[:, :3, :3] @ level.centre + poses[:, :3, 3]
    near = ((centres[:, None] - centres) ** 2).sum(axis=2) + level.radius**2 * 2 * (1 - linear @ linear.T) < apart**2
    near[worse[meeting], better[meeting]] = True
    kept = np.ones(len(ranked), bool)
    for one, other in np.argwhere(np.tril(near, -1)).tolist():
        kept[one] &= not kept[other]
    return list(compress(ranked, kept))


def scattered(count: int) -> np.ndarray:
    """The numbers below `count`, in an order of which every beginning is evenly spread."""
    return np.argsort((np.arange(count) + 0.5) * GOLDEN_RATIO % 1)
