"""How alike two nodes are, before any pose is known."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from sgalign.aligner.hints import KnownMatch
from sgalign.errors import InputError
from sgalign.labels import label_key, label_similarity, plain_word
from sgalign.scene import Scene
from sgalign.settings import Settings

NO_NAME = {"", "unknown", "unlabeled", "unlabelled", "none"}
UNRELATED_COSINE, SAME_COSINE = 0.1, 0.6  # between feature vectors, once what all of them share is taken out
DENSE_BAG_CELLS = 2**24  # bags of words are compared this many cells at a time


@dataclass(frozen=True, eq=False)
class Affinity:
    """Both are (n_src, n_ref) float32, from -1 (unlike) through 0 (nothing known) to 1 (alike)."""

    kind: np.ndarray
    """From labels and feature vectors, or from the caller's own measure."""
    context: np.ndarray
    """From attributes and relations, which tell objects of one kind apart."""

    def swapped(self) -> "Affinity":
        return Affinity(self.kind.T, self.context.T)


def node_affinity(src: Scene, ref: Scene, settings: Settings, known: tuple[KnownMatch, ...] = ()) -> Affinity:
    if settings.affinity is not None:
        given = np.asarray(settings.affinity(src, ref), np.float32)
        if given.shape != (len(src.ids), len(ref.ids)) or not np.isfinite(given).all():
            raise InputError(f"the affinity must give finite values of shape {(len(src.ids), len(ref.ids))}")
        kind = 2 * given.clip(0, 1) - 1
    else:
        kind = _label_agreement(src, ref, settings.synonyms)
        if (by_features := _feature_agreement(src, ref)) is not None:
            kind = (kind + by_features) / np.maximum((kind != 0).astype(np.float32) + (by_features != 0), 1)
    for i, j in (match.nodes for match in known):
        kind[i], kind[i, j] = -1, 1
    return Affinity(kind, _context_agreement(src, ref))


def _names(scene: Scene) -> list[str]:
    """Each node's label without case or spacing; empty where it has none."""

    def make() -> list[str]:
        names = {label: label_key(label) for label in set(scene.labels.values())}
        found = [names.get(scene.labels.get(node, ""), "") for node in scene.ids]
        return ["" if name in NO_NAME else name for name in found]

    return scene.derived("names", make)


def _label_agreement(src: Scene, ref: Scene, synonyms: bool) -> np.ndarray:
    mine, theirs = _names(src), _names(ref)
    codes = {name: code for code, name in enumerate(dict.fromkeys(["", *mine, *theirs]))}
    rows, columns = (np.array([codes[name] for name in names], np.int32) for names in (mine, theirs))
    alike = (rows[:, None] == columns).astype(np.float32)
    if synonyms and rows.any() and columns.any():
        words = ([plain_word(scene.labels.get(node, "")) for node in scene.ids] for scene in (src, ref))
        alike = np.maximum(alike, label_similarity(*words), dtype=np.float32)
    known = np.outer(rows > 0, columns > 0)
    if not ((alike > 0.5) & known).any():  # two vocabularies with no word in common say nothing
        return np.zeros_like(alike)
    alike *= 2
    alike -= 1
    alike *= known
    return alike


def _feature_agreement(src: Scene, ref: Scene) -> np.ndarray | None:
    if src.features is None or ref.features is None or src.features.shape[1] != ref.features.shape[1]:
        return None
    vectors = _unit_rows(np.vstack([src.features, ref.features]))
    present = np.count_nonzero(vectors, axis=1) > 0
    if not present.any():
        return None
    vectors = _unit_rows(vectors - vectors[present].mean(axis=0))
    n = len(src.ids)
    share = (vectors[:n] @ vectors[n:].T - UNRELATED_COSINE) / (SAME_COSINE - UNRELATED_COSINE)
    return (2 * share.clip(0, 1) - 1) * (present[:n, None] & present[n:])


def _unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.float32(1e-6))


def _bags(scene: Scene) -> dict[Hashable, list[int]]:
    """For each attribute, and each (role, predicate, label at the other end), the nodes that have it."""

    def make() -> dict[Hashable, list[int]]:
        holders: dict[Hashable, set[int]] = defaultdict(set)
        names, index = _names(scene), scene.index
        predicates = {text: plain_word(text) for text in {relation[2] for relation in scene.relations}}
        for node, words in scene.attributes.items():
            for word in words:
                holders[plain_word(word)].add(index[node])
        for subject, target, text in scene.relations:
            holders["to", predicates[text], names[index[target]]].add(index[subject])
            holders["from", predicates[text], names[index[subject]]].add(index[target])
        return {word: list(nodes) for word, nodes in holders.items()}

    return scene.derived("bags", make)


def _context_agreement(src: Scene, ref: Scene) -> np.ndarray:
    """The cosine between bags, over the words that both scenes use."""
    mine, theirs = _bags(src), _bags(ref)
    shared = [word for word in mine if word in theirs]
    common = np.zeros((len(src.ids), len(ref.ids)), np.float32)
    if not shared:
        return common
    src_sizes, ref_sizes = np.zeros(len(src.ids), np.float32), np.zeros(len(ref.ids), np.float32)
    step = DENSE_BAG_CELLS // max(common.shape)
    for start in range(0, len(shared), step):
        words = shared[start : start + step]
        a, b = _marks(mine, words, len(src.ids)), _marks(theirs, words, len(ref.ids))
        common += a @ b.T
        src_sizes += a.sum(axis=1)
        ref_sizes += b.sum(axis=1)
    scale = np.sqrt(np.outer(src_sizes, ref_sizes))
    return (2 * common - scale) / np.maximum(scale, 1)


def _marks(bags: dict[Hashable, list[int]], words: list[Hashable], n_nodes: int) -> np.ndarray:
    marks = np.zeros((n_nodes, len(words)), np.float32)
    marks.flat[[node * len(words) + column for column, word in enumerate(words) for node in bags[word]]] = 1
    return marks
