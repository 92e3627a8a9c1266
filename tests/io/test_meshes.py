"""A coarse mesh is a surface, and a fine one its vertices."""

import struct

import numpy as np
import pytest

from sgalign import InputError, load

# A floor of 4 x 2 m, and upright at its end a gable of 1 square metre.
CORNERS = [[0, 0, 0], [4, 0, 0], [4, 2, 0], [0, 2, 0], [0, 1, 1]]
POLYGONS = [[0, 3, 4], [0, 1, 2, 3]]


def write_mesh(path, corners, polygons, encoding="binary_little_endian", faces_first=False):
    """Each face is an object."""
    is_text, order = encoding == "ascii", ">" if "big" in encoding else "<"

    def rows(layouts, table):
        if is_text:
            return "".join(" ".join(map(str, row)) + "\n" for row in table).encode()
        return b"".join(struct.pack(order + layout, *row) for layout, row in zip(layouts, table, strict=True))

    vertex = f"element vertex {len(corners)}\n" + "".join(f"property double {axis}\n" for axis in "xyz")
    face = f"element face {len(polygons)}\nproperty list uchar int vertex_indices\nproperty ushort object_id\n"
    faces = [[len(polygon), *polygon, number] for number, polygon in enumerate(polygons, start=1)]
    parts = [(vertex, rows(["3d"] * len(corners), corners)), (face, rows([f"B{row[0]}iH" for row in faces], faces))]
    headers, bodies = zip(*(parts[::-1] if faces_first else parts), strict=True)
    path.write_bytes(f"ply\nformat {encoding} 1.0\n{''.join(headers)}end_header\n".encode() + b"".join(bodies))
    return path


@pytest.mark.parametrize("faces_first", [False, True])
@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_mixed_polygons_in_any_place_are_sampled_by_area(encoding, faces_first, tmp_path):
    path = write_mesh(tmp_path / "a.ply", CORNERS, POLYGONS, encoding, faces_first)
    found = load(path)
    assert found.points[:5].tolist() == CORNERS and np.array_equal(found.points, load(path).points)
    gable, floor = (found.points[5:][found.instance_ids[5:] == node] for node in (1, 2))
    assert not gable[:, 0].any() and not floor[:, 2].any() and len(floor) / len(gable) == pytest.approx(8, 0.01)
    assert np.histogram2d(*floor[:, :2].T, (80, 40), [(0, 4), (0, 2)])[0].min() > 0


@pytest.mark.parametrize(
    ("step_m", "cells", "coarse"), [(0.08, 50, False), (0.01, 4, True), (3, 30, True), (1, 150, False)]
)
def test_only_a_mesh_that_is_coarse_for_its_size_is_sampled(step_m, cells, coarse, tmp_path):
    side = cells + 1
    corners = [[step_m * x, step_m * y, 0] for x in range(side) for y in range(side)]
    quads = [[at, at + 1, at + side + 1, at + side] for at in range(side * cells) if at % side < cells]
    found = load(write_mesh(tmp_path / "a.ply", corners, quads), instance_field="none")
    assert len(found.points) > 100_000 if coarse else found.points.tolist() == corners


def test_a_face_without_its_vertex_is_refused(tmp_path):
    with pytest.raises(InputError, match="vertices that it lacks"):
        load(write_mesh(tmp_path / "a.ply", CORNERS[:4], POLYGONS))


@pytest.fixture
def model():
    trimesh = pytest.importorskip("trimesh")
    model = trimesh.Scene()
    for name, x in (("desk", 0), ("shelf", 5)):
        placed = trimesh.transformations.translation_matrix([x, 0, 1])
        model.add_geometry(trimesh.creation.box([2, 1, 1]), node_name=name, geom_name=name, transform=placed)
    return model


@pytest.mark.parametrize("suffix", ["obj", "glb", "stl"])
def test_a_models_named_parts_are_objects_in_their_places(suffix, model, tmp_path):
    model.export(tmp_path / f"a.{suffix}")
    found = load(tmp_path / f"a.{suffix}")
    offsets = np.abs(found.points - np.where(found.points[:, :1] > 2, [5, 0, 1], [0, 0, 1]))
    assert len(offsets) > 100_000 and np.allclose((offsets / [1, 0.5, 0.5]).max(axis=1), 1)
    places = {found.labels[node]: round(x) for node, x in zip(found.ids, found.centres[:, 0], strict=True)}
    assert places == ({} if suffix == "stl" else {"desk": 0, "shelf": 5})


@pytest.mark.parametrize("suffix", ["glb", "stl"])
def test_a_cut_off_model_is_refused(suffix, model, tmp_path):
    (tmp_path / f"a.{suffix}").write_bytes(model.export(file_type=suffix)[:-70])
    with pytest.raises(InputError, match=rf"a\.{suffix}: "):
        load(tmp_path / f"a.{suffix}")


def test_an_obj_as_modellers_write_it(tmp_path):
    pytest.importorskip("trimesh")
    vertices = "".join(f"v {x} {y} {z}\n" for x, y, z in CORNERS)
    for mark in "og":
        faces = (
            f"vt 0 0\n{mark} floor\nusemtl oak\nf 1/1 2/1 3/1\nusemtl ash\nf 1/1 3/1 4/1\n{mark} gable\nf 1/1 4/1 5/1\n"
        )
        (tmp_path / "a.obj").write_text(f"\ufeff{vertices}mtllib absent.mtl\n{faces}", "utf-8", newline="\r\n")
        found = load(tmp_path / "a.obj")
        heights = {found.labels[node]: round(z, 1) for node, z in zip(found.ids, found.centres[:, 2], strict=True)}
        assert heights == {"floor": 0, "gable": 0.3} and len(found.ids) == 2


def test_relative_indices_that_trimesh_would_misplace_are_refused(tmp_path):
    pytest.importorskip("trimesh")
    (tmp_path / "a.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf -3 -2 -1\nv 0 0 5\nv 1 0 5\nv 0 1 5\nf -3 -2 -1\n")
    with pytest.raises(InputError, match="absolute indices"):
        load(tmp_path / "a.obj")
