"""Clouds that tempt a wrong pose: places that repeat, and maps that no rigid pose fits."""

import numpy as np
import pytest
from shapes import error_m

from sgalign import Prior, Scene, Settings, align
from sgalign.aligner.clouds.prepared import cloud_of
from sgalign.aligner.clouds.repeats import repeats_of
from sgalign.geometry.rigid import make_pose, scaling
from sgalign.synthetic import disguise, make_pair, make_room, sensors
from sgalign.synthetic.solids import Form, Place

BAY_M = 4.0


def arcade(seed, crates):
    """Equal arches and benches along a hall, with crates here and there."""
    place, rng = Place(), np.random.default_rng(seed)
    place.add("floor", Form.BOX, (30, 0, -0.1), (80, 8, 0.2))
    for y in (-2.1, 2.1):
        place.add("wall", Form.BOX, (30, y, 1.5), (80, 0.2, 3))
    for x in np.arange(-8, 70, BAY_M):
        place.add("column", Form.CYLINDER, (x, 1.7, 1.5), (0.6, 0.6, 3))
        place.add("bench", Form.BOX, (x + 1, -1.7, 0.3), (1.6, 0.6, 0.6))
    for x in rng.uniform(0, 60, crates):
        place.add(
            "crate", Form.BOX, (x, rng.uniform(-1.2, 1.2), 0.3), rng.uniform(0.4, 0.9, 3), (0, 0, rng.uniform(0, 3))
        )
    return place


def walked(place, first_m, seed):
    rng = np.random.default_rng(seed)
    stops = np.linspace((first_m, 0, 1.5), (first_m + 9, 0, 1.5), 5)
    scan = place.scan(stops, sensors.all_round(40_000, rng).reshape(5, -1, 3), 5, rng)
    return disguise(Scene.from_points(scan.points), rng, 0.01)


def test_self_alignment_finds_the_bay_and_singles_out_the_crates():
    rng, place = np.random.default_rng(0), arcade(0, 20)
    scan = place.scan(np.linspace((20, 0, 1.5), (29, 0, 1.5), 5), sensors.all_round(10_000, rng), 5, rng)
    cloud = cloud_of(scan, 0.16)
    found = repeats_of(cloud)
    assert np.abs(np.linalg.norm(found.poses[:, :3, 3], axis=1) * 0.16 - BAY_M).min() < 0.05
    crate = np.array([scan.labels[node] == "crate" for node in scan.ids])[cloud.surface.nodes]
    assert (found.novelty[crate].mean(axis=0) > 10 * found.novelty[~crate].mean(axis=0)).all()


@pytest.mark.parametrize("seed", range(4))
def test_oddities_fix_the_pose_where_another_bay_overlaps_more(seed):
    place = arcade(seed, 30)
    src, ref = walked(place, 20, 1), walked(place, 26.5, 2)
    assert error_m(align(src.scene, ref.scene), ref.T_from(src), src.scene) < 0.05


@pytest.mark.parametrize("seed", range(4))
def test_parts_that_share_nothing_get_no_pose(seed):
    place = arcade(seed, 30)
    assert align(walked(place, 5, 1).scene, walked(place, 41, 2).scene).T_ref_from_src is None


def test_without_oddities_the_repeat_is_named_and_a_prior_settles_it():
    place = arcade(0, 0)
    src, ref = walked(place, 20, 1), walked(place, 26.5, 2)
    found = align(src.scene, ref.scene)
    assert found.T_ref_from_src is None and "repeats every 4 m" in found.reason and "prior" in found.reason
    guess = ref.T_from(src) @ make_pose(translation=np.array([0.3, -0.2, 0.3]))
    assert error_m(align(src.scene, ref.scene, prior=Prior(guess, 0.3, 0.3)), ref.T_from(src), src.scene) < 0.05
    assert align(src.scene, ref.scene, initial=guess).T_ref_from_src is None


@pytest.mark.parametrize("factor", [0.8, 0.94, 1.05, 1.25])
def test_another_scale_is_refused_and_measured(factor):
    room = make_room(1)
    src, ref = (disguise(room, seed, 0.01, kept_share=0.6).scene for seed in (1, 2))
    found = align(src.transformed(scaling(factor)), ref, settings=Settings(min_confidence=0.01))
    assert found.T_ref_from_src is None and found.confidence == 0
    assert found.scale == pytest.approx(1 / factor, rel=0.005)
    assert (
        f"the {'source' if factor > 1 else 'reference'} is {max(factor, 1 / factor):.2f} times larger" in found.reason
    )


def test_a_scale_too_slight_to_matter_is_measured_and_let_pass():
    pair = make_pair(3)
    found = align(pair.src.transformed(scaling(1.015)), pair.ref)
    assert found.reason is None and found.scale == pytest.approx(1 / 1.015, abs=0.004)


def test_feet_are_named():
    pair = make_pair(3)
    assert "feet" in align(pair.src.transformed(scaling(1 / 0.3048)), pair.ref).reason


@pytest.mark.parametrize("seed", range(3))
def test_a_mirror_image_is_named(seed):
    pair = make_pair(seed, overlap=(0.6, 0.9))
    assert "mirror" in align(pair.src.transformed(np.diag([1, -1, 1, 1])), pair.ref).reason


def bent_and_straight(seed, bend_deg):
    room = make_room(seed)
    x, y, z = (room.points - room.points.mean(axis=0)).T
    radius_m = np.ptp(x) / np.radians(bend_deg)
    bent = np.column_stack([(radius_m - y) * np.sin(x / radius_m), radius_m - (radius_m - y) * np.cos(x / radius_m), z])
    return Scene.from_points(bent[::2]), Scene.from_points(room.points[1::2])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("bend_deg", [2, 25])
def test_a_bent_room_is_refused_and_slight_drift_is_not(seed, bend_deg):
    found = align(*bent_and_straight(seed, bend_deg))
    assert (found.reason is None) == (bend_deg < 5)
    assert bend_deg < 5 or seed != 3 or "bent" in found.reason  # the others fit too badly to be told from strangers


@pytest.mark.parametrize(("seed", "bend_deg"), [(3, 28), (4, 20)])
def test_coarse_voxels_do_not_hide_a_bend(seed, bend_deg):
    assert "bent" in align(*bent_and_straight(seed, bend_deg), settings=Settings(voxel_m=0.32)).reason
