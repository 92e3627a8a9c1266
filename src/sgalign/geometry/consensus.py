"""A rigid pose from correspondences of which most are wrong."""

from __future__ import annotations

import numpy as np

from sgalign.geometry.rigid import fit_pose, moved

MAX_CORRESPONDENCES = 1200  # every two are compared, so more than this are thinned
SEEDS = 100
SEED_FRIENDS = 20  # enough to average the noise, and few enough to be all right at an inlier ratio of 2%
REFINED = 8
REFINEMENTS = 3
FEWEST = 3
LEAST_SPAN = 2  # in tolerances: two points closer than this agree under almost any pose
SUPPORT_POWER = 4  # lets the friends that agree with most others outweigh the stragglers


def consensus_pose(src: np.ndarray, ref: np.ndarray, tolerance_m: float) -> np.ndarray | None:
    """The pose that brings the most rows of `src` within `tolerance_m` of their rows of `ref`; None if no three agree.

    A rigid motion keeps distances, so right correspondences agree with each other, and share many friends that agree
    with both (second-order compatibility: Chen et al., CVPR 2022). Nothing is drawn at random.
    """
    from scipy.spatial.distance import cdist

    if len(src) < FEWEST:
        return None
    src_kept, ref_kept = thinned(src, MAX_CORRESPONDENCES), thinned(ref, MAX_CORRESPONDENCES)
    src_spans, ref_spans = cdist(src_kept, src_kept), cdist(ref_kept, ref_kept)
    same_span = np.abs(src_spans - ref_spans) < tolerance_m
    agree = (same_span & (src_spans > LEAST_SPAN * tolerance_m)).astype(np.float32)
    seeds = _seeds(agree.sum(axis=1))
    shared_friends = agree[seeds] * (agree[seeds] @ agree)
    rough = []
    for seed, shared in zip(seeds, shared_friends, strict=True):
        friends = np.argsort(-shared, kind="stable")[:SEED_FRIENDS]
        friends = np.append(friends[shared[friends] > 0], seed)
        if len(friends) >= FEWEST:
            support = agree[np.ix_(friends, friends)].sum(axis=1).astype(float)
            rough.append(fit_pose(src_kept[friends], ref_kept[friends], support**SUPPORT_POWER))
    rough.sort(key=lambda T: -_closeness(T, src, ref, tolerance_m).sum())
    refined = [_refined(T, src, ref, tolerance_m) for T in rough[:REFINED]]
    return max(refined, key=lambda T: _closeness(T, src, ref, tolerance_m).sum(), default=None)


def thinned(rows: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of the rows, evenly spaced."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), count)).astype(int)]


def _seeds(friend_counts: np.ndarray) -> np.ndarray:
    """The best-connected row of each run of rows, so that no one object supplies every seed."""
    runs = np.array_split(np.arange(len(friend_counts)), min(SEEDS, len(friend_counts)))
    return np.array([run[friend_counts[run].argmax()] for run in runs])


def _closeness(T: np.ndarray, src: np.ndarray, ref: np.ndarray, tolerance_m: float) -> np.ndarray:
    """For each correspondence, 1 where the pose joins its ends, falling smoothly to 0 at twice the tolerance."""
    gaps = moved(T, src) - ref
    return np.maximum(0, 1 - np.einsum("ij,ij->i", gaps, gaps) / (2 * tolerance_m) ** 2) ** 2


def _refined(T: np.ndarray, src: np.ndarray, ref: np.ndarray, tolerance_m: float) -> np.ndarray:
    for _ in range(REFINEMENTS):
        weights = _closeness(T, src, ref, tolerance_m)
        if np.count_nonzero(weights) >= FEWEST:
            T = fit_pose(src, ref, weights)
    return T
