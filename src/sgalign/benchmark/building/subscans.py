"""Which points of a scan make up each of its sub-scans, frames and barely overlapping parts."""

from itertools import islice

import numpy as np
from scipy.spatial import KDTree

from sgalign.benchmark.building.sequences import Track
from sgalign.synthetic import HANDHELD, camera_sweep, visible
from sgalign.synthetic.cutting import sweeps

SHARE_OF_SCAN = (0.2, 0.5)
MAX_SUBSCANS = 7
MAX_SWEEPS = 12  # a scene of which so many full turns see too little is no room
LEAST_FRAME_SHARE = 0.02  # of the scan; a frame that sees less is pressed against one thing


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


def frame_masks(points: np.ndarray, track: Track | None, occlusion: bool, rng: np.random.Generator) -> list[np.ndarray]:
    """What each of a few single frames sees."""
    track = track or Track(np.concatenate([camera_sweep(points, rng) for _ in range(MAX_SUBSCANS)]), HANDHELD)
    masks = (visible(points, T, track.camera, occlusion) for T in rng.permutation(track.poses))
    return list(islice((seen for seen in masks if seen.mean() >= LEAST_FRAME_SHARE), MAX_SUBSCANS))


def barely_overlapping(points: np.ndarray, src: np.ndarray, ref: np.ndarray, overlap: float) -> np.ndarray:
    """The mask `ref`, drawn back from `src` until it covers at most that share of it, along their border."""
    rest, shared = ref & ~src, np.flatnonzero(ref & src)
    border_m = KDTree(points[rest], balanced_tree=False).query(points[shared])[0]
    rest[shared[np.argsort(border_m, kind="stable")[: int(overlap * np.count_nonzero(src))]]] = True
    return rest


def pushed_into(points: np.ndarray, seen: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """What is `allowed` of a mask, grown around its middle to its former size, which would otherwise mark it out."""
    pushed, spare = seen & allowed, np.flatnonzero(allowed & ~seen)
    if pushed.any():
        nearest = np.argsort(np.linalg.norm(points[spare] - points[pushed].mean(axis=0), axis=1), kind="stable")
        pushed[spare[nearest[: np.count_nonzero(seen & ~allowed)]]] = True
    return pushed
