import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from sgalign import InputError, Scene, SgalignError, align, save
from sgalign.geometry.rigid import make_pose, rmse_m
from sgalign.learned import load_affinity, load_method
from sgalign.synthetic import disguise, make_pair, object_map


def share_right(method, pairs):
    rankings = [(method(pair.src, pair.ref).ranking(), pair.matches) for pair in pairs]
    return np.mean([ranking[src][0] == ref for ranking, truth in rankings for src, ref in truth.items()])


@pytest.mark.parametrize("model", ["sgaligner", "eva"])
def test_matches_objects_of_unseen_rooms_across_frames(trained, unseen, model):
    assert share_right(load_method(model, trained(model)), unseen) > 0.7


@pytest.mark.parametrize("model", ["sgaligner", "eva"])
def test_moving_renumbering_and_reordering_change_no_score(trained, unseen, model):
    method, src, ref = load_method(model, trained(model)), unseen[0].src, unseen[0].ref
    view = disguise(src, 1)
    elsewhere = view.scene.transformed(make_pose(translation=np.array([4e5, 5e6, 0])))
    rows = [src.index[view.true_ids[node]] for node in elsewhere.ids]
    np.testing.assert_allclose(method(elsewhere, ref).scores, method(src, ref).scores[rows], atol=2e-3)


def test_the_published_model_reads_the_frame_but_not_a_shift_of_both(trained, unseen):
    method, src, ref = load_method("sgaligner", trained(preset="published")), unseen[0].src, unseen[0].ref
    shift = make_pose(translation=np.array([4e5, 5e6, 0]))
    scores = method(src, ref).scores
    np.testing.assert_allclose(method(src.transformed(shift), ref.transformed(shift)).scores, scores, atol=1e-4)
    assert abs(method(src, ref.transformed(make_pose(translation=np.full(3, 5.0)))).scores - scores).max() > 0.01


def test_swapping_the_scenes_swaps_scores_and_matches(trained, unseen):
    method, src, ref = load_method("sgaligner", trained()), unseen[1].src, unseen[1].ref
    there, back = method(src, ref), method(ref, src)
    np.testing.assert_allclose(there.scores, back.scores.T, atol=1e-6)
    assert {(m.src_id, m.ref_id) for m in there.matches} == {(m.ref_id, m.src_id) for m in back.matches} != set()
    assert all(0 < match.confidence <= 1 for match in there.matches)


def test_stray_points_change_nothing(trained, unseen):
    method, src, ref = load_method("sgaligner", trained()), unseen[0].src, unseen[0].ref
    points = np.vstack([src.points, [[3e3, 0, 0], [0, -1e9, 0]]])
    strayed = Scene.from_points(points, [*src.instance_ids, src.ids[0], 0], src.labels, src.relations, src.attributes)
    np.testing.assert_allclose(method(strayed, ref).scores, method(src, ref).scores, atol=1e-4)


def reworded(scene):
    return replace(
        scene,
        labels={node: f"new {label}" for node, label in scene.labels.items()},
        attributes={node: tuple(f"new {word}" for word in words) for node, words in scene.attributes.items()},
        relations=tuple((s, o, f"new {predicate}") for s, o, predicate in scene.relations),
    )


def test_words_that_training_never_saw_still_help(trained, unseen):
    def changed(change):
        return [replace(pair, src=change(pair.src), ref=change(pair.ref)) for pair in unseen]

    method = load_method("sgaligner", trained())
    wordless = share_right(method, changed(lambda scene: replace(scene, labels={}, attributes={}, relations=())))
    assert share_right(method, changed(reworded)) > max(0.8, wordless) and wordless > 0.4


@pytest.mark.parametrize("model", ["sgaligner", "eva"])
@pytest.mark.parametrize("preset", ["invariant", "published"])
def test_bare_scenes_get_finite_scores(trained, unseen, model, preset):
    method, room = load_method(model, trained(model, preset)), unseen[0].ref
    for scene in (Scene.from_points([[0, 0, 0]], [4]), object_map(room), reworded(room)):
        scores = method(scene, room).scores
        assert scores.shape == (len(scene.ids), len(room.ids)) and np.isfinite(scores).all()
    assert "needs objects" in method(Scene.from_points(room.points), room).reason


def test_a_map_without_points_matches_its_own_cloud(trained, unseen):
    room = unseen[0].ref
    scores = load_method("sgaligner", trained())(object_map(room), room).scores
    assert np.array_equal(scores.argmax(axis=1), np.arange(len(room.ids)))


def test_align_registers_from_the_matches(trained, cli, tmp_path):
    pair = make_pair(200, overlap=(0.6, 0.9))
    found = align(pair.src, pair.ref, "sgaligner", weights=trained())
    assert rmse_m(found.T_ref_from_src, pair.T_ref_from_src, pair.src.points) < 0.2
    save(pair.src, tmp_path / "src.sgscene")
    save(pair.ref, tmp_path / "ref.sgscene")
    done = cli(
        "align", tmp_path / "src.sgscene", tmp_path / "ref.sgscene", "--method", "eva", "--weights", trained("eva")
    )
    assert done.code == 0


def test_affinity_favours_true_matches_and_travels_to_workers(trained, unseen):
    pair = unseen[0]
    affinity = pickle.loads(pickle.dumps(load_affinity(trained())))(pair.src, pair.ref)
    true = [affinity[pair.src.index[src], pair.ref.index[ref]] for src, ref in pair.matches.items()]
    assert affinity.min() >= 0 and affinity.max() == 1
    assert np.median(true) > 3 * np.median(affinity)


def test_weights_of_the_other_model_are_named(trained):
    with pytest.raises(InputError, match="pass --method eva"):
        load_method("sgaligner", trained("eva"))


def test_without_weights_it_says_how_to_get_them(tmp_path):
    with pytest.raises(InputError, match="sgalign train BENCH --model eva"):
        load_method("eva", None)
    with pytest.raises(InputError, match="no checkpoint here"):
        load_method("eva", tmp_path)


def test_without_torch_it_names_the_extra(monkeypatch, tmp_path, cli):
    monkeypatch.setitem(sys.modules, "torch", None)
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(SgalignError, match=r"\[learn\]"):
        load_method("sgaligner", tmp_path)
    done = cli("train", tmp_path, "--out", tmp_path / "new")
    assert done.code == 2 and "[learn]" in done.err


def test_the_core_does_not_import_torch():
    code = "import sys, sgalign.methods, sgalign.learned, sgalign.cli.train; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
