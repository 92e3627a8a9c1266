import csv
import json

import numpy as np
import pytest

from sgalign import Scene, load, save
from sgalign.geometry.rigid import inverse, rmse_m
from sgalign.synthetic import disguise, make_rescan, make_room, object_map, overlapping_views


def saved(folder, **scenes):
    for name, scene in scenes.items():
        save(scene, folder / f"{name}.sgscene")
    return [folder / f"{name}.sgscene" for name in scenes]


@pytest.fixture(scope="module")
def views():
    return overlapping_views(make_room(1, points_per_m2=250), 1, 3, overlap=(0.5, 0.9))


@pytest.fixture
def fragments(views, tmp_path):
    return saved(tmp_path, a=views[0].scene, b=views[1].scene, c=views[2].scene, other=make_room(9, "bathroom", 100))


def test_mosaic_writes_poses_a_cloud_and_a_graph(cli, views, fragments, tmp_path):
    out = tmp_path / "out"
    run = cli("mosaic", *fragments, "--out", out, "--report", tmp_path / "m.html")
    summary = json.loads((out / "mosaic.json").read_text())
    assert run.code == 0 and "4 scenes in 2 components" in run.out
    assert summary["components"] == [[0, 1, 2], [3]]
    assert rmse_m(np.array(summary["poses"][2]), views[0].T_from(views[2]), views[2].scene.points) < 0.03
    cloud, graph = load(out / "component-0.ply"), load(out / "component-0.sgscene")
    assert len(cloud.points) == sum(len(view.scene.points) for view in views)
    assert cloud.ids == graph.ids == tuple(thing["id"] for thing in summary["objects"][0])
    with (out / "objects.csv").open() as table:
        assert len(list(csv.DictReader(table))) == sum(len(load(path).ids) for path in fragments)
    assert len(np.loadtxt(out / "poses.tum")) == 4
    assert (out / "graph.g2o").read_text().count("EDGE_SE3:QUAT") == len(summary["links"])
    assert all(np.shape(link["information"]) == (6, 6) for link in summary["links"])
    assert (tmp_path / "m.html").stat().st_size > 10_000

    assert cli("mosaic", *fragments[:2], "--out", out).code == 0
    assert not (out / "component-1.ply").exists()
    assert cli("mosaic", out / "component-0.ply", fragments[2], "--out", out).code == 2


def test_a_folder_stands_for_its_maps_less_the_output_and_the_query(cli, fragments, tmp_path):
    ranking = json.loads(cli("locate", fragments[0], tmp_path, "--json").out)
    assert {entry["map"] for entry in ranking} == set(map(str, fragments[1:]))
    for _ in range(2):
        run = cli("mosaic", tmp_path, "--out", tmp_path / "out", "--json")
        assert json.loads(run.out)["scenes"] == list(map(str, fragments))
    (tmp_path / "empty").mkdir()
    assert "holds no maps" in cli("locate", fragments[0], tmp_path / "empty").err


def test_mosaic_leaves_a_users_own_files_alone(cli, fragments, tmp_path):
    (tmp_path / "objects.csv").write_text("mine")
    assert cli("mosaic", *fragments, "--out", tmp_path).code == 2
    assert (tmp_path / "objects.csv").read_text() == "mine"


def test_mosaic_exits_1_when_nothing_joins(cli, fragments, tmp_path):
    run = cli("mosaic", fragments[0], fragments[3], "--out", tmp_path / "out", "--json")
    assert (run.code, json.loads(run.out)["components"]) == (1, [[0], [1]])


@pytest.mark.parametrize("command", ["mosaic", "locate"])
def test_one_unreadable_file_among_many_is_named_before_any_work(cli, fragments, tmp_path, command, monkeypatch):
    monkeypatch.setattr("sgalign.aligner.pipeline.align_geometric", None)
    (tmp_path / "broken.ply").write_text("ply\nformat ascii 1.0\nelement ver")
    option = ("--out", tmp_path / "out") if command == "mosaic" else ("--save", tmp_path / "out.sgatlas")
    run = cli(command, *fragments, tmp_path / "broken.ply", *option)
    assert run.code == 2 and "broken.ply" in run.err and run.err.count("\n") == 1
    assert not option[1].exists()


def test_locate_ranks_maps_and_reuses_them_from_an_atlas(cli, tmp_path):
    rooms = {name: object_map(make_room(seed, points_per_m2=100)) for seed, name in enumerate("abcd")}
    view = disguise(rooms["c"], 0, 0.03)
    query, *maps = saved(tmp_path, query=view.scene, **rooms)
    atlas = tmp_path / "some.sgatlas"
    first = cli("locate", query, *maps[1:], "--json", "--save", atlas)
    best, *rest = json.loads(first.out)
    assert first.code == 0 and best["map"] == str(maps[2])
    assert rmse_m(np.array(best["T_ref_from_src"]), inverse(view.T_view_from_scene), view.scene.centres) < 0.05
    assert np.shape(best["information"]) == (6, 6)
    assert [entry["T_ref_from_src"] for entry in rest] == [None, None]
    assert cli("locate", query, atlas, "--json").out == first.out
    assert len(json.loads(cli("locate", query, maps[0], atlas, "--json").out)) == 4
    assert cli("locate", query, atlas, "--save", atlas).code == 2
    nowhere = cli("locate", query, *maps[:2])
    assert nowhere.code == 1 and "No map fits" in nowhere.out


def test_changes_prints_the_report_and_keeps_huge_ids_exact(cli, tmp_path):
    rescan, huge = make_rescan(0, "dining room", 100), 2**60
    before, after = (
        Scene.from_objects([huge + i for i in s.ids], s.centres, {huge + i: text for i, text in s.labels.items()})
        for s in (rescan.before, rescan.after)
    )
    paths = saved(tmp_path, before=before, after=after)
    run = cli("changes", *paths, "--json", "--report", tmp_path / "c.html")
    report = json.loads(run.out)
    assert run.code == 0 and {"moved", "added", "removed", "unseen", "unsure"} <= report.keys()
    assert np.shape(report["information"]) == (6, 6)
    assert {move["after_id"] for move in report["moved"]} == {str(huge + node) for node in rescan.moved}
    assert (tmp_path / "c.html").exists()
    assert f"{len(rescan.moved)} moved" in cli("changes", *paths).out


def test_changes_refuses_strangers_bare_clouds_and_overwriting(cli, fragments, tmp_path):
    strangers = cli("changes", fragments[0], fragments[3])
    assert strangers.code == 1 and "No trustworthy alignment" in strangers.out
    bare = cli("changes", fragments[0], *saved(tmp_path, bare=Scene.from_points(np.eye(3))))
    assert bare.code == 2 and "bare.sgscene" in bare.err
    assert cli("changes", *fragments[:2], "--report", fragments[0]).code == 2


def in_millimetres(scene):
    return Scene.from_points(1000 * scene.points, scene.instance_ids, scene.labels)


def test_mosaic_says_why_a_scene_stands_alone(cli, views, fragments, tmp_path):
    (odd,) = saved(tmp_path, odd=in_millimetres(views[2].scene))
    run = cli("mosaic", *fragments[:2], odd, "--out", tmp_path / "out", "--report", tmp_path / "m.html")
    assert "millimetres" in (tmp_path / "m.html").read_text("utf-8")
    (refusal,) = json.loads((tmp_path / "out/mosaic.json").read_text())["refusals"]
    assert refusal["scene"] == 2 and "millimetres" in refusal["reason"]
    assert "odd.sgscene stands alone" in run.out and refusal["reason"] in run.out


def test_one_side_can_have_its_own_units(cli, views, fragments, tmp_path):
    (odd,) = saved(tmp_path, odd=in_millimetres(views[1].scene))
    assert cli("locate", odd, fragments[0]).code == 1
    assert cli("locate", odd, fragments[0], "--query-units", "mm").code == 0
    assert cli("changes", odd, fragments[0], "--before-units", "mm").code == 0
    assert cli("changes", fragments[0], odd, "--after-units", "mm").code == 0


def test_odometry_in_a_file_tells_twin_rooms_apart(cli, tmp_path):
    room, folder = object_map(make_room(1, points_per_m2=100)), tmp_path / "maps"
    paths = saved(folder, a=room, b=room, c=room)
    odometry = folder / "odometry.txt"
    odometry.write_text("".join(f"{time} {x} 0 0 0 0 0 1\n" for time, x in enumerate((0, 50, 0.1))))
    run = cli("mosaic", folder, "--out", tmp_path / "out", "--odometry", odometry, "--up", "z", "--json")
    assert json.loads(run.out)["components"] == [[0, 2], [1]]
    ranking = json.loads(cli("locate", paths[2], folder, "--odometry", odometry, "--up", "z", "--json").out)
    assert [entry["map"] for entry in ranking if entry["T_ref_from_src"]] == [str(paths[0])]
    assert (
        len(json.loads(cli("locate", paths[2], folder, "--odometry", odometry, "--skip-recent", 1, "--json").out)) == 1
    )
    for command in (("mosaic", *paths[:2], "--out", tmp_path / "out"), ("locate", *paths[:2])):
        run = cli(*command, "--odometry", odometry)
        assert run.code == 2 and "3 poses" in run.err


def test_a_component_past_the_limits_of_a_map_gets_no_file(cli, fragments, tmp_path, monkeypatch):
    monkeypatch.setattr("sgalign.scene.MAX_POINTS", max(len(load(path).points) for path in fragments))
    run = cli("mosaic", *fragments, "--out", tmp_path / "out")
    assert run.code == 0 and "component 0 is larger" in run.err
    assert sorted(path.stem for path in tmp_path.glob("out/*.ply")) == ["component-1"]


def test_a_long_mosaic_logs_its_progress(cli, fragments, tmp_path, monkeypatch):
    assert "aligned" not in cli("mosaic", *fragments[:2], "--out", tmp_path / "out").err
    monkeypatch.setattr("sgalign.cli.options.LOG_EVERY_S", -1)
    assert "3 pairs aligned" in cli("mosaic", *fragments[:3], "--out", tmp_path / "out").err


def test_an_earlier_mosaic_is_no_fragment_but_alone_stands_for_its_components(cli, fragments, tmp_path):
    for out in (tmp_path / "first", tmp_path, tmp_path):
        assert json.loads(cli("mosaic", tmp_path, "--out", out, "--json").out)["scenes"] == list(map(str, fragments))
    ranking = json.loads(cli("locate", fragments[0], tmp_path / "first", "--json").out)
    assert [entry["map"] for entry in ranking] == [str(tmp_path / f"first/component-{n}.sgscene") for n in (0, 1)]


def test_someone_elses_mosaic_json_does_not_make_the_folder_ours(cli, fragments, tmp_path):
    (tmp_path / "mosaic.json").write_text('{"tiles": []}')
    assert cli("mosaic", *fragments, "--out", tmp_path).code == 2
    assert (tmp_path / "mosaic.json").read_text() == '{"tiles": []}'


def test_a_datasets_lists_are_not_taken_for_maps(cli, views, fragments, tmp_path):
    scan = tmp_path / "download/scan"
    save(views[1].scene, scan / "labels.instances.annotated.v2.ply")
    (scan.parent / "train_scans.txt").write_text("scan")
    run = cli("locate", fragments[0], scan.parent, "--json")
    assert [entry["map"] for entry in json.loads(run.out)] == [str(scan)] and "train_scans.txt" in run.err


@pytest.mark.parametrize("command", ["align", "changes", "mosaic"])
def test_a_report_without_its_name_does_not_replace_the_first_map(cli, fragments, tmp_path, command):
    content, out = fragments[0].read_bytes(), ("--out", tmp_path / "out") if command == "mosaic" else ()
    run = cli(command, *out, "--report", *fragments[:3])
    assert run.code == 2 and ".html" in run.err and fragments[0].read_bytes() == content
