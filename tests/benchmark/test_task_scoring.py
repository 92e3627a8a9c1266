from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sgalign import Alignment, Match, Scene, align
from sgalign.benchmark.running.changes import score_changes
from sgalign.benchmark.running.mosaics import score_mosaic
from sgalign.benchmark.storing.cases import TrueChanges, Truth
from sgalign.geometry.rigid import inverse, make_pose
from sgalign.synthetic import make_room, overlapping_views


def refusing(src, ref):
    return Alignment(src.ids, ref.ids, np.zeros((len(src.ids), len(ref.ids))), reason="no")


def test_a_mosaic_loses_completeness_not_accuracy_for_fragments_left_out():
    room = make_room(1, points_per_m2=250)
    views = overlapping_views(room, 1, 3, overlap=(0.5, 0.8), noise_m=0)
    given = [view.scene for view in views], [inverse(view.T_view_from_scene) for view in views], room.points
    joined, apart = score_mosaic(*given, align), score_mosaic(*given, refusing)
    assert (joined["mosaic.placed"], apart["mosaic.placed"], joined["mosaic.misplaced"]) == ((200, 2), (0, 2), (0, 2))
    assert joined["mosaic.precision"][0] == apart["mosaic.precision"][0] == pytest.approx(1)
    assert joined["mosaic.recall"][0] > apart["mosaic.recall"][0] + 0.05


def test_changes_are_counted_against_the_record():
    labels = {node: f"thing {node}" for node in range(1, 37)}
    grid = np.array([[x, y, 0] for x in range(6) for y in range(6)], float)
    shifted = grid + np.outer(np.isin(list(labels), [1, 3, 36]), [0.4, 0.3, 0])
    before = Scene.from_objects(list(labels), grid, labels)
    after = Scene.from_objects(np.delete(list(labels), 20), np.delete(shifted, 20, axis=0), labels)
    change = TrueChanges(moved={1: None, 2: None}, nonrigid=(36,), removed=(21,))
    truth = Truth(np.eye(4).tolist(), {node: (node,) for node in after.ids}, (), b"", 1.0, change=change)
    found = Alignment(after.ids, before.ids, np.zeros((35, 36)), tuple(Match(i, i, 1) for i in after.ids), np.eye(4))

    scored, refused = (
        score_changes(before, after, found, truth),
        score_changes(before, after, refusing(after, before), truth),
    )
    assert scored["moved_objects.precision"] == scored["moved_objects.recall"] == (1, 2)
    assert scored["removed_objects.f1"] == (2, 2)
    assert (refused["moved_objects.recall"], refused["removed_objects.recall"]) == ((0, 2), (0, 1))


@pytest.mark.parametrize(
    ("turns", "turn_deg", "right"), [(1, 180, 0), (2, 180, 100), (2, 90, 0), (4, 90, 100), (360, 37, 100)]
)
def test_a_turn_that_leaves_an_object_looking_the_same_is_a_right_motion(monkeypatch, turns, turn_deg, right):
    table = Scene.from_points(np.random.default_rng(0).uniform(-1, 1, (200, 3)) + 5, np.ones(200, int))
    turn = Rotation.from_euler("y", turn_deg, degrees=True).as_matrix()
    T = make_pose(turn, table.centres[0] - turn @ table.centres[0])
    move = SimpleNamespace(before_id=1, after_id=1, angle_deg=turn_deg, T_after_from_before=T)
    monkeypatch.setattr("sgalign.tasks.changes", lambda *_, **__: SimpleNamespace(moved=[move], removed=()))
    change = TrueChanges({1: np.eye(4).tolist()}, (), (), {1: turns}, up=(0, 1, 0))
    truth = Truth(np.eye(4).tolist(), {1: (1,)}, (), b"", 1.0, change=change)
    assert score_changes(table, table, refusing(table, table), truth)["right_motions"] == (right, 1)
