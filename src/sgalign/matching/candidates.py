"""Poses under examination, and the ways in which both searches sift them."""

from dataclasses import dataclass

import numpy as np

from sgalign.geometry.rigid import inverse
from sgalign.matching.calibration import Measurements

MAX_TILT_COSINE = np.cos(np.radians(15))  # a stated up axis may be this far off


@dataclass(frozen=True, eq=False)
class Candidate:
    T: np.ndarray
    """Between the two scenes' own frames, in the search's unit of length."""
    log_odds: float
    """That it is right, judged on its own."""
    misfit: float
    """The share of what both scenes should show on which they disagree."""
    pinned: bool
    """Whether the overlap fixes all six degrees of freedom."""
    evidence: dict[str, float]


@dataclass(frozen=True, eq=False)
class Hints:
    """What the caller knows: a rough pose, and the unit up axes of the source and the reference."""

    initial: np.ndarray | None = None
    up: tuple[np.ndarray, np.ndarray] | None = None

    def swapped(self) -> "Hints":
        return Hints(None if self.initial is None else inverse(self.initial), self.up and self.up[::-1])

    def upright(self, poses: np.ndarray) -> np.ndarray:
        """Which poses take the source's up axis to the reference's."""
        if self.up is None:
            return np.ones(len(poses), bool)
        return poses[:, :3, :3] @ self.up[0] @ self.up[1] > MAX_TILT_COSINE


def make_candidates(
    poses: np.ndarray, log_odds: np.ndarray, misfit: np.ndarray, pinned: np.ndarray, evidence: Measurements
) -> list[Candidate]:
    rows = np.array(list(evidence.values())).T.tolist()
    columns = zip(poses, log_odds.tolist(), misfit.tolist(), pinned.tolist(), rows, strict=True)
    return [
        Candidate(T, odds, bad, fixed, dict(zip(evidence, row, strict=True))) for T, odds, bad, fixed, row in columns
    ]


def spread_of(points: np.ndarray) -> np.ndarray:
    """The 4x4 S for which the norm of (T_a - T_b) @ S is how far apart two poses put these points."""
    homogeneous = np.ones((len(points), 4))
    homogeneous[:, :3] = points
    return np.linalg.cholesky(homogeneous.T @ homogeneous / len(points) + 1e-6 * np.eye(4))


def distinct(
    poses: np.ndarray, merit: np.ndarray, spread: np.ndarray, apart: float, count: int, known: list[np.ndarray]
) -> list[int]:
    """Indices of up to `count` poses, best first, that lie `apart` from each other and from the known ones."""
    places = (poses[:, :3] @ spread).reshape(-1, 12)
    left = merit.astype(float)

    def rule_out(place: np.ndarray) -> None:
        gap = places - place
        left[np.einsum("ij,ij->i", gap, gap) < apart**2] = -np.inf

    for T in known:
        rule_out((T[:3] @ spread).ravel())
    chosen: list[int] = []
    while len(chosen) < count and len(left) and left[best := int(left.argmax())] > -np.inf:
        chosen.append(best)
        rule_out(places[best])
    return chosen


def ranked(candidates: list[Candidate], spread: np.ndarray, apart: float) -> list[Candidate]:
    """Best first, less those that have settled onto a better one."""
    poses, merit = np.array([c.T for c in candidates]).reshape(-1, 4, 4), np.array([c.log_odds for c in candidates])
    return [candidates[i] for i in distinct(poses, merit, spread, apart, len(candidates), [])]
