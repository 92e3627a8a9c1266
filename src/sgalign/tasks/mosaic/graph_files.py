"""A pose graph in the text formats that SLAM tools read. Both give a pose as x y z qx qy qz qw."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from sgalign.tasks.mosaic.links import Link

TRANSLATION_FIRST = [3, 4, 5, 0, 1, 2]


def tum_text(poses: Sequence[np.ndarray]) -> str:
    return "".join(_line(index, *_numbers(T)) for index, T in enumerate(poses))


def g2o_text(poses: Sequence[np.ndarray], links: Sequence[Link]) -> str:
    """An edge runs from the reference to the source, and ends with the upper triangle of its information.

    That has the translation first, and the rotation in radians, which is how GTSAM reads it.
    """
    lines = [_line("VERTEX_SE3:QUAT", index, *_numbers(T)) for index, T in enumerate(poses)]
    for link in links:
        information = np.asarray(link.information)[np.ix_(TRANSLATION_FIRST, TRANSLATION_FIRST)]
        upper = information[np.triu_indices(6)].tolist()
        lines.append(_line("EDGE_SE3:QUAT", link.ref, link.src, *_numbers(link.T_ref_from_src), *upper))
    return "".join(lines)


def _numbers(T: np.ndarray) -> list[float]:
    return [*T[:3, 3].tolist(), *Rotation.from_matrix(np.array(T[:3, :3])).as_quat(canonical=True).tolist()]


def _line(*cells: object) -> str:
    return " ".join(map(str, cells)) + "\n"
