"""Ranks many scenes by how likely each is to overlap a query, from the words that they share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sgalign.scene import Scene
from sgalign.tasks.words import useful_kinds, words

REPEAT_CHANCE = 0.3  # that a word of the query turns up again in a scene that overlaps it
MOST_HOLDERS = 500  # a word in more scenes than this says little, and would make the search quadratic
WEIGHTS = {"labels": 3.0, "triangles": 0.5}  # words that share objects are not independent evidence; labels share none
QUERY_BLOCK = 256  # bounds the memory of the dense scores


@dataclass(frozen=True)
class _Postings:
    vocabulary: np.ndarray
    evidence: sparse.csr_array
    """(words, scenes) the log odds that finding the word in the scene adds."""

    @classmethod
    def build(cls, bags: Sequence[np.ndarray]) -> _Postings:
        """A large scene holds a common word by chance, so that counts for little; a small query can be in any scene."""
        sizes = np.array([len(bag) for bag in bags])
        owners = np.repeat(np.arange(len(bags)), sizes)
        vocabulary, rows, holders = np.unique(np.concatenate(bags), return_inverse=True, return_counts=True)
        by_chance = -np.expm1(-sizes[owners] * holders[rows] / max(sizes.sum(), 1))
        evidence = np.log1p(REPEAT_CHANCE / (1 - REPEAT_CHANCE) / by_chance)
        kept = holders[rows] <= MOST_HOLDERS
        shape = (len(vocabulary), len(bags))
        return cls(vocabulary, sparse.csr_array((evidence[kept], (rows[kept], owners[kept])), shape))

    def scores(self, bags: Sequence[np.ndarray]) -> np.ndarray:
        asked = np.concatenate(bags)
        askers = np.repeat(np.arange(len(bags)), [len(bag) for bag in bags])
        rows = np.searchsorted(self.vocabulary, asked)
        known = rows < np.searchsorted(self.vocabulary, asked, side="right")
        hits = sparse.csr_array((np.ones(known.sum()), (askers[known], rows[known])), (len(bags), len(self.vocabulary)))
        return (hits @ self.evidence).toarray()


class Index:
    """An inverted index. `bags(kind)` gives each scene's words of that kind, and is called when first needed."""

    def __init__(self, bags: Callable[[str], Sequence[np.ndarray]]) -> None:
        self._bags = bags
        self._postings: dict[str, _Postings] = {}

    def scores(self, queries: Sequence[Scene]) -> np.ndarray:
        """(queries, scenes); higher is likelier. Only the order within a row means anything."""
        kinds = sorted({kind for query in queries for kind in useful_kinds(query)})
        total = np.zeros((1, 1))
        for kind in kinds:
            if kind not in self._postings:
                self._postings[kind] = _Postings.build(self._bags(kind))
            total = total + WEIGHTS.get(kind, 1) * self._postings[kind].scores(
                [words(query, kind) for query in queries]
            )
        return total


def shortlists(scenes: Sequence[Scene], length: int) -> list[list[int]]:
    """For each scene, the others that most resemble it, likeliest first."""
    index = Index(lambda kind: [words(scene, kind) for scene in scenes])
    ranked = []
    for start in range(0, len(scenes), QUERY_BLOCK):
        scores = index.scores(scenes[start : start + QUERY_BLOCK])
        np.fill_diagonal(scores[:, start:], -np.inf)
        ranked += np.argsort(-scores, axis=1, kind="stable")[:, : min(length, len(scenes) - 1)].tolist()
    return ranked


def discounted(confidence: float, rivals: float) -> float:
    """The confidence of one pair, once its odds are shared among the `rivals` pairs that it was picked from."""
    return confidence / (confidence + (1 - confidence) * max(rivals, 1))
