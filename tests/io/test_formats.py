"""Every format gives the scene that was written, and each has its own particulars."""

import json
import math
import subprocess
import sys

import map_files
import numpy as np
import pytest
from map_files import HYDRA_OBJECT, blobs, object_list, write_json

from sgalign import InputError, Scene, load
from sgalign.io import find_scenes, read

UTM = np.array([500_000.0, 5_400_000.0, 300.0])
NAMING_FORMATS = {"own", "own_ply", "npz", "rscan", "scannet", "fusion"}


@pytest.mark.parametrize("offset", [0, UTM], ids=["local", "utm"])
@pytest.mark.parametrize("writer", map_files.CLOUD_WRITERS, ids=lambda writer: writer.__name__)
def test_a_cloud_reads_back(writer, offset, tmp_path):
    pytest.importorskip(map_files.EXTRA_MODULES.get(writer, "numpy"))
    local = blobs()
    scene = Scene.from_points(local.points + offset, local.instance_ids, local.labels)
    found = load(writer(scene, tmp_path))
    np.testing.assert_allclose(found.points, scene.points, rtol=0, atol=1e-6)
    assert np.array_equal(found.instance_ids, scene.instance_ids)
    assert found.labels == (scene.labels if writer.__name__ in NAMING_FORMATS else {})


@pytest.mark.parametrize("writer", map_files.OBJECT_WRITERS, ids=lambda writer: writer.__name__)
def test_a_list_of_objects_reads_back(writer, tmp_path):
    scene = object_list()
    found = load(writer(scene, tmp_path))
    assert not found.has_points
    assert [node % HYDRA_OBJECT for node in found.ids] == list(scene.ids)
    assert list(found.labels.values()) == list(scene.labels.values())
    assert np.array_equal(found.centres, scene.centres) and np.array_equal(found.sizes, scene.sizes)


def test_units_scale_every_length(tmp_path):
    scene = object_list()
    found = load(map_files.hydra(scene, tmp_path), units="mm")
    assert np.allclose(found.centres, scene.centres / 1000) and np.allclose(found.sizes, scene.sizes / 1000)
    assert found.viewpoints.tolist() == [[0, 0, 0.001]]
    with pytest.raises(InputError, match="units must be one of"):
        load(tmp_path / "dsg.json", units="furlong")


def test_the_suffix_or_the_given_format_chooses_the_reader(tmp_path):
    path = map_files.binary_ply(blobs(), tmp_path).rename(tmp_path / "SCAN.PLY")
    assert len(load(path).ids) == 6
    path = path.rename(tmp_path / "scan")
    assert len(load(path, format="ply").ids) == 6
    for options, cause in (({}, "name one with --format"), ({"format": "e57"}, "format must be one of")):
        with pytest.raises(InputError, match=cause):
            load(path, **options)


def test_a_stored_scene_opens_under_any_name(tmp_path):
    assert len(load(map_files.own(blobs(), tmp_path).rename(tmp_path / "monday.v2")).ids) == 6


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("map.e57", b"ASTM-E57", "no suffix that sgalign reads"),
        ("map.asc", b"ncols 3\nnrows 1\n1.5 2.5 3.5\n", "raster"),
        ("map.pkl.gz", b"\x1f\x8b", "pickle"),
        ("map.xlsx", b"PK\x03\x04", "CSV UTF-8"),
        ("map.sparkdsg", b"\x00", "spark_dsg"),
        ("map.json", b'{"hello": 1}', "is not a map"),
        ("map.json", b'{"hello": ', "damaged or cut off"),
        ("map.json", b"[" * 100_000, "damaged or cut off"),
        ("map.ply", b"hello", "does not start with"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_map_is_refused_with_advice(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        load(tmp_path / name)


def test_a_missing_path_and_a_plain_folder_are_named(tmp_path):
    with pytest.raises(InputError, match="absent: no such file"):
        load(tmp_path / "absent")
    with pytest.raises(InputError, match="not the folder of one scan"):
        load(tmp_path)


def test_find_scenes_takes_a_scan_folder_as_one_map(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    (tmp_path / "notes.md").touch()
    expected = [map_files.npz(blobs(), tmp_path / "deep"), map_files.scannet(blobs(), tmp_path)]
    assert find_scenes(tmp_path) == expected


def test_scannet_loads_from_any_of_its_files_and_says_what_is_missing(tmp_path):
    folder = map_files.scannet(blobs(), tmp_path)
    assert {load(path).ids for path in folder.iterdir()} == {(1, 2, 3, 4, 5, 6)}
    (folder / "scene0001_00.aggregation.json").unlink()
    assert load(folder).ids == () and "aggregation.json is missing" in read(folder).notes[0]


def test_scannet_segments_of_another_mesh_are_refused(tmp_path):
    folder = map_files.scannet(blobs(), tmp_path)
    write_json(folder / "scene0001_00_vh_clean_2.0.010000.segs.json", {"segIndices": [10, 20]})
    with pytest.raises(InputError, match="lists 2 vertices"):
        load(folder)


def test_old_hydra_has_class_numbers_exact_ids_and_the_robots_path(tmp_path):
    scene = object_list()
    found = load(write_json(tmp_path / "dsg.json", map_files.hydra_graph(scene, old=True)))
    assert found.ids == tuple(HYDRA_OBJECT + node for node in scene.ids)
    assert found.labels[HYDRA_OBJECT + 1] == "1" and found.relations == ()
    assert np.allclose(found.sizes, scene.sizes) and found.viewpoints.tolist() == [[0, 0, 1]]


def test_hydra_without_a_box_or_a_position(tmp_path):
    graph = map_files.hydra_graph(object_list())
    graph["nodes"][0]["attributes"]["position"] = [None, 0, 0]
    graph["nodes"][1]["attributes"]["bounding_box"]["type"] = "INVALID"
    loaded = read(write_json(tmp_path / "dsg.json", graph))
    assert (len(loaded.scene.ids), loaded.scene.dropped, loaded.scene.sizes) == (5, 1, None)
    assert "1 of 5 are missing" in loaded.notes[0]


def test_hydra_as_its_own_library_writes_it(tmp_path):
    dsg = pytest.importorskip("spark_dsg")
    graph = dsg.DynamicSceneGraph()
    symbols = [dsg.NodeSymbol("O", number) for number in range(2)]
    for number, symbol in enumerate(symbols):
        attributes = dsg.ObjectNodeAttributes()
        attributes.position, attributes.semantic_label = [number, 2, 3], 7
        attributes.semantic_feature, attributes.mesh_connections = np.array([number, 1], np.float32), [number]
        graph.add_node(dsg.DsgLayers.OBJECTS, symbol, attributes)
    graph.insert_edge(*symbols)
    mesh = dsg.Mesh()
    mesh.set_vertices(np.arange(18.0).reshape(6, 3) / 32)
    graph.mesh = mesh
    graph.save(str(tmp_path / "dsg.json"), include_mesh=True)
    found = load(tmp_path / "dsg.json")
    first, second = (symbol.value for symbol in symbols)
    assert found.labels == {first: "7", second: "7"} and found.relations == ((first, second, "connected to"),)
    assert found.centres.tolist() == [[0, 2, 3], [1, 2, 3]] and found.features.tolist() == [[0, 1], [1, 1]]
    assert found.instance_ids[:3].tolist() == [first, second, 0]


def test_conceptgraphs_takes_its_edges_from_beside_it(tmp_path):
    assert load(map_files.conceptgraphs(object_list(), tmp_path)).relations == ((1, 2, "on top of"),)


def test_conceptgraphs_as_a_list_with_repeated_ids_features_and_an_empty_box(tmp_path):
    objects = [{"id": 4, "object_tag": "cup", "bbox_center": [x, 0, 0], "clip_ft": [1, 2]} for x in (1, math.nan, 3)]
    loaded = read(write_json(tmp_path / "nodes.json", objects))
    assert (loaded.scene.ids, loaded.scene.dropped) == ((1, 3), 1) and "numbered from 1" in loaded.notes[0]
    assert loaded.scene.features.tolist() == [[1, 2], [1, 2]]


def test_fusion_loads_from_either_file(tmp_path):
    folder = map_files.fusion(blobs(), tmp_path)
    for path in (folder, *folder.iterdir()):
        assert load(path).relations == ((1, 2, "attached to"),)
    (folder / "inseg.ply").unlink()
    with pytest.raises(InputError, match="hold no positions"):
        load(folder / "predictions.json")


def test_fusion_takes_the_likeliest_name_where_zero_means_impossible_or_certain(tmp_path):
    folder = map_files.fusion(blobs(), tmp_path)
    nodes = {"1": {"bed": -2.3, "desk": -0.1, "wall": 0}, "2": {"bed": -30.0, "desk": 0}}
    edges = {"1_2": {"none": -3.0, "same part": -0.05}, "2_1": {"none": -0.05, "same part": -3.0}}
    write_json(folder / "predictions.json", {"scan": {"nodes": nodes, "edges": edges}})
    found = load(folder)
    assert found.labels == {1: "desk", 2: "desk"} and found.relations == ((1, 2, "same part"),)


def test_fusions_lone_score_beats_the_zeros_and_nothing_beats_a_tie(tmp_path):
    folder = map_files.fusion(blobs(), tmp_path)
    nodes = {"1": {"bed": 0, "desk": -1.6, "wall": 0}, "2": {"bed": 0, "desk": 0}}
    write_json(folder / "predictions.json", {"scan": {"nodes": nodes}})
    assert load(folder).labels == {1: "desk"}


def test_khronos_objects_have_their_own_meshes_in_the_frames_of_their_boxes(tmp_path):
    graph = map_files.hydra_graph(object_list(4))
    for number, node in enumerate(graph["nodes"][:4]):
        quarter_turn = {"w": 0.5**0.5, "x": 0, "y": 0, "z": 0.5**0.5}
        node["attributes"]["bounding_box"] |= {"world_P_center": [number, 0, 5], "world_R_center": quarter_turn}
        node["attributes"]["mesh"] = {"points": [[1, 0, step] for step in range(100)]}
    found = load(write_json(tmp_path / "dsg.json", graph))
    assert np.bincount(found.point_nodes).tolist() == [100] * 4
    assert np.allclose(found.points[::100], [[number, 1, 5] for number in range(4)])


def test_khronos_writes_a_lone_zero_for_no_feature(tmp_path):
    graph = map_files.hydra_graph(object_list(2))
    graph["nodes"][0]["attributes"]["semantic_feature"] = {"rows": 1, "cols": 1, "data": [0.0]}
    graph["nodes"][1]["attributes"]["semantic_feature"] = {"rows": 2, "cols": 1, "data": [1.0, 2.0]}
    assert load(write_json(tmp_path / "dsg.json", graph)).features.tolist() == [[0, 0], [1, 2]]


@pytest.mark.parametrize(
    ("lines", "viewpoints"),
    [
        ("HEIGHT 1\nVIEWPOINT 4 5 6 1 0 0 0", [[4, 5, 6]]),
        ("HEIGHT 2\nVIEWPOINT 0 0 0 1 0 0 0", [[0, 0, 0]]),
        ("HEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0", None),
    ],
)
def test_a_pcd_with_an_empty_padding_field_and_a_viewpoint(lines, viewpoints, tmp_path):
    header = f"FIELDS x _ y z\nSIZE 4 1 4 4\nTYPE F U F F\nCOUNT 1 0 1 1\n{lines}\nPOINTS 2\nDATA binary\n"
    (tmp_path / "a.pcd").write_bytes(header.encode() + np.arange(6, dtype="<f4").tobytes())
    found = load(tmp_path / "a.pcd")
    assert found.points.tolist() == [[0, 1, 2], [3, 4, 5]] and np.array_equal(found.viewpoints, viewpoints)


def test_a_kitti_scan_takes_its_instances_from_the_labels_folder(tmp_path):
    scene = blobs()
    path = map_files.kitti(scene, tmp_path)
    assert np.allclose(load(path).points, scene.points) and load(path).viewpoints.tolist() == [[0, 0, 0]]
    labels = tmp_path / "labels" / "000000.label"
    labels.parent.mkdir()
    car, walker = 1 << 16 | 10, 1 << 16 | 254
    np.repeat(np.array([40, car, walker], "<u4"), 80).tofile(labels)
    found = load(path)
    assert found.labels == {car: "car", walker: "person"} and found.point_nodes[::80].tolist() == [-1, 0, 1]
    assert load(path, instance_field="none").ids == () and labels in read(path).files
    labels.write_bytes(bytes(40))
    with pytest.raises(InputError, match=r"000000\.label: .*240 points"):
        load(path)


def test_rows_of_another_width_are_not_taken_for_kittis(tmp_path):
    rows = np.pad(blobs().points, ((0, 0), (0, 2))).astype("<f4")
    rows.tofile(tmp_path / "a.bin")
    with pytest.raises(InputError, match="not KITTI's"):
        load(tmp_path / "a.bin")
    assert np.array_equal(load((tmp_path / "a.bin").rename(tmp_path / "a.pcd.bin")).points, rows[:, :3])


def test_a_format_imports_no_library_but_its_own(tmp_path):
    paths = [str(writer(blobs(), tmp_path)) for writer in (map_files.binary_ply, map_files.kitti)]
    code = f"import sys, sgalign; list(map(sgalign.load, {paths})); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pyarrow", "trimesh", "laspy", "pyproj", "scipy"} & set(modules)


def test_an_old_organised_pcd_with_padding_and_holes(tmp_path):
    header = "VERSION .5\nFIELDS x y z _ instance _\nSIZE 4 4 4 1 4 1\nTYPE F F F U U U\nCOUNT 1 1 1 2 1 1\n"
    rows = "5400000.125 2 3 0 0 7 0 \nnan nan nan 0 0 0 0\n"
    (tmp_path / "a.pcd").write_text(f"{header}WIDTH 1\nHEIGHT 2\nPOINTS 2\nDATA ascii\n{rows}", newline="\r\n")
    found = load(tmp_path / "a.pcd")
    assert (found.points.tolist(), found.ids, found.dropped) == ([[5400000.125, 2, 3]], (7,), 1)


@pytest.mark.parametrize(("name", "module"), [("map.laz", "laspy"), ("map.pcd", "lzf")])
def test_a_missing_extra_is_named_with_the_file(name, module, tmp_path, monkeypatch, cli):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).write_text("FIELDS x\nSIZE 4\nTYPE F\nPOINTS 1\nDATA binary_compressed\n")
    result = cli("inspect", tmp_path / name)
    assert result.code == 2 and "[formats]" in result.err and name in result.err


def test_every_real_sample_loads(data):
    formats = data / "formats"
    expected_objects = {
        "scannet/scene0000_00": 67,
        "hydra/apartment_dsg.json": 7,
        "hydra/apartment_igx_dsg.json": 27,
        "hydra/example_dsg.json": 65,
        "conceptgraphs/lab_a.json": 51,
        "conceptgraphs/lab_b.json": 25,
        "sgaligner/scene_1": 34,
        "sgaligner/scene_2/data.npy": 22,
        "unlabelled/src.npy": 0,
        "unlabelled/ref.npy": 0,
    }
    assert {name: len(load(formats / name).ids) for name in expected_objects} == expected_objects
    for table in (formats / "tables").iterdir():
        assert np.array_equal(load(table).centres, np.loadtxt(table)[:, 1:])
    for folder in (formats / "sgaligner_subscans" / "scans").iterdir():
        scene = load(folder)
        assert "floor" in scene.labels.values() and scene.relations
    graph = json.loads((formats / "hydra/example_dsg.json").read_text())
    assert set(load(formats / "hydra/example_dsg.json").ids) == {n["id"] for n in graph["nodes"] if n["layer"] == 2}


def test_the_real_rooms_load_with_their_labels(data):
    for path in sorted((data / "rooms").glob("*.npz")):
        scene, arrays = load(path), np.load(path)
        assert np.array_equal(scene.instance_ids, arrays["instance_ids"]) and len(scene.labels) > 5
