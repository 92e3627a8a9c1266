"""An inverted index of fingerprints, which ranks many scenes by how likely each is to overlap a query."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from sgalign.scene import Scene
from sgalign.tasks.locate.fingerprints import fingerprint, useful_kinds
from sgalign.tasks.scenes import Resolution

REPEAT_CHANCE = 0.3  # that a hash of the query turns up again in a scene that overlaps it
MOST_HOLDERS = 500  # a hash in more scenes than this says little, and would make the search quadratic
WEIGHTS = {"labels": 3.0, "triangles": 0.5}  # patterns that share objects are not independent; labels share none
SEGMENT_SCENES = 64  # adding a scene sorts the hashes of at most so many again
TAIL = (15, 60)  # the ranks between which scores are taken to be chance
BY_CHANCE = 0.2  # scenes that are expected to stand out, per query

Fingerprints = Callable[[str, Resolution], np.ndarray]
"""Gives a scene's fingerprint of one kind. It is called when that kind is first needed."""


@dataclass
class _Segment:
    """A run of scenes with postings of its own. A scene that was removed leaves None."""

    members: list[Fingerprints | None]
    postings: dict[str, tuple[np.ndarray, np.ndarray, np.ndarray]] = field(default_factory=dict)

    def sorted(self, kind: str, resolution: Resolution) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All hashes in order, the member that holds each, and how many each member holds."""
        if kind not in self.postings:
            held = [np.empty(0, np.uint64) if member is None else member(kind, resolution) for member in self.members]
            hashes, sizes = np.concatenate(held), np.array([len(each) for each in held])
            order = np.argsort(hashes)
            self.postings[kind] = hashes[order], np.repeat(np.arange(len(held), dtype=np.int32), sizes)[order], sizes
        return self.postings[kind]


class Index:
    def __init__(self, scenes: Sequence[Fingerprints], resolution: Resolution) -> None:
        self.resolution = resolution
        self._segments = [_Segment(list(scenes))] if scenes else []

    def add(self, scene: Fingerprints) -> None:
        room = self._segments and len(self._segments[-1].members) < SEGMENT_SCENES
        self._segments.append(_Segment([*(self._segments.pop().members if room else ()), scene]))

    def remove(self, scene: Fingerprints) -> None:
        segment = next(segment for segment in self._segments if scene in segment.members)
        segment.members[segment.members.index(scene)] = None
        self._segments = [segment for segment in self._segments if any(segment.members)]

    def scores(self, query: Scene) -> np.ndarray:
        """Per scene; higher is likelier. Only the order means anything."""
        present = np.array([member is not None for segment in self._segments for member in segment.members], bool)
        total = np.zeros(len(present))
        for kind in useful_kinds(query) if self._segments else ():
            if len(asked := fingerprint(query, kind, self.resolution)):
                total += WEIGHTS.get(kind, 1) * self._log_odds(asked, kind, present)
        return total[present]

    def _log_odds(self, asked: np.ndarray, kind: str, present: np.ndarray) -> np.ndarray:
        """A large scene holds a common hash by chance, so that counts for little; a small query can be in any scene."""
        postings = [segment.sorted(kind, self.resolution) for segment in self._segments]
        spans = [(hashes.searchsorted(asked), hashes.searchsorted(asked, "right")) for hashes, _, _ in postings]
        telling = sum(stop - start for start, stop in spans) <= MOST_HOLDERS
        hits, first_member = [], 0
        for (_, members, sizes), (start, stop) in zip(postings, spans, strict=True):
            counts = (stop - start) * telling
            which = np.repeat(np.arange(len(asked)), counts)
            hits.append((which, first_member + members[np.arange(len(which)) + (stop - counts.cumsum())[which]]))
            first_member += len(sizes)
        which, holder = np.hstack(hits)
        sizes = np.concatenate([sizes for _, _, sizes in postings]) * present
        which, holder = which[present[holder]], holder[present[holder]]
        by_chance = -np.expm1(-sizes[holder] * np.bincount(which)[which] / max(sizes.sum(), 1))
        return np.bincount(holder, np.log1p(REPEAT_CHANCE / (1 - REPEAT_CHANCE) / by_chance), len(present))


def best_first(scores: np.ndarray, remoteness: np.ndarray) -> list[int]:
    """The scenes that can overlap a query, the most alike and the nearest taking turns.

    `remoteness` is as a Waypoint gives it, and NaN where there is no odometry.
    """
    possible = np.flatnonzero(~(remoteness > 1))
    alike = possible[np.argsort(-scores[possible], kind="stable")]
    turns = np.arange(len(alike))
    nearest = np.argsort(remoteness[alike], kind="stable")[: np.count_nonzero(remoteness <= 1)]
    turns[nearest] = np.minimum(turns[nearest], np.arange(len(nearest)))
    return alike[np.argsort(turns, kind="stable")].tolist()


def outstanding(scores: np.ndarray) -> np.ndarray:
    """Which scenes resemble the query more than the best of so many would by chance, whose tail is exponential."""
    if len(scores) <= TAIL[1]:
        return np.ones(len(scores), bool)
    best = -np.sort(-scores)[: TAIL[1] + 1]
    per_e_fold = (best[TAIL[0]] - best[TAIL[1]]) / np.log(TAIL[1] / TAIL[0])
    return scores >= best[TAIL[1]] + per_e_fold * np.log(TAIL[1] / BY_CHANCE)


def discounted(confidence: float, rivals: float) -> float:
    """The confidence of one pair, once its odds are shared among the `rivals` pairs that it was picked from."""
    return confidence / (confidence + (1 - confidence) * max(rivals, 1))
