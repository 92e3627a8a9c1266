"""Robust point-to-plane ICP between two surfaces, and the least-squares step under it. Lengths are in voxels.

A pose may be a similarity, and may be mirrored. A step is a twist (turn, shift, log of a stretch) about a pivot.
"""

import math

import numpy as np

from sgalign.geometry.compiled import helper, lean_kernel
from sgalign.geometry.surface import MAX_NEIGHBOURS, Surface, nearest, neighbours
from sgalign.geometry.vectors import Vector, add, cross, dot, place, row, scale_of, scaled, sub, turn, unit

TURN, SHIFT, STRETCH, RESIDUAL = slice(0, 3), slice(3, 6), 6, 7
SYSTEM_SHAPE = (8, 8)  # the Gram matrix of rows (twist coefficients, residual); only its upper triangle is kept
MIN_FACING = 0.75  # cosine between the normals of two surfels that may be one surface
TURN_DAMPING, SHIFT_DAMPING = 30.0, 0.3  # a direction that nothing constrains stays put
LOCKED = 1e12
FINISH_STEPS = 3
FINISH_SCALES = (0.02, 0.5)  # the robust scale follows the residuals, within these bounds
SCALE_PER_RESIDUAL = 4.0
SMOOTH = 0.1  # the normals of surfels rougher than this are trusted less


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
    poses, points = poses.copy(), src.points[sample]
    pivot = tuple(points.sum(axis=0) / max(len(points), 1))
    _refine(
        points,
        src.normals[sample],
        pivot,
        ref,
        poses,
        scales,
        damping,
        np.empty((RESIDUAL + 1, len(sample)), "f4"),
        np.empty(SYSTEM_SHAPE),
    )
    return poses


def finish(
    src: Surface, ref: Surface, T: np.ndarray, damping: np.ndarray = RIGID
) -> tuple[np.ndarray, np.ndarray, float, int]:
    """The last millimetres, on every surfel with its exact neighbour.

    Returns the pose, the Gauss-Newton matrix of a twist in the reference's axes about the source's origin, the
    typical residual, and the number of pairs.
    """
    T, system = T.copy(), np.empty(SYSTEM_SHAPE)
    residuals = np.empty(len(src.points))
    scale, typical, H, count = FINISH_SCALES[1], FINISH_SCALES[1], np.zeros((RESIDUAL, RESIDUAL)), 0
    for _ in range(FINISH_STEPS):
        count = _constrain_closest(src, ref, T, scale, system, residuals, np.empty(MAX_NEIGHBOURS, np.int64))
        if count == 0:
            break
        H, typical = hessian(system), float(np.partition(residuals[:count], count // 2)[count // 2])
        scale = min(max(SCALE_PER_RESIDUAL * typical, FINISH_SCALES[0]), FINISH_SCALES[1])
        take_step(system, damping, T, (0.0, 0.0, 0.0))
    return T, H, typical, count


@helper
def _terms(lever: Vector, normal: Vector, residual: float) -> tuple[float, ...]:
    moment = cross(lever, normal)
    return moment[0], moment[1], moment[2], normal[0], normal[1], normal[2], dot(lever, normal), residual


@helper
def add_constraint(system: np.ndarray, lever: Vector, normal: Vector, residual: float, weight: float) -> None:
    """The point at `lever` from the pivot should move by `residual` along `normal`."""
    terms = _terms(lever, normal, residual)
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
def _robust(residual: float, scale: float) -> float:
    """The root of Geman and McClure's weight."""
    return 1 / (1 + (residual / scale) ** 2)


@helper
def _gram(rows: np.ndarray, count: int, system: np.ndarray) -> None:
    for a in range(RESIDUAL):
        for b in range(a, RESIDUAL + 1):
            total = np.float32(0)
            for k in range(count):
                total += rows[a, k] * rows[b, k]
            system[a, b] = total


@lean_kernel
def _refine(
    points: np.ndarray,
    normals: np.ndarray,
    pivot: Vector,
    ref: Surface,
    poses: np.ndarray,
    scales: np.ndarray,
    damping: np.ndarray,
    rows: np.ndarray,
    system: np.ndarray,
) -> None:
    for h in range(len(poses)):
        T = poses[h]
        for scale in scales:
            placed_pivot, least_facing, count = place(T, pivot), MIN_FACING * scale_of(T), 0
            for i in range(len(points)):
                point = place(T, row(points, i))
                j = nearest(ref, point)
                if j < 0:
                    continue
                normal = row(ref.normals, j)
                residual = dot(sub(row(ref.points, j), point), normal)
                weight = _robust(residual, scale)
                terms = _terms(sub(point, placed_pivot), scaled(normal, weight), weight * residual)
                for a in range(RESIDUAL + 1):
                    rows[a, count] = terms[a]
                count += abs(dot(normal, turn(T, row(normals, i)))) > least_facing
            _gram(rows, count, system)
            take_step(system, damping, T, pivot)


@lean_kernel
def _constrain_closest(
    src: Surface,
    ref: Surface,
    T: np.ndarray,
    scale: float,
    system: np.ndarray,
    residuals: np.ndarray,
    found: np.ndarray,
) -> int:
    """Residuals run along the mean of both normals, which cancels the bias of a curved surface."""
    clear(system)
    count, shrink = 0, 1 / scale_of(T)
    for i in range(len(src.points)):
        point, j, least = place(T, row(src.points, i)), -1, 1.0
        if nearest(ref, point) < 0:
            continue
        for k in range(neighbours(ref, point, 1, found)):
            gap = sub(row(ref.points, found[k]), point)
            j, least = (found[k], dot(gap, gap)) if dot(gap, gap) < least else (j, least)
        if j < 0:
            continue
        own = scaled(turn(T, row(src.normals, i)), shrink)
        facing = dot(own, row(ref.normals, j))
        if abs(facing) > MIN_FACING:
            normal = unit(add(own, scaled(row(ref.normals, j), 1.0 if facing > 0 else -1.0)))
            residual = dot(sub(row(ref.points, j), point), normal)
            weight = _robust(residual, scale) ** 2 / (1 + src.roughness[i] * ref.roughness[j] / SMOOTH**2)
            add_constraint(system, turn(T, row(src.points, i)), normal, residual, weight)
            residuals[count] = abs(residual)
            count += 1
    return count
