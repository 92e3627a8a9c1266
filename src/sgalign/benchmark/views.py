"""A view is a part of a scan that remembers where it came from. Showing it to a method hides all of that."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from sgalign.benchmark.pairs import MIN_NODE_POINTS
from sgalign.scene import Scene


@dataclass(frozen=True)
class View:
    scene: Scene
    """In its scan's frame."""
    identities: Mapping[int, frozenset[int]]
    """For each node, the annotated objects that it is part of: one, or several for a merged segment."""
    vertices: np.ndarray
    """For each point, its row in the scan."""
    seen: np.ndarray
    """For each of the scan's rows, whether the camera saw it, sampled or not."""


def whole_view(scene: Scene, identities: Mapping[int, frozenset[int]] | None = None) -> View:
    """A scan as a view of itself. By default each node is the annotated object of its own id."""
    if identities is None:
        identities = {node: frozenset([node]) for node in scene.ids}
    return View(scene, identities, np.arange(len(scene.points)), np.ones(len(scene.points), bool))


def regrouped(scene: Scene, points: np.ndarray, point_nodes: np.ndarray) -> Scene:
    """The scene's graph on other points. An object left with too few is no node, though its points stay."""
    counts = np.bincount(point_nodes + 1, minlength=len(scene.ids) + 1)[1:]
    kept = np.flatnonzero(counts >= MIN_NODE_POINTS)
    numbers = np.zeros(len(scene.ids) + 1, np.int64)  # the last serves the unlabelled points, of node -1
    numbers[kept] = 1 + np.arange(len(kept))
    bare = Scene.from_points(points, numbers[point_nodes])
    return _with_graph(replace(bare, ids=tuple(scene.ids[row] for row in kept)), scene, kept)


def without_small_objects(scene: Scene) -> Scene:
    return regrouped(scene, scene.points, scene.point_nodes)


def renumbered(scene: Scene, rng: np.random.Generator) -> tuple[Scene, tuple[int, ...]]:
    """The scene with ids, nodes and relations in a random order, and the former id of each new node."""
    order = rng.permutation(len(scene.ids))
    new_rows = np.append(np.argsort(order), -1).astype(np.int32)
    placed = replace(
        scene,
        ids=tuple(range(1, len(order) + 1)),
        centres=scene.centres[order],
        point_nodes=new_rows[scene.point_nodes],
    )
    shown = _with_graph(placed, scene, order)
    return replace(shown, relations=tuple(sorted(shown.relations))), tuple(scene.ids[row] for row in order)


def _with_graph(scene: Scene, origin: Scene, rows: np.ndarray) -> Scene:
    """Give each node of `scene` what is known of the node in the corresponding one of `origin`'s `rows`."""
    new = {origin.ids[row]: node for row, node in zip(rows, scene.ids, strict=True)}
    return replace(
        scene,
        labels={node: origin.labels[old] for old, node in new.items() if old in origin.labels},
        attributes={node: origin.attributes[old] for old, node in new.items() if old in origin.attributes},
        relations=tuple((new[a], new[b], predicate) for a, b, predicate in origin.relations if a in new and b in new),
        sizes=None if origin.sizes is None else origin.sizes[rows],
        features=None if origin.features is None else origin.features[rows],
    )
