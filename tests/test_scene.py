import pickle

import numpy as np
import pytest

from sgalign import InputError, Scene, Settings
from sgalign.scene import MAX_OBJECTS, MAX_POINTS

POINTS = np.array([[0, 0, 0], [2, 0, 0], [0, 4, 0], [9, 9, 9.0]])


def test_nodes_are_the_positive_ids_with_their_centres():
    scene = Scene.from_points(
        POINTS, [7, 7, 3, -1], labels={7: "chair", 8: "gone"}, relations=[(7, 3, "on"), (7, 8, "by")]
    )
    assert scene.ids == (3, 7)
    assert scene.centres.tolist() == [[0, 4, 0], [1, 0, 0]]
    assert scene.instance_ids.tolist() == [7, 7, 3, 0]
    assert (scene.labels, scene.relations) == ({7: "chair"}, ((7, 3, "on"),))


def test_rows_that_are_not_finite_are_dropped_and_counted():
    rows = np.vstack([POINTS, [np.nan, 0, 0], [0, np.inf, 0]])
    for scene in (Scene.from_points(rows, range(1, 7)), Scene.from_objects(range(1, 7), rows)):
        assert (scene.ids, scene.dropped) == ((1, 2, 3, 4), 2)


def test_ids_of_64_bits_stay_exact():
    ids = [1, 2**53 + 1, 2**63 + 1, 2**64 - 1]
    assert Scene.from_objects(ids, POINTS).ids == Scene.from_points(POINTS, ids).ids == tuple(ids)


def test_a_scene_does_not_change_with_the_callers_array():
    points = POINTS.copy()
    scene = Scene.from_points(points)
    points[:] = 0
    assert scene.points.tolist() == POINTS.tolist()
    with pytest.raises(ValueError, match="read-only"):
        scene.points[0] = 1


def test_what_is_derived_is_made_once_and_stays_behind():
    scene = Scene.from_points(POINTS)
    assert scene.derived("key", list) is scene.derived("key", dict)
    assert scene.transformed(np.eye(4)).derived("key", dict) == {}
    assert pickle.loads(pickle.dumps(scene)).derived("key", dict) == {}


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Scene.from_points([]), "no points"),
        (lambda: Scene.from_points(POINTS.T), "shape"),
        (lambda: Scene.from_points([["a", "b", "c"]]), "numbers"),
        (lambda: Scene.from_points(POINTS * np.nan), "finite"),
        (lambda: Scene.from_points(POINTS, [1, 2]), "one id for each"),
        (lambda: Scene.from_points(POINTS, [1, 2, 3, 4.5]), "whole numbers"),
        (lambda: Scene.from_points(POINTS, [1, 2, 3, 4], labels=["chair"]), "dict"),
        (lambda: Scene.from_points(POINTS, [1, 2, 3, 4], relations=[(1, 2)]), "relation"),
        (lambda: Scene.from_points(POINTS, [1, 2, 3, 4], features={1: [1], 2: [1, 2]}), "features"),
        (lambda: Scene.from_objects([1, 1, 2, 3], POINTS), "more than one"),
        (lambda: Scene.from_objects([1, 2, 3, 4], POINTS, sizes=POINTS[:2]), "sizes"),
        (lambda: Scene.from_points(np.broadcast_to(0.0, (MAX_POINTS + 1, 3))), "limit"),
        (lambda: Scene.from_objects(range(MAX_OBJECTS + 1), np.zeros((MAX_OBJECTS + 1, 3))), "limit"),
        (lambda: Settings(voxel_m=0), "voxel_m"),
        (lambda: Settings(min_confidence=2), "min_confidence"),
    ],
)
def test_bad_input_names_its_cause(build, cause):
    with pytest.raises(InputError, match=cause):
        build()


def test_a_similarity_scales_the_boxes_and_a_rigid_pose_leaves_them():
    scene = Scene.from_objects([1, 2, 3, 4], POINTS, sizes=np.ones((4, 3)))
    np.testing.assert_allclose(scene.transformed(np.diag([3.0, 3, 3, 1])).sizes, 3)
    assert scene.transformed(np.eye(4)[[1, 2, 0, 3]]).sizes is scene.sizes
