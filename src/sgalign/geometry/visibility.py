"""Which space a scan shows to be empty. All lengths are in voxels.

A scan from one stop has one viewpoint. Any other is cut into tiles of about a room, each with its own. A cube map
holds the range from a viewpoint to the first surface in every direction.
"""

from typing import NamedTuple

import numpy as np

from sgalign.geometry.compiled import Index, helper, lean_kernel
from sgalign.geometry.grid import clamped
from sgalign.geometry.surface import Surface
from sgalign.geometry.vectors import (
    Vector,
    add,
    column,
    dot,
    f32,
    length,
    put,
    put_column,
    row,
    scaled,
    single,
    sub,
    tangents,
)
from sgalign.geometry.viewpoint import facing_spot, single_stop

TILE = 110.0  # a room is one tile
MAX_TILES_PER_AXIS = 64
PIXELS = 32  # along a cube face
CLEARANCE = 3  # the row of `rays` after x, y and z
HIDDEN_DEPTH = 5.0  # a slanted surface spans less range than this within one pixel
SAMPLE = 400  # surfels from which a viewpoint is estimated
CORNERS = ((0.0, 0.0), (0.5, 0.5), (0.5, -0.5), (-0.5, 0.5), (-0.5, -0.5))  # of a surfel that spans several pixels


class Visibility(NamedTuple):
    tiles: np.ndarray
    """Per tile, the index of its viewpoint. Empty tiles share viewpoint 0, which sees nothing."""
    shape: tuple[int, int, int]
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
    surface: Surface, counts: np.ndarray, given: np.ndarray, low: np.ndarray, high: np.ndarray
) -> Visibility:
    """From surfels, their point counts and any given viewpoints. Turns each normal, in place, towards its viewpoint."""
    points, normals, extent = surface.points, surface.normals, high - low + 1
    stop = single_stop(points, normals, counts)
    one_tile = stop is not None or len(given) == 1
    shape = np.minimum(np.ceil(extent / TILE), 1 if one_tile else MAX_TILES_PER_AXIS).astype(int)
    groups, tiles = [np.arange(len(points))], np.ones(shape.prod(), np.int32)
    if tiles.size > 1:
        tile = np.ravel_multi_index(((points - low) * (shape / extent)).astype(int).T, shape, mode="clip")
        sizes = np.bincount(tile, minlength=tiles.size)
        tiles[:] = np.cumsum(sizes > 0) * (sizes > 0)
        groups = np.split(np.argsort(tile, kind="stable"), np.cumsum(sizes[sizes > 0])[:-1])
    viewpoints, ranges = np.zeros((len(groups) + 1, 3)), np.full((len(groups) + 1, 6 * PIXELS**2), np.inf, np.float32)
    hidden = 0
    for index, members in enumerate(groups, 1):
        some = members[:: len(members) // SAMPLE + 1]
        weights = surface.flatness[some] * (1 - surface.plainness[some] / 2)
        viewpoints[index] = facing_spot(points[some], normals[some], weights) if stop is None else stop
        gaps = np.linalg.norm(given - viewpoints[index], axis=1)
        if gaps.min(initial=np.inf) < (np.inf if one_tile else TILE):
            viewpoints[index] = given[gaps.argmin()]
        hidden += _draw(points, normals, members, tuple(viewpoints[index]), ranges[index])
    return Visibility(
        tiles,
        tuple(shape.tolist()),
        tuple(low),
        tuple(shape / extent),
        viewpoints,
        ranges,
        hidden / len(points),
        stop is not None,
    )


@helper
def _pixel(ray: Vector) -> Index:
    x, y, z = abs(ray[0]), abs(ray[1]), abs(ray[2])
    face = 0 if (x >= y) & (x >= z) else 1 if y >= z else 2
    along = ray[0] if face == 0 else ray[1] if face == 1 else ray[2]
    u, v = ray[1] if face == 0 else ray[0], ray[1] if face == 2 else ray[2]
    half = f32(PIXELS / 2)
    zoom = half / (abs(along) + f32(1e-9))
    rows = (2 * face + (along > f32(0))) * PIXELS + clamped(half + u * zoom, PIXELS)
    return np.uint32(rows * PIXELS + clamped(half + v * zoom, PIXELS))


def clearances(seen: Visibility, points: np.ndarray) -> np.ndarray:
    """How far each point lies in front of the surface seen beyond it: negative behind one, infinite where none was."""
    rays, numbers = np.empty((4, len(points)), np.float32), np.empty((2, len(points)), np.int32)
    find_clearances(seen, np.ascontiguousarray(points.T, np.float32), rays, *numbers)
    return rays[CLEARANCE]


@lean_kernel
def find_clearances(
    seen: Visibility, points: np.ndarray, rays: np.ndarray, views: np.ndarray, pixels: np.ndarray
) -> None:
    """Of points in columns, into the row CLEARANCE of `rays`. All else is room to work in."""
    (nx, ny, nz), corner, zoom = seen.shape, single(seen.corner), single(seen.tiles_per_voxel)
    for k in range(len(views)):
        x, y, z = sub(column(points, 0, k), corner)
        views[k] = (clamped(x * zoom[0], nx) * ny + clamped(y * zoom[1], ny)) * nz + clamped(z * zoom[2], nz)
    for k in range(len(views)):
        view = views[k] = seen.tiles[np.uint32(views[k])]
        put_column(rays, 0, k, single(row(seen.viewpoints, np.uint32(view))))
    for k in range(len(views)):
        ray = sub(column(points, 0, k), column(rays, 0, k))
        pixels[k], rays[CLEARANCE, k] = _pixel(ray), length(ray)
    for k in range(len(views)):
        rays[CLEARANCE, k] = seen.ranges[np.uint32(views[k]), np.uint32(pixels[k])] - rays[CLEARANCE, k]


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
