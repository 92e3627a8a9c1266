"""The layouts of 3RScan, 3DSSG and the sub-scans that SGAligner's scripts cut from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from sgalign.errors import InputError
from sgalign.io.fields import described
from sgalign.io.files import check_file, decode_json, read_json, reading
from sgalign.io.formats.arrays import read_npy
from sgalign.io.formats.ply import read_ply
from sgalign.io.loaded import Choices, Loaded
from sgalign.scene import Relation, Scene

# The mesh in the scan's own frame comes first: camera poses and semseg boxes are in that frame.
MESH_NAMES = (
    "labels.instances.annotated.v2.ply",
    "labels.instances.annotated.ply",
    "labels.instances.align.annotated.v2.ply",
    "data.npy",
)
ROOM_LIST = "3RScan.json"
SEMSEG_NAMES = ("semseg.v2.json", "semseg.json")
SCAN_HOLDERS = ("scans", "scenes")
FILE_HOLDERS = ("", "files", "3DSSG", "3DSSG_subset", "files/orig")
SPLITS = ("train", "val", "validation", "test")
CACHED_FILES = 16  # every annotation file of a download at once

Triple = tuple[float, float, float]
ColumnMajor = Annotated[list[float], msgspec.Meta(min_length=16, max_length=16)]


@dataclass(frozen=True)
class Graph:
    labels: Mapping[int, str]
    relations: tuple[Relation, ...]
    attributes: Mapping[int, tuple[str, ...]]


@dataclass(frozen=True, eq=False)
class RecordedMove:
    reference_id: int
    rescan_id: int
    T_rescan_from_reference: np.ndarray | None
    """Takes the object from its place in the raw reference to its place in the raw rescan."""
    symmetry: int = 0


@dataclass(frozen=True, eq=False)
class RescanRecord:
    scan: str
    T_reference_from_rescan: np.ndarray | None
    """None in the test rooms, whose ground truth is withheld."""
    moved: tuple[RecordedMove, ...]
    nonrigid: tuple[int, ...]
    removed: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Room:
    reference: str
    split: str
    """train, validation or test"""
    rescans: tuple[RescanRecord, ...]
    ambiguity: tuple[frozenset[int], ...]
    """Groups of objects that cannot be told apart."""

    @property
    def scans(self) -> list[str]:
        return [self.reference, *(rescan.scan for rescan in self.rescans)]


class _Box(msgspec.Struct, rename="camel"):
    centroid: Triple
    axes_lengths: Triple


class _Group(msgspec.Struct, rename="camel"):
    object_id: int
    label: str = ""
    obb: _Box | None = None


class _Semseg(msgspec.Struct, rename="camel"):
    seg_groups: list[_Group]


class _Object(msgspec.Struct):
    id: int
    label: str = ""
    attributes: dict[str, list[str]] = {}


class _Entry(msgspec.Struct):
    """A scan's part of a 3DSSG file, left undecoded until that scan is asked for."""

    scan: str
    objects: msgspec.Raw = msgspec.Raw(b"[]")
    relationships: msgspec.Raw = msgspec.Raw(b"[]")


class _Entries(msgspec.Struct):
    scans: list[_Entry]


class _Rigid(msgspec.Struct):
    instance_reference: int
    instance_rescan: int
    transform: ColumnMajor | None = None
    symmetry: int = 0


class _Rescan(msgspec.Struct):
    reference: str  # the rescan's own id
    transform: ColumnMajor | None = None
    rigid: list[_Rigid | int] = []
    nonrigid: tuple[int, ...] = ()
    removed: tuple[int, ...] = ()


class _Swap(msgspec.Struct):
    instance_source: int
    instance_target: int


class _Room(msgspec.Struct):
    reference: str
    type: str = "train"
    scans: list[_Rescan] = []
    ambiguity: list[list[_Swap]] = []


def find_file(root: str | Path, name: str) -> Path | None:
    """One of the download's own files, such as 3RScan.json."""
    return _first_file(Path(root), *(f"{holder or '.'}/{name}" for holder in FILE_HOLDERS))


def mesh_file(folder: str | Path) -> Path | None:
    return _first_file(Path(folder), *MESH_NAMES)


def semseg_file(folder: str | Path) -> Path | None:
    return _first_file(Path(folder), *SEMSEG_NAMES)


def sequence_path(folder: str | Path) -> Path | None:
    return next((path for name in ("sequence", "sequence.zip") if (path := Path(folder, name)).exists()), None)


def scan_folders(root: str | Path) -> dict[str, Path]:
    """By scan id, each folder of a download that holds a mesh, a semseg or a sequence."""
    holders = [holder for name in ("", *SCAN_HOLDERS) if (holder := Path(root, name)).is_dir()]
    folders = sorted(folder for holder in holders for folder in holder.iterdir() if folder.is_dir())
    return {
        folder.name: folder for folder in folders if mesh_file(folder) or semseg_file(folder) or sequence_path(folder)
    }


def read_scan(folder: Path, choices: Choices) -> Loaded:
    """A scan's folder. Without a mesh, its semseg gives a map of objects."""
    mesh = mesh_file(folder)
    if mesh is None:
        return Loaded(read_objects(folder), "3RScan semseg", ("there is no labelled mesh, so the map has no points",))
    return read_mesh(mesh, choices)


def read_mesh(path: Path, choices: Choices) -> Loaded:
    """A scan's mesh or data.npy, named from the files around it. Without those, class numbers are the labels."""
    with reading(path):
        check_file(path)
        loaded = read_npy(path, choices) if path.suffix == ".npy" else read_ply(path, choices, as_surface=False)
    graph = read_graph(path.parent)
    scene, notes = loaded.scene, loaded.notes
    if choices.label_fields:
        labels = scene.labels
    elif graph.labels:
        labels = graph.labels
        if semseg_file(path.parent) and (unnamed := sorted(set(scene.ids) - graph.labels.keys())):
            notes += (f"{len(unnamed)} objects of the mesh are not in the semseg (such as {unnamed[0]})",)
    else:
        names = _class_names(path.parent)
        labels = {node: names.get(number, number) for node, number in scene.labels.items()}
    scene = described(scene, labels, relations=graph.relations, attributes=graph.attributes)
    return Loaded(scene, "SGAligner data.npy" if path.suffix == ".npy" else "3RScan scan", notes)


def read_objects(folder: str | Path) -> Scene:
    """The boxes of a scan's semseg as a map without points, in the scan's own frame."""
    path = semseg_file(folder)
    if path is None:
        raise InputError(f"{folder}: has no {SEMSEG_NAMES[0]}; download it for this scan")
    return read_semseg(path)


def read_semseg(path: Path) -> Scene:
    graph = read_graph(path.parent)
    groups = read_json(path, _Semseg).seg_groups
    labels = dict(graph.labels) | {group.object_id: group.label for group in groups}
    boxes = {group.object_id: group.obb for group in groups if group.obb}
    with reading(path):
        centres, sizes = [box.centroid for box in boxes.values()], [box.axes_lengths for box in boxes.values()]
        return Scene.from_objects(list(boxes), centres, labels, graph.relations, sizes, graph.attributes)


def read_graph(folder: str | Path) -> Graph:
    """What a scan's semseg and the download's objects and relationships files say of it."""
    folder = Path(folder).absolute()
    groups = read_json(semseg, _Semseg).seg_groups if (semseg := semseg_file(folder)) else []
    objects = _annotations(folder, "objects", _Object)
    relations = _annotations(folder, "relationships", tuple[int, int, Any, str])
    return Graph(
        labels={entry.id: entry.label for entry in objects if entry.label} | {g.object_id: g.label for g in groups},
        relations=tuple(dict.fromkeys((subject, target, name) for subject, target, _, name in relations)),
        attributes={entry.id: tuple(word for kind in entry.attributes.values() for word in kind) for entry in objects},
    )


def read_rooms(root: str | Path) -> tuple[Room, ...]:
    """The rooms that 3RScan.json lists, downloaded or not; none without that file."""
    path = find_file(root, ROOM_LIST)
    return () if path is None else _rooms(path.resolve(), _stamp(path))


def _first_file(folder: Path, *names: str) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_file()), None)


def _roots(folder: Path) -> list[Path]:
    """Where the files that describe the scan in `folder` may lie."""
    above = folder.resolve().parent if folder.name == ".." else folder.parent
    return [folder, above, above.parent] if above.name in SCAN_HOLDERS else [folder, above]


def _stamp(path: Path) -> tuple[int, int]:
    """Part of a cache key, so that a file that has changed is read again."""
    status = path.stat()
    return status.st_mtime_ns, status.st_size


def _annotations(folder: Path, kind: str, schema: Any) -> list[Any]:
    """A scan's objects or relationships, from the first file that has the scan: the whole set before its subsets."""
    names = [f"{kind}.json", *(f"{kind}{part}_{split}.json" for part in ("_subscenes", "") for split in SPLITS)]
    holders = [root / holder for root in _roots(folder) for holder in FILE_HOLDERS if (root / holder).is_dir()]
    for path in (holder / name for name in names for holder in holders):
        if path.is_file() and (entries := _entries_by_scan(path, _stamp(path)).get(folder.name)):
            with reading(path):
                return [item for entry in entries for item in decode_json(getattr(entry, kind), list[schema])]
    return []


@lru_cache(maxsize=CACHED_FILES)
def _entries_by_scan(path: Path, stamp: tuple[int, int]) -> dict[str, list[_Entry]]:
    by_scan: dict[str, list[_Entry]] = {}
    for entry in read_json(path, _Entries).scans:
        by_scan.setdefault(entry.scan, []).append(entry)
    return by_scan


def _class_names(folder: Path) -> dict[str, str]:
    """3DSSG's name for each class number, where its classes.txt is at hand."""
    path = next((found for root in _roots(folder.absolute()) if (found := find_file(root, "classes.txt"))), None)
    if path is None:
        return {}
    with reading(path):
        rows = [line.split("\t") for line in path.read_text("utf-8-sig").splitlines()]
    return {row[0]: row[1] for row in rows if len(row) > 1}


@lru_cache(maxsize=CACHED_FILES)
def _rooms(path: Path, stamp: tuple[int, int]) -> tuple[Room, ...]:
    return tuple(
        Room(room.reference, room.type, tuple(map(_rescan, room.scans)), tuple(map(_swappable, room.ambiguity)))
        for room in read_json(path, list[_Room])
    )


def _rescan(entry: _Rescan) -> RescanRecord:
    rigid = [_Rigid(item, item) if isinstance(item, int) else item for item in entry.rigid]
    moved = tuple(RecordedMove(r.instance_reference, r.instance_rescan, _pose(r.transform), r.symmetry) for r in rigid)
    return RescanRecord(entry.reference, _pose(entry.transform), moved, entry.nonrigid, entry.removed)


def _swappable(swaps: list[_Swap]) -> frozenset[int]:
    return frozenset(node for swap in swaps for node in (swap.instance_source, swap.instance_target))


def _pose(column_major: list[float] | None) -> np.ndarray | None:
    return None if column_major is None else np.reshape(column_major, (4, 4)).T
