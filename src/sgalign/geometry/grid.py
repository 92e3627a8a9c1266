"""A sparse grid of unit cells. Only blocks of 8 x 8 x 8 cells that lie near some point take memory."""

from typing import NamedTuple

import numpy as np

from sgalign.geometry.compiled import Index, helper, lean_kernel
from sgalign.geometry.vectors import Vector, place, row

BLOCK_BITS = 3
BLOCK = 1 << BLOCK_BITS
BLOCK_CELLS = BLOCK**3
REACH = 2  # cells around each point that are certain to have an address of their own


class Grid(NamedTuple):
    blocks: np.ndarray
    """Per block, the address of its first cell. Empty blocks share address 0, whose cells are never written."""
    corner: Vector
    n_cells: int


@helper
def cell_of(grid: Grid, point: Vector) -> tuple[int, int, int]:
    return int(point[0] - grid.corner[0]), int(point[1] - grid.corner[1]), int(point[2] - grid.corner[2])


@helper
def cell_address(grid: Grid, x: int, y: int, z: int) -> Index:
    block = grid.blocks[np.uint64(x >> BLOCK_BITS), np.uint64(y >> BLOCK_BITS), np.uint64(z >> BLOCK_BITS)]
    return np.uint64(block + (((x % BLOCK) * BLOCK + y % BLOCK) * BLOCK + z % BLOCK))


@helper
def address(grid: Grid, point: Vector) -> Index:
    """The address of the cell that holds any point, however far out."""
    x, y, z = cell_of(grid, point)
    nx, ny, nz = grid.blocks.shape
    if (x | y | z) < 0 or x >= nx * BLOCK or y >= ny * BLOCK or z >= nz * BLOCK:
        return np.uint64(0)
    return cell_address(grid, x, y, z)


@lean_kernel
def _mark_blocks(grid: Grid, points: np.ndarray, T: np.ndarray, reach: int) -> None:
    for i in range(len(points)):
        x, y, z = cell_of(grid, place(T, row(points, i)))
        for corner in range(8 if reach else 1):
            dx = reach if corner & 1 else -reach
            dy = reach if corner & 2 else -reach
            dz = reach if corner & 4 else -reach
            grid.blocks[(x + dx) >> BLOCK_BITS, (y + dy) >> BLOCK_BITS, (z + dz) >> BLOCK_BITS] = 1


def block_shape(low: np.ndarray, high: np.ndarray) -> list[int]:
    return [int(extent + 2 * (REACH + 1)) // BLOCK + 1 for extent in high - low]


def grid_around(points: np.ndarray, T: np.ndarray, low: np.ndarray, high: np.ndarray, reach: int) -> Grid:
    """A grid for the cells within `reach` of the points, which `T` must put between `low` and `high`."""
    x, y, z = (low - (REACH + 0.5)).tolist()
    grid = Grid(np.zeros(block_shape(low, high), np.int32), (x, y, z), 0)
    _mark_blocks(grid, points, T, reach)
    used = np.flatnonzero(grid.blocks)
    grid.blocks.flat[used] = BLOCK_CELLS * np.arange(1, len(used) + 1)
    return grid._replace(n_cells=BLOCK_CELLS * (len(used) + 1))
