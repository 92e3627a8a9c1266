"""Many maps, indexed for `locate`, and the file that keeps them so."""

from __future__ import annotations

import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from sgalign.errors import InputError
from sgalign.io import decode_scene, encode_scene
from sgalign.io.atomic import writing
from sgalign.io.files import decode_versioned, read_arrays, reading, store_array
from sgalign.scene import Scene
from sgalign.settings import Settings
from sgalign.tasks.locate import fingerprints
from sgalign.tasks.locate.index import Index
from sgalign.tasks.odometry import Waypoint
from sgalign.tasks.scenes import TYPICAL_OF, Resolution, checked_scene, checked_scenes

ATLAS_SUFFIX = ".sgatlas"
VERSION = 1
ROW_BYTES = 256  # makes room for a map of the largest size


class _StoredWaypoint(msgspec.Struct):
    T_odom_from_scene: list[float]
    centre: tuple[float, float, float]
    radius_m: float


class _Header(msgspec.Struct):
    version: int
    fingerprints_version: int = msgspec.field(name="words_version")
    names: list[str]
    resolution: Resolution | None = None
    odometry: dict[int, _StoredWaypoint] = {}


@dataclass(eq=False)
class _Entry:
    """One map. From a file, it is unpacked only if it makes a shortlist. Called, it gives its fingerprints."""

    source: Scene | np.ndarray
    waypoint: Waypoint | None = None
    stored: dict[tuple[str, Resolution], np.ndarray] = field(default_factory=dict)
    origin: str | Path = ""

    @property
    def scene(self) -> Scene:
        if not isinstance(self.source, Scene):
            try:
                self.source = decode_scene(self.source.tobytes())
            except InputError as error:
                raise InputError(f"{self.origin}: {error}") from error
        return self.source

    def __call__(self, kind: str, resolution: Resolution) -> np.ndarray:
        stored = self.stored.get((kind, resolution))
        return fingerprints.fingerprint(self.scene, kind, resolution) if stored is None else stored


class Atlas:
    """Maps prepared for many queries. `atlas[i]` and `atlas[name]` are a Scene, and `atlas.names[i]` is its name."""

    def __init__(self, maps: Iterable[Scene] = (), names: Sequence[str] | None = None) -> None:
        scenes = checked_scenes(maps, "maps", least=0)
        if names is not None and len(names) != len(scenes):
            raise InputError(f"there are {len(names)} names for {len(scenes)} maps; give one name per map")
        self._named: dict[str, _Entry] = {}
        self._numbered = 0
        self._latest: Waypoint | None = None
        self._index: Index | None = None
        for position, scene in enumerate(scenes):
            self._keep(_Entry(scene), None if names is None else str(names[position]))

    def __len__(self) -> int:
        return len(self._named)

    def __repr__(self) -> str:
        return f"Atlas({len(self)} maps)"

    def __getitem__(self, key: int | str) -> Scene:
        return (self._entry(key) if isinstance(key, str) else list(self._named.values())[key]).scene

    def __contains__(self, name: object) -> bool:
        return name in self._named

    def __add__(self, other: Atlas) -> Atlas:
        """Two atlases share no odometry frame, so only the later one's poses are kept, if it has any."""
        joined = Atlas()
        for name, entry in self._named.items():
            joined._keep(replace(entry, waypoint=None if other._latest else entry.waypoint), name)
        for name, entry in other._named.items():
            joined._keep(replace(entry), name)
        if settled := next((atlas._index for atlas in (self, other) if atlas._is_settled()), None):
            joined._index = Index(list(joined._named.values()), settled.resolution)
        return joined

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._named)

    def add(self, scene: Scene, name: str | None = None, pose: ArrayLike | None = None) -> str:
        """Add a map, and give its name: by default a number that no map has had.

        `pose` takes the map into the frame of the odometry; add such maps in the order in which they were made.
        """
        checked_scene(scene, "the map")
        if name is not None and str(name) in self:
            raise InputError(f"the atlas already has a map named {str(name)!r}; remove that, or choose another name")
        entry = _Entry(scene, self.waypoint(scene, pose))
        if self._index and self._is_settled(scene):
            self._index.add(entry)
        else:
            self._index = None
        return self._keep(entry, None if name is None else str(name))

    def remove(self, name: str) -> None:
        """Later maps move up one position."""
        entry = self._entry(str(name))
        del self._named[str(name)]
        if self._index:
            self._index.remove(entry)

    def ranked(self, query: Scene) -> list[int]:
        """The maps by their resemblance to the query, without aligning any."""
        return np.argsort(-self.scores(query), kind="stable").tolist()

    def scores(self, query: Scene) -> np.ndarray:
        """Per map, how much its fingerprint has in common with the query's."""
        return self._indexed().scores(query)

    def waypoint(self, scene: Scene, pose: ArrayLike | None) -> Waypoint | None:
        """The next step on the odometry's path."""
        return None if pose is None else Waypoint.of(scene, pose, self._latest)

    def path(self) -> dict[int, Waypoint]:
        """By position, the maps that came with a pose."""
        return {position: entry.waypoint for position, entry in enumerate(self._named.values()) if entry.waypoint}

    def save(self, path: str | Path) -> None:
        """Write the maps with their fingerprints as one file, a zip of plain arrays."""
        if Path(path).suffix.lower() != ATLAS_SUFFIX:
            raise InputError(f"{path}: an atlas is known by its suffix; end the name with {ATLAS_SUFFIX}")
        names, resolution = [name.encode(errors="replace").decode() for name in self.names], self._indexed().resolution
        odometry = {
            position: _StoredWaypoint(at.T_odom_from_scene.ravel().tolist(), at.centre.tolist(), at.radius_m)
            for position, at in self.path().items()
        }
        header = _Header(VERSION, fingerprints.VERSION, names, resolution, odometry)
        with writing(path) as file, zipfile.ZipFile(file, "w") as archive:
            store_array(archive, "header", np.frombuffer(msgspec.json.encode(header), np.uint8))
            for kind in fingerprints.KINDS:
                held = [entry(kind, resolution) for entry in self._named.values()]
                store_array(archive, f"words/{kind}", np.concatenate([fingerprints.NOTHING, *held]))
                store_array(archive, f"counts/{kind}", np.array([len(each) for each in held], np.int64))
            for position, entry in enumerate(self._named.values()):
                store_array(archive, f"maps/{position}", _as_rows(encode_scene(entry.scene)))

    @classmethod
    def load(cls, path: str | Path) -> Atlas:
        """Read what `save` wrote. Fingerprints of another release are taken afresh from the stored maps."""
        arrays, atlas = read_arrays(path), cls()
        with reading(path):
            if "header" not in arrays:
                raise InputError("is not an atlas; write one with `sgalign locate --save`")
            header = decode_versioned(arrays["header"].tobytes(), _Header, "an atlas", VERSION)
            keys = [f"maps/{position}" for position in range(len(header.names))]
            if set(keys) != {key for key in arrays if key.startswith("maps/")}:
                raise ValueError("its maps do not fit their names")
            resolution = header.resolution if header.fingerprints_version == fingerprints.VERSION else None
            held = {(k, resolution): _split(arrays, k, len(keys)) for k in fingerprints.KINDS} if resolution else {}
            for position, name in enumerate(header.names):
                entry = _Entry(arrays[keys[position]], None, {key: held[key][position] for key in held}, path)
                if at := header.odometry.get(position):
                    T = np.reshape(at.T_odom_from_scene, (4, 4))
                    entry.waypoint = Waypoint.at(T, np.array(at.centre), at.radius_m, atlas._latest)
                atlas._keep(entry, name)
        atlas._index = resolution and Index(list(atlas._named.values()), resolution)
        return atlas

    def _entry(self, name: str) -> _Entry:
        if name not in self._named:
            raise InputError(f"the atlas has no map named {name!r}; see atlas.names")
        return self._named[name]

    def _keep(self, entry: _Entry, name: str | None) -> str:
        """A number that is taken gives way to a new one, and any other name gets one in brackets."""
        if name is None or (name in self and name.isdecimal()):
            self._numbered = next(number for number in count(self._numbered) if str(number) not in self) + 1
            name = str(self._numbered - 1)
        elif name in self:
            name = next(numbered for copy in count(2) if (numbered := f"{name} ({copy})") not in self)
        self._named[name] = entry
        self._latest = entry.waypoint or self._latest
        return name

    def _is_settled(self, newcomer: Scene | None = None) -> bool:
        """The first maps set the resolution for good, unless none had the points or objects that a new one has."""
        if self._index is None or len(self) < TYPICAL_OF:
            return False
        voxel_m, noise_m = self._index.resolution
        return newcomer is None or not ((newcomer.has_points and not voxel_m) or (newcomer.ids and not noise_m))

    def _indexed(self) -> Index:
        if self._index is None:
            entries = list(self._named.values())
            self._index = Index(entries, Resolution.of([entry.scene for entry in entries], Settings()).rounded())
        return self._index


def _as_rows(content: bytes) -> np.ndarray:
    """Bytes in rows, since the reader limits the length of each axis. A zip ignores padding in front of it."""
    return np.frombuffer(bytes(-len(content) % ROW_BYTES) + content, np.uint8).reshape(-1, ROW_BYTES)


def _split(arrays: dict[str, np.ndarray], kind: str, maps: int) -> list[np.ndarray]:
    flat, counts = arrays.get(f"words/{kind}"), arrays.get(f"counts/{kind}")
    if flat is None or counts is None or flat.dtype != np.uint64 or counts.dtype != np.int64:
        raise ValueError("its fingerprints are missing")
    if counts.shape != (maps,) or counts.min(initial=0) < 0 or flat.shape != (counts.sum(),):
        raise ValueError("its fingerprints do not fit its maps")
    return np.split(flat, counts.cumsum()[:-1])
