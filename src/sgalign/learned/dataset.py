"""Training pairs, reduced to what the networks read, and split for validation."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from sgalign.errors import InputError
from sgalign.learned.batches import Batch, GraphStore, to_device
from sgalign.learned.config import Architecture
from sgalign.learned.graphs import Mentions, SampledGraph, graph_of
from sgalign.learned.losses import Anchors
from sgalign.learned.words import SPARE_COLUMNS, Vocabularies, Vocabulary
from sgalign.scene import Scene

VALIDATION_SHARE = 0.1
MIN_ROOMS_TO_SPARE = 5  # with fewer, a room held apart is too much of the training data
MAX_WORDS = 1024  # 3DSSG has 41 predicates and 164 attributes; free text must not widen the tables without end
LEAST_ANCHORS = 2  # of a pair, when only a share of them is used


class AnchoredPair(Protocol):
    """A TrainingPair, or what a benchmark gives."""

    @property
    def src(self) -> Scene: ...
    @property
    def ref(self) -> Scene: ...
    @property
    def anchors(self) -> Sequence[tuple[int, int]]: ...
    @property
    def room(self) -> str: ...


@dataclass(frozen=True)
class TrainingPair:
    src: Scene
    ref: Scene
    anchors: Sequence[tuple[int, int]]
    """(source id, reference id) of each object that both scenes show."""
    room: str
    """Pairs of one room never fall on both sides of a split by room."""


@dataclass(frozen=True, eq=False)
class Split:
    training: np.ndarray
    validation: np.ndarray
    by_room: bool

    def __str__(self) -> str:
        held = "of rooms held apart" if self.by_room else "from rooms in training (too few rooms are held apart)"
        return f"training on {len(self.training):,} pairs, validating on {len(self.validation):,} pairs {held}"


class PairSet:
    """Goes through the pairs once and keeps no scene. A scene that stands in many pairs is stored once."""

    def __init__(
        self,
        pairs: Iterable[AnchoredPair],
        architecture: Architecture,
        device: torch.device,
        validation: Iterable[AnchoredPair] | None = None,
        hyphens_count: bool = False,
    ) -> None:
        self._architecture = architecture
        graphs: list[SampledGraph] = []
        numbers: dict[bytes, int] = {}

        def number_of(scene: Scene, with_points: bool) -> int:
            key = scene.derived(_fingerprint, lambda: _fingerprint(scene)) + bytes([with_points])
            if key not in numbers:
                numbers[key] = len(graphs)
                graphs.append(graph_of(scene, architecture, with_points, hyphens_count))
            return numbers[key]

        ends: list[tuple[int, int]] = []
        anchors, rooms = [], []

        def read(some: Iterable[AnchoredPair], purpose: str, fewest: int) -> None:
            before = len(ends)
            for pair in some:
                if places := anchor_rows(pair):
                    with_points = pair.src.has_points and pair.ref.has_points
                    ends.append((number_of(pair.src, with_points), number_of(pair.ref, with_points)))
                    anchors.append(np.array(places))
                    rooms.append(pair.room)
            if (count := len(ends) - before) < fewest:
                raise InputError(
                    f"{purpose} needs at least {fewest} pairs with objects in common, and there are {count}"
                )

        read(pairs, "training", 2)
        self._given_apart_from = None if validation is None else len(ends)
        self.vocabularies = Vocabularies(
            relations=self._vocabulary(graph.relations for graph in graphs),
            attributes=self._vocabulary(graph.attributes for graph in graphs),
            hyphens_count=hyphens_count,
        )
        if validation is not None:
            read(validation, "validation", 1)

        self._ends = np.array(ends)
        names, self._rooms = np.unique(rooms, return_inverse=True)
        self.rooms = tuple(names.tolist())
        self._anchors = np.concatenate(anchors)
        self._anchor_counts = np.array([len(places) for places in anchors])
        self._anchor_starts = np.cumsum(self._anchor_counts) - self._anchor_counts
        content = (*numbers, self._ends.tobytes(), self._rooms.tobytes(), self._anchors.tobytes())
        self.fingerprint = hashlib.sha256(b"".join(content) + bytes(self._given_apart_from or 0)).hexdigest()
        self._store = GraphStore(graphs, self.vocabularies, device)

    def _vocabulary(self, per_graph: Iterable[Mentions]) -> Vocabulary:
        uses = Counter(word for mentions in per_graph for _, word, _ in mentions)
        words = tuple(sorted(word for word, _ in uses.most_common(MAX_WORDS)))
        if self._architecture.invariant:
            return Vocabulary(words, SPARE_COLUMNS)
        return Vocabulary(words or ("",))  # a linear layer needs one input

    def split(self, rng: np.random.Generator) -> Split:
        if self._given_apart_from is not None:
            training, validation = np.split(np.arange(len(self._rooms)), [self._given_apart_from])
            return Split(training, validation, not np.isin(self._rooms[validation], self._rooms[training]).any())
        by_room = self._rooms.max() + 1 >= MIN_ROOMS_TO_SPARE
        groups = self._rooms if by_room else np.arange(len(self._rooms))
        count = groups.max() + 1
        held = np.isin(groups, rng.permutation(count)[: max(1, round(VALIDATION_SHARE * count))])
        return Split(np.flatnonzero(~held), np.flatnonzero(held), bool(by_room))

    def batch(self, pairs: np.ndarray, rng: np.random.Generator | None = None) -> Batch:
        """The published models centre both graphs on the source's mean; in training (`rng`), on either one's."""
        ends = self._ends[pairs]
        if self._architecture.invariant:
            return self._store.batch(ends.ravel())
        side = 0 if rng is None else rng.integers(2, size=len(pairs))
        return self._store.batch(ends.ravel(), centred_on=ends[np.arange(len(pairs)), side].repeat(2))

    def anchors(self, pairs: np.ndarray, share: float = 1.0) -> Anchors:
        """The first `share` of each pair's anchors."""
        counts = self._anchor_counts[pairs]
        counts = np.minimum(counts, np.maximum(LEAST_ANCHORS, (share * counts).astype(int)))[:, None]
        places = np.arange(counts.max())
        chosen = self._anchors[self._anchor_starts[pairs, None] + np.minimum(places, counts - 1)]
        src, ref = to_device(chosen, self._store.device).unbind(dim=-1)
        return Anchors(src, ref, to_device(places < counts, self._store.device))


def anchor_rows(pair: AnchoredPair) -> list[tuple[int, int]]:
    try:
        return [(pair.src.index[src_id], pair.ref.index[ref_id]) for src_id, ref_id in pair.anchors]
    except KeyError as error:
        raise InputError(f"an anchor in room {pair.room!r} names object {error}, which its scene lacks") from error


def _fingerprint(scene: Scene) -> bytes:
    digest = hashlib.sha256(repr((scene.ids, scene.labels, scene.relations, scene.attributes)).encode())
    for array in (scene.centres, scene.points, scene.point_nodes):
        digest.update(array.tobytes())
    return digest.digest()
