"""Hashes of whole numbers, and of the cells that points lie in."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # odd, with well-mixed bits
_HALF_WORD = np.uint64(32)


def hashed(*columns: ArrayLike) -> np.ndarray:
    """One 64-bit number for each row of whole numbers, the same on every machine. The columns broadcast."""
    keys = np.zeros(1, np.uint64)
    for column in columns:
        keys = (np.atleast_1d(column).astype(np.int64).view(np.uint64) + keys) * _MULTIPLIER
        keys ^= keys >> _HALF_WORD
    return keys.ravel()


def one_per_cell(points: np.ndarray, cell_m: float, apart: ArrayLike = 0) -> np.ndarray:
    """The row of one point from each occupied cube, and for each value of `apart` in it, in scrambled order."""
    return np.unique(hashed(apart, *np.floor(points.T / cell_m)), return_index=True)[1]
