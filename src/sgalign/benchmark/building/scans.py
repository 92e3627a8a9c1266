"""Where rooms come from: a 3RScan download, a folder of any labelled scenes, or the generator."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from sgalign.benchmark.building.sequences import Track, read_track
from sgalign.benchmark.conditions import OBJECT_CHANGES, OBJECTS, PREDICTED
from sgalign.benchmark.recipe import Recipe
from sgalign.errors import InputError, SgalignError
from sgalign.io import find_scenes, load
from sgalign.io.datasets import fusion, rscan
from sgalign.io.datasets.rscan import ROOM_LIST
from sgalign.scene import Scene
from sgalign.synthetic import make_rescan, object_map

ALIGNED_MARK = ".align."  # in the name of a mesh that was already moved into its reference's frame
LEAST_NAMED_SHARE = 0.5  # below it, a mesh and its semseg are not of the same annotation
_SPLIT_NAMES = {"train": "train", "val": "validation"}


@dataclass
class Scan:
    """What could be read of one scan. Every part is in the scan's own frame."""

    name: str
    rescan: rscan.RescanRecord | None = None
    """How it relates to the room's reference, unless it is that reference or nothing is known."""
    cloud: Scene | None = None
    track: Track | None = None
    objects: Scene | None = None
    predicted: Scene | None = None

    @property
    def T_room_from_scan(self) -> np.ndarray:
        T = None if self.rescan is None else self.rescan.T_reference_from_rescan
        return np.eye(4) if T is None else T


@dataclass
class ScannedRoom:
    name: str
    """Also the name of its reference scan, where it has one."""
    scans: list[Scan] = field(default_factory=list)
    ambiguity: tuple[frozenset[int], ...] = ()
    """Sets of objects that nobody could tell apart."""
    skipped: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def skipping(self, what: str) -> Iterator[None]:
        """Note why something cannot be used, and go on without it."""
        try:
            yield
        except SgalignError as error:
            self.skipped[what] = str(error)


@dataclass(frozen=True)
class FoundRooms:
    kind: str
    rooms: list[Callable[[], ScannedRoom]]
    """Each reads one room, in whichever worker calls it."""
    skipped: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Files:
    scan: Path
    segmentations: list[Path] | None
    """Candidates for its predicted graph; None where none is expected."""


def find_rooms(root: Path | None, recipe: Recipe, ignore: Path) -> FoundRooms:
    for folder in (root, recipe.predicted):
        if folder is not None and not folder.is_dir():
            raise InputError(f"{folder}: is not a folder; give the one that holds the scans")
    if root is not None and rscan.find_file(root, ROOM_LIST) is not None:
        return _download(root, recipe)
    if recipe.split != "all":
        raise InputError(f"{root or 'generated rooms'}: only {ROOM_LIST} defines splits; add it, or use --split all")
    if root is not None:
        return _folder(root, recipe, ignore)
    return FoundRooms("generated", [partial(_generated_room, number, recipe) for number in range(recipe.generate or 0)])


def _download(root: Path, recipe: Recipe) -> FoundRooms:
    folders, listed = rscan.scan_folders(root), rscan.read_rooms(root)
    known = {name for room in listed for name in room.scans}
    strays = [rscan.Room(name, "unlisted", (), ()) for name in folders if name not in known]
    rooms: list[Callable[[], ScannedRoom]] = []
    segmentations, skipped, absent = _segmentations(recipe.predicted), {}, 0
    for room in sorted([*listed, *strays], key=lambda room: room.reference):
        present = {name: _files(folders[name], segmentations) for name in room.scans if name in folders}
        if recipe.split == "all" or room.split in (recipe.split, _SPLIT_NAMES[recipe.split]):
            absent += len(room.scans) - len(present)
            rooms += [partial(_downloaded_room, room, present, recipe)] if present else []
        elif room.reference not in known:
            skipped[room.reference] = f"{ROOM_LIST} does not list it, so its split is unknown"
    if not rooms:
        raise InputError(f"{root}: holds no scan folder of the split {recipe.split}; download some, or change --split")
    if absent:
        skipped[f"{absent:,} scans"] = f"listed in {ROOM_LIST}, but not downloaded"
    return FoundRooms("3rscan", rooms, skipped)


def _downloaded_room(listed: rscan.Room, present: dict[str, _Files], recipe: Recipe) -> ScannedRoom:
    room = ScannedRoom(listed.reference, ambiguity=listed.ambiguity)
    rescans = {rescan.scan: rescan for rescan in listed.rescans}
    for name, files in present.items():
        room.scans.append(scan := Scan(name, rescans.get(name)))
        if OBJECTS in recipe.conditions:
            with room.skipping(f"{name} ({OBJECTS})"):
                scan.objects = rscan.read_objects(files.scan)
        if not {OBJECTS, OBJECT_CHANGES}.issuperset(recipe.conditions):
            with room.skipping(name):
                if rscan.mesh_file(files.scan) is None:
                    raise InputError("has no labelled PLY; semseg files alone serve only --conditions objects")
                _read_cloud(scan, files, room, recipe)
    return room


def _folder(root: Path, recipe: Recipe, ignore: Path) -> FoundRooms:
    """Each scene is a room of its own, but the scenes in one sub-folder are scans of one room."""
    ignored = [folder.resolve() for folder in (ignore, recipe.predicted) if folder is not None]
    is_one_scan = rscan.mesh_file(root) is not None
    base, paths = (root.resolve().parent, [root.resolve()]) if is_one_scan else (root, find_scenes(root))
    segmentations = _segmentations(recipe.predicted)
    by_room: dict[str, dict[str, _Files]] = {}
    for path in paths:
        if not any(path.resolve().is_relative_to(folder) for folder in ignored):
            name = path.relative_to(base)
            room = name if name.parent.name in ("", *rscan.SCAN_HOLDERS) else name.parent
            by_room.setdefault(room.as_posix(), {})[name.as_posix()] = _files(path, segmentations)
    if not by_room:
        raise InputError(f"{root}: holds neither {ROOM_LIST} nor any scene that sgalign reads; check the folder")
    return FoundRooms("scenes", [partial(_folder_room, name, by_room[name], recipe) for name in sorted(by_room)])


def _folder_room(name: str, files: dict[str, _Files], recipe: Recipe) -> ScannedRoom:
    room = ScannedRoom(name, [Scan(scan_name) for scan_name in sorted(files)])
    for scan in room.scans:
        with room.skipping(scan.name):
            _read_cloud(scan, files[scan.name], room, recipe)
    return room


def _read_cloud(scan: Scan, files: _Files, room: ScannedRoom, recipe: Recipe) -> None:
    cloud = load(files.scan)
    if not cloud.has_points:
        raise InputError("has no points, so no sub-scan can be cut from it")
    if not cloud.ids:
        raise InputError("has no instance ids, so there is no object to match")
    if rscan.semseg_file(files.scan) and len(cloud.labels) < LEAST_NAMED_SHARE * len(cloud.ids):
        raise InputError(f"its semseg names only {len(cloud.labels)} of the mesh's {len(cloud.ids)} objects")
    track, mesh = read_track(files.scan), rscan.mesh_file(files.scan)
    if mesh is not None and ALIGNED_MARK in mesh.name:  # the camera poses are in the scan's own frame
        cloud = cloud.transformed(np.linalg.inv(scan.T_room_from_scan))
        track = None if scan.rescan is None else track  # with no transform at hand, the poses may not fit
    scan.track, scan.cloud = track, cloud
    if PREDICTED in recipe.conditions and files.segmentations is not None:
        with room.skipping(f"{scan.name} ({PREDICTED})"):
            if len(files.segmentations) != 1:
                raise InputError(f"{recipe.predicted} has {len(files.segmentations)} scenes of its name; give one")
            scan.predicted = load(files.segmentations[0])


def _segmentations(folder: Path | None) -> dict[str, list[Path]] | None:
    """The scenes under a folder, by each scan name that they could answer to: NAME.ply, NAME/ or NAME/any.ply."""
    if folder is None:
        return None
    named: dict[str, list[Path]] = {}
    for path in find_scenes(folder):
        for name in {_bare_name(path), path.parent.name}:
            named.setdefault(name, []).append(path.absolute())
    return named


def _files(path: Path, segmentations: dict[str, list[Path]] | None) -> _Files:
    path = path.absolute()
    if segmentations is not None:
        return _Files(path, segmentations.get(_bare_name(path), []))
    return _Files(path, [path / fusion.CLOUD_NAME] if (path / fusion.CLOUD_NAME).is_file() else None)


def _bare_name(path: Path) -> str:
    return path.name if path.is_dir() else path.stem


def _generated_room(number: int, recipe: Recipe) -> ScannedRoom:
    name = f"generated-{recipe.seed}-{number:05}"
    generated = make_rescan(recipe.rng(name))
    moves = tuple(rscan.RecordedMove(node, node, motion, 0) for node, motion in generated.moved.items())
    rescan = rscan.RescanRecord(f"{name}-rescan", np.eye(4), moves, (), generated.removed)
    return ScannedRoom(
        name,
        [
            Scan(name, cloud=generated.before, objects=object_map(generated.before)),
            Scan(rescan.scan, rescan, cloud=generated.after, objects=object_map(generated.after)),
        ],
    )
