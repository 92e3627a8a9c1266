import numpy as np
import pytest
from scipy.spatial import cKDTree

from sgalign import InputError
from sgalign.geometry.rigid import inverse, moved
from sgalign.synthetic import (
    Intrinsics,
    camera_sweep,
    disguise,
    make_pair,
    make_room,
    object_map,
    overlapping_views,
    partial_view,
    visible,
)


def panel(half_m, depth_m):
    steps = np.arange(-half_m, half_m, 0.05)
    return np.array([[x, y, depth_m] for x in steps for y in steps])


def test_the_frustum_tests_x_against_the_width_and_y_against_the_height():
    camera = Intrinsics(width=200, height=100, fx=100, fy=100, cx=100, cy=50, far_m=3)
    points = np.array([[0.9, 0, 1], [0, 0.9, 1], [0, 0.4, 1], [1.1, 0, 1], [0, 0, -1], [0, 0, 4]])
    assert visible(points, np.eye(4), camera, occlusion=False).tolist() == [True, False, True, False, False, False]


def test_a_near_sparse_panel_hides_what_is_behind_it():
    near, far = panel(0.2, 1.0), panel(1.3, 3.0)
    points = np.vstack([near, far])
    seen = visible(points, np.eye(4))
    off_axis = np.abs(far[:, :2]).max(axis=1)
    assert seen[: len(near)].all()
    assert not seen[len(near) :][off_axis < 0.4].any()
    assert seen[len(near) :][off_axis > 0.9].all()
    assert visible(points, np.eye(4), occlusion=False).all()


def test_a_sweep_is_of_upright_cameras_at_eye_height():
    poses = camera_sweep(make_room(0).points, 0)
    assert np.allclose(np.linalg.det(poses[:, :3, :3]), 1)
    assert (poses[:, 2, 1] < -0.8).all()
    assert np.allclose(poses[:, 2, 3], 1.5)


def test_a_view_goes_back_onto_its_scene_with_the_right_objects():
    room = make_room(5)
    view = partial_view(room, 0, coverage=0.3, noise_m=0, viewpoints=True)
    T_back = inverse(view.T_view_from_scene)
    distances, rows = cKDTree(room.points).query(moved(T_back, view.scene.points))
    assert distances.max() < 1e-9
    assert 0.3 <= view.seen.mean() < 0.45
    assert [view.true_ids[node] for node in view.scene.instance_ids] == room.instance_ids[rows].tolist()
    assert np.allclose(moved(T_back, view.scene.viewpoints)[:, 2], 1.5)


def test_a_disguised_object_map_keeps_its_graph():
    objects = object_map(make_room(1))
    view = disguise(objects, 0)
    true = view.true_ids
    assert {(true[a], true[b], name) for a, b, name in view.scene.relations} == set(objects.relations)
    rows = [objects.index[true[node]] for node in view.scene.ids]
    assert np.allclose(view.scene.centres, moved(view.T_view_from_scene, objects.centres[rows]))


def test_a_pair_overlaps_as_asked_under_its_true_pose():
    pair = make_pair(2, overlap=(0.4, 0.6))
    distances = cKDTree(pair.ref.points).query(moved(pair.T_ref_from_src, pair.src.points))[0]
    assert 0.4 <= pair.overlap <= 0.6
    assert (distances < 0.08).mean() == pytest.approx(pair.overlap, abs=0.08)
    assert all(pair.src.labels[src] == pair.ref.labels[ref] for src, ref in pair.matches.items())


def test_an_impossible_overlap_is_refused():
    with pytest.raises(InputError, match="overlap"):
        overlapping_views(make_room(0, points_per_m2=20), 0, 2, overlap=(0.6, 0.5))
