"""A scene's points, prepared once for any number of searches."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sgalign.aligner.clouds.bounds import Bounds, find_bounds
from sgalign.aligner.clouds.point_pairs import PARTNERS, Keypoints, PairTable, make_keypoints, make_table
from sgalign.geometry.compiled import lean_kernel
from sgalign.geometry.frame import Frame, own_frame, read_only
from sgalign.geometry.rigid import moved
from sgalign.geometry.surface import Surface, build_surface
from sgalign.geometry.visibility import Visibility, build_visibility
from sgalign.geometry.voxels import voxel_means, voxels_from_scene
from sgalign.scene import Scene

SURFELS_PER_KEYPOINT = 11  # a denser sample costs its square and finds no more poses
MAX_ROOM_AREA = 20_000  # surfels; a rough pose holds over no more
MIN_KEYPOINTS = 400
ROUGH_DISCOUNT = 0.7  # a normal that means nothing casts no useful vote
PLAIN_DISCOUNT = 0.75  # the middle of a large plane fits anywhere
SIZE_POWER = 0.25  # and so, to a lesser degree, does any part of a large object
SMALL_OBJECT = 30  # surfels; below this, being smaller adds nothing


class Shapes(NamedTuple):
    """Per labelled node."""

    centres: np.ndarray
    extents: np.ndarray
    """Its standard deviations along its principal axes, largest first."""
    thinnest: np.ndarray
    """Its last principal axis."""


@dataclass(frozen=True, eq=False)
class Cloud:
    """Lengths are in voxels, in the cloud's own frame. Unlabelled points form one more node, the last."""

    points: np.ndarray
    """In the scene's frame."""
    frame: Frame
    surface: Surface
    seen: Visibility
    voxel_m: float
    T_voxels_from_scene: np.ndarray
    counts: np.ndarray
    """Points per surfel."""
    areas: np.ndarray
    """Surfels per node."""

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def salience(self) -> np.ndarray:
        """Per surfel, how much it says about a pose: floor and walls must not outvote the furniture."""
        surface, size = self.surface, self.areas + float(SMALL_OBJECT)
        size[-1] = min(size[-1], np.median(size[surface.nodes[::8]]))
        by_shape = (1 - PLAIN_DISCOUNT * surface.plainness) * (1 - ROUGH_DISCOUNT * (1 - surface.flatness))
        return (size**-SIZE_POWER)[surface.nodes] * by_shape

    @cached_property
    def shapes(self) -> Shapes:
        return _shapes(self.surface.points, self.surface.nodes, self.areas)

    @cached_property
    def bounds(self) -> Bounds:
        return find_bounds(self.surface)

    def sample(self, count: int, among: np.ndarray | bool = True) -> np.ndarray:
        """At most `count` surfels, evenly spread in proportion to their salience times `among`."""
        total = np.cumsum(self.salience * among)
        picks = np.searchsorted(total, (np.arange(count) + 0.5) * (total[-1] / count))
        return picks[np.diff(picks, prepend=-1) > 0]

    @cached_property
    def keypoints(self) -> Keypoints:
        picks = self.sample(max(len(self) // SURFELS_PER_KEYPOINT, MIN_KEYPOINTS))
        partners = PARTNERS * (1 + self.seen.single_stop)  # two stops far apart share only their sparse fringes
        return make_keypoints(
            self.surface.points[picks], self.surface.normals[picks], self.surface.nodes[picks], partners
        )

    @cached_property
    def table(self) -> PairTable:
        return make_table(self.keypoints)


def frame_of(scene: Scene) -> Frame:
    return scene.derived("frame", lambda: own_frame(read_only(scene.points)))


def body_of(scene: Scene) -> np.ndarray:
    """Its points, less the strays."""
    return scene.derived("body", lambda: read_only(scene.points[frame_of(scene).kept]))


def cloud_of(scene: Scene, voxel_m: float) -> Cloud:
    return scene.derived(("cloud", voxel_m), lambda: _prepare(scene, voxel_m))


def surfels_of(points: np.ndarray, nodes: np.ndarray, frame: Frame, voxel_m: float) -> tuple[Surface, np.ndarray]:
    """And how many points each has."""
    means, nodes, counts = voxel_means(points, read_only(nodes), frame, voxel_m)
    return build_surface(means, nodes, counts, frame.low / voxel_m, frame.high / voxel_m), counts


def _prepare(scene: Scene, voxel_m: float) -> Cloud:
    frame, points, unlabelled = frame_of(scene), body_of(scene), len(scene.ids)
    surface, counts = surfels_of(points, scene.point_nodes[frame.kept], frame, voxel_m)
    surface.nodes[surface.nodes < 0] = unlabelled
    T = voxels_from_scene(frame, voxel_m)
    viewpoints = np.empty((0, 3)) if scene.viewpoints is None else moved(T, scene.viewpoints)
    seen = build_visibility(surface, counts, viewpoints, frame.low / voxel_m, frame.high / voxel_m)
    return Cloud(points, frame, surface, seen, voxel_m, T, counts, np.bincount(surface.nodes, minlength=unlabelled + 1))


def _shapes(points: np.ndarray, nodes: np.ndarray, areas: np.ndarray) -> Shapes:
    moments = np.zeros((len(areas), 4, 4))
    _add_moments(points, nodes, moments)
    moments = moments[:-1] / np.maximum(areas[:-1, None, None], 1)
    centres = moments[:, 3, :3]
    variances, axes = np.linalg.eigh(moments[:, :3, :3] - centres[:, :, None] * centres[:, None, :])
    return Shapes(centres, np.sqrt(variances[:, ::-1].clip(0)), axes[:, :, 0])


@lean_kernel
def _add_moments(points: np.ndarray, nodes: np.ndarray, moments: np.ndarray) -> None:
    for i in range(len(points)):
        for a in range(3):
            moments[nodes[i], 3, a] += points[i, a]
            for b in range(3):
                moments[nodes[i], a, b] += points[i, a] * points[i, b]
