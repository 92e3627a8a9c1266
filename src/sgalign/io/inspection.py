"""What a map, a download or a folder of maps holds, and what is missing or odd in it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sgalign.errors import InputError, SgalignError
from sgalign.io.datasets import rscan
from sgalign.io.loaded import Loaded
from sgalign.io.loading import find_scenes, read
from sgalign.result import json_id
from sgalign.scene import Scene

SAMPLE_POINTS = 100_000  # enough for a percentile
BULK_PERCENT = (2, 98)
STRAY_REACH = 10  # times the size of the bulk
PLAUSIBLE_SIZE_M = (0.3, 1000.0)  # from a desk top to a campus; beyond, the units are the likelier cause
COARSE_STEP_M = 0.01
SMALL_OBJECT_POINTS = 50
FEWEST_OBJECTS = 3  # to fix a pose without points
NOTABLE_SHARE = 0.05
EXAMPLES = 3


@dataclass(frozen=True)
class Inspection:
    kind: str
    facts: dict[str, Any]
    oddities: list[str]
    rows: list[dict[str, Any]] = field(default_factory=list)
    """One for each object of a map, or for each map of a dataset."""


class Problems:
    """What is wrong in a dataset, by kind, so that a thousand scans with one fault make one line."""

    def __init__(self) -> None:
        self._names: dict[str, list[str]] = {}
        self._refusals: dict[str, None] = {}

    def add(self, problem: str, name: str) -> None:
        self._names.setdefault(problem, []).append(name)

    @contextmanager
    def noting_refusal(self) -> Iterator[None]:
        try:
            yield
        except SgalignError as error:
            self._refusals[str(error)] = None

    def read(self, name: str, path: Path, **loading: Any) -> Scene | None:
        with self.noting_refusal():
            loaded = read(path, **loading)
            for note in loaded.notes:
                self.add(note, name)
            if loaded.scene.dropped:
                self.add("with rows that have no finite coordinates", name)
            return loaded.scene
        return None

    def lines(self) -> list[str]:
        lines = list(self._refusals)
        for problem, names in self._names.items():
            more = f" and {len(names) - EXAMPLES:,} more" if len(names) > EXAMPLES else ""
            lines.append(f"{problem}: {', '.join(names[:EXAMPLES])}{more}")
        return lines


def inspect_map(loaded: Loaded) -> Inspection:
    scene = loaded.scene
    xyz = scene.vertices
    point_counts = np.bincount(scene.point_nodes + 1, minlength=len(scene.ids) + 1)
    facts = {
        "objects": len(scene.ids),
        "points": len(scene.points),
        "unlabelled_points": int(point_counts[0]),
        "dropped_rows": scene.dropped,
        "labels": dict(Counter(scene.labels.values()).most_common()),
        "relations": len(scene.relations),
        "objects_with_attributes": len(scene.attributes),
        "feature_length": 0 if scene.features is None else scene.features.shape[1],
        "viewpoints": 0 if scene.viewpoints is None else len(scene.viewpoints),
        "file_units": loaded.units,
        "extent_m": np.ptp(xyz, axis=0).round(3).tolist(),
        "middle_m": ((xyz.min(axis=0) + xyz.max(axis=0)) / 2).round(3).tolist(),
    }
    rows = [
        {"id": json_id(node), "label": scene.labels.get(node), "points": int(count), "centre_m": centre.tolist()}
        for node, count, centre in zip(scene.ids, point_counts[1:], scene.centres.round(3), strict=True)
    ]
    oddities = [*loaded.notes, *_odd_graph(scene, point_counts[1:]), *_odd_geometry(scene, xyz)]
    return Inspection(loaded.format, facts, oddities, rows)


def _odd_graph(scene: Scene, point_counts: np.ndarray) -> Iterator[str]:
    if not scene.ids:
        yield "there are no objects: it can be registered, but nothing can be matched"
    elif not scene.labels:
        yield "no object has a label, so matching rests on geometry"
    elif all(label.removeprefix("-").isdecimal() for label in scene.labels.values()):
        yield "the labels are class numbers, which help only against a map with the same numbering"
    if 0 < len(scene.labels) < len(scene.ids):
        yield f"objects without a label: {len(scene.ids) - len(scene.labels):,}"
    if not scene.has_points and len(scene.ids) < FEWEST_OBJECTS:
        yield f"a map without points needs at least {FEWEST_OBJECTS} objects to fix a pose"
    if scene.has_points and (small := int((point_counts < SMALL_OBJECT_POINTS).sum())):
        yield f"objects with fewer than {SMALL_OBJECT_POINTS} points: {small:,}"


def _odd_geometry(scene: Scene, xyz: np.ndarray) -> Iterator[str]:
    if scene.dropped:
        yield f"rows dropped for having no finite coordinates: {scene.dropped:,}"
    sample = xyz[:: 1 + len(xyz) // SAMPLE_POINTS]
    low, high = np.percentile(sample, BULK_PERCENT, axis=0, method="nearest")
    size_m = float(np.linalg.norm(high - low))
    if size_m > PLAUSIBLE_SIZE_M[1]:
        yield f"it is {size_m:,.0f} m across; if the file is in millimetres or centimetres, say so with --units"
    elif size_m < PLAUSIBLE_SIZE_M[0]:
        yield f"it is only {size_m:.2g} m across; coordinates must be in metres, not degrees or kilometres"
    outside = ((xyz < low - STRAY_REACH * size_m) | (xyz > high + STRAY_REACH * size_m)).any(axis=1)
    if size_m > 0 and outside.any():
        yield f"stray {'points' if scene.has_points else 'objects'} far from the rest: {int(outside.sum()):,}"
    step_m = float(np.spacing(np.abs([low, high]).max().astype(np.float32)))
    if step_m > COARSE_STEP_M and scene.has_points and (sample.astype(np.float32) == sample).all():
        yield f"this far from the origin, its single-precision coordinates are {step_m:.2g} m apart; export doubles"
    distinct = len(np.unique((xyz - low) @ np.sqrt([2.0, 3.0, 5.0])))  # no two grid points share this sum
    if distinct < (1 - NOTABLE_SHARE) * len(xyz):
        yield f"{1 - distinct / len(xyz):.0%} of the positions repeat another"


def is_download(root: Path) -> bool:
    has_semseg = any(map(rscan.semseg_file, rscan.scan_folders(root).values()))
    return has_semseg or rscan.find_file(root, rscan.ROOM_LIST) is not None


def inspect_download(root: Path) -> Inspection:
    """A 3RScan download, whole or partial. Every mesh is read."""
    scans, rooms = rscan.scan_folders(root), rscan.read_rooms(root)
    listed = {name: room for room in rooms for name in room.scans}
    rows, problems = [], Problems()
    for name, folder in scans.items():
        room = listed.get(name)
        rows.append({"scan": name, "split": room and room.split, **_scan_row(name, folder, problems)})
        if rooms and room is None:
            problems.add("not listed in 3RScan.json", name)
        elif room and room.reference not in scans:
            problems.add("rescans whose reference is absent", name)
    facts = {
        "scans": len(scans),
        "rooms": len({listed[name] for name in scans if name in listed}),
        "rescans": sum(name != listed[name].reference for name in scans if name in listed),
        "splits": dict(Counter(row["split"] for row in rows if row["split"])),
        "scans_in_3rscan_json": len(listed),
    }
    missing = [] if rooms else ["3RScan.json is missing, so rooms, splits and the rescans' poses are unknown"]
    missing += [] if scans else ["there is no scan folder, either directly inside it or under scans/"]
    return Inspection("3RScan download", facts, missing + problems.lines(), rows)


def _scan_row(name: str, folder: Path, problems: Problems) -> dict[str, Any]:
    has_mesh, has_semseg = rscan.mesh_file(folder) is not None, rscan.semseg_file(folder) is not None
    has_sequence = rscan.sequence_path(folder) is not None
    lacks = {
        "without a labelled mesh": not has_mesh,
        "without a semseg": not has_semseg,
        "without camera poses (prepare uses a virtual sweep)": not has_sequence,
    }
    scene = problems.read(name, folder) if has_mesh or has_semseg else None
    if scene is not None:
        lacks["without relations (3DSSG's relationships.json)"] = not scene.relations
        lacks["without attributes (3DSSG's objects.json)"] = not scene.attributes
    for problem in filter(lacks.get, lacks):
        problems.add(problem, name)
    return {**counts_of(scene), "sequence": has_sequence}


def inspect_folder(folder: Path, **loading: Any) -> Inspection:
    """Any folder with maps under it."""
    problems = Problems()
    scenes = ((path.relative_to(folder).as_posix(), path) for path in find_scenes(folder))
    rows = [{"map": name, **counts_of(problems.read(name, path, **loading))} for name, path in scenes]
    if not rows:
        raise InputError(f"{folder}: holds no map that sgalign reads; check the folder")
    readable = sum(row["objects"] is not None for row in rows)
    return Inspection("folder of maps", {"maps": readable, "unreadable": len(rows) - readable}, problems.lines(), rows)


def counts_of(scene: Scene | None) -> dict[str, int | None]:
    if scene is None:
        return dict.fromkeys(("objects", "points", "relations"))
    return {"objects": len(scene.ids), "points": len(scene.points), "relations": len(scene.relations)}
