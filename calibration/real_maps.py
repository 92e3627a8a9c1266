"""The real maps under DATA: prepared excerpts where there are any, and otherwise the data sets as downloaded."""

import gzip
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from sgalign import Scene, load
from sgalign.geometry.rigid import make_pose
from sgalign.io.datasets import rscan

MOST_ROOMS = 60  # of each download; every worker holds their points
LIDAR_STEP_M = 0.005
PAIRS_PER_DRIVE, FARTHEST_M = 200, 50.0


@dataclass(frozen=True, eq=False)
class Scan:
    """With z up. A room's scans share one frame."""

    room: str
    scene: Scene
    stable_ids: bool
    """Whether the room's other scans use the same ids."""
    whole: bool = False
    """Whether it is one sweep already."""


@cache
def room_scans(data: Path) -> list[Scan]:
    if not (data / "rooms").is_dir():
        rooms = _rooms_of_3rscan(data / "3rscan", rscan.mesh_file, load, MOST_ROOMS)
        # ScanNet's scans of one room have frames of their own, so only the first is taken.
        firsts = sorted(data.glob("scannet/**/scene*_00"))[:MOST_ROOMS]
        return [Scan(name, scene, True) for name, scenes in rooms.items() for scene in scenes] + [
            Scan(folder.name, load(folder), False) for folder in firsts
        ]
    scans = []
    for path in sorted([*data.glob("rooms/*.npz"), *data.glob("depth/*.npz")]):
        with np.load(path) as file:
            labels = dict(zip(file["label_ids"].tolist(), file["labels"].tolist(), strict=True))
            scene, depth = Scene.from_points(file["points"], file["instance_ids"], labels), "frames" in file
            scans.append(Scan(str(file["room"]), scene, depth or bool(file["shared_ids"]), depth))
    return scans


@cache
def object_rooms(data: Path) -> list[list[Scene]]:
    """Per room that was scanned again, its maps of objects in one frame, the reference first."""
    rooms = [
        [object_scene(scan).transformed(scan["T_room_from_scan"]) for scan in room["scans"]]
        for room in listed(data / "objects.json.gz")
    ] or _rooms_of_3rscan(data / "3rscan", rscan.semseg_file, rscan.read_objects).values()
    return [scenes for scenes in rooms if len(scenes) > 1]


@cache
def drives(data: Path) -> dict[Path, np.ndarray]:
    """Per folder of LiDAR scans, rows of: a reference's number, a source's, their distance, and the 3x4 pose."""
    prepared = {path.parent: np.loadtxt(path, ndmin=2) for path in sorted(data.glob("lidar/*/pairs.txt"))}
    return prepared or {path.parent: _kitti_pairs(path.parent) for path in sorted(data.glob("kitti/**/poses.txt"))}


@lru_cache(maxsize=512)
def lidar_scan(drive: Path, number: int) -> np.ndarray:
    if (drive / "velodyne").is_dir():
        return load(drive / "velodyne" / f"{number:06}.bin").points
    with np.load(drive / f"{number}.npz") as file:
        return np.cumsum(file["steps"], axis=1, dtype=np.int16).T * LIDAR_STEP_M


@cache
def listed(path: Path) -> list[dict]:
    return json.loads(gzip.decompress(path.read_bytes())) if path.exists() else []


def object_scene(entry: dict) -> Scene:
    ids = entry.get("ids", range(len(entry["labels"])))
    labels = dict(zip(ids, entry["labels"], strict=True))
    return Scene.from_objects(ids, entry["centres"], labels, entry.get("relations"), entry.get("sizes"))


def _rooms_of_3rscan(
    root: Path, needed: Callable[[Path], Path | None], read: Callable[[Path], Scene], most: int | None = None
) -> dict[str, list[Scene]]:
    """Those scans that have the `needed` file and a known pose."""
    folders = {name: folder for name, folder in rscan.scan_folders(root).items() if needed(folder)}
    rooms = {}
    for room in [room for room in rscan.read_rooms(root) if room.reference in folders][:most]:
        poses = {room.reference: np.eye(4)} | {each.scan: each.T_reference_from_rescan for each in room.rescans}
        known = {name: T for name, T in poses.items() if name in folders and T is not None}
        rooms[room.reference] = [read(folders[name]).transformed(T) for name, T in known.items()]
    return rooms


def _kitti_pairs(sequence: Path) -> np.ndarray:
    """SemanticKITTI's poses are the camera's, and `Tr` takes the LiDAR's points to the camera."""

    def pose(numbers: Sequence) -> np.ndarray:
        rows = np.array(numbers, float).reshape(3, 4)
        return make_pose(rows[:, :3], rows[:, 3])

    calibration = dict(line.split(":") for line in (sequence / "calib.txt").read_text().splitlines() if line)
    poses = np.array([pose(row) @ pose(calibration["Tr"].split()) for row in np.loadtxt(sequence / "poses.txt")])
    rng, rows = np.random.default_rng(0), []
    for ref in rng.integers(len(poses), size=PAIRS_PER_DRIVE):
        distances_m = np.linalg.norm(poses[:, :3, 3] - poses[ref, :3, 3], axis=1)
        src = np.abs(distances_m - rng.uniform(1, FARTHEST_M)).argmin()
        rows.append([ref, src, distances_m[src], *np.linalg.solve(poses[ref], poses[src])[:3].ravel()])
    return np.array(rows)
