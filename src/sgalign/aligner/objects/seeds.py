"""A pose from a seed, "this object is that one", and the two objects' neighbours. Lengths are in metres.

Neighbours at the same distance on both sides may correspond. One such pair fixes an axis through the seed, a second
the turn about that axis, and the others that then coincide are the support.
"""

import numpy as np

from sgalign.aligner.objects.prepared import NEIGHBOURS, Sites
from sgalign.geometry.compiled import helper, lean_kernel
from sgalign.geometry.vectors import Vector, add, dot, join_frames, row, scaled, sub, tangents, unit

SRC_NEIGHBOURS = 12  # fewer than the reference's, which is the fuller map
MAX_PAIRS = SRC_NEIGHBOURS * NEIGHBOURS
AXES_PER_SEED = 8


def grow_seeds(
    src: Sites, ref: Sites, weights: np.ndarray, seeds: np.ndarray, tolerance_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each seed, a flat index into `weights`, its best pose and the support for that; 0 where there is none."""
    poses, supports = np.empty((len(seeds), 4, 4)), np.zeros(len(seeds))
    scratch = np.empty((MAX_PAIRS, 2), np.int64), np.empty((MAX_PAIRS, 2)), np.empty((MAX_PAIRS, 6))
    _grow(src, ref, weights, seeds, tolerance_m, *scratch, poses, supports)
    return poses, supports


@helper
def _pair_neighbours(
    src: Sites, ref: Sites, weights: np.ndarray, i: int, j: int, tolerance: float, pairs: np.ndarray, worth: np.ndarray
) -> int:
    """List the pairs at one distance from the seed, each with its weight and its promise as an axis."""
    count = 0
    for a in range(min(SRC_NEIGHBOURS, src.neighbours.shape[1])):
        reach = src.distances[i, a]
        for b in range(ref.neighbours.shape[1]):
            slack = (ref.distances[j, b] - reach) / tolerance
            if slack > 1:
                break
            if slack > -1:
                pairs[count, 0], pairs[count, 1] = src.neighbours[i, a], ref.neighbours[j, b]
                worth[count, 0] = weights[pairs[count, 0], pairs[count, 1]]
                worth[count, 1] = worth[count, 0] * (1 - slack * slack) * reach / (reach + 2 * tolerance)
                count += 1
    return count


@helper
def _frame(sites: Sites, origin: int, towards: int) -> tuple[Vector, Vector, Vector]:
    axis = unit(sub(row(sites.centres, towards), row(sites.centres, origin)))
    u, v = tangents(axis)
    return axis, u, v


@helper
def _best_turn(around: np.ndarray, count: int, tolerance: float) -> tuple[float, float, float]:
    """Rows of `around` are (source u, v, reference u, v, weight, source object). Gives support, cosine and sine."""
    best = (0.0, 1.0, 0.0)
    for k in range(count):
        cos = around[k, 0] * around[k, 2] + around[k, 1] * around[k, 3]
        sin = around[k, 0] * around[k, 3] - around[k, 1] * around[k, 2]
        norm = np.sqrt(cos * cos + sin * sin)
        if norm < tolerance * tolerance / 4:
            continue
        cos, sin, support, counted = cos / norm, sin / norm, 0.0, -1.0
        for other in range(count):
            du = cos * around[other, 0] - sin * around[other, 1] - around[other, 2]
            dv = sin * around[other, 0] + cos * around[other, 1] - around[other, 3]
            fit = 1 - (du * du + dv * dv) / (2 * tolerance * tolerance)
            if fit > 0 and around[other, 5] != counted:
                support, counted = support + fit * around[other, 4], around[other, 5]
        if support > best[0]:
            best = (support, cos, sin)
    return best


@lean_kernel
def _grow(
    src: Sites,
    ref: Sites,
    weights: np.ndarray,
    seeds: np.ndarray,
    tolerance: float,
    pairs: np.ndarray,
    worth: np.ndarray,
    around: np.ndarray,
    poses: np.ndarray,
    supports: np.ndarray,
) -> None:
    for s in range(len(seeds)):
        i, j = seeds[s] // len(ref.centres), seeds[s] % len(ref.centres)
        here, there = row(src.centres, i), row(ref.centres, j)
        count = _pair_neighbours(src, ref, weights, i, j, tolerance, pairs, worth)
        for _ in range(min(AXES_PER_SEED, count)):
            base = 0
            for k in range(count):
                base = k if worth[k, 1] > worth[base, 1] else base
            if worth[base, 1] <= 0:
                break
            worth[base, 1] = 0.0
            src_axis, src_u, src_v = _frame(src, i, pairs[base, 0])
            ref_axis, ref_u, ref_v = _frame(ref, j, pairs[base, 1])
            listed = 0
            for k in range(count):
                p, q = sub(row(src.centres, pairs[k, 0]), here), sub(row(ref.centres, pairs[k, 1]), there)
                rise = (dot(p, src_axis) - dot(q, ref_axis)) / tolerance
                if abs(rise) < 1 and pairs[k, 0] != pairs[base, 0] and pairs[k, 1] != pairs[base, 1]:
                    around[listed, 0], around[listed, 1] = dot(p, src_u), dot(p, src_v)
                    around[listed, 2], around[listed, 3] = dot(q, ref_u), dot(q, ref_v)
                    around[listed, 4], around[listed, 5] = worth[k, 0] * (1 - rise * rise / 2), pairs[k, 0]
                    listed += 1
            support, cos, sin = _best_turn(around, listed, tolerance)
            if support > 0 and support + weights[i, j] + worth[base, 0] > supports[s]:
                supports[s] = support + weights[i, j] + worth[base, 0]
                heading = add(scaled(ref_u, cos), scaled(ref_v, sin))
                join_frames(poses[s], here, src_axis, src_u, there, ref_axis, heading)
