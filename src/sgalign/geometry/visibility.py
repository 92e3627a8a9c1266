"""Which space a scan shows to be empty. All lengths are in voxels.

A scan from one stop has one viewpoint. Any other is cut into tiles of about a room, each with its own. A cube map
holds the range from a viewpoint to the first surface in every direction.
"""

from typing import NamedTuple

import numpy as np

from sgalign.geometry.compiled import Index, helper, lean_kernel
from sgalign.geometry.vectors import Vector, add, dot, length, put, row, scaled, sub, tangents
from sgalign.geometry.viewpoint import facing_spot, single_stop

TILE = 110.0  # a room is one tile
MAX_TILES_PER_AXIS = 64
PIXELS = 32  # along a cube face
HIDDEN_DEPTH = 5.0  # a slanted surface spans less range than this within one pixel
SAMPLE = 400  # surfels from which a viewpoint is estimated
CORNERS = (
    (0.0, 0.0),
    (0.5, 0.5),
    (0.5, -0.5),
    (-0.5, 0.5),
    (-0.5, -0.5),
)  # of a surfel, drawn where pixels are smaller


class Visibility(NamedTuple):
    tiles: np.ndarray
    """Per tile, the index of its viewpoint. Empty tiles share viewpoint 0, which sees nothing."""
    corner: Vector
    tiles_per_voxel: Vector
    viewpoints: np.ndarray
    ranges: np.ndarray
    """Per viewpoint and pixel, the range to the first surface; infinite where none was seen."""
    hidden: float
    """The share of the scan that its viewpoints cannot see. The more, the less its empty space is worth."""
    single_stop: bool
    """Whether the density shows a raw scan from one spot."""


def build_visibility(
    points: np.ndarray, normals: np.ndarray, counts: np.ndarray, given: np.ndarray, low: np.ndarray, high: np.ndarray
) -> Visibility:
    """From surfels, their point counts and any given viewpoints. Turns each normal, in place, towards its viewpoint."""
    extent = high - low + 1
    stop = single_stop(points, normals, counts)
    one_tile = stop is not None or len(given) == 1
    shape = np.minimum(np.ceil(extent / TILE), 1 if one_tile else MAX_TILES_PER_AXIS).astype(int)
    groups, tiles = [np.arange(len(points))], np.ones(shape, np.int32)
    if tiles.size > 1:
        tile = np.ravel_multi_index(((points - low) * (shape / extent)).astype(int).T, shape, mode="clip")
        sizes = np.bincount(tile, minlength=tiles.size)
        tiles.flat[:] = np.cumsum(sizes > 0) * (sizes > 0)
        groups = np.split(np.argsort(tile, kind="stable"), np.cumsum(sizes[sizes > 0])[:-1])
    viewpoints, ranges = np.zeros((len(groups) + 1, 3)), np.full((len(groups) + 1, 6 * PIXELS**2), np.inf, np.float32)
    hidden = 0
    for index, members in enumerate(groups, 1):
        some = members[:: len(members) // SAMPLE + 1]
        viewpoints[index] = facing_spot(points[some], normals[some]) if stop is None else stop
        gaps = np.linalg.norm(given - viewpoints[index], axis=1)
        if gaps.min(initial=np.inf) < (np.inf if one_tile else TILE):
            viewpoints[index] = given[gaps.argmin()]
        hidden += _draw(points, normals, members, tuple(viewpoints[index]), ranges[index])
    return Visibility(
        tiles, tuple(low), tuple(shape / extent), viewpoints, ranges, hidden / len(points), stop is not None
    )


@helper
def _pixel(ray: Vector) -> Index:
    x, y, z = abs(ray[0]), abs(ray[1]), abs(ray[2])
    face = 0 if (x >= y) & (x >= z) else 1 if y >= z else 2
    along = ray[0] if face == 0 else ray[1] if face == 1 else ray[2]
    u, v = ray[1] if face == 0 else ray[0], ray[1] if face == 2 else ray[2]
    half = 0.5 * PIXELS
    zoom = 0.999 * half / (abs(along) + 1e-9)
    return np.uint64(((2 * face + (along > 0)) * PIXELS + int(half + u * zoom)) * PIXELS + int(half + v * zoom))


@helper
def clearance(seen: Visibility, point: Vector) -> float:
    """How far `point` lies in front of the surface seen beyond it: negative behind one, infinite where none was."""
    offset, (nx, ny, nz) = sub(point, seen.corner), seen.tiles.shape
    index = seen.tiles[
        min(max(int(offset[0] * seen.tiles_per_voxel[0]), 0), nx - 1),
        min(max(int(offset[1] * seen.tiles_per_voxel[1]), 0), ny - 1),
        min(max(int(offset[2] * seen.tiles_per_voxel[2]), 0), nz - 1),
    ]
    ray = sub(point, row(seen.viewpoints, index))
    return seen.ranges[index, _pixel(ray)] - length(ray)


@lean_kernel
def _draw(points: np.ndarray, normals: np.ndarray, members: np.ndarray, viewpoint: Vector, ranges: np.ndarray) -> int:
    """Returns how many of the surfels lie hidden behind others."""
    for i in members:
        ray = sub(row(points, i), viewpoint)
        if dot(ray, row(normals, i)) > 0:
            put(normals, i, scaled(row(normals, i), -1.0))
        distance = np.float32(length(ray))
        u, v = tangents(row(normals, i))
        for corner in range(len(CORNERS) if distance < 0.75 * PIXELS else 1):
            pixel = _pixel(add(ray, add(scaled(u, CORNERS[corner][0]), scaled(v, CORNERS[corner][1]))))
            ranges[pixel] = min(ranges[pixel], distance)
    hidden = 0
    for i in members:
        ray = sub(row(points, i), viewpoint)
        hidden += length(ray) > ranges[_pixel(ray)] + HIDDEN_DEPTH
    return hidden
