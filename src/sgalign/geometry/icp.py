"""Robust point-to-plane ICP between two surfaces, and the least-squares step under it. Lengths are in voxels.

A pose may be a similarity, and may be mirrored. A step is a twist (turn, shift, log of a stretch) about a pivot.
"""

import math

import numpy as np

from sgalign.geometry.compiled import helper, lean_kernel
from sgalign.geometry.landing import NORMAL, POINT, Landing, land, make_landing
from sgalign.geometry.surface import Surface
from sgalign.geometry.vectors import Vector, add, column, cross, dot, f32, place, put_column, scaled, single, sub, turn

TURN, SHIFT, STRETCH, RESIDUAL = slice(0, 3), slice(3, 6), 6, 7
SYSTEM_SHAPE = (8, 8)  # the Gram matrix of rows (twist coefficients, residual); only its upper triangle is kept
MIN_FACING = 0.75  # cosine between the normals of two surfels that may be one surface
TURN_DAMPING, SHIFT_DAMPING = 30.0, 0.3  # a direction that nothing constrains stays put
LOCKED = 1e12


def make_damping(stretch: bool = False, up: np.ndarray | None = None) -> np.ndarray:
    """What resists each part of a step. The scale is locked unless `stretch`; with `up`, so is that axis."""
    damping = np.diag([TURN_DAMPING] * 3 + [SHIFT_DAMPING] * 3 + [TURN_DAMPING if stretch else LOCKED**2])
    if up is not None:
        damping[TURN, TURN] += LOCKED * (np.eye(3) - np.outer(up, up))
    return damping


RIGID = make_damping()


def hessian(system: np.ndarray) -> np.ndarray:
    """The 7x7 Gauss-Newton matrix of one system, or of each in a stack."""
    upper = system[..., :RESIDUAL, :RESIDUAL]
    return upper + np.swapaxes(upper, -1, -2) * (1 - np.eye(RESIDUAL))


def refine(
    src: Surface, sample: np.ndarray, ref: Surface, poses: np.ndarray, scales: np.ndarray, damping: np.ndarray = RIGID
) -> np.ndarray:
    """The poses, improved by one step per robust scale on a sample of the source."""
    poses, landing = poses.copy(), make_landing(src, sample)
    pivot = tuple((landing.own[:NORMAL].sum(axis=1) / max(len(sample), 1)).tolist())
    _refine(landing, pivot, ref, poses, scales, damping, np.empty((8, len(sample)), np.float32), np.empty(SYSTEM_SHAPE))
    return poses


@helper
def add_constraint(system: np.ndarray, lever: Vector, normal: Vector, residual: float, weight: float) -> None:
    """The point at `lever` from the pivot should move by `residual` along `normal`."""
    moment = cross(lever, normal)
    terms = moment[0], moment[1], moment[2], normal[0], normal[1], normal[2], dot(lever, normal), residual
    for a in range(RESIDUAL + 1):
        weighted = weight * terms[a]
        for b in range(a, RESIDUAL + 1):
            system[a, b] += weighted * terms[b]


@helper
def clear(system: np.ndarray) -> None:
    for a in range(RESIDUAL + 1):
        for b in range(RESIDUAL + 1):
            system[a, b] = 0.0


@helper
def _rotated(vector: Vector, gibbs: Vector) -> Vector:
    once = cross(gibbs, vector)
    return add(vector, scaled(add(once, cross(gibbs, once)), 2 / (1 + dot(gibbs, gibbs))))


@helper
def _solve(system: np.ndarray, damping: np.ndarray) -> None:
    """Gaussian elimination. The twist takes the place of the last column."""
    for a in range(RESIDUAL):
        for b in range(a, RESIDUAL):
            system[a, b] += damping[a, b]
    for a in range(RESIDUAL):
        for b in range(a + 1, RESIDUAL):
            factor = system[a, b] / system[a, a]
            for c in range(b, RESIDUAL + 1):
                system[b, c] -= factor * system[a, c]
    for a in range(RESIDUAL - 1, -1, -1):
        for b in range(a + 1, RESIDUAL):
            system[a, RESIDUAL] -= system[a, b] * system[b, RESIDUAL]
        system[a, RESIDUAL] /= system[a, a]


@lean_kernel
def take_step(system: np.ndarray, damping: np.ndarray, T: np.ndarray, pivot: Vector) -> None:
    """Solve the system, which this destroys, and move `T` by the twist about the source point `pivot`."""
    _solve(system, damping)
    gibbs = (system[0, RESIDUAL] / 2, system[1, RESIDUAL] / 2, system[2, RESIDUAL] / 2)
    target = add(place(T, pivot), (system[3, RESIDUAL], system[4, RESIDUAL], system[5, RESIDUAL]))
    growth = math.exp(system[STRETCH, RESIDUAL])
    for axis in range(3):
        T[0, axis], T[1, axis], T[2, axis] = scaled(_rotated((T[0, axis], T[1, axis], T[2, axis]), gibbs), growth)
    T[0, 3], T[1, 3], T[2, 3] = sub(target, turn(T, pivot))


@helper
def robust(residual: float, scale: float) -> float:
    """The root of Geman and McClure's weight."""
    return f32(1) / (f32(1) + (residual / scale) * (residual / scale))


@helper
def _gram(rows: np.ndarray, system: np.ndarray) -> None:
    for a in range(RESIDUAL):
        turn = shift = rest = (f32(0), f32(0), f32(0))
        for k in range(rows.shape[1]):
            turn = add(turn, scaled(column(rows, 0, k), rows[a, k]))
            shift = add(shift, scaled(column(rows, 3, k), rows[a, k]))
            rest = add(rest, scaled((rows[STRETCH, k], rows[RESIDUAL, k], f32(0)), rows[a, k]))
        system[a, 0], system[a, 1], system[a, 2] = turn
        system[a, 3], system[a, 4], system[a, 5] = shift
        system[a, STRETCH], system[a, RESIDUAL], _ = rest


@lean_kernel
def _refine(
    landing: Landing,
    pivot: Vector,
    ref: Surface,
    poses: np.ndarray,
    scales: np.ndarray,
    damping: np.ndarray,
    rows: np.ndarray,
    system: np.ndarray,
) -> None:
    placed, theirs = landing.placed, landing.theirs
    for h in range(len(poses)):
        for scale in scales:
            land(landing, poses[h], ref)
            placed_pivot = single(place(poses[h], pivot))
            for k in range(rows.shape[1]):
                normal = column(theirs, NORMAL, k)
                residual = dot(sub(column(theirs, POINT, k), column(placed, POINT, k)), normal)
                paired = (landing.partners[k] >= 0) & (abs(dot(normal, column(placed, NORMAL, k))) > f32(MIN_FACING))
                weight = robust(residual, f32(scale)) if paired else f32(0)
                rows[STRETCH, k], rows[RESIDUAL, k] = weight, weight * residual
            for k in range(rows.shape[1]):
                normal = scaled(column(theirs, NORMAL, k), rows[STRETCH, k])
                lever = sub(column(placed, POINT, k), placed_pivot)
                put_column(rows, 0, k, cross(lever, normal))
                put_column(rows, 3, k, normal)
                rows[STRETCH, k] = dot(lever, normal)
            _gram(rows, system)
            take_step(system, damping, poses[h], pivot)
