from collections import Counter

import numpy as np
import pytest
from scipy.spatial import cKDTree

from sgalign import InputError
from sgalign.geometry.rigid import moved
from sgalign.synthetic import ROOM_KINDS, make_building, make_rescan, make_room, walk_views


def points_of(scene, node):
    return scene.points[scene.instance_ids == node]


def test_a_seed_fixes_the_room_and_another_gives_another():
    first, again, other = make_room(3), make_room(3), make_room(4)
    assert np.array_equal(first.points, again.points)
    assert (first.labels, first.relations, first.attributes) == (again.labels, again.relations, again.attributes)
    assert Counter(first.labels.values()) != Counter(other.labels.values())


@pytest.mark.parametrize("kind", ROOM_KINDS)
def test_every_object_is_described_and_touches_its_support(kind):
    room = make_room(1, kind)
    assert len(room.ids) >= 15
    assert set(room.labels) == set(room.attributes) == set(room.ids)
    assert "same as" in {predicate for _, _, predicate in room.relations}
    for thing, support, predicate in room.relations:
        if predicate in ("standing on", "lying on", "hanging on"):
            assert cKDTree(points_of(room, support)).query(points_of(room, thing))[0].min() < 0.3


def test_the_floor_under_a_bed_is_not_scanned():
    room = make_room(2, "bedroom")
    ids = {label: node for node, label in room.labels.items()}
    middle = room.centres[room.index[ids["bed"]], :2]
    assert np.linalg.norm(points_of(room, ids["floor"])[:, :2] - middle, axis=1).min() > 0.3


def test_an_unknown_kind_is_refused_with_the_known_ones():
    with pytest.raises(InputError, match="bedroom"):
        make_room(0, "garage")


@pytest.mark.parametrize("seed", range(4))
def test_a_rescan_differs_exactly_as_its_truth_says(seed):
    rescan = make_rescan(seed)
    before, after = rescan.before, rescan.after
    assert np.array_equal(before.points, make_room(seed).points)
    assert set(after.ids) == (set(before.ids) - set(rescan.removed)) | set(rescan.added)
    assert rescan.moved and rescan.removed and set(rescan.added).isdisjoint(before.ids)
    for node in set(before.ids) & set(after.ids):
        expected = moved(rescan.moved.get(node, np.eye(4)), points_of(before, node))
        assert np.median(cKDTree(points_of(after, node)).query(expected)[0]) < 0.05


def test_each_visit_changes_the_room_differently():
    first, second = make_rescan(0, visit=0), make_rescan(0, visit=1)
    assert np.array_equal(first.before.points, second.before.points)
    assert (set(first.moved), first.removed) != (set(second.moved), second.removed)


def test_a_walk_round_a_ring_overlaps_at_every_step_and_closes():
    building = make_building(0, 8, loop=True, points_per_m2=150)
    assert sum(len(room.ids) for room in building.rooms) == len(building.scene.ids)
    views = walk_views(building, 0)
    assert min(view.overlap(views[index - 1]) for index, view in enumerate(views)) > 0.15
    assert views[0].overlap(views[len(views) // 2]) < 0.01


def test_a_ring_needs_an_even_number_of_rooms():
    with pytest.raises(InputError, match="even"):
        make_building(0, 5, loop=True)
