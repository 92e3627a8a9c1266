"""A cloud's own frame, so that nothing derived from it depends on the frame that it came in."""

import math
from dataclasses import dataclass

import numpy as np

from sgalign.geometry.compiled import lean_kernel
from sgalign.geometry.rigid import make_pose
from sgalign.geometry.vectors import Vector, add, dot, length, place, row, scaled, sub

CORE_DISTANCES, CORE_STEPS = 6.0, 8  # the centre is that of the points within this many mean distances of it
STRAY_DISTANCES = 25.0  # a LiDAR's farthest returns lie within this many; what is further out is no part of the scan


@dataclass(frozen=True, eq=False)
class Frame:
    """Centred on the points and turned to their principal axes, strays aside."""

    T_own_from_scene: np.ndarray
    low: np.ndarray
    high: np.ndarray
    kept: np.ndarray | slice
    """Selects the rows that are not strays."""


def own_frame(points: np.ndarray) -> Frame:
    centre, reach = tuple(points[0]), math.inf
    for _ in range(CORE_STEPS):
        centre = _mean(points, centre, reach)
        mean_distance, farthest = _distances(points, centre, reach)
        if farthest <= CORE_DISTANCES * mean_distance:
            break
        reach = CORE_DISTANCES * mean_distance
    kept: np.ndarray | slice = slice(None)
    body = points
    if reach < math.inf and _distances(points, centre, math.inf)[1] > STRAY_DISTANCES * mean_distance:
        kept = np.flatnonzero(np.linalg.norm(points - centre, axis=1) <= STRAY_DISTANCES * mean_distance)
        body = read_only(points[kept])

    axes = np.linalg.eigh(_scatter(body, centre))[1].T[::-1]
    low, high, skew = np.array(_bounds(body, make_pose(axes, -axes @ centre)))
    signs = np.where(skew < 0, -1.0, 1.0)
    signs[2] = math.copysign(1, np.linalg.det(axes) * signs[0] * signs[1])
    axes, ends = axes * signs[:, None], np.sort([low * signs, high * signs], axis=0)
    return Frame(make_pose(axes, -axes @ centre), ends[0], ends[1], kept)


def read_only(array: np.ndarray) -> np.ndarray:
    """A view typed like a Scene's own arrays, so that a kernel is compiled once for both."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@lean_kernel
def _mean(points: np.ndarray, centre: Vector, reach: float) -> Vector:
    """Of the points within reach of the centre."""
    total, count = (0.0, 0.0, 0.0), 0.0
    for i in range(len(points)):
        offset = sub(row(points, i), centre)
        inside = 1.0 if dot(offset, offset) <= reach * reach else 0.0
        total, count = add(total, scaled(offset, inside)), count + inside
    return add(centre, scaled(total, 1 / max(count, 1.0)))


@lean_kernel
def _distances(points: np.ndarray, centre: Vector, reach: float) -> tuple[float, float]:
    """The mean and the greatest distance of the points within reach of the centre."""
    total, farthest, count = 0.0, 0.0, 0.0
    for i in range(len(points)):
        distance = length(sub(row(points, i), centre))
        if distance <= reach:
            total, farthest, count = total + distance, max(farthest, distance), count + 1
    return total / max(count, 1.0), farthest


@lean_kernel
def _scatter(points: np.ndarray, centre: Vector) -> tuple[Vector, Vector, Vector]:
    x = y = z = (0.0, 0.0, 0.0)
    for i in range(len(points)):
        offset = sub(row(points, i), centre)
        x, y, z = (
            add(x, scaled(offset, offset[0])),
            add(y, scaled(offset, offset[1])),
            add(z, scaled(offset, offset[2])),
        )
    return x, y, z


@lean_kernel
def _bounds(points: np.ndarray, T: np.ndarray) -> tuple[Vector, Vector, Vector]:
    """Per axis the least and the greatest coordinate, and the sum of their cubes."""
    low = high = place(T, row(points, 0))
    skew = (0.0, 0.0, 0.0)
    for i in range(len(points)):
        x, y, z = place(T, row(points, i))
        low = min(low[0], x), min(low[1], y), min(low[2], z)
        high = max(high[0], x), max(high[1], y), max(high[2], z)
        skew = add(skew, (x * x * x, y * y * y, z * z * z))
    return low, high, skew
