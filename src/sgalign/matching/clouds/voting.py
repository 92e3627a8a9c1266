"""Pose hypotheses by point-pair voting (after Drost et al., CVPR 2010). All lengths are in voxels.

A pair of keypoints, an anchor and a partner, is described by where the partner lies in a frame built from the two
normals. Pairs of the two scans with the same description vote for "these anchors are one spot, turned by this angle".
"""

import math
from typing import NamedTuple

import numpy as np

from sgalign.geometry.compiled import helper, lean_kernel
from sgalign.geometry.vectors import add, dot, join_frames, scaled, tangents

RADIUS = 18.0  # partners lie this near their anchor; further ones mostly fall outside a small overlap
BIN = 2.5  # about the spacing of keypoints, so that two samplings of one spot mostly share a bin
BINS = int(RADIUS / BIN) + 1
PARALLEL, UPRIGHT = 0.88, 0.35  # cosines that sort a partner's normal: parallel, slanted either way, or upright
COPLANAR = 1.0
N_KEYS = 4 * BINS * BINS * 2 * BINS
NO_KEY = N_KEYS
TURNS = 32  # angle bins
SLOTS = 2 * TURNS  # per anchor: the angle, for either sign of the normal
POSES_PER_ANCHOR = 4
BACK_TO_BACK = 0.7  # the weight of a pose that opposes two normals; their signs are estimates, so it is not 0
MAX_RISE_GAP = 0.35  # with an up axis: how far two anchors' normals may differ along it


class Keypoints(NamedTuple):
    """Sorted along x, so that the partners of an anchor lie in one window."""

    columns: np.ndarray
    """(6, n) float32: position and normal."""
    nodes: np.ndarray
    windows: np.ndarray
    """(n, 2) half-open bounds."""


class PairTable(NamedTuple):
    starts: np.ndarray
    """Per key, where its pairs begin."""
    slots: np.ndarray
    """Per pair: its anchor times SLOTS, plus its own slot."""
    partner_nodes: np.ndarray


def make_keypoints(points: np.ndarray, normals: np.ndarray, nodes: np.ndarray) -> Keypoints:
    order = np.argsort(points[:, 0], kind="stable")
    columns = np.ascontiguousarray(np.hstack([points, normals])[order].T, np.float32)
    return Keypoints(columns, nodes[order], np.searchsorted(columns[0], columns[0][:, None] + [-RADIUS, RADIUS]))


def make_table(keys: Keypoints) -> PairTable:
    codes, counts = np.empty(len(keys.nodes), np.int32), np.zeros(N_KEYS + 2, np.int64)
    _file_pairs(keys, codes, PairTable(counts, np.empty(0, np.uint32), np.empty(0, np.uint16)))
    starts = np.cumsum(counts)
    table = PairTable(starts, np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.uint16))
    _file_pairs(keys, codes, table)
    return table


@helper
def _position(keys: Keypoints, i: int) -> tuple[float, float, float]:
    return np.float64(keys.columns[0, i]), np.float64(keys.columns[1, i]), np.float64(keys.columns[2, i])


@helper
def _normal(keys: Keypoints, i: int) -> tuple[float, float, float]:
    return np.float64(keys.columns[3, i]), np.float64(keys.columns[4, i]), np.float64(keys.columns[5, i])


@helper
def _turn_bin(x: float, y: float) -> int:
    """The bin of the angle of the unit vector (x, y), by a polynomial that vectorises; within 0.3 degrees."""
    f = np.float32
    low = min(abs(x), abs(y))
    angle = low * (f(0.985 / (2 * math.pi)) + f(0.245 / (2 * math.pi)) * low * low)
    angle = f(0.25) - angle if abs(y) > abs(x) else angle
    angle = f(0.5) - angle if x < 0 else angle
    angle = f(1) - angle if y < 0 else angle
    return np.int32(angle * f(TURNS)) & (TURNS - 1)


@helper
def _describe_pairs(keys: Keypoints, anchor: int, codes: np.ndarray) -> int:
    """Fill `codes` with key * SLOTS + slot for each keypoint in the anchor's window, and say how many they are.

    Normals have no sign here. The anchor's is turned towards the partner, and the slot records whether it had to be.
    Written in float32 and without branches, so that it runs eight or sixteen pairs at a time.
    """
    f = np.float32
    normal = _normal(keys, anchor)
    u64, v64 = tangents(normal)
    n, u, v = (
        (f(normal[0]), f(normal[1]), f(normal[2])),
        (f(u64[0]), f(u64[1]), f(u64[2])),
        (f(v64[0]), f(v64[1]), f(v64[2])),
    )
    c, first, last = keys.columns, keys.windows[anchor, 0], keys.windows[anchor, 1]
    x, y, z = c[0, anchor], c[1, anchor], c[2, anchor]
    for k in range(last - first):
        j = np.uint64(first + k)
        offset, facing = (c[0, j] - x, c[1, j] - y, c[2, j] - z), (c[3, j], c[4, j], c[5, j])
        height, du, dv, tilt = dot(offset, n), dot(offset, u), dot(offset, v), dot(facing, n)
        parallel, flipped = abs(tilt) > f(PARALLEL), height < 0
        # The heading about the anchor's normal comes from the partner's normal where that gives one.
        hu, hv = du if parallel else dot(facing, u), dv if parallel else dot(facing, v)
        norm = f(1) / np.sqrt(hu * hu + hv * hv + f(1e-9))
        backwards = hu * du + hv * dv < 0
        norm = -norm if backwards else norm
        hu, hv = hu * norm, hv * norm
        along, across = hu * du + hv * dv, hu * dv - hv * du
        across = -across if flipped else across
        kind = 0 if parallel else 1 if abs(tilt) < f(UPRIGHT) else 2 + ((tilt < 0) ^ flipped ^ backwards)
        key = (kind * BINS + np.int32(abs(height) * f(1 / BIN))) * BINS + np.int32(along * f(1 / BIN))
        key = key * 2 * BINS + np.int32(across * f(1 / BIN) + f(BINS + 0.5))
        useless = (dot(offset, offset) > f(RADIUS**2)) | (parallel & (abs(height) < f(COPLANAR)))
        turn = _turn_bin(hu, -hv if flipped else hv)
        codes[k] = (NO_KEY if useless else key) * SLOTS + flipped * TURNS + turn
    return last - first


@lean_kernel
def _file_pairs(keys: Keypoints, codes: np.ndarray, table: PairTable) -> None:
    """A counting sort by key: counts into a table that has no room yet, and otherwise fills it from the back."""
    for anchor in range(len(keys.nodes)):
        first = keys.windows[anchor, 0]
        for k in range(_describe_pairs(keys, anchor, codes)):
            key = np.uint32(codes[k]) // SLOTS
            if key == NO_KEY:
                continue
            if len(table.slots) == 0:
                table.starts[key] += 1
            else:
                table.starts[key] -= 1
                at = np.uint64(table.starts[key])
                table.slots[at] = anchor * SLOTS + codes[k] % SLOTS
                table.partner_nodes[at] = keys.nodes[first + k]


@helper
def _pose(src: Keypoints, anchor: int, ref: Keypoints, slot: int, T: np.ndarray) -> None:
    target, flipped = slot // SLOTS, slot // TURNS % 2
    angle = (slot % TURNS + 0.5) * 2 * math.pi / TURNS
    src_normal, ref_normal = _normal(src, anchor), _normal(ref, target)
    u, v = tangents(ref_normal)
    heading = add(scaled(u, math.cos(angle)), scaled(v, math.sin(angle)))
    ref_normal = scaled(ref_normal, 1.0 - 2 * flipped)
    join_frames(
        T, _position(src, anchor), src_normal, tangents(src_normal)[0], _position(ref, target), ref_normal, heading
    )


@helper
def _cast_votes(
    src: Keypoints, anchor: int, table: PairTable, affinity: np.ndarray, codes: np.ndarray, tally: np.ndarray
) -> None:
    """The tally has a ring of angle bins for each reference anchor and each relative sign of the two normals."""
    for slot in range(len(tally)):
        tally[slot] = 0
    for k in range(_describe_pairs(src, anchor, codes)):
        key, own_flip, own_turn = codes[k] // SLOTS, codes[k] & TURNS, codes[k] % TURNS
        begin, end = table.starts[key], table.starts[key + 1]
        rarity = np.float32(1 / math.sqrt(end - begin + 1))
        likeness = affinity[src.nodes[src.windows[anchor, 0] + k]]
        for entry in range(begin, end):
            slot = np.int64(table.slots[np.uint64(entry)])
            turn = (own_turn - slot if slot & TURNS else slot - own_turn) & (TURNS - 1)
            weight = rarity * likeness[table.partner_nodes[np.uint64(entry)]]
            tally[np.uint64((slot ^ own_flip) & -TURNS | turn)] += weight


@helper
def _votes_at(tally: np.ndarray, ring: int, turn: int) -> float:
    """Of two adjacent bins, since an angle often falls on their border."""
    return tally[np.uint64(ring * TURNS + turn)] + tally[np.uint64(ring * TURNS + (turn + 1) % TURNS)]


@helper
def _peak_height(tally: np.ndarray, ring: int) -> float:
    height = 0
    for turn in range(TURNS):  # non-negative floats sort like their bits, and an integer maximum vectorises
        height = max(height, np.float32(_votes_at(tally, ring, turn)).view(np.int32))
    return np.int32(height).view(np.float32)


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
    rises: tuple[np.ndarray, np.ndarray],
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
            level = abs(rises[0][anchor] - rises[1][target] * (1 - 2 * flipped)) < MAX_RISE_GAP
            prior = level * affinity[src.nodes[anchor], ref.nodes[target]] * (BACK_TO_BACK if flipped else 1.0)
            peaks[ring] = prior * _peak_height(tally, ring)
        for rank in range(poses.shape[1]):
            ring, height = 0, peaks[0]
            for other in range(len(peaks)):
                if peaks[other] > height:
                    ring, height = other, peaks[other]
            peaks[ring] = -1
            _pose(src, anchor, ref, _peak_slot(tally, ring), poses[a, rank])


def vote(
    src: Keypoints,
    anchors: np.ndarray,
    ref: Keypoints,
    table: PairTable,
    affinity: np.ndarray,
    up: tuple[np.ndarray, np.ndarray] | None,
) -> np.ndarray:
    """The best-supported poses of each anchor. `affinity` weighs a vote by the nodes at both of its ends."""
    src_up, ref_up = np.zeros((2, 3)) if up is None else up
    rises = src_up @ src.columns[3:], ref_up @ ref.columns[3:]
    poses = np.empty((len(anchors), POSES_PER_ANCHOR, 4, 4))
    tally, peaks = np.empty(len(ref.nodes) * SLOTS, np.float32), np.empty(len(ref.nodes) * 2, np.float32)
    _vote(src, anchors, ref, table, affinity, rises, np.empty(len(src.nodes), np.int32), tally, peaks, poses)
    return poses.reshape(-1, 4, 4)
