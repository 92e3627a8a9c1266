"""What a method's confidence is worth: recall against false accepts, as the threshold falls."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

MAX_FALSE_ACCEPTS = 1.0  # percent


@dataclass(frozen=True, eq=False)
class AcceptanceCurve:
    """A point for each threshold, from accepting nothing to accepting every best pose. Rates are in percent."""

    thresholds: np.ndarray
    """A pose is accepted at this confidence or more."""
    recall: np.ndarray
    false_accepts: np.ndarray
    """The larger of two shares: of the overlapping pairs given a wrong pose, and of the others given any."""

    def recall_at(self, false_accepts: float = MAX_FALSE_ACCEPTS) -> float:
        return float(self.recall[self.false_accepts <= false_accepts].max())


def acceptance_curve(
    confidences: ArrayLike, right: ArrayLike, wrong: ArrayLike, overlapping: ArrayLike, weights: ArrayLike = 1.0
) -> AcceptanceCurve:
    """For each pair: the confidence of its best pose, whether that is right or wrong (neither, if there is none),
    and whether the scenes overlap. A pair counts `weights` times."""
    confidences = np.asarray(confidences, float)
    right, wrong, overlapping = (np.asarray(flags, bool) for flags in (right, wrong, overlapping))
    weights = np.broadcast_to(weights, confidences.shape)
    lowered, levels = np.unique(-confidences, return_inverse=True)

    def accepted(chosen: np.ndarray, among: np.ndarray) -> np.ndarray:
        counts = np.bincount(levels, weights * (chosen & among), len(lowered)).cumsum()
        return 100 * np.append(0, counts) / (weights[among].sum() or 1)

    false_accepts = np.maximum(accepted(wrong, overlapping), accepted(wrong, ~overlapping))
    return AcceptanceCurve(np.append(np.inf, -lowered), accepted(right, overlapping), false_accepts)
