"""The real test data as the mosaic, locate and changes scripts read it."""

import gzip
import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np

from sgalign import Scene

data_option = click.option("--data", type=Path, envvar="SGALIGN_TEST_DATA", help="The folder of real scans.")


@dataclass(frozen=True)
class ObjectScan:
    name: str
    scene: Scene
    T_room_from_scan: np.ndarray
    moved: frozenset[int]


def object_rooms(data: Path) -> list[list[ObjectScan]]:
    """3RScan's rooms as object maps: each one's reference, then its rescans. Ids hold within a room."""

    def read(scan: dict) -> ObjectScan:
        labels = dict(zip(scan["ids"], scan["labels"], strict=True))
        scene = Scene.from_objects(scan["ids"], scan["centres"], labels, scan["relations"])
        return ObjectScan(scan["scan"], scene, np.array(scan["T_room_from_scan"]), frozenset(scan.get("moved", ())))

    rooms = json.loads(gzip.decompress((data / "objects.json.gz").read_bytes()))
    return [[read(scan) for scan in room["scans"]] for room in rooms]


def cloud_rooms(data: Path) -> list[list[Scene]]:
    """Each room's scans, in one frame with z up."""
    rooms = defaultdict(list)
    for path in sorted((data / "rooms").glob("*.npz")):
        with np.load(path) as scan:
            labels = dict(zip(scan["label_ids"].tolist(), scan["labels"].tolist(), strict=True))
            rooms[str(scan["room"])].append(Scene.from_points(scan["points"], scan["instance_ids"], labels))
    return list(rooms.values())
