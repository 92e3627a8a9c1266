"""One scan as change detection sees it: a thinned cloud, and questions about what it covers."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from sgalign.scene import Scene
from sgalign.tasks.surfaces import local_planes, one_per_cell

THIN_VOXELS = 0.3  # evens out the density without losing small objects
SAMPLES = 300  # per object
PLANE_POINTS = 8
SPACING_RANK = 4  # the distance to the fourth neighbour tells how wide the gaps in a surface are
CONTEXT_VOXELS = 1.5
CONTEXT_SAMPLES, CONTEXT_POINTS = 60, 16
CONTEXT_REACH_VOXELS = 20.0  # a ceiling lamp's surroundings are within this; further off, nothing is known


class Visit:
    def __init__(self, scene: Scene, voxel_m: float) -> None:
        rows = one_per_cell(scene.points, THIN_VOXELS * voxel_m, apart=scene.point_nodes)
        self.points, self.nodes = scene.points[rows], scene.point_nodes[rows]
        self.tree = cKDTree(self.points)
        by_node = np.argsort(self.nodes, kind="stable")
        ends = np.searchsorted(self.nodes[by_node], np.arange(len(scene.ids)))
        self.objects = np.split(self.points[by_node], ends)[1:]
        """Each node's points, in scrambled order."""
        gaps_m = self.tree.query(self.points[:SAMPLES], min(SPACING_RANK + 1, len(self.points)))[0]
        self.spacing_m = float(np.median(gaps_m.reshape(len(gaps_m), -1)[:, -1]))
        self.reach_m = max(voxel_m, 2 * self.spacing_m)
        """A place this near to one of the points was scanned."""
        self._voxel_m = voxel_m
        self._context = one_per_cell(self.points, CONTEXT_VOXELS * voxel_m)

    def off_surface(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's distance from this scan's surface (infinite where that is out of reach), and the node there."""
        distances_m, rows = self.tree.query(points, min(PLANE_POINTS, len(self.points)))
        distances_m, rows = distances_m.reshape(len(points), -1), rows.reshape(len(points), -1)
        means, normals, _ = local_planes(self.points[rows])
        gaps_m = np.minimum(np.abs(np.einsum("ij,ij->i", points - means, normals)), distances_m[:, 0])
        return np.where(distances_m[:, 0] < self.reach_m, gaps_m, np.inf), self.nodes[rows[:, 0]]

    def surroundings_seen(self, points: np.ndarray, other: Visit, ignored: set[int]) -> float:
        """How much of what lies around some of this scan's points is in the other scan too, `ignored` nodes aside.

        Whoever scans the floor under a chair and the wall behind it would have scanned the chair.
        """
        points, reach_m = points[:CONTEXT_SAMPLES], CONTEXT_REACH_VOXELS * self._voxel_m
        context = self.points[self._context]
        near = ((context > points.min(axis=0) - reach_m) & (context < points.max(axis=0) + reach_m)).all(axis=1)
        context = context[near & ~np.isin(self.nodes[self._context], list(ignored))]
        if len(context) < CONTEXT_POINTS:
            return 0.0
        around = context[cKDTree(context).query(points, CONTEXT_POINTS)[1].ravel()]
        return float(np.isfinite(other.tree.query(around, distance_upper_bound=other.reach_m)[0]).mean())
