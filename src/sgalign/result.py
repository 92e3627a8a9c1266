"""What an alignment method returns."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from sgalign.errors import InputError
from sgalign.scene import Scene

LARGEST_EXACT_DOUBLE = 2**53
MAX_SCORES = 10**9  # pairs of nodes: 4 GB
MAX_LISTED_PAIRS, SHORT_RANKING = 250_000, 10  # past so many pairs, JSON ranks only so many reference nodes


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


@dataclass(frozen=True, eq=False)
class LazyScores:
    """Stands in for the scores of large maps until they are asked for."""

    build: Callable[[], np.ndarray]
    best_columns: Callable[[], np.ndarray]
    """(n_src, a few), likeliest first."""


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Alignment:
    src_ids: tuple[int, ...]
    ref_ids: tuple[int, ...]
    _scores: np.ndarray | LazyScores
    """A field apart from `scores`, so that `dataclasses.replace` builds nothing."""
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

    def __init__(
        self,
        src_ids: tuple[int, ...],
        ref_ids: tuple[int, ...],
        scores: np.ndarray | LazyScores | None = None,
        matches: tuple[Match, ...] = (),
        T_ref_from_src: np.ndarray | None = None,
        information: np.ndarray | None = None,
        confidence: float = 0.0,
        reason: str | None = None,
        correspondences: np.ndarray | None = None,
        embeddings: tuple[np.ndarray, np.ndarray] | None = None,
        hypotheses: tuple[Hypothesis, ...] = (),
        scale: float | None = None,
        resolution_m: float | None = None,
        _scores: np.ndarray | LazyScores | None = None,
    ) -> None:
        given = locals() | {"_scores": _scores if scores is None else scores}
        self.__dict__.update({field.name: given[field.name] for field in fields(self)})

    @cached_property
    def scores(self) -> np.ndarray:
        """(n_src, n_ref); higher is likelier. Present with or without a pose."""
        if not isinstance(self._scores, LazyScores):
            return self._scores
        if len(self.src_ids) * len(self.ref_ids) <= MAX_SCORES:
            with suppress(MemoryError):
                return self._scores.build()
        raise InputError(
            f"the scores of {len(self.src_ids):,} by {len(self.ref_ids):,} objects are too many to hold in memory; "
            f"use the matches, or ranking({SHORT_RANKING})"
        )

    def __repr__(self) -> str:
        verdict = "a pose" if self.T_ref_from_src is not None else "no pose"
        return f"Alignment({verdict}, confidence={self.confidence:.3f}, {len(self.matches)} matches)"

    def ranking(self, limit: int | None = None) -> dict[int, list[int]]:
        """For each source id, the reference ids, likeliest first: all, or at most `limit`, which needs no `scores`."""
        if limit is not None and isinstance(self._scores, LazyScores):
            order = self._scores.best_columns()
        else:
            order = np.argsort(-self.scores, axis=1, kind="stable")
        return dict(zip(self.src_ids, np.array(self.ref_ids, object)[order[:, :limit]].tolist(), strict=True))

    def to_json(self) -> dict[str, Any]:
        """What `sgalign align --json` prints."""
        ranking = self.ranking(SHORT_RANKING if len(self.src_ids) * len(self.ref_ids) > MAX_LISTED_PAIRS else None)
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
            "ranking": {str(src): [json_id(ref) for ref in refs] for src, refs in ranking.items()},
        }


def mutual_best(src: Scene, ref: Scene, scores: np.ndarray, floor: float = -np.inf) -> tuple[Match, ...]:
    """The pairs above `floor` that are each other's only first choice."""
    first_in_row = scores == scores.max(axis=1, keepdims=True, initial=-np.inf)
    first_in_column = scores == scores.max(axis=0, keepdims=True, initial=-np.inf)
    untied = np.outer(first_in_row.sum(axis=1) == 1, first_in_column.sum(axis=0) == 1)
    chosen = np.argwhere(first_in_row & first_in_column & untied & (scores > floor))
    return tuple(Match(src.ids[i], ref.ids[j], 0.0) for i, j in chosen)
