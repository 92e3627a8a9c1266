"""KITTI's scans, with SemanticKITTI's instances where their file is at hand."""

from pathlib import Path

import numpy as np

from sgalign.errors import InputError
from sgalign.io.fields import NO_FIELD
from sgalign.io.files import check_file, check_points, reading
from sgalign.io.loaded import Choices, Loaded
from sgalign.scene import Scene

CLASS_SPAN = 2**16  # a label's lower half is the class and its upper half the instance
# The classes that have instances. From 252 on they are those that move, named here as when they stand.
CLASSES = {10: "car", 11: "bicycle", 13: "bus", 15: "motorcycle", 16: "on-rails", 18: "truck", 20: "other-vehicle"}
CLASSES |= {30: "person", 31: "bicyclist", 32: "motorcyclist"}
CLASSES |= {moving: CLASSES[still] for moving, still in enumerate((10, 31, 30, 32, 16, 13, 18, 20), start=252)}


def read_kitti(path: Path, choices: Choices) -> Loaded:
    width = 5 if path.name.lower().endswith(".pcd.bin") else 4  # nuScenes adds the ring
    count, rest = divmod(path.stat().st_size, 4 * width)
    check_points(count)
    rows = np.fromfile(path, "<f4", count * width).reshape(count, width)
    with np.errstate(invalid="ignore"):
        if rest or (rows[:, 3] < 0).any():  # rows of another width put coordinates among the intensities
            raise InputError("is cut off, or is not KITTI's float32 rows of x, y, z, intensity; convert it to PLY")
    places = (path.with_suffix(".label"), path.absolute().parent.parent / "labels" / f"{path.stem}.label")
    label_file, ids = next(filter(Path.is_file, places), None), np.zeros(count, np.uint32)
    if label_file and choices.instance_fields[:1] != (NO_FIELD,):
        with reading(label_file):
            check_file(label_file)
            if label_file.stat().st_size != ids.nbytes:
                raise InputError(f"does not hold one label for each of the {count:,} points of its scan; copy it again")
            ids = np.fromfile(label_file, "<u4")
        ids[ids < CLASS_SPAN] = 0
    named = [] if choices.label_fields[:1] == (NO_FIELD,) else np.unique(ids).tolist()
    labels = {node: CLASSES.get(node % CLASS_SPAN, str(node % CLASS_SPAN)) for node in named}
    return Loaded(Scene.from_points(rows[:, :3], ids, labels, viewpoints=np.zeros(3)), "KITTI scan")
