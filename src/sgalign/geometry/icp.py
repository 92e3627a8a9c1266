"""Robust point-to-plane ICP between two surfaces, and the least-squares step under it. Lengths are in voxels."""

import numpy as np

from sgalign.geometry.compiled import helper, lean_kernel
from sgalign.geometry.surface import MAX_NEIGHBOURS, Surface, nearest, neighbours
from sgalign.geometry.vectors import Vector, add, cross, dot, place, row, scaled, set_pose, sub, turn, unit

MIN_FACING = 0.75  # cosine between the normals of two surfels that may be one surface
DAMPING = (30.0, 0.3)  # for rotation and translation: a direction that nothing constrains stays put
SYSTEM_SHAPE = (7, 7)  # the Gram matrix of rows (twist coefficients, residual); only its upper triangle is kept
FINISH_STEPS = 3
FINISH_SCALES = (0.02, 0.5)  # the robust scale follows the residuals, within these bounds
SCALE_PER_RESIDUAL = 4.0
SMOOTH = 0.1  # the normals of surfels rougher than this are trusted less


def symmetric(system: np.ndarray) -> np.ndarray:
    """One system or a stack of them, with the lower triangle filled in."""
    return system + np.swapaxes(system, -1, -2) * (1 - np.eye(7))


def hessian(system: np.ndarray) -> np.ndarray:
    return symmetric(system)[:6, :6]


def refine(src: Surface, sample: np.ndarray, ref: Surface, poses: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """The poses, improved by one step per robust scale on a sample of the source."""
    poses = poses.copy()
    points = src.points[sample]
    _refine(points, src.normals[sample], tuple(points.mean(axis=0)), ref, poses, scales, np.empty(SYSTEM_SHAPE))
    return poses


def finish(src: Surface, ref: Surface, T: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, int]:
    """The last millimetres, on every surfel with its exact neighbour.

    Returns the pose, the 6x6 Gauss-Newton matrix of a twist in the reference's axes about the source's origin, the
    typical residual, and the number of pairs.
    """
    T, system = T.copy(), np.empty(SYSTEM_SHAPE)
    residuals = np.empty(len(src.points))
    scale, typical, H, count = FINISH_SCALES[1], FINISH_SCALES[1], np.zeros((6, 6)), 0
    for _ in range(FINISH_STEPS):
        count = _constrain_closest(src, ref, T, scale, system, residuals, np.empty(MAX_NEIGHBOURS, np.int64))
        if count == 0:
            break
        H, typical = hessian(system), float(np.partition(residuals[:count], count // 2)[count // 2])
        scale = min(max(SCALE_PER_RESIDUAL * typical, FINISH_SCALES[0]), FINISH_SCALES[1])
        take_step(system, T, (0.0, 0.0, 0.0))
    return T, H, typical, count


@helper
def add_constraint(system: np.ndarray, lever: Vector, normal: Vector, residual: float, weight: float) -> None:
    moment = cross(lever, normal)
    terms = (moment[0], moment[1], moment[2], normal[0], normal[1], normal[2], residual)
    for a in range(7):
        weighted = weight * terms[a]
        for b in range(a, 7):
            system[a, b] += weighted * terms[b]


@helper
def clear(system: np.ndarray) -> None:
    for a in range(7):
        for b in range(7):
            system[a, b] = 0.0


@helper
def _rotated(vector: Vector, gibbs: Vector) -> Vector:
    once = cross(gibbs, vector)
    return add(vector, scaled(add(once, cross(gibbs, once)), 2 / (1 + dot(gibbs, gibbs))))


@lean_kernel
def take_step(system: np.ndarray, T: np.ndarray, pivot: Vector) -> None:
    """Solve the system, which this destroys, and move `T` by the twist about the source point `pivot`."""
    for a in range(6):
        system[a, a] += DAMPING[a // 3]
    for a in range(6):
        for b in range(a + 1, 6):
            factor = system[a, b] / system[a, a]
            for c in range(b, 7):
                system[b, c] -= factor * system[a, c]
    for a in range(5, -1, -1):
        for b in range(a + 1, 6):
            system[a, 6] -= system[a, b] * system[b, 6]
        system[a, 6] /= system[a, a]
    gibbs = (system[0, 6] / 2, system[1, 6] / 2, system[2, 6] / 2)
    target = add(place(T, pivot), (system[3, 6], system[4, 6], system[5, 6]))
    x, y = _rotated((T[0, 0], T[1, 0], T[2, 0]), gibbs), _rotated((T[0, 1], T[1, 1], T[2, 1]), gibbs)
    set_pose(T, x, y, pivot, target)


@helper
def _robust(residual: float, scale: float) -> float:
    """Geman and McClure's weight."""
    return 1 / (1 + (residual / scale) ** 2) ** 2


@lean_kernel
def _refine(
    points: np.ndarray,
    normals: np.ndarray,
    pivot: Vector,
    ref: Surface,
    poses: np.ndarray,
    scales: np.ndarray,
    system: np.ndarray,
) -> None:
    for h in range(len(poses)):
        T = poses[h]
        for scale in scales:
            clear(system)
            placed_pivot = place(T, pivot)
            for i in range(len(points)):
                point = place(T, row(points, i))
                j = nearest(ref, point)
                if j < 0:
                    continue
                normal = row(ref.normals, j)
                if abs(dot(normal, turn(T, row(normals, i)))) > MIN_FACING:
                    residual = dot(sub(row(ref.points, j), point), normal)
                    add_constraint(system, sub(point, placed_pivot), normal, residual, _robust(residual, scale))
            take_step(system, T, pivot)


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
    count = 0
    for i in range(len(src.points)):
        point, j, least = place(T, row(src.points, i)), -1, 1.0
        if nearest(ref, point) < 0:
            continue
        for k in range(neighbours(ref, point, 1, found)):
            gap = sub(row(ref.points, found[k]), point)
            j, least = (found[k], dot(gap, gap)) if dot(gap, gap) < least else (j, least)
        if j < 0:
            continue
        own = turn(T, row(src.normals, i))
        facing = dot(own, row(ref.normals, j))
        if abs(facing) > MIN_FACING:
            normal = unit(add(own, scaled(row(ref.normals, j), 1.0 if facing > 0 else -1.0)))
            residual = dot(sub(row(ref.points, j), point), normal)
            weight = _robust(residual, scale) / (1 + src.roughness[i] * ref.roughness[j] / SMOOTH**2)
            add_constraint(system, turn(T, row(src.points, i)), normal, residual, weight)
            residuals[count] = abs(residual)
            count += 1
    return count
