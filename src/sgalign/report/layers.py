"""A scene as a page draws it: thinned, centred and packed."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from sgalign.scene import Scene

MAX_PAGE_POINTS = 300_000  # at 19 bytes each in the file, this leaves room for the tables in 10 MB
SAMPLE_POINTS = 4000  # enough to tell a scene's size and attitude
STRAY_FACTOR = 4.0  # what lies this many times further out than nine tenths of the scene is not framed
SPACING_NEIGHBOURS = 8
FLOOR_WORDS = frozenset({"floor", "ground"})
WALL_WORDS = frozenset({"wall", "ceiling"})
MIN_PLANE_POINTS = 20
FLAT_RATIO = 0.1  # a plane's variance across it is below this share of the least one along it


@dataclass(frozen=True, eq=False)
class Layer:
    scene: Scene
    name: str
    colour: str
    rows: np.ndarray
    """The scene's points that are drawn, shuffled, so that any first part of them is a fair sample."""

    @cached_property
    def points(self) -> np.ndarray:
        return self.scene.points[self.rows]

    @cached_property
    def bulk(self) -> np.ndarray:
        """A sample of the points, or else the centres, less any strays."""
        sample = self.points[:SAMPLE_POINTS] if self.scene.has_points else self.scene.centres
        reach_m = np.linalg.norm(sample - np.median(sample, axis=0), axis=1)
        return sample[reach_m <= STRAY_FACTOR * np.quantile(reach_m, 0.9, method="lower")]

    @cached_property
    def origin(self) -> np.ndarray:
        """Coordinates travel relative to this, so that single precision is enough anywhere on a map."""
        return self.bulk.mean(axis=0)

    def label(self, node: int) -> str:
        return self.scene.labels.get(node, "")

    def labelled(self, words: frozenset[str]) -> list[int]:
        """The positions of the objects whose label is one of `words`."""
        return [self.scene.index[node] for node, label in self.scene.labels.items() if label.strip().lower() in words]

    def sample_of(self, positions: Sequence[int]) -> np.ndarray:
        """Some points of some objects."""
        rows = self.rows[:SAMPLE_POINTS]
        return self.scene.points[rows[np.isin(self.scene.point_nodes[rows], positions)]]

    def walls(self) -> dict[int, list[float]]:
        """For each flat wall or ceiling, by position, the direction that it faces into the scene."""
        inward = {}
        for position in self.labelled(WALL_WORDS):
            normal = plane_normal(self.sample_of([position]))
            if normal is not None:
                inward[position] = (normal * np.sign(normal @ (self.origin - self.scene.centres[position]))).tolist()
        return inward

    def to_json(self) -> dict[str, Any]:
        scene = self.scene
        return {
            "name": self.name,
            "colour": self.colour,
            "ids": [str(node) for node in scene.ids],
            "labels": [self.label(node) for node in scene.ids],
            "shell": self.labelled(FLOOR_WORDS | WALL_WORDS),
            "walls": self.walls(),
            "centres": _packed(scene.centres - self.origin, "<f4"),
            "points": _packed(self.points - self.origin, "<f4"),
            "nodes": _packed(scene.point_nodes[self.rows], "<i2"),
            "spacing": spacing_m(self.points),
            "radius": float(np.linalg.norm(self.bulk - self.origin, axis=1).max()),
        }


def make_layers(scenes: Sequence[Scene], names: Sequence[str], colours: Sequence[str]) -> list[Layer]:
    """One layer per scene, with at most MAX_PAGE_POINTS between them."""
    rng = np.random.default_rng(0)
    counts = [len(scene.points) for scene in scenes]
    most = _fair_share(counts, MAX_PAGE_POINTS)
    return [
        Layer(scene, name, colour, rng.choice(count, min(count, most), replace=False))
        for scene, name, colour, count in zip(scenes, _without_shared_folders(names), colours, counts, strict=True)
    ]


def plane_normal(points: np.ndarray) -> np.ndarray | None:
    """Of either sign; None unless the points lie on a plane."""
    if len(points) < MIN_PLANE_POINTS:
        return None
    variances, axes = np.linalg.eigh(np.cov(points.T))
    return axes[:, 0] if variances[0] < FLAT_RATIO * variances[1] else None


def _without_shared_folders(names: Sequence[str]) -> list[str]:
    """Long paths would push what tells them apart out of sight."""
    paths = [str(name).rstrip("/").split("/") for name in names]
    while all(len(path) > 1 and path[0] == paths[0][0] for path in paths):
        paths = [path[1:] for path in paths]
    return ["/".join(path) for path in paths]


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
