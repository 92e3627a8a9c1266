"""The examples in docs/formats.md, run as they stand."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from map_files import blobs

from sgalign import load, save

PAGE = (Path(__file__).parents[2] / "docs" / "formats.md").read_text("utf-8")
SCENE = replace(blobs(), relations=((1, 2, "on"), (1, 2, "near"), (3, 1, "near")))


def run_recipe(library, folder, monkeypatch):
    pytest.importorskip(library, exc_type=ImportError)
    (code,) = re.findall(rf"```python\n(import {library}.*?)```", PAGE, re.DOTALL)
    monkeypatch.chdir(folder)
    save(SCENE, "room.sgscene")
    names = {}
    exec(code, names)
    return names


def test_to_open3d_and_back(tmp_path, monkeypatch):
    back = run_recipe("open3d", tmp_path, monkeypatch)["back"]
    assert np.array_equal(back.points, SCENE.points) and np.array_equal(back.instance_ids, SCENE.instance_ids)
    assert back.labels == SCENE.labels


def test_to_networkx_and_back(tmp_path, monkeypatch):
    back = run_recipe("networkx", tmp_path, monkeypatch)["back"]
    assert (back.ids, back.labels, back.relations) == (SCENE.ids, SCENE.labels, SCENE.relations)
    assert np.array_equal(back.centres, SCENE.centres)


def test_open3d_reads_our_ply_whatever_the_labels_and_we_read_its_files(tmp_path):
    o3d = pytest.importorskip("open3d", exc_type=ImportError)
    save(replace(SCENE, labels={1: "\U0001f6cb" * 500}), tmp_path / "ours.ply")
    cloud = o3d.t.io.read_point_cloud(str(tmp_path / "ours.ply"))
    for name in ("a.ply", "a.pcd"):
        for write_ascii in (True, False):
            o3d.t.io.write_point_cloud(str(tmp_path / name), cloud, write_ascii=write_ascii)
            found = load(tmp_path / name)
            assert np.allclose(found.points, SCENE.points) and np.array_equal(found.instance_ids, SCENE.instance_ids)


def test_the_example_table(tmp_path):
    (tmp_path / "a.csv").write_text(re.search(r"```csv\n(.*?)```", PAGE, re.DOTALL)[1])
    assert load(tmp_path / "a.csv").labels == {7: "chair", 9: "coffee table"}
