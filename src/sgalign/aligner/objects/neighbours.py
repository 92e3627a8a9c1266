"""Finding the objects near a place: k nearest neighbours within a map, and a grid for queries from another."""

from typing import NamedTuple

import numpy as np

from sgalign.geometry.compiled import helper, lean_kernel
from sgalign.geometry.vectors import Vector, dot, row, sub

MAX_SWEPT = 30_000  # objects; past this, a k-d tree saves more than its import takes
MAX_CELLS_PER_OBJECT = 32  # a map that is mostly empty, as a net of streets is, gets wider cells


class Buckets(NamedTuple):
    """Objects sorted into square cells over x and y, the map's two long axes. The outermost cells have no end."""

    rows: np.ndarray
    starts: np.ndarray
    """Per cell, where its objects begin in `rows`."""
    corner: tuple[float, float]
    shape: tuple[int, int]
    width: float


def buckets_of(centres: np.ndarray, low: np.ndarray, high: np.ndarray, least_width: float) -> Buckets:
    extent, most = (high - low)[:2], MAX_CELLS_PER_OBJECT * len(centres)
    width = float(max(least_width, np.sqrt(extent.prod() / most), extent.max() / most))
    shape = (extent // width).astype(np.int64) + 1
    x, y = ((centres[:, :2] - low[:2]) / width).clip(0, shape - 1).astype(np.int64).T
    cells = x * shape[1] + y
    rows = np.lexsort((centres[:, 0], cells))
    starts = np.searchsorted(cells[rows], np.arange(shape.prod() + 1))
    return Buckets(rows, starts, tuple(low[:2].tolist()), tuple(shape.tolist()), width)


@helper
def cells_around(buckets: Buckets, point: Vector, axis: int) -> tuple[int, int]:
    """The range of cells along an axis that may hold an object within one width of the point."""
    last = buckets.shape[axis] - 1.0
    cell = int(min(max((point[axis] - buckets.corner[axis]) / buckets.width, 0.0), last))
    return max(cell - 1, 0), min(cell + 2, buckets.shape[axis])


def nearest_neighbours(centres: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Of centres that are sorted by x: up to `count` others each, nearest first, and their distances."""
    shape = len(centres), min(count, len(centres) - 1)
    if len(centres) > MAX_SWEPT:
        from scipy.spatial import KDTree

        distances, found = KDTree(centres, balanced_tree=False).query(centres, range(2, count + 2))
        return found.astype(np.int32), distances
    neighbours, squared = np.zeros(shape, np.int32), np.full(shape, np.inf)
    _sweep(centres, neighbours, squared)
    return neighbours, np.sqrt(squared)


@lean_kernel
def _sweep(centres: np.ndarray, neighbours: np.ndarray, squared: np.ndarray) -> None:
    """Outwards along x from each object, keeping the nearest by insertion."""
    last = neighbours.shape[1] - 1
    for i in range(len(centres)):
        here, worst, left, right = row(centres, i), np.inf, i - 1, i + 1
        while left >= 0 or right < len(centres):
            if right == len(centres) or (left >= 0 and here[0] - centres[left, 0] < centres[right, 0] - here[0]):
                j, left = left, left - 1
            else:
                j, right = right, right + 1
            gap, slot = sub(row(centres, j), here), last
            if gap[0] * gap[0] >= worst:
                break
            if dot(gap, gap) < worst:
                while slot > 0 and squared[i, slot - 1] > dot(gap, gap):
                    squared[i, slot], neighbours[i, slot] = squared[i, slot - 1], neighbours[i, slot - 1]
                    slot -= 1
                squared[i, slot], neighbours[i, slot] = dot(gap, gap), j
                worst = squared[i, last]
