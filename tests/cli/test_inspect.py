import json
import shutil

import map_files
import numpy as np
import pytest
from map_files import blobs, records, write_json, write_ply

from sgalign import save
from sgalign.cli.folders import expanded
from sgalign.tasks import Atlas

SCENE = blobs(points=700)


@pytest.fixture
def inspect(cli):
    def run(path):
        text, result = cli("inspect", path, "--list"), cli("inspect", path, "--json")
        report = json.loads(result.out)
        assert text.code == result.code == 0 and all(oddity in text.out for oddity in report["oddities"])
        return report

    return run


def flags(report, *words):
    return any(all(word in oddity for word in words) for oddity in report["oddities"])


def test_a_sound_map_is_counted_and_nothing_is_flagged(inspect, tmp_path):
    report = inspect(map_files.rscan(SCENE, tmp_path))
    assert (report["kind"], report["objects"], report["points"], report["relations"]) == ("3RScan scan", 6, 700, 1)
    assert report["labels"] == {"coffee table": 2, "lamp": 2, "sofa": 1, "chair": 1}
    assert report["unlabelled_points"] == report["list"][0]["points"] == 100 and report["oddities"] == []


@pytest.mark.parametrize(
    ("points", "oddity"),
    [
        (SCENE.points * 1000, "millimetres"),
        (SCENE.points / 1e5, "degrees"),
        (np.vstack([SCENE.points, [[5000, 0, 0]]]), "stray points far from the rest: 1"),
        (np.vstack([SCENE.points, [[np.nan, 0, 0]]]), "no finite coordinates: 1"),
        (np.vstack([SCENE.points, SCENE.points]), "50% of the positions repeat"),
        (SCENE.points + 5e6, "0.5 m apart"),
        (SCENE.points[:1], "no objects"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_odd_in_a_map_is_flagged(points, oddity, inspect, tmp_path):
    assert flags(inspect(write_ply(tmp_path / "a.ply", records(points, "f4"))), oddity)


def test_a_partial_download(inspect, tmp_path):
    whole = map_files.rscan(SCENE, tmp_path)
    for name in ("no-mesh", "cut", "unlisted"):
        shutil.copytree(whole, tmp_path / name)
    (tmp_path / "no-mesh/labels.instances.annotated.v2.ply").unlink()
    (tmp_path / "cut/labels.instances.annotated.v2.ply").write_text("ply\nformat")
    assert flags(inspect(tmp_path), "3RScan.json is missing")
    rooms = [
        {"reference": "scan", "scans": [{"reference": "cut"}]},
        {"reference": "a", "scans": [{"reference": "no-mesh"}]},
    ]
    write_json(tmp_path / "3RScan.json", rooms)
    report = inspect(tmp_path)
    assert (report["scans"], report["rooms"], report["rescans"]) == (4, 2, 2)
    assert flags(report, "without a labelled mesh: no-mesh") and flags(report, "reference is absent: no-mesh")
    assert flags(report, "cut/labels", "cut off") and flags(report, "not listed", "unlisted")


def test_official_sub_scans_with_one_missing(inspect, tmp_path):
    for name in ("a_0", "a_1"):
        (tmp_path / "scans" / name).mkdir(parents=True)
        map_files.structured_npy(SCENE, tmp_path / "scans" / name)
    pairs = [{"src": "a_0", "ref": ref, "overlap": 0.5, "anchorIds": [0, 1, 2]} for ref in ("a_1", "a_2")]
    write_json(tmp_path / "files/anchors_val.json", pairs)
    report = inspect(tmp_path)
    assert (report["pairs"], report["anchors"]) == ({"val": 2}, 2) and flags(report, "a_2", "no such file")


def test_a_prepared_benchmark_with_a_changed_scene(inspect, tmp_path, cli):
    assert cli("prepare", "--generate", 1, "--max-pairs", 2, "--workers", 1, "--out", tmp_path / "bench").code == 0
    report = inspect(tmp_path / "bench")
    assert "synthetic" in report["kind"] and report["protocol"] == "strict" and not flags(report, "changed")
    for path in (tmp_path / "bench/inputs/scenes").iterdir():
        save(SCENE, path)
    assert flags(inspect(tmp_path / "bench"), "has changed")


def test_a_folder_of_maps_and_an_atlas(inspect, tmp_path, cli):
    assert cli("inspect", tmp_path).code == 2
    save(SCENE, tmp_path / "good.ply")
    (tmp_path / "bad.ply").touch()
    report = inspect(tmp_path)
    assert (report["maps"], report["unreadable"]) == (1, 1) and flags(report, "bad.ply", "empty")
    Atlas([SCENE], ["kitchen"]).save(tmp_path / "all.sgatlas")
    assert inspect(tmp_path / "all.sgatlas")["list"] == [
        {"map": "kitchen", "objects": 6, "points": 700, "relations": 0}
    ]


def test_the_real_datasets(data, inspect):
    assert inspect(data / "3rscan")["scans"] == 4
    official = inspect(data / "formats/sgaligner_subscans")
    assert (official["pairs"], official["anchors"]) == ({"val": 20}, 323)


def test_columns_and_format_settle_what_a_file_leaves_open(tmp_path, cli):
    (tmp_path / "map.dat").write_text("7 0.93 1.5 2.5 0.5\n9 0.41 4.5 5.5 0.25\n")
    assert "--format" in cli("inspect", tmp_path / "map.dat").err
    assert "--columns" in cli("inspect", tmp_path / "map.dat", "--format", "txt").err
    result = cli("inspect", tmp_path / "map.dat", "--format", "txt", "--columns", "id,score,x,y,z", "--json")
    assert json.loads(result.out)["list"][0]["centre_m"] == [1.5, 2.5, 0.5]


def test_a_kitti_sequence_stands_for_its_scans_alone(tmp_path):
    scan = map_files.kitti(map_files.blobs(), tmp_path)
    (tmp_path / "times.txt").write_text("0.0\n")
    assert expanded([str(tmp_path)]) == (str(scan),)
