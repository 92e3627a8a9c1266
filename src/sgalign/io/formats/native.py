"""The project's own scene file: a zip of `scene.json` and .npy arrays, which numpy alone can open."""

import io
import zipfile
from typing import IO

import msgspec
import numpy as np

from sgalign.io.files import archive_arrays, check_archive, decode_versioned, reading, store_array
from sgalign.scene import MAX_COORDINATE_M, MAX_OBJECTS, Scene, check_count

SCENE_SUFFIX = ".sgscene"
VERSION = 1
GRAPH_MEMBER = "scene.json"
_ARRAYS = ("centres", "points", "point_nodes", "sizes", "features", "viewpoints")


class _Graph(msgspec.Struct):
    version: int
    ids: tuple[int, ...]
    labels: dict[int, str]
    relations: tuple[tuple[int, int, str], ...]
    attributes: dict[int, tuple[str, ...]]
    dropped: int


def write_scene(scene: Scene, file: IO[bytes]) -> None:
    """The same scene always gives the same bytes: the members carry no dates."""
    graph = _Graph(VERSION, scene.ids, dict(scene.labels), scene.relations, dict(scene.attributes), scene.dropped)
    arrays = {name: getattr(scene, name) for name in _ARRAYS}
    if np.array_equal(single := scene.points.astype(np.float32), scene.points):
        arrays["points"] = single
    arrays["point_nodes"] = scene.point_nodes.astype(np.min_scalar_type(-len(scene.ids) - 1))
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(GRAPH_MEMBER), msgspec.json.encode(graph))
        for name, array in arrays.items():
            if array is not None:
                store_array(archive, name, array)


def read_scene(archive: zipfile.ZipFile) -> Scene:
    graph = decode_versioned(archive.read(GRAPH_MEMBER), _Graph, "a scene file", VERSION)
    check_count(len(graph.ids), MAX_OBJECTS, "objects")
    arrays = archive_arrays(archive)
    _check_agreement(graph, arrays)
    return Scene(
        ids=graph.ids,
        centres=np.ascontiguousarray(arrays["centres"], np.float64),
        points=np.ascontiguousarray(arrays["points"], np.float64),
        point_nodes=arrays["point_nodes"].astype(np.int32),
        labels=graph.labels,
        relations=graph.relations,
        attributes=graph.attributes,
        sizes=arrays.get("sizes"),
        features=arrays.get("features"),
        viewpoints=arrays.get("viewpoints"),
        dropped=graph.dropped,
    )


def encode_scene(scene: Scene) -> bytes:
    file = io.BytesIO()
    write_scene(scene, file)
    return file.getvalue()


def decode_scene(content: bytes) -> Scene:
    with reading("stored scene"), zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_archive(archive, len(content))
        if GRAPH_MEMBER not in archive.namelist():
            raise ValueError(f"it has no {GRAPH_MEMBER}")
        return read_scene(archive)


def _check_agreement(graph: _Graph, arrays: dict[str, np.ndarray]) -> None:
    """Compiled kernels index by these arrays unchecked, so a file must not get a wrong shape or index past here."""
    if not {"centres", "points", "point_nodes"} <= arrays.keys():
        raise ValueError("an array is missing")
    count, nodes = len(graph.ids), arrays["point_nodes"]
    if nodes.ndim != 1 or nodes.dtype.kind != "i" or nodes.min(initial=0) < -1 or nodes.max(initial=-1) >= count:
        raise ValueError("its points belong to objects that it does not list")
    rows = {"centres": count, "points": len(nodes), "sizes": count, "features": count, "viewpoints": None}
    for name in rows.keys() & arrays.keys():
        array = arrays[name]
        if array.ndim != 2 or array.dtype.kind != "f" or rows[name] not in (None, len(array)):
            raise ValueError(f"{name} is {array.dtype} of shape {array.shape}")
        if name != "features" and array.shape[1] != 3:
            raise ValueError(f"{name} has shape {array.shape}")
        if name != "sizes" and not -MAX_COORDINATE_M < array.min(initial=0) <= array.max(initial=0) < MAX_COORDINATE_M:
            raise ValueError(f"{name} is not finite")
    mentioned = {*graph.labels, *graph.attributes, *(node for edge in graph.relations for node in edge[:2])}
    if len(set(graph.ids)) < count or not mentioned <= set(graph.ids) or count + len(nodes) == 0:
        raise ValueError("its graph does not agree with its list of objects")
