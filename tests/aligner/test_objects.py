"""What the aligner promises for object maps."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from shapes import error_m, forest, objects_at, objects_where

from sgalign import Prior, Scene, Settings, align, load
from sgalign.geometry.rigid import inverse, make_pose, rotation_vectors, scaling
from sgalign.synthetic import disguise, make_room, object_map
from sgalign.synthetic.sites import SITE_KINDS, Design, make_site


def surveys(first, second, seed, noise_m, found=0.9):
    """The west of one site and the east of another, each in a frame of its own; and the pose, were the two one site."""
    rng = np.random.default_rng(seed)
    src, ref = (
        disguise(objects_where(site, (x < np.quantile(x, 0.7)) & (rng.random(len(x)) < found)), rng, noise_m)
        for site, x in ((first, first.centres[:, 0]), (second, -second.centres[:, 0]))
    )
    return src.scene, ref.scene, ref.T_from(src)


def two_surveys_of_a_wood(seed, count=120, noise_m=0.1):
    trees = forest(np.random.default_rng(seed), count)
    return surveys(trees, trees, seed, noise_m)


@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_the_centre_noise_follows_the_size_of_the_scene(factor):
    src, ref, T = two_surveys_of_a_wood(0)
    usual, found = align(src, ref), align(src.transformed(scaling(factor)), ref.transformed(scaling(factor)))
    assert error_m(usual, T, src) < 0.15
    assert found.resolution_m == pytest.approx(factor * usual.resolution_m)
    np.testing.assert_allclose(
        scaling(1 / factor) @ found.T_ref_from_src @ scaling(factor), usual.T_ref_from_src, atol=1e-4
    )


def test_a_given_centre_noise_is_obeyed():
    src, ref, T = two_surveys_of_a_wood(0, noise_m=0.2)
    found = align(src, ref, settings=Settings(centre_noise_m=0.6))
    assert found.resolution_m == pytest.approx(0.6)
    assert error_m(found, T, src) < 0.3
    assert align(src, ref, settings=Settings(centre_noise_m=0.005)).T_ref_from_src is None


def test_flat_maps_that_share_a_narrow_strip_lie_in_one_plane():
    errors_m = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        centres = rng.uniform((-60, -30, 0), (60, 30, 0.3), (300, 3))
        centres[:40, 0] /= 20
        poles, x = objects_at(centres, "pole"), centres[:, 0]
        src, ref = (disguise(objects_where(poles, side), rng, 0.1) for side in (x < 3, x > -3))
        errors_m.append(error_m(align(src.scene, ref.scene), ref.T_from(src), src.scene))
    assert np.median(errors_m) < 0.1  # the strip alone leaves the far ends several times as far off


@pytest.mark.parametrize("seed", [5, 6, 7, 11])
@pytest.mark.parametrize("oddities", [0, 3, 15])
def test_a_symmetric_room_is_a_toss_until_oddities_settle_it(seed, oddities):
    room = object_map(make_room(seed))
    half, names = room.centres - room.centres.min(axis=0) + 0.2, 2 * [room.labels[node] for node in room.ids]
    odd = np.random.default_rng(0).uniform((0, -4, 0), (4, 0, 2), (oddities, 3))
    labels = dict(enumerate(names + [f"statue {number}" for number in range(oddities)]))
    whole = Scene.from_objects(list(labels), np.vstack([half, half * (-1, -1, 1), odd]), labels)
    src, ref = (disguise(whole, view, 0.01) for view in (0, 1))
    found = align(src.scene, ref.scene)
    if oddities == 0:
        assert found.T_ref_from_src is None and found.confidence == found.hypotheses[1].confidence
    else:
        assert error_m(found, ref.T_from(src), src.scene) < 0.02 or (oddities == 3 and found.T_ref_from_src is None)


@pytest.mark.parametrize("kind", SITE_KINDS)
def test_a_site_is_told_from_its_other_bays_and_from_another_of_its_design(kind):
    for seed in range(2):
        design = Design(kind, seed, 200, 3.0, 0.07, 0.2)
        site, other = make_site(design, 10 + seed), make_site(design, 20 + seed)
        src, ref, T = surveys(site, site, seed, 0.04)
        assert error_m(align(src, ref), T, src) < 0.3
        assert align(*surveys(site, other, seed, 0.04)[:2]).T_ref_from_src is None


def test_five_car_parks_get_no_pose_among_them_and_the_reason_gives_the_step():
    parks = [make_site(Design("car park", 1, 120, 2.6, 0.06, 0.25), seed) for seed in range(5)]
    refusals = [align(disguise(a, 0, 0.05).scene, disguise(b, 1, 0.05).scene).reason for a, b in combinations(parks, 2)]
    assert all(refusals)
    assert sum("repeats every" in reason for reason in refusals) >= 5


def test_on_a_lattice_without_jitter_only_a_prior_or_a_known_object_gives_the_pose():
    orchard = objects_at(4.0 * np.indices((14, 8, 1)).reshape(3, -1).T, "tree")
    src, ref = (disguise(objects_where(orchard, abs(orchard.centres[:, 0] - x) < 20), x, 0.05) for x in (18, 34))
    T, names = ref.T_from(src), [{true: shown for shown, true in view.true_ids.items()} for view in (src, ref)]
    assert align(src.scene, ref.scene).T_ref_from_src is None
    prior = Prior(T @ make_pose(translation=np.array([0.3, -0.2, 0.1])), 0.3, 0.5)
    assert error_m(align(src.scene, ref.scene, prior=prior), T, src.scene) < 0.1
    known = [(names[0][node], names[1][node]) for node in (33, 46, 74)]
    assert error_m(align(src.scene, ref.scene, matches=known), T, src.scene) < 0.1


def test_boxes_tell_the_bays_of_a_lattice_apart():
    rng = np.random.default_rng(0)
    racks = objects_at(2.0 * np.indices((12, 6, 1)).reshape(3, -1).T, "pallet")
    racks = replace(racks, sizes=np.exp(rng.uniform(-1.5, 0.5, (72, 3))))
    views = [disguise(racks, seed, 0.03) for seed in range(2)]
    src, ref = (
        replace(v.scene, sizes=rng.permuted(v.scene.sizes, axis=1) * rng.normal(1, 0.03, (72, 3))) for v in views
    )
    assert error_m(align(src, ref), views[1].T_from(views[0]), src) < 0.05
    assert align(replace(src, sizes=None), ref).T_ref_from_src is None


def test_duplicates_and_false_or_missing_boxes_do_not_hide_a_room():
    room, rng = object_map(make_room(4)), np.random.default_rng(0)
    sizes = rng.uniform(0.3, 1.5, room.centres.shape)

    def detected(seed):
        rows = np.repeat(np.arange(len(room.ids)), rng.integers(1, 5, len(room.ids)))
        centres = np.vstack([room.centres[rows], rng.uniform(room.centres.min(0), room.centres.max(0), (12, 3))])
        rows = np.append(rows, rng.choice(rows, 12))
        boxes = sizes[rows] * rng.choice([1, 1, 1, 1, 0.4, 0, np.nan], (len(rows), 1))
        labels = {node: room.labels[room.ids[row]] for node, row in enumerate(rows)}
        return disguise(Scene.from_objects(range(len(rows)), centres, labels, sizes=boxes), seed, 0.03)

    src, ref = detected(1), detected(2)
    assert error_m(align(src.scene, ref.scene), ref.T_from(src), src.scene) < 0.05


@pytest.mark.parametrize("factor", [0.8, 1.2])
def test_another_scale_is_named_or_solved_for(factor):
    src, ref, T = two_surveys_of_a_wood(1)
    src, T = src.transformed(scaling(factor)), T @ scaling(1 / factor)
    refused = align(src, ref)
    assert "times larger" in refused.reason
    assert refused.scale == pytest.approx(1 / factor, rel=0.02)
    assert (
        error_m(align(src.transformed(scaling(7)), ref, scale="free"), T @ scaling(1 / 7), src.transformed(scaling(7)))
        < 0.2
    )


def test_a_flat_map_with_x_and_y_swapped_is_refused():
    centres = forest(np.random.default_rng(2), 100).centres * [1, 1, 0]
    noisy = centres + np.random.default_rng(0).normal(0, 0.05, centres.shape)
    assert "mirror image" in align(objects_at(noisy[:, [1, 0, 2]], "tree"), objects_at(centres, "tree")).reason
    assert align(objects_at(noisy, "tree"), objects_at(centres, "tree")).reason is None


def test_a_bent_map_is_refused():
    centres = np.random.default_rng(3).uniform([-100, -10, 0], [100, 10, 1], (300, 3))
    radius_m = 200 / np.radians(25)
    angles, radii = centres[:, 0] / radius_m, radius_m - centres[:, 1]
    bent = np.column_stack([radii * np.sin(angles), -radii * np.cos(angles), centres[:, 2]])
    assert "bent" in align(objects_at(bent, "tree"), objects_at(centres, "tree")).reason


@pytest.mark.parametrize("noise_m", [0.04, 0.2])
def test_the_information_matrix_follows_the_noise(noise_m):
    squared_sigmas = []
    for seed in range(12):
        src, ref, T = two_surveys_of_a_wood(seed, 80, noise_m)
        found = align(src, ref)
        gap = inverse(found.T_ref_from_src) @ T
        twist = np.append(rotation_vectors(gap[None, :3, :3]), gap[:3, 3])
        squared_sigmas.append(twist @ found.information @ twist)
    assert 1 < np.median(squared_sigmas) < 7  # chi-squared's median is 5.3, and real maps err by more than these


def test_real_car_park_strangers_are_refused(data):
    src, ref = (load(data / "cases" / "car-park-strangers" / f"{side}.csv") for side in ("src", "ref"))
    assert align(src, ref, up=(0, 0, 1)).T_ref_from_src is None
    assert align(src, ref).T_ref_from_src is None


def test_three_robots_maps_of_a_real_forest_close_their_loop(data):
    maps = [load(data / "formats" / "tables" / f"robot{robot}Map_forest.txt") for robot in range(3)]
    first, second, third = (align(maps[k], maps[(k + 1) % 3]) for k in range(3))
    assert error_m(first, inverse(third.T_ref_from_src @ second.T_ref_from_src), maps[0]) < 2
