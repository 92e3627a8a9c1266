"""The fit of the aligner's models: what it reads, and what it makes of it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch")

import fit
import object_examples
import real_maps
from network import Recipe, fit_model
from records import Record

from sgalign import Scene
from sgalign.aligner.score import shares
from sgalign.geometry.rigid import inverse, make_pose, moved, random_pose


def test_a_semantic_kitti_sequence_gives_poses_between_its_scans(tmp_path):
    rng, sequence = np.random.default_rng(0), tmp_path / "kitti" / "dataset" / "sequences" / "04"
    (sequence / "velodyne").mkdir(parents=True)
    street, T_camera_from_lidar = rng.uniform(-30, 30, (200, 3)), random_pose(rng)
    path = [make_pose(translation=np.array([7.0 * step, 0, 0])) @ random_pose(rng, 1) for step in range(6)]
    for number, T in enumerate(path):
        np.pad(moved(inverse(T), street), [(0, 0), (0, 1)]).astype("<f4").tofile(sequence / f"velodyne/{number:06}.bin")
    np.savetxt(sequence / "poses.txt", [(T @ inverse(T_camera_from_lidar))[:3].ravel() for T in path])
    numbers = " ".join(map(str, T_camera_from_lidar[:3].ravel()))
    (sequence / "calib.txt").write_text(f"P0: {'0 ' * 12}\nTr: {numbers}\n")

    rows = real_maps.drives(tmp_path)[sequence]
    assert np.ptp(rows[:, 2]) > 20
    for ref, src, _, *pose in rows[:10]:
        scans = [real_maps.lidar_scan(sequence, int(number)) for number in (src, ref)]
        np.testing.assert_allclose(moved(np.reshape(pose, (3, 4)), scans[0]), scans[1], atol=1e-3)


def test_downloads_of_3rscan_and_scannet_give_rooms_in_one_frame(data, tmp_path):
    (tmp_path / "3rscan").symlink_to(data / "3rscan")
    (tmp_path / "scannet").symlink_to(data / "formats" / "scannet")
    scans, (maps,) = real_maps.room_scans(tmp_path), real_maps.object_rooms(tmp_path)
    assert len(scans) == 5 and len({scan.room for scan in scans}) == 3 and len(maps) == 3
    clouds = [scan.scene for scan in scans if scan.room.startswith("0ad2d3a3")]
    for reference, *rescans in (clouds, maps):
        for rescan in rescans:
            shared = set(reference.ids) & set(rescan.ids)
            shifts = [reference.centres[reference.index[i]] - rescan.centres[rescan.index[i]] for i in shared]
            assert np.percentile(np.linalg.norm(shifts, axis=1), 25) < 0.15


def test_strangers_with_no_id_in_common_still_have_a_probe():
    rng = np.random.default_rng(0)
    rooms = [Scene.from_objects(first + np.arange(40), rng.random((40, 3))) for first in (0, 100)]
    (example,) = object_examples._room_example("rescans", ("a", "b"), "strangers", rooms, True, rng)
    assert len(example.probe) == len(example.src.ids)


def test_the_rivals_take_out_an_offset_that_a_whole_pair_shares():
    rng = np.random.default_rng(0)

    def record(right):
        values = rng.normal(0, 4) + rng.normal(0, 0.5, (5, 1)) + 3 * right * np.eye(5)[:, :1]
        return Record("", ("", ""), "", ("fit",), values.astype("f4"), np.where(np.arange(5) < right, 0.0, 9.0))

    recipe = Recipe((4,), 1, 400, 128, 0.0, 0.0, True, ("fit",))
    model, right = fit_model([record(k % 2) for k in range(2000)], (), recipe), []
    for k in range(200):
        log_odds = np.sort(model.log_odds({"fit": record(k % 2).values[:, 0]}))[::-1]
        right.append((shares(log_odds - model.bar(log_odds))[0] > 0.5) == k % 2)
    assert np.mean(right) > 0.9  # by the best score alone, at most 0.65


@pytest.mark.parametrize("name", fit.KINDS)
def test_the_fit_runs_without_any_real_data(name, tmp_path, monkeypatch, capsys):
    kind = fit.KINDS[name]
    brief = {field: replace(getattr(kind, field), steps=20, members=1) for field in ("pose_recipe", "node_recipe")}
    monkeypatch.setattr(fit, "TARGET", tmp_path)
    with ThreadPoolExecutor(1) as pool:
        fit.fit(pool, replace(kind, **brief), tmp_path, 70)
    assert "Each kind of place left out" in capsys.readouterr().out
    with np.load(tmp_path / f"{name}_pose.npz") as fitted, np.load(tmp_path / f"{name}_nodes.npz") as nodes:
        assert tuple(fitted["names"]) == kind.stages.pose_model.names and 0 < fitted["ceiling"] < 1
        assert tuple(nodes["names"]) == kind.stages.node_model.names
