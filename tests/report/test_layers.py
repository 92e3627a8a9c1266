from dataclasses import replace

import numpy as np
import pytest
from report.by_hand import data_of, drawn_points, truth
from scipy.spatial import KDTree

from sgalign import Alignment, Match, Scene, load
from sgalign.geometry.rigid import inverse, make_pose, moved, random_pose, scaling
from sgalign.report import alignment_page, tables, viewer
from sgalign.report.layers import make_layers
from sgalign.report.names import shortened
from sgalign.report.placement import side_by_side, upright
from sgalign.synthetic import make_room, object_map

AFTER = 2


def layers_of(*scenes, **options):
    return make_layers(scenes, ["name"] * len(scenes), ["#000000"] * len(scenes), **options)


def tilt_deg(scene, T):
    """How far from upright a z-up scene is shown after it was moved by T."""
    shown = upright(layers_of(scene.transformed(T)), {0: np.eye(4)})[0]
    assert np.linalg.det(shown[:3, :3]) == pytest.approx(1)
    return np.degrees(np.arccos(np.clip((shown @ T)[2, 2], -1, 1)))


@pytest.mark.parametrize("seed", range(5))
def test_a_room_in_any_frame_is_shown_upright(seed):
    room, T = make_room(seed), random_pose(np.random.default_rng(seed))
    assert tilt_deg(room, T) < 1
    assert tilt_deg(Scene.from_points(room.points), T) < 3
    assert tilt_deg(object_map(room), np.eye(4)) < 1


def test_a_real_scan_is_shown_upright(data):
    scan = load(next((data / "3rscan").rglob("7272e161*")))
    assert tilt_deg(scan, random_pose(np.random.default_rng(0))) < 3


def test_scenes_side_by_side_do_not_overlap():
    several = layers_of(*(make_room(seed, points_per_m2=30) for seed in range(7)))
    apart = side_by_side(several, {i: np.eye(4) for i in range(7)})
    plans = [moved(T, several[i].bulk)[:, :2] for i, T in apart.items()]
    for i, first in enumerate(plans):
        for second in plans[:i]:
            assert (first.min(0) > second.max(0)).any() or (second.min(0) > first.max(0)).any()


def test_thinning_keeps_small_scenes_whole_and_the_sum_in_budget():
    rng = np.random.default_rng(0)
    thinned = layers_of(*(Scene.from_points(rng.random((count, 3))) for count in (5000, 100, 700)), max_points=1000)
    assert [len(set(layer.rows)) for layer in thinned] == [450, 100, 450]


def test_the_largest_pair_stays_under_ten_megabytes():
    rng = np.random.default_rng(0)
    big = Scene.from_points(rng.random((400_000, 3)), rng.integers(1, 5001, 400_000))
    assert len(alignment_page(big, big, truth(big, big, np.eye(4))).encode()) < 10e6


def test_map_coordinates_coincide_to_a_tenth_of_a_millimetre_once_aligned():
    T = make_pose(translation=np.array([4.5e5, 5.4e6, 300.0])) @ random_pose(np.random.default_rng(1))
    room = make_room(0, points_per_m2=50)
    far = room.transformed(T)
    data = data_of(alignment_page(far, room, truth(far, room, inverse(T))))
    gaps_m, _ = KDTree(drawn_points(data, AFTER, 0)).query(drawn_points(data, AFTER, 1))
    assert gaps_m.max() < 1e-4
    assert "m apart" in data["views"][1]["caption"]


def test_stray_points_are_not_framed():
    room = make_room(0, points_per_m2=10)
    (layer,) = layers_of(Scene.from_points([*room.points, [9e3, 0, 0], [0, -5e4, 2e3]]))
    assert layer.to_json([])["radius"] < 10


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [1, 2, 4, 300])
@pytest.mark.parametrize("spread", [(0, 0, 0), (1, 0, 0), (1, 1, 0)])
def test_degenerate_scenes_give_finite_views(count, spread):
    places = np.random.default_rng(0).random((count, 3)) * spread
    cloud = Scene.from_points(places, np.ones(count, int), {1: "floor"})
    objects = Scene.from_objects(range(1, count + 1), places, {1: "floor"})
    for src, ref in ((cloud, cloud), (cloud, objects), (objects, objects)):
        views = data_of(alignment_page(src, ref, truth(src, ref, np.eye(4))))["views"]
        assert np.isfinite([placed["pose"] for view in views for placed in view["placed"]]).all()


def test_the_same_input_gives_the_same_page_even_under_an_undecodable_name():
    room = make_room(0, points_per_m2=20)
    first, second = (alignment_page(room, room, truth(room, room), ("caf\udce9.ply", "b")) for _ in range(2))
    assert first.encode() == second.encode()


def test_a_pose_that_is_more_likely_wrong_is_not_called_aligned():
    room = make_room(0, points_per_m2=5)
    assert ">Unverified pose<" in alignment_page(room, room, truth(room, room, np.eye(4), confidence=0.0))


def test_names_lose_only_the_folders_that_they_share():
    room = make_room(0, points_per_m2=5)
    names = ["/maps/scene_1/data.npy", "/maps/scene_2/data.npy"]
    shown = [layer.name for layer in make_layers([room, room], names, ["#000000"] * 2)]
    assert shown == ["scene_1/data.npy", "scene_2/data.npy"]


@pytest.mark.parametrize(
    "names",
    [
        [f"a-long-shared-beginning-of-a-name-{number:03}-and-a-long-shared-end.ply" for number in (1, 2, 10)],
        ["0ad2d3a3-79e2-2212-9a51-9094be707ec2", "0ad2d3a5-79e2-2212-9a51-9094be707ec2"],
        [f"{run}/the-same-long-stretch-in-between/{scan}" for run in ("left", "right") for scan in ("one", "two")],
        ["f" * 40 + digit + "f" * 40 for digit in "12"],
    ],
)
def test_long_names_keep_what_tells_them_apart(names):
    short = shortened(names)
    assert len(set(short)) == len(names)
    assert max(map(len, short)) <= 25


@pytest.mark.parametrize("labelled", [True, False])
def test_strays_under_the_floor_do_not_set_the_ground(labelled):
    room = make_room(0, points_per_m2=50)
    strays = room.points[::33] * [1, 1, -0.7] - [0, 0, 0.3]  # a mirror image in a wet floor
    ids = np.concatenate([room.instance_ids, np.zeros(len(strays), int)]) if labelled else None
    scene = Scene.from_points([*room.points, *strays], ids, room.labels if labelled else None)
    shown = moved(upright(layers_of(scene), {0: np.eye(4)})[0], room.points)
    assert np.quantile(shown[:, 2], 0.02) == pytest.approx(0, abs=0.03)


@pytest.mark.parametrize("factor", [0.002, 500])
def test_a_scene_of_another_size_is_placed_alike(factor):
    room = make_room(0, points_per_m2=20).transformed(random_pose(np.random.default_rng(0)))
    resized = Scene.from_points(room.points * factor, room.instance_ids, room.labels)
    usual, other = (data_of(alignment_page(scene, scene, truth(scene, scene, np.eye(4)))) for scene in (room, resized))
    for view in range(3):
        np.testing.assert_allclose(drawn_points(other, view, 1) / factor, drawn_points(usual, view, 1), atol=1e-3)


def test_a_similarity_is_shown_at_the_references_size_and_its_scale_is_given():
    room = make_room(0, points_per_m2=20)
    small = Scene.from_points(room.points / 50)
    page = alignment_page(small, room, truth(small, room, scaling(50), matches={}))
    assert KDTree(drawn_points(data_of(page), AFTER, 0)).query(drawn_points(data_of(page), AFTER, 1))[0].max() < 1e-4
    assert "is scaled by 50," in page


def test_a_large_map_lists_some_objects_draws_all_and_builds_no_scores(monkeypatch):
    for module in (tables, viewer):
        monkeypatch.setattr(module, "MAX_ROWS", 50)
    city = Scene.from_objects(range(2000), np.random.default_rng(0).random((2000, 3)) * [900, 900, 5])
    refused = Alignment(city.ids, city.ids, None)
    assert "Only the first 50 are listed" in alignment_page(city, city, refused)
    data = data_of(alignment_page(city, city, replace(refused, matches=(Match(1999, 1998, 1.0),))))
    assert [layer["ids"][-2:] for layer in data["layers"]] == [["49", "1999"], ["49", "1998"]]
    assert len(drawn_points(data, 0, 0)) == 2000 - 51
