import numpy as np
import pytest

from sgalign import InputError
from sgalign.io.poses import read_trajectory

QUARTER_TURN = [[0, -1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]]
TUM = "# time tx ty tz qx qy qz qw\n0.1 0 0 0 0 0 0 1\n0.2 1 2 3 0 0 0.7071 0.7071\n"
KITTI = "1 0 0 0 0 1 0 0 0 0 1 0\n0 -1 0 1 1 0 0 2 0 0 1 3\n"


@pytest.mark.parametrize("text", [TUM, KITTI, "\ufeff" + TUM.replace(" ", ",").replace("\n", "\r\n\r\n")])
def test_both_conventions_give_the_same_poses(text, tmp_path):
    (tmp_path / "poses.txt").write_bytes(text.encode())
    assert np.allclose(read_trajectory(tmp_path / "poses.txt"), [np.eye(4), QUARTER_TURN])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 2 3\n", "no trajectory"),
        ("# nothing\n", "no trajectory"),
        (TUM[:-8], "not rows of numbers"),
        (TUM.replace("0.7071", "3"), "unit quaternions"),
        (KITTI.replace("-1", "1"), "mirrors"),
        (KITTI.replace("3", "nan"), "not finite"),
    ],
)
def test_what_is_no_trajectory_is_refused(text, cause, tmp_path):
    (tmp_path / "poses.txt").write_text(text)
    with pytest.raises(InputError, match=f"poses.txt: .*{cause}"):
        read_trajectory(tmp_path / "poses.txt")
