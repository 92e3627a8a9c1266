"""How alike two nodes are, before any pose is known. No (n_src, n_ref) array is built until one is asked for."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from sgalign.aligner.hints import KnownMatch
from sgalign.errors import InputError
from sgalign.labels import label_key, label_similarity
from sgalign.scene import Scene
from sgalign.settings import Settings

NO_NAME = {"", "unknown", "unlabeled", "unlabelled", "none"}
UNRELATED_COSINE, SAME_COSINE = 0.1, 0.6  # between feature vectors, once what all of them share is taken out
DENSE_PAIRS = 2**20  # up to so many pairs of nodes, an array over all of them is the quickest way
CELLS_AT_ONCE = 2**22  # larger arrays are worked through in blocks of this size
MAX_BAG_CELLS = 2**27  # past this, words share a column
MAX_CLASSES = 1024  # and labels a class

_label_key = lru_cache(maxsize=4096)(label_key)  # maps draw on a small vocabulary


@dataclass(frozen=True, eq=False)
class Traits:
    """Of one scene's nodes, in terms that the other scene shares."""

    codes: np.ndarray
    """The label's number; 0 for none."""
    features: np.ndarray | None
    """Unit vectors, or zeros."""
    bags: np.ndarray | None
    """(nodes, words): which attributes and relations each has."""
    known: np.ndarray
    """The number of the known match that it is part of; 0 for none."""


@dataclass(frozen=True, eq=False)
class Affinity:
    """Values are float32, from -1 (unlike) through 0 (nothing known) to 1 (alike)."""

    src: Traits
    ref: Traits
    by_codes: np.ndarray | None = None
    """For each pair of codes; without it, only equal ones are alike."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.src.codes), len(self.ref.codes)

    @property
    def is_small(self) -> bool:
        """Whether `kind` and `context` are cheap, as they are beside a caller's own (n_src, n_ref) measure."""
        return self.shape[0] * self.shape[1] <= max(DENSE_PAIRS, 0 if self.by_codes is None else self.by_codes.size)

    @cached_property
    def kind(self) -> np.ndarray:
        """(n_src, n_ref): from labels and feature vectors, or from the caller's own measure."""
        return self.kinds(slice(None))

    @cached_property
    def context(self) -> np.ndarray:
        """(n_src, n_ref): from attributes and relations, which tell objects of one kind apart."""
        return self.contexts(slice(None))

    def swapped(self) -> "Affinity":
        return Affinity(self.ref, self.src, None if self.by_codes is None else self.by_codes.T)

    def kinds(self, rows: slice | np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """Some rows of `kind`, whole or at the (rows, k) `columns`."""
        src, ref, there = self.src, self.ref, slice(None) if columns is None else columns
        kind = self._by_labels(src.codes[rows, None], ref.codes[there])
        if src.features is not None and ref.features is not None:
            share = (_dots(src.features[rows], ref.features, columns) - UNRELATED_COSINE) / (
                SAME_COSINE - UNRELATED_COSINE
            )
            described = np.count_nonzero(src.features[rows], axis=1), np.count_nonzero(ref.features, axis=1)
            present = (described[0][:, None] > 0) & (described[1][there] > 0)
            kind = (kind + (2 * share.clip(0, 1) - 1) * present) / (np.float32(1) + ((kind != 0) & present))
        if src.known.any():
            mine, theirs = src.known[rows, None], ref.known[there]
            kind = np.where((mine > 0) | (theirs > 0), np.float32(2) * (mine == theirs) - 1, kind)
        return kind

    def contexts(self, rows: slice | np.ndarray, columns: np.ndarray | None = None) -> np.ndarray:
        """Likewise of `context`: the cosine between bags, over the words that both scenes use."""
        if self.src.bags is None or self.ref.bags is None:
            return np.zeros((len(self.src.codes[rows]), self.shape[1]) if columns is None else columns.shape, "f4")
        mine, theirs = (bags.sum(axis=1, dtype=np.float32) for bags in (self.src.bags[rows], self.ref.bags))
        scale = np.sqrt(mine[:, None] * (theirs if columns is None else theirs[columns]))
        return (2 * _dots(self.src.bags[rows], self.ref.bags, columns) - scale) / np.maximum(scale, 1)

    def classes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For large maps: a class per node of each scene, by its label alone, and the `kind` between classes."""
        src, ref = (np.minimum(side.codes, 1) + (side.codes - 1).clip(0) % MAX_CLASSES for side in (self.src, self.ref))
        return src, ref, self._by_labels(np.arange(src.max() + 1)[:, None], np.arange(ref.max() + 1))

    def _by_labels(self, mine: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        if self.by_codes is not None:
            return self.by_codes[mine, theirs]
        return (np.float32(2) * (mine == theirs) - 1) * ((mine > 0) & (theirs > 0))


def blocks(n_rows: int, cells_per_row: int) -> list[slice]:
    step = max(CELLS_AT_ONCE // max(cells_per_row, 1), 1)
    return [slice(start, start + step) for start in range(0, max(n_rows, 1), step)]


def node_affinity(src: Scene, ref: Scene, settings: Settings, known: tuple[KnownMatch, ...] = ()) -> Affinity:
    features: list[np.ndarray | None] = [None, None]
    if settings.affinity is not None:
        given = np.asarray(settings.affinity(src, ref), np.float32)
        if given.shape != (len(src.ids), len(ref.ids)) or not np.isfinite(given).all():
            raise InputError(f"the affinity must give finite values of shape {(len(src.ids), len(ref.ids))}")
        codes, by_codes = [np.arange(len(src.ids)), np.arange(len(ref.ids))], 2 * given.clip(0, 1) - 1
    else:
        (codes, by_codes), features = _shared_codes(src, ref, settings.synonyms), _unit_features(src, ref) or features
    numbers = np.zeros(len(src.ids), np.int32), np.zeros(len(ref.ids), np.int32)
    for i, j in (match.nodes for match in known):
        numbers[0][i] = numbers[1][j] = j + 1
    mine, theirs = map(Traits, codes, features, _shared_bags(src, ref), numbers)
    return Affinity(mine, theirs, by_codes)


def label_codes(scene: Scene) -> tuple[np.ndarray, dict[str, str]]:
    """Each node's place among the labels; and those by their keys, with no label first."""

    def make() -> tuple[np.ndarray, dict[str, str]]:
        keys = {label: _label_key(label) for label in sorted(set(scene.labels.values()))}
        labels = {"": ""} | {key: label for label, key in keys.items() if key not in NO_NAME}
        places = {key: place for place, key in enumerate(labels)}
        codes = {label: places.get(key, 0) for label, key in keys.items()}
        return np.array([codes.get(scene.labels.get(node, ""), 0) for node in scene.ids], np.int64), labels

    return scene.derived("label codes", make)


def _shared_codes(src: Scene, ref: Scene, synonyms: bool) -> tuple[list[np.ndarray], np.ndarray | None]:
    """Two vocabularies with no word in common say nothing."""
    (mine, my_labels), (theirs, their_labels) = label_codes(src), label_codes(ref)
    if synonyms and mine.any() and theirs.any():
        alike = label_similarity(list(my_labels.values()), list(their_labels.values()))
        if (alike > 0.5).any():
            return [mine, theirs], np.pad(2 * alike[1:, 1:] - 1, (1, 0)).astype(np.float32)
    elif len(my_labels.keys() & their_labels.keys()) > 1:
        places = {key: place for place, key in enumerate(my_labels | their_labels)}
        return [mine, np.array([places[key] for key in their_labels])[theirs]], None
    return [0 * mine, 0 * theirs], None


def _unit_features(src: Scene, ref: Scene) -> list[np.ndarray | None] | None:
    if src.features is None or ref.features is None or src.features.shape[1] != ref.features.shape[1]:
        return None
    vectors = _unit_rows(np.vstack([src.features, ref.features]))
    present = vectors.any(axis=1, keepdims=True)
    vectors = _unit_rows(vectors - present * (vectors.sum(axis=0) / np.float32(max(present.sum(), 1))))
    return [vectors[: len(src.ids)], vectors[len(src.ids) :]]


def _unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.float32(1e-6))


def _dots(mine: np.ndarray, theirs: np.ndarray, columns: np.ndarray | None) -> np.ndarray:
    if columns is None:
        return np.asarray(mine, np.float32) @ np.asarray(theirs, np.float32).T
    parts = blocks(len(mine), columns.shape[1] * mine.shape[1])
    return np.vstack([np.einsum("id,ikd->ik", mine[part], theirs[columns[part]], dtype=np.float32) for part in parts])


def _holders(scene: Scene) -> dict[Hashable, list[int]]:
    """For each attribute, and each (role, predicate, label at the other end), the nodes that have it."""

    def make() -> dict[Hashable, list[int]]:
        holders: dict[Hashable, list[int]] = defaultdict(list)
        codes, labels = label_codes(scene)
        names, index = np.array(list(labels), object)[codes], scene.index
        predicates = {text: _label_key(text) for text in {relation[2] for relation in scene.relations}}
        for node, words in scene.attributes.items():
            for word in words:
                holders[_label_key(word)].append(index[node])
        for subject, target, text in scene.relations:
            holders["to", predicates[text], names[index[target]]].append(index[subject])
            holders["from", predicates[text], names[index[subject]]].append(index[target])
        return dict(holders)

    return scene.derived("holders", make) if scene.attributes or scene.relations else {}


def _shared_bags(src: Scene, ref: Scene) -> list[np.ndarray | None]:
    mine, theirs = _holders(src), _holders(ref)
    shared = [word for word in mine if word in theirs]
    if not shared:
        return [None, None]
    width = min(len(shared), MAX_BAG_CELLS // max(len(src.ids), len(ref.ids)))
    bags = np.zeros((len(src.ids), width), bool), np.zeros((len(ref.ids), width), bool)
    for marks, holders in zip(bags, (mine, theirs), strict=True):
        marks.flat[[node * width + place % width for place, word in enumerate(shared) for node in holders[word]]] = True
    return list(bags)
