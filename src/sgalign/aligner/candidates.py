"""Poses under examination, and the ways in which both searches sift them."""

from dataclasses import dataclass

import numpy as np

from sgalign.aligner.calibration import Measurements

CLEARLY_BETTER = 1.0  # in merit: about one more probe or object that fits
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
    """Whether the overlap fixes all six degrees of freedom, and is more than a corner."""
    evidence: dict[str, float]


def make_candidates(poses: np.ndarray, evidence: Measurements, **fields: np.ndarray) -> list[Candidate]:
    """From arrays with an entry per pose."""
    rows = np.array(list(evidence.values())).T.tolist()
    return [
        Candidate(T, evidence=dict(zip(evidence, rows[h], strict=True)), **{k: v[h].item() for k, v in fields.items()})
        for h, T in enumerate(poses)
    ]


class Sieve:
    """Picks hypotheses to examine, round after round, passing over any that lies near a better one picked before."""

    def __init__(self, landmarks: np.ndarray, apart: float) -> None:
        homogeneous = np.ones((len(landmarks), 4))
        homogeneous[:, :3] = landmarks
        # With this factor, the distance between two rows of `places` is how far apart two poses put the landmarks.
        self.spread = np.linalg.cholesky(homogeneous.T @ homogeneous / len(landmarks) + 1e-6 * np.eye(4))
        self.apart = apart
        self.picked: list[tuple[np.ndarray, float]] = []

    def pick(self, poses: np.ndarray, merits: np.ndarray, count: int) -> np.ndarray:
        """Indices of up to `count` poses, best first."""
        places, left = (poses[:, :3] @ self.spread).reshape(-1, 12), merits.copy()

        def rule_out(place: np.ndarray, merit: float) -> None:
            gap = places - place
            left[(np.einsum("ij,ij->i", gap, gap) < self.apart**2) & (merits <= merit + CLEARLY_BETTER)] = -np.inf

        for earlier in self.picked:
            rule_out(*earlier)
        chosen: list[int] = []
        while len(chosen) < count and left.max(initial=-np.inf) > -np.inf:
            chosen.append(int(left.argmax()))
            self.picked.append((places[chosen[-1]], merits[chosen[-1]]))
            rule_out(*self.picked[-1])
        return np.array(chosen, int)


def scattered(count: int) -> np.ndarray:
    """The numbers below `count`, in an order of which every beginning is evenly spread."""
    return np.argsort((np.arange(count) + 0.5) * GOLDEN_RATIO % 1)
