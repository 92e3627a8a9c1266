import json
import shutil
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import KDTree

from sgalign import InputError, Scene, load, save
from sgalign.benchmark import conditions, open_benchmark
from sgalign.benchmark.building.sequences import read_track
from sgalign.benchmark.prepare import prepare
from sgalign.benchmark.recipe import Recipe
from sgalign.benchmark.storing.cases import MIN_NODE_POINTS, PairCase
from sgalign.geometry.rigid import angle_deg, moved
from sgalign.io.datasets.rscan import read_rooms
from sgalign.parallel import Executor
from sgalign.synthetic import make_room


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def scenes(benchmark, pair):
    return benchmark.scene(pair.src), benchmark.scene(pair.ref)


def test_the_same_seed_gives_the_same_bytes_on_any_worker_count(tmp_path):
    recipe = Recipe(generate=4, max_pairs=50, conditions=("overlap-check",))
    prepare(None, tmp_path / "one", recipe)
    with Executor(2) as executor:
        prepare(None, tmp_path / "two", recipe, executor)
    assert contents(tmp_path / "one") == contents(tmp_path / "two")
    rooms = Counter(pair.room for pair in open_benchmark(tmp_path / "one").pairs())
    assert list(rooms.values()) == [13, 13, 12, 12]


def test_pairs_do_not_depend_on_which_other_conditions_or_rooms_are_made(download, everything, tmp_path):
    prepare(download, tmp_path / "val", Recipe(split="val"))
    prepare(download, tmp_path / "train", Recipe(split="train"))
    val, train = (list(open_benchmark(tmp_path / split).pairs()) for split in ("val", "train"))
    assert {pair.scan for pair in val} == {"other"}
    assert {pair.scan for pair in train} == {"first", "again"}
    prepare(download, tmp_path / "more", Recipe(conditions=("split", "subscans")))
    assert train + val == list(open_benchmark(tmp_path / "more").pairs())
    resampled = [pair.truth.overlap for pair in open_benchmark(everything).pairs()]
    assert resampled == pytest.approx([pair.truth.overlap for pair in train + val], abs=0.03)


def test_every_condition_has_cases_whose_truth_holds(everything):
    benchmark = open_benchmark(everything)
    assert set(benchmark.description.counts) == set(conditions.GROUPS["all"])
    for condition in (
        conditions.SUBSCANS,
        *conditions.NOISES,
        conditions.PREDICTED,
        *conditions.CHANGED,
        *conditions.HARD,
    ):
        for pair in list(benchmark.pairs(condition))[::9]:
            src, ref = scenes(benchmark, pair)
            placed = moved(pair.truth.T_ref_from_src, pair.truth.shared(src.points))
            assert np.median(KDTree(ref.points).query(placed)[0]) < 0.07
            assert np.bincount(src.point_nodes[src.point_nodes >= 0]).min() >= MIN_NODE_POINTS
            assert set(pair.truth.anchors) <= set(pair.truth.partners) <= set(src.ids)
            if condition in (conditions.SUBSCANS, conditions.PREDICTED, conditions.RESCAN, "split"):
                partners = pair.truth.partners.items()
                assert all(src.labels[node] == ref.labels[other] for node, others in partners for other in others)


def test_strict_hides_frames_points_and_ids_and_paper_only_ids(strict, tmp_path):
    prepare(None, tmp_path, Recipe("paper", generate=1, max_pairs=12))
    for folder, is_paper in ((strict, False), (tmp_path, True)):
        benchmark, same_ids = open_benchmark(folder), []
        for pair in benchmark.pairs():
            src, ref = scenes(benchmark, pair)
            exact = KDTree(ref.points).query(moved(pair.truth.T_ref_from_src, src.points))[0] < 1e-5
            assert exact.mean() == pytest.approx(pair.truth.overlap if is_paper else 0)
            assert (angle_deg(pair.truth.T_ref_from_src) < 1) == is_paper
            assert 0.1 <= pair.truth.overlap <= 0.9
            same_ids += [node in others for node, others in pair.truth.partners.items()]
        assert np.mean(same_ids) < 0.2


def test_the_inputs_give_nothing_away(everything):
    listed = [json.loads(line) for line in (everything / "inputs/pairs.jsonl").read_text().splitlines()]
    pairs = [case for case in open_benchmark(everything).cases() if isinstance(case, PairCase)]
    assert [entry["pair"] for entry in listed] == sorted({pair.name for pair in pairs})
    assert len(listed) == len(pairs)
    assert {tuple(entry) for entry in listed} == {("pair", "condition", "src", "ref")}
    assert not any("apart" in entry["condition"] for entry in listed)
    assert load(everything / listed[0]["src"]).viewpoints is None


def test_no_file_recurs_among_pairs_that_may_not_overlap(everything):
    listed = [json.loads(line) for line in (everything / "inputs/pairs.jsonl").read_text().splitlines()]
    uses = Counter(entry[side] for entry in listed for side in ("src", "ref"))
    checked = [entry[side] for entry in listed for side in ("src", "ref") if entry["condition"] == "subscans"]
    assert {uses[file] for file in checked} == {1}
    assert len({(everything / file).stat().st_mtime for file in checked}) == 1
    assert len({len(load(everything / file).points) for file in checked[:60]}) > 50


def test_the_hard_conditions_are_what_they_are_called(everything):
    benchmark = open_benchmark(everything)
    assert all(0.02 <= pair.truth.overlap < 0.1 for pair in benchmark.pairs("low-overlap"))
    frames = [scenes(benchmark, pair) for pair in benchmark.pairs("frame-scan")]
    assert np.median([len(src.points) / len(ref.points) for src, ref in frames]) < 0.15
    floors = [open_benchmark(everything, conditions=name)[0].ref for name in ("subscans", *conditions.SENSOR_NOISES_M)]
    floors = [s.points[s.instance_ids == next(i for i in s.ids if s.labels[i] == "floor")] for s in floors]
    thickness_m = [np.sqrt(np.linalg.eigvalsh(np.cov(points.T))[0]) for points in floors]
    assert thickness_m == pytest.approx([0.01, 0.02, 0.04, 0.08], rel=0.2)
    same = [
        np.mean([pair.src.labels[a] == pair.ref.labels[b] for pair in pairs for a, b in pair.anchors])
        for pairs in (open_benchmark(everything, conditions=name) for name in conditions.MISLABELLED_SHARES)
    ]
    assert 0.4 > same[0] > same[1] and same[2] < 0.15


def test_changed_scenes_carry_motions_and_honour_ambiguity(everything):
    benchmark = open_benchmark(everything)
    (pair,) = benchmark.pairs(conditions.OBJECTS)
    (after, before), truth = scenes(benchmark, pair), pair.truth
    assert not after.has_points
    assert [after.labels[node] for node, others in truth.partners.items() if len(others) == 2] == ["wall", "wall"]
    assert truth.change.removed and truth.change.moved
    assert truth.change.symmetries == dict.fromkeys(truth.change.moved, 2)
    floor, *others = sorted(before.ids, key=lambda node: before.centres[before.index[node]] @ truth.change.up)
    assert before.labels[floor] in ("floor", "rug", "carpet") and others
    for node, motion in truth.change.moved.items():
        start = before.centres[before.index[truth.partners[node][0]]]
        assert np.linalg.norm(moved(np.array(motion), start) - after.centres[after.index[node]]) < 0.3


def test_pairs_from_the_same_room_that_do_not_overlap_match_the_others_in_number(everything):
    counts = open_benchmark(everything).description.counts
    smaller_room = min(Counter(pair.room for pair in open_benchmark(everything).pairs()).values())
    assert counts[conditions.SUBSCANS] >= counts[conditions.SAME_ROOM] > 10
    assert counts[conditions.OTHER_ROOM] == 2 * smaller_room


def test_real_poses_are_used_zipped_or_unpacked(download, everything, tmp_path):
    assert open_benchmark(everything).manifest.virtual_sweeps == ["first", "other"]
    with zipfile.ZipFile(download / "again/sequence.zip") as archive:
        archive.extractall(tmp_path / "sequence")
    zipped, unpacked = read_track(download / "again"), read_track(tmp_path)
    assert (zipped.camera.width, zipped.camera.cy) == (960, 270)
    assert zipped.camera == unpacked.camera
    assert np.array_equal(zipped.poses, unpacked.poses)


def test_damaged_scans_are_skipped_by_name_and_a_rescan_needs_no_reference(cli, download, tmp_path):
    root = shutil.copytree(download, tmp_path / "root")
    mesh = root / "first/labels.instances.annotated.v2.ply"
    mesh.write_bytes(mesh.read_bytes()[:5000])
    (root / "other/sequence.zip").write_bytes(b"PK cut off")
    done = cli("prepare", root, "--out", tmp_path / "bench", "--workers", 1)
    assert done.code == 0
    assert "skipped first:" in done.err
    assert "skipped other:" in done.err and "sequence.zip" in done.err
    assert {pair.scan for pair in open_benchmark(tmp_path / "bench").pairs()} == {"again"}


def test_a_rescan_that_was_already_aligned_is_cut_as_the_raw_one_is(download, everything, tmp_path):
    root = shutil.copytree(download, tmp_path / "root")
    raw = root / "again/labels.instances.annotated.v2.ply"
    T_reference_from_rescan = read_rooms(root)[0].rescans[0].T_reference_from_rescan
    save(load(raw).transformed(T_reference_from_rescan), root / "again/labels.instances.align.annotated.v2.ply")
    raw.unlink()
    prepare(root, tmp_path / "bench", Recipe(conditions=("subscans", "rescan")))
    for condition in ("subscans", "rescan"):
        ours, expected = (open_benchmark(folder).pairs(condition) for folder in (tmp_path / "bench", everything))
        assert [pair.truth.overlap for pair in ours] == pytest.approx(
            [pair.truth.overlap for pair in expected], abs=0.03
        )


def test_a_semseg_of_another_annotation_skips_the_scan(download, tmp_path):
    root = shutil.copytree(download, tmp_path / "root")
    (root / "other/semseg.v2.json").write_text('{"segGroups": [{"objectId": 1, "label": "floor"}]}')
    assert "names only 1 of" in prepare(root, tmp_path / "bench").skipped["other"]


def test_semseg_files_alone_serve_the_object_benchmark_only(cli, download, tmp_path):
    root = shutil.copytree(download, tmp_path / "root", ignore=shutil.ignore_patterns("*.ply", "*.zip"))
    failed = cli("prepare", root, "--out", tmp_path / "bench", "--workers", 1)
    assert failed.code == 2
    assert "--conditions objects" in failed.err.splitlines()[-1]
    assert not (tmp_path / "bench").exists()
    assert cli("prepare", root, "--out", tmp_path / "bench", "--conditions", "objects", "--workers", 1).code == 0
    assert open_benchmark(tmp_path / "bench").description.counts == {"objects": 1}


def test_any_labelled_scenes_serve_even_at_map_coordinates(tmp_path):
    room = make_room(3, points_per_m2=150)
    save(room, tmp_path / "lab/monday.ply")
    save(Scene.from_points(room.points + 5e6, room.instance_ids), tmp_path / "lab/friday.sgscene")
    save(Scene.from_points(room.points), tmp_path / "bare.sgscene")
    manifest = prepare(tmp_path, tmp_path / "bench")
    assert list(manifest.skipped) == ["bare.sgscene"]
    benchmark = open_benchmark(tmp_path / "bench")
    assert {(pair.room, pair.scan) for pair in benchmark.pairs()} == {
        ("lab", "lab/monday.ply"),
        ("lab", "lab/friday.sgscene"),
    }
    pair = next(benchmark.pairs())
    src, ref = scenes(benchmark, pair)
    placed = moved(pair.truth.T_ref_from_src, pair.truth.shared(src.points))
    assert np.median(KDTree(ref.points).query(placed)[0]) < 0.05
    assert prepare(tmp_path, tmp_path / "bench") == manifest


def test_nothing_is_ever_overwritten(strict, download):
    before = contents(strict)
    for recipe in (Recipe(generate=1, seed=1), Recipe(generate=1, max_pairs=3)):
        with pytest.raises(InputError, match="another benchmark"):
            prepare(None, strict, recipe)
    assert contents(strict) == before
    with pytest.raises(InputError, match="no benchmark"):
        prepare(download, download)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "either a folder"),
        (["nowhere"], "not a folder"),
        (["--generate", 1, "--conditions", "fog"], "no condition 'fog'"),
        (["--generate", 1, "--split", "val"], "defines splits"),
    ],
)
def test_bad_requests_get_one_line(cli, tmp_path, arguments, cause):
    done = cli("prepare", *arguments, "--out", tmp_path / "bench")
    assert (done.code, len(done.err.splitlines())) == (2, 1)
    assert cause in done.err


def test_a_changed_or_newer_benchmark_is_refused(strict, tmp_path):
    folder = Path(shutil.copytree(strict, tmp_path / "copy"))
    benchmark = open_benchmark(folder)
    pair = next(benchmark.pairs())
    shutil.copy(*(folder / f"inputs/scenes/{name}.sgscene" for name in (pair.ref, pair.src)))
    with pytest.raises(InputError, match="has changed"):
        benchmark.scene(pair.src)
    (folder / "truth/cases.jsonl").write_text("")
    with pytest.raises(InputError, match="has changed"):
        open_benchmark(folder)
    (folder / "benchmark.json").write_text('{"version": 2}')
    with pytest.raises(InputError, match="version 2"):
        open_benchmark(folder)


def test_the_real_download(data, tmp_path):
    manifest = prepare(data / "3rscan", tmp_path, Recipe(conditions=("subscans", "rescan")))
    assert len(manifest.virtual_sweeps) == 3
    benchmark = open_benchmark(tmp_path)
    assert len({pair.scan for pair in benchmark.pairs()}) == 4
    assert [pair.truth.overlap > 0.6 for pair in benchmark.pairs("rescan")] == [True, True]
