"""The pages of a mosaic and of changes, in Chromium."""

import io
from dataclasses import replace

import numpy as np
import pytest
from report.by_hand import MARKUP, blue, cells, orange, picture, truth

from sgalign import Changes, Scene, mosaic
from sgalign.geometry.rigid import inverse, make_pose, moved, random_pose, rotations_by
from sgalign.report import changes_page, mosaic_page
from sgalign.synthetic import disguise, make_room, object_map
from sgalign.tasks import Change, Move


def test_the_mosaic_page_opens_on_what_was_left_out_and_shows_each_pose(show):
    room, other = object_map(make_room(0)), Scene.from_objects([1], [[0, 0, 0]])
    scenes = [disguise(room, 0).scene, other, disguise(room, 1).scene]
    built = mosaic(scenes, workers=1)
    built = replace(built, refusals={1: replace(built.refusals[1], reason=MARKUP)})
    page = show(mosaic_page(scenes, built, ["a", "stranger", MARKUP]))
    assert page.locator("#group option").all_text_contents() == ["Component 0: 2 scenes", "Component 1: stranger"]
    assert page.locator("#left-out p").inner_text() == f"Why: {MARKUP}"
    page.locator(".list:visible tbody tr").nth(1).click()
    shown = np.loadtxt(io.StringIO(page.locator("#detail .matrix").get_attribute("data-exact")))
    np.testing.assert_array_equal(shown, built.poses[2])
    assert MARKUP in page.locator("#detail").text_content()
    page.locator("#left-out").get_by_text("stranger").click()
    assert page.locator("#group").input_value() == "Component 1: stranger"
    assert page.locator("img, #planted").count() == 0


@pytest.fixture(scope="module")
def slid():
    """A post that slid 1.5 m and turned. One scan saw its foot, and the other its top. A mat may have gone."""
    rng = np.random.default_rng(0)
    floor, post = rng.random((4000, 3)) * [4, 3, 0], rng.random((1500, 3)) * [0.3, 0.3, 0.4] + [1, 1, 0]
    mat, centre = rng.random((300, 3)) * [0.4, 0.4, 0] + [2, 0.2, 0.02], post.mean(axis=0)
    turn = rotations_by(np.array([[0, 0, np.pi / 2]]))[0]
    motion = make_pose(turn, centre - turn @ centre + [1.5, 0, 0])
    labels, T = {1: "floor", 2: "post", 3: MARKUP}, random_pose(rng)
    before = Scene.from_points([*floor, *post, *mat], np.repeat([1, 2, 3], [4000, 1500, 300]), labels)
    after = Scene.from_points(
        [*floor, *moved(motion, post) + np.array([0, 0, 1])], np.repeat([1, 2], [4000, 1500]), labels
    )
    before = before.transformed(inverse(T))
    move, maybe = Move("moved", 2, 2, 0.93, motion @ T, motion, 1.5, 90.0), Change("removed", 3, None, 0.41)
    found = Changes(truth(before, after, T, {1: 1}), likely=(move,), unsure=(maybe,), unchanged=((1, 1),))
    return changes_page(before, after, found), centre - after.centres[1]


def test_changes_are_listed_with_their_confidence_and_the_unsure_apart(show, slid):
    page = show(slid[0])
    assert page.locator(".tabs b").all_text_contents() == ["1", "0", "0", "1", "0", "0", "1"]
    page.locator(".list:visible tbody tr").click()
    assert cells(page, "tr.selected") == ["post", "0.93", "1.50", "90", "2", "2"]
    assert page.locator("#detail").is_visible()
    page.get_by_role("button", name="Unsure").click()
    assert cells(page, ".list:visible tbody") == [MARKUP, "removed", "0.41", "3", ""]
    assert page.locator("img, #planted").count() == 0


@pytest.mark.parametrize("dark", [False, True], ids=["light", "dark"])
def test_a_move_has_two_colours_and_an_arrow_along_the_reported_motion(show, slid, dark):
    page = show(slid[0], dark=dark)
    pixels = picture(page)
    assert min(orange(pixels).sum(), blue(pixels).sum()) > 500
    start, end = (
        page.evaluate(
            """(offset) => {
                const post = viewer.layers[1].thing(1);
                return viewer.panes[1].drawing.pixelOf(post, post.centre.map((v, i) => v + offset[i]));
            }""",
            (slid[1] + [slide_m, 0, 0]).tolist(),
        )[:2]
        for slide_m in (0, 1.5)
    )
    for x, y in np.linspace(start, end, 12).astype(int):
        patch = pixels[y - 4 : y + 5, x - 4 : x + 5].mean(axis=2)
        assert patch.min() < 70 and patch.max() > 200  # ink and its rim
