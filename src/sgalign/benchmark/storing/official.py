"""A folder written by the official SGAligner scripts, read as it is. Its pickles are never opened."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import msgspec
import numpy as np

from sgalign.benchmark.conditions import SUBSCANS
from sgalign.benchmark.storing.cases import MIN_NODE_POINTS, PairCase, Truth
from sgalign.benchmark.storing.dataset import Benchmark, Description
from sgalign.benchmark.storing.prepared import file_hash
from sgalign.errors import InputError
from sgalign.io import load
from sgalign.io.datasets.rscan import read_rooms
from sgalign.io.files import read_json
from sgalign.scene import Scene
from sgalign.synthetic.cutting import regrouped

MAX_SUBSCANS = 8  # the official scripts keep seven for each scan


class OfficialPair(msgspec.Struct, rename="camel"):
    src: str
    ref: str
    overlap: float
    anchor_ids: list[int]


def anchor_files(folder: Path) -> dict[str, Path]:
    """The list of pairs for each split. Newer scripts write it under files/orig."""
    places = [folder / "files" / "orig", folder / "files"]
    lists = {split: [place / f"anchors_{split}.json" for place in places] for split in ("val", "train")}
    return {split: path for split, paths in lists.items() for path in reversed(paths) if path.is_file()}


def without_small_objects(scene: Scene) -> Scene:
    return regrouped(scene, scene.points, scene.point_nodes, MIN_NODE_POINTS)


class OfficialFolder(Benchmark):
    """Both sides of a pair share their frame, their vertices and their ids."""

    shares_ids = True

    def __init__(self, folder: Path, split: str) -> None:
        self.folder = folder
        lists = anchor_files(folder)
        split = split if split in lists else next(iter(lists))
        self._entries = read_json(lists[split], list[OfficialPair])
        if not self._entries:
            raise InputError(f"{lists[split]}: lists no pairs; run the official scripts again")
        names = sorted({name for entry in self._entries for name in (entry.src, entry.ref)})
        self._subscans: dict[str, list[str]] = {}
        for name in names:
            self._subscans.setdefault(_scan_of(name), []).append(name)
        graphs = sorted((folder / "files").glob(f"*_subscenes_{split}.json"))
        hashes = "".join(map(file_hash, [lists[split], *graphs, *map(self._file, names)]))
        self.description = Description(
            hash=hashlib.sha256(hashes.encode()).hexdigest(),
            protocol="official",
            source="official",
            split=split,
            seed=None,
            counts={SUBSCANS: len(self._entries)},
        )

    def cases(self) -> Iterator[PairCase]:
        rooms = self._rooms()
        scene = lru_cache(MAX_SUBSCANS)(self.scene)
        for entry in sorted(self._entries, key=lambda entry: (entry.src, entry.ref)):
            scan = _scan_of(entry.src)
            truth = _truth(entry, scene(entry.src), scene(entry.ref))
            yield PairCase(
                f"{entry.src}:{entry.ref}", SUBSCANS, rooms.get(scan, scan), scan, entry.src, entry.ref, truth
            )

    def scene(self, name: str) -> Scene:
        return without_small_objects(load(self._file(name)))

    def whole_scan(self, name: str) -> Scene:
        """The folder holds no whole scans, so the union of a scan's sub-scans stands in."""
        points = np.concatenate([load(self._file(part)).points for part in self._subscans[name]])
        return Scene.from_points(np.unique(_as_keys(points)).view(float).reshape(-1, 3))

    def _file(self, name: str) -> Path:
        return self.folder / "scans" / name / "data.npy"

    def _rooms(self) -> dict[str, str]:
        """Each scan's room, where 3RScan.json lies in the folder or, as the scripts leave it, in the one above."""
        rooms = read_rooms(self.folder) or read_rooms(self.folder.resolve().parent)
        return {scan: room.reference for room in rooms for scan in room.scans}


def _scan_of(subscan: str) -> str:
    return subscan.rsplit("_", 1)[0]


def _as_keys(points: np.ndarray) -> np.ndarray:
    """Each point as one value, so that sets of points can be compared."""
    return np.ascontiguousarray(points).view(f"V{3 * points.itemsize}").ravel()


def _truth(entry: OfficialPair, src: Scene, ref: Scene) -> Truth:
    partners: dict[int, tuple[int, ...]] = {node: (node,) for node in src.ids if node in ref.index}
    shared = np.isin(_as_keys(src.points), _as_keys(ref.points))
    if not shared.any():
        raise InputError(
            f"the sub-scans {entry.src} and {entry.ref} are listed as a pair, but have no point in common; "
            "use the files as the official scripts wrote them"
        )
    return Truth(
        pose=np.eye(4).tolist(),
        partners=partners,
        anchors=tuple(node for node in partners if node in entry.anchor_ids),
        shared_bits=np.packbits(shared).tobytes(),
        overlap=entry.overlap,
        whole=_scan_of(entry.ref),
        whole_pose=np.eye(4).tolist(),
    )
