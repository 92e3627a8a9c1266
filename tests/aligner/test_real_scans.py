import json

import numpy as np
import pytest
from shapes import error_m

from sgalign import align, load


def scan(data, prefix):
    return next((data / "3rscan").glob(f"{prefix}*"))


def test_the_official_example_pair(data):
    src, ref = (load(data / "formats" / "sgaligner" / name / "data.npy") for name in ("scene_1", "scene_2"))
    found = align(src, ref)
    assert error_m(found, np.eye(4), src) < 0.1
    assert sum(match.src_id == match.ref_id for match in found.matches) >= 11


@pytest.mark.parametrize("rescan", ["0ad2d3a5", "0ad2d3a7"])
def test_rescans_agree_with_3rscan(data, rescan):
    rooms = json.loads((data / "3rscan" / "3RScan.json").read_text())
    (truth,) = (s["transform"] for room in rooms for s in room["scans"] if s["reference"].startswith(rescan))
    src = load(scan(data, rescan))
    assert error_m(align(src, load(scan(data, "0ad2d3a3"))), np.reshape(truth, (4, 4)).T, src) < 0.1


def test_two_rooms_are_refused(data, cli):
    assert cli("align", scan(data, "0ad2d3a3"), scan(data, "7272e161")).code == 1


def test_clouds_without_instances(data):
    folder = data / "formats" / "unlabelled"
    src = load(folder / "src.npy")
    assert error_m(align(src, load(folder / "ref.npy")), np.load(folder / "gt.npy"), src) < 0.1
