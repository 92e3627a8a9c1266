"""Numpy's files: a plain or structured .npy, and an .npz of named arrays."""

import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from sgalign.errors import InputError
from sgalign.io.fields import INSTANCE_NAMES, cloud, described, label_text, named, nameless_cloud, with_viewpoints
from sgalign.io.files import archive_arrays, check_archive, read_array
from sgalign.io.formats.native import GRAPH_MEMBER, read_scene
from sgalign.io.loaded import Choices, Loaded
from sgalign.scene import Scene

POINT_NAMES = ("points", "xyz", "vertices", "coords", "coord", "coordinates", "pos", "positions", "arr_0")
CENTRE_NAMES = ("centres", "centers", "centroids")
OBJECT_ID_NAMES = ("label_ids", "ids")
MOST_COLUMNS = 12  # coordinates, colour, normal and a few scalars; anything wider is not a cloud


def read_npy(path: Path, choices: Choices) -> Loaded:
    with path.open("rb") as file:
        array = read_array(file, path.stat().st_size)
    if array.dtype.names:
        return cloud({name: array[name].ravel() for name in array.dtype.names}, choices, "structured .npy")
    return plain_cloud(array, choices, ".npy")


def plain_cloud(array: np.ndarray, choices: Choices, format: str) -> Loaded:
    """Rows of x, y, z and further columns, which are known by their numbers from 1."""
    if array.ndim == 3 and array.shape[2] == 3:  # an organised cloud, one point per pixel
        array = array.reshape(-1, 3)
    if array.ndim != 2 or not 3 <= array.shape[1] <= MOST_COLUMNS or array.dtype.kind not in "fiu":
        raise InputError(f"holds {array.dtype} of shape {array.shape}; a cloud is numbers of shape (n, 3), x y z")
    if array.shape == (4, 4) and array[3].tolist() == [0, 0, 0, 1]:
        raise InputError("is a 4x4 transform, not a map; a transform goes with --initial")
    fields = {str(number + 1): array[:, number] for number in range(3, array.shape[1])}
    return nameless_cloud(fields, choices, format, array[:, :3])


def read_zip(path: Path, choices: Choices) -> Loaded:
    with zipfile.ZipFile(path) as archive:
        check_archive(archive, path.stat().st_size)
        if GRAPH_MEMBER in archive.namelist():
            return Loaded(read_scene(archive), "sgalign scene")
        arrays = archive_arrays(archive)
    if not arrays:
        raise InputError("is a zip archive without numpy arrays; unpack it and give the map inside")
    if named(arrays, POINT_NAMES) or named(arrays, "x"):
        return _npz_cloud(arrays, choices)
    if named(arrays, CENTRE_NAMES):
        return _npz_objects(arrays)
    raise InputError(f"has no array named points or centres (it has {', '.join(arrays)}); save one under that name")


def _first(arrays: dict[str, np.ndarray], names: tuple[str, ...]) -> np.ndarray | None:
    return next((arrays[name] for name in named(arrays, names)), None)


def _npz_cloud(arrays: dict[str, np.ndarray], choices: Choices) -> Loaded:
    points = _first(arrays, POINT_NAMES)
    rows = np.shape(arrays[named(arrays, "x")[0]] if points is None else points)[:1]
    listed_ids = _first(arrays, OBJECT_ID_NAMES)
    per_point = {name: array.ravel() for name, array in arrays.items() if array.shape in (rows, (*rows, 1))}
    if points is not None and points.shape[1:] != (3,) and not per_point:
        return plain_cloud(points, choices, ".npz")
    for name in named(arrays, INSTANCE_NAMES):
        if name not in per_point:
            raise InputError(f"{name} has shape {arrays[name].shape}; give one id for each point")
    loaded = cloud(per_point, choices, ".npz", points[:, :3] if points is not None and points.ndim == 2 else points)
    scene = with_viewpoints(loaded.scene, _first(arrays, ("viewpoints",)))
    if listed_ids is not None and listed_ids.shape != rows:
        scene = _with_graph(scene, listed_ids, arrays)
    elif (labels := _first(arrays, ("labels",))) is not None and labels.shape != rows and scene.ids:
        raise InputError("labels has no label_ids beside it; save the id that each label belongs to under that name")
    return replace(loaded, scene=scene)


def _npz_objects(arrays: dict[str, np.ndarray]) -> Loaded:
    centres = np.atleast_1d(arrays[named(arrays, CENTRE_NAMES)[0]])
    ids = _first(arrays, ("ids", "object_ids", "instance_ids"))
    ids = np.arange(1, len(centres) + 1) if ids is None else ids
    scene = Scene.from_objects(ids, centres, sizes=_first(arrays, ("sizes", "extents")))
    listed_ids = _first(arrays, OBJECT_ID_NAMES)
    return Loaded(_with_graph(scene, ids if listed_ids is None else listed_ids, arrays), ".npz")


def _with_graph(scene: Scene, ids: np.ndarray, arrays: dict[str, np.ndarray]) -> Scene:
    """Add the arrays that have a row for each of `ids`, and the relations."""

    def by_id(name: str) -> dict:
        values = _first(arrays, (name,))
        if values is None:
            return {}
        if ids.ndim != 1 or ids.dtype.kind not in "fiu" or values.shape[:1] != ids.shape:
            raise InputError(f"{name} has shape {values.shape} and the ids {ids.shape}; give one row for each id")
        return dict(zip(ids.tolist(), values.tolist(), strict=True))

    relations = [edge for name in named(arrays, ("relations",))[:1] for edge in np.atleast_1d(arrays[name]).tolist()]
    labels = {node: label_text(label) for node, label in by_id("labels").items()} or scene.labels
    return described(scene, labels, relations=relations, features=by_id("features"))
