"""The folder that `prepare` writes: its layout, its manifest and its reader."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from sgalign.benchmark.storing.cases import Case
from sgalign.benchmark.storing.dataset import Benchmark, Description
from sgalign.errors import InputError
from sgalign.io import SCENE_SUFFIX, decode_scene, encode_scene
from sgalign.io.atomic import write_file
from sgalign.io.files import read_json_lines, read_versioned, reading
from sgalign.scene import Scene

VERSION = 1
MANIFEST = "benchmark.json"
PAIR_LIST = "inputs/pairs.jsonl"
SCENES = "inputs/scenes"
CASES = "truth/cases.jsonl"
WHOLE_SCANS = "truth/scans"
NAME_LENGTH = 20  # hex digits of a SHA-256: no two of a billion scenes are likely to share them
SINGLE_PRECISION_REACH_M = 1000.0  # within it, half the bytes still resolve 0.1 mm


class Manifest(msgspec.Struct, frozen=True):
    version: int
    benchmark: Description
    rooms: int
    virtual_sweeps: list[str]
    """The scans that were cut without real camera poses."""
    skipped: dict[str, str]
    """What was left out, and why."""


class PreparedBenchmark(Benchmark):
    """Scenes are named by the hash of their bytes, so the hash of the list of cases covers everything."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest: Manifest = read_versioned(folder / MANIFEST, Manifest, "a benchmark", VERSION)
        self.description = self.manifest.benchmark
        if file_hash(folder / CASES) != self.description.hash:
            raise _changed(folder / CASES)

    def cases(self) -> Iterator[Case]:
        return read_json_lines(self.folder / CASES, Case)

    def scene(self, name: str) -> Scene:
        return self._verified(SCENES, name)

    def whole_scan(self, name: str) -> Scene:
        return self._verified(WHOLE_SCANS, name)

    def _verified(self, kind: str, name: str) -> Scene:
        path = scene_file(self.folder / kind, name)
        with reading(path):
            content = path.read_bytes()
        if content_name(content) != name:
            raise _changed(path)
        return decode_scene(content)


def store_scene(folder: Path, scene: Scene) -> str:
    """Write a scene under the hash of its bytes, and give that name."""
    if np.abs(scene.points).max(initial=0) < SINGLE_PRECISION_REACH_M:
        scene = replace(scene, points=scene.points.astype(np.float32))
    content = encode_scene(scene)
    name = content_name(content)
    write_file(scene_file(folder, name), content)
    return name


def scene_file(folder: Path, name: str) -> Path:
    return folder / f"{name}{SCENE_SUFFIX}"


def readable_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


def content_name(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:NAME_LENGTH]


def file_hash(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _changed(path: Path) -> InputError:
    return InputError(f"{path}: has changed since the benchmark was prepared; restore it, or prepare it again")
