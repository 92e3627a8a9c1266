import json
import zipfile

import numpy as np
import pytest

from sgalign.benchmark.prepare import prepare
from sgalign.benchmark.recipe import Recipe
from sgalign.geometry.rigid import inverse, random_pose
from sgalign.synthetic import camera_sweep, make_rescan

SPARSE = 150  # points for each square metre: quick, and still enough to align
INFO = (
    "m_colorWidth = 960\nm_colorHeight = 540\nm_calibrationColorIntrinsic = 760 0 480 0 0 760 270 0 0 0 1 0 0 0 0 1 \n"
)


@pytest.fixture(scope="session")
def strict(tmp_path_factory):
    """Twelve pairs of a generated room."""
    folder = tmp_path_factory.mktemp("strict")
    prepare(None, folder, Recipe(generate=1, max_pairs=12))
    return folder


@pytest.fixture(scope="session")
def download(tmp_path_factory):
    """Generated rooms in 3RScan's layout: a train room with an unaligned rescan, and a validation room.

    Only the rescan has camera poses. The train room's first two walls are declared interchangeable.
    """
    root = tmp_path_factory.mktemp("download")
    visits, other = make_rescan(1, points_per_m2=SPARSE), make_rescan(2, points_per_m2=SPARSE).before
    T_rescan_from_room = random_pose(np.random.default_rng(0))
    scenes = {"first": visits.before, "again": visits.after.transformed(T_rescan_from_room), "other": other}
    for name, scene in scenes.items():
        write_scan(root / name, scene)
    with zipfile.ZipFile(root / "again" / "sequence.zip", "w") as archive:
        archive.writestr("_info.txt", INFO)
        poses = np.concatenate([camera_sweep(visits.after.points, seed) for seed in range(3)])
        for frame, pose in enumerate(T_rescan_from_room @ poses):
            archive.writestr(f"frame-{frame:06}.pose.txt", "\n".join(" ".join(map(str, row)) for row in pose))
    rescan = {
        "reference": "again",
        "transform": column_major(inverse(T_rescan_from_room)),
        "removed": visits.removed,
        "rigid": [
            {
                "instance_reference": node,
                "instance_rescan": node,
                "symmetry": 1,
                "transform": column_major(T_rescan_from_room @ T),
            }
            for node, T in visits.moved.items()
        ],
    }
    walls = [[{"instance_source": 2, "instance_target": 3}]]
    rooms = [
        {"reference": "first", "type": "train", "scans": [rescan], "ambiguity": walls},
        {"reference": "other", "type": "validation", "scans": [{"reference": "never-downloaded"}]},
    ]
    (root / "3RScan.json").write_text(json.dumps(rooms))
    relations = [
        {"scan": name, "relationships": [[a, b, 0, predicate] for a, b, predicate in scene.relations]}
        for name, scene in scenes.items()
    ]
    (root / "relationships.json").write_text(json.dumps({"scans": relations}))
    return root


@pytest.fixture(scope="session")
def everything(download, tmp_path_factory):
    """Every condition, cut from `download`. The predicted graphs are the annotated ones."""
    folder = tmp_path_factory.mktemp("everything")
    prepare(download, folder, Recipe(conditions=("all",), predicted=download))
    return folder


def column_major(T):
    return T.T.ravel().tolist()


def write_scan(folder, scene):
    folder.mkdir()
    header = f"ply\nformat ascii 1.0\nelement vertex {len(scene.points)}\n"
    header += "".join(f"property float {axis}\n" for axis in "xyz") + "property ushort objectId\nend_header"
    rows = np.column_stack([scene.points, scene.instance_ids])
    np.savetxt(folder / "labels.instances.annotated.v2.ply", rows, "%.4f %.4f %.4f %d", header=header, comments="")
    groups = [
        {"objectId": node, "label": scene.labels[node], "obb": {"centroid": centre, "axesLengths": [1, 1, 1]}}
        for node, centre in zip(scene.ids, scene.centres.tolist(), strict=True)
    ]
    (folder / "semseg.v2.json").write_text(json.dumps({"segGroups": groups}))
