"""Prepare: a scene's objects in their own frame, with all that depends on one map alone."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sgalign.aligner.affinity import label_codes
from sgalign.aligner.objects.neighbours import Buckets, buckets_of, nearest_neighbours
from sgalign.geometry.frame import own_frame, read_only
from sgalign.geometry.rigid import moved, scale_of, scaling
from sgalign.scene import Scene

NEIGHBOURS = 20
SPACING_RANK = 4  # the spacing is the distance to this neighbour; nearer ones are often duplicates
NOISE_PER_SPACING = 0.09  # the median shift in real rescans, detections, forests and streets alike
DUPLICATE, RELABELLED = 3.0, 1.0  # objects closer than this, with one label or with two, may be one thing seen twice
CROWD = 8  # neighbours from which the density around an object is estimated
SIGNED = 5  # neighbours in a signature
MAX_SAMPLES = 4096


class Constellation(NamedTuple):
    """The objects with their duplicates merged, sorted by x."""

    centres: np.ndarray
    objects: np.ndarray
    """One of the objects that each stands for."""
    neighbours: np.ndarray
    distances: np.ndarray
    """(n, k), nearest first."""


class Sites(NamedTuple):
    """The objects, in the scene's order."""

    centres: np.ndarray
    keypoints: np.ndarray
    """Each one's keypoint."""
    weights: np.ndarray
    """Duplicates share a weight of 1."""
    boxes: np.ndarray
    """Each one's sorted edge lengths; NaN where unknown."""
    buckets: Buckets
    reach: float
    """Objects further apart are never paired."""


@dataclass(frozen=True, eq=False)
class Layout:
    sites: Sites
    keypoints: Constellation
    crowds: np.ndarray
    """Per keypoint, the mean square offset of its nearest neighbours along their principal axes, the least first."""
    has_boxes: bool
    T_own_from_scene: np.ndarray

    @property
    def unit_m(self) -> float:
        return 1 / scale_of(self.T_own_from_scene)

    @cached_property
    def samples(self) -> np.ndarray:
        """Evenly spread objects; all of them, unless the map is large."""
        return self.sites.buckets.rows[:: 1 + len(self.sites.centres) // MAX_SAMPLES].copy()

    @cached_property
    def variances(self) -> np.ndarray:
        """Along its own axes, of which z is the thinnest."""
        return self.sites.centres[self.samples].var(axis=0)

    @cached_property
    def signatures(self) -> np.ndarray:
        """Per keypoint, the sorted distances to its nearest neighbours and among them. No pose changes these."""
        keypoints = self.keypoints
        ranks = np.arange(SIGNED).clip(max=keypoints.neighbours.shape[1] - 1)
        around = keypoints.centres[keypoints.neighbours[:, ranks]]
        gaps = around - np.roll(around, 1, axis=1), around - np.roll(around, 2, axis=1)
        among = np.sort(np.linalg.norm(np.hstack(gaps), axis=2), axis=1)
        return np.hstack([keypoints.distances[:, ranks], among]).astype(np.float32)

    def in_units_of(self, unit_m: float) -> "Layout":
        factor, sites, buckets = self.unit_m / unit_m, self.sites, self.sites.buckets
        if abs(factor - 1) < 1e-12:
            return self
        buckets = buckets._replace(
            corner=(factor * buckets.corner[0], factor * buckets.corner[1]), width=factor * buckets.width
        )
        return replace(
            self,
            sites=sites._replace(
                centres=factor * sites.centres, boxes=factor * sites.boxes, buckets=buckets, reach=factor * sites.reach
            ),
            keypoints=warped(self.keypoints, scaling(factor)),
            crowds=factor**2 * self.crowds,
            T_own_from_scene=scaling(factor) @ self.T_own_from_scene,
        )


def warped(keypoints: Constellation, warp: np.ndarray) -> Constellation:
    return keypoints._replace(centres=moved(warp, keypoints.centres), distances=scale_of(warp) * keypoints.distances)


def layout_of(scene: Scene) -> Layout:
    """Of a scene with at least two objects, in units of the noise that its spacing suggests."""
    return scene.derived("layout", lambda: _prepare(scene))


def _prepare(scene: Scene) -> Layout:
    frame = own_frame(read_only(scene.centres))
    centres_m = moved(frame.T_own_from_scene, scene.centres)
    by_x = np.argsort(centres_m[:, 0])
    neighbours, distances_m = nearest_neighbours(centres_m[by_x], NEIGHBOURS)
    noise_m = NOISE_PER_SPACING * (_spacing(distances_m) or 1.0)  # objects on one spot fit any unit
    centres = centres_m / noise_m
    keypoints, owners = _merged(
        Constellation(centres[by_x], by_x, neighbours, distances_m / noise_m), label_codes(scene)[0]
    )

    crowd = keypoints.centres[keypoints.neighbours[:, :CROWD]] - keypoints.centres[:, None]
    crowds = np.linalg.eigvalsh(crowd.transpose(0, 2, 1) @ crowd / crowd.shape[1]).clip(0)
    reach = max(_spacing(keypoints.distances), 1 / NOISE_PER_SPACING)
    buckets = buckets_of(centres, frame.low / noise_m, frame.high / noise_m, reach)
    boxes = _boxes(scene, noise_m)
    sites = Sites(centres, owners, 1 / np.bincount(owners)[owners], boxes, buckets, reach)
    return Layout(sites, keypoints, crowds, not np.isnan(boxes).all(), scaling(1 / noise_m) @ frame.T_own_from_scene)


def _spacing(distances: np.ndarray) -> float:
    """Along a line, distance grows with rank. If it grows any faster, the near neighbours are only duplicates."""
    medians = np.partition(distances, len(distances) // 2, axis=0)[len(distances) // 2]
    rank = min(SPACING_RANK, len(medians))
    return float((medians[rank - 1 :] * rank / np.arange(rank, len(medians) + 1)).max())


def _merged(objects: Constellation, labels: np.ndarray) -> tuple[Constellation, np.ndarray]:
    """The keypoints, and for each of the scene's objects its own."""
    labels, own = labels[objects.objects], np.arange(len(labels))
    close = objects.distances < np.where(labels[objects.neighbours] == labels[:, None], DUPLICATE, RELABELLED)
    leaders = np.minimum(np.where(close, objects.neighbours, len(own)).min(axis=1), own)
    leaders, groups = np.unique(leaders[leaders], return_inverse=True) if close.any() else (own, own)
    owners = np.empty_like(own)
    if not 1 < len(leaders) < len(own):
        owners[objects.objects] = own
        return objects, owners
    means = np.column_stack([np.bincount(groups, axis) for axis in objects.centres.T]) / np.bincount(groups)[:, None]
    by_x = np.argsort(means[:, 0])
    owners[objects.objects] = np.argsort(by_x)[groups]
    return Constellation(
        means[by_x], objects.objects[leaders[by_x]], *nearest_neighbours(means[by_x], NEIGHBOURS)
    ), owners


def _boxes(scene: Scene, noise_m: float) -> np.ndarray:
    if scene.sizes is None:
        return np.full(scene.centres.shape, np.nan)
    edges = np.sort(np.abs(scene.sizes), axis=1) / noise_m
    return np.where(((edges[:, 2] > 0) & (edges[:, 2] < np.inf))[:, None], edges, np.nan)
