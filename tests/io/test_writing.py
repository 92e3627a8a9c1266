"""What is written reads back, and a failed write harms nothing."""

import csv
import io
import os
import subprocess
import sys
import zipfile
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from map_files import HYDRA_OBJECT, blobs

from sgalign import Alignment, InputError, Match, Scene, load, save
from sgalign.geometry.rigid import inverse, random_pose
from sgalign.io import decode_scene, encode_scene, writers
from sgalign.io.atomic import write_file
from sgalign.io.formats.ply import read_vertices
from sgalign.io.poses import read_pose

FAR_POSE = random_pose(np.random.default_rng(0), reach_m=5e6)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals, links and resource limits")


def full_scene():
    """The scene in version1.sgscene."""
    points = [[0.1, 0, 0], [1, 2, 3], [5e6, 0.001, 0], [np.nan, 0, 0]]
    graph = {"labels": {7: "Stühl"}, "relations": [(7, 2**63 + 1, "on")], "attributes": {7: ["red", "old"]}}
    scene = Scene.from_points(points, [7, 0, 2**63 + 1, 7], viewpoints=[[0, 0, 1]], features={7: [1, 2]}, **graph)
    return replace(scene, sizes=np.array([[1.0, 2, 3], [4, 5, 6]]))


def assert_same(found, scene):
    for name in (field.name for field in fields(Scene) if field.init):
        first, second = getattr(found, name), getattr(scene, name)
        if isinstance(second, np.ndarray):
            assert first.dtype == second.dtype and np.array_equal(first, second), name
        else:
            assert first == second, name


def test_the_scene_file_keeps_every_field(tmp_path):
    save(full_scene(), tmp_path / "a.sgscene")
    assert_same(load(tmp_path / "a.sgscene"), full_scene())


def test_version_one_still_opens():
    assert_same(load(Path(__file__).with_name("version1.sgscene")), full_scene())


@given(st.dictionaries(st.integers(0, 2**64 - 1), st.text(min_size=1), min_size=1), st.floats(-1e7, 1e7))
def test_any_ids_and_labels_survive_and_give_the_same_bytes(labels, coordinate):
    scene = Scene.from_objects(list(labels), np.full((len(labels), 3), coordinate), labels)
    content = encode_scene(scene)
    assert_same(decode_scene(content), scene)
    assert encode_scene(decode_scene(content)) == content


@pytest.mark.parametrize("objects", [127, 128, 129])
def test_the_narrow_index_type_has_room_for_every_object(objects):
    scene = blobs(objects=objects)
    assert_same(decode_scene(encode_scene(scene)), scene)


def test_a_newer_version_is_refused_by_name():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("scene.json", '{"version": 2, "ids": "anything"}')
    with pytest.raises(InputError, match=r"version 2.*upgrade"):
        decode_scene(content.getvalue())


@pytest.mark.parametrize(
    "change",
    [
        {"point_nodes": np.array([0, 1, 2])},
        {"point_nodes": np.array([0, 1])},
        {"centres": np.zeros((3, 3))},
        {"centres": np.full((2, 3), np.nan)},
        {"viewpoints": np.zeros((1, 2))},
        {"labels": {5: "ghost"}},
    ],
)
def test_a_scene_file_that_contradicts_itself_is_refused(change):
    with pytest.raises(InputError, match="damaged"):
        decode_scene(encode_scene(replace(full_scene(), **change)))


@pytest.mark.parametrize("name", ["a.las", "a.sgscen", "a"])
def test_nothing_is_written_under_a_name_that_promises_another_format(name, tmp_path):
    calls = [(save, blobs()), (writers.write_ply, blobs()), (writers.write_pose, FAR_POSE)]
    for write, content in [*calls, (lambda rows, path: writers.write_csv(path, ["a"], rows), [[1]])]:
        with pytest.raises(InputError, match="cannot be saved as"):
            write(content, tmp_path / name)
    assert not any(tmp_path.iterdir())


def test_no_limit_on_bytes_refuses_what_we_wrote(tmp_path, monkeypatch):
    for limit in ("files.MAX_FILE_BYTES", "loading.MAX_FILE_BYTES", "formats.ply.MAX_HEADER_BYTES"):
        monkeypatch.setattr(f"sgalign.io.{limit}", 1000)
    save(blobs(objects=100), tmp_path / "a.sgscene")
    save(blobs(objects=100), tmp_path / "a.ply")
    assert len(load(tmp_path / "a.sgscene").ids) == 100 and len(read_vertices(tmp_path / "a.ply")["x"]) == 240


def test_ply_keeps_wide_ids_and_any_label(tmp_path):
    labels = {HYDRA_OBJECT + 1: 'a\nend_header\n"é"', 0: "a lamp, " * 40}
    scene = Scene.from_objects(list(labels), [[5e6 + 1e-4, 0, 0], [1, 2, 3]], labels)
    save(scene, tmp_path / "a.ply")
    assert_same(load(tmp_path / "a.ply"), scene)


def test_the_merged_cloud_is_in_the_references_frame_with_its_ids(tmp_path):
    ref = blobs().transformed(FAR_POSE)
    moved = ref.transformed(inverse(FAR_POSE))
    src = Scene.from_points(moved.points, np.where(moved.instance_ids > 0, 7 - moved.instance_ids, 0), {1: "new"})
    matches = tuple(Match(7 - node, node, 1.0) for node in range(1, 6))
    found = Alignment(src.ids, ref.ids, np.zeros((6, 6)), matches, FAR_POSE)
    writers.write_merged(src, ref, found, tmp_path / "a.ply")
    merged, count = load(tmp_path / "a.ply"), len(ref.points)
    assert np.array_equal(merged.points[:count], ref.points)
    assert np.abs(merged.points[count:] - ref.points).max() < 1e-7
    assert np.array_equal(merged.instance_ids[count:], np.where(ref.instance_ids == 6, 7, ref.instance_ids))
    assert merged.labels == {**ref.labels, 7: "new"}
    assert read_vertices(tmp_path / "a.ply")["source"].tolist() == [0] * count + [1] * count


def test_a_pose_reads_back_to_the_last_digit(tmp_path):
    writers.write_pose(FAR_POSE, tmp_path / "T.txt")
    np.save(tmp_path / "T.npy", FAR_POSE[:3])
    (tmp_path / "T.json").write_text(f'{{"T_ref_from_src": {FAR_POSE.tolist()}}}')
    assert np.array_equal(np.loadtxt(tmp_path / "T.txt"), FAR_POSE)
    assert all(np.array_equal(read_pose(path), FAR_POSE) for path in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (FAR_POSE.T, "transpose"),
        (np.diag([2, 2, 2, 1]), "scales"),
        (np.diag([1, 1, -1, 1]), "mirrors"),
        (np.eye(3), "4x4"),
    ],
)
def test_what_is_no_rigid_pose_is_refused(matrix, cause, tmp_path):
    np.savetxt(tmp_path / "T.txt", matrix, delimiter=", ", header="a guess")
    with pytest.raises(InputError, match=cause):
        read_pose(tmp_path / "T.txt")


@pytest.mark.parametrize("label", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1"])
def test_a_label_is_never_a_formula(label, tmp_path):
    scene = Scene.from_objects([HYDRA_OBJECT + 1], [[0, 0, 0]], {HYDRA_OBJECT + 1: label})
    found = Alignment(scene.ids, scene.ids, np.ones((1, 1)), (Match(*scene.ids, *scene.ids, 0.5),))
    writers.write_matches(found, scene, scene, tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["src_id"], row["confidence"], row["ref_label"]) == (str(HYDRA_OBJECT + 1), "0.5", f"'{label}")


def run_python(code, folder):
    return subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)


@posix_only
def test_a_kill_in_the_middle_leaves_the_earlier_file(tmp_path):
    write_file(tmp_path / "a.txt", "earlier")
    code = """import os, sgalign.io.atomic as atomic
with atomic.writing("a.txt") as file:
    file.write(b"half"); file.flush(); os.kill(os.getpid(), 9)"""
    assert run_python(code, tmp_path).returncode == -9
    assert (tmp_path / "a.txt").read_text() == "earlier"


@posix_only
@pytest.mark.parametrize("name", ["a.sgscene", "a.ply"])
def test_a_full_disk_leaves_the_earlier_file_and_nothing_else(name, tmp_path):
    write_file(tmp_path / name, "earlier")
    code = f"""import resource, numpy, sgalign.io
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
sgalign.save(sgalign.Scene.from_points(numpy.ones((9000, 3))), "{name}")"""
    assert f"InputError: {name}: cannot be written" in run_python(code, tmp_path).stderr.splitlines()[-1]
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "earlier"}


@posix_only
def test_rewriting_keeps_a_link_and_a_private_mode_and_never_replaces_a_pipe(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    write_file(tmp_path / "link", "new")
    assert (tmp_path / "real").read_text() == "new" and (tmp_path / "real").stat().st_mode & 0o777 == 0o600
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="pipe"):
        write_file(tmp_path / "pipe", "new")


def test_an_object_of_id_zero_survives_arrays_files_and_merging(tmp_path):
    plain = blobs()
    scene = Scene.from_points(plain.points, plain.instance_ids - 1, {0: "first"}, unlabelled_id=-1)
    assert (scene.ids[0], scene.unlabelled_id, plain.unlabelled_id) == (0, -1, 0)
    assert np.array_equal(scene.instance_ids, plain.instance_ids - 1) and scene.instance_ids.min() == -1
    found = Alignment(scene.ids, scene.ids, np.zeros((6, 6)), tuple(Match(i, i, 1.0) for i in scene.ids), np.eye(4))
    writers.write_merged(scene, scene, found, tmp_path / "merged.ply")
    save(scene, tmp_path / "a.ply")
    save(scene, tmp_path / "a.sgscene")
    np.savez(tmp_path / "a.npz", points=scene.points, instance_ids=scene.instance_ids, label_ids=[0], labels=["first"])
    for name, copies in {"merged.ply": 2, "a.ply": 1, "a.sgscene": 1, "a.npz": 1}.items():
        back = load(tmp_path / name)
        assert np.array_equal(back.instance_ids, np.tile(scene.instance_ids, copies)) and back.labels == scene.labels


def test_two_merged_maps_without_points_read_back_as_one(tmp_path):
    src, ref = Scene.from_objects([5, 6], [[0, 0, 0.1], [2, 0, 0]]), Scene.from_objects([0, 1], [[0, 0, 0], [1, 0, 0]])
    found = Alignment(src.ids, ref.ids, np.zeros((2, 2)), (Match(5, 0, 1.0),), np.eye(4))
    writers.write_merged(src, ref, found, tmp_path / "a.ply")
    merged = load(tmp_path / "a.ply")
    assert not merged.has_points and merged.ids == (0, 1, 2) and merged.centres[:, 0].tolist() == [0, 1, 2]
