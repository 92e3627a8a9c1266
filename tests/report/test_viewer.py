"""The 3D pages, in Chromium."""

import io

import numpy as np
import pytest
from report.by_hand import MARKUP, NEXT_FRAME, blue, cells, orange, picture, truth

from sgalign import Hypothesis, Scene
from sgalign.geometry.rigid import make_pose, random_pose, scaling
from sgalign.report import alignment_page
from sgalign.synthetic import object_map

BIG_ID = 2**63 + 1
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
    assert cells(page, "tr.selected") == [MARKUP, "0.90", "0.00", str(BIG_ID), str(BIG_ID)]
    assert page.locator("h1 .scene").first.get_attribute("title") == MARKUP
    assert page.title().startswith(MARKUP)
    assert page.locator("img, #planted").count() == 0


def test_a_row_brings_out_its_objects_in_both_panes(show, mats):
    page = show(alignment_page(*mats[:2], truth(*mats)))
    whole = [solid_pixels(page, pane) for pane in (0, 1)]
    assert min(whole) > 5000
    page.locator(".list tbody tr").first.click()
    assert [solid_pixels(page, pane, ".front") / whole[pane] for pane in (0, 1)] == pytest.approx([1 / 3] * 2, abs=0.05)
    page.keyboard.press("ArrowDown")
    assert cells(page, "tr.selected")[-1] == str(BIG_ID)
    page.keyboard.press("Escape")
    page.locator(".front").first.wait_for(state="hidden")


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


def test_rows_sort_exactly_keep_their_selection_and_filter(show, mats):
    page = show(alignment_page(*mats[:2], truth(*mats)))
    page.locator(".list tbody tr").first.click()
    page.get_by_text("Source id").dblclick()
    assert page.locator(".list tbody td:last-child").all_text_contents() == [str(BIG_ID + 1), str(BIG_ID), "5"]
    assert cells(page, "tr.selected")[0] == "rug"
    page.locator("#filter").fill("RUG")
    assert cells(page, ".list tbody tr:visible") == ["rug", "0.90", "0.00", "5", "5"]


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


def test_a_refusal_lays_its_hypotheses_over_the_reference_marked_as_not_accepted(show, mats):
    src = mats[0]
    hypotheses = (
        Hypothesis(make_pose(translation=[1.5, 0, 0]), 0.4),
        Hypothesis(make_pose(translation=[0, 0, 0.02]), 0.3),
    )
    page = show(alignment_page(src, src, truth(src, src, matches={}, hypotheses=hypotheses)))
    assert [stamp.is_visible() for stamp in page.get_by_text("Not accepted", exact=True).all()] == [False, True]
    beside = picture(page)
    assert blue(beside).sum() == pytest.approx(orange(beside).sum(), rel=0.1)
    page.get_by_role("button", name="2", exact=True).click()
    on_top = picture(page)
    hidden, shown = sorted([blue(on_top).sum(), orange(on_top).sum()])
    assert hidden < 0.2 * shown
    assert "confidence 0.30; 1.50 m and 0.0° from the first" in page.locator(".caption").last.text_content()


def test_without_a_clipboard_the_pose_is_selected_in_full(show, mats):
    page = show(alignment_page(*mats[:2], truth(*mats)))
    page.evaluate("delete Navigator.prototype.clipboard; document.execCommand = () => false; 0")
    page.locator("#pose .copy").click()
    page.get_by_text("copy it yourself").wait_for()
    np.testing.assert_array_equal(np.loadtxt(io.StringIO(page.evaluate("getSelection().toString()"))), mats[2])


def cluttered(factor=1):
    """A ball, and the same ball deep inside a heap of other things."""
    rng = np.random.default_rng(0)
    ball = rng.normal(size=(2000, 3))
    ball *= 0.25 / np.linalg.norm(ball, axis=1, keepdims=True)
    points = factor * np.concatenate([ball, rng.uniform(-1, 1, (20_000, 3))])
    return Scene.from_points(points, np.repeat([1, 2], [2000, 20_000]), {1: "ball", 2: "heap"})


@pytest.mark.parametrize(("factor", "dark"), [(1, False), (0.01, True), (100, False)])
def test_a_buried_selection_shows_whole_at_any_size(show, factor, dark):
    src, ref = cluttered(), cluttered(factor)
    page = show(alignment_page(src, ref, truth(src, ref, scaling(factor))), dark=dark)
    page.locator(".list tbody tr").first.click()
    for least_px in (20, 35):
        pixels = picture(page)
        radius_px = 0.25 * factor * page.evaluate("viewer.panes[1].camera.pixelsPerMetre")
        assert radius_px > least_px
        shown_px = np.sqrt((orange(pixels) | blue(pixels)).sum() / np.pi)
        assert radius_px < shown_px < radius_px + 7  # the dots add a rim
        page.keyboard.press("Enter")


def test_a_scene_can_be_hidden_or_shown_alone(show, mats):
    page = show(alignment_page(*mats[:2], truth(*mats)))
    menu = page.locator(".scenes").last

    def colours_after(control):
        menu.locator("summary").click()
        control.click()
        menu.locator("summary").click()
        pixels = picture(page)
        return [bool(colour(pixels).sum() > 500) for colour in (orange, blue)]

    assert colours_after(menu.locator("input").first) == [False, True]
    assert colours_after(menu.get_by_text("Only").first) == [True, False]
    assert colours_after(menu.get_by_text("Show all")) == [True, True]


def test_two_fingers_and_the_keyboard_pan(show, mats):
    page = show(alignment_page(*mats[:2], truth(*mats)), phone=True)

    def place():
        return np.array(page.evaluate("viewer.panes[0].drawing.pixelOf(viewer.layers[0].thing(0))")[:2])

    start, touch = place(), page.context.new_cdp_session(page)
    for kind, down in (("touchStart", 0), ("touchMove", 20), ("touchMove", 40), ("touchEnd", None)):
        fingers = [] if down is None else [{"x": x, "y": 330 + down, "id": x} for x in (120, 220)]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    page.evaluate(NEXT_FRAME)
    assert place() - start == pytest.approx([0, 40], abs=3)
    page.locator(".picture").first.press("Shift+ArrowRight")
    page.evaluate(NEXT_FRAME)
    assert place() - start == pytest.approx([20, 40], abs=3)


def test_a_phone_shows_the_key_columns_and_the_tabs(show, mats):
    page = show(alignment_page(*mats[:2], truth(*mats), [f"{'long-' * 20}{end}" for end in "ab"]), phone=True)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert [name[-1] for name in page.locator("h1 .scene").all_text_contents()] == ["a", "b"]
    gap, last_tab = page.locator("th", has_text="Gap").bounding_box(), page.locator(".tabs button").last.bounding_box()
    assert gap["x"] + gap["width"] <= 390
    assert last_tab["y"] + last_tab["height"] <= gap["y"]
