"""Two flat maps of one place lie in about one plane. That holds a tilt which their overlap alone leaves loose."""

import numpy as np

from sgalign.aligner.level import Level
from sgalign.aligner.objects.layout import Layout

SLOPE_SHARE = 0.4  # of a map's thickness over its width: by how much its plane leans against a neighbouring map's


def tilts(level: Level[Layout], poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per pose, the turn about the reference's x and y that makes the planes parallel, and its usual covariance."""
    axes = poses[:, :3, :3] / np.linalg.norm(poses[:, :3, :1], axis=1, keepdims=True)
    across, normals = axes[:, :2, :2], axes[:, :, 2] * np.copysign(1, axes[:, 2:, 2])
    covariances = across @ _slopes(level.src) @ across.transpose(0, 2, 1) + _slopes(level.ref)
    return normals[:, [1, 0]] * (1, -1), covariances


def tilt_sigmas(level: Level[Layout], poses: np.ndarray) -> np.ndarray:
    turns, covariances = tilts(level, poses)
    return np.sqrt((turns[:, None] @ np.linalg.solve(covariances, turns[..., None])).ravel())


def levelling(level: Level[Layout], T: np.ndarray, information: np.ndarray) -> np.ndarray:
    """The twist that weighs a pose with this information against the planes. Far off, as over a hill, they give way."""
    (turn,), (covariance,) = tilts(level, T[None])
    pull = np.zeros_like(information)
    pull[:2, :2] = np.linalg.inv(covariance + np.outer(turn, turn) / 4)
    return np.linalg.solve(information + pull, pull[:, :2] @ turn)


def _slopes(layout: Layout) -> np.ndarray:
    x, y, z = layout.variances + 1
    return np.diag(SLOPE_SHARE**2 * z / np.array([y, x]))
