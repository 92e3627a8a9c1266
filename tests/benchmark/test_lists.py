"""Benchmarks of pairs that come with their pose: a user's list, and 3DMatch."""

import json

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from sgalign import InputError, Scene, save
from sgalign.benchmark import open_benchmark
from sgalign.benchmark.prepare import prepare
from sgalign.benchmark.recipe import Recipe
from sgalign.benchmark.runner import evaluate, score
from sgalign.geometry.rigid import make_pose, moved, random_pose
from sgalign.methods import baselines
from sgalign.methods.controls import position
from sgalign.synthetic import make_pair, make_room, object_map

PAIR = make_pair(0, scene=make_room(0, points_per_m2=150))
POSE = " ".join(map(str, PAIR.T_ref_from_src[:3].ravel()))
MATCHES = " ".join(f"{a}:{b}" for a, b in PAIR.matches.items())


@pytest.fixture
def listing(tmp_path):
    scenes = {"a": PAIR.src, "b": PAIR.ref, "c": object_map(PAIR.src), "d": object_map(PAIR.ref)}
    for name, scene in scenes.items():
        save(scene, tmp_path / f"{name}.sgscene")
    np.savetxt(tmp_path / "pose.txt", PAIR.T_ref_from_src)

    def write(*lines, header="src,ref,pose,matches"):
        (tmp_path / "pairs.csv").write_text("\n".join([header, *lines]), encoding="utf-8")
        return tmp_path / "pairs.csv"

    return write


def scored(bench, out, pose_of):
    lines = [{"pair": pair.name, "T_ref_from_src": pose_of(pair).tolist()} for pair in open_benchmark(bench)]
    out.with_suffix(".jsonl").write_text("\n".join(map(json.dumps, lines)))
    return score(bench, out.with_suffix(".jsonl"), out).summary


@pytest.mark.parametrize("protocol", ["strict", "paper"])
def test_a_list_keeps_its_truth_under_new_ids_and_frames(listing, tmp_path, protocol):
    lines = [f"{a}.sgscene,{b}.sgscene,pose.txt,{MATCHES}" for a, b in ("ab", "cd", "ad", "cb")]
    prepare(listing(*lines, "b.sgscene,c.sgscene,none"), tmp_path / "bench", Recipe(protocol))
    *overlapping, apart = open_benchmark(tmp_path / "bench")
    assert (len(overlapping), apart.truth, apart.anchors) == (4, None, [])
    for pair in overlapping:
        assert np.allclose(pair.T_ref_from_src, PAIR.T_ref_from_src) == (protocol == "paper")
        assert len(pair.anchors) == len(PAIR.matches) and set(pair.anchors) != set(PAIR.matches.items())
        assert all(pair.src.labels[a] == pair.ref.labels[b] for a, b in pair.anchors)
    clouds, objects = overlapping[:2]
    assert (
        KDTree(clouds.ref.points).query(moved(clouds.T_ref_from_src, clouds.truth.shared(clouds.src.points)))[0].max()
        < 0.2
    )
    assert set(objects.truth.anchors) <= set(objects.truth.shared(np.array(objects.src.ids)))
    assert "apart" not in (tmp_path / "bench/inputs/pairs.jsonl").read_text()


def test_a_list_sets_its_own_tolerance_and_needs_no_matches(listing, tmp_path):
    listed = listing(f"a.sgscene;b.sgscene;{POSE};", "", header="\ufeffSrc; Ref; Pose;")
    for tolerance_m, recall in ((None, 0), (2.0, 100)):
        prepare(listed, bench := tmp_path / f"bench{recall}", Recipe(tolerance_m=tolerance_m))
        summary = scored(bench, tmp_path / f"run{recall}", lambda p: make_pose(None, [1, 0, 0]) @ p.T_ref_from_src)
        assert (summary["condition"], summary["rr"], summary["mrr"]) == ("listed", recall, None)
    assert "poses right within 2 m" in (tmp_path / "run100/tables.md").read_text()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a.sgscene,b.sgscene,", "line 2: needs src, ref and pose"),
        ("a.sgscene,x.ply,none", "line 2: there is no"),
        ("a.sgscene,b.sgscene,1 0 0", "12 or 16 numbers"),
        (f"a.sgscene,b.sgscene,{POSE.replace(' ', ',')}", "more cells"),
        ("a.sgscene,b.sgscene,2 0 0 0 0 2 0 0 0 0 2 0", "rigid"),
        ("a.sgscene,b.sgscene,pose.txt,1-2", "source id:reference id"),
        ("a.sgscene,b.sgscene,pose.txt,1:999", "1:999 names an object"),
        ("a.sgscene,b.sgscene,1 0 0 90 0 1 0 0 0 0 1 0", "do not meet"),
        ("a.sgscene,b.sgscene,pose.txt\na.sgscene,b.sgscene,none", "line 3: repeats the pair of line 2"),
    ],
)
def test_a_bad_line_is_named(listing, tmp_path, line, cause):
    with pytest.raises(InputError, match=cause):
        prepare(listing(line), tmp_path / "bench")


def test_3dmatch_is_read_as_downloaded_and_scored_by_its_own_test_and_scene_means(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    cloud, information = Scene.from_points(rng.random((300, 3))), np.diag([1, 1, 1, 0, 0, 100.0])
    for scene, count in (("small", 3), ("large", 4)):
        poses, lists = [random_pose(rng) for _ in range(count)], {"gt.log": "", "gt.info": ""}
        for j, T in enumerate(poses):
            save(cloud.transformed(T), tmp_path / f"root/{scene}/cloud_bin_{j}.ply")
            for i in range(j):
                for name, matrix in zip(lists, (poses[i] @ np.linalg.inv(T), information), strict=True):
                    lists[name] += f"{i}\t{j}\t{count}\n" + "".join(" ".join(map(str, row)) + "\n" for row in matrix)
        (tmp_path / f"root/{scene}-evaluation").mkdir()
        for name, text in lists.items():
            (tmp_path / f"root/{scene}-evaluation/{name}").write_text(text)
    manifest = prepare(tmp_path / "root", tmp_path / "bench", Recipe(conditions=("3dmatch",)))
    assert manifest.benchmark.counts == {"3dmatch": 1 + 3}
    assert {pair.truth.overlap for pair in open_benchmark(tmp_path / "bench")} == {1}

    def turned(pair):
        """This matrix forgives any turn about x, and no more than 2.3 degrees about z."""
        turn = Rotation.from_euler(*(("x", 90) if pair.room == "small" else ("z", 2.5)), degrees=True)
        return pair.T_ref_from_src @ make_pose(turn.as_matrix())

    summary = scored(tmp_path / "bench", tmp_path / "run", turned)
    assert (summary["rr"], summary["scene_mean"]) == (25, {"rr": 50, "best_rr": 50})
    origins = []
    monkeypatch.setattr(
        baselines, "kiss", lambda a, b, settings: origins.append(baselines._origin(a)) or position(a, b)
    )
    evaluate(tmp_path / "bench", tmp_path / "peer", "kiss")
    assert np.array_equal(origins, np.zeros((4, 3)))
    with pytest.raises(InputError, match="no list of 3DLoMatch"):
        prepare(tmp_path / "root", tmp_path / "low", Recipe(conditions=("3dlomatch",)))


def test_the_real_lists_have_the_published_number_of_pairs(data):
    from sgalign.benchmark.building.fragments import fragment_pairs

    assert [len(list(fragment_pairs(data / "3dmatch", name))) for name in ("3dmatch", "3dlomatch")] == [1279, 1726]
