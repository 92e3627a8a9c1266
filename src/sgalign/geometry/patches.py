"""The most exact pose, from all the points of two registered clouds. Lengths are in voxels.

The space around each surfel of the reference is a patch. Both clouds' points are shared out among the same patches, so
that within one they show the same piece of surface, and their two means should lie in one plane.
"""

import numpy as np

from sgalign.geometry.compiled import helper, lean_kernel
from sgalign.geometry.icp import SYSTEM_SHAPE, add_constraint, clear, hessian, robust, take_step
from sgalign.geometry.surface import Surface, nearest, thinnest_axis
from sgalign.geometry.vectors import Matrix, Vector, add, dot, place, put, row, scaled, sub, times, turn

ROUNDS, STEPS = 2, 3  # the source's points are shared out so often, with so many steps after each
WIDTH = 0.1  # the variance of a surfel's points along its plane; it counts as one more point of its patch
THINNEST = 0.01  # a variance: no patch is trusted more than one so thick
SCALE_PER_RESIDUAL = 6.0  # of the robust weight
NOISE_FACTOR = 3.0  # by which poses err more than independent residuals would make them
LEAST_VARIANCE = 1e-4  # even between copies of one cloud, the information stays finite
SOURCE, REFERENCE, NORMAL = range(3)


def exact_pose(
    points: tuple[np.ndarray, np.ndarray],
    T_voxels_from_points: tuple[np.ndarray, np.ndarray],
    ref: Surface,
    T: np.ndarray,
    damping: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, float]:
    """`points` are the source's and the reference's, and the two transforms take them to their own voxels.

    Returns the pose; the 7x7 information of a twist in the reference's axes about the source's origin; and the
    misfit, which is the size of the residual that neighbouring patches share.
    """
    T, moments, system = T.copy(), np.zeros((2, len(ref.points), 4, 3)), np.empty(SYSTEM_SHAPE)
    counts, patches = np.zeros((2, len(ref.points))), np.zeros((3, len(ref.points), 3))
    _add_points(points[1], T_voxels_from_points[1], ref, counts[REFERENCE], moments[REFERENCE])
    for _ in range(ROUNDS):
        counts[SOURCE] = moments[SOURCE] = 0
        _add_points(points[0], T @ T_voxels_from_points[0], ref, counts[SOURCE], moments[SOURCE])
        residuals = np.zeros(_pair_up(ref, counts, moments, np.linalg.inv(T), patches) or 1)
        _constrain(patches, T, np.inf, residuals, system)
        scale = SCALE_PER_RESIDUAL * np.partition(np.abs(residuals), len(residuals) // 2)[len(residuals) // 2] + 1e-9
        for _ in range(STEPS):
            _constrain(patches, T, scale, residuals, system)
            H = hessian(system)
            take_step(system, damping, T, (0.0, 0.0, 0.0))
    # What neighbouring patches have in common may all be one distortion, and so does not average out.
    shared = max(float(residuals[1:] @ residuals[:-1]), 0.0)
    return T, H / (NOISE_FACTOR * np.mean(residuals**2) + shared + LEAST_VARIANCE), np.sqrt(shared / len(residuals))


@lean_kernel
def _add_points(points: np.ndarray, T: np.ndarray, ref: Surface, counts: np.ndarray, moments: np.ndarray) -> None:
    """Per patch, the sums of the offsets from its surfel: three rows of their products, and then their own."""
    for i in range(len(points)):
        point = place(T, row(points, i))
        j = nearest(ref, point)
        if j >= 0:
            offset, sums = sub(point, row(ref.points, j)), moments[np.uint64(j)]
            counts[j] += 1
            for axis in range(3):
                put(sums, axis, add(row(sums, axis), scaled(offset, offset[axis])))
            put(sums, 3, add(row(sums, 3), offset))


@helper
def _scatter_row(ref: Surface, counts: np.ndarray, moments: np.ndarray, j: int, axis: int) -> Vector:
    """Of each cloud's points about their own mean, and of the surfel."""
    normal, rough = row(ref.normals, j), ref.roughness[j] ** 2
    total = sub(
        scaled((1.0 * (axis == 0), 1.0 * (axis == 1), 1.0 * (axis == 2)), WIDTH + rough),
        scaled(normal, WIDTH * normal[axis]),
    )
    for side in (SOURCE, REFERENCE):
        sums = moments[side, j]
        total = add(total, sub(row(sums, axis), scaled(row(sums, 3), sums[3, axis] / counts[side, j])))
    return scaled(total, 1 / (counts[SOURCE, j] + counts[REFERENCE, j] - 1))


@lean_kernel
def _pair_up(
    ref: Surface, counts: np.ndarray, moments: np.ndarray, T_src_from_ref: np.ndarray, patches: np.ndarray
) -> int:
    """Lists and counts the patches that hold points of both clouds.

    Each has the two means, in their own frames, and a normal that is the shorter the thicker the points lie.
    """
    listed = 0
    for j in range(len(ref.points)):
        if counts[SOURCE, j] * counts[REFERENCE, j] == 0:
            continue
        scatter: Matrix = (
            _scatter_row(ref, counts, moments, j, 0),
            _scatter_row(ref, counts, moments, j, 1),
            _scatter_row(ref, counts, moments, j, 2),
        )
        normal = thinnest_axis(*scatter)
        variance = abs(dot(normal, times(scatter, normal))) * (1 + 1 / counts[SOURCE, j] + 1 / counts[REFERENCE, j])
        trust = np.copysign(np.sqrt(THINNEST / (variance + THINNEST)), dot(normal, row(ref.normals, j)))
        for side in (SOURCE, REFERENCE):
            mean = add(row(ref.points, j), scaled(row(moments[side, j], 3), 1 / counts[side, j]))
            put(patches[side], listed, place(T_src_from_ref, mean) if side == SOURCE else mean)
        put(patches[NORMAL], listed, scaled(normal, trust))
        listed += 1
    return listed


@lean_kernel
def _constrain(patches: np.ndarray, T: np.ndarray, scale: float, residuals: np.ndarray, system: np.ndarray) -> None:
    clear(system)
    for k in range(len(residuals)):
        mean, normal = row(patches[SOURCE], k), row(patches[NORMAL], k)
        residual = dot(sub(row(patches[REFERENCE], k), place(T, mean)), normal)
        weight = robust(residual, scale)
        add_constraint(system, turn(T, mean), normal, residual, weight * weight)
        residuals[k] = weight * residual
