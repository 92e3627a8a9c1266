"""The 3D pages, in Chromium."""

import io
from dataclasses import replace

import numpy as np
import pytest
from report.by_hand import MARKUP, truth

from sgalign import Scene, changes, mosaic
from sgalign.geometry.rigid import inverse, make_pose, random_pose
from sgalign.report import alignment_page, changes_page, mosaic_page
from sgalign.synthetic import disguise, make_rescan, make_room, object_map

BIG_ID = 2**63 + 1
NEXT_FRAME = "() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
SOLID_PIXELS = """(canvas) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height)
    .data.filter((value, i) => i % 4 === 3 && value === 255).length"""


def solid_pixels(page, pane=0, canvas=".cloud"):
    page.evaluate(NEXT_FRAME)
    return page.locator(canvas).nth(pane).evaluate(SOLID_PIXELS)


def point_at(page, layer, position):
    """Moves the pointer onto an object's centre in the first pane."""
    x, y, _ = page.evaluate(f"viewer.panes[0].drawing.pixelOf(viewer.layers[{layer}].thing({position}))")
    box = page.locator(".picture").first.bounding_box()
    page.mouse.move(box["x"] + x, box["y"] + y)


def cells(page, selector):
    return page.locator(f"{selector} td").all_text_contents()


@pytest.fixture(scope="module")
def mats():
    """Three level squares, so that no centre is hidden; and a copy at map coordinates."""
    rng = np.random.default_rng(0)
    corners = np.repeat([[0, 0, 0], [3, 0, 0], [0, 2, 0]], 2000, axis=0)
    ids = np.repeat(np.array([5, BIG_ID, BIG_ID + 1], np.uint64), 2000)
    src = Scene.from_points(corners + rng.random((6000, 3)) * [1, 1, 0], ids, {5: "rug", BIG_ID: MARKUP})
    T = make_pose(translation=np.array([4e5, 5e6, 0])) @ random_pose(rng)
    return src, src.transformed(T), T


@pytest.mark.parametrize("form", [lambda scene: scene, object_map], ids=["clouds", "object maps"])
def test_an_object_shows_its_label_as_text_and_selects_its_row(show, mats, form):
    src, ref = form(mats[0]), form(mats[1])
    page = show(alignment_page(src, ref, truth(src, ref, mats[2]), (MARKUP, "ref.ply")))
    point_at(page, 0, 1)
    assert page.locator(".tip p").all_text_contents() == [MARKUP, f"id {BIG_ID}", MARKUP]
    page.mouse.down()
    page.mouse.up()
    assert cells(page, "tr.selected") == [str(BIG_ID), MARKUP, str(BIG_ID), MARKUP, "0.90", "0.00"]
    assert page.locator("h1 .scene").first.text_content() == MARKUP
    assert page.title().startswith(MARKUP)
    assert page.locator("img, #planted").count() == 0


def test_a_row_brings_out_its_objects_in_both_panes(show, mats):
    page = show(alignment_page(*mats[:2], truth(*mats)))
    whole = [solid_pixels(page, pane) for pane in (0, 1)]
    assert min(whole) > 5000
    page.locator(".list tbody tr").first.click()
    assert [solid_pixels(page, pane) / whole[pane] for pane in (0, 1)] == pytest.approx([1 / 3] * 2, abs=0.05)
    page.keyboard.press("ArrowDown")
    assert cells(page, "tr.selected")[0] == str(BIG_ID)
    page.keyboard.press("Escape")
    assert solid_pixels(page) == whole[0]


def test_the_controls_change_the_picture_and_reset_brings_it_back(show, mats):
    page = show(alignment_page(*mats[:2], truth(*mats)))
    home, marks = solid_pixels(page), solid_pixels(page, canvas=".marks")
    page.locator(".lines input").first.uncheck()
    assert solid_pixels(page, canvas=".marks") < marks
    page.mouse.move(300, 300)
    page.mouse.down()
    page.mouse.move(300, 220)
    page.mouse.up()
    assert solid_pixels(page) < 0.7 * home
    page.locator(".reset").first.click()
    assert solid_pixels(page) == home
    page.locator(".picture").first.press("-")
    assert solid_pixels(page) == pytest.approx(home / 1.25**2, rel=0.15)
    page.get_by_text("As given").click()
    assert "m apart" in page.locator(".caption").first.text_content()


def test_rows_sort_exactly_and_filter(show, mats):
    page = show(alignment_page(*mats[:2], truth(*mats)))
    page.get_by_text("Source id").dblclick()
    assert page.locator(".list tbody td:first-child").all_text_contents() == [str(BIG_ID + 1), str(BIG_ID), "5"]
    page.locator("#filter").fill("RUG")
    assert cells(page, ".list tbody tr:visible")[:2] == ["5", "rug"]


def test_the_pose_is_given_in_full_with_its_direction(show, mats):
    page = show(alignment_page(*mats[:2], truth(*mats), ("a.ply", "b.ply")))
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.locator("#pose .copy").click()
    page.get_by_text("Copied").wait_for()
    np.testing.assert_array_equal(np.loadtxt(io.StringIO(page.evaluate("navigator.clipboard.readText()"))), mats[2])
    assert "a point of a.ply into the frame of b.ply" in page.locator("#pose").inner_text()
    assert "0.87" in page.locator("header").inner_text()


def test_a_refusal_gives_its_reason_and_shows_no_fit(show, mats):
    src, bare = mats[0], Scene.from_points(mats[1].points)
    page = show(alignment_page(src, bare, truth(src, bare, matches={}, reason=MARKUP)))
    assert MARKUP in page.locator("#reason").text_content()
    assert page.locator(".verdict").text_content() == "No pose"
    assert page.locator(".pane").count() == 1
    assert page.locator("#pose").count() == 0
    assert solid_pixels(page) > 5000


def test_the_mosaic_page_shows_each_component_and_each_pose(show):
    room, other = object_map(make_room(0)), object_map(make_room(1))
    scenes = [disguise(room, 0).scene, other, disguise(room, 1).scene]
    built = mosaic(scenes, workers=1)
    page = show(mosaic_page(scenes, built, ["a", MARKUP, "c"]))
    assert page.locator("#group option").all_text_contents() == ["Component 0: 2 scenes", "Component 1: alone"]
    rows = page.locator(".list:visible tbody tr")
    rows.nth(1).click()
    shown = np.loadtxt(io.StringIO(page.locator("#detail .matrix").get_attribute("data-exact")))
    np.testing.assert_array_equal(shown, built.poses[2])
    rows.nth(2).click()
    assert page.locator("#group").input_value() == "Component 1: alone"
    assert MARKUP in page.locator("#detail").text_content()
    assert page.locator("img, #planted").count() == 0


def test_the_changes_page_lists_each_kind_of_change(show):
    visits = make_rescan(0)
    T = random_pose(np.random.default_rng(0))
    before = replace(visits.before, labels=dict.fromkeys(visits.before.ids, MARKUP)).transformed(T)
    after = replace(visits.after, labels=dict.fromkeys(visits.after.ids, MARKUP))
    kept = {node: node for node in before.ids if node in after.index}
    found = changes(before, after, alignment=truth(before, after, inverse(T), kept))
    page = show(changes_page(before, after, found, ("monday", MARKUP)))
    kinds = (found.moved, found.added, found.removed, found.unseen, found.newly_seen, found.unchanged)
    assert page.locator(".tabs b").all_text_contents() == [str(len(kind)) for kind in kinds]
    page.locator(".list:visible tbody tr").first.click()
    assert cells(page, "tr.selected")[:2] == [str(found.moved[0].before_id), MARKUP]
    assert page.locator("#detail").is_visible()
    assert page.locator("img, #planted").count() == 0
