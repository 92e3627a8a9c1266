"""How well objects are ranked and matched."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sgalign.errors import InputError

HITS_AT = (1, 2, 3, 4, 5)
SGAR_MODES = ("top2", "top50", "all")
OFFICIAL_OVERLAP_BAR = 0.4


@dataclass(frozen=True)
class RankingQuality:
    anchors: int
    mrr: float
    """Over all anchors; one that is missing from its list scores 0."""
    hits: dict[int, float]
    mrr_found: float
    """Over only the anchors found in their lists, which rewards short lists."""
    found: float
    """The share of anchors found."""


@dataclass(frozen=True)
class Detection:
    precision: float
    recall: float

    @property
    def f1(self) -> float:
        return _share(2 * self.precision * self.recall, self.precision + self.recall)


def ranking_quality(rankings: Mapping[Any, Iterable[Hashable]], truth: Mapping[Any, Any]) -> RankingQuality:
    """Score `{query: ids, best first}` against `{query: true id}`. A set of true ids accepts any of them."""
    ranks = []
    for query, answer in truth.items():
        right = _as_set(answer)
        places = (place for place, found in enumerate(rankings.get(query, ()), start=1) if found in right)
        ranks.append(next(places, math.inf))
    return rank_quality(ranks)


def rank_quality(ranks: ArrayLike) -> RankingQuality:
    """Pool the anchors' ranks, which count from 1 and are infinite for an anchor that was not found."""
    ranks = np.asarray(ranks, float)
    reciprocal, found = (1 / ranks).sum(), np.isfinite(ranks).sum()
    return RankingQuality(
        anchors=len(ranks),
        mrr=_share(reciprocal, len(ranks)),
        hits={k: _share((ranks <= k).sum(), len(ranks)) for k in HITS_AT},
        mrr_found=_share(reciprocal, found),
        found=_share(found, len(ranks)),
    )


def anchor_ranks(scores: ArrayLike, right: ArrayLike) -> np.ndarray:
    """For each row of scores, the rank of the best column that the boolean `right` marks.

    A tie counts against the method. A score of -inf or NaN means "not ranked".
    """
    scores, right = np.asarray(scores, float), np.asarray(right, bool)
    best = np.where(right & ~np.isnan(scores), scores, -np.inf).max(axis=1, initial=-np.inf)
    ahead = (~right & (scores >= best[:, None])).sum(axis=1)
    return np.where(best > -np.inf, ahead + 1.0, np.inf)


def sgar_counts(scores: ArrayLike, right: ArrayLike) -> dict[str, tuple[int, int]]:
    """Of the anchors' 2, 50% and 100% most confident first choices: how many are right, and how many there are."""
    correct = anchor_ranks(scores, right) == 1
    confidence = np.fmax.reduce(np.asarray(scores, float), axis=1, initial=-np.inf)
    in_order = correct[np.lexsort((correct, -confidence))]  # among equals, the wrong come first
    taken = (in_order[:2], in_order[: len(in_order) // 2], in_order)
    return {mode: (int(chosen.sum()), len(chosen)) for mode, chosen in zip(SGAR_MODES, taken, strict=True)}


def sgar(scores: ArrayLike, right: ArrayLike) -> dict[str, float]:
    """The official SGAR of one pair: 1 where all of those first choices are right, else 0."""
    return {mode: float(good == taken) for mode, (good, taken) in sgar_counts(scores, right).items()}


def joint_scores(src_embeddings: ArrayLike, ref_embeddings: ArrayLike) -> np.ndarray:
    """The official ranking: each source node's cosine with all source nodes, then with all reference nodes.

    A node scores -inf against itself.
    """
    count = len(np.asarray(src_embeddings))
    vectors = np.concatenate([np.asarray(src_embeddings, float), np.asarray(ref_embeddings, float)])
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.finfo(float).tiny)
    scores = vectors[:count] @ vectors.T
    np.fill_diagonal(scores, -np.inf)
    return scores


def joint_top_matches(joint: np.ndarray, k: int) -> list[tuple[int, int]]:
    """(source row, reference row) for each source node's best k of `joint_scores`, less those in its own graph."""
    best = np.argsort(-joint, axis=1, kind="stable")[:, :k].tolist()
    return [
        (row, column - len(joint)) for row, columns in enumerate(best) for column in columns if column >= len(joint)
    ]


def official_overlap_score(joint: np.ndarray) -> float:
    """Source nodes whose nearest neighbour lies in the other graph, over the reference's node count."""
    return _share(len(joint_top_matches(joint, 1)), joint.shape[1] - len(joint))


def match_quality(
    matches: Iterable[tuple[Hashable, Hashable]], truth: Mapping[Any, Any], anchors: Iterable[Hashable] | None = None
) -> Detection:
    """Hard (source id, reference id) matches against `{source id: true id or set of them}`.

    Recall is over `anchors`, by default every source id in `truth`.
    """
    given, wanted = set(matches), set(truth if anchors is None else anchors)
    right = [src for src, ref in given if src in truth and ref in _as_set(truth[src])]
    return Detection(_share(len(right), len(given)), _share(len(wanted.intersection(right)), len(wanted)))


def overlap_check(said: ArrayLike, overlapping: ArrayLike) -> Detection:
    """A method's yes or no for each pair, against whether the pair does overlap."""
    said, overlapping = np.asarray(said, bool), np.asarray(overlapping, bool)
    if said.shape != overlapping.shape:
        raise InputError(f"there are {said.size} answers for {overlapping.size} pairs; give one for each")
    hits = (said & overlapping).sum()
    return Detection(_share(hits, said.sum()), _share(hits, overlapping.sum()))


def _as_set(answer: Any) -> set[Hashable] | frozenset[Hashable]:
    return answer if isinstance(answer, set | frozenset) else {answer}


def _share(part: Any, whole: Any) -> float:
    return float(part / whole) if whole else 0.0
