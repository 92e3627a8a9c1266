"""A cloud as small oriented patches (surfels), with constant-time look-ups. All lengths are in voxels."""

import math
from typing import NamedTuple

import numpy as np

from sgalign.geometry.compiled import Index, helper, lean_kernel
from sgalign.geometry.frame import read_only
from sgalign.geometry.grid import BLOCK, REACH, Grid, address, cell_address, cell_of, grid_around
from sgalign.geometry.vectors import Vector, add, cross, dot, put, row, scaled, sub, tangents, unit

MAX_NEIGHBOURS = 256
ENOUGH_NEIGHBOURS = 7  # with fewer in the adjacent cells, a normal is taken from a wider patch
NORMAL_SPREAD = 1.3  # neighbours further than this count for less than half towards a normal
THINNEST = 0.01  # a variance: a patch narrower than this is a line
PLAIN_RADIUS = 3.5  # a surfel is plain where its plane goes on this far in every direction
PLAIN_PROBES = tuple(
    (PLAIN_RADIUS * math.cos(k * math.tau / 6), PLAIN_RADIUS * math.sin(k * math.tau / 6)) for k in range(6)
)
PLAIN_FACING, PLAIN_STEP, PLAIN_GAP = 0.9, 0.6, 2**0.5  # there, a surfel must be this parallel, level and near
INDEX_BITS, COUNT_BITS = 24, 8
MAX_COUNT = 2**COUNT_BITS - 1
NOTHING = 2**32 - 1


class Surface(NamedTuple):
    points: np.ndarray
    normals: np.ndarray
    roughness: np.ndarray
    """How far the neighbours lie from the surfel's plane (root mean square)."""
    flatness: np.ndarray
    """From 0 where the normal means nothing, as in foliage or along a wire, to 1 on a smooth surface."""
    plainness: np.ndarray
    """From 0 on small or curved things to 1 inside a large plane."""
    nodes: np.ndarray
    grid: Grid
    occupants: np.ndarray
    """Per cell: the first surfel in it, above COUNT_BITS for how many there are."""
    closest: np.ndarray
    """Per cell: the surfel nearest to its centre in the low bits, under that distance; NOTHING out of reach."""


def build_surface(
    means: np.ndarray, nodes: np.ndarray, counts: np.ndarray, low: np.ndarray, high: np.ndarray
) -> Surface:
    """From `voxel_means` and the bounds that they were made in."""
    means = means.astype(np.float32)
    grid = grid_around(read_only(means.astype(float)), np.eye(4), low, high, REACH)
    surface = Surface(
        points=means,
        normals=np.empty_like(means),
        roughness=np.empty(len(means)),
        flatness=np.empty(len(means)),
        plainness=np.empty(len(means)),
        nodes=nodes,
        grid=grid,
        occupants=np.zeros(grid.n_cells, np.uint32),
        closest=np.full(grid.n_cells, NOTHING, np.uint32),
    )
    _index(surface)
    _describe(surface, np.sqrt(counts), np.empty(MAX_NEIGHBOURS, np.int64))
    return surface


@helper
def surfel_in(surface: Surface, cell: Index) -> Index:
    """The surfel nearest to the centre of the cell with that address, or -1 where there is none within REACH."""
    packed = np.int64(surface.closest[np.uint64(cell)])
    return packed % (1 << INDEX_BITS) | -(packed == NOTHING)


@helper
def nearest(surface: Surface, point: Vector) -> Index:
    """A surfel about as near to `point` as any, or -1."""
    return surfel_in(surface, address(surface.grid, point))


@helper
def _occupants(surface: Surface, cell: Index) -> tuple[Index, Index]:
    packed = np.int64(surface.occupants[cell])
    return packed >> COUNT_BITS, packed & MAX_COUNT


@helper
def neighbours(surface: Surface, point: Vector, reach: int, found: np.ndarray) -> int:
    """Put the surfels of the cells within `reach` of a point into `found`, and say how many they are."""
    x, y, z = cell_of(surface.grid, point)
    nx, ny, nz = surface.grid.shape
    count = 0
    if min(x, y, z) < reach or x + reach >= BLOCK * nx or y + reach >= BLOCK * ny or z + reach >= BLOCK * nz:
        return count
    for i in range(x - reach, x + reach + 1):
        for j in range(y - reach, y + reach + 1):
            for k in range(z - reach, z + reach + 1):
                first, here = _occupants(surface, cell_address(surface.grid, i, j, k))
                if count + here >= len(found):
                    return count
                found[count] = first  # written even for an empty cell, to spare a branch that cannot be predicted
                for extra in range(1, here):
                    found[count + extra] = first + extra
                count += here
    return count


@lean_kernel
def _index(surface: Surface) -> None:
    grid = surface.grid
    for i in range(len(surface.points)):
        point = row(surface.points, i)
        x, y, z = cell_of(grid, point)
        home = cell_address(grid, x, y, z)
        first, here = _occupants(surface, home)
        if here == 0:
            surface.occupants[home] = i << COUNT_BITS | 1
        elif first + here == i and here < MAX_COUNT:
            surface.occupants[home] += 1
        centre = sub(add(grid.corner, (x + 0.5, y + 0.5, z + 0.5)), point)
        for dx in range(-REACH, REACH + 1):
            for dy in range(-REACH, REACH + 1):
                if abs(dx) + abs(dy) > REACH + 1:
                    continue
                across = (centre[0] + dx) ** 2 + (centre[1] + dy) ** 2
                for dz in range(-REACH, REACH + 1):
                    squared = across + (centre[2] + dz) ** 2  # at most 15, so 16 times it fits the top byte
                    cell = cell_address(grid, x + dx, y + dy, z + dz)
                    surface.closest[cell] = min(surface.closest[cell], np.uint32(int(16 * squared) << INDEX_BITS | i))


@helper
def thinnest_axis(x: Vector, y: Vector, z: Vector) -> Vector:
    """The least eigenvector of the symmetric matrix with these rows: the power method on its adjugate."""
    x, y, z = cross(y, z), cross(z, x), cross(x, y)
    axis = x if x[0] > max(y[1], z[2]) else y if y[1] > z[2] else z
    for _ in range(3):
        axis = (dot(x, axis), dot(y, axis), dot(z, axis))
    return unit(add(unit(axis), (0.0, 0.0, 1e-9)))  # a lone point still gets a direction


@helper
def _middle_variance(x: Vector, y: Vector, z: Vector, least: float) -> float:
    """The second eigenvalue, from the trace and the sum of squares of all three."""
    rest = x[0] + y[1] + z[2] - least
    squares = dot(x, x) + dot(y, y) + dot(z, z) - least * least
    return (rest - math.sqrt(abs(2 * squares - rest * rest))) / 2


@helper
def _plainness(surface: Surface, point: Vector, normal: Vector) -> float:
    u, v = tangents(normal)
    flat = 0
    for along, across in PLAIN_PROBES:
        probe = add(point, add(scaled(u, along), scaled(v, across)))
        j = nearest(surface, probe)
        if j >= 0:
            gap = sub(row(surface.points, j), probe)
            parallel = abs(dot(row(surface.normals, j), normal)) > PLAIN_FACING
            flat += parallel & (abs(dot(gap, normal)) < PLAIN_STEP) & (dot(gap, gap) < PLAIN_GAP**2)
    return flat / len(PLAIN_PROBES)


@helper
def _covariance(
    surface: Surface, weights: np.ndarray, point: Vector, found: np.ndarray, count: int
) -> tuple[Vector, Vector, Vector]:
    """Of the first `count` surfels found around a point, as three rows."""
    mean = x = y = z = (0.0, 0.0, 0.0)
    total = 1e-12
    for k in range(count):
        offset = sub(row(surface.points, found[k]), point)
        weight = weights[found[k]] / (1 + (dot(offset, offset) / NORMAL_SPREAD**2) ** 2)
        weighted = scaled(offset, weight)
        total, mean = total + weight, add(mean, weighted)
        x = add(x, scaled(weighted, offset[0]))
        y = add(y, scaled(weighted, offset[1]))
        z = add(z, scaled(weighted, offset[2]))
    mean = scaled(mean, 1 / total)
    return (
        sub(scaled(x, 1 / total), scaled(mean, mean[0])),
        sub(scaled(y, 1 / total), scaled(mean, mean[1])),
        sub(scaled(z, 1 / total), scaled(mean, mean[2])),
    )


@lean_kernel
def _describe(surface: Surface, weights: np.ndarray, found: np.ndarray) -> None:
    for i in range(len(surface.points)):
        point, count = row(surface.points, i), 0
        for reach in range(1, REACH + 1):
            count = neighbours(surface, point, reach, found)
            if count >= ENOUGH_NEIGHBOURS:
                break
        x, y, z = _covariance(surface, weights, point, found, count)
        normal = thinnest_axis(x, y, z)
        put(surface.normals, i, normal)
        least = abs(dot(normal, (dot(x, normal), dot(y, normal), dot(z, normal))))
        surface.roughness[i] = math.sqrt(least)
        surface.flatness[i] = 1 - (least + THINNEST) / (max(_middle_variance(x, y, z, least), least) + THINNEST)
    for i in range(len(surface.points)):
        surface.plainness[i] = _plainness(surface, row(surface.points, i), row(surface.normals, i))
