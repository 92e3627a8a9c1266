"""A cloud's own frame, so that nothing derived from it depends on the frame that it came in."""

import math
from dataclasses import dataclass

import numpy as np

from sgalign.geometry.compiled import lean_kernel
from sgalign.geometry.rigid import make_pose
from sgalign.geometry.vectors import add, length, place, row, sub

STRAY_DISTANCES = 6.0  # the end of a corridor lies 2 mean distances from its centre, so real structure is well inside


@dataclass(frozen=True, eq=False)
class Frame:
    """Centred on the points and turned to their principal axes, strays aside."""

    T_own_from_scene: np.ndarray
    low: np.ndarray
    high: np.ndarray
    kept: np.ndarray | slice
    """Selects the rows that are not strays."""


def own_frame(points: np.ndarray) -> Frame:
    kept: np.ndarray | slice = slice(None)
    body, distances = points, np.empty(len(points))
    while True:
        scatter = np.zeros((3, 3))
        centre = np.array(_spread(body, scatter, distances))
        near = distances[: len(body)] <= STRAY_DISTANCES * distances[: len(body)].mean()
        if near.all():
            break
        kept = np.arange(len(points))[kept][near]
        body = read_only(points[kept])

    axes = np.linalg.eigh(scatter)[1].T[::-1]
    low, high, skew = np.full(3, np.inf), np.full(3, -np.inf), np.zeros(3)
    _bounds(body, make_pose(axes, -axes @ centre), low, high, skew)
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
def _spread(points: np.ndarray, scatter: np.ndarray, distances: np.ndarray) -> tuple[float, float, float]:
    """The mean; fills in the scatter matrix and each point's distance from the mean."""
    first, total = row(points, 0), (0.0, 0.0, 0.0)
    for i in range(len(points)):
        total = add(total, sub(row(points, i), first))
    mean = add(first, (total[0] / len(points), total[1] / len(points), total[2] / len(points)))
    for i in range(len(points)):
        offset = sub(row(points, i), mean)
        distances[i] = length(offset)
        for a in range(3):
            for b in range(a + 1):
                scatter[a, b] += offset[a] * offset[b]
    return mean


@lean_kernel
def _bounds(points: np.ndarray, T: np.ndarray, low: np.ndarray, high: np.ndarray, skew: np.ndarray) -> None:
    for i in range(len(points)):
        point = place(T, row(points, i))
        for axis in range(3):
            low[axis] = min(low[axis], point[axis])
            high[axis] = max(high[axis], point[axis])
            skew[axis] += point[axis] * point[axis] * point[axis]
