"""One scan as change detection sees it: a thinned cloud, and questions about what it covers."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from sgalign.geometry.rigid import make_pose, moved
from sgalign.scene import Scene
from sgalign.tasks.cells import local_planes, one_per_cell

THIN_VOXELS = 0.3  # evens out the density without losing small objects
SAMPLES = 300  # per object
PLANE_POINTS = 8
SPACING_RANK = 4  # the distance to the fourth neighbour tells how wide the gaps in a surface are
SETTLING_STEPS = 5
CONTEXT_VOXELS = 1.5
CONTEXT_SAMPLES = 60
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
        patches = one_per_cell(self.points, CONTEXT_VOXELS * voxel_m)
        self._patches, self._patch_nodes = cKDTree(self.points[patches]), self.nodes[patches]

    def off_surface(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's distance from this scan's surface (infinite where that is out of reach), and the node there."""
        distances_m, rows, offsets_m, _ = self._nearest_planes(points)
        gaps_m = np.minimum(np.abs(offsets_m), distances_m)
        return np.where(distances_m < self.reach_m, gaps_m, np.inf), self.nodes[rows]

    def surroundings(self, points: np.ndarray, ignored: set[int], count: int) -> np.ndarray:
        """For each of a few of `points`, the `count` nearest patches of this scan that are not of `ignored` nodes."""
        points, reach_m = points[:CONTEXT_SAMPLES], CONTEXT_REACH_VOXELS * self._voxel_m
        low, high = points.min(axis=0), points.max(axis=0)
        near = np.array(self._patches.query_ball_point((low + high) / 2, np.linalg.norm(high - low) / 2 + reach_m), int)
        context = self._patches.data[near[~np.isin(self._patch_nodes[near], list(ignored))]]
        if len(context) < count:
            return np.empty((0, 3))
        return context[cKDTree(context).query(points, count)[1].ravel()]

    def scanned_share(self, points: np.ndarray) -> float:
        distances_m = self.tree.query(points, distance_upper_bound=self.reach_m)[0]
        return np.count_nonzero(np.isfinite(distances_m)) / max(len(points), 1)

    def settled(self, points: np.ndarray) -> np.ndarray:
        """The small motion that lays points on this scan's surface, by damped point-to-plane steps."""
        T = np.eye(4)
        for _ in range(SETTLING_STEPS if len(points) else 0):
            placed = moved(T, points)
            distances_m, _, offsets_m, normals = self._nearest_planes(placed)
            weights = (distances_m < self.reach_m) / (1 + (2 * offsets_m / self._voxel_m) ** 2)
            centre = placed.mean(axis=0)
            jacobian = np.hstack([np.cross(placed - centre, normals), normals])
            twist = -np.linalg.solve((jacobian.T * weights) @ jacobian + np.eye(6), (jacobian.T * weights) @ offsets_m)
            R = Rotation.from_rotvec(twist[:3]).as_matrix()
            T = make_pose(R, centre - R @ centre + twist[3:]) @ T
        return T

    def _nearest_planes(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The distance to the nearest point and its row; the signed offset from the plane there, and its normal."""
        distances_m, rows = self.tree.query(points, range(1, min(PLANE_POINTS, len(self.points)) + 1))
        means, normals, _ = local_planes(self.points[rows])
        return distances_m[:, 0], rows[:, 0], np.einsum("ij,ij->i", points - means, normals), normals
