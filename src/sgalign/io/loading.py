"""Which reader a path needs; `load` and `save`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import msgspec

from sgalign.errors import InputError
from sgalign.io.atomic import writing
from sgalign.io.datasets import fusion, rscan, scannet
from sgalign.io.files import MAX_FILE_BYTES, check_file, decode_json, json_bytes, reading, recording_files
from sgalign.io.formats import arrays, conceptgraphs, hydra, kitti, las, meshes, pcd, ply
from sgalign.io.formats.native import SCENE_SUFFIX, write_scene
from sgalign.io.loaded import METRES_PER_UNIT, Choices, Loaded, in_metres
from sgalign.io.writers import check_suffix, write_ply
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


def _read_table(path: Path, choices: Choices, of_points: bool | None = None) -> Loaded:
    from sgalign.io.formats.tables import read_table  # only tables pay for importing Arrow

    return read_table(path, choices, of_points)


READERS_BY_SUFFIX: dict[str, Reader] = {
    **dict.fromkeys((SCENE_SUFFIX, ".npz"), arrays.read_zip),
    **{".ply": ply.read_ply, ".pcd": pcd.read_pcd, ".las": las.read_las, ".laz": las.read_las},
    **{".bin": kitti.read_kitti, ".npy": arrays.read_npy, ".json": read_json_map},
    **{f".{kind}": partial(meshes.read_model, file_type=kind) for kind in ("obj", "stl", "glb")},
    **dict.fromkeys((".csv", ".tsv", ".txt"), _read_table),
    **dict.fromkeys((".xyz", ".xyzn", ".xyzrgb", ".pts", ".asc"), partial(_read_table, of_points=True)),
}
READERS_BY_FORMAT = {suffix[1:]: reader for suffix, reader in READERS_BY_SUFFIX.items()}
READERS_BY_FORMAT |= {"points": READERS_BY_SUFFIX[".xyz"], "objects": partial(_read_table, of_points=False)}
_PICKLE = "is a pickle, which could run code when opened; save the points and ids with numpy.savez"
ADVICE_BY_SUFFIX = {
    **dict.fromkeys((".pkl", ".pkl.gz", ".pickle", ".pth", ".pt"), _PICKLE),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "is a spreadsheet workbook; save the sheet as 'CSV UTF-8'"),
    ".sgatlas": "is an atlas of many maps, not one; give it to `sgalign locate` as a MAP",
    ".sparkdsg": "is Spark-DSG's binary format; open it with spark_dsg and save it under a .json name",
}


def load(path: str | Path, **options: Any) -> Scene:
    """Read any supported file or scan folder. The options are those of `read`."""
    return read(path, **options).scene


def read(
    path: str | Path,
    *,
    instance_field: FieldNames = None,
    label_field: FieldNames = None,
    units: str | None = None,
    columns: FieldNames = None,
    format: str | None = None,
) -> Loaded:
    """The scene, with the format's name and the reader's notes.

    `instance_field` and `label_field` name the field or column that holds object ids and classes, where the file
    leaves that open; "none" ignores them. `units` is one of m, cm, mm, ft, us-ft and in. `columns` stands in for a
    table's missing header, as in "id,score,x,y,z". `format` stands in for the suffix, or is "points" or "objects".
    """
    columns = columns.replace(",", " ").split() if isinstance(columns, str) else columns
    choices = Choices(_names(instance_field), _names(label_field), _names(columns), units)
    with reading(path), recording_files() as opened:
        path, format = Path(path), format and format.lower().lstrip(".")
        for option, value, known in (("units", units, METRES_PER_UNIT), ("format", format, READERS_BY_FORMAT)):
            if value and value not in known:
                raise InputError(f"{option} must be one of {', '.join(known)}, not {value!r}")
        reader = _folder_reader(path) if path.is_dir() else _file_reader(path, format)
        if reader is None:
            raise InputError("is not the folder of one scan; give a scan's folder or a map file")
        loaded = _without_partial_sizes(reader(path, choices))
        units = units or loaded.units
        return replace(loaded, scene=in_metres(loaded.scene, units), units=units, files=tuple(dict.fromkeys(opened)))


def save(scene: Scene, path: str | Path) -> None:
    """Write the project's own scene file, which keeps everything; or, given a .ply name, a labelled PLY."""
    if check_suffix(path, SCENE_SUFFIX, ".ply", ".npz") == ".ply":
        return write_ply(scene, path)
    with writing(path) as file:
        write_scene(scene, file)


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


def _file_reader(path: Path, format: str | None) -> Reader:
    check_file(path, None if path.suffix.lower() == SCENE_SUFFIX else MAX_FILE_BYTES)
    if format:
        return READERS_BY_FORMAT[format]
    if path.name in rscan.MESH_NAMES:
        return rscan.read_mesh
    if path.name.endswith(scannet.ENDINGS):
        return scannet.read_scannet
    if path.name == fusion.CLOUD_NAME:
        return fusion.read_fusion
    for suffix, advice in ADVICE_BY_SUFFIX.items():
        if path.name.lower().endswith(suffix):
            raise InputError(advice)
    if path.suffix.lower() not in READERS_BY_SUFFIX and not is_zipfile(path):  # a stored scene may have any name
        raise InputError(f"has no suffix that sgalign reads ({' '.join(READERS_BY_SUFFIX)}); name one with --format")
    return READERS_BY_SUFFIX.get(path.suffix.lower(), arrays.read_zip)
