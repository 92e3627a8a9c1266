"""Many maps, indexed for `locate`, and the file that keeps them so."""

from __future__ import annotations

import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
import numpy as np

from sgalign.errors import InputError
from sgalign.io import decode_scene, encode_scene
from sgalign.io.atomic import writing
from sgalign.io.files import decode_versioned, read_arrays, reading, store_array
from sgalign.scene import Scene
from sgalign.tasks import words
from sgalign.tasks.mosaicking import checked_scenes
from sgalign.tasks.retrieval import Index

ATLAS_SUFFIX = ".sgatlas"
VERSION = 1
ROW_BYTES = 256  # makes room for a map of the largest size


class _Header(msgspec.Struct):
    version: int
    words_version: int
    names: list[str]


class _Entry:
    """One map. From a file, it is unpacked only if it makes a shortlist."""

    def __init__(self, source: Scene | np.ndarray, bags: dict[str, np.ndarray], origin: str | Path = "") -> None:
        self._source, self._bags, self._origin = source, bags, origin

    @property
    def scene(self) -> Scene:
        if not isinstance(self._source, Scene):
            try:
                self._source = decode_scene(self._source.tobytes())
            except InputError as error:
                raise InputError(f"{self._origin}: {error}") from error
        return self._source

    def bag(self, kind: str) -> np.ndarray:
        return self._bags[kind] if kind in self._bags else words.words(self.scene, kind)


class Atlas:
    """Maps prepared for many queries. `atlas[i]` is a Scene, and `atlas.names[i]` its name."""

    def __init__(self, maps: Iterable[Scene], names: Sequence[str] | None = None) -> None:
        self._fill([_Entry(scene, {}) for scene in checked_scenes(maps, "maps")], names)

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, position: int) -> Scene:
        return self._entries[position].scene

    def __add__(self, other: Atlas) -> Atlas:
        return self._of(self._entries + other._entries, self.names + other.names)

    def ranked(self, query: Scene) -> list[int]:
        """The maps by their resemblance to the query, without aligning any."""
        return np.argsort(-self._index.scores([query])[0], kind="stable").tolist()

    def save(self, path: str | Path) -> None:
        """Write the maps with their descriptors as one file, a zip of plain arrays."""
        header = _Header(VERSION, words.VERSION, [name.encode(errors="replace").decode() for name in self.names])
        with writing(path) as file, zipfile.ZipFile(file, "w") as archive:
            store_array(archive, "header", np.frombuffer(msgspec.json.encode(header), np.uint8))
            for kind in words.KINDS:
                bags = [entry.bag(kind) for entry in self._entries]
                store_array(archive, f"words/{kind}", np.concatenate(bags))
                store_array(archive, f"counts/{kind}", np.array([len(bag) for bag in bags], np.int64))
            for position, entry in enumerate(self._entries):
                store_array(archive, f"maps/{position}", _as_rows(encode_scene(entry.scene)))

    @classmethod
    def load(cls, path: str | Path) -> Atlas:
        """Read what `save` wrote. Descriptors of another release are made afresh from the stored maps."""
        arrays = read_arrays(path)
        with reading(path):
            if "header" not in arrays:
                raise InputError("is not an atlas; write one with `sgalign locate --save`")
            header = decode_versioned(arrays["header"].tobytes(), _Header, "an atlas", VERSION)
            count = len(header.names)
            if count == 0 or any(f"maps/{position}" not in arrays for position in range(count)):
                raise ValueError("a map is missing")
            kinds = words.KINDS if header.words_version == words.VERSION else {}
            bags = {kind: _split(arrays, kind, count) for kind in kinds}
        entries = [_Entry(arrays[f"maps/{i}"], {kind: bags[kind][i] for kind in bags}, path) for i in range(count)]
        return cls._of(entries, header.names)

    @classmethod
    def _of(cls, entries: list[_Entry], names: Sequence[str]) -> Atlas:
        atlas = cls.__new__(cls)
        atlas._fill(entries, names)
        return atlas

    def _fill(self, entries: list[_Entry], names: Sequence[str] | None) -> None:
        if names is not None and len(names) != len(entries):
            raise InputError(f"there are {len(names)} names for {len(entries)} maps; give one name per map")
        self.names = tuple(map(str, range(len(entries)) if names is None else names))
        self._entries = entries
        self._index = Index(lambda kind: [entry.bag(kind) for entry in entries])


def _as_rows(content: bytes) -> np.ndarray:
    """Bytes in rows, since the reader limits the length of each axis. A zip ignores padding in front of it."""
    return np.frombuffer(bytes(-len(content) % ROW_BYTES) + content, np.uint8).reshape(-1, ROW_BYTES)


def _split(arrays: dict[str, np.ndarray], kind: str, count: int) -> list[np.ndarray]:
    flat, counts = arrays.get(f"words/{kind}"), arrays.get(f"counts/{kind}")
    if flat is None or counts is None or flat.dtype != np.uint64 or counts.dtype != np.int64:
        raise ValueError("its descriptors are missing")
    if counts.shape != (count,) or counts.min() < 0 or flat.shape != (counts.sum(),):
        raise ValueError("its descriptors do not fit its maps")
    return np.split(flat, counts.cumsum()[:-1])
