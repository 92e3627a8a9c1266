"""Cutting a scan into sub-scans by walking its camera frames."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy.spatial import KDTree

from sgalign.benchmark.sequences import Track
from sgalign.benchmark.views import View, regrouped
from sgalign.synthetic import HANDHELD, Intrinsics, camera_sweep, visible
from sgalign.synthetic.views import KEPT_SHARE, NOISE_M

SHARE_OF_SCAN = (0.2, 0.5)
MAX_SUBSCANS = 7
MAX_SWEEPS = 12  # a scene of which so many full turns see too little is no room


def subscan_masks(
    points: np.ndarray, track: Track | None, occlusion: bool, rng: np.random.Generator
) -> list[np.ndarray]:
    """For each sub-scan, a mask of the points that it covers. Without a track, a virtual camera sweeps the scan."""
    wanted = rng.uniform(*SHARE_OF_SCAN) * len(points)
    if track is None:
        frames = (T for _ in range(MAX_SWEEPS) for T in camera_sweep(points, rng))
        return list(islice(_walk(points, frames, HANDHELD, occlusion, wanted), MAX_SUBSCANS))
    masks = list(_walk(points, track.poses, track.camera, occlusion, wanted))
    return [masks[number] for number in sorted(rng.permutation(len(masks))[:MAX_SUBSCANS])]


def _walk(
    points: np.ndarray, frames: Iterable[np.ndarray], camera: Intrinsics, occlusion: bool, wanted: float
) -> Iterator[np.ndarray]:
    seen = np.zeros(len(points), bool)
    for T_scan_from_camera in frames:
        seen |= visible(points, T_scan_from_camera, camera, occlusion)
        if np.count_nonzero(seen) >= wanted:
            yield seen
            seen = np.zeros(len(points), bool)


def far_from(points: np.ndarray, seen: np.ndarray, gap_m: float) -> np.ndarray:
    """A mask of the points that have none of the `seen` ones within `gap_m`."""
    far = ~seen
    far[far] = np.isinf(KDTree(points[seen]).query(points[far], distance_upper_bound=gap_m)[0])
    return far


def sampled(whole: View, seen: np.ndarray, sensed: bool, rng: np.random.Generator) -> View:
    """The part of a whole scan that `seen` covers, in a random order. If `sensed`, a fresh and noisy sample of it."""
    rows = rng.permutation(np.flatnonzero(seen[whole.vertices]))
    if sensed:
        rows = rows[: int(np.ceil(KEPT_SHARE * len(rows)))]
    points = whole.scene.points[rows]
    if sensed:
        points += rng.normal(0, NOISE_M, points.shape)
    scene = regrouped(whole.scene, points, whole.scene.point_nodes[rows])
    return replace(whole, scene=scene, vertices=whole.vertices[rows], seen=seen)
