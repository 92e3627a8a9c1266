"""Cutting parts out of a scan. An Excerpt stays in the scan's frame and remembers where each piece came from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from sgalign.scene import Scene
from sgalign.synthetic.cameras import HANDHELD, Intrinsics, visible


@dataclass(frozen=True, eq=False)
class Excerpt:
    scene: Scene
    origin: Scene
    """The whole scan."""
    identities: Mapping[int, frozenset[int]]
    """For each node, the true objects that it is part of: one, or several for a merged segment."""
    rows: np.ndarray
    """For each of the scene's vertices, its row in the scan."""
    seen: np.ndarray
    """For each of the scan's rows, whether the sensor covered it, sampled or not."""
    min_node_points: int = 1
    """An object that is left with fewer is no node, though its points stay."""

    @classmethod
    def of(cls, scan: Scene, min_node_points: int = 1) -> Excerpt:
        """A cloud or an object map as an excerpt of itself."""
        identities, count = {node: frozenset([node]) for node in scan.ids}, len(scan.vertices)
        return cls(scan, scan, identities, np.arange(count), np.ones(count, bool), min_node_points)

    def with_vertices(self, vertices: np.ndarray, nodes: np.ndarray | None = None) -> Excerpt:
        """Each vertex in a new place, and perhaps of another node or of none (-1)."""
        nodes = self.scene.vertex_nodes if nodes is None else nodes
        scene = regrouped(self.scene, vertices, nodes, self.min_node_points)
        return replace(self, scene=scene, rows=self.rows if scene.has_points else self.rows[nodes >= 0])


def sweeps(
    points: np.ndarray,
    frames: Iterable[np.ndarray],
    coverage: float,
    camera: Intrinsics = HANDHELD,
    occlusion: bool = True,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Walk camera poses in order, and start afresh whenever they have seen the share `coverage` of the points.

    Gives each sweep's mask of points and its camera positions. The last may fall short of the coverage.
    """
    seen, positions = np.zeros(len(points), bool), []
    for T_scan_from_camera in frames:
        seen |= visible(points, T_scan_from_camera, camera, occlusion)
        positions.append(T_scan_from_camera[:3, 3])
        if np.count_nonzero(seen) >= coverage * len(points):
            yield seen, np.array(positions)
            seen, positions = np.zeros(len(points), bool), []
    if positions:
        yield seen, np.array(positions)


def far_from(points: np.ndarray, seen: np.ndarray, gap_m: float) -> np.ndarray:
    """A mask of the points that have none of the `seen` ones within `gap_m`."""
    from scipy.spatial import KDTree

    far = ~seen
    far[far] = np.isinf(KDTree(points[seen]).query(points[far], distance_upper_bound=gap_m)[0])
    return far


def sampled(excerpt: Excerpt, seen: np.ndarray, rng: np.random.Generator, kept_share: float = 1.0) -> Excerpt:
    """A share of the vertices that `seen`, a mask over the scan's rows, covers. Points come in a random order."""
    rows, scene = rng.permutation(np.flatnonzero(seen[excerpt.rows])), excerpt.scene
    rows = rows[: int(np.ceil(kept_share * len(rows)))]
    rows = rows if scene.has_points else np.sort(rows)
    part = regrouped(scene, scene.vertices[rows], scene.vertex_nodes[rows], excerpt.min_node_points)
    return replace(excerpt, scene=part, rows=excerpt.rows[rows], seen=seen)


def regrouped(scene: Scene, vertices: np.ndarray, nodes: np.ndarray, min_node_points: int = 1) -> Scene:
    """The scene's graph on other vertices, each of the node in that row of `scene.ids`, or of none (-1)."""
    if not scene.has_points:
        kept = nodes[nodes >= 0]
        return _with_graph(
            replace(scene, ids=tuple(scene.ids[row] for row in kept), centres=vertices[nodes >= 0]), scene, kept
        )
    kept = np.flatnonzero(np.bincount(nodes + 1, minlength=len(scene.ids) + 1)[1:] >= min_node_points)
    numbers = np.zeros(len(scene.ids) + 1, np.int64)  # the last serves the unlabelled points, of node -1
    numbers[kept] = 1 + np.arange(len(kept))
    bare = Scene.from_points(vertices, numbers[nodes])
    return _with_graph(replace(bare, ids=tuple(scene.ids[row] for row in kept)), scene, kept)


def renumbered(scene: Scene, rng: np.random.Generator) -> tuple[Scene, tuple[int, ...]]:
    """The scene with ids, nodes and relations in a random order, and the former id of each new node."""
    new_rows = rng.permutation(len(scene.ids))
    order = np.argsort(new_rows)
    placed = replace(
        scene,
        ids=tuple(range(1, len(order) + 1)),
        centres=scene.centres[order],
        point_nodes=np.append(new_rows, -1).astype(np.int32)[scene.point_nodes],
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
