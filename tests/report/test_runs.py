"""The comparison of runs, on rows with worked values."""

from pathlib import Path

import pytest
from report.by_hand import MARKUP, data_of

from sgalign.benchmark.run import Run, RunSettings
from sgalign.benchmark.storing.dataset import Description
from sgalign.benchmark.storing.rows import Row
from sgalign.report import comparison
from sgalign.report.runs import runs_page

RIGHT = {"rr": (100, 1), "wrong_poses": (0, 1), "rmse_m": (0.02, 1)}
WRONG = {"rr": (0, 1), "wrong_poses": (100, 1), "rmse_m": (3.0, 1)}
NO_POSE = {"rr": (0, 1), "wrong_poses": (0, 1)}


def run_of(method, mrr, poses=(RIGHT,) * 4, benchmark="a" * 64, source="3rscan"):
    rows = tuple(
        Row(f"pair-{i}", "subscans", f"room-{i}", "scan", 0.5, "answered", MARKUP, {"mrr": (mrr * 10, 10), **pose})
        for i, pose in enumerate(poses)
    )
    description = Description(benchmark, "strict", source, "all", 0, {"subscans": len(rows)})
    return Run(Path(method), RunSettings(1, "0.1.0", method, description, ("subscans",), {}, None, {}), {}, rows)


def entrants(*runs):
    return [comparison.Entrant(run, run.settings.method, "#000000") for run in runs]


def test_differences_are_from_the_first_run_and_marked_only_where_sure():
    first, second = entrants(run_of("first", 0.5), run_of("second", 0.75, (RIGHT, RIGHT, RIGHT, WRONG)))
    grid = comparison.differences([first, second])
    cells = {metric.key: cell for metric, cell in zip(grid.metrics, grid.bands[0].cells[second], strict=True)}
    assert (cells["mrr"].estimate.value, cells["mrr"].mark) == (pytest.approx(0.25), "better")
    assert (cells["rr"].estimate.value, cells["rr"].mark) == (pytest.approx(-25), "")


def test_the_best_figure_is_marked_whichever_way_is_better():
    both = entrants(run_of("first", 0.5), run_of("second", 0.75, (WRONG,) * 4))
    grid = comparison.headline(both)
    best = [[m.key for m, cell in zip(grid.metrics, grid.bands[0].cells[e], strict=True) if cell.mark] for e in both]
    assert best == [["rr", "wrong_poses"], ["mrr"]]


def test_wrong_poses_are_worse_than_refusals():
    both = entrants(run_of("first", 1, (RIGHT, NO_POSE, WRONG)), run_of("second", 1, (RIGHT, RIGHT)))
    worst = comparison.worst_pairs(both[0], both)
    assert [comparison.outcome(pair.row) for pair in worst] == ["wrong pose", "no pose", "right pose"]
    assert [pair.others[both[1]] is None for pair in worst] == [True, False, False]


def test_the_error_curve_counts_a_pair_without_a_pose_as_failed():
    curve = data_of(runs_page([run_of("first", 1, (RIGHT, RIGHT, NO_POSE, WRONG))]))[1]["traces"][0]
    assert curve["y"] == [50 if limit_m > 0.02 else 0 for limit_m in curve["x"]]


def test_runs_of_different_benchmarks_stand_apart_and_generated_ones_are_marked(show):
    runs = [run_of("real", 0.5), run_of("made", 0.9, benchmark="b" * 64, source="generated"), run_of(MARKUP, 0.75)]
    page = show(runs_page(runs))
    real, made = page.locator("article").all()
    assert "2 different benchmarks" in page.locator("#separate").text_content()
    assert "+0.250" in real.locator(".differences").text_content()
    assert made.locator(".differences").count() == 0
    assert "synthetic" not in real.text_content()
    assert all("synthetic" in card.text_content() for card in made.locator(".card:has(.figures, .plot)").all())
    assert real.locator(".plot").first.locator(".legendtext").all_text_contents() == ["real", MARKUP]
    assert page.locator("img, #planted").count() == 0
