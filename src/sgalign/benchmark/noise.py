"""Flawed graphs: the paper's five kinds of semantic noise, split and merged segments, and real predictions.

The points stay as they are, so a flawed pair overlaps exactly as its clean one does.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from sgalign.benchmark.metrics.poses import surface_tree
from sgalign.benchmark.pairs import MIN_NODE_POINTS
from sgalign.benchmark.views import View, regrouped
from sgalign.errors import InputError
from sgalign.scene import Scene

NOISY_SHARE = (0.15, 0.40)
ON_MESH_M = 0.1  # a predicted cloud is fused from the same depth frames, so it lies about this near the mesh
MAJORITY = 0.5
CONTACT_POINTS = 200  # for each object: enough to find what it touches
# 3DSSG's commonest predicates stand by, so that even a scan with only one has a wrong one to draw.
SPARE_PREDICATES = ("attached to", "close by", "standing on")


@dataclass(frozen=True)
class Vocabulary:
    """What wrong words are drawn from: those of the whole scan, since a predictor confuses what occurs together."""

    attributes: Mapping[str, tuple[str, ...]]
    """For each label, the attributes of one object that has it."""
    predicates: tuple[str, ...]

    @classmethod
    def of(cls, scene: Scene) -> Vocabulary:
        return cls(
            {label: scene.attributes.get(node, ()) for node, label in sorted(scene.labels.items())},
            tuple(sorted({*SPARE_PREDICATES, *(predicate for _, _, predicate in scene.relations)})),
        )


Flaw = Callable[[View, Vocabulary, np.random.Generator], View]


def flawed(view: View, condition: str, words: Vocabulary, rng: np.random.Generator) -> View:
    for flaw in _FLAWS[condition]:
        view = flaw(view, words, rng)
    return view


def predicted_view(predicted: Scene, annotated: Scene, T_room_from_scan: np.ndarray) -> View:
    """A second segmentation of a whole scan. A segment is the annotated object that most of its points lie on.

    A rescan's segmentation may be in the rescan's own frame or, as SceneGraphFusion can leave it, in the room's.
    """
    if not predicted.has_points:
        raise InputError("the predicted scene has no points, so its segments cannot be identified")
    placings = [predicted, predicted.transformed(np.linalg.inv(T_room_from_scan))]
    mesh = surface_tree(annotated.points)
    fits = {scene: mesh.query(scene.points) for scene in placings}
    scene = min(fits, key=lambda placing: np.median(fits[placing][0]))
    distances_m, vertices = fits[scene]
    if np.median(distances_m) > ON_MESH_M:
        raise InputError("the predicted cloud does not lie on the scan; give it in the scan's frame, in metres")
    owners = np.where(distances_m <= ON_MESH_M, annotated.point_nodes[vertices], -1)
    identities = {}
    for row, node in enumerate(scene.ids):
        votes = np.bincount(owners[scene.point_nodes == row] + 1)
        owner = int(votes.argmax()) - 1
        is_known = owner >= 0 and votes.max() >= MAJORITY * votes.sum()
        identities[node] = frozenset([annotated.ids[owner]] if is_known else [])
    return View(scene, identities, vertices, np.ones(len(annotated.points), bool))


def _victims(count: int, rng: np.random.Generator) -> list[int]:
    """A random 15-40% of so many things, and at least one."""
    return rng.permutation(count)[: max(1, round(rng.uniform(*NOISY_SHARE) * count))].tolist()


def _another(words: tuple[str, ...], right: str | None, rng: np.random.Generator) -> str:
    wrong = [word for word in words if word != right] or ["object"]
    return wrong[rng.integers(len(wrong))]


def _remove_relations(view: View, words: Vocabulary, rng: np.random.Generator) -> View:
    gone = set(_victims(len(view.scene.relations), rng))
    kept = tuple(relation for row, relation in enumerate(view.scene.relations) if row not in gone)
    return replace(view, scene=replace(view.scene, relations=kept))


def _remove_objects(view: View, words: Vocabulary, rng: np.random.Generator) -> View:
    scene = view.scene
    nodes = np.where(np.isin(scene.point_nodes, _victims(len(scene.ids), rng)), -1, scene.point_nodes)
    return replace(view, scene=regrouped(scene, scene.points, nodes))


def _mislabel_objects(view: View, words: Vocabulary, rng: np.random.Generator) -> View:
    labels, attributes = dict(view.scene.labels), dict(view.scene.attributes)
    for row in _victims(len(view.scene.ids), rng):
        node = view.scene.ids[row]
        labels[node] = _another(tuple(words.attributes), labels.get(node), rng)
        attributes[node] = words.attributes.get(labels[node], ())
    attributes = {node: kept for node, kept in attributes.items() if kept}
    return replace(view, scene=replace(view.scene, labels=labels, attributes=attributes))


def _mislabel_relations(view: View, words: Vocabulary, rng: np.random.Generator) -> View:
    relations = list(view.scene.relations)
    for row in _victims(len(relations), rng):
        subject, other, predicate = relations[row]
        relations[row] = (subject, other, _another(words.predicates, predicate, rng))
    return replace(view, scene=replace(view.scene, relations=tuple(relations)))


def _split(view: View, words: Vocabulary, rng: np.random.Generator) -> View:
    """Halve objects along a random plane. Both halves keep the label and attributes; the first, the relations."""
    scene, nodes = view.scene, view.scene.point_nodes.copy()
    large = np.flatnonzero(np.bincount(nodes + 1, minlength=len(scene.ids) + 1)[1:] >= 2 * MIN_NODE_POINTS)
    halved = large[_victims(len(large), rng)].tolist()
    for number, row in enumerate(halved):
        members = np.flatnonzero(nodes == row)
        along = np.argsort(scene.points[members] @ rng.normal(size=3))
        nodes[members[along[: len(members) // 2]]] = len(scene.ids) + number
    first_free = max(view.identities, default=0) + 1
    origins = {first_free + number: scene.ids[row] for number, row in enumerate(halved)}

    def with_halves(by_node: Mapping) -> dict:
        return {**by_node, **{half: by_node[node] for half, node in origins.items() if node in by_node}}

    grown = replace(
        scene,
        ids=(*scene.ids, *origins),
        labels=with_halves(scene.labels),
        attributes=with_halves(scene.attributes),
        sizes=None,
        features=None if scene.features is None else np.vstack([scene.features, scene.features[halved]]),
    )
    return replace(view, scene=regrouped(grown, scene.points, nodes), identities=with_halves(view.identities))


def _merge(view: View, words: Vocabulary, rng: np.random.Generator) -> View:
    """Let objects be swallowed by the object nearest to them, which then stands for both."""
    scene, nodes, identities = view.scene, view.scene.point_nodes.copy(), dict(view.identities)
    for row in _victims(len(scene.ids), rng):
        members, others = np.flatnonzero(nodes == row), np.flatnonzero((nodes >= 0) & (nodes != row))
        if len(others):
            contact = members[:: 1 + len(members) // CONTACT_POINTS]
            distances_m, touched = surface_tree(scene.points[others]).query(scene.points[contact])
            nodes[members] = host = nodes[others[touched[distances_m.argmin()]]]
            identities[scene.ids[host]] |= identities[scene.ids[row]]
    return replace(view, scene=regrouped(scene, scene.points, nodes), identities=identities)


_FLAWS: dict[str, tuple[Flaw, ...]] = {
    "relations-removed": (_remove_relations,),
    "objects-removed": (_remove_objects,),
    "both-removed": (_remove_objects, _remove_relations),
    "objects-mislabelled": (_mislabel_objects,),
    "both-mislabelled": (_mislabel_objects, _mislabel_relations),
    "split": (_split,),
    "merged": (_merge,),
}
