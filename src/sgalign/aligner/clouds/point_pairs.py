"""Pairs of keypoints, described so that no frame matters. All lengths are in voxels.

A pair is an anchor and a partner. Its key says where the partner lies in a frame built from the two normals, and its
slot how that frame is turned about the anchor's normal.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sgalign.geometry.compiled import Index, helper, lean_kernel
from sgalign.geometry.vectors import Vector, dot, tangents

PARTNERS = (
    120  # about so many keypoints lie within reach of an anchor; further ones mostly fall outside a small overlap
)
REACH_LIMITS = (14.0, 30.0)
BIN = 2.5  # about the spacing of keypoints, so that two samplings of one spot mostly share a bin
BINS = int(REACH_LIMITS[1] / BIN) + 1
PARALLEL, UPRIGHT = 0.88, 0.35  # cosines that sort a partner's normal: parallel, slanted either way, or upright
COPLANAR = 1.0  # a pair within one plane fits every plane, and is left out
N_KEYS = 4 * BINS * BINS * 2 * BINS
NO_KEY = N_KEYS
VOTING_SHARE, LEAST_CROWD = 0.8, 100  # of the pairs, those under the rarest keys; they cast under half of the votes
MAX_NODES = 2**16 - 2
TURNS = 32  # angle bins, each about twice the noise of a normal
SLOTS = 2 * TURNS  # per anchor: the angle, for either sign of the normal
f32: Any = np.float32  # keeps the pair loop in single precision, which numba would otherwise widen


class Keypoints(NamedTuple):
    """Sorted along x, so that the partners of an anchor lie in one window."""

    columns: np.ndarray
    """(6, n) float32: position and normal."""
    nodes: np.ndarray
    windows: np.ndarray
    """(n, 2) half-open bounds."""
    reach: float


class PairTable(NamedTuple):
    starts: np.ndarray
    """Per key, where its pairs begin."""
    slots: np.ndarray
    """Per pair: its anchor times SLOTS, plus its own slot."""
    partner_nodes: np.ndarray
    crowded: int = 0
    """A key with more pairs than this says little and costs much, so it gets no vote."""


def make_keypoints(points: np.ndarray, normals: np.ndarray, nodes: np.ndarray, partners: int = PARTNERS) -> Keypoints:
    order = np.argsort(points[:, 0], kind="stable")
    columns = np.ascontiguousarray(np.hstack([points, normals])[order].T, np.float32)
    squared = ((columns[:3, :: len(order) // 16 + 1, None] - columns[:3, None]) ** 2).sum(axis=0)
    rank = min(partners, len(order) - 1)
    reach = float(np.clip(np.sqrt(np.partition(squared, rank)[:, rank]).mean(), *REACH_LIMITS))
    return Keypoints(columns, nodes[order], np.searchsorted(columns[0], columns[0][:, None] + [-reach, reach]), reach)


def make_table(keys: Keypoints) -> PairTable:
    codes, counts = np.empty(len(keys.nodes), np.int32), np.zeros(N_KEYS + 2, np.int64)
    _file_pairs(keys, codes, PairTable(counts, np.empty(0, np.uint32), np.empty(0, np.uint16)))
    starts, sizes = np.cumsum(counts), np.sort(counts[counts > 0])
    crowded = int(sizes[np.cumsum(sizes) < VOTING_SHARE * starts[-1]].max(initial=LEAST_CROWD))
    table = PairTable(starts, np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.uint16), crowded)
    _file_pairs(keys, codes, table)
    return table


@helper
def position_of(keys: Keypoints, i: int) -> Vector:
    return np.float64(keys.columns[0, i]), np.float64(keys.columns[1, i]), np.float64(keys.columns[2, i])


@helper
def normal_of(keys: Keypoints, i: int) -> Vector:
    return np.float64(keys.columns[3, i]), np.float64(keys.columns[4, i]), np.float64(keys.columns[5, i])


@helper
def _single(vector: Vector) -> Vector:
    return f32(vector[0]), f32(vector[1]), f32(vector[2])


@helper
def _turn_bin(x: float, y: float) -> Index:
    """The bin of the angle of the unit vector (x, y). A cubic stands in for the arcsine, since it vectorises."""
    sine = min(abs(x), abs(y))
    turns = sine * (f32(0.985 / math.tau) + f32(0.245 / math.tau) * sine * sine)
    turns = f32(0.25) - turns if abs(y) > abs(x) else turns
    turns = f32(0.5) - turns if x < 0 else turns
    turns = f32(1) - turns if y < 0 else turns
    return np.int32(turns * f32(TURNS)) & (TURNS - 1)


@helper
def _code(offset: Vector, facing: Vector, reach: float) -> Index:
    """Key * SLOTS + slot, from a partner's place and normal in the anchor's frame, whose last axis is its normal.

    Normals have no sign here. The anchor's is turned towards the partner, and the slot records whether it had to be.
    """
    (u, v, height), tilt = offset, facing[2]
    parallel, flipped = abs(tilt) > f32(PARALLEL), height < 0
    # The heading about the anchor's normal comes from the partner's normal where that gives one.
    heading_u, heading_v = u if parallel else facing[0], v if parallel else facing[1]
    backwards = heading_u * u + heading_v * v < 0
    scale = (f32(-1) if backwards else f32(1)) / np.sqrt(heading_u * heading_u + heading_v * heading_v + f32(1e-9))
    heading_u, heading_v = heading_u * scale, heading_v * scale
    along, across = heading_u * u + heading_v * v, heading_u * v - heading_v * u

    kind = 0 if parallel else 1 if abs(tilt) < f32(UPRIGHT) else 2 + ((tilt < 0) ^ flipped ^ backwards)
    key = kind * BINS + np.int32(abs(height) * f32(1 / BIN))
    key = key * BINS + np.int32(along * f32(1 / BIN))
    key = key * 2 * BINS + np.int32((-across if flipped else across) * f32(1 / BIN) + f32(BINS + 0.5))
    useless = (dot(offset, offset) > reach * reach) | (parallel & (abs(height) < f32(COPLANAR)))
    slot = flipped * TURNS + _turn_bin(heading_u, -heading_v if flipped else heading_v)
    return (NO_KEY if useless else key) * SLOTS + slot


@helper
def describe_pairs(keys: Keypoints, anchor: int, codes: np.ndarray) -> int:
    """Put the code of each keypoint in the anchor's window into `codes`, and say how many they are."""
    u, v = tangents(normal_of(keys, anchor))
    u, v, normal = _single(u), _single(v), _single(normal_of(keys, anchor))
    columns, first, last = keys.columns, keys.windows[anchor, 0], keys.windows[anchor, 1]
    x, y, z = columns[0, anchor], columns[1, anchor], columns[2, anchor]
    for k in range(last - first):
        j = np.uint64(first + k)
        offset = columns[0, j] - x, columns[1, j] - y, columns[2, j] - z
        facing = columns[3, j], columns[4, j], columns[5, j]
        codes[k] = _code(
            (dot(offset, u), dot(offset, v), dot(offset, normal)),
            (dot(facing, u), dot(facing, v), dot(facing, normal)),
            f32(keys.reach),
        )
    return last - first


@lean_kernel
def _file_pairs(keys: Keypoints, codes: np.ndarray, table: PairTable) -> None:
    """A counting sort by key: counts into a table that has no room yet, and otherwise fills it from the back."""
    for anchor in range(len(keys.nodes)):
        first = keys.windows[anchor, 0]
        for k in range(describe_pairs(keys, anchor, codes)):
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
