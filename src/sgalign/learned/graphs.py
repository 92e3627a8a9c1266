"""What the networks read of a scene."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from sgalign.geometry.sampling import farthest_points
from sgalign.learned.config import Architecture
from sgalign.learned.words import UNRELATED, word_key
from sgalign.scene import Scene

STRAY_M = 20.0  # nothing this near the middle of a cloud is a stray,
STRAY_REACH = 10.0  # nor within this many times the median distance from it

Mentions = tuple[tuple[int, str, int], ...]
"""Triples of a node's position, a word and how often it applies."""


@dataclass(frozen=True, eq=False)
class SampledGraph:
    """A scene's nodes, in the order of its ids."""

    origin_m: np.ndarray
    """The scene's mean, in float64, so that the rest can be float32 even at map coordinates."""
    points_m: np.ndarray
    """(n, points, 3) from the origin, in farthest-first order."""
    offsets_m: np.ndarray
    """(n, 3) the root's centre less each node's own. Only the published models read it."""
    relations: Mentions
    attributes: Mentions
    labels: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.labels)


def graph_of(
    scene: Scene, architecture: Architecture, with_points: bool = True, hyphens_count: bool = False
) -> SampledGraph:
    """Sample a scene that has nodes. Without points, each object is the single point at its centre."""
    with_points, key = with_points and scene.has_points, word_key(hyphens_count)
    origin = _without_strays(scene.points if with_points else scene.centres).mean(axis=0)
    clouds = [cloud - origin for cloud in object_clouds(scene, with_points)]
    edges = [(scene.index[s], scene.index[o], key(predicate)) for s, o, predicate in scene.relations]
    edges = [edge for edge in dict.fromkeys(edges) if edge[2] != UNRELATED]
    needs_offsets = "S" in architecture.modalities and not architecture.invariant
    return SampledGraph(
        origin_m=origin,
        points_m=object_points(clouds, architecture.points),
        offsets_m=(_root_offsets(clouds, edges) if needs_offsets else np.zeros((len(clouds), 3))).astype(np.float32),
        relations=_both_directions(edges) if architecture.invariant else _outgoing(edges, len(clouds)),
        attributes=tuple((scene.index[i], key(word), 1) for i, words in scene.attributes.items() for word in words),
        labels=tuple(key(scene.labels.get(i, "")) for i in scene.ids),
    )


def object_points(clouds: list[np.ndarray], count: int) -> np.ndarray:
    """(objects, count, 3) by farthest point sampling."""
    return np.array([cloud[farthest_points(cloud, count)] for cloud in clouds], np.float32).reshape(-1, count, 3)


def object_clouds(scene: Scene, with_points: bool) -> list[np.ndarray]:
    if not with_points:
        return list(scene.centres[:, None])
    order = np.argsort(scene.point_nodes, kind="stable")
    starts = np.searchsorted(scene.point_nodes[order], np.arange(len(scene.ids)))
    return [_without_strays(cloud) for cloud in np.split(scene.points[order], starts)[1:]]


def _without_strays(points: np.ndarray) -> np.ndarray:
    """Farthest point sampling would pick a stray first of all."""
    if np.ptp(points - points[0]) < STRAY_M:
        return points
    reach_m = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    return points[reach_m <= max(STRAY_M, STRAY_REACH * np.median(reach_m))]


def _root_offsets(clouds: list[np.ndarray], edges: list[tuple[int, int, str]]) -> np.ndarray:
    """The root is the node in most relations; among equals, the one nearest the middle."""
    centres = np.array([_hull_centre(cloud) for cloud in clouds])
    degrees = np.bincount([node for edge in edges for node in edge[:2]], minlength=len(clouds))
    from_middle = np.linalg.norm(centres - centres.mean(axis=0), axis=1)
    return centres[np.lexsort((from_middle, -degrees))[0]] - centres


def _hull_centre(cloud: np.ndarray) -> np.ndarray:
    from scipy.spatial import ConvexHull, QhullError

    try:
        return cloud[ConvexHull(cloud).vertices].mean(axis=0)
    except QhullError:  # flat, or fewer than four points
        return cloud.mean(axis=0)


def _outgoing(edges: list[tuple[int, int, str]], node_count: int) -> Mentions:
    """As published: a node's outgoing predicates, and `none` once for each node that none of them reaches."""
    reached = Counter(subject for subject, other in {edge[:2] for edge in edges} if subject != other)
    unrelated = ((node, UNRELATED, node_count - 1 - reached[node]) for node in range(node_count))
    return (*((subject, predicate, 1) for subject, _, predicate in edges), *unrelated)


def _both_directions(edges: list[tuple[int, int, str]]) -> Mentions:
    """Outgoing and incoming predicates. There is no `none`: it counts the scan's objects, not the node's."""
    counts = Counter((subject, predicate) for subject, _, predicate in edges)
    counts.update((target, f"<{predicate}") for _, target, predicate in edges)
    return tuple((node, word, times) for (node, word), times in counts.items())
