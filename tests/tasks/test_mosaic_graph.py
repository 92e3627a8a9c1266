"""Weak links, growth, hints, and the files that other tools read."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sgalign import Alignment, Hypothesis, InputError, Scene, align, load, mosaic
from sgalign.geometry.rigid import inverse, make_pose, rmse_m
from sgalign.synthetic import disguise, make_building, make_room, object_map, overlapping_views, walk_views
from sgalign.synthetic.sites import Design, make_site


@cache
def room_views():
    return tuple(overlapping_views(make_room(1, points_per_m2=250), 1, 5, overlap=(0.45, 0.9)))


def shifted(x_m):
    return make_pose(translation=np.array([x_m, 0, 0]))


def doubting(views, confidence, rival=0.0, slip=lambda src, ref: 0):
    """Finds each true pose but for a slip, with a rival. A merged side begins with its anchor's points."""
    index_of = {view.scene.points[0].tobytes(): index for index, view in enumerate(views)}

    def method(src, ref):
        first, second = (index_of[scene.points[0].tobytes()] for scene in (src, ref))
        T = shifted(slip(first, second)) @ views[second].T_from(views[first])
        found = Alignment(src.ids, ref.ids, np.zeros((len(src.ids), len(ref.ids))), confidence=confidence)
        found = replace(found, hypotheses=(Hypothesis(T, confidence), Hypothesis(shifted(4) @ T, rival)))
        return replace(found, T_ref_from_src=T) if confidence >= 0.5 else replace(found, reason="unlikely")

    return method


@pytest.mark.parametrize("confidence", [0.35, 0.55])
def test_weak_links_vouch_for_each_other_only_in_a_closed_loop_without_rivals(confidence):
    views = room_views()[:3]

    def components(**flaws):
        return len(mosaic([view.scene for view in views], doubting(views, confidence, **flaws)).components)

    assert components() == 1
    assert components(slip=lambda src, ref: 2 * ({src, ref} == {0, 1})) == 3
    assert components(rival=confidence / 3) == 3


def test_a_scene_whose_link_was_rejected_is_told_so():
    views = room_views()[:3]
    built = mosaic([view.scene for view in views], doubting(views, 0.55, rival=0.3))
    assert len(built.rejected) == 3 and all("0.55" in built.refusals[index].reason for index in range(3))


def test_three_real_indoor_maps_join_through_their_loop(data):
    scenes = [load(data / f"formats/tables/robot{number}Map_indoor.txt") for number in range(3)]
    assert mosaic(scenes).components == [[0, 1, 2]]


@pytest.mark.parametrize("kind", ["car park", "racks", "avenue"])
def test_five_different_sites_of_one_design_stay_apart(kind):
    sites = [disguise(make_site(Design(kind, 0, 90, 2.6, 0.05, 0.25), seed), seed).scene for seed in range(5)]
    assert len(mosaic(sites).components) == 5


def test_different_stretches_of_a_repeating_corridor_stay_apart():
    def stretch(seed):
        rng = np.random.default_rng(seed)

        def box(centre, size):
            """Points on its faces, 150 to the square metre."""
            areas = np.prod(size) / np.array(size)
            points = rng.uniform(-0.5, 0.5, (int(300 * areas.sum()), 3))
            points[np.arange(len(points)), rng.choice(3, len(points), p=areas / areas.sum())] = rng.choice(
                [-0.5, 0.5], len(points)
            )
            return centre + points * size

        hall = box((6, 0, 1.25), (12, 2.4, 2.5))
        pillars = [box((x, 1, 1.25), (0.4, 0.4, 2.5)) for x in np.arange(rng.uniform(0, 3), 12, 3)]
        things = [box((rng.uniform(0, 12), -0.9, 0.3), rng.uniform(0.3, 0.7, 3)) for _ in range(3)]
        return disguise(
            Scene.from_points(np.vstack([hall[np.abs(hall[:, 0] - 6) < 5.9], *pillars, *things])), rng, 0.005
        ).scene

    assert len(mosaic([stretch(seed) for seed in range(4)]).components) == 4


@pytest.mark.parametrize("factor", [0.04, 15])
def test_a_figure_and_a_street_are_joined_as_a_room_is(factor):
    views = room_views()
    built = mosaic([Scene.from_points(factor * v.scene.points, v.scene.instance_ids, v.scene.labels) for v in views])
    assert len(built.components) == 1
    assert len(built.objects[0]) <= len({true for view in views for true in view.true_ids.values()}) + 3
    for view, T in zip(views, built.poses, strict=True):
        assert rmse_m(make_pose(T[:3, :3], T[:3, 3] / factor), views[0].T_from(view), view.scene.points) < 0.03


def test_the_turntable_is_one_mosaic(data):
    assert len(mosaic([load(path) for path in sorted(data.glob("cases/turntable/views/*"))]).components) == 1


def test_one_more_scene_costs_only_its_own_pairs():
    views, asked = room_views(), []

    def noting(src, ref):
        asked.append({src.points[0].tobytes(), ref.points[0].tobytes()})
        return align(src, ref)

    earlier = mosaic([view.scene for view in views[:4]], noting)
    asked.clear()
    built = earlier.extended(views[4].scene)
    assert asked and all(views[4].scene.points[0].tobytes() in pair for pair in asked)
    assert (built.components, earlier.components) == ([[0, 1, 2, 3, 4]], [[0, 1, 2, 3]])
    assert rmse_m(built.poses[4], views[0].T_from(views[4]), views[4].scene.points) < 0.03
    assert len(built.extended(make_room(9, "bathroom", 100)).components) == 2
    with pytest.raises(InputError, match="odometry"):
        built.extended(views[0].scene, pose=np.eye(4))


def test_up_leaves_no_tilt():
    room, rng = object_map(make_room(4, points_per_m2=100)), np.random.default_rng(0)
    views = [disguise(room, rng, 0.05) for _ in range(4)]
    ups = np.array([view.T_view_from_scene[:3, 2] for view in views])
    built = mosaic([view.scene for view in views[:3]], up=ups[:3]).extended(views[3].scene, up=ups[3])
    assert len(built.components) == 1
    assert np.allclose([T[:3, :3] @ up for T, up in zip(built.poses, ups, strict=True)], ups[0], atol=1e-5)
    with pytest.raises(InputError, match="one for each"):
        mosaic([room] * 3, up=ups[:2])


def test_odometry_settles_a_row_of_equal_bays():
    bay = np.random.default_rng(0).uniform(0, (4, 3, 2), (8, 3))
    row = np.vstack([bay + np.array([4 * number, 0, 0]) for number in range(4)])
    scenes = [
        disguise(Scene.from_objects(range(32), row, {i: str(i % 8) for i in range(32)}), k, 0.01) for k in range(3)
    ]
    truth = [shifted(4 * number) @ inverse(view.T_view_from_scene) for number, view in enumerate(scenes)]
    odometry = [shifted(0.1 * number) @ T for number, T in enumerate(truth)]
    built = mosaic([view.scene for view in scenes], odometry=odometry)
    assert len(built.components) == 1
    assert rmse_m(built.poses[2], inverse(truth[0]) @ truth[2], scenes[2].scene.centres) < 0.05


@pytest.fixture(scope="module")
def ring():
    views = walk_views(make_building(0, 6, loop=True, points_per_m2=60), 0)
    return mosaic([disguise(object_map(view.scene), 0, 0.04).scene for view in views])


def test_each_pair_is_listed_once(ring):
    pairs = [link.pair for link in ring.links + ring.rejected]
    assert len(set(pairs)) == len(pairs) >= len(ring.scenes)
    assert max(len(repr(each)) for each in (ring, ring.links[0], ring.objects[0][0])) < 80


def test_gtsam_reads_the_graph_and_reaches_the_same_optimum(ring, tmp_path):
    gtsam = pytest.importorskip("gtsam")
    ring.save_graph(tmp_path / "graph.g2o")
    graph, start = gtsam.readG2o(str(tmp_path / "graph.g2o"), True)
    assert np.allclose(graph.at(0).noiseModel().information(), ring.links[0].information)
    for members in ring.components:
        graph.add(gtsam.NonlinearEqualityPose3(members[0], start.atPose3(members[0])))
        for key in members[1:]:
            start.update(key, start.atPose3(key).retract(np.random.default_rng(key).normal(0, 0.02, 6)))
    optimum = gtsam.LevenbergMarquardtOptimizer(graph, start).optimize()
    assert graph.error(optimum) > 1  # the links do disagree, so their weights matter
    for key, (T, scene) in enumerate(zip(ring.poses, ring.scenes, strict=True)):
        assert rmse_m(optimum.atPose3(key).matrix(), T, scene.centres) < 0.003


def test_poses_are_written_as_a_trajectory_and_other_suffixes_refused(ring, tmp_path):
    ring.save_graph(tmp_path / "poses.tum")
    rows = np.loadtxt(tmp_path / "poses.tum")
    assert np.allclose([make_pose(Rotation.from_quat(row[4:]).as_matrix(), row[1:4]) for row in rows], ring.poses)
    with pytest.raises(InputError, match="g2o"):
        ring.save_graph(tmp_path / "graph.txt")
