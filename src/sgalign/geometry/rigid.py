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
    return make_pose(T[:3, :3].T, -T[:3, :3].T @ T[:3, 3])


def skew(vector: np.ndarray) -> np.ndarray:
    """The matrix that takes the cross product with `vector`."""
    x, y, z = vector
    return np.array([[0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0]])


def adjoint(T: np.ndarray) -> np.ndarray:
    """The 6x6 A with T @ exp(xi) = exp(A @ xi) @ T."""
    A = np.zeros((6, 6))
    A[:3, :3] = A[3:, 3:] = T[:3, :3]
    A[3:, :3] = skew(T[:3, 3]) @ T[:3, :3]
    return A


def angle_deg(T: np.ndarray) -> float:
    """How far a pose, or a 3x3 rotation, turns."""
    (a, b, c), (d, e, f), (g, h, i) = T[:3, :3].tolist()
    return math.degrees(math.atan2(math.hypot(h - f, c - g, d - b), a + e + i - 1))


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
