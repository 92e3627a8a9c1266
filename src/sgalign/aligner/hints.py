"""What the caller knows about the pose."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sgalign.errors import InputError
from sgalign.geometry.rigid import inverse, make_pose

RIGID_TOLERANCE = 0.02  # a pose printed with two decimals is still a pose
MAX_TILT_COSINE = np.cos(np.radians(15))  # a stated up axis may be this far off


@dataclass(frozen=True, eq=False)
class Hints:
    initial: np.ndarray | None = None
    up: tuple[np.ndarray, np.ndarray] | None = None
    """Unit vectors: the source's, and the reference's."""

    def swapped(self) -> "Hints":
        return Hints(None if self.initial is None else inverse(self.initial), self.up and self.up[::-1])

    def caveat(self) -> str:
        """What a reason for refusal must begin with, since a wrong hint may be the cause."""
        return "" if self.up is None else "unless the given up direction is wrong, "

    def upright(self, poses: np.ndarray) -> np.ndarray:
        """Which poses take the source's up axis to the reference's."""
        if self.up is None:
            return np.ones(len(poses), bool)
        return poses[:, :3, :3] @ self.up[0] @ self.up[1] > MAX_TILT_COSINE


def checked_hints(initial: ArrayLike | None, up: ArrayLike | None) -> Hints:
    return Hints(None if initial is None else _pose(initial), None if up is None else _axes(up))


def _finite(values: ArrayLike, shapes: tuple[tuple[int, ...], ...], rule: str) -> np.ndarray:
    try:
        array = np.array(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(rule) from error
    if array.shape not in shapes or not np.isfinite(array).all():
        raise InputError(rule)
    return array


def _pose(initial: ArrayLike) -> np.ndarray:
    rule = "initial must be a rigid 4x4 T_ref_from_src: a rotation, a translation in the last column, and 0 0 0 1 below"
    T = _finite(initial, ((4, 4),), rule)
    left, _, right = np.linalg.svd(T[:3, :3])
    rigid = make_pose(left @ right, T[:3, 3])
    if np.abs(rigid - T).max() > RIGID_TOLERANCE or np.linalg.det(rigid) < 0:
        raise InputError(rule)
    return rigid


def _axes(up: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    rule = "up must be one direction (x, y, z) for both scenes, or two: the source's and the reference's"
    axes = np.broadcast_to(_finite(up, ((3,), (2, 3)), rule), (2, 3))
    lengths = np.linalg.norm(axes, axis=1)
    if not lengths.all():
        raise InputError(rule)
    return axes[0] / lengths[0], axes[1] / lengths[1]
