"""Poses under examination, and the ways in which both searches sift them."""

from dataclasses import dataclass

import numpy as np

from sgalign.matching.calibration import Measurements

GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True, eq=False)
class Candidate:
    T: np.ndarray
    log_odds: float
    """That it is right, judged on its own."""
    support: float
    """How much of the scenes it explains."""
    misfit: float
    """The share of what both scenes should show on which they disagree."""
    pinned: bool
    """Whether the overlap fixes all six degrees of freedom."""
    evidence: dict[str, float]


def make_candidates(poses: np.ndarray, evidence: Measurements, **fields: np.ndarray) -> list[Candidate]:
    """From arrays with an entry per pose."""
    rows = np.array(list(evidence.values())).T.tolist()
    return [
        Candidate(T, evidence=dict(zip(evidence, rows[h], strict=True)), **{k: v[h].item() for k, v in fields.items()})
        for h, T in enumerate(poses)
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


def scattered(count: int) -> np.ndarray:
    """The numbers below `count`, in an order of which every beginning is evenly spread."""
    return np.argsort((np.arange(count) + 0.5) * GOLDEN_RATIO % 1)
