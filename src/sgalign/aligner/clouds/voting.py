"""Pose hypotheses by point-pair voting (after Drost et al., CVPR 2010).

Pairs of the two scans with the same key vote for "these anchors are one spot, turned by this angle".
"""

import math

import numpy as np

from sgalign.aligner.clouds.point_pairs import (
    SLOTS,
    TURNS,
    Keypoints,
    PairTable,
    describe_pairs,
    normal_of,
    position_of,
)
from sgalign.geometry.compiled import Index, helper, lean_kernel
from sgalign.geometry.vectors import add, join_frames, scaled, tangents

POSES_PER_ANCHOR = 4
BACK_TO_BACK = 0.7  # the weight of a pose that opposes two normals; their signs are estimates, so it is not 0


def vote(
    src: Keypoints,
    anchors: np.ndarray,
    ref: Keypoints,
    table: PairTable,
    affinity: np.ndarray,
    admitted: np.ndarray,
) -> np.ndarray:
    """The best-supported poses of each anchor. `affinity` weighs a vote by the nodes at both of its ends.

    `admitted` is (anchors, reference keypoints, 2): whether the two may be one spot, with like and opposite normals.
    """
    poses = np.empty((len(anchors), POSES_PER_ANCHOR, 4, 4))
    tally, peaks = np.empty(len(ref.nodes) * SLOTS, np.float32), np.empty(len(ref.nodes) * 2, np.float32)
    _vote(
        src,
        anchors,
        ref,
        table,
        affinity,
        admitted.reshape(len(anchors), len(peaks)),
        np.empty(len(src.nodes), np.int32),
        tally,
        peaks,
        poses,
    )
    return poses.reshape(-1, 4, 4)


@helper
def _pose(src: Keypoints, anchor: int, ref: Keypoints, slot: int, T: np.ndarray) -> None:
    target, flipped = slot // SLOTS, slot // TURNS % 2
    angle = (slot % TURNS + 0.5) * 2 * math.pi / TURNS
    src_normal, ref_normal = normal_of(src, anchor), normal_of(ref, target)
    u, v = tangents(ref_normal)
    heading = add(scaled(u, math.cos(angle)), scaled(v, math.sin(angle)))
    ref_normal = scaled(ref_normal, 1.0 - 2 * flipped)
    join_frames(
        T, position_of(src, anchor), src_normal, tangents(src_normal)[0], position_of(ref, target), ref_normal, heading
    )


@helper
def _cast_votes(
    src: Keypoints, anchor: int, table: PairTable, affinity: np.ndarray, codes: np.ndarray, tally: np.ndarray
) -> None:
    """The tally has a ring of angle bins for each reference anchor and each relative sign of the two normals."""
    for slot in range(len(tally)):
        tally[slot] = 0
    for k in range(describe_pairs(src, anchor, codes)):
        key, own_flip, own_turn = codes[k] // SLOTS, codes[k] & TURNS, codes[k] % TURNS
        begin, end = table.starts[key], table.starts[key + 1]
        if end - begin > table.crowded:
            continue
        rarity = np.float32(1 / math.sqrt(end - begin + 1))
        likeness = affinity[src.nodes[src.windows[anchor, 0] + k]]
        for entry in range(begin, end):
            theirs: Index = np.int64(table.slots[np.uint64(entry)])
            turn = (own_turn - theirs if theirs & TURNS else theirs - own_turn) & (TURNS - 1)
            weight = rarity * likeness[table.partner_nodes[np.uint64(entry)]]
            tally[np.uint64((theirs ^ own_flip) & -TURNS | turn)] += weight


@helper
def _votes_at(tally: np.ndarray, ring: int, turn: int) -> float:
    """Of two adjacent bins, since an angle often falls on their border."""
    return tally[np.uint64(ring * TURNS + turn)] + tally[np.uint64(ring * TURNS + (turn + 1) % TURNS)]


@helper
def _peak_height(tally: np.ndarray, ring: int) -> float:
    height: Index = 0
    for turn in range(TURNS):  # non-negative floats sort like their bits, and an integer maximum vectorises
        height = max(height, np.float32(_votes_at(tally, ring, turn)).view(np.int32))
    return float(np.int32(height).view(np.float32))


@helper
def _peak_slot(tally: np.ndarray, ring: int) -> int:
    best = 0
    for turn in range(TURNS):
        if _votes_at(tally, ring, turn) > _votes_at(tally, ring, best):
            best = turn
    return ring * TURNS + best


@lean_kernel
def _vote(
    src: Keypoints,
    anchors: np.ndarray,
    ref: Keypoints,
    table: PairTable,
    affinity: np.ndarray,
    admitted: np.ndarray,
    codes: np.ndarray,
    tally: np.ndarray,
    peaks: np.ndarray,
    poses: np.ndarray,
) -> None:
    for a in range(len(anchors)):
        anchor = anchors[a]
        _cast_votes(src, anchor, table, affinity, codes, tally)
        for ring in range(len(peaks)):
            target, flipped = ring // 2, ring % 2
            prior = (
                admitted[a, ring] * affinity[src.nodes[anchor], ref.nodes[target]] * (BACK_TO_BACK if flipped else 1.0)
            )
            peaks[ring] = prior * _peak_height(tally, ring)
        for rank in range(poses.shape[1]):
            ring, height = 0, peaks[0]
            for other in range(len(peaks)):
                if peaks[other] > height:
                    ring, height = other, peaks[other]
            peaks[ring] = -1
            _pose(src, anchor, ref, _peak_slot(tally, ring), poses[a, rank])
