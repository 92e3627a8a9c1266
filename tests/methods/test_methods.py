import numpy as np
import pytest

from sgalign import Alignment, InputError, Match, Scene, align
from sgalign.geometry.consensus import consensus_pose
from sgalign.geometry.descriptors import similarities, spin_images
from sgalign.geometry.rigid import moved, random_pose, rmse_m
from sgalign.methods import load_method, method_names, plugins
from sgalign.methods.registration import pose_from_ranking
from sgalign.settings import Settings
from sgalign.synthetic import disguise, make_pair, make_room, object_map

PAIR = make_pair(0, overlap=(0.5, 0.9))


def error_m(found, pair=PAIR):
    return rmse_m(found.T_ref_from_src, pair.T_ref_from_src, pair.src.points)


def half_right(src, ref):
    """Random scores, but for every second true match."""
    scores = np.random.default_rng(0).random((len(src.ids), len(ref.ids)))
    for node, partner in list(PAIR.matches.items())[::2]:
        scores[src.index[node], ref.index[partner]] = 2
    return scores


def test_descriptors_ignore_the_frame_and_the_sign_of_normals():
    rng = np.random.default_rng(0)
    points, normals, rows = rng.random((400, 3)), rng.normal(size=(400, 3)), np.arange(20)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    T, signs = random_pose(rng), rng.choice([-1, 1], (400, 1))
    before = spin_images(points, normals, rows, 0.4)
    alike = similarities(before, spin_images(moved(T, points), signs * normals @ T[:3, :3].T, rows, 0.4))
    assert np.diag(alike) == pytest.approx(1, abs=1e-4)
    assert alike.argmax(axis=1).tolist() == rows.tolist()


def test_consensus_survives_95_percent_of_outliers_at_map_coordinates():
    rng = np.random.default_rng(0)
    src, ref, T = rng.uniform(0, 5, (1000, 3)) + 4e6, rng.uniform(0, 5, (1000, 3)), random_pose(rng)
    ref = moved(T, ref + 4e6)
    ref[::20] = moved(T, src[::20]) + rng.normal(0, 0.01, (50, 3))
    assert rmse_m(consensus_pose(src, ref, 0.08), T, src) < 0.02
    assert consensus_pose(src[:2], ref[:2], 0.08) is None


def test_a_mediocre_ranking_is_enough_to_register():
    found = align(PAIR.src, PAIR.ref, half_right)
    assert error_m(found) < 0.05
    assert found.confidence > 0.5 and found.information.shape == (6, 6)
    assert np.array_equal(found.scores, half_right(PAIR.src, PAIR.ref))
    assert found.correspondences.shape[1:] == (2, 3)


def test_a_ranking_of_unrelated_rooms_gets_no_pose():
    for seed in (1, 2, 3):
        found = align(PAIR.src, make_pair(seed).ref, "label")
        assert found.T_ref_from_src is None and found.reason


@pytest.mark.parametrize("simplify", [lambda scene: scene, object_map])
def test_a_ranking_gets_no_pose_in_a_symmetric_room(simplify):
    room = make_room(6)
    points = room.points - room.points.mean(axis=0)
    half, ids = points[points[:, 0] > 0], room.instance_ids[points[:, 0] > 0]
    labels = room.labels | {node + 1000: label for node, label in room.labels.items()}
    twin = simplify(Scene.from_points(np.vstack([half, half * (-1, -1, 1)]), np.append(ids, ids + 1000), labels))
    assert align(disguise(twin, 0, 0.01).scene, disguise(twin, 1, 0.01).scene, "label").T_ref_from_src is None


def test_object_maps_register_from_their_centres():
    room = object_map(make_room(4))
    view = disguise(room, 0, noise_m=0.02)
    found = align(room, view.scene, "label")
    assert rmse_m(found.T_ref_from_src, view.T_view_from_scene, room.centres) < 0.1


def test_the_extractor_can_be_replaced_and_gets_the_top_k():
    asked = []

    def exact(src, ref, matches):
        asked.extend(matches)
        return np.stack([src.points[:50], moved(PAIR.T_ref_from_src, src.points[:50])], axis=1)

    ranked = Alignment(PAIR.src.ids, PAIR.ref.ids, half_right(PAIR.src, PAIR.ref))
    assert error_m(pose_from_ranking(ranked, PAIR.src, PAIR.ref, Settings(top_k=3), exact)) < 1e-9
    assert len(asked) == 3 * len(PAIR.src.ids)


@pytest.mark.parametrize("method", ["label", "position", "random", "label-box"])
def test_the_controls_take_a_cloud_without_objects(method):
    bare = Scene.from_points(PAIR.src.points)
    assert align(bare, PAIR.ref, method).scores.shape == (0, len(PAIR.ref.ids))
    assert align(PAIR.ref, bare, method).matches == ()


@pytest.mark.parametrize(("method", "module"), [("open3d", "open3d"), ("kiss", "kiss_matcher")])
def test_the_baselines_register_a_room_and_refuse_object_maps(method, module):
    pytest.importorskip(module, exc_type=ImportError)
    room = make_room(1).transformed(random_pose(np.random.default_rng(0), reach_m=1e6))
    view = disguise(room, 0, noise_m=0.005)
    found = align(room, view.scene, method)
    assert rmse_m(found.T_ref_from_src, view.T_view_from_scene, room.points) < 0.05
    assert all(view.true_ids[match.ref_id] == match.src_id for match in found.matches)
    assert "needs points" in align(object_map(room), room, method).reason


@pytest.mark.parametrize(("method", "module"), [("open3d", "open3d"), ("kiss", "kiss_matcher")])
def test_the_baselines_obey_the_voxel_size_and_withhold_a_pose_below_the_threshold(method, module):
    pytest.importorskip(module, exc_type=ImportError)
    room = Scene.from_points(20 * make_room(1).points)
    view = disguise(room, 0)
    found = align(room, view.scene, method, settings=Settings(voxel_m=3.0, min_confidence=1))
    assert found.T_ref_from_src is None and "inliers" in found.reason and 0.5 < found.confidence < 1
    assert rmse_m(found.hypotheses[0].T_ref_from_src, view.T_view_from_scene, room.points) < 1
    assert align(room, view.scene, method, settings=Settings(voxel_m=30.0)).confidence < 0.5


def test_box_shapes_tell_apart_what_labels_alone_do_not():
    room = make_room(2)
    view = disguise(room, 0, noise_m=0.005)

    def right(method):
        return sum(
            view.true_ids[match.ref_id] == match.src_id for match in load_method(method)(room, view.scene).matches
        )

    assert right("label-box") > right("label") + 5 > right("random") + 5


def test_a_users_method_comes_from_a_module_a_file_or_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "plugged.py").write_text("from sgalign.methods.controls import position as go\n")
    (tmp_path / "plugged-1.dist-info").mkdir()
    (tmp_path / "plugged-1.dist-info/METADATA").write_text("Name: plugged\nVersion: 1\n")
    (tmp_path / "plugged-1.dist-info/entry_points.txt").write_text("[sgalign.methods]\nmine = plugged:go\n")
    monkeypatch.syspath_prepend(tmp_path)
    plugins.installed_methods.cache_clear()
    try:
        assert "mine" in method_names()
        for name in ("plugged:go", f"{tmp_path}/plugged.py:go", "mine"):
            assert np.array_equal(align(PAIR.src, PAIR.ref, name).T_ref_from_src, np.eye(4))
    finally:
        plugins.installed_methods.cache_clear()


def test_an_answer_in_its_own_order_is_put_in_the_scenes():
    src_id, ref_ids = PAIR.src.ids[2], PAIR.ref.ids[1::-1]
    found = align(PAIR.src, PAIR.ref, lambda *_: Alignment((src_id,), ref_ids, [[5, 7]], reason="no pose"))
    assert found.scores[2, :2].tolist() == [7, 5]
    assert np.isfinite(found.scores).sum() == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "magic"}, "one of geometric, "),
        ({"method": "nonesuch:go"}, "No module named"),
        ({"method": "math:pi"}, "not a function"),
        ({"method": "label", "up": (0, 0, 1)}, "only the method geometric"),
        ({"method": "label", "weights": "model"}, "no weights"),
        ({"method": lambda *_: np.eye(4)}, "scores must have shape"),
        ({"method": lambda *_: {}}, "not a dict"),
        ({"method": lambda *_: Alignment((), (), [], matches=[(1, 2)])}, "sgalign.Match"),
        ({"method": lambda a, b: Alignment((), (), [], [Match(a.ids[0], b.ids[0], np.nan)])}, "must be finite"),
    ],
)
def test_what_cannot_work_says_why(options, cause):
    with pytest.raises(InputError, match=cause):
        align(PAIR.src, PAIR.ref, **options)
