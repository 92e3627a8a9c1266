"""Pose hypotheses by point-pair voting (after Drost et al., CVPR 2010).

Pairs of the two scans with the same key vote for "these anchors are one spot, turned by this angle".
"""

import math

import numpy as np

from sgalign.aligner.clouds.point_pairs import TURNS, Keypoints, PairTable, anchor_frame, describe_pairs
from sgalign.geometry.compiled import Index, helper, lean_kernel
from sgalign.geometry.landing import POINT
from sgalign.geometry.vectors import add, column, double, join_frames, scaled

POSES_PER_ANCHOR = 4
FULL_VOTE = 128  # of a key that one pair has. Tallies are 16-bit integers, so that they fit the fastest cache


def vote(
    src: Keypoints, anchors: np.ndarray, sides: np.ndarray, ref: Keypoints, table: PairTable, weights: np.ndarray
) -> np.ndarray:
    """The best-supported poses of each anchor. With a side of -1, the source's normals are reversed.

    `weights` is (anchors, reference keypoints), and 0 where the two cannot be one spot.
    """
    poses, votes = np.empty((len(anchors), POSES_PER_ANCHOR, 4, 4)), np.empty((len(anchors), POSES_PER_ANCHOR))
    tally, peaks = np.zeros(TURNS * table.stride, np.uint16), np.empty(len(ref.nodes), np.int32)
    _vote(src, anchors, sides, ref, table, weights, np.empty(len(src.nodes), np.int32), tally, peaks, poses, votes)
    return poses[votes > 0]


@helper
def _cast_votes(codes: np.ndarray, count: int, table: PairTable, tally: np.ndarray) -> None:
    """The tally has a row per angle bin, and a column per reference keypoint."""
    for slot in range(len(tally)):
        tally[slot] = 0
    for k in range(count):
        key, own_turn = np.uint64(codes[k] // TURNS), codes[k] % TURNS * table.stride
        begin, end = np.uint64(table.starts[key]), np.uint64(table.starts[key + np.uint64(1)])
        if end - begin <= table.crowded:
            weight = np.uint16(FULL_VOTE / math.sqrt(end - begin + 1) + 0.5)
            for entry in range(begin, end):
                tally[np.uint64((table.slots[entry] - own_turn) & (len(tally) - 1))] += weight


@helper
def _votes_at(tally: np.ndarray, stride: int, turn: int, target: int) -> Index:
    """Of two adjacent bins, since an angle often falls on their border."""
    return np.int32(tally[np.uint64(turn * stride + target)] + tally[np.uint64((turn + 1) % TURNS * stride + target)])


@helper
def _pose(src: Keypoints, anchor: int, side: float, ref: Keypoints, target: int, turn: int, T: np.ndarray) -> None:
    angle = (turn + 0.5) * math.tau / TURNS
    (own_u, _, own_normal), (u, v, normal) = anchor_frame(src, anchor, side), anchor_frame(ref, target, 1.0)
    here, there = double(column(src.columns, POINT, anchor)), double(column(ref.columns, POINT, target))
    join_frames(T, here, own_normal, own_u, there, normal, add(scaled(u, math.cos(angle)), scaled(v, math.sin(angle))))


@lean_kernel
def _vote(
    src: Keypoints,
    anchors: np.ndarray,
    sides: np.ndarray,
    ref: Keypoints,
    table: PairTable,
    weights: np.ndarray,
    codes: np.ndarray,
    tally: np.ndarray,
    peaks: np.ndarray,
    poses: np.ndarray,
    votes: np.ndarray,
) -> None:
    for a in range(len(anchors)):
        _cast_votes(codes, describe_pairs(src, anchors[a], sides[a], codes), table, tally)
        for target in range(len(peaks)):
            peaks[target] = 0
        for turn in range(TURNS):
            for target in range(len(peaks)):
                peaks[target] = max(peaks[target], _votes_at(tally, table.stride, turn, target))
        for target in range(len(peaks)):
            peaks[target] = np.int32(np.float32(peaks[target]) * weights[a, target])
        for rank in range(poses.shape[1]):
            best: Index = 0
            for target in range(len(peaks)):  # with the place in the low bits, a maximum finds it, and vectorises
                best = max(best, np.int64(peaks[target]) << 32 | target)
            target, votes[a, rank], best = best % 2**32, best >> 32, 0
            for turn in range(TURNS):
                best = max(best, _votes_at(tally, table.stride, turn, target) * TURNS + turn)
            _pose(src, anchors[a], sides[a], ref, target, best % TURNS, poses[a, rank])
            peaks[target] = 0
