"""A scene as a page draws it: thinned, centred and packed."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from sgalign.labels import label_key
from sgalign.report.names import shortened, without_shared_folders
from sgalign.scene import Scene

MAX_PAGE_POINTS = 300_000  # at 21 bytes each in the file, this leaves room for the tables in 10 MB
SAMPLE_POINTS = 4000  # enough to tell a scene's size and attitude
STRAY_FACTOR = 4.0  # what lies this many times further out than nine tenths of the scene is not framed
SPACING_NEIGHBOURS = 8
FLOOR_WORDS = frozenset({"floor", "ground"})
WALL_WORDS = frozenset({"wall", "ceiling"})
MIN_PLANE_POINTS = 20
MIN_DECIMALS = 2  # of a length in metres; a scene smaller than a metre gets more
FLAT_RATIO = 0.1  # a plane's variance across it is below this share of the least one along it


@dataclass(frozen=True, eq=False)
class Layer:
    scene: Scene
    name: str
    short_name: str
    colour: str
    rows: np.ndarray
    """The scene's vertices that are drawn, shuffled, so that any first part of them is a fair sample."""

    @cached_property
    def points(self) -> np.ndarray:
        return self.scene.vertices[self.rows]

    @cached_property
    def bulk(self) -> np.ndarray:
        """A sample of the vertices, less any strays."""
        sample = self.points[:SAMPLE_POINTS]
        reach_m = np.linalg.norm(sample - np.median(sample, axis=0), axis=1)
        return sample[reach_m <= STRAY_FACTOR * np.quantile(reach_m, 0.9, method="lower")]

    @cached_property
    def size_m(self) -> float:
        """Every length of a view follows from this. A lone point has no size, and any will do."""
        return float(np.ptp(self.bulk, axis=0).max()) or 1.0

    @cached_property
    def origin(self) -> np.ndarray:
        """Coordinates travel relative to this, so that single precision is enough anywhere on a map."""
        return self.bulk.mean(axis=0)

    def label(self, node: int) -> str:
        return self.scene.labels.get(node, "")

    def metres(self, length_m: float) -> str:
        """With as many decimals as the scene's size calls for."""
        return f"{length_m:z.{MIN_DECIMALS - min(math.floor(math.log10(self.size_m)), 0)}f}"

    def labelled(self, words: frozenset[str]) -> list[int]:
        """The positions of the objects whose label is one of `words`."""
        wanted = {label for label in set(self.scene.labels.values()) if label_key(label) in words}
        return [self.scene.index[node] for node, label in self.scene.labels.items() if label in wanted]

    def sample_of(self, positions: Sequence[int]) -> np.ndarray:
        """Some vertices of some objects."""
        rows = self.rows[:SAMPLE_POINTS]
        return self.scene.vertices[rows[np.isin(self.scene.vertex_nodes[rows], positions)]]

    def walls(self) -> dict[int, list[float]]:
        """For each flat wall or ceiling, by position, the direction that it faces into the scene."""
        inward = {}
        for position in self.labelled(WALL_WORDS) if self.scene.has_points else ():
            normal = plane_normal(self.sample_of([position]))
            if normal is not None:
                inward[position] = (normal * np.sign(normal @ (self.origin - self.scene.centres[position]))).tolist()
        return inward

    def to_json(self, named: Sequence[int]) -> dict[str, Any]:
        """The objects at the positions `named`, numbered in that order. Any others are drawn as unlabelled points."""
        scene = self.scene
        numbers = np.full(len(scene.ids) + 1, -1)  # the last one is for unlabelled points
        numbers[list(named)] = range(len(named))
        nodes = numbers[scene.vertex_nodes[self.rows]]
        is_point = scene.has_points | (nodes < 0)
        ids = [scene.ids[position] for position in named]
        return {
            "name": self.name,
            "shortName": self.short_name,
            "colour": self.colour,
            "hasSurfaces": scene.has_points,
            "ids": list(map(str, ids)),
            "labels": list(map(self.label, ids)),
            "shell": [n for n in numbers[self.labelled(FLOOR_WORDS | WALL_WORDS)].tolist() if n >= 0],
            "walls": {int(numbers[i]): inward for i, inward in self.walls().items() if numbers[i] >= 0},
            "centres": _packed(scene.centres[list(named)] - self.origin, "<f4"),
            "points": _packed(self.points[is_point] - self.origin, "<f4"),
            "nodes": _packed(nodes[is_point], "<i4"),
            "spacing": spacing_m(self.points) if scene.has_points else 0.0,
            "size": self.size_m,
            "objectSpacing": self.size_m / math.sqrt(max(len(scene.ids), 1)),
            "radius": float(np.linalg.norm(self.bulk - self.origin, axis=1).max()),
        }


def make_layers(
    scenes: Sequence[Scene], names: Sequence[str], colours: Sequence[str], max_points: int = MAX_PAGE_POINTS
) -> list[Layer]:
    """One layer per scene, with at most `max_points` between them."""
    rng = np.random.default_rng(0)
    counts = [len(scene.vertices) for scene in scenes]
    most = _fair_share(counts, max_points)
    names = without_shared_folders(names)
    return [
        Layer(scene, name, short, colour, rng.choice(count, min(count, most), replace=False))
        for scene, name, short, colour, count in zip(scenes, names, shortened(names), colours, counts, strict=True)
    ]


def plane_normal(points: np.ndarray) -> np.ndarray | None:
    """Of either sign; None unless the points lie on a plane."""
    if len(points) < MIN_PLANE_POINTS:
        return None
    variances, axes = np.linalg.eigh(np.cov(points.T))
    return axes[:, 0] if variances[0] < FLAT_RATIO * variances[1] else None


def _fair_share(counts: Sequence[int], budget: int) -> int:
    """The largest cap on every count that keeps their sum within the budget: small scenes stay whole."""
    for done, count in enumerate(sorted(counts)):
        share = budget // (len(counts) - done)
        if count > share:
            return max(share, 1)
        budget -= count
    return max(counts)


def spacing_m(points: np.ndarray) -> float:
    """The side of the patch of surface that a point stands for, where points are rather sparse."""
    if len(points) <= SPACING_NEIGHBOURS:
        return 0.0
    tree = KDTree(points, balanced_tree=False)
    reach_m, _ = tree.query(points[: SAMPLE_POINTS // 10], [SPACING_NEIGHBOURS + 1])
    return float(np.quantile(reach_m, 0.75) * np.sqrt(np.pi / SPACING_NEIGHBOURS))


def _packed(values: np.ndarray, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()
