"""PLY and numpy files as other tools write them, and the choice of the field that holds the objects."""

import numpy as np
import pytest
from map_files import blobs, records, write_ply

from sgalign import InputError, load
from sgalign.io import read

SCENE = blobs()
POINTS, IDS = SCENE.points, SCENE.instance_ids
CLASSES = (IDS % 2 + 3).astype("u1")
ENCODINGS = ["ascii", "binary_little_endian", "binary_big_endian"]


@pytest.fixture
def ply(tmp_path):
    return lambda encoding=ENCODINGS[1], **fields: write_ply(tmp_path / "a.ply", records(POINTS, **fields), encoding)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("precision", ["f4", "f8"])
def test_every_encoding_gives_the_same_scene(encoding, newline, precision, tmp_path):
    rows = records(POINTS, precision, red=CLASSES, objectId=IDS.astype("u2"))
    found = load(write_ply(tmp_path / "a.ply", rows, encoding, newline, faces=3))
    assert np.allclose(found.points, POINTS, atol=1e-6) and np.array_equal(found.instance_ids, IDS)


@pytest.mark.parametrize("name", ["objectId", "instance", "instance_id", "scalar_instance", "Instance_ID", "segment"])
@pytest.mark.parametrize("dtype", ["i4", "f4"])
def test_the_instance_is_found_under_any_usual_name(name, dtype, ply):
    assert np.array_equal(load(ply(**{name: IDS.astype(dtype)})).instance_ids, IDS)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("dtype", ["i4", "f4", "u2", "u4", "u8"])
def test_where_minus_one_is_unlabelled_zero_is_an_object(encoding, dtype, ply):
    found = load(ply(encoding, instance=(IDS - 1).astype(dtype)))
    assert found.ids == (0, 1, 2, 3, 4, 5) and np.array_equal(found.point_nodes, SCENE.point_nodes)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(("dtype", "base"), [("u4", 4_000_000_000), ("f8", 10**11), ("u8", 2**63 + 1)])
def test_very_large_ids_stay_exact(encoding, dtype, base, ply):
    found = load(ply(encoding, instance=IDS.astype(dtype) + np.array(base, dtype)))
    assert found.ids == tuple(range(base, base + 7))


def test_ids_that_floating_point_has_spoiled(ply):
    with pytest.raises(InputError, match="fractions"):
        load(ply(instance=IDS / 7))
    with pytest.raises(InputError, match="too large"):
        load(ply(instance=IDS * 1e17))
    assert "may have merged" in read(ply(instance=(IDS + 2**25).astype("f4"))).notes[0]


def test_two_instance_fields_need_a_choice_only_where_they_disagree(ply):
    ids = IDS.astype("i4")
    assert load(ply(objectId=ids, instance=ids + 10)).ids == SCENE.ids
    assert load(ply(objectId=0 * ids, instance=ids)).ids == SCENE.ids
    path = ply(objectId=ids, instance=ids // 2)
    with pytest.raises(InputError, match=r"objectId and instance.*--instance-field"):
        load(path)
    assert load(path, instance_field="instance").ids == (1, 2, 3)
    assert load(path, instance_field=["absent", "objectid"]).ids == SCENE.ids
    with pytest.raises(InputError, match="no field 'absent'; name one of x, y, z, objectId, instance"):
        load(path, instance_field="absent")


def test_classes_alone_are_never_taken_for_objects(ply):
    loaded = read(ply(semantic=CLASSES))
    assert loaded.scene.ids == () and "holds classes" in loaded.notes[0]
    path = ply(label=CLASSES)
    with pytest.raises(InputError, match="--instance-field label"):
        load(path)
    assert load(path, instance_field="label").ids == (3, 4)
    assert load(path, instance_field="none").ids == ()


def test_a_serial_number_is_no_instance(ply):
    assert load(ply(id=np.arange(len(IDS), dtype="i4"))).ids == ()


def test_an_objects_label_is_the_class_of_most_of_its_points(tmp_path):
    points, classes = POINTS.copy(), CLASSES.copy()
    points[3], points[40, 1], classes[:7] = np.nan, np.inf, 99
    path = write_ply(tmp_path / "a.ply", records(points, instance=IDS.astype("u2"), label=classes, other=2 * classes))
    found = load(path)
    assert found.dropped == 2 and found.labels == {node: str(node % 2 + 3) for node in SCENE.ids}
    assert load(path, label_field="other").labels[1] == "8"
    assert load(path, label_field="none").labels == {}


def test_no_finite_point_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\.ply: none of the points is finite"):
        load(write_ply(tmp_path / "a.ply", records(POINTS * np.nan), "ascii"))


def test_ply_with_an_element_first_a_list_per_vertex_and_ids_on_faces(tmp_path):
    text = """\ufeffply
        format ascii 1.0
        obj_info anything
        element camera 1
        property float focal
        element vertex 4
        property list uchar float uv
        property float x
        property float y
        property float z
        element face 2
        property list uint8 uint32 vertex_indices
        property uint16 object_id
        end_header
        500
        2 0 0  1 2 3
        2 0 0  4 5 6

        2 0 0  7 8 9
        2 0 0  1 1 1
        3 0 1 1 5
        3 2 3 3 9"""
    (tmp_path / "a.ply").write_text(text, "utf-8")
    found = load(tmp_path / "a.ply")
    assert found.points[2].tolist() == [7, 8, 9] and found.instance_ids.tolist() == [5, 5, 9, 9]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_mesh_cut_off_among_its_faces_is_refused(encoding, tmp_path):
    path = write_ply(tmp_path / "a.ply", records(POINTS), encoding, faces=50)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match="cut off"):
        load(path)


@pytest.mark.parametrize("shape", [(5,), (5, 2), (3, 500), (2, 5, 4), (0, 3), ()])
def test_an_array_of_the_wrong_shape_is_refused(shape, tmp_path):
    np.save(tmp_path / "a.npy", np.zeros(shape))
    with pytest.raises(InputError, match=r"a\.npy: .*(shape|no points)"):
        load(tmp_path / "a.npy")


def test_a_fourth_column_is_the_instance_only_if_it_follows_the_geometry(tmp_path):
    rng = np.random.default_rng(0)
    for intensity in (rng.random(len(IDS)), rng.integers(0, 20, len(IDS))):
        np.save(tmp_path / "a.npy", np.column_stack([POINTS, intensity]))
        assert load(tmp_path / "a.npy").ids == ()
    np.save(tmp_path / "a.npy", np.asfortranarray(np.column_stack([POINTS, POINTS, IDS])))
    assert load(tmp_path / "a.npy").ids == ()
    assert np.array_equal(load(tmp_path / "a.npy", instance_field="7").instance_ids, IDS)


def test_npz_carries_the_whole_graph(tmp_path):
    graph = {
        "label_ids": [2, 1],
        "labels": ["bed", "rug"],
        "features": [[1, 0], [0, 1]],
        "relations": [["2", "1", "on"]],
    }
    np.savez(tmp_path / "a.npz", xyz=POINTS, instance=IDS, viewpoints=[0, 0, 1], **graph)
    found = load(tmp_path / "a.npz")
    assert found.labels == {1: "rug", 2: "bed"} and found.relations == ((2, 1, "on"),)
    assert found.features[:3].tolist() == [[0, 1], [1, 0], [0, 0]] and found.viewpoints.tolist() == [[0, 0, 1]]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"stuff": POINTS}, "no array named points"),
        ({"points": POINTS, "instance_ids": IDS[1:]}, "one id for each point"),
        ({"points": POINTS, "instance": IDS[1:]}, "one id for each point"),
        ({"points": POINTS, "instance_ids": IDS, "labels": ["a"]}, "label_ids"),
        ({"points": POINTS, "instance_ids": IDS, "labels": ["a"], "label_ids": [1, 2]}, "one row for each id"),
        ({"points": POINTS[:, :2], "instance_ids": IDS}, "shape"),
        ({"x": POINTS[:, 0], "y": POINTS[:, 1]}, "no x, y and z"),
        ({"centres": 3.0}, "shape"),
    ],
)
def test_npz_with_the_wrong_arrays_says_which(arrays, cause, tmp_path):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "a.npz")


@pytest.mark.parametrize(("dtype", "mark"), [("i4", 2**31 - 1), ("u2", 9999), ("f8", np.finfo(float).tiny)])
def test_a_las_dimensions_own_mark_for_no_data_is_no_object(dtype, mark, tmp_path):
    laspy = pytest.importorskip("laspy")
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.add_extra_dim(laspy.ExtraBytesParams("treeID", dtype, no_data=[mark]))
    cloud = laspy.LasData(header)
    cloud.xyz, cloud.treeID = POINTS, np.where(IDS == 0, mark, IDS).astype(dtype)
    cloud.write(tmp_path / "a.las")
    assert np.array_equal(load(tmp_path / "a.las").instance_ids, IDS)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_largest_float_is_no_object(dtype, ply):
    assert load(ply(instance=np.where(IDS == 0, np.finfo(dtype).max, IDS).astype(dtype))).ids == SCENE.ids


def test_the_id_of_a_dropped_row_does_not_make_zero_an_object(tmp_path):
    points, ids = np.vstack([POINTS, [np.nan] * 3]), np.append(IDS, -1).astype("i4")
    assert load(write_ply(tmp_path / "a.ply", records(points, instance=ids))).ids == SCENE.ids
