"""Pairing object centres under a pose, and improving the pose from those pairs. Lengths are in metres."""

import math
from typing import Any

import numpy as np

from sgalign.aligner.objects.prepared import Sites
from sgalign.geometry.compiled import helper, lean_kernel
from sgalign.geometry.icp import add_constraint, clear, take_step
from sgalign.geometry.vectors import Vector, dot, place, row, sub

# A centre shifts between two maps by Student's t with 3 degrees of freedom. A large or half-seen object, such as a
# wall, shifts further: this share of objects, by this many times the scale. Both fit 3RScan's rescans.
WIDE_SHARE, WIDE = 0.25, 4.0
GATE = 18.0  # scales; objects further apart are not paired
STUDENT_PEAK = 2 / (math.gamma(1.5) * (3 * math.pi) ** 1.5)
AXES = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))


def shift_density(squared_m2: Any, scale_m: Any) -> Any:
    """For numbers and for arrays."""
    squared = squared_m2 / (3 * scale_m * scale_m)
    narrow, wide = 1 / (1 + squared), 1 / (WIDE + squared / WIDE)
    mixture = (1 - WIDE_SHARE) * narrow * narrow * narrow + WIDE_SHARE * wide * wide * wide
    return mixture * (STUDENT_PEAK / (scale_m * scale_m * scale_m))


_shift_density = helper(shift_density)


@helper
def _partner(ref: Sites, point: Vector, odds: np.ndarray, scale: float) -> tuple[int, float, float]:
    """The likeliest counterpart of a point, or -1; its odds against a chance hit; and its squared distance."""
    low, high = 0, len(ref.by_x)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ref.sorted_x[middle] < point[0] - GATE * scale else (low, middle)
    best = (-1, 0.0, np.inf)
    while low < len(ref.by_x) and ref.sorted_x[low] < point[0] + GATE * scale:
        j = ref.by_x[low]
        gap = sub(row(ref.centres, j), point)
        squared = dot(gap, gap)
        if squared < (GATE * scale) ** 2:
            strength = odds[j] * _shift_density(squared, scale)
            best = (j, strength, squared) if strength > best[1] else best
        low += 1
    return best


@lean_kernel
def assign(
    src: Sites,
    ref: Sites,
    odds: np.ndarray,
    scale: float,
    poses: np.ndarray,
    partners: np.ndarray,
    squared: np.ndarray,
    claims: np.ndarray,
) -> None:
    """Per pose and source object, its partner and squared distance. Of two claims on a partner the stronger wins."""
    for h in range(len(poses)):
        for j in range(len(claims)):
            claims[j, 0] = 0.0
        for i in range(len(src.centres)):
            j, strength, squared[h, i] = _partner(ref, place(poses[h], row(src.centres, i)), odds[i], scale)
            partners[h, i] = -1
            if j >= 0 and strength > claims[j, 0]:
                if claims[j, 0] > 0:
                    partners[h, int(claims[j, 1])] = -1
                partners[h, i], claims[j, 0], claims[j, 1] = j, strength, i


@lean_kernel
def constrain(
    src: Sites,
    ref: Sites,
    odds: np.ndarray,
    scale: float,
    T: np.ndarray,
    pivot: Vector,
    reach: float,
    system: np.ndarray,
) -> float:
    """The least-squares system of the objects within `reach` of the pivot. Returns the merit of the pose."""
    clear(system)
    merit = 0.0
    for i in range(len(src.centres)):
        point = place(T, row(src.centres, i))
        lever = sub(point, place(T, pivot))
        if dot(lever, lever) > reach * reach:
            continue
        j, strength, squared = _partner(ref, point, odds[i], scale)
        if j >= 0:
            merit += math.log1p(strength)
            weight = strength / (strength + 1) / (scale * scale + squared / 3)
            for axis in AXES:
                add_constraint(system, lever, axis, dot(sub(row(ref.centres, j), point), axis), weight)
    return merit


@lean_kernel
def settle(
    src: Sites,
    ref: Sites,
    odds: np.ndarray,
    poses: np.ndarray,
    pivots: np.ndarray,
    steps: np.ndarray,
    damping: np.ndarray,
    system: np.ndarray,
    merits: np.ndarray,
) -> None:
    """Improve each pose in place. A step is (noise scale, reach): a seed's pose holds only near the seed at first."""
    for h in range(len(poses)):
        for step in range(len(steps)):
            merits[h] = constrain(src, ref, odds, steps[step, 0], poses[h], row(pivots, h), steps[step, 1], system)
            take_step(system, damping, poses[h], row(pivots, h))
