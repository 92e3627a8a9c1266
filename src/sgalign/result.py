"""What an alignment method returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from sgalign.scene import Scene

LARGEST_EXACT_DOUBLE = 2**53


def json_id(node: int) -> int | str:
    """An id as JSON carries it: a number, or a string where a double would round it."""
    return node if abs(node) < LARGEST_EXACT_DOUBLE else str(node)


@dataclass(frozen=True)
class Match:
    src_id: int
    ref_id: int
    confidence: float


@dataclass(frozen=True, eq=False, repr=False)
class Hypothesis:
    """A pose that was weighed, accepted or not."""

    T_ref_from_src: np.ndarray
    confidence: float
    """The probability that it is the right one."""

    def __repr__(self) -> str:
        return f"Hypothesis(confidence={self.confidence:.3f})"


@dataclass(frozen=True, eq=False, repr=False)
class Alignment:
    src_ids: tuple[int, ...]
    ref_ids: tuple[int, ...]
    scores: np.ndarray
    """(n_src, n_ref); higher is likelier. Present with or without a pose."""
    matches: tuple[Match, ...] = ()
    T_ref_from_src: np.ndarray | None = None
    """4x4, taking source coordinates to reference coordinates; None where no pose can be trusted."""
    information: np.ndarray | None = None
    """6x6 inverse covariance of xi = (rotation in rad, translation in m), where T_true = T_ref_from_src @ exp(xi)."""
    confidence: float = 0.0
    """The probability that the best pose found is right, whether or not it is returned."""
    reason: str | None = None
    """Why there is no pose."""
    correspondences: np.ndarray | None = None
    """(k, 2, 3) putative pairs of a source and a reference point, from methods that use them."""
    embeddings: tuple[np.ndarray, np.ndarray] | None = None
    """A vector per source node and per reference node, from methods that have them."""
    hypotheses: tuple[Hypothesis, ...] = ()
    """The distinct poses that were weighed, best first; also after a refusal."""
    scale: float | None = None
    """Metres of the reference per metre of the source, as measured under the best hypothesis."""
    resolution_m: float | None = None
    """The voxel size at which two clouds were compared, or the centre noise assumed for object maps."""

    def __repr__(self) -> str:
        verdict = "a pose" if self.T_ref_from_src is not None else "no pose"
        return f"Alignment({verdict}, confidence={self.confidence:.3f}, {len(self.matches)} matches)"

    def ranking(self) -> dict[int, list[int]]:
        """For each source id, all reference ids, likeliest first."""
        order = np.argsort(-self.scores, axis=1, kind="stable").tolist()
        return {src: [self.ref_ids[j] for j in row] for src, row in zip(self.src_ids, order, strict=True)}

    def to_json(self) -> dict[str, Any]:
        """What `sgalign align --json` prints."""
        return {
            "T_ref_from_src": None if self.T_ref_from_src is None else self.T_ref_from_src.tolist(),
            "confidence": self.confidence,
            "reason": self.reason,
            "information": None if self.information is None else self.information.tolist(),
            "scale": self.scale,
            "resolution_m": self.resolution_m,
            "hypotheses": [
                {"T_ref_from_src": h.T_ref_from_src.tolist(), "confidence": h.confidence} for h in self.hypotheses
            ],
            "matches": [
                {"src_id": json_id(m.src_id), "ref_id": json_id(m.ref_id), "confidence": m.confidence}
                for m in self.matches
            ],
            "ranking": {str(src): [json_id(ref) for ref in refs] for src, refs in self.ranking().items()},
        }


def mutual_best(src: Scene, ref: Scene, scores: np.ndarray, floor: float = -np.inf) -> tuple[Match, ...]:
    """The pairs above `floor` that are each other's only first choice."""
    first_in_row = scores == scores.max(axis=1, keepdims=True, initial=-np.inf)
    first_in_column = scores == scores.max(axis=0, keepdims=True, initial=-np.inf)
    untied = np.outer(first_in_row.sum(axis=1) == 1, first_in_column.sum(axis=0) == 1)
    chosen = np.argwhere(first_in_row & first_in_column & untied & (scores > floor))
    return tuple(Match(src.ids[i], ref.ids[j], 0.0) for i, j in chosen)
