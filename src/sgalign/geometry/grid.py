"""A sparse grid of unit cells. Only blocks of 8 x 8 x 8 cells that lie near some point take memory."""

import math
from typing import NamedTuple

import numpy as np

from sgalign.geometry.compiled import Index, helper, lean_kernel
from sgalign.geometry.vectors import Vector, f32, place, row, sub

BLOCK_BITS = 3
BLOCK = 1 << BLOCK_BITS
BLOCK_CELLS = BLOCK**3
REACH = 2  # cells around each point that are certain to have an address of their own


class Grid(NamedTuple):
    blocks: np.ndarray
    """Per block, the address of its first cell. Empty blocks share address 0, whose cells are never written."""
    shape: tuple[int, int, int]
    """In blocks. The outermost cells lie beyond every point's reach, and so stand for all that is outside."""
    corner: Vector
    n_cells: int


@helper
def cell_of(grid: Grid, point: Vector) -> tuple[int, int, int]:
    return int(point[0] - grid.corner[0]), int(point[1] - grid.corner[1]), int(point[2] - grid.corner[2])


@helper
def clamped(value: float, count: int) -> Index:
    """Rounded down to an index below `count`, even if it is not a number."""
    value = value if value > f32(0) else f32(0)
    return np.int32(value if value < f32(count - 1) else f32(count - 1))


@helper
def _split(grid: Grid, x: int, y: int, z: int) -> tuple[Index, Index]:
    block = ((x >> BLOCK_BITS) * grid.shape[1] + (y >> BLOCK_BITS)) * grid.shape[2] + (z >> BLOCK_BITS)
    return np.uint32(block), np.uint32(((x & BLOCK - 1) * BLOCK + (y & BLOCK - 1)) * BLOCK + (z & BLOCK - 1))


@helper
def block_and_cell(grid: Grid, point: Vector, corner: Vector) -> tuple[Index, Index]:
    """Of any point, however far out. The grid's corner comes in the point's own precision."""
    (x, y, z), (nx, ny, nz) = sub(point, corner), grid.shape
    return _split(grid, clamped(x, nx * BLOCK), clamped(y, ny * BLOCK), clamped(z, nz * BLOCK))


@helper
def cell_address(grid: Grid, x: int, y: int, z: int) -> Index:
    block, cell = _split(grid, x, y, z)
    return np.uint64(grid.blocks[block] + cell)


@helper
def address(grid: Grid, point: Vector) -> Index:
    block, cell = block_and_cell(grid, point, grid.corner)
    return np.uint64(grid.blocks[block] + cell)


@lean_kernel
def _mark_blocks(grid: Grid, points: np.ndarray, T: np.ndarray, reach: int) -> None:
    for i in range(len(points)):
        x, y, z = cell_of(grid, place(T, row(points, i)))
        for corner in range(8 if reach else 1):
            dx = reach if corner & 1 else -reach
            dy = reach if corner & 2 else -reach
            dz = reach if corner & 4 else -reach
            grid.blocks[_split(grid, x + dx, y + dy, z + dz)[0]] = 1


def block_shape(low: np.ndarray, high: np.ndarray) -> tuple[int, int, int]:
    nx, ny, nz = (int(extent + 2 * (REACH + 2)) // BLOCK + 1 for extent in (high - low).tolist())
    return nx, ny, nz


def grid_around(points: np.ndarray, T: np.ndarray, low: np.ndarray, high: np.ndarray, reach: int) -> Grid:
    """A grid for the cells within `reach` of the points, which `T` must put between `low` and `high`."""
    (x, y, z), shape = (low - (REACH + 1.5)).tolist(), block_shape(low, high)
    grid = Grid(np.zeros(math.prod(shape), np.int32), shape, (x, y, z), 0)
    _mark_blocks(grid, points, T, reach)
    used = np.flatnonzero(grid.blocks)
    grid.blocks[used] = BLOCK_CELLS * np.arange(1, len(used) + 1)
    return grid._replace(n_cells=BLOCK_CELLS * (len(used) + 1))
