import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from sgalign.geometry.rigid import make_pose, moved, random_pose
from sgalign.geometry.sampling import farthest_points


def test_points_on_a_line():
    points = np.array([[x, 0.0, 0.0] for x in (0, 1, 4, 6.5, 10)])
    assert farthest_points(points, 5).tolist() == [4, 0, 2, 3, 1]


@given(st.integers(0, 1000))
def test_each_point_is_the_farthest_from_those_before(seed):
    points = np.random.default_rng(seed).normal(size=(150, 3))
    rows = farthest_points(points, 20)
    for step in range(1, 20):
        assert rows[step] == cdist(points, points[rows[:step]]).min(axis=1).argmax()


def test_neither_frame_nor_row_order_matters_even_at_map_coordinates():
    rng = np.random.default_rng(0)
    points, order = rng.normal(size=(500, 3)), rng.permutation(500)
    elsewhere = moved(make_pose(translation=np.full(3, 5e6)) @ random_pose(rng), points)[order]
    assert np.array_equal(order[farthest_points(elsewhere, 64)], farthest_points(points, 64))


def test_too_few_distinct_points_repeat_evenly():
    points = np.repeat(np.eye(3) * [1, 2, 3], 2, axis=0)
    assert np.bincount(farthest_points(points, 12) // 2).tolist() == [4, 4, 4]
    assert farthest_points(np.zeros((1, 3)), 3).tolist() == [0, 0, 0]
