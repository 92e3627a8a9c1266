from collections import Counter
from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sgalign import Alignment, InputError, Scene, Settings, mosaic
from sgalign.geometry.rigid import inverse, make_pose, moved, rmse_m
from sgalign.synthetic import (
    disguise,
    make_building,
    make_room,
    object_map,
    overlapping_views,
    partial_view,
    walk_views,
)
from sgalign.tasks.mosaic.joining import shortlists
from sgalign.tasks.mosaic.links import Setup


@cache
def room_views(seed, count=5):
    return tuple(overlapping_views(make_room(seed, points_per_m2=250), seed, count, overlap=(0.45, 0.9)))


def scenes_of(views):
    return [view.scene for view in views]


def errors_m(built, views, members):
    return [rmse_m(built.poses[i], views[members[0]].T_from(views[i]), views[i].scene.centres) for i in members]


def scripted(views, answer):
    """A method that gives `answer(src index, ref index, merged)`. A merged side begins with its anchor's points."""
    index_of = {view.scene.points[0].tobytes(): index for index, view in enumerate(views)}

    def method(src, ref):
        first, second = (index_of[scene.points[0].tobytes()] for scene in (src, ref))
        merged = len(src.points) + len(ref.points) > len(views[first].scene.points) + len(views[second].scene.points)
        T, confidence = answer(first, second, merged) or (None, 0.0)
        scores = np.zeros((len(src.ids), len(ref.ids)))
        return Alignment(src.ids, ref.ids, scores, (), T, None, confidence, "no" if T is None else None)

    return method


def test_shuffled_fragments_of_two_rooms_and_a_stranger_come_out_as_three_components():
    pool = [(seed, view) for seed in (1, 2) for view in room_views(seed)] + [(3, room_views(3)[0])]
    rooms, views = zip(*(pool[row] for row in np.random.default_rng(0).permutation(len(pool))), strict=True)
    built = mosaic(scenes_of(views))
    assert sorted(sorted(rooms[i] for i in members) for members in built.components) == [[1] * 5, [2] * 5, [3]]
    for members in built.components:
        assert np.array_equal(built.poses[members[0]], np.eye(4))
        assert max(errors_m(built, views, members)) < 0.03


def test_an_object_seen_many_times_is_one_node_that_remembers_its_sources():
    views, room = room_views(1), make_room(1, points_per_m2=250)
    built = mosaic(scenes_of(views))
    things, merged = built.objects[0], built.merged()
    sources = Counter(source for thing in things for source in thing.sources)
    assert sources == Counter((index, node) for index, view in enumerate(views) for node in view.scene.ids)
    true = {thing.id: {views[index].true_ids[node] for index, node in thing.sources} for thing in things}
    assert all(len(ids) == 1 for ids in true.values())
    assert len(things) <= len(set.union(*true.values())) + 2
    assert all(merged.labels[node] == room.labels[min(ids)] for node, ids in true.items())
    assert {(min(true[a]), min(true[b]), name) for a, b, name in merged.relations} <= set(room.relations)
    assert merged.relations and merged.attributes
    assert len(merged.points) == sum(len(view.scene.points) for view in views)
    assert np.allclose(Scene.from_points(merged.points, merged.instance_ids).centres, merged.centres)


def test_an_object_that_one_fragment_split_is_still_one_node():
    room = make_room(1, "bedroom", points_per_m2=250)
    bed = next(node for node, label in room.labels.items() if label == "bed")
    half = (room.instance_ids == bed) & (room.points[:, 0] > room.centres[room.index[bed], 0])
    split = Scene.from_points(room.points, np.where(half, 999, room.instance_ids), {**room.labels, 999: "bed"})
    built = mosaic([split, *(disguise(room, seed, 0.01).scene for seed in range(2))])
    (merged,) = (thing for thing in built.objects[0] if thing.label == "bed")
    assert {(0, bed), (0, 999)} < set(merged.sources) and len(merged.sources) == 4
    assert len(built.objects[0]) == len(room.ids)


def test_object_maps_and_a_cloud_merge_too():
    room = make_room(4)
    views = [disguise(object_map(room), seed, 0.03) for seed in range(3)]
    alone, mixed = mosaic(scenes_of(views)), mosaic([*scenes_of(views), room])
    assert alone.components == [[0, 1, 2]] and mixed.components == [[0, 1, 2, 3]]
    assert len(alone.merged().ids) == len(mixed.merged().ids) == len(room.ids)
    assert not alone.merged().has_points and mixed.merged().has_points


def test_map_coordinates_cost_no_accuracy():
    views = room_views(1)
    far = [make_pose(translation=np.array([4e5, 5e6, 100.0]) * (1 + index / 10)) for index in range(len(views))]
    built = mosaic([view.scene.transformed(T) for view, T in zip(views, far, strict=True)])
    assert len(built.components) == 1
    for view, T, pose in zip(views, far, built.poses, strict=True):
        assert rmse_m(inverse(far[0]) @ pose @ T, views[0].T_from(view), view.scene.points) < 0.03


def test_the_number_of_workers_changes_nothing():
    scenes = scenes_of(room_views(1) + room_views(2)[:2])
    alone, shared = mosaic(scenes, workers=1), mosaic(scenes, workers=2)
    assert alone.components == shared.components
    assert np.allclose(alone.poses, shared.poses, atol=1e-9)


def test_a_confident_link_between_two_rooms_does_not_join_them():
    views = room_views(1, 4) + room_views(2, 4)

    def answer(src, ref, merged):
        if src // 4 == ref // 4:
            return views[ref].T_from(views[src]), 0.9999
        return (np.eye(4), 0.999) if not merged else None

    built = mosaic(scenes_of(views), scripted(views, answer))
    assert built.components == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert built.rejected and all(link.src // 4 != link.ref // 4 for link in built.rejected)


def test_a_link_that_breaks_cycles_is_rejected():
    views = room_views(1, 4)

    def answer(src, ref, merged):
        slip = make_pose(translation=np.array([1.0, 0, 0]) * ({src, ref} == {1, 2} and not merged))
        return slip @ views[ref].T_from(views[src]), 0.999

    built = mosaic(scenes_of(views), scripted(views, answer))
    assert [{link.src, link.ref} for link in built.rejected] == [{1, 2}]
    assert max(errors_m(built, views, [0, 1, 2, 3])) < 1e-6


def test_even_the_most_confident_link_is_outvoted():
    views = room_views(1, 4)

    def answer(src, ref, merged):
        wrong = {src, ref} == {1, 2} and not merged
        return make_pose(translation=np.array([1.0, 0, 0]) * wrong) @ views[ref].T_from(
            views[src]
        ), 1 if wrong else 0.99

    built = mosaic(scenes_of(views), scripted(views, answer))
    assert [{link.src, link.ref} for link in built.rejected] == [{1, 2}]
    assert max(errors_m(built, views, [0, 1, 2, 3])) < 1e-6


def test_a_fragment_that_fits_no_single_other_is_placed_against_several():
    views = room_views(1, 4)

    def answer(src, ref, merged):
        return (views[ref].T_from(views[src]), 0.999) if merged or 3 not in (src, ref) else None

    built = mosaic(scenes_of(views), scripted(views, answer))
    assert built.components == [[0, 1, 2, 3]]
    assert max(errors_m(built, views, [0, 1, 2, 3])) < 1e-6


def test_a_long_loop_closes_with_less_error_than_chaining():
    views = walk_views(make_building(0, 12, loop=True, points_per_m2=40), 0)
    up = [view.T_view_from_scene[:3, 2] for view in views]

    def drifting(src, ref):
        """Each step forwards turns half a degree too far."""
        steps = (src - ref + len(views) // 2) % len(views) - len(views) // 2
        R, centre = Rotation.from_rotvec(np.radians(0.5) * steps * up[src]).as_matrix(), views[src].scene.points.mean(0)
        return views[ref].T_from(views[src]) @ make_pose(R, centre - R @ centre) if abs(steps) <= 2 else None

    asked = Counter()

    def answer(src, ref, merged):
        asked["pairs"] += 1
        return None if (T := drifting(src, ref)) is None else (T, 0.999)

    built = mosaic(scenes_of(views), scripted(views, answer))
    chain = [np.eye(4)]
    for index in range(1, len(views)):
        chain.append(chain[-1] @ drifting(index, index - 1))
    chained = [rmse_m(T, views[0].T_from(view), view.scene.centres) for T, view in zip(chain, views, strict=True)]
    assert len(built.components) == 1
    assert max(chained) > 1
    assert max(errors_m(built, views, built.components[0])) < max(chained) / 5
    assert asked["pairs"] < 5 * len(views)


def test_bare_clouds_are_shortlisted_by_their_geometry():
    rooms = [make_room(seed) for seed in range(6)]
    scenes = [Scene.from_points(partial_view(room, k, 0.6).scene.points) for room in rooms for k in range(2)]
    firsts = [ranked[0] for ranked in shortlists(scenes, Setup("geometric", Settings(), None, [])).values()]
    assert sum(first // 2 == index // 2 for index, first in enumerate(firsts)) >= 9


def test_one_scene_stands_alone_and_tiny_ones_do_no_harm():
    view = room_views(1)[0]
    assert mosaic([view.scene]).components == [[0]]
    built = mosaic([view.scene, Scene.from_points([[0, 0, 0]]), Scene.from_objects([0], [[1, 2, 3]])])
    assert built.components == [[0], [1], [2]]
    assert np.array_equal(moved(built.poses[0], view.scene.points), built.merged().points)
    assert [len(things) for things in built.objects] == [len(view.scene.ids), 0, 1]


@pytest.mark.parametrize("scenes", [[], ["room.ply"], None])
def test_anything_but_scenes_is_refused(scenes):
    with pytest.raises(InputError, match="Scene"):
        mosaic(scenes)
