"""Which reader a path needs; `load` and `save`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from sgalign.errors import InputError
from sgalign.io.atomic import writing
from sgalign.io.datasets import fusion, rscan, scannet
from sgalign.io.files import check_file, decode_json, json_bytes, reading, recording_files
from sgalign.io.formats import arrays, conceptgraphs, hydra, las, pcd, ply, tables
from sgalign.io.formats.native import SCENE_SUFFIX, write_scene
from sgalign.io.loaded import Choices, Loaded, in_metres
from sgalign.io.writers import write_ply
from sgalign.scene import MAX_COORDINATE_M, Scene

Reader = Callable[[Path, Choices], Loaded]
FieldNames = str | Sequence[str] | None


def read_json_map(path: Path, choices: Choices) -> Loaded:
    """JSON says nothing of its own format, so each is known by a key that only it uses."""
    content = json_bytes(path)
    if b'"bbox_center"' in content:
        return conceptgraphs.read_conceptgraphs(path, content)
    if b'"axesLengths"' in content:
        return Loaded(rscan.read_semseg(path), "3RScan semseg")
    if any(key in content for key in (b'"layer"', b'"layer_ids"', b'"SPARK_DSG_header"')):
        return hydra.read_hydra(content)
    if b'"nodes"' in content and (b'"kfs"' in content or path.name == fusion.GRAPH_NAME):
        return fusion.read_fusion(path, choices)
    decode_json(content, msgspec.Raw)  # a broken file is called broken, not unknown
    raise InputError("is not a map from Hydra, ConceptGraphs, SceneGraphFusion or 3RScan; list its objects in a CSV")


READERS_BY_SUFFIX: dict[str, Reader] = {
    SCENE_SUFFIX: arrays.read_zip,
    ".ply": ply.read_ply,
    ".npy": arrays.read_npy,
    ".npz": arrays.read_zip,
    ".json": read_json_map,
    ".las": las.read_las,
    ".laz": las.read_las,
    ".pcd": pcd.read_pcd,
    **dict.fromkeys((".csv", ".tsv", ".txt", *tables.CLOUD_SUFFIXES), tables.read_table),
}
READERS_BY_MAGIC: dict[bytes, Reader] = {
    b"PK\x03\x04": arrays.read_zip,
    b"\x93NUMPY": arrays.read_npy,
    b"ply\n": ply.read_ply,
    b"ply\r": ply.read_ply,
    b"LASF": las.read_las,
    b"# .PCD": pcd.read_pcd,
}
_PICKLE = "is a pickle, which could run code when opened; save the points and ids with numpy.savez"
ADVICE_BY_SUFFIX = {
    **dict.fromkeys((".pkl", ".pkl.gz", ".pickle", ".pth", ".pt"), _PICKLE),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "is a spreadsheet workbook; save the sheet as 'CSV UTF-8'"),
    ".sgatlas": "is an atlas of many maps, not one; give it to `sgalign locate` as a MAP",
    ".sparkdsg": "is Spark-DSG's binary format; open it with spark_dsg and save it under a .json name",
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
    with reading(path), recording_files() as opened:
        path = Path(path)
        reader = _folder_reader(path) if path.is_dir() else _file_reader(path)
        if reader is None:
            raise InputError("is not the folder of one scan; give a scan's folder or a map file")
        loaded = _without_partial_sizes(reader(path, choices))
        units = units or loaded.units
        return replace(loaded, scene=in_metres(loaded.scene, units), units=units, files=tuple(dict.fromkeys(opened)))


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
        elif is_scan_folder(path):
            found.append(path)
        elif not path.is_symlink():  # a link may lead back up the tree
            found += find_scenes(path)
    return found


def is_scan_folder(folder: Path) -> bool:
    return _folder_reader(folder) is not None


def _without_partial_sizes(loaded: Loaded) -> Loaded:
    """Readers mark a missing box with NaN. A Scene has a box for every object or for none."""
    sizes = loaded.scene.sizes
    if sizes is None or (lacking := int((~((sizes >= 0) & (sizes < MAX_COORDINATE_M))).any(axis=1).sum())) == 0:
        return loaded
    notes = (f"sizes are not used, since {lacking} of {len(sizes)} are missing",) if lacking < len(sizes) else ()
    return replace(loaded, scene=replace(loaded.scene, sizes=None), notes=loaded.notes + notes)


def _names(fields: FieldNames) -> tuple[str, ...]:
    return (fields,) if isinstance(fields, str) else tuple(fields or ())


def _folder_reader(folder: Path) -> Reader | None:
    if rscan.mesh_file(folder):
        return rscan.read_scan
    if scannet.mesh_file(folder):
        return scannet.read_scannet
    if (folder / fusion.CLOUD_NAME).is_file():
        return fusion.read_fusion
    return rscan.read_scan if rscan.semseg_file(folder) else None


def _file_reader(path: Path) -> Reader:
    check_file(path)
    if path.name in rscan.MESH_NAMES:
        return rscan.read_mesh
    if path.name.endswith(scannet.ENDINGS):
        return scannet.read_scannet
    if path.name == fusion.CLOUD_NAME:
        return fusion.read_fusion
    for suffix, advice in ADVICE_BY_SUFFIX.items():
        if path.name.lower().endswith(suffix):
            raise InputError(advice)
    with path.open("rb") as file:
        start = file.read(max(map(len, READERS_BY_MAGIC)))
    for magic, reader in READERS_BY_MAGIC.items():
        if start.startswith(magic):
            return reader
    if path.suffix.lower() not in READERS_BY_SUFFIX:
        raise InputError(f"is in no format that sgalign reads; convert it to one of {', '.join(READERS_BY_SUFFIX)}")
    return READERS_BY_SUFFIX[path.suffix.lower()]
