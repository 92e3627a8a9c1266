"""Reading the transforms and trajectories that the user supplies."""

from pathlib import Path

import numpy as np

from sgalign.errors import InputError
from sgalign.io.files import check_file, foreign_parser, read_array, read_json, reading

MAX_POSES_BYTES = 2**28  # a million poses with every digit
ROUNDING = 1e-2  # how far from orthonormal a rotation typed with three decimals can be
TUM_COLUMNS, KITTI_COLUMNS = 8, 12


def read_pose(path: str | Path) -> np.ndarray:
    """A rigid 4x4 from rows of text, a .npy, or the JSON that `sgalign align --json` prints."""
    with reading(path):
        T = _numbers(Path(path))
        if T.shape not in ((4, 4), (3, 4)):
            raise InputError("does not hold a 4x4 transform; give four rows of four numbers")
        if not np.allclose(T[3:], [0, 0, 0, 1]):
            raise InputError("its last row is not 0 0 0 1; if the matrix is column-major, transpose it")
        return _rigid(T[None, :3])[0]


def read_trajectory(path: str | Path) -> np.ndarray:
    """(n, 4, 4) `T_world_from_sensor`, in the file's order, from TUM's or KITTI's text."""
    from scipy.spatial.transform import Rotation

    with reading(path):
        rows = _numbers(Path(path))
        if rows.shape[1:] == (KITTI_COLUMNS,):
            return _rigid(rows.reshape(-1, 3, 4))
        if rows.shape[1:] != (TUM_COLUMNS,):
            raise InputError("is no trajectory; give rows of 'time tx ty tz qx qy qz qw' (TUM) or 12 numbers (KITTI)")
        if not np.allclose(np.linalg.norm(rows[:, 4:].clip(-2, 2), axis=1), 1, atol=ROUNDING):
            raise InputError("its last four columns are not unit quaternions; give 'time tx ty tz qx qy qz qw'")
        return _rigid(np.dstack([Rotation.from_quat(rows[:, 4:]).as_matrix(), rows[:, 1:4]]))


def _rigid(tops: np.ndarray) -> np.ndarray:
    """Whole poses from their first three rows."""
    if not np.isfinite(tops).all():
        raise InputError("holds a pose that is not finite; correct it")
    rotations = tops[:, :, :3].clip(-2, 2)
    if (
        not np.allclose(rotations @ rotations.swapaxes(1, 2), np.eye(3), atol=ROUNDING)
        or min(np.linalg.det(rotations)) < 0
    ):
        raise InputError("scales, shears or mirrors; give a rotation and a translation only")
    return np.hstack([tops, np.tile([0, 0, 0, 1], (len(tops), 1, 1))])


def _numbers(path: Path) -> np.ndarray:
    check_file(path, MAX_POSES_BYTES)
    if path.suffix.lower() == ".json":
        content = read_json(path)
        with foreign_parser():
            return np.array(content.get("T_ref_from_src") if isinstance(content, dict) else content, float)
    if path.suffix.lower() == ".npy":
        with path.open("rb") as file, foreign_parser():
            return read_array(file, path.stat().st_size).astype(float)
    lines = path.read_text("utf-8-sig").replace(",", " ").splitlines()
    try:
        with foreign_parser():
            return np.loadtxt(lines, ndmin=2)
    except ValueError as error:
        raise InputError(f"is not rows of numbers ({str(error).split(';')[0][:200]}); correct it") from error
