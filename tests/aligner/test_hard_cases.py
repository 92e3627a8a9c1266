"""Kinds of input on which registration is known to go wrong. The answer is the right pose, or none and why."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapes import chair, error_m, forest, half_room, objects_at, objects_where, rectangle, scene_of

from sgalign import Scene, align
from sgalign.synthetic import disguise, make_building, make_pair, make_room, object_map, partial_view

FORMS = {
    "labelled": lambda scene: scene,
    "bare": lambda scene: Scene.from_points(scene.points),
    "objects": object_map,
}


def with_points(scene, points, ids=None):
    return Scene.from_points(points, scene.instance_ids if ids is None else ids, scene.labels)


def align_views(a, b, seed, form="labelled", noise_m=0.005):
    src, ref = disguise(a, seed, noise_m), disguise(b, seed + 1000, noise_m)
    found = align(FORMS[form](src.scene), FORMS[form](ref.scene))
    return found, error_m(found, ref.T_from(src), src.scene)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("factor", [100, 1000])
def test_other_units_are_named(form, factor):
    pair = make_pair(1)
    scaled, other = FORMS[form](with_points(pair.src, pair.src.points * factor)), FORMS[form](pair.ref)
    for found in (align(scaled, other), align(other, scaled)):
        assert found.T_ref_from_src is None
        assert ("millimetres" if factor == 1000 else "centimetres") in found.reason


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("factor", [0.001, 0.3048, 3.28, 10, 39.4])
def test_no_other_unit_gives_a_pose(form, factor):
    pair = make_pair(2)
    found = align(FORMS[form](with_points(pair.src, pair.src.points * factor)), FORMS[form](pair.ref))
    assert found.T_ref_from_src is None


@pytest.mark.parametrize(("count", "distance_m"), [(1, 1e3), (5, 1e7), (300, 5e3), (40, 40)])
@pytest.mark.parametrize("labelled", [False, True])
def test_stray_points_are_ignored(count, distance_m, labelled):
    pair = make_pair(1)
    strays = np.random.default_rng(0).normal(0, distance_m, (count, 3))
    ids = np.append(pair.src.instance_ids, np.full(count, pair.src.ids[0] * labelled))
    src = with_points(pair.src, np.vstack([pair.src.points, strays]), ids)
    assert error_m(align(src, pair.ref), pair.T_ref_from_src, pair.src) < 0.01


def test_a_stray_object_is_ignored():
    room = object_map(make_room(1))
    strayed = Scene.from_objects([*room.ids, 999], np.vstack([room.centres, [4e5, 0, 0]]), room.labels)
    view = disguise(room, 0, 0.03)
    assert error_m(align(strayed, view.scene), view.T_view_from_scene, room) < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_aligned_clouds_stay_aligned(seed):
    room, rng = make_room(seed), np.random.default_rng(seed)
    assert error_m(align(room, room), np.eye(4), room) < 1e-5
    half = rng.random(len(room.points)) < 0.5
    src, ref = (with_points(room, room.points[rows], room.instance_ids[rows]) for rows in (half, ~half))
    assert error_m(align(src, ref), np.eye(4), src) < 1e-3


@pytest.mark.parametrize("form", ["labelled", "bare"])
def test_a_small_scan_finds_its_place_in_a_building(form):
    building = make_building(0, 12).scene
    for seed in range(3):
        centre = building.centres[np.random.default_rng(seed).integers(len(building.ids))]
        view = disguise(building, seed, 0.01, seen=np.linalg.norm(building.points - centre, axis=1) < 2.5)
        found = align(FORMS[form](building), FORMS[form](view.scene))
        assert error_m(found, view.T_view_from_scene, building) < 0.1


@pytest.mark.parametrize("form", ["labelled", "bare"])
@pytest.mark.parametrize("noise_m", [0.0, 0.01, 0.03])
@pytest.mark.parametrize("walls", [0, 1, 2])
def test_planes_that_leave_a_direction_free_give_no_pose(walls, noise_m, form):
    rng = np.random.default_rng(0)

    def stretch(start_m):
        floor = [("floor", rectangle(rng, (start_m, 0, 0), (5, 0, 0), (0, 3, 0)))]
        return scene_of(
            floor + [("wall", rectangle(rng, (start_m, 3 * k, 0), (5, 0, 0), (0, 0, 2.5))) for k in range(walls)]
        )

    found, _ = align_views(stretch(0), stretch(2), walls, form, noise_m)
    assert found.T_ref_from_src is None


@pytest.mark.parametrize("form", ["labelled", "bare"])
@pytest.mark.parametrize("seed", range(3))
def test_a_bare_corner_gives_no_wrong_pose(seed, form):
    rng = np.random.default_rng(seed)

    def corner():
        x, y, z = np.diag(rng.uniform(2, 3, 3))
        return scene_of(
            [
                (label, rectangle(rng, (0, 0, 0), u, v))
                for label, u, v in (("floor", x, y), ("wall", x, z), ("wall", y, z))
            ]
        )

    _, error = align_views(corner(), corner(), seed, form)
    assert error < 0.1 or error == np.inf


def test_different_empty_rooms_seldom_get_a_pose():
    def empty_view(seed):
        room = make_room(seed)
        shell = np.isin(
            room.instance_ids, [i for i, name in room.labels.items() if name in ("floor", "wall", "ceiling")]
        )
        return partial_view(with_points(room, room.points[shell], room.instance_ids[shell]), seed).scene

    assert sum(align(empty_view(2 * k), empty_view(2 * k + 1)).reason is None for k in range(20)) <= 1


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(4))
def test_a_symmetric_room_gives_no_pose(seed, form):
    rng = np.random.default_rng(seed)

    def room():
        parts = [("floor", rectangle(rng, (-3, -2, 0), (6, 0, 0), (0, 4, 0)))]
        for turn in ([1, 1, 1], [-1, -1, 1]):
            parts += [(label, points * turn) for label, points in half_room(rng)]
        return scene_of(parts)

    found, _ = align_views(room(), room(), seed, form)
    assert found.T_ref_from_src is None
    assert "looks alike when turned by 180" in found.reason


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("first", "count"), [(3, 8), (2, 4), (5, 8), (1, 2)])
def test_rows_of_equal_chairs_give_no_wrong_pose(first, count, form):
    rng = np.random.default_rng(first)

    def hall(columns):
        floor = rectangle(rng, (columns[0] - 0.3, -0.3, 0), (len(columns), 0, 0), (0, 3.6, 0))
        return scene_of([("floor", floor)] + [("chair", chair(rng, x, 1.2 * y)) for x in columns for y in range(3)])

    _, error = align_views(hall(range(first, first + count)), hall(range(8)), first, form)
    assert error < 0.1 or error == np.inf


@pytest.mark.parametrize(("rows", "columns"), [(1, 30), (2, 20), (6, 6), (20, 20)])
def test_an_orchard_gives_no_pose(rows, columns):
    orchard = objects_at(4.0 * np.indices((columns + 4, rows, 1)).reshape(3, -1).T, "tree")
    x = orchard.centres[:, 0]
    found, _ = align_views(objects_where(orchard, x >= 16), objects_where(orchard, x < 4 * columns), 0, noise_m=0.05)
    assert found.T_ref_from_src is None


@pytest.mark.parametrize("seed", range(3))
def test_a_forest_aligns_with_itself_and_not_with_another(seed):
    rng = np.random.default_rng(seed)
    trees = forest(rng, 1200)
    x, found = trees.centres[:, 0] / trees.centres[:, 0].max(), rng.random((2, 1200)) < 0.9
    west, east = objects_where(trees, (x < 0.65) & found[0]), objects_where(trees, (x > 0.35) & found[1])
    assert align_views(west, east, seed, noise_m=0.1)[1] < 0.2
    for count in (150, 1000):
        assert align(forest(rng, count), forest(rng, count)).confidence < 0.1


def test_a_drifted_forest_is_one_answer_and_no_symmetry():
    trees = forest(np.random.default_rng(0), 600)
    x = trees.centres[:, :1] - trees.centres[:, 0].mean()
    bent = objects_at(trees.centres + x**2 * [0, 1e-3, 0], "tree")
    assert align_views(trees, bent, 0, noise_m=0.05)[1] < 2


@pytest.mark.parametrize("form", FORMS)
def test_a_mirror_image_gives_no_pose(form):
    for seed in range(6):
        pair = make_pair(seed, overlap=(0.6, 0.9))
        mirrored = pair.src.transformed(np.diag([1, -1, 1, 1]))
        assert align(FORMS[form](mirrored), FORMS[form](pair.ref)).T_ref_from_src is None


def test_two_parts_of_a_building_align():
    building = make_building(1, 10).scene
    x = building.points[:, 0] / building.points[:, 0].max()
    src, ref = disguise(building, 1, 0.01, seen=x < 0.65), disguise(building, 2, 0.01, seen=x > 0.4)
    assert error_m(align(src.scene, ref.scene), ref.T_from(src), src.scene) < 0.05


@pytest.mark.parametrize("count", [150, 500, 1500, 4000])
@pytest.mark.parametrize("form", ["labelled", "bare"])
def test_sparse_clouds_give_no_wrong_pose(count, form):
    for seed in range(4):
        views = [
            partial_view(make_room(room), seed + k, coverage=0.7) for k, room in enumerate((seed, seed, 50 + seed))
        ]
        src, ref, other = (
            FORMS[form](with_points(v.scene, v.scene.points[:count], v.scene.instance_ids[:count])) for v in views
        )
        error = error_m(align(src, ref), views[1].T_from(views[0]), src)
        assert error < 0.5 or error == np.inf  # the points themselves lie further apart than that
        assert align(src, other).T_ref_from_src is None


@given(
    st.integers(0, 2**32),
    st.sampled_from([1, 2, 3, 7, 60, 3000]),
    st.tuples(*[st.sampled_from([0, 1e-9, 1, 5, 1e4, 1e11])] * 3),
    st.sampled_from(sorted(FORMS)),
)
def test_any_shapeless_input_gets_an_orderly_refusal(seed, count, extent, form):
    rng = np.random.default_rng(seed)
    src, ref = (
        FORMS[form](Scene.from_points(rng.random((count, 3)) * extent, rng.integers(1, 9, count))) for _ in "ab"
    )
    found = align(src, ref)
    assert found.T_ref_from_src is None
    assert found.reason
    assert np.isfinite(found.scores).all()
