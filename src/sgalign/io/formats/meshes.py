"""Meshes as surfaces, and OBJ, STL and GLB through trimesh."""

import codecs
import io
from dataclasses import replace
from pathlib import Path

import numpy as np

from sgalign.errors import InputError, require
from sgalign.io.fields import Fields, cloud, coordinates
from sgalign.io.files import check_points, foreign_parser
from sgalign.io.loaded import METRES_PER_UNIT, Choices, Loaded

# A mesh is coarse where this share of its area lies in triangles longer than those of a scanned room.
COARSE_SHARE, LONG_EDGE_M = 0.2, 0.3
LONG_EDGE_SHARES = (0.01, 0.05)  # of the square root of the area: bounds that carry the length to a town or a cup
SAMPLE_SPACING_M, SAMPLE_COUNTS = 0.05, (100_000, 2_000_000)  # the fewest resolve any shape; the most take a second


def mesh_cloud(fields: Fields, triangles: np.ndarray, face_fields: Fields, choices: Choices, format: str) -> Loaded:
    """The vertices and, if they are too far apart to show the surface, even samples of its faces after them."""
    points = coordinates(fields)
    if triangles.min(initial=0) < 0 or triangles.max(initial=0) >= len(points):
        raise ValueError("its faces name vertices that it lacks")
    fields = {name: values for name, values in fields.items() if values.ndim == 1}
    for name, values in face_fields.items():
        fields[name] = np.zeros(len(points), values.dtype)
        fields[name][triangles] = values[:, None]
    faces = _faces_to_sample(points, triangles, METRES_PER_UNIT[choices.units or "m"])
    if not len(faces):
        return cloud(fields, choices, format, points)
    weights = np.random.default_rng(0).dirichlet(np.ones(3), len(faces))
    nearest = triangles[faces, weights.argmax(axis=1)]
    samples = np.einsum("nc,ncx->nx", weights, points[triangles[faces]])
    fields = {n: np.append(v, face_fields[n][faces] if n in face_fields else v[nearest]) for n, v in fields.items()}
    loaded = cloud(fields, choices, format, np.vstack([points, samples]))
    note = f"the mesh is coarse, so {len(faces):,} points on its faces are added to its {len(points):,} vertices"
    return replace(loaded, notes=(*loaded.notes, note))


def _faces_to_sample(points: np.ndarray, triangles: np.ndarray, unit_m: float) -> np.ndarray:
    """A triangle for each sample, in proportion to area. No sample for a fine mesh, or a cloud with a few faces."""
    if 2 * np.count_nonzero(np.bincount(triangles.ravel())) < len(points):
        return np.empty(0, int)
    with np.errstate(all="ignore"):  # faces with a corner that is not finite get no area
        corners = points.T.take(triangles.T, axis=1).astype(float)
        u, v = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
        uu, vv, uv = (np.einsum("xn,xn->n", a, b) * unit_m**2 for a, b in ((u, u), (v, v), (u, v)))
        areas = np.nan_to_num(np.sqrt(uu * vv - uv**2) / 2, posinf=0)
        long_m = np.clip(LONG_EDGE_M, *np.sqrt(areas.sum()) * np.array(LONG_EDGE_SHARES))
        if areas[np.max([uu, vv, uu + vv - 2 * uv], axis=0) > long_m**2].sum() <= COARSE_SHARE * areas.sum():
            return np.empty(0, int)
    count = int(np.clip(areas.sum() / SAMPLE_SPACING_M**2, *SAMPLE_COUNTS))
    return np.searchsorted(np.cumsum(areas), (np.arange(count) + 0.5) * (areas.sum() / count))


def read_model(path: Path, choices: Choices, file_type: str) -> Loaded:
    """Where the file has several parts, each is an object with its name for a label."""
    trimesh = require("trimesh", "formats")
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8)  # given no path, trimesh opens no file that this names
    if file_type == "glb" and any(name in content for name in (b"KHR_draco_mesh", b"_meshopt_compression")):
        raise InputError("is compressed with Draco or meshopt; export it without compression")
    if file_type == "obj" and 0 <= content.find(b"\nf -") < content.rfind(b"\nv "):  # trimesh counts them from the end
        raise InputError("numbers its vertices backwards from each part; export it with absolute indices, or as GLB")
    with foreign_parser():
        options = {"split_objects": True, "group_material": False, "merge_primitives": True, "skip_materials": True}
        options["split_groups"] = content.count(b"\no ") < 2  # some modellers name an OBJ's parts with g, not o
        model = trimesh.load_scene(io.BytesIO(content), file_type, process=file_type == "stl", **options)
        placed = [(str(node), *model.graph[node]) for node in model.graph.nodes_geometry]
        parts = [(name, T, model.geometry[key]) for name, T, key in placed if len(model.geometry[key].vertices)]
        counts = [len(part.vertices) for *_, part in parts]
        check_points(sum(counts))
        points = np.vstack([trimesh.transform_points(part.vertices, T) for _, T, part in parts])
        faces = [np.reshape(getattr(part, "faces", ()), (-1, 3)).astype(int) for *_, part in parts]
    triangles = np.vstack([rows + start for rows, start in zip(faces, np.cumsum([0, *counts]), strict=False)])
    fields = dict(zip("xyz", points.T, strict=True))
    if len(parts) > 1:
        fields["instance"] = np.repeat(np.arange(1, len(parts) + 1), counts)
    loaded = mesh_cloud(fields, triangles, {}, replace(choices, label_fields=()), file_type.upper())
    return replace(loaded, scene=replace(loaded.scene, labels={node: parts[node - 1][0] for node in loaded.scene.ids}))
