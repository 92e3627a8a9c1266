"""Pairs of keypoints, described so that no frame matters. All lengths are in voxels.

A pair is an anchor and a partner. Its key says where the partner lies in a frame built from the two normals, and its
turn how that frame is turned about the anchor's normal.
"""

import math
from typing import NamedTuple

import numpy as np

from sgalign.geometry.compiled import Index, helper, lean_kernel
from sgalign.geometry.landing import NORMAL, POINT
from sgalign.geometry.vectors import Vector, column, dot, double, f32, scaled, single, sub, tangents, times

PARTNERS = 120  # keypoints within reach of an anchor; further ones mostly fall outside a small overlap
REACH_LIMITS = (14.0, 30.0)
BIN = 2.5  # about the spacing of keypoints, so that two samplings of one spot mostly share a bin
BINS = 2 * int(REACH_LIMITS[1] / BIN) + 1
PARALLEL, UPRIGHT = 0.88, 0.35  # cosines that sort a partner's normal: parallel, slanted, or upright
COPLANAR = 1.0  # a pair within one plane fits every plane, and is left out
NO_KEY = 4 * BINS**3
VOTING_SHARE, LEAST_CROWD = 0.8, 100  # of the pairs, those under the rarest keys; they cast under half of the votes
TURNS = 32  # angle bins, each about twice the noise of a normal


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
    """Per pair: its turn times `stride`, plus its anchor."""
    stride: int
    """A power of two."""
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
    codes, counts = np.empty(len(keys.nodes), np.int32), np.zeros(NO_KEY + 2, np.int32)
    stride = 1 << len(keys.nodes).bit_length()
    _file_pairs(keys, codes, PairTable(counts, np.empty(0, np.uint32), stride))
    starts, sizes = np.cumsum(counts, dtype=np.int32), np.sort(counts[counts > 0])
    crowded = int(sizes[np.cumsum(sizes) < VOTING_SHARE * starts[-1]].max(initial=LEAST_CROWD))
    table = PairTable(starts, np.empty(starts[-1], np.uint32), stride, crowded)
    _file_pairs(keys, codes, table)
    return table


@helper
def _turn_bin(x: float, y: float) -> Index:
    """The bin of the angle of the unit vector (x, y). A cubic stands in for the arcsine, since it vectorises."""
    sine = min(abs(x), abs(y))
    turns = sine * (f32(0.985 / math.tau) + f32(0.245 / math.tau) * sine * sine)
    turns = f32(0.25) - turns if abs(y) > abs(x) else turns
    turns = f32(0.5) - turns if x < f32(0) else turns
    turns = f32(1) - turns if y < f32(0) else turns
    return np.int32(turns * f32(TURNS)) & (TURNS - 1)


@helper
def _bin(length: float) -> Index:
    return np.int32(length * f32(1 / BIN) + f32(BINS / 2))


@helper
def _code(offset: Vector, facing: Vector, reach: float) -> Index:
    """Key * TURNS + turn, from a partner's place and normal in the anchor's frame, whose last axis is its normal."""
    (u, v, height), parallel = offset, abs(facing[2]) > f32(PARALLEL)
    backwards = (facing[2] if parallel else facing[0] * u + facing[1] * v) < f32(0)
    facing = scaled(facing, f32(-1) if backwards else f32(1))  # only the anchor's normal is trusted to have a side
    # The heading about the anchor's normal comes from the partner's normal where that gives one.
    x, y = u if parallel else facing[0], v if parallel else facing[1]
    scale = f32(1) / np.sqrt(x * x + y * y + f32(1e-9))
    x, y = x * scale, y * scale
    kind = 0 if abs(facing[2]) < f32(UPRIGHT) else 1 + parallel + 2 * (facing[2] < f32(0))
    key = ((kind * BINS + _bin(height)) * BINS + _bin(x * u + y * v)) * BINS + _bin(x * v - y * u)
    useless = (dot(offset, offset) > reach * reach) | (parallel & (abs(height) < f32(COPLANAR)))
    return (NO_KEY if useless else key) * TURNS + _turn_bin(x, y)


@helper
def anchor_frame(keys: Keypoints, anchor: int, side: float) -> tuple[Vector, Vector, Vector]:
    """Two tangents and the normal. A `side` of -1 turns the surface inside out."""
    normal = scaled(double(column(keys.columns, NORMAL, anchor)), side)
    u, v = tangents(normal)
    return u, v, normal


@helper
def describe_pairs(keys: Keypoints, anchor: int, side: float, codes: np.ndarray) -> int:
    """Put the codes of the anchor's useful pairs into `codes`, and say how many they are."""
    u, v, normal = anchor_frame(keys, anchor, side)
    frame, columns = (single(u), single(v), single(normal)), keys.columns
    origin, first, last = column(columns, POINT, anchor), keys.windows[anchor, 0], keys.windows[anchor, 1]
    for k in range(last - first):
        j = np.uint64(first + k)
        offset, facing = sub(column(columns, POINT, j), origin), scaled(column(columns, NORMAL, j), f32(side))
        codes[k] = _code(times(frame, offset), times(frame, facing), f32(keys.reach))
    count = 0
    for k in range(last - first):
        code = codes[np.uint64(count)] = codes[k]
        count += code < NO_KEY * TURNS
    return count


@lean_kernel
def _file_pairs(keys: Keypoints, codes: np.ndarray, table: PairTable) -> None:
    """A counting sort by key: counts into a table that has no room yet, and otherwise fills it from the back."""
    for anchor in range(len(keys.nodes)):
        for k in range(describe_pairs(keys, anchor, 1.0, codes)):
            key = np.uint32(codes[k] // TURNS)
            if len(table.slots) == 0:
                table.starts[key] += 1
            else:
                table.starts[key] -= 1
                table.slots[np.uint32(table.starts[key])] = codes[k] % TURNS * table.stride + anchor
