"""One cloud as change detection sees it: the aligner's surfels and seen-empty space, and samples of each object."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from sgalign.aligner.clouds.prepared import cloud_of
from sgalign.geometry.icp import refine
from sgalign.geometry.rigid import inverse, moved
from sgalign.geometry.visibility import clearances
from sgalign.scene import Scene

NEAREST = 3  # surfels, of which any may be the one that a point lies on
REACH_VOXELS = 1.2  # a surfel's plane holds this far
SIZE_SAMPLES = 100
SPACING_RANK, SPACING_SAMPLES = 4, 30  # the distance to the fourth neighbour tells how wide the gaps in a surface are


class Objects:
    """A scene's points, by node."""

    def __init__(self, scene: Scene) -> None:
        narrow = scene.point_nodes.astype(np.min_scalar_type(-1 - len(scene.ids)))  # which sorts many times faster
        self._points, self._order = scene.points, np.argsort(narrow, kind="stable")
        self._starts = np.searchsorted(narrow[self._order], np.arange(len(scene.ids) + 1))
        self.counts = np.diff(self._starts)

    def points(self, node: int, most: int) -> np.ndarray:
        """Evenly spread over its rows."""
        count = min(most, self.counts[node])
        return self._points[self._order[self._starts[node] + np.arange(count) * self.counts[node] // max(count, 1)]]

    @cached_property
    def spreads_m(self) -> np.ndarray:
        """(n, 3) each object's standard deviations along its principal axes, least first."""
        rows = self._starts[:-1, None] + (np.arange(SIZE_SAMPLES) * self.counts[:, None]) // SIZE_SAMPLES
        samples = self._points[self._order[rows.clip(max=len(self._order) - 1)]]
        samples = samples - samples.mean(axis=1, keepdims=True)
        return np.sqrt(np.abs(np.linalg.eigvalsh(samples.transpose(0, 2, 1) @ samples / SIZE_SAMPLES)))


class PlacedScan:
    """A prepared cloud, asked in metres. `T` takes the scene into the frame that both scans share."""

    def __init__(self, scene: Scene, voxel_m: float, T: np.ndarray) -> None:
        self.cloud = cloud_of(scene, voxel_m)
        self.T_voxels_from_common = self.cloud.T_voxels_from_scene @ inverse(T)
        self.T_common_from_voxels = inverse(self.T_voxels_from_common)
        self.points = moved(self.T_common_from_voxels, self.cloud.surface.points)
        self.normals = self.cloud.surface.normals @ self.T_common_from_voxels[:3, :3].T / voxel_m

    @cached_property
    def tree(self) -> cKDTree:
        return cKDTree(self.points, balanced_tree=False, compact_nodes=False)

    def refined(self, surfels: np.ndarray, other: PlacedScan, motions: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """Each of the motions after ICP of these surfels onto the other scan."""
        poses = other.T_voxels_from_common @ motions @ self.T_common_from_voxels
        poses = refine(self.cloud.surface, surfels, other.cloud.surface, poses, scales)
        return other.T_common_from_voxels @ poses @ self.T_voxels_from_common

    def nearest(self, points: np.ndarray, reach_voxels: float, count: int = 1) -> tuple[np.ndarray, ...]:
        """Each (n, count): the distances to the nearest surfels, those surfels, and the offsets to their planes.

        The distance is infinite out of reach.
        """
        reach_m = reach_voxels * self.cloud.voxel_m
        distances_m, rows = self.tree.query(points, range(1, count + 1), distance_upper_bound=reach_m)
        rows = rows.clip(max=len(self.points) - 1)
        return distances_m, rows, np.einsum("ijk,ijk->ij", self.points[rows] - points[:, None], self.normals[rows])

    def off_surface(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's distance from the surface, infinite where that is out of reach; and the node there."""
        distances_m, rows, offsets_m = self.nearest(points, REACH_VOXELS, NEAREST)
        gaps_m = np.where(np.isfinite(distances_m), np.abs(offsets_m), np.inf)
        return gaps_m.min(axis=1), self.cloud.surface.nodes[rows[:, 0]]

    def clearances(self, points: np.ndarray) -> np.ndarray:
        """In voxels."""
        return clearances(self.cloud.seen, moved(self.T_voxels_from_common, points))


def spacing_m(tree: cKDTree) -> float:
    some = tree.data[:: 1 + tree.n // SPACING_SAMPLES]
    return float(np.median(tree.query(some, [min(SPACING_RANK + 1, tree.n)])[0]))
