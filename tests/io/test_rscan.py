import map_files
import numpy as np
import pytest
from map_files import blobs, records, write_json

from sgalign import InputError, load
from sgalign.io import read
from sgalign.io.datasets import rscan

SCENE = blobs()


def data_npy(folder):
    folder.mkdir(parents=True)
    ids = SCENE.instance_ids.astype("i2")
    np.save(folder / "data.npy", records(SCENE.points, "f4", objectId=ids, globalId=100 + ids, NYU40=ids.astype("u1")))
    return folder


@pytest.mark.parametrize(("scans", "files"), [("", ""), ("scans", "files"), ("scans", ""), ("", "files")])
def test_annotations_are_found_in_every_layout(scans, files, tmp_path, monkeypatch):
    folder = map_files.rscan(SCENE, tmp_path / scans)
    (tmp_path / scans / "relationships.json").unlink()
    parts = [[[1, 2, 6, "close by"], [1, 99, 6, "close by"]], [[1, 2, 3, "close by"], [2, 3, 15, "standing on"]]]
    write_json(
        tmp_path / files / "relationships.json", {"scans": [{"scan": "scan", "relationships": p} for p in parts]}
    )
    lamp = {"id": "2", "label": "lamp", "attributes": {"color": ["red"], "shape": ["round"]}}
    write_json(tmp_path / files / "objects.json", {"scans": [{"scan": "scan", "objects": [lamp]}]})
    monkeypatch.chdir(folder)
    for path in (folder, rscan.mesh_file(folder), "."):
        found = load(path)
        assert found.relations == ((1, 2, "close by"), (2, 3, "standing on"))
        assert found.attributes == {2: ("red", "round")} and found.labels == SCENE.labels
    assert rscan.scan_folders(tmp_path) == {"scan": folder}


def test_a_semseg_alone_is_a_map_of_objects(tmp_path):
    folder = map_files.rscan(SCENE, tmp_path)
    rscan.mesh_file(folder).unlink()
    for found in (load(folder), load(folder / "semseg.v2.json")):
        assert not found.has_points and found.labels == SCENE.labels and found.relations == ((1, 2, "close by"),)
        assert np.array_equal(found.centres, SCENE.centres) and found.sizes[0].tolist() == [1, 2, 3]


def test_a_mesh_and_a_semseg_that_disagree_are_noted(tmp_path):
    folder = map_files.rscan(SCENE, tmp_path)
    write_json(folder / "semseg.v2.json", {"segGroups": [{"objectId": 1, "label": "bed"}, {"objectId": 50}]})
    loaded = read(folder)
    assert loaded.scene.labels == {1: "bed"} and "5 objects of the mesh are not in the semseg" in loaded.notes[0]


def test_data_npy_is_named_by_the_best_source_at_hand(tmp_path):
    folder = data_npy(tmp_path / "scans" / "room_0")
    assert load(folder).labels[1] == "101"
    (tmp_path / "classes.txt").write_text("101\tstool\ta seat\n")
    assert load(folder).labels[1] == "stool"
    objects = [{"scan": "room_0", "objects": [{"id": "1", "label": "bench"}]}]
    write_json(tmp_path / "files" / "objects_subscenes_val.json", {"scans": objects})
    assert load(folder / "data.npy").labels == {1: "bench"}
    assert load(folder, label_field="globalId").labels[1] == "101"


def test_a_big_file_is_parsed_once_and_again_when_it_changes(tmp_path, monkeypatch):
    folder = map_files.rscan(SCENE, tmp_path)
    opened, read_json = [], rscan.read_json
    monkeypatch.setattr(rscan, "read_json", lambda path, schema: opened.append(path.name) or read_json(path, schema))
    assert load(folder).relations == load(folder).relations
    assert opened.count("relationships.json") == 1
    write_json(tmp_path / "relationships.json", {"scans": []})
    assert load(folder).relations == ()
    (tmp_path / "relationships.json").write_text('{"scans": [')
    with pytest.raises(InputError, match=r"relationships\.json: is damaged or cut off"):
        load(folder)


def test_rooms_have_row_major_poses_and_test_rooms_have_none(tmp_path):
    shift = [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 7, 8, 9, 1]
    move = {"instance_reference": 3, "instance_rescan": 4, "transform": shift}
    swaps = [[{"instance_source": 1, "instance_target": 2}, {"instance_source": 2, "instance_target": 5}]]
    rescan = {"reference": "b", "transform": shift, "rigid": [move], "removed": [6]}
    rooms = [
        {"reference": "a", "type": "validation", "ambiguity": swaps, "scans": [rescan]},
        {"reference": "c", "type": "test", "scans": [{"reference": "d", "rigid": [40]}]},
    ]
    write_json(tmp_path / "files" / "3RScan.json", rooms)
    known, hidden = rscan.read_rooms(tmp_path)
    assert known.ambiguity == ({1, 2, 5},) and known.rescans[0].removed == (6,)
    assert known.rescans[0].T_reference_from_rescan[:3, 3].tolist() == [7, 8, 9]
    assert known.rescans[0].moved[0].T_rescan_from_reference[:3, 3].tolist() == [7, 8, 9]
    assert hidden.rescans[0].T_reference_from_rescan is None and hidden.rescans[0].moved[0].rescan_id == 40
