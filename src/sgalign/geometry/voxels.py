"""From raw points to one mean per voxel and object."""

import math

import numpy as np

from sgalign.geometry.compiled import Index, helper, lean_kernel
from sgalign.geometry.frame import Frame
from sgalign.geometry.grid import BLOCK, BLOCK_BITS, BLOCK_CELLS, Grid, block_shape, cell_address, cell_of, grid_around
from sgalign.geometry.rigid import scaling
from sgalign.geometry.vectors import add, place, put, row

MAX_BLOCKS = 100_000  # about 25,000 square metres of surface at 8 cm, and 1 GB once prepared
MAX_BLOCK_TABLE = 2**25
MAX_HASH_BITS = 24
SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing


def voxels_from_scene(frame: Frame, voxel_m: float) -> np.ndarray:
    """The similarity transform into the cloud's own frame, with one voxel as the unit."""
    return scaling(1 / voxel_m) @ frame.T_own_from_scene


def count_voxels(points: np.ndarray, frame: Frame, voxel_m: float) -> float:
    """How many voxels hold a point, to about a percent: from how many slots of a hash table stay empty."""
    bits = min(len(points).bit_length() + 1, MAX_HASH_BITS)
    slots, T = np.zeros(1 << bits, np.bool_), voxels_from_scene(frame, voxel_m)
    T[:3, 3] -= frame.low / voxel_m
    _mark_voxels(points, T, np.uint64(64 - bits), slots)
    return -len(slots) * math.log1p(-np.count_nonzero(slots) / (len(slots) + 1))


def fits_in_memory(points: np.ndarray, frame: Frame, voxel_m: float) -> bool:
    if math.prod(block_shape(frame.low / voxel_m, frame.high / voxel_m)) > MAX_BLOCK_TABLE:
        return False
    return len(points) <= 2 * MAX_BLOCKS or count_voxels(points, frame, BLOCK * voxel_m) <= MAX_BLOCKS


def voxel_means(
    points: np.ndarray, nodes: np.ndarray, frame: Frame, voxel_m: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Means (in voxels, in the own frame), their nodes and their point counts, along a space-filling curve."""
    grid = _grid(points, frame, voxel_m)
    sums, links, order = np.empty((len(points), 4)), np.empty((len(points), 2), np.int32), np.empty(len(points))
    heads = np.full(grid.n_cells, -1, np.int32)
    count = _accumulate(grid, points, nodes, voxels_from_scene(frame, voxel_m), heads, sums, links, order)
    means = sums[:count, :3] / sums[:count, 3:]
    # Objects that share a voxel are ordered by position, never by id or by row.
    rank = np.argsort(order[:count] + (means[:, 0] - grid.corner[0]) % 1)
    return means.take(rank, axis=0), links[rank, 0], sums[rank, 3]


def _grid(points: np.ndarray, frame: Frame, voxel_m: float) -> Grid:
    return grid_around(points, voxels_from_scene(frame, voxel_m), frame.low / voxel_m, frame.high / voxel_m, 0)


@helper
def _curve_position(cell: int, x: int, y: int, z: int) -> Index:
    """Blocks in the grid's order, and Morton order within a block."""
    position = np.int64(cell) // BLOCK_CELLS
    for bit in range(BLOCK_BITS - 1, -1, -1):
        position = position << 3 | (x >> bit & 1) << 2 | (y >> bit & 1) << 1 | z >> bit & 1
    return position


@lean_kernel
def _accumulate(
    grid: Grid,
    points: np.ndarray,
    nodes: np.ndarray,
    T: np.ndarray,
    heads: np.ndarray,
    sums: np.ndarray,
    links: np.ndarray,
    order: np.ndarray,
) -> int:
    """Each cell heads a chain of entries, one per node; a link is (node, next entry). Returns how many there are."""
    count = 0
    for i in range(len(points)):
        point = place(T, row(points, i))
        x, y, z = cell_of(grid, point)
        cell = cell_address(grid, x, y, z)
        entry = heads[cell]
        while entry >= 0 and links[entry, 0] != nodes[i]:
            entry = links[entry, 1]
        if entry >= 0:
            put(sums, entry, add(row(sums, entry), point))
            sums[entry, 3] += 1
            continue
        put(sums, count, point)
        sums[count, 3] = 1
        links[count, 0], links[count, 1] = nodes[i], heads[cell]
        order[count] = _curve_position(cell, x, y, z)
        heads[cell] = count
        count += 1
    return count


@lean_kernel
def _mark_voxels(points: np.ndarray, T: np.ndarray, shift: Index, slots: np.ndarray) -> None:
    for i in range(len(points)):
        x, y, z = place(T, row(points, i))
        key = np.uint64(int(x) << 42 ^ int(y) << 21 ^ int(z)) * SCRAMBLE
        slots[(key ^ key >> np.uint64(29)) * SCRAMBLE >> shift] = True
