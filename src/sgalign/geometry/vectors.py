"""3-vectors as tuples, which kernels keep in registers."""

import math
from typing import Any

import numpy as np

from sgalign.geometry.compiled import Index, helper

Vector = tuple[float, float, float]
Matrix = tuple[Vector, Vector, Vector]
f32: Any = np.float32  # keeps a loop in single precision, which numba would otherwise widen


@helper
def row(array: np.ndarray, i: Index) -> Vector:
    return np.float64(array[i, 0]), np.float64(array[i, 1]), np.float64(array[i, 2])


@helper
def put(array: np.ndarray, i: int, a: Vector) -> None:
    array[i, 0], array[i, 1], array[i, 2] = a


@helper
def column(array: np.ndarray, first: int, k: Index) -> Vector:
    """From three rows, in the array's own precision."""
    return array[first, k], array[first + 1, k], array[first + 2, k]


@helper
def put_column(array: np.ndarray, first: int, k: int, a: Vector) -> None:
    array[first, k], array[first + 1, k], array[first + 2, k] = a


@helper
def single(a: Vector) -> Vector:
    return f32(a[0]), f32(a[1]), f32(a[2])


@helper
def double(a: Vector) -> Vector:
    return np.float64(a[0]), np.float64(a[1]), np.float64(a[2])


@helper
def add(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@helper
def sub(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@helper
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@helper
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@helper
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@helper
def length(a: Vector) -> float:
    return math.sqrt(dot(a, a))


@helper
def unit(a: Vector) -> Vector:
    return scaled(a, 1 / (length(a) + 1e-30))


@helper
def tangents(normal: Vector) -> tuple[Vector, Vector]:
    """Two unit vectors that make a right-handed frame with `normal`."""
    first = unit(cross(normal, (1.0, 0.0, 0.0) if abs(normal[0]) < 0.6 else (0.0, 1.0, 0.0)))
    return first, cross(normal, first)


@helper
def turn(T: np.ndarray, a: Vector) -> Vector:
    """Rotate by a pose."""
    return dot(row(T, 0), a), dot(row(T, 1), a), dot(row(T, 2), a)


@helper
def times(rows: Matrix, a: Vector) -> Vector:
    return dot(rows[0], a), dot(rows[1], a), dot(rows[2], a)


@helper
def single_pose(T: np.ndarray) -> tuple[Matrix, Vector]:
    """Its linear part and its shift, in single precision."""
    return (single(row(T, 0)), single(row(T, 1)), single(row(T, 2))), single(column(T, 0, 3))


@helper
def scale_of(T: np.ndarray) -> float:
    """1 for a rigid pose, mirrored or not."""
    return length(row(T, 0))


@helper
def place(T: np.ndarray, a: Vector) -> Vector:
    """Rotate and translate by a pose."""
    return add(turn(T, a), (T[0, 3], T[1, 3], T[2, 3]))


@helper
def set_pose(T: np.ndarray, x: Vector, y: Vector, src: Vector, ref: Vector) -> None:
    """Make `T` the pose that turns the first two axes to x and y, and takes the point `src` to `ref`."""
    x, z = unit(x), unit(cross(x, y))  # exactly orthonormal: at map coordinates a millionth is metres
    y = cross(z, x)
    for i in range(3):
        T[i, 0], T[i, 1], T[i, 2] = x[i], y[i], z[i]
        T[i, 3] = ref[i] - dot(row(T, i), src)
        T[3, i] = 0.0
    T[3, 3] = 1.0


@helper
def join_frames(
    T: np.ndarray, src: Vector, src_a: Vector, src_b: Vector, ref: Vector, ref_a: Vector, ref_b: Vector
) -> None:
    """Make `T` the pose that takes a point and two orthogonal unit vectors onto their counterparts."""
    src_c, ref_c = cross(src_a, src_b), cross(ref_a, ref_b)
    x = add(add(scaled(ref_a, src_a[0]), scaled(ref_b, src_b[0])), scaled(ref_c, src_c[0]))
    y = add(add(scaled(ref_a, src_a[1]), scaled(ref_b, src_b[1])), scaled(ref_c, src_c[1]))
    set_pose(T, x, y, src, ref)
