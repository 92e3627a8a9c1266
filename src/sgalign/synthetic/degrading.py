"""What sensors, segmentation networks and time do to a map.

Each function takes an Excerpt, how much to do (metres, or the share of the things affected) and a random generator.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from sgalign.synthetic.cutting import Excerpt, sampled

Degradation = Callable[[Excerpt, float, np.random.Generator], Excerpt]

DRIFT_WAVES = 5.0  # radians of a wave across the scene's extent: a map bends once or twice, it does not ripple
MOVABLE_M = 1.5  # anything longer is built in
MOVE_M, TURN_RAD = 0.5, 0.7  # the spread of how far a thing is pushed, and turned
CONTACT_POINTS = 200  # for each object: enough to find what it touches
# 3DSSG's commonest predicates stand by, so that even a scan with only one has a wrong one to draw.
SPARE_PREDICATES = ("attached to", "close by", "standing on")


def add_noise(excerpt: Excerpt, noise_m: float, rng: np.random.Generator) -> Excerpt:
    vertices = excerpt.scene.vertices
    return excerpt.with_vertices(vertices + rng.normal(0, noise_m, vertices.shape))


def add_drift(excerpt: Excerpt, drift_m: float, rng: np.random.Generator) -> Excerpt:
    """Bend the map smoothly, by up to `drift_m` along each axis."""
    vertices = excerpt.scene.vertices
    per_m = DRIFT_WAVES / (np.ptp(excerpt.origin.vertices, axis=0).max() or 1)
    waves = np.sin(vertices @ rng.normal(0, per_m, (3, 3)) + rng.uniform(0, 2 * np.pi, 3))
    return excerpt.with_vertices(vertices + drift_m * waves)


def move_objects(excerpt: Excerpt, share: float, rng: np.random.Generator) -> Excerpt:
    """Push small objects about, and turn them, in a scene with z up."""
    vertices = excerpt.scene.vertices.copy()
    for members in _movable(excerpt, share, rng):
        centre, turn = vertices[members, :2].mean(axis=0), rng.normal(0, TURN_RAD)
        turning = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
        vertices[members, :2] = (vertices[members, :2] - centre) @ turning + centre + rng.normal(0, MOVE_M, 2)
    return excerpt.with_vertices(vertices)


def remove_objects(excerpt: Excerpt, share: float, rng: np.random.Generator) -> Excerpt:
    """Take small objects away, points and all."""
    left = excerpt.seen.copy()
    for members in _movable(excerpt, share, rng):
        left[excerpt.rows[members]] = False
    return sampled(excerpt, left, rng) if left[excerpt.rows].any() else excerpt


def miss_objects(excerpt: Excerpt, share: float, rng: np.random.Generator) -> Excerpt:
    """Objects are no nodes any more. Their points stay, unlabelled."""
    scene = excerpt.scene
    missed = np.isin(scene.vertex_nodes, _chosen(len(scene.ids), share, rng))
    return excerpt.with_vertices(scene.vertices, np.where(missed, -1, scene.vertex_nodes))


def mislabel_objects(excerpt: Excerpt, share: float, rng: np.random.Generator) -> Excerpt:
    """Another label of the whole scan, since a network confuses what occurs together, and that label's attributes."""
    scene, origin = excerpt.scene, excerpt.origin
    words = {label: origin.attributes.get(node, ()) for node, label in sorted(origin.labels.items())}
    labels, attributes = dict(scene.labels), dict(scene.attributes)
    for row in _chosen(len(scene.ids), share, rng):
        node = scene.ids[row]
        labels[node] = _another(list(words), labels.get(node), rng)
        attributes[node] = words.get(labels[node], ())
    attributes = {node: kept for node, kept in attributes.items() if kept}
    return replace(excerpt, scene=replace(scene, labels=labels, attributes=attributes))


def miss_relations(excerpt: Excerpt, share: float, rng: np.random.Generator) -> Excerpt:
    gone = set(_chosen(len(excerpt.scene.relations), share, rng))
    kept = tuple(relation for row, relation in enumerate(excerpt.scene.relations) if row not in gone)
    return replace(excerpt, scene=replace(excerpt.scene, relations=kept))


def mislabel_relations(excerpt: Excerpt, share: float, rng: np.random.Generator) -> Excerpt:
    words = sorted({*SPARE_PREDICATES, *(predicate for _, _, predicate in excerpt.origin.relations)})
    relations = list(excerpt.scene.relations)
    for row in _chosen(len(relations), share, rng):
        subject, other, predicate = relations[row]
        relations[row] = (subject, other, _another(words, predicate, rng))
    return replace(excerpt, scene=replace(excerpt.scene, relations=tuple(relations)))


def split_objects(excerpt: Excerpt, share: float, rng: np.random.Generator) -> Excerpt:
    """Halve a cloud's objects along a random plane. Both halves keep label and attributes; the first, the relations."""
    scene, nodes = excerpt.scene, excerpt.scene.vertex_nodes.copy()
    large = np.flatnonzero(np.bincount(nodes + 1, minlength=len(scene.ids) + 1)[1:] >= 2 * excerpt.min_node_points)
    halved = large[_chosen(len(large), share, rng)].tolist()
    for number, row in enumerate(halved):
        members = np.flatnonzero(nodes == row)
        along = np.argsort(scene.points[members] @ rng.normal(size=3))
        nodes[members[along[: len(members) // 2]]] = len(scene.ids) + number
    first_free = max(excerpt.identities, default=0) + 1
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
    return replace(excerpt, scene=grown, identities=with_halves(excerpt.identities)).with_vertices(
        scene.vertices, nodes
    )


def merge_objects(excerpt: Excerpt, share: float, rng: np.random.Generator) -> Excerpt:
    """Let a cloud's objects be swallowed by the object nearest to them, which then stands for both."""
    from scipy.spatial import KDTree

    scene, nodes, identities = excerpt.scene, excerpt.scene.vertex_nodes.copy(), dict(excerpt.identities)
    for row in _chosen(len(scene.ids), share, rng) if scene.has_points else ():
        members, others = np.flatnonzero(nodes == row), np.flatnonzero((nodes >= 0) & (nodes != row))
        if len(others):
            contact = scene.points[members[:: 1 + len(members) // CONTACT_POINTS]]
            distances_m, touched = KDTree(scene.points[others], balanced_tree=False).query(contact)
            nodes[members] = host = nodes[others[touched[distances_m.argmin()]]]
            identities[scene.ids[host]] |= identities[scene.ids[row]]
    return replace(excerpt, identities=identities).with_vertices(scene.vertices, nodes)


def _chosen(count: int, share: float, rng: np.random.Generator) -> list[int]:
    """A random share of so many things; at least one, unless the share is 0."""
    return rng.permutation(count)[: max(int(share > 0), round(share * count))].tolist()


def _movable(excerpt: Excerpt, share: float, rng: np.random.Generator) -> list[np.ndarray]:
    """The vertices of each of a share of the small objects."""
    scene = excerpt.scene
    members = (np.flatnonzero(scene.vertex_nodes == row) for row in range(len(scene.ids)))
    small = [rows for rows in members if np.ptp(scene.vertices[rows], axis=0).max() < MOVABLE_M]
    return [small[number] for number in _chosen(len(small), share, rng)]


def _another(words: list[str], right: str | None, rng: np.random.Generator) -> str:
    wrong = [word for word in words if word != right] or ["object"]
    return wrong[rng.integers(len(wrong))]
