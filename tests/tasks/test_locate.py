from functools import cache
from pathlib import Path

import msgspec
import numpy as np
import pytest

from sgalign import Alignment, InputError, Scene, locate
from sgalign.geometry.rigid import inverse, rmse_m
from sgalign.synthetic import disguise, make_building, make_room, object_map, partial_view
from sgalign.tasks import Atlas
from sgalign.tasks.locate import fingerprints, search
from sgalign.tasks.scenes import Resolution

FROZEN = Path(__file__).with_name("version1.sgatlas")  # object maps of the generated rooms 0 to 2, named a, b and c


@cache
def maps():
    return tuple(object_map(make_room(seed, points_per_m2=100)) for seed in range(30))


def posed(ranking):
    return [location.map for location in ranking if location.T_ref_from_src is not None]


def rewritten(source, target, **changes):
    with np.load(source) as stored, target.open("wb") as file:
        arrays = dict(stored)
        header = msgspec.json.decode(arrays["header"].tobytes()) | changes
        np.savez(file, **arrays | {"header": np.frombuffer(msgspec.json.encode(header), np.uint8)})
    return target


def test_the_right_map_comes_first_with_its_pose_and_the_rest_have_none():
    view = disguise(maps()[17], 0, 0.05)
    ranking = locate(view.scene, maps())
    assert posed(ranking) == [17] == [ranking[0].map]
    assert rmse_m(ranking[0].T_ref_from_src, inverse(view.T_view_from_scene), view.scene.centres) < 0.05
    assert sorted(location.map for location in ranking) == list(range(30))
    assert (np.diff([location.confidence for location in ranking]) <= 0).all()
    assert sum(location.alignment is not None for location in ranking) < 15


def test_a_place_that_is_in_no_map_gets_no_pose():
    atlas = Atlas(maps())
    assert not any(posed(locate(object_map(make_room(seed)), atlas)) for seed in range(100, 105))


def test_every_map_that_overlaps_is_found_however_many_there_are():
    copies = [disguise(maps()[0], seed, 0.03).scene for seed in range(6)]
    assert sorted(posed(locate(maps()[0], [*copies, *maps()[1:]], patience=2))) == list(range(6))


def test_a_small_query_is_found_inside_a_large_map():
    building = make_building(0, 8, points_per_m2=200)
    others = [make_room(seed, points_per_m2=200) for seed in range(8)]
    view = partial_view(building.rooms[5], 0, coverage=0.5)
    best = locate(view.scene, [*others, building.scene], patience=2)[0]
    assert best.map == len(others)
    assert rmse_m(best.T_ref_from_src, inverse(view.T_view_from_scene), view.scene.points) < 0.05


def test_the_case_and_spacing_of_labels_do_not_change_the_shortlist():
    plain = maps()[3]
    loud = Scene.from_objects(
        plain.ids, plain.centres, {i: f" {t.upper().replace(' ', '_')}" for i, t in plain.labels.items()}
    )
    atlas = Atlas(maps())
    assert atlas.ranked(loud) == atlas.ranked(plain)


def test_a_saved_atlas_answers_as_the_maps_do(tmp_path):
    scenes = [*maps()[:5], make_room(50, points_per_m2=100)]
    Atlas(scenes, list("abcdef")).save(tmp_path / "all.sgatlas")
    atlas, query = Atlas.load(tmp_path / "all.sgatlas"), disguise(scenes[2], 0, 0.05).scene
    assert atlas.names == tuple("abcdef")
    assert np.array_equal(atlas[5].points, scenes[5].points)
    assert [(x.map, x.confidence) for x in locate(query, atlas)] == [
        (x.map, x.confidence) for x in locate(query, scenes)
    ]


def test_an_atlas_of_version_1_still_opens():
    atlas = Atlas.load(FROZEN)
    assert atlas.names == ("a", "b", "c")
    assert posed(locate(disguise(atlas[1], 0).scene, atlas)) == [1]


def test_stored_fingerprints_still_mean_the_same():
    hashes = [fingerprints.fingerprint(Atlas.load(FROZEN)[0], kind, Resolution(0, 0.1)) for kind in fingerprints.KINDS]
    assert (fingerprints.VERSION, int(np.concatenate(hashes).sum())) == (2, 4629262927436138057), (
        "raise fingerprints.VERSION"
    )


def test_fingerprints_of_another_release_are_made_afresh(tmp_path):
    atlas = Atlas.load(rewritten(FROZEN, tmp_path / "old.sgatlas", words_version=0))
    assert atlas.ranked(atlas[2])[0] == 2


def test_a_newer_or_damaged_atlas_is_refused_by_name(tmp_path):
    with pytest.raises(InputError, match=r"new\.sgatlas.*version 2"):
        Atlas.load(rewritten(FROZEN, tmp_path / "new.sgatlas", version=2))
    with pytest.raises(InputError, match=r"odd\.sgatlas.*damaged"):
        Atlas.load(rewritten(FROZEN, tmp_path / "odd.sgatlas", names=["a", "b"]))
    (tmp_path / "cut.sgatlas").write_bytes(FROZEN.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"cut\.sgatlas"):
        Atlas.load(tmp_path / "cut.sgatlas")


def test_among_many_maps_a_pose_needs_more_evidence(monkeypatch):
    def fairly_sure(src, ref, **_):
        return Alignment(src.ids, ref.ids, np.zeros((len(src.ids), len(ref.ids))), (), np.eye(4), confidence=0.7)

    monkeypatch.setattr(search, "align", fairly_sure)
    assert not posed(locate(maps()[0], maps()))
    assert locate(maps()[0], maps()[:1])[0].confidence == pytest.approx(0.7)
