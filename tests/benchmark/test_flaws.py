import numpy as np
import pytest

from sgalign import InputError, Scene
from sgalign.benchmark.building.flaws import flawed, predicted_excerpt
from sgalign.benchmark.storing.official import without_small_objects
from sgalign.geometry.rigid import inverse, make_pose
from sgalign.synthetic import make_room
from sgalign.synthetic.cutting import Excerpt

ROOM = without_small_objects(make_room(5))
WHOLE = Excerpt.of(ROOM, 50)


def noisy(condition):
    view = flawed(WHOLE, condition, np.random.default_rng(0))
    assert np.array_equal(view.scene.points, ROOM.points)
    return view


def is_noisy_share(count, total):
    return 0.15 * total - 0.5 <= count <= 0.4 * total + 0.5


def test_relations_removed():
    scene = noisy("relations-removed").scene
    assert scene.ids == ROOM.ids
    assert is_noisy_share(len(set(ROOM.relations) - set(scene.relations)), len(ROOM.relations))


def test_objects_removed_take_their_relations_along():
    scene = noisy("objects-removed").scene
    assert is_noisy_share(len(ROOM.ids) - len(scene.ids), len(ROOM.ids))
    assert scene.relations == tuple(r for r in ROOM.relations if r[0] in scene.ids and r[1] in scene.ids)
    assert len(noisy("both-removed").scene.relations) < len(scene.relations)


def test_a_wrong_label_is_really_wrong_and_brings_its_attributes():
    scene = noisy("objects-mislabelled").scene
    wrong = [node for node in scene.ids if scene.labels[node] != ROOM.labels[node]]
    assert is_noisy_share(len(wrong), len(ROOM.ids))
    known = {(label, ROOM.attributes.get(node, ())) for node, label in ROOM.labels.items()}
    assert {(scene.labels[node], scene.attributes.get(node, ())) for node in wrong} <= known
    assert scene.relations == ROOM.relations


def test_relations_mislabelled_keep_their_ends():
    relations = noisy("both-mislabelled").scene.relations
    assert [r[:2] for r in relations] == [r[:2] for r in ROOM.relations]
    assert is_noisy_share(sum(a != b for a, b in zip(relations, ROOM.relations, strict=True)), len(relations))


@pytest.mark.parametrize(("condition", "more_nodes"), [("split", True), ("merged", False)])
def test_split_and_merged_segments_know_their_objects(condition, more_nodes):
    view = noisy(condition)
    assert len(view.scene.ids) != len(ROOM.ids)
    assert (len(view.scene.ids) > len(ROOM.ids)) == more_nodes
    for row, node in enumerate(view.scene.ids):
        assert set(ROOM.instance_ids[view.scene.point_nodes == row]) - {0} == view.identities[node]


def test_predicted_segments_are_identified_in_either_frame_and_refused_in_neither():
    predicted = Scene.from_points(ROOM.points[::2] + 0.002, 100 * ROOM.instance_ids[::2])
    T_room_from_scan = make_pose(None, [0, 0, 9])
    for scene in (predicted, predicted.transformed(T_room_from_scan)):
        assert predicted_excerpt(scene, WHOLE, T_room_from_scan).identities == {100 * node: {node} for node in ROOM.ids}
    with pytest.raises(InputError, match="does not lie on the scan"):
        predicted_excerpt(predicted.transformed(inverse(T_room_from_scan)), WHOLE, T_room_from_scan)
