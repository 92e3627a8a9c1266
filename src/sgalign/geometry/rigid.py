"""Rigid transforms as 4x4 matrices. A twist is (rotation in rad, translation in m)."""

import math

import numpy as np


def make_pose(rotation: np.ndarray | None = None, translation: np.ndarray | None = None) -> np.ndarray:
    T = np.eye(4)
    if rotation is not None:
        T[:3, :3] = rotation
    if translation is not None:
        T[:3, 3] = translation
    return T


def moved(T: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ T[:3, :3].T + T[:3, 3]


def inverse(T: np.ndarray) -> np.ndarray:
    """Of a rigid pose or a similarity."""
    back = T[:3, :3].T / scale_of(T) ** 2
    return make_pose(back, -back @ T[:3, 3])


def scale_of(T: np.ndarray) -> float:
    """How many times a similarity enlarges."""
    return math.hypot(*T[:3, 0].tolist())


def scaling(factor: float) -> np.ndarray:
    return np.diag([factor, factor, factor, 1.0])


def skew(vector: np.ndarray) -> np.ndarray:
    """The matrix that takes the cross product with `vector`."""
    x, y, z = vector
    return np.array([[0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0]])


def adjoint(T: np.ndarray) -> np.ndarray:
    """The 6x6 A with T @ exp(xi) = exp(A @ xi) @ T."""
    A = np.zeros((6, 6))
    A[:3, :3] = A[3:, 3:] = T[:3, :3]
    A[:3, :3] /= scale_of(T)
    A[3:, :3] = skew(T[:3, 3]) @ A[:3, :3]
    return A


def angle_deg(T: np.ndarray) -> float:
    """How far a pose, a similarity or a 3x3 rotation turns."""
    (a, b, c), (d, e, f), (g, h, i) = (T[:3, :3] / scale_of(T)).tolist()
    return math.degrees(math.atan2(math.hypot(h - f, c - g, d - b), a + e + i - 1))


def rotations_by(vectors: np.ndarray) -> np.ndarray:
    """(n, 3, 3) from (n, 3) axes whose lengths are angles in rad."""
    angles = np.linalg.norm(vectors, axis=1)[:, None, None]
    cross = np.cross(np.eye(3), vectors[:, None])
    return np.eye(3) + np.sinc(angles / np.pi) * cross + np.sinc(angles / math.tau) ** 2 / 2 * cross @ cross


def rotation_vectors(rotations: np.ndarray) -> np.ndarray:
    """The inverse of `rotations_by`. At half a turn the length is right and the axis is not."""
    axes = (rotations - rotations.transpose(0, 2, 1))[:, [2, 0, 1], [1, 2, 0]] + 1e-30
    sines = np.linalg.norm(axes, axis=1)
    return axes * (np.arctan2(sines, np.trace(rotations, axis1=1, axis2=2) - 1) / sines)[:, None]


def rmse_m(T_a: np.ndarray, T_b: np.ndarray, points: np.ndarray) -> float:
    """How far apart two poses put the same points."""
    return float(np.sqrt((moved(T_a - T_b, points) ** 2).sum(axis=1).mean()))


def random_pose(rng: np.random.Generator, reach_m: float = 5.0) -> np.ndarray:
    """A uniform rotation, and up to `reach_m` along each axis."""
    quaternion = rng.normal(size=4)
    quaternion /= np.linalg.norm(quaternion)
    cross = skew(quaternion[1:])
    return make_pose(np.eye(3) + 2 * quaternion[0] * cross + 2 * cross @ cross, rng.uniform(-reach_m, reach_m, 3))


def fit_pose(src: np.ndarray, ref: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The T_ref_from_src with the least weighted squared error between corresponding rows (Kabsch)."""
    share = np.full(len(src), 1 / len(src)) if weights is None else weights / weights.sum()
    src_mean, ref_mean = share @ src, share @ ref
    left, _, right = np.linalg.svd(((ref - ref_mean).T * share) @ (src - src_mean))
    left[:, 2] *= np.sign(np.linalg.det(left @ right))
    rotation = left @ right
    return make_pose(rotation, ref_mean - rotation @ src_mean)
