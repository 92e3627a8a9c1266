import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from sgalign import Atlas, InputError, Scene, locate
from sgalign.geometry.rigid import make_pose
from sgalign.synthetic import disguise, make_room, object_map, partial_view
from sgalign.tasks.locate import fingerprints, index
from sgalign.tasks.scenes import Resolution

PAGE = Path(__file__).parents[2] / "docs" / "loop-closure.md"


@cache
def site(seed):
    rng = np.random.default_rng(seed)
    return Scene.from_objects(range(25), rng.uniform(0, (6, 6, 2), (25, 3)), dict(enumerate(rng.integers(30, size=25))))


def posed(ranking):
    return [location.name for location in ranking if location.T_ref_from_src is not None]


def at(x_m):
    return make_pose(translation=np.array([x_m, 0, 0]))


def test_an_atlas_that_grew_and_shrank_ranks_as_one_made_at_once(monkeypatch):
    monkeypatch.setattr(index, "SEGMENT_SCENES", 4)
    monkeypatch.setattr(Resolution, "rounded", lambda _: Resolution(0, 0.1))
    atlas, query = Atlas(), disguise(site(21), 0, 0.03).scene
    assert locate(query, atlas) == []
    for seed in range(30):
        assert atlas.add(site(seed)) == str(seed)
        atlas.ranked(query)
    for seed in (3, 24, 25, 26, 27):
        atlas.remove(str(seed))
    assert atlas.ranked(query) == Atlas([site(int(name)) for name in atlas.names]).ranked(query)
    best = locate(query, atlas)[0]
    assert (best.name, best.map) == ("21", 20) and atlas["21"] is atlas[20] is site(21)
    atlas.remove("21")
    assert not posed(locate(query, atlas))
    assert atlas.add(site(0)) == "30"


def test_adding_to_a_large_atlas_touches_only_the_latest_maps(monkeypatch):
    atlas, taken, fingerprint = Atlas(map(site, range(200))), [], fingerprints.fingerprint
    atlas.ranked(site(0))
    monkeypatch.setattr(
        fingerprints, "fingerprint", lambda scene, *rest: taken.append(scene) or fingerprint(scene, *rest)
    )
    atlas.add(site(200))
    assert atlas.ranked(site(200))[0] == 200 and set(taken) == {site(200)}


def test_in_a_large_atlas_only_maps_that_stand_out_are_aligned():
    copies = [disguise(site(7), seed, 0.03).scene for seed in range(4)]
    atlas = Atlas([*map(site, range(100, 600)), *copies])
    assert sorted(posed(locate(site(7), atlas))) == ["500", "501", "502", "503"]
    for patience, counts in ((None, (1, 2, 3)), (6, (6,))):
        assert sum(place.alignment is not None for place in locate(site(8), atlas, patience=patience)) in counts


def test_recent_maps_can_be_left_out():
    atlas = Atlas([site(0), site(1), site(0)])
    assert sorted(posed(locate(site(0), atlas))) == ["0", "2"]
    assert posed(ranking := locate(site(0), atlas, skip_recent=1)) == ["0"] and len(ranking) == 2
    assert locate(site(0), atlas, skip_recent=5) == []


def test_names_stay_unique():
    assert (Atlas([site(0), site(1)]) + Atlas([site(2), site(3)])).names == ("0", "1", "2", "3")
    atlas = Atlas([site(0)], ["hall"]) + Atlas([site(1)], ["hall"])
    assert atlas.names == ("hall", "hall (2)") and atlas["hall (2)"] is site(1)
    with pytest.raises(InputError, match="already has"):
        atlas.add(site(2), "hall")
    with pytest.raises(InputError, match="no map named"):
        atlas.remove("attic")


def test_odometry_tells_twin_places_apart_and_is_saved(tmp_path):
    atlas = Atlas()
    for seed, x_m in ((0, 0), (1, 30), (0, 60)):
        atlas.add(site(seed), pose=at(x_m))
    atlas.save(tmp_path / "walk.sgatlas")
    for maps in (atlas, Atlas.load(tmp_path / "walk.sgatlas")):
        assert posed(locate(site(0), maps, pose=at(0.5))) == ["0"]
        assert posed(locate(site(0), maps, pose=at(60.1))) == ["2"]
    with pytest.raises(InputError, match="rigid 4x4"):
        atlas.add(site(0), pose=2 * np.eye(4))


def test_an_empty_atlas_is_saved_but_not_under_another_suffix(tmp_path):
    Atlas().save(tmp_path / "none.sgatlas")
    atlas = Atlas.load(tmp_path / "none.sgatlas")
    atlas.add(site(0))
    assert posed(locate(site(0), atlas)) == ["0"]
    with pytest.raises(InputError, match="sgatlas"):
        atlas.save(tmp_path / "none.ply")


@pytest.mark.parametrize("factor", [0.03, 15])
def test_bare_clouds_are_ranked_at_any_size(factor):
    rooms = [make_room(seed) for seed in range(6)]
    maps, queries = (
        [Scene.from_points(factor * partial_view(r, k, 0.6).scene.points) for r in rooms] for k in range(2)
    )
    atlas = Atlas(maps)
    assert sum(atlas.ranked(query)[0] == number for number, query in enumerate(queries)) >= 4


def test_up_reaches_the_aligner():
    room = object_map(make_room(0, points_per_m2=100))
    lying = room.transformed(make_pose(np.roll(np.eye(3), 1, axis=0)))
    assert posed(locate(lying, [room], up=[(1, 0, 0), (0, 0, 1)]))
    assert not posed(locate(lying, [room], up=(0, 0, 1)))


def test_the_loop_closure_page_runs_and_closes_its_loop():
    pytest.importorskip("gtsam")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)), names)
    assert names["closures"] and names["error_m"] < names["drift_m"] / 4
