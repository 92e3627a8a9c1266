"""Each stage alone."""

from dataclasses import replace
from itertools import product
from unittest.mock import Mock

import numpy as np
import pytest
from shapes import rectangle

from sgalign import Scene, Settings, align
from sgalign.aligner.affinity import node_affinity
from sgalign.aligner.candidates import Candidate, Ranking, Suppression, distinct
from sgalign.aligner.clouds import levels
from sgalign.aligner.clouds import measure as cloud_measure
from sgalign.aligner.clouds.bounds import trespass
from sgalign.aligner.clouds.outcomes import Outcome, classify
from sgalign.aligner.clouds.point_pairs import make_keypoints
from sgalign.aligner.clouds.prepared import cloud_of
from sgalign.aligner.clouds.repeats import repeats_of
from sgalign.aligner.clouds.stages import CLOUDS
from sgalign.aligner.clouds.tally import tally
from sgalign.aligner.clouds.voting import vote
from sgalign.aligner.decide import decide
from sgalign.aligner.hints import NO_HINTS
from sgalign.aligner.objects import measure as object_measure
from sgalign.aligner.objects.stages import OBJECTS
from sgalign.aligner.rigidity import Deformation
from sgalign.aligner.score import shares, shipped_model
from sgalign.aligner.search import search
from sgalign.geometry.rigid import angle_deg, inverse, make_pose, moved, random_pose, rmse_m, scaling
from sgalign.synthetic import make_pair, make_room, partial_view


def first_level(src, ref):
    return next(CLOUDS.prepare(src, ref, node_affinity(src, ref, Settings()), NO_HINTS, Settings()))


def shifted(*translation):
    return make_pose(translation=np.array(translation, float))


@pytest.fixture(scope="module")
def level_and_truth():
    pair = make_pair(3)
    level = first_level(pair.src, pair.ref)
    return level, level.own_poses(pair.T_ref_from_src)


def test_every_anchor_of_a_moved_copy_votes_for_the_motion():
    cloud, T = cloud_of(make_room(1), 0.16), random_pose(np.random.default_rng(0))
    keys = cloud.keypoints
    anchors, anywhere = np.arange(0, len(keys.nodes), 10), np.ones((len(keys.nodes[::10]), len(keys.nodes)), np.float32)
    for facing, side in product((1.0, -1.0), repeat=2):
        normals = facing * keys.columns[3:].T @ T[:3, :3]
        copy = make_keypoints(moved(inverse(T), keys.columns[:3].T), normals, keys.nodes)
        best = vote(copy, anchors, np.full(len(anchors), side), keys, cloud.table, anywhere)[::4]
        gaps = [
            rmse_m(pose, T, copy.columns[:3, anchor, None].T) + angle_deg(inverse(pose) @ T) / 12
            for pose, anchor in zip(best, anchors, strict=True)
        ]
        assert (np.mean(np.array(gaps) < 1.5) > 0.9) == (facing == side)
    assert len(vote(copy, anchors, np.ones(len(anchors)), keys, cloud.table, 0 * anywhere)) == 0


@pytest.mark.parametrize(
    ("height_m", "beside_m", "outcome"),
    [
        (0, 0, "TIGHT"),
        (0.025, 0, "CLOSE"),
        (0.06, 0, "LOOSE"),
        (0.12, 0, "OFFSET"),
        (0.5, 0, "EXPOSED"),
        (1, 0, "FLOATING"),
        (-1, 0, "BEHIND"),
        (0, 9, "UNSEEN"),
    ],
)
def test_the_outcomes_of_a_tile_over_a_floor(height_m, beside_m, outcome):
    rng = np.random.default_rng(0)
    floor = cloud_of(Scene.from_points(rectangle(rng, (-2, -2.5, 0), (4, 0, 0), (0, 5, 0)), viewpoints=[0, 0, 2]), 0.1)
    tile = cloud_of(Scene.from_points(rectangle(rng, (-0.3, -0.4, 0), (0.6, 0, 0), (0, 0.8, 0))), 0.1)
    T = floor.T_voxels_from_scene @ shifted(beside_m, 0, height_m) @ inverse(tile.T_voxels_from_scene)
    assert np.mean(classify(tile, floor, T)[0] == Outcome[outcome]) > 0.8


def test_the_tally_is_a_sum_over_the_outcomes(level_and_truth):
    level, T = level_and_truth
    src, (outcomes, partners) = level.src, classify(level.src, level.ref, T)
    novelty = np.random.default_rng(0).random((len(src), 2), np.float32)
    found, plain, flat = tally(src, novelty, level.ref, T[None]), src.surface.plainness, src.surface.flatness
    expected = [
        np.bincount(outcomes, share, len(Outcome))
        for share in (plain, (1 - plain) * flat, (1 - plain) * (1 - flat), *novelty.T)
    ]
    np.testing.assert_allclose(found.counts[0, :-1].T, np.array(expected)[:, :-1], atol=1e-6)
    inliers = outcomes <= Outcome.LOOSE
    for node, sums in enumerate(found.nodes[0][:-1]):
        landed = level.ref.surface.nodes[partners[inliers & (src.surface.nodes == node)]]
        assert sums["inliers"] == len(landed)
        if len(landed) and np.bincount(landed).max() > len(landed) / 2:
            assert (sums["partner"], sums["on_partner"]) == (np.bincount(landed).argmax(), np.bincount(landed).max())


def test_measurements_have_no_unit(level_and_truth):
    level, T = level_and_truth
    pair = make_pair(3)
    larger = first_level(*(scene.transformed(scaling(64.0)) for scene in (pair.src, pair.ref)))
    assert larger.resolution_m == pytest.approx(64 * level.resolution_m)
    ours, theirs = CLOUDS.measure(level, T[None]), CLOUDS.measure(larger, T[None])
    np.testing.assert_allclose(list(ours.values()), list(theirs.values()), atol=1e-3)


def test_an_ordinary_room_has_no_repeats(level_and_truth):
    assert len(repeats_of(level_and_truth[0].ref).poses) == 0


def test_given_viewpoints_decide_what_is_seen_empty():
    room = make_room(8)
    src, ref = (partial_view(room, seed, coverage=0.6, viewpoints=True) for seed in (1, 2))
    outside = replace(ref.scene, viewpoints=moved(ref.T_view_from_scene, np.array([[30.0, 0, -20]])))

    def exposed(scene):
        level = first_level(src.scene, scene)
        outcomes = classify(
            level.src,
            level.ref,
            level.own_poses(ref.T_view_from_scene @ shifted(0, 0, 0.6) @ inverse(src.T_view_from_scene)),
        )[0]
        return np.isin(outcomes, [Outcome.EXPOSED, Outcome.FLOATING]).mean()

    assert exposed(ref.scene) > 2 * exposed(outside) + 0.005


@pytest.mark.parametrize(("name", "module"), [("cloud_pose", cloud_measure), ("object_pose", object_measure)])
def test_contradiction_never_raises_the_odds_and_certainty_is_bounded(name, module):
    model, rng = shipped_model(name), np.random.default_rng(0)
    low, high = model.layers[0][:2, :-1]
    values = dict(zip(model.names, rng.uniform(low, high, (2000, len(low))).T, strict=True))
    gains = [
        model.log_odds(values | {worse: values[worse] + 0.5}) - model.log_odds(values)
        for worse in module.CONTRADICTIONS
    ]
    assert np.max(gains) < 1e-3 and np.min(gains) < -0.05
    assert 0.99 < model.ceiling <= 0.9999


def test_shares_are_a_softmax_with_room_for_none():
    odds = np.array([3.0, 1.0, 0.5])
    np.testing.assert_allclose(shares(np.log(odds)), odds / (1 + odds.sum()))
    np.testing.assert_allclose(shares(np.array([900.0, 900.0])), [0.5, 0.5])


@pytest.mark.parametrize("stages", [CLOUDS, OBJECTS])
def test_a_pose_is_the_less_sure_the_better_its_wrong_rivals_score(stages, level_and_truth):
    def chance(*log_odds):
        return Ranking([Candidate(*level_and_truth, each, {}, 0) for each in log_odds], stages).chances[0]

    assert chance(-1, -12, -12) > 0.1 + chance(-1, -5, -5)  # by their own share, the rivals would take only 0.01
    assert chance(-1) == pytest.approx(chance(-1, -40))


def test_a_floor_judges_what_lies_beyond_its_scanned_part():
    rng = np.random.default_rng(0)
    floor = cloud_of(Scene.from_points(rectangle(rng, (-2, -2.5, 0), (4, 0, 0), (0, 5, 0)), viewpoints=[0, 0, 2]), 0.1)
    tile = cloud_of(Scene.from_points(rectangle(rng, (9, 0, 0), (1.5, 0, 0), (0, 1, 0))), 0.1)
    poses = [floor.T_voxels_from_scene @ shifted(0, 0, z) @ inverse(tile.T_voxels_from_scene) for z in (-1, 0, 1)]
    np.testing.assert_allclose(trespass(tile.bounds, floor.bounds, np.array(poses)), np.eye(3)[:2], atol=0.2)


def test_suppression_keeps_distinct_poses_and_remembers_them(level_and_truth):
    level, T = level_and_truth
    poses, suppression = np.array([shifted(x, 0, 0) @ T for x in (0, 1, 10, 11, 30)]), Suppression(level.samples)
    assert suppression.pick(poses, np.array([1, 2, 4, 3, 0]), 2).tolist() == [2, 1]
    assert suppression.pick(poses, np.array([9, 2, 4, 3, 0]), 5).tolist() == [0, 4]
    kept = distinct([Candidate(level, pose, odds, {}, 0) for pose, odds in zip(poses, [1, 2, 4, 3, 0], strict=True)], 4)
    assert [candidate.log_odds for candidate in kept] == [4, 2, 0]


@pytest.mark.parametrize(
    ("chances", "constraint", "deformation", "words"),
    [
        ([0.9, 0.05], 1, Deformation(1.0), None),
        ([0.7, 0.25], 1, Deformation(1.0), "repeats every 4 m"),
        ([0.3, 0.01], 1, Deformation(1.0), "overlap too little"),
        ([0.9, 0.0], -1, Deformation(1.0), "fit in many ways"),
        ([0.9, 0.0], 1, Deformation(0.8, stretched=True), "the source is 1.25 times larger"),
        ([0.9, 0.0], 1, Deformation(3.28, stretched=True), "looks like feet"),
        ([0.9, 0.0], 1, Deformation(1.0, mirrored=True), "mirror"),
        ([0.9, 0.0], 1, Deformation(1.0, bend_deg=20), "bent against the other by about 20"),
    ],
)
def test_each_rule_of_the_verdict(level_and_truth, chances, constraint, deformation, words):
    level, T = level_and_truth
    best, scene = Candidate(level, T, 0.0, {"constraint": np.array([constraint])}, 0), make_room(0)
    verdict = decide(
        scene, scene, [np.eye(4), shifted(4, 0, 0)], best, np.array(chances), deformation, np.empty((0, 4, 4)), 0.5
    )
    assert verdict.reason is None if words is None else words in verdict.reason


def test_trust_in_labels_fades_from_round_to_round(level_and_truth, monkeypatch):
    spreads = []

    def spy(*arguments):
        spreads.append(np.ptp(arguments[-1]))
        return vote(*arguments)

    monkeypatch.setattr("sgalign.aligner.clouds.propose.vote", spy)
    list(CLOUDS.propose(level_and_truth[0], 2.0, None))
    assert len(spreads) > 2 and (np.diff(spreads) < 0).all()


@pytest.mark.parametrize(("chance", "repeats", "looks"), [(0.4, 0, 1), (0.75, 0, 0), (0.75, 1, 1), (0.95, 1, 0)])
def test_a_closer_look_is_for_doubtful_poses_and_for_places_that_repeat(level_and_truth, chance, repeats, looks):
    level, T = level_and_truth
    model = Mock(ceiling=1.0, bar=lambda _: np.zeros(1), log_odds=lambda _: np.log([chance / (1 - chance)]))
    stages = replace(
        CLOUDS,
        models=lambda _: model,
        next_level=Mock(return_value=None),
        propose=lambda *_: iter([(T[None], np.ones(1))]),
        repeats=lambda _: np.eye(4)[None][:repeats],
    )
    (found,) = search(stages, None, None, [level], Settings())
    assert found.chances[0] == pytest.approx(chance) and stages.next_level.call_count == looks


@pytest.mark.parametrize("voxel_m", [None, 0.3])
def test_a_misfit_halves_the_patches_of_the_finish_unless_the_voxel_size_is_given(voxel_m, monkeypatch):
    room = make_room(0)
    level = next(CLOUDS.prepare(room, room, node_affinity(room, room, Settings()), NO_HINTS, Settings(voxel_m=0.3)))
    monkeypatch.setattr(levels, "exact_pose", exact := Mock(return_value=(np.eye(4), np.eye(7), 1.0)))
    CLOUDS.finish(level, np.eye(4), Settings(voxel_m=voxel_m))
    assert (exact.call_count > 1) == (voxel_m is None)


def test_hypotheses_are_distinct_ordered_and_survive_a_refusal():
    pair = make_pair(3, overlap=(0.3, 0.4))
    found = align(pair.src, pair.ref, settings=Settings(min_confidence=1))
    assert found.T_ref_from_src is None and "min_confidence" in found.reason
    best, *rivals = found.hypotheses
    assert rmse_m(best.T_ref_from_src, pair.T_ref_from_src, pair.src.points) < 0.05
    assert rivals and all(rmse_m(rival.T_ref_from_src, best.T_ref_from_src, pair.src.points) > 0.2 for rival in rivals)
    chances = [hypothesis.confidence for hypothesis in found.hypotheses]
    assert chances == sorted(chances, reverse=True) and found.confidence == chances[0] and sum(chances) < 1
    assert found.scale == pytest.approx(1, abs=0.01) and len(repr(found)) < 80
