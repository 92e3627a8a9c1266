import json
import tracemalloc
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.spatial import cKDTree

from sgalign import Alignment, InputError, Match, Scene, align, changes, load
from sgalign.geometry.rigid import make_pose, moved, rmse_m, rotations_by
from sgalign.io.datasets.rscan import read_rooms
from sgalign.synthetic import disguise, make_rescan, make_room, object_map


@cache
def rescan(seed):
    return make_rescan(seed, "dining room", added=2, removed=2)


def named(scene, label):
    return next(node for node, text in scene.labels.items() if text == label)


def with_points(scene, points=None, kept=slice(None), instance_ids=None):
    points = scene.points if points is None else points
    instance_ids = scene.instance_ids if instance_ids is None else instance_ids
    return Scene.from_points(points[kept], instance_ids[kept], scene.labels)


@pytest.mark.parametrize(("seed", "labelled"), [(0, True), (1, True), (2, False)])
def test_what_moved_came_and_went_is_found_with_each_motion(seed, labelled):
    truth = rescan(seed)
    view = disguise(truth.after, 0, 0.005)
    before, after = (s if labelled else Scene.from_points(s.points, s.instance_ids) for s in (truth.before, view.scene))
    found = changes(before, after)
    assert {view.true_ids[move.after_id] for move in found.moved} == set(truth.moved)
    assert {move.before_id for move in found.moved} | set(found.removed) == {*truth.moved, *truth.removed}
    assert {view.true_ids[node] for node in found.added} == set(truth.added)
    assert not found.unseen and not found.newly_seen
    for move in found.moved:
        placed = moved(move.T_after_from_before, before.points[before.instance_ids == move.before_id])
        assert np.median(cKDTree(after.points[after.instance_ids == move.after_id]).query(placed)[0]) < 0.04
        assert np.allclose(move.motion @ found.alignment.T_ref_from_src, move.T_after_from_before)


def test_a_nudge_is_measured():
    room = make_room(3, "living room")
    sofa, fresh = named(room, "coffee table"), make_rescan(3, "living room", moved=0, added=0, removed=0).after
    step = np.array([0.2, 0.15, 0])
    found = changes(room, with_points(fresh, fresh.points + np.outer(fresh.instance_ids == sofa, step)))
    (move,) = found.moved
    assert move.before_id == move.after_id == sofa
    assert rmse_m(move.motion, make_pose(translation=step), room.points[room.instance_ids == sofa]) < 0.04
    assert move.distance_m == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize("dense", [True, False])
def test_what_the_second_scan_did_not_look_at_is_unseen_not_removed(dense):
    room = make_room(1, "office")
    edge_m = 0.6
    gone = min(
        (node for node in room.ids if room.labels[node] == "monitor"), key=lambda n: room.centres[room.index[n], 0]
    )
    beyond = {node for node, centre in zip(room.ids, room.centres, strict=True) if centre[0] > edge_m + 0.6}
    if dense:
        after = with_points(room, kept=(room.points[:, 0] < edge_m) & (room.instance_ids != gone))
    else:
        rows = [row for row, node in enumerate(room.ids) if room.centres[row, 0] < edge_m and node != gone]
        room, after = object_map(room), Scene.from_objects(np.array(room.ids)[rows], room.centres[rows], room.labels)
    found, back = changes(room, after), changes(after, room)
    assert found.removed == back.added == (gone,)
    assert beyond - set(after.ids) <= set(found.unseen) == set(back.newly_seen)
    assert found.unseen and not found.moved and not back.moved


def test_another_segmentation_of_the_same_room_is_no_change():
    room = make_room(2, "bedroom")
    bed, ids = room.instance_ids == named(room, "bed"), room.instance_ids.copy()
    ids[bed & (room.points[:, 0] > np.median(room.points[bed, 0]))] = 999
    ids[ids == named(room, "wardrobe")] = 0
    found = changes(room, Scene.from_points(room.points, ids, {**room.labels, 999: "bed"}))
    assert not found.moved and not found.added and not found.removed
    assert (named(room, "bed"), 999) in found.unchanged


def test_object_maps_give_moves_as_translations():
    truth = rescan(0)
    found = changes(object_map(truth.before), object_map(truth.after))
    assert {move.after_id for move in found.moved} == set(truth.moved)
    for move in found.moved:
        assert move.angle_deg is None
        old, new = truth.before.centres[truth.before.index[move.before_id]], truth.after.index[move.after_id]
        assert np.allclose(moved(move.T_after_from_before, old), truth.after.centres[new])


def test_different_places_give_a_reason_and_no_changes():
    found = changes(make_room(0, "kitchen"), make_room(1, "bedroom"))
    assert found.alignment.reason
    assert not any((found.moved, found.added, found.removed, found.unseen, found.newly_seen, found.unchanged))


def taken_as_aligned(before, after):
    matches = tuple(Match(node, node, 1.0) for node in before.ids if node in after.index)
    return Alignment(before.ids, after.ids, np.empty((0, 0)), matches, np.eye(4), confidence=1.0)


def stretched(xyz):
    return 1.03 * xyz


def bent(xyz):
    turns = np.outer(np.radians(5) * xyz[:, 0] / np.ptp(xyz[:, 0]), (0, 0, 1))
    return np.einsum("nij,nj->ni", rotations_by(turns), xyz)


@pytest.mark.parametrize("distort", [stretched, bent])
@pytest.mark.parametrize("dense", [True, False])
def test_scale_error_and_drift_move_nothing_and_hide_no_move(distort, dense):
    same = make_rescan(4, "office", moved=0, added=0, removed=0)
    chair, middle = named(same.after, "chair"), same.after.points.mean(axis=0)
    for pushed in ((), (chair,)):
        points = same.after.points + np.outer(np.isin(same.after.instance_ids, pushed), (0.3, 0.3, 0))
        scans = same.before, with_points(same.after, distort(points - middle) + middle)
        scans = scans if dense else tuple(map(object_map, scans))
        found = changes(*scans, alignment=taken_as_aligned(*scans))
        assert [(change.kind, change.before_id) for change in found.likely] == [("moved", node) for node in pushed]


def test_every_object_is_in_one_list_and_doubtful_changes_are_set_apart():
    truth, rng, unsure = rescan(1), np.random.default_rng(0), 0
    for noise_m in (0.03, 0.06, 0.1):
        before, after = (object_map(scan) for scan in (truth.before, truth.after))
        after = replace(after, centres=after.centres + rng.normal(0, noise_m, after.centres.shape))
        found = changes(before, after, alignment=taken_as_aligned(before, after))
        assert all(change.confidence >= 0.6 for change in found.likely)
        assert all(0.25 <= change.confidence < 0.6 for change in found.unsure)
        changed = [change.before_id for change in found.likely + found.unsure if change.before_id is not None]
        assert sorted([*changed, *found.unseen, *(old for old, _ in found.unchanged)]) == sorted(before.ids)
        assert len(repr(found)) < 80 and len(found.to_json()["unsure"]) == len(found.unsure)
        unsure += len(found.unsure)
    assert unsure


def test_the_callers_viewpoint_decides_what_was_seen_empty():
    room = make_room(3, "living room")
    lamp = np.random.default_rng(0).normal(size=(1500, 3))
    lamp = 0.25 * lamp / np.linalg.norm(lamp, axis=1, keepdims=True) + (*room.points[:, :2].mean(axis=0), 1.6)
    before = Scene.from_points([*room.points, *lamp], [*room.instance_ids, *[999] * len(lamp)], room.labels)

    def chance_of_removal(viewpoint):
        after = Scene.from_points(room.points, room.instance_ids, room.labels, viewpoints=viewpoint)
        found = changes(before, after, alignment=taken_as_aligned(before, after))
        return sum(change.confidence for change in found.likely + found.unsure if change.before_id == 999)

    assert chance_of_removal(lamp.mean(axis=0) + np.array([1, 0, 0.3])) > 0.9
    assert chance_of_removal(lamp.mean(axis=0) - np.array([0, 0, 4])) < 0.7  # from under the floor


@pytest.mark.parametrize("factor", [0.04, 20])
def test_a_model_and_a_yard_change_as_a_room_does(factor):
    truth = rescan(1)
    found, usual = (
        changes(
            *(scans := [with_points(s, k * s.points) for s in (truth.before, truth.after)]),
            alignment=taken_as_aligned(*scans),
        )
        for k in (factor, 1)
    )
    assert {move.after_id for move in found.moved} == {move.after_id for move in usual.moved} != set()


def test_a_city_of_landmarks_is_compared_without_a_table_of_all_pairs():
    rng, count = np.random.default_rng(0), 30_000
    centres, labels = rng.uniform(0, (2000, 2000, 1), (count, 3)), {i: f"kind {i % 3}" for i in range(count)}
    later = centres + rng.normal(0, 0.03, centres.shape) + np.outer(np.arange(count) == 7, (4, 0, 0))
    before, after = (Scene.from_objects(range(count), xyz, labels) for xyz in (centres, later))
    tracemalloc.start()
    found = changes(before, after, alignment=taken_as_aligned(before, after))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [move.before_id for move in found.moved] == [7] and peak_bytes < count**2 / 4


def test_the_least_that_can_be_compared_does_no_harm():
    one = Scene.from_objects([1], [[0, 0, 0]], {1: "chair"})
    speck = Scene.from_points(np.eye(3), [1, 1, 2])
    same_spot = Scene.from_objects([1, 2], np.zeros((2, 3)))
    other = Scene.from_objects([5], [[3, 0, 0]])
    for before, after in ((one, one), (one, other), (one, speck), (speck, speck), (same_spot, same_spot)):
        found = changes(before, after, alignment=taken_as_aligned(before, after))
        assert not found.moved and json.dumps(found.to_json(), allow_nan=False)


def test_a_bare_cloud_and_a_foreign_alignment_are_refused():
    room, other = object_map(make_room(0)), object_map(make_room(1))
    with pytest.raises(InputError, match="after has no objects"):
        changes(room, Scene.from_points(room.centres))
    with pytest.raises(InputError, match="in that order"):
        changes(room, other, alignment=align(other, room))


def test_the_real_rescans_agree_with_the_dataset(data):
    root = data / "3rscan"
    room = next(room for room in read_rooms(root) if room.reference.startswith("0ad2d3a3"))
    before = load(root / room.reference)
    for visit in room.rescans:
        found = changes(before, load(root / visit.scan))
        recorded = {move.reference_id: move.T_rescan_from_reference for move in visit.moved}
        rigid = [move for move in found.moved if move.before_id not in visit.nonrigid]
        moves = [move for move in rigid if before.labels[move.before_id] != "door"]  # it swung, unrecorded
        assert {8, 14} <= {move.before_id for move in moves} <= set(recorded)
        assert found.removed == visit.removed
        for move in moves:
            points = before.points[before.instance_ids == move.before_id]
            assert rmse_m(move.T_after_from_before, recorded[move.before_id], points) < 0.2
