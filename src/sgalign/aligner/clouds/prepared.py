"""A scene's points, prepared once for any number of searches."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sgalign.aligner.clouds.point_pairs import Keypoints, PairTable, make_keypoints, make_table
from sgalign.geometry.compiled import lean_kernel
from sgalign.geometry.frame import Frame, own_frame, read_only
from sgalign.geometry.rigid import moved
from sgalign.geometry.surface import Surface, build_surface
from sgalign.geometry.visibility import Visibility, build_visibility
from sgalign.geometry.voxels import usable_voxel_m, voxel_means, voxels_from_scene
from sgalign.scene import Scene

SURFELS_PER_KEYPOINT = 11  # a denser sample costs its square and finds no more poses
MAX_ROOM_AREA = 20_000  # surfels, or about 130 square metres; more than that is a building
MIN_KEYPOINTS = 350
PLAIN_DISCOUNT = 0.75  # the middle of a large plane fits anywhere
SIZE_POWER = 0.25  # and so, to a lesser degree, does any part of a large object
SMALL_OBJECT = 30  # surfels; below this, being smaller adds nothing


@dataclass(frozen=True, eq=False)
class Cloud:
    """Lengths are in voxels, in the cloud's own frame. Unlabelled points form one more node, the last."""

    surface: Surface
    seen: Visibility
    voxel_m: float
    T_own_from_scene: np.ndarray
    """Rigid, in metres."""
    areas: np.ndarray
    """Surfels per node."""
    salience: np.ndarray
    """Per surfel, how much it says about a pose: floor and walls must not outvote the furniture."""
    sparseness: float
    """The mean share of a surfel that one point makes up: 1 where nothing is averaged."""
    centres: np.ndarray
    extents: np.ndarray
    """Per labelled node, its standard deviations along its principal axes, largest first."""
    thinnest: np.ndarray
    """Per labelled node, its last principal axis."""

    def sample(self, count: int, among: np.ndarray | bool = True) -> np.ndarray:
        """At most `count` surfels, evenly spread in proportion to their salience."""
        total = np.cumsum(self.salience * among)
        picks = np.searchsorted(total, (np.arange(count) + 0.5) * (total[-1] / count))
        return picks[np.diff(picks, prepend=-1) > 0]

    @cached_property
    def keypoints(self) -> Keypoints:
        picks = self.sample(max(len(self.salience) // SURFELS_PER_KEYPOINT, MIN_KEYPOINTS))
        return make_keypoints(self.surface.points[picks], self.surface.normals[picks], self.surface.nodes[picks])

    @cached_property
    def table(self) -> PairTable:
        return make_table(self.keypoints)


def frame_of(scene: Scene) -> Frame:
    return scene.derived("frame", lambda: own_frame(read_only(scene.points)))


def voxel_for(scene: Scene, voxel_m: float) -> float:
    frame = frame_of(scene)
    return scene.derived(
        ("voxel", voxel_m), lambda: usable_voxel_m(read_only(scene.points[frame.kept]), frame, voxel_m)
    )


def cloud_of(scene: Scene, voxel_m: float) -> Cloud:
    return scene.derived(("cloud", voxel_m), lambda: _prepare(scene, voxel_m))


def _prepare(scene: Scene, voxel_m: float) -> Cloud:
    frame, unlabelled = frame_of(scene), len(scene.ids)
    points, nodes = read_only(scene.points[frame.kept]), read_only(scene.point_nodes[frame.kept])
    means, nodes, counts = voxel_means(points, nodes, frame, voxel_m)
    nodes[nodes < 0] = unlabelled
    low, high = frame.low / voxel_m, frame.high / voxel_m
    surface = build_surface(means, nodes, counts, low, high)
    viewpoints = np.empty((0, 3)) if scene.viewpoints is None else scene.viewpoints
    seen = build_visibility(means, surface.normals, moved(voxels_from_scene(frame, voxel_m), viewpoints), low, high)
    areas = np.bincount(nodes, minlength=unlabelled + 1)
    size = areas + float(SMALL_OBJECT)
    size[-1] = min(size[-1], np.median(size[nodes]))
    salience = size[nodes] ** -SIZE_POWER * (1 - PLAIN_DISCOUNT * surface.plainness)
    sparseness = float(np.mean(1 / counts))
    return Cloud(
        surface, seen, voxel_m, frame.T_own_from_scene, areas, salience, sparseness, *_shapes(means, nodes, areas)
    )


def _shapes(points: np.ndarray, nodes: np.ndarray, areas: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    moments = np.zeros((len(areas), 4, 4))
    _add_moments(points, nodes, moments)
    moments = moments[:-1] / np.maximum(areas[:-1, None, None], 1)
    centres = moments[:, 3, :3]
    variances, axes = np.linalg.eigh(moments[:, :3, :3] - centres[:, :, None] * centres[:, None, :])
    return centres, np.sqrt(variances[:, ::-1].clip(0)), axes[:, :, 0]


@lean_kernel
def _add_moments(points: np.ndarray, nodes: np.ndarray, moments: np.ndarray) -> None:
    for i in range(len(points)):
        for a in range(3):
            moments[nodes[i], 3, a] += points[i, a]
            for b in range(3):
                moments[nodes[i], a, b] += points[i, a] * points[i, b]
