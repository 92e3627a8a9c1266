"""What must hold of any alignment."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from shapes import error_m

from sgalign import InputError, Scene, Settings, align
from sgalign.aligner import pipeline
from sgalign.aligner.pipeline import judge
from sgalign.geometry.rigid import adjoint, inverse, make_pose, random_pose, rmse_m
from sgalign.synthetic import disguise, make_pair, make_rescan, make_room, object_map, partial_view


@pytest.fixture(scope="module", params=["clouds", "objects", "mixed"])
def pair(request):
    if request.param == "clouds":
        return make_pair(3)
    pair = make_pair(3, overlap=(0.6, 0.9))
    return replace(pair, src=object_map(pair.src), ref=pair.ref if request.param == "mixed" else object_map(pair.ref))


def matched(found):
    return {match.src_id: match.ref_id for match in found.matches}


def test_finds_the_pose_and_the_matches(pair):
    found = align(pair.src, pair.ref)
    assert error_m(found, pair.T_ref_from_src, pair.src) < (0.01 if pair.src.has_points else 0.15)
    assert found.reason is None
    assert found.confidence > 0.9
    right = matched(found).items() & pair.matches.items()
    assert len(right) >= 0.9 * len(found.matches)
    assert len(right) >= 0.8 * len(pair.matches)
    assert found.scores.shape == (len(pair.src.ids), len(pair.ref.ids))
    assert all(found.ranking()[src][0] == ref for src, ref in right)


def test_moving_renumbering_and_reordering_change_nothing(pair):
    found, view = align(pair.src, pair.ref), disguise(pair.src, 5)
    again = align(view.scene, pair.ref)
    assert rmse_m(again.T_ref_from_src @ view.T_view_from_scene, found.T_ref_from_src, pair.src.centres) < 1e-3
    assert {view.true_ids[src]: ref for src, ref in matched(again).items()} == matched(found)


def test_swapping_inverts_the_pose_and_carries_the_information_over(pair):
    there, back = align(pair.src, pair.ref), align(pair.ref, pair.src)
    np.testing.assert_allclose(back.T_ref_from_src, inverse(there.T_ref_from_src), atol=1e-9)
    assert back.confidence == there.confidence
    twist = adjoint(there.T_ref_from_src)
    np.testing.assert_allclose(twist.T @ back.information @ twist, there.information, rtol=1e-6, atol=1e-3)


def test_map_coordinates_lose_no_accuracy(pair):
    far = make_pose(translation=np.array([690_000.0, 5_300_000.0, 520.0]))
    near, found = align(pair.src, pair.ref), align(pair.src.transformed(far), pair.ref.transformed(far))
    assert rmse_m(inverse(far) @ found.T_ref_from_src @ far, near.T_ref_from_src, pair.src.centres) < 1e-3


@pytest.mark.parametrize("labels", ["none", "shuffled", "other numbers"])
def test_wrong_labels_never_block_a_match(pair, labels):
    words = sorted({*pair.src.labels.values(), *pair.ref.labels.values()})
    other = dict(zip(words, np.roll(words, 3), strict=True))
    src, ref = replace(pair.src, labels={}), pair.ref
    if labels == "shuffled":
        src = replace(src, labels={i: other[word] for i, word in pair.src.labels.items()})
    if labels == "other numbers":
        src = replace(src, labels={i: str(words.index(other[word])) for i, word in pair.src.labels.items()})
        ref = replace(ref, labels={i: str(words.index(word)) for i, word in ref.labels.items()})
    assert error_m(align(src, ref), pair.T_ref_from_src, src) < 0.15


def test_case_and_spacing_of_labels_never_matter(pair):
    shouted = {i: f" {word.upper().replace(' ', '_')}" for i, word in pair.src.labels.items()}
    expected = align(pair.src, pair.ref).scores
    np.testing.assert_array_equal(align(replace(pair.src, labels=shouted), pair.ref).scores, expected)


def test_up_narrows_the_search(pair):
    up = np.array([0.0, 0.6, 0.8])
    turned = pair.T_ref_from_src[:3, :3] @ up
    assert error_m(align(pair.src, pair.ref, up=[up, turned]), pair.T_ref_from_src, pair.src) < 0.15
    assert align(pair.src, pair.ref, up=[up, -turned]).T_ref_from_src is None


def test_a_wrong_initial_pose_does_no_harm(pair):
    found = align(pair.src, pair.ref, initial=random_pose(np.random.default_rng(0)))
    assert error_m(found, pair.T_ref_from_src, pair.src) < 0.15


def test_a_right_initial_pose_is_used_where_the_search_finds_nothing(pair, monkeypatch):
    for name in ("CLOUDS", "OBJECTS"):
        monkeypatch.setattr(pipeline, name, replace(getattr(pipeline, name), propose=lambda *_: iter(())))
    assert align(pair.src, pair.ref).T_ref_from_src is None
    rough = make_pose(translation=np.array([0.1, -0.05, 0.08])) @ pair.T_ref_from_src
    assert error_m(align(pair.src, pair.ref, initial=rough), pair.T_ref_from_src, pair.src) < 0.15


def test_a_pose_from_elsewhere_is_polished_or_refused_but_not_replaced(pair):
    assert error_m(judge(pair.src, pair.ref, pair.T_ref_from_src, Settings()), pair.T_ref_from_src, pair.src) < 0.15
    assert judge(pair.src, pair.ref, random_pose(np.random.default_rng(0)), Settings()).T_ref_from_src is None


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("form", [lambda scene: scene, object_map])
def test_different_rooms_get_a_ranking_and_a_reason_but_no_pose(seed, form):
    src, ref = (form(partial_view(make_room(100 + 2 * seed + k), seed).scene) for k in range(2))
    found = align(src, ref)
    assert (found.T_ref_from_src, found.information, found.matches) == (None, None, ())
    assert found.reason
    assert found.confidence < 0.5
    assert np.isfinite(found.scores).all()


def test_clouds_without_instances_register():
    pair = make_pair(4)
    found = align(Scene.from_points(pair.src.points), Scene.from_points(pair.ref.points))
    assert error_m(found, pair.T_ref_from_src, pair.src) < 0.01
    assert found.scores.shape == (0, 0)


def test_viewpoints_are_used_and_not_needed():
    room = make_room(8)
    src, ref = (partial_view(room, seed, coverage=0.6, viewpoints=True) for seed in (1, 2))
    assert error_m(align(src.scene, ref.scene), ref.T_from(src), src.scene) < 0.01


def test_both_halves_of_a_split_object_match_the_whole():
    room = make_room(2)
    largest = room.ids[np.bincount(room.point_nodes[room.point_nodes >= 0]).argmax()]
    ids = room.instance_ids
    ids[(ids == largest) & (room.points[:, 0] > room.centres[room.index[largest], 0])] = 999
    found = matched(align(Scene.from_points(room.points, ids, {**room.labels, 999: room.labels[largest]}), room))
    assert found[999] == found[largest] == largest


def test_moved_objects_are_matched():
    outcomes = []
    for seed in range(6):
        rescan = make_rescan(seed)
        ranking = align(rescan.before, rescan.after).ranking()
        outcomes += [ranking[node][0] == node for node in rescan.moved]
    assert np.mean(outcomes) > 0.8


def test_feature_vectors_and_attributes_rank_the_nodes_without_a_pose():
    rng = np.random.default_rng(0)
    centres, vectors = np.zeros((6, 3)), rng.normal(size=(6, 32)) + 3
    for graph in ({"features": dict(enumerate(vectors))}, {"attributes": {i: [f"colour {i}"] for i in range(6)}}):
        scene = Scene.from_objects(range(6), centres, **graph)
        found = align(scene, scene)
        assert found.T_ref_from_src is None
        assert found.scores.argmax(axis=1).tolist() == list(range(6))


def test_the_information_matrix_predicts_the_error():
    squared_sigmas = []
    for seed in range(8):
        pair = make_pair(seed)
        found = align(pair.src, pair.ref)
        gap = inverse(found.T_ref_from_src) @ pair.T_ref_from_src
        twist = np.array([gap[2, 1], gap[0, 2], gap[1, 0], *gap[:3, 3]])
        squared_sigmas.append(twist @ found.information @ twist)
        assert np.linalg.eigvalsh(found.information).min() > 0
    assert 0.01 < np.median(squared_sigmas) < 5.3  # chi-squared's median; it allows for drift, which these lack


def test_the_result_is_the_same_on_any_thread_count():
    program = (
        "import json, sgalign; from sgalign.synthetic import make_pair; pair = make_pair(3);"
        "print(json.dumps(sgalign.align(pair.src, pair.ref).to_json()))"
    )
    pair = make_pair(3)
    expected = json.dumps(align(pair.src, pair.ref).to_json())
    for threads in "14":
        names = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS", "PYTHONHASHSEED")
        environment = os.environ | dict.fromkeys(names, threads)
        assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True).strip() == expected


@pytest.mark.parametrize(
    "hint",
    [
        {"initial": np.eye(3)},
        {"initial": 2 * np.eye(4)},
        {"initial": np.diag([1, 1, -1, 1])},
        {"up": [0, 0, 0]},
        {"up": "z"},
    ],
)
def test_bad_hints_are_named(pair, hint):
    with pytest.raises(InputError, match=next(iter(hint))):
        align(pair.src, pair.ref, **hint)
