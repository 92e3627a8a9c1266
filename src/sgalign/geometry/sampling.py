"""Farthest point sampling."""

import numpy as np

from sgalign.geometry.compiled import kernel

_INDEX_BITS = 32


def farthest_points(points: np.ndarray, count: int) -> np.ndarray:
    """The rows of `count` points, each as far as can be from those before it.

    The walk starts at the point farthest from the mean, so neither the frame nor the order of the rows matters,
    and every prefix of the result is itself such a sample. A cloud with too few distinct points is gone through again.
    """
    centred = points - points.mean(axis=0)
    first = int(np.einsum("ij,ij->i", centred, centred).argmax())
    x, y, z = np.ascontiguousarray(centred.T, np.float32)
    chosen = np.empty(count, np.int64)
    found = _walk(x, y, z, first, np.full(len(points), np.inf, np.float32), chosen)
    return chosen[np.arange(count) % found]


@kernel
def _walk(x: np.ndarray, y: np.ndarray, z: np.ndarray, latest: int, gaps_m2: np.ndarray, chosen: np.ndarray) -> int:
    """Fill `chosen` until no point is left at any distance, and say how many it took."""
    # Positive floats sort as their bits do. One integer of (gap, row) makes the argmax a max, which vectorises.
    gap_bits = gaps_m2.view(np.int32)
    for step in range(len(chosen)):
        chosen[step] = latest
        from_x, from_y, from_z = x[latest], y[latest], z[latest]
        for row in range(len(x)):
            dx, dy, dz = x[row] - from_x, y[row] - from_y, z[row] - from_z
            gaps_m2[row] = min(gaps_m2[row], dx * dx + dy * dy + dz * dz)
        farthest = 0
        for row in range(len(x)):
            farthest = max(farthest, (int(gap_bits[row]) << _INDEX_BITS) | row)
        if farthest >> _INDEX_BITS == 0:
            return step + 1
        latest = farthest & ((1 << _INDEX_BITS) - 1)
    return len(chosen)
