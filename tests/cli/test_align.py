import csv
import json
import subprocess
import sys
from dataclasses import fields, replace

import numpy as np
import pytest
from map_files import HYDRA_OBJECT, hydra, object_list, records, write_ply

from sgalign import Scene, Settings, load, save
from sgalign.cli import common
from sgalign.geometry.rigid import moved, random_pose, rmse_m
from sgalign.io.datasets import rscan
from sgalign.io.loaded import METRES_PER_UNIT
from sgalign.synthetic import make_pair


@pytest.fixture(scope="module")
def pair():
    return make_pair(3, overlap=(0.6, 0.9))


@pytest.fixture
def files(pair, tmp_path):
    save(pair.src, tmp_path / "src.ply")
    save(pair.ref, tmp_path / "ref.sgscene")
    return tmp_path / "src.ply", tmp_path / "ref.sgscene"


@pytest.fixture
def strangers(tmp_path):
    for seed in (1, 2):
        save(object_list(4, seed), tmp_path / f"{seed}.sgscene")
    return tmp_path / "1.sgscene", tmp_path / "2.sgscene"


def test_json_and_every_file_agree_on_a_pose_from_src_to_ref(pair, files, tmp_path, cli):
    names = {"--pose": "T.txt", "--matches": "m.csv", "--merged": "m.ply", "--report": "new/fit.html"}
    result = cli("align", *files, "--json", *(part for key in names for part in (key, tmp_path / names[key])))
    found = json.loads(result.out)
    assert result.code == 0 and found["hypotheses"][0]["T_ref_from_src"] == found["T_ref_from_src"]
    T = np.array(found["T_ref_from_src"])
    assert rmse_m(T, pair.T_ref_from_src, pair.src.points) < 0.05
    assert np.array_equal(np.loadtxt(tmp_path / "T.txt"), T)
    assert np.allclose(load(tmp_path / "m.ply").points, np.vstack([pair.ref.points, moved(T, pair.src.points)]))
    rows = csv.DictReader((tmp_path / "m.csv").read_text().splitlines())
    assert [int(row["ref_id"]) for row in rows] == [match["ref_id"] for match in found["matches"]]
    assert "src.ply" in (tmp_path / "new/fit.html").read_text("utf-8")
    assert cli("align", *files, "--initial", tmp_path / "T.txt").code == 0


def test_the_text_says_which_way_the_pose_goes(pair, files, cli):
    result = cli("align", *files)
    lines = result.out.splitlines()
    start = 1 + next(number for number, line in enumerate(lines) if "takes src onto ref" in line)
    assert rmse_m(np.loadtxt(lines[start : start + 4]), pair.T_ref_from_src, pair.src.points) < 0.05


def test_a_printed_pose_is_precise_enough_at_map_coordinates(capsys):
    T = random_pose(np.random.default_rng(0), reach_m=5e6)
    common.print_pose(T)
    assert rmse_m(np.loadtxt(capsys.readouterr().out.splitlines()), T, np.full((1, 3), 5e6)) < 1e-3


def test_a_refusal_exits_1_with_a_reason_and_writes_no_pose(strangers, tmp_path, cli):
    (tmp_path / "T.txt").write_text("earlier")
    result = cli("align", *strangers, "--json", "--pose", tmp_path / "T.txt", "--merged", tmp_path / "m.ply")
    found = json.loads(result.out)
    assert result.code == 1 and found["T_ref_from_src"] is None and len(found["ranking"]) == 4
    assert (tmp_path / "T.txt").read_text() == "earlier" and not (tmp_path / "m.ply").exists()
    assert "earlier run" in result.err and found["reason"] in cli("align", *strangers).out


def test_millimetres_and_dropped_rows(pair, files, cli):
    points = pair.src.points * 1000
    points[:3] = np.nan
    write_ply(files[0], records(points, instance=pair.src.instance_ids.astype("i4")))
    assert cli("align", *files).code == 1
    result = cli("align", *files, "--json", "--src-units", "mm")
    assert rmse_m(np.array(json.loads(result.out)["T_ref_from_src"]), pair.T_ref_from_src, pair.src.points) < 0.05
    assert "dropped 3 rows" in result.err and "converted from mm" in result.err


@pytest.mark.parametrize("up", ["z", "+Z", "0,0,2"])
def test_wide_ids_are_exact_in_json_and_text(up, tmp_path, cli):
    path = hydra(object_list(30), tmp_path)
    first = str(HYDRA_OBJECT + 1)
    found = json.loads(cli("align", path, path, "--json", "--up", up).out)
    assert found["ranking"][first][0] == first and first in {match["src_id"] for match in found["matches"]}
    assert first in cli("align", path, path).out


def test_a_label_cannot_steer_the_terminal(tmp_path, cli):
    scene = object_list(30)
    save(replace(scene, labels={**scene.labels, 1: "\x1b[2J[red]a\u202e\nb"}), tmp_path / "a.sgscene")
    for arguments in (("align", *[tmp_path / "a.sgscene"] * 2), ("inspect", tmp_path / "a.sgscene", "--list")):
        assert r"\x1b[2J[red]a\u202e\nb" in cli(*arguments).out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--up", "sideways"], "no direction"),
        (["--up", "0,0,0"], "no direction"),
        (["--voxel-m", "-1"], "positive"),
        (["--method", "guess"], "no method"),
        (["--initial", "absent.txt"], "absent.txt: no such file"),
        (["--pose", "a.txt", "--matches", "./a.txt"], "its own name"),
        (["--merged", "a.las"], "end the name with .ply"),
        (["--matches", "1.sgscene"], "overwrite an input"),
    ],
)
def test_bad_input_exits_2_with_one_line(options, cause, strangers, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    result = cli("align", *strangers, *options)
    assert (result.code, result.out, len(result.err.splitlines())) == (2, "", 1) and cause in result.err


def test_a_file_read_beside_an_input_is_not_overwritten_either(tmp_path, cli):
    write_ply(tmp_path / "inseg.ply", records(np.eye(3), label=np.arange(3, dtype="u2")))
    (tmp_path / "predictions.json").write_text('{"scan": {"nodes": {}}}')
    result = cli("align", *[tmp_path / "predictions.json"] * 2, "--merged", tmp_path / "inseg.ply")
    assert result.code == 2 and "overwrite an input" in result.err


def test_the_options_keep_step_with_the_library(cli):
    text = cli("align", "--help").out
    assert all(f"--{field.name.replace('_', '-')}" in text for field in fields(Settings) if field.name != "affinity")
    assert list(common.UNITS.choices) == list(METRES_PER_UNIT)


def test_compilation_is_announced_once_and_only_when_it_happens(capsys):
    import numba

    def double(value):
        return 2 * value

    double.__module__ = "sgalign.geometry"
    compiled = numba.njit(double)
    for expected in (1, 0):
        with common.announce_compilation():
            assert compiled(1) == compiled(1.0) == 2
        assert capsys.readouterr().err.count("compiling") == expected


def test_reading_imports_nothing_heavy(files):
    code = "import sys, sgalign; list(map(sgalign.load, sys.argv[1:])); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code, *files], capture_output=True, text=True, check=True).stdout
    assert not {"scipy", "numba", "rich", "laspy", "pypcd4"} & set(modules.split())


def test_a_cloud_without_objects_registers(pair, tmp_path, cli):
    np.save(tmp_path / "src.npy", pair.src.points)
    save(Scene.from_points(pair.ref.points), tmp_path / "ref.ply")
    found = json.loads(cli("align", tmp_path / "src.npy", tmp_path / "ref.ply", "--json").out)
    assert rmse_m(np.array(found["T_ref_from_src"]), pair.T_ref_from_src, pair.src.points) < 0.05


def test_the_official_example_pair(data, cli):
    result = cli("align", *(data / f"formats/sgaligner/scene_{number}/data.npy" for number in (1, 2)), "--json")
    found = json.loads(result.out)
    assert rmse_m(np.array(found["T_ref_from_src"]), np.eye(4), load(data / "formats/sgaligner/scene_1").points) < 0.1
    assert sum(match["src_id"] == match["ref_id"] for match in found["matches"]) >= 11


def test_real_rescans_agree_with_3rscan_and_another_room_is_refused(data, cli):
    folders = rscan.scan_folders(data / "3rscan")
    room = next(room for room in rscan.read_rooms(data / "3rscan") if room.reference.startswith("0ad2d3a3"))
    for rescan in (rescan for rescan in room.rescans if rescan.scan in folders):
        found = json.loads(cli("align", folders[rescan.scan], folders[room.reference], "--json").out)
        points = load(folders[rescan.scan]).points
        assert rmse_m(np.array(found["T_ref_from_src"]), rescan.T_reference_from_rescan, points) < 0.1
    assert cli("align", folders[room.reference], next((data / "3rscan").glob("7272e161*"))).code == 1


def test_the_real_hydra_maps_are_nearly_in_one_frame(data, cli):
    paths = [data / f"formats/hydra/apartment{kind}_dsg.json" for kind in ("", "_igx")]
    found = json.loads(cli("align", *paths, "--json").out)
    assert rmse_m(np.array(found["T_ref_from_src"]), np.eye(4), load(paths[0]).centres) < 0.3
