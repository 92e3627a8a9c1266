"""A ScanNet scan folder: a mesh, its vertices grouped into segments, and the segments grouped into objects."""

from pathlib import Path

import msgspec
import numpy as np

from sgalign.errors import InputError
from sgalign.io.fields import coordinates
from sgalign.io.files import read_json
from sgalign.io.formats.ply import read_vertices
from sgalign.io.loaded import Choices, Loaded
from sgalign.scene import Scene

MESH_ENDINGS = ("_vh_clean_2.ply", "_vh_clean_2.labels.ply")  # the same vertices
SEGMENTS_ENDING = "_vh_clean_2.0.010000.segs.json"
OBJECTS_ENDINGS = (".aggregation.json", "_vh_clean_2.aggregation.json")
ENDINGS = (*MESH_ENDINGS, SEGMENTS_ENDING, *reversed(OBJECTS_ENDINGS))


class _Segments(msgspec.Struct, rename="camel"):
    seg_indices: list[int]


class _Group(msgspec.Struct, rename="camel"):
    object_id: int
    segments: list[int]
    label: str = ""


class _Aggregation(msgspec.Struct, rename="camel"):
    seg_groups: list[_Group]


def mesh_file(folder: Path) -> Path | None:
    """The mesh of a folder that holds exactly one scan."""
    meshes = sorted(path for ending in MESH_ENDINGS for path in folder.glob(f"[!.]*{ending}"))
    return meshes[0] if len({_scan_name(path) for path in meshes}) == 1 else None


def read_scannet(path: Path, choices: Choices) -> Loaded:
    """From the folder or any one of the scan's files. Ids are objectId + 1, as in ScanNet's own benchmark."""
    member = (mesh_file(path) or path) if path.is_dir() else path
    mesh = _sibling(member, MESH_ENDINGS)
    if mesh is None:
        raise InputError(f"there is no {_scan_name(member)}{MESH_ENDINGS[0]} beside it; download the scan's mesh")
    points = coordinates(read_vertices(mesh))
    segments_file, objects_file = _sibling(member, (SEGMENTS_ENDING,)), _sibling(member, OBJECTS_ENDINGS)
    if segments_file is None or objects_file is None:
        missing = _scan_name(member) + (OBJECTS_ENDINGS[0] if segments_file else SEGMENTS_ENDING)
        return Loaded(Scene.from_points(points), "ScanNet scan", (f"{missing} is missing, so there are no objects",))
    segments = read_json(segments_file, _Segments).seg_indices
    if len(segments) != len(points):
        raise InputError(
            f"{segments_file.name} lists {len(segments):,} vertices and {mesh.name} has {len(points):,}; "
            "download both again"
        )
    groups = read_json(objects_file, _Aggregation).seg_groups
    owners = {segment: group.object_id + 1 for group in groups for segment in group.segments}
    instances = np.array([owners.get(segment, 0) for segment in segments])
    labels = {group.object_id + 1: group.label for group in groups}
    return Loaded(Scene.from_points(points, instances, labels), "ScanNet scan")


def _scan_name(member: Path) -> str:
    return next((member.name.removesuffix(end) for end in ENDINGS if member.name.endswith(end)), member.name)


def _sibling(member: Path, endings: tuple[str, ...]) -> Path | None:
    paths = (member.with_name(_scan_name(member) + ending) for ending in endings)
    return next((path for path in paths if path.is_file()), None)
