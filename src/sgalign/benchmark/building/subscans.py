"""Cutting a scan into sub-scans by walking its camera frames."""

from __future__ import annotations

from itertools import islice

import numpy as np

from sgalign.benchmark.building.sequences import Track
from sgalign.synthetic import HANDHELD, camera_sweep
from sgalign.synthetic.cutting import sweeps

SHARE_OF_SCAN = (0.2, 0.5)
MAX_SUBSCANS = 7
MAX_SWEEPS = 12  # a scene of which so many full turns see too little is no room


def subscan_masks(
    points: np.ndarray, track: Track | None, occlusion: bool, rng: np.random.Generator
) -> list[np.ndarray]:
    """For each sub-scan, a mask of the points that it covers. Without a track, a virtual camera sweeps the scan."""
    coverage = rng.uniform(*SHARE_OF_SCAN)
    frames = (T for _ in range(MAX_SWEEPS) for T in camera_sweep(points, rng)) if track is None else track.poses
    walk = sweeps(points, frames, coverage, HANDHELD if track is None else track.camera, occlusion)
    complete = (seen for seen, _ in walk if np.count_nonzero(seen) >= coverage * len(points))
    if track is None:
        return list(islice(complete, MAX_SUBSCANS))
    masks = list(complete)
    return [masks[number] for number in sorted(rng.permutation(len(masks))[:MAX_SUBSCANS])]
