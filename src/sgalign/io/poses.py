"""Reading a transform that the user supplies."""

from pathlib import Path

import msgspec
import numpy as np

from sgalign.errors import InputError
from sgalign.io.files import check_file, read_array, read_json, reading

MAX_POSE_BYTES = 2**16
ROUNDING = 1e-2  # how far from orthonormal a rotation typed with three decimals can be


class _Result(msgspec.Struct):
    T_ref_from_src: list[list[float]] | None


def read_pose(path: str | Path) -> np.ndarray:
    """A rigid 4x4 from rows of text, a .npy, or the JSON that `sgalign align --json` prints."""
    path = Path(path)
    with reading(path):
        T = _matrix(path)
        if T.shape not in ((4, 4), (3, 4)) or not np.isfinite(T).all():
            raise InputError("does not hold a 4x4 transform; give four rows of four numbers")
        T = np.vstack([T, [0, 0, 0, 1]])[:4]
        if not np.allclose(T[3], [0, 0, 0, 1]):
            raise InputError("its last row is not 0 0 0 1; if the matrix is column-major, transpose it")
        rotation = T[:3, :3].clip(-2, 2)
        if not np.allclose(rotation @ rotation.T, np.eye(3), atol=ROUNDING) or np.linalg.det(rotation) < 0:
            raise InputError("scales, shears or mirrors; give a rotation and a translation only")
        return T


def _matrix(path: Path) -> np.ndarray:
    if path.suffix.lower() == ".json":
        content = read_json(path, _Result | list[list[float]])
        rows = content.T_ref_from_src if isinstance(content, _Result) else content
    else:
        check_file(path, MAX_POSE_BYTES)
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                rows = read_array(file, path.stat().st_size)
        else:
            lines = (line.partition("#")[0] for line in path.read_text("utf-8-sig").splitlines())
            rows = [cells for line in lines if (cells := line.replace(",", " ").split())]
    try:
        return np.array(rows, float)
    except (TypeError, ValueError):
        return np.empty(0)
