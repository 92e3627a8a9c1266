"""Which reader a path needs; `load` and `save`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from sgalign.errors import InputError
from sgalign.io import arrays, ply, rscan
from sgalign.io.atomic import writing
from sgalign.io.files import check_file, reading
from sgalign.io.loaded import Choices, Loaded, in_metres
from sgalign.io.native import SCENE_SUFFIX, write_scene
from sgalign.io.writers import write_ply
from sgalign.scene import Scene

Reader = Callable[[Path, Choices], Loaded]
FieldNames = str | Sequence[str] | None

READERS_BY_SUFFIX: dict[str, Reader] = {
    SCENE_SUFFIX: arrays.read_zip,
    ".ply": ply.read_ply,
    ".npy": arrays.read_npy,
    ".npz": arrays.read_zip,
}
READERS_BY_MAGIC: dict[bytes, Reader] = {
    b"PK\x03\x04": arrays.read_zip,
    b"\x93NUMPY": arrays.read_npy,
    b"ply\n": ply.read_ply,
    b"ply\r": ply.read_ply,
}


def load(
    path: str | Path, *, instance_field: FieldNames = None, label_field: FieldNames = None, units: str | None = None
) -> Scene:
    """Read any supported file or scan folder.

    `instance_field` and `label_field` name the field or column that holds object ids and classes, where the file
    leaves that open; "none" ignores them. `units` is one of m, cm, mm, ft, us-ft and in.
    """
    return read(path, instance_field=instance_field, label_field=label_field, units=units).scene


def read(
    path: str | Path, *, instance_field: FieldNames = None, label_field: FieldNames = None, units: str | None = None
) -> Loaded:
    """As `load`, with the format's name and the reader's notes."""
    choices = Choices(_names(instance_field), _names(label_field))
    with reading(path):
        path = Path(path)
        reader = _folder_reader(path) if path.is_dir() else _file_reader(path)
        if reader is None:
            raise InputError("is not the folder of one scan; give a scan's folder or a map file")
        loaded = reader(path, choices)
        units = units or loaded.units
        return replace(loaded, scene=in_metres(loaded.scene, units), units=units)


def save(scene: Scene, path: str | Path) -> None:
    """Write the project's own scene file, which keeps everything; or, given a .ply name, a labelled PLY."""
    suffix = Path(path).suffix.lower()
    if suffix == ".ply":
        write_ply(scene, path)
    elif READERS_BY_SUFFIX.get(suffix, arrays.read_zip) is arrays.read_zip:
        with writing(path) as file:
            write_scene(scene, file)
    else:
        raise InputError(f"{path}: a scene cannot be saved as {suffix}; end the name with {SCENE_SUFFIX} or .ply")


def find_scenes(folder: str | Path) -> list[Path]:
    """The scan folders and the files with a map's suffix under `folder`, sorted. None is opened."""
    found = []
    for path in sorted(Path(folder).iterdir()):
        if path.name.startswith("."):
            continue
        if not path.is_dir():
            found += [path] if path.suffix.lower() in READERS_BY_SUFFIX else []
        elif _folder_reader(path):
            found.append(path)
        elif not path.is_symlink():  # a link may lead back up the tree
            found += find_scenes(path)
    return found


def _names(fields: FieldNames) -> tuple[str, ...]:
    return (fields,) if isinstance(fields, str) else tuple(fields or ())


def _folder_reader(folder: Path) -> Reader | None:
    if rscan.mesh_file(folder) or rscan.semseg_file(folder):
        return rscan.read_scan
    return None


def _file_reader(path: Path) -> Reader:
    check_file(path)
    if path.name in rscan.MESH_NAMES:
        return rscan.read_mesh
    with path.open("rb") as file:
        start = file.read(max(map(len, READERS_BY_MAGIC)))
    for magic, reader in READERS_BY_MAGIC.items():
        if start.startswith(magic):
            return reader
    if path.suffix.lower() not in READERS_BY_SUFFIX:
        raise InputError(f"is in no format that sgalign reads; convert it to one of {', '.join(READERS_BY_SUFFIX)}")
    return READERS_BY_SUFFIX[path.suffix.lower()]
