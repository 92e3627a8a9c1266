"""Where a pose puts some surfels in another surface. Lengths are in voxels.

The work is cut into loops that either compute or look up, because only the first kind runs on vectors of numbers.
"""

from typing import NamedTuple

import numpy as np

from sgalign.geometry.compiled import helper
from sgalign.geometry.grid import block_and_cell
from sgalign.geometry.surface import Surface, surfel_in
from sgalign.geometry.vectors import add, column, f32, put_column, scale_of, scaled, single, single_pose, times

POINT, NORMAL = 0, 3  # the first rows of each


class Landing(NamedTuple):
    """A column per surfel, in single precision."""

    own: np.ndarray
    placed: np.ndarray
    theirs: np.ndarray
    """Of the partners, and meaningless without one."""
    partners: np.ndarray
    """The other's nearest surfels, or -1."""
    blocks: np.ndarray
    cells: np.ndarray


def make_landing(own: Surface, rows: np.ndarray) -> Landing:
    surfels, numbers = np.empty((3, 6, len(rows)), np.float32), np.empty((3, len(rows)), np.int32)
    surfels[0, :NORMAL], surfels[0, NORMAL:] = own.points.take(rows, axis=0).T, own.normals.take(rows, axis=0).T
    return Landing(*surfels, *numbers)


@helper
def land(landing: Landing, T: np.ndarray, other: Surface) -> None:
    (linear, shift), shrink = single_pose(T), f32(1 / scale_of(T))
    own, placed, theirs, grid = landing.own, landing.placed, landing.theirs, other.grid
    for k in range(own.shape[1]):
        point = add(times(linear, column(own, POINT, k)), shift)
        put_column(placed, POINT, k, point)
        landing.blocks[k], landing.cells[k] = block_and_cell(grid, point, single(grid.corner))
    for k in range(own.shape[1]):
        put_column(placed, NORMAL, k, scaled(times(linear, column(own, NORMAL, k)), shrink))
    for k in range(own.shape[1]):
        landing.partners[k] = surfel_in(other, grid.blocks[np.uint32(landing.blocks[k])] + landing.cells[k])
    for k in range(own.shape[1]):
        j = np.uint32(max(landing.partners[k], 0))
        for axis in range(3):
            theirs[POINT + axis, k], theirs[NORMAL + axis, k] = other.points[j, axis], other.normals[j, axis]
