"""`sgalign demo`, the folder that it leaves, and `sgalign report` on its runs."""

import shlex
import shutil
from dataclasses import replace

import numpy as np
import pytest
from report.by_hand import data_of, drawn_points

from sgalign import InputError
from sgalign.benchmark.run import read_run
from sgalign.cli import main
from sgalign.cli.demo import NEXT_COMMANDS, PAGES
from sgalign.geometry.rigid import make_pose
from sgalign.report.answer import answer_page
from sgalign.report.folder import regenerating


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo")
    with pytest.raises(SystemExit, match="0"):
        main(["demo", "--out", str(out)])
    return out


@pytest.fixture
def inside(made, tmp_path, monkeypatch):
    """Work in a copy of the demo's folder."""
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "copy"))
    return tmp_path / "copy"


def test_a_second_run_works_and_leaves_other_files_alone(inside, cli):
    (inside / "scenes" / "mine.ply").write_text("mine")
    again = cli("demo", "--out", ".")
    assert again.code == 0
    assert all(word in again.out for word in ("synthetic", "mm from the truth", "geometric", "position", "label"))
    assert (inside / "scenes" / "mine.ply").read_text() == "mine"


def test_every_suggested_command_works(inside, cli):
    for line in NEXT_COMMANDS:
        result = cli(*shlex.split(line)[1:])
        assert result.code == 0, (line, result.err)


@pytest.mark.parametrize("name", PAGES)
def test_every_page_opens_and_is_marked_synthetic(made, show, name):
    page = show((made / name).read_text(encoding="utf-8"))
    assert page.locator("header .synthetic").is_visible()
    assert page.locator("[data-drawn]").count() >= 2


@pytest.mark.parametrize("phone", [False, True], ids=["desktop", "phone"])
def test_a_bad_pair_opens_in_3d_with_the_stored_answer_beside_the_truth(made, show, phone):
    page = show((made / "benchmark.html").read_text(encoding="utf-8"), phone=phone)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.locator(".worst summary").nth(1).click()
    worst = page.locator(".worst").nth(1).locator("tbody tr").first
    worst.get_by_text("Open in 3D").click()
    pair = page.frame_locator("#pair iframe")
    pair.locator(".pane[data-pane=Truth][data-drawn]").wait_for()
    assert pair.locator("h1").inner_text().split() == ["position", "on", worst.inner_text().split()[0]]
    assert pair.locator(".verdict").inner_text().lower() == worst.locator(".outcome").first.inner_text()
    page.get_by_text("Close", exact=True).click()
    assert not page.locator("#pair").is_visible()


def test_a_pairs_page_places_the_source_by_the_answer_and_by_the_truth(made):
    run = read_run(made / "runs/geometric")
    ((sample, found),) = run.answers([run.rows[0].name])
    wrong = replace(found, T_ref_from_src=make_pose(translation=[0, 3, 0]) @ sample.T_ref_from_src)
    data = data_of(answer_page(sample, wrong, run.rows[0], "mine", 2000, False))
    assert "3.00 m and 0.0° from the truth" in data["views"][0]["caption"]
    gaps_m = [np.linalg.norm(drawn_points(data, 0, side) - drawn_points(data, -1, side), axis=1) for side in (0, 1)]
    np.testing.assert_allclose(gaps_m, [[3] * 1000, [0] * 1000], atol=1e-4)


def test_report_says_when_the_benchmark_has_moved_and_takes_its_new_place(inside, cli):
    (inside / "bench").rename(inside / "elsewhere")
    for options, opens in (((), False), (("--benchmark", "elsewhere"), True)):
        assert cli("report", "runs/label", "--out", "page.html", *options).code == 0
        text = (inside / "page.html").read_text(encoding="utf-8")
        assert ("Open in 3D" in text, "--benchmark DIR" in text) == (opens, not opens)


def test_report_can_be_rewritten_inside_a_run_but_never_over_its_files(inside, cli):
    summary = (inside / "runs/label/summary.json").read_bytes()
    assert [cli("report", "runs/label", "--out", "runs/label/page.html").code for _ in range(2)] == [0, 0]
    assert cli("report", "runs/label", "--out", "runs/label/summary.json").code == 2
    assert (inside / "runs/label/summary.json").read_bytes() == summary


def test_report_names_a_folder_that_is_no_run(inside, cli):
    result = cli("report", "runs/label", "bench", "--out", "page.html")
    assert (result.code, len(result.err.splitlines())) == (2, 1)
    assert "bench" in result.err
    assert not (inside / "page.html").exists()


def generate(out, **files):
    with regenerating(out) as folder:
        for name, text in files.items():
            (folder / name).write_text(text)


def test_generated_files_are_replaced(tmp_path):
    generate(tmp_path, a="first")
    generate(tmp_path, a="second")
    assert (tmp_path / "a").read_text() == "second"


@pytest.mark.parametrize("name", ["a", "b"], ids=["edited", "the user's own"])
def test_a_users_file_in_the_way_stops_everything(tmp_path, name):
    generate(tmp_path, a="first", c="first")
    (tmp_path / name).write_text("precious")
    with pytest.raises(InputError, match=f"{name}: is yours"):
        generate(tmp_path, a="second", b="second", c="second")
    assert [(tmp_path / kept).read_text() for kept in (name, "c")] == ["precious", "first"]
