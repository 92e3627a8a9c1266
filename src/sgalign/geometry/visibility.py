"""Which space a scan shows to be empty. All lengths are in voxels.

Space is cut into tiles about the size of a room. Each gets an eye, and a cube map of the range from that eye to the
first surface in every direction. The eye is one of the caller's viewpoints, or else the spot that sees the most.
"""

from typing import NamedTuple

import numpy as np

from sgalign.geometry.compiled import Index, helper, lean_kernel
from sgalign.geometry.vectors import Vector, add, dot, length, put, row, scaled, sub

TILE = 110.0  # nearly 9 m, so that most rooms are one tile
MAX_TILES_PER_AXIS = 64
FINE, COARSE = 24, 8  # pixels along a cube face: for the map, and for comparing eyes
EYE_SAMPLE = 400  # surfels on which eyes are compared
EYE_STEPS = (10.0, 10.0, 6.0)  # the centre of a sweep lies within about 2 m of where the sensor stood
MAX_VIEWPOINTS = 64  # tried per tile
HIDDEN_RATIO, HIDDEN_DEPTH = 1.1, 4.0  # a slanted surface spans about this much range within one coarse pixel


class Visibility(NamedTuple):
    tiles: np.ndarray
    """Per tile, the index of its eye. Empty tiles share eye 0, which sees nothing."""
    corner: Vector
    tiles_per_voxel: Vector
    eyes: np.ndarray
    ranges: np.ndarray
    """Per eye and pixel, the range to the first surface; infinite where none was seen."""


def build_visibility(
    points: np.ndarray, normals: np.ndarray, viewpoints: np.ndarray, low: np.ndarray, high: np.ndarray
) -> Visibility:
    """Also turns each normal, in place, towards its eye."""
    extent = high - low + 1
    shape = np.minimum(np.ceil(extent / TILE), MAX_TILES_PER_AXIS).astype(int)
    tile = np.ravel_multi_index(((points - low) * (shape / extent)).astype(int).T, shape, mode="clip")
    counts = np.bincount(tile, minlength=shape.prod())
    used = np.flatnonzero(counts)
    tiles = np.zeros(shape, np.int32)
    tiles.flat[used] = np.arange(1, len(used) + 1)
    ranges = np.full((len(used) + 1, 6 * FINE**2), np.inf, np.float32)
    seen = Visibility(tiles, tuple(low), tuple(shape / extent), np.zeros((len(used) + 1, 3)), ranges)
    groups = np.split(np.argsort(tile, kind="stable"), np.cumsum(counts[used])[:-1])
    for index, members in enumerate(groups, 1):
        sample = points[members[:: len(members) // EYE_SAMPLE + 1]]
        near = viewpoints[np.linalg.norm(viewpoints - sample.mean(axis=0), axis=1) < TILE]
        starts = near[:: len(near) // MAX_VIEWPOINTS + 1].copy() if len(near) else sample.mean(axis=0, keepdims=True)
        _place_eye(sample, starts, len(near) == 0, np.empty(6 * COARSE**2, np.float32), seen.eyes, index)
        _draw(points, normals, members, tuple(seen.eyes[index]), ranges[index])
    return seen


@helper
def _pixel(ray: Vector, side: int) -> Index:
    x, y, z = abs(ray[0]), abs(ray[1]), abs(ray[2])
    face = 0 if (x >= y) & (x >= z) else 1 if y >= z else 2
    along = ray[0] if face == 0 else ray[1] if face == 1 else ray[2]
    u, v = ray[1] if face == 0 else ray[0], ray[1] if face == 2 else ray[2]
    half = 0.5 * side
    zoom = 0.999 * half / (abs(along) + 1e-9)
    return np.uint64(((2 * face + (along > 0)) * side + int(half + u * zoom)) * side + int(half + v * zoom))


@helper
def clearance(seen: Visibility, point: Vector) -> float:
    """How far `point` lies in front of the surface seen beyond it: negative behind one, infinite where none was."""
    offset, (nx, ny, nz) = sub(point, seen.corner), seen.tiles.shape
    index = seen.tiles[
        min(max(int(offset[0] * seen.tiles_per_voxel[0]), 0), nx - 1),
        min(max(int(offset[1] * seen.tiles_per_voxel[1]), 0), ny - 1),
        min(max(int(offset[2] * seen.tiles_per_voxel[2]), 0), nz - 1),
    ]
    ray = sub(point, row(seen.eyes, index))
    return seen.ranges[index, _pixel(ray, FINE)] - length(ray)


@helper
def _in_sight(sample: np.ndarray, eye: Vector, ranges: np.ndarray) -> float:
    """How much of the sample an eye sees."""
    for pixel in range(len(ranges)):
        ranges[pixel] = np.inf
    for i in range(len(sample)):
        ray = sub(row(sample, i), eye)
        pixel = _pixel(ray, COARSE)
        ranges[pixel] = min(ranges[pixel], np.float32(length(ray)))
    visible = 0.0
    for i in range(len(sample)):
        ray = sub(row(sample, i), eye)
        visible += length(ray) < HIDDEN_RATIO * ranges[_pixel(ray, COARSE)] + HIDDEN_DEPTH
    return visible


@lean_kernel
def _place_eye(
    sample: np.ndarray, starts: np.ndarray, roam: bool, ranges: np.ndarray, eyes: np.ndarray, index: int
) -> None:
    """Take the best of `starts`; then, if allowed to roam, step along the axes while that shows more."""
    best, best_sight = row(starts, 0), -1.0
    for trial in range(len(starts) + roam * 6 * len(EYE_STEPS)):
        move = trial - len(starts)
        if move < 0:
            eye = row(starts, trial)
        else:
            axis, step = move // 2 % 3, EYE_STEPS[move // 6] * (1 if move % 2 else -1)
            eye = add(best, (step * (axis == 0), step * (axis == 1), step * (axis == 2)))
        sight = _in_sight(sample, eye, ranges)
        if sight > best_sight:
            best, best_sight = eye, sight
    put(eyes, index, best)


@lean_kernel
def _draw(points: np.ndarray, normals: np.ndarray, members: np.ndarray, eye: Vector, ranges: np.ndarray) -> None:
    for i in members:
        ray = sub(row(points, i), eye)
        if dot(ray, row(normals, i)) > 0:
            put(normals, i, scaled(row(normals, i), -1.0))
        pixel = _pixel(ray, FINE)
        ranges[pixel] = min(ranges[pixel], np.float32(length(ray)))
