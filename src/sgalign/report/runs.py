"""The page that sets benchmark runs side by side."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from plotly.offline import get_plotlyjs

from sgalign.benchmark.conditions import TITLES
from sgalign.benchmark.run import Run
from sgalign.benchmark.storing.dataset import Description
from sgalign.benchmark.tables.statistics import FEW_ROOMS
from sgalign.errors import InputError
from sgalign.report import comparison
from sgalign.report.colours import nth_colour
from sgalign.report.comparison import Entrant, FigureGrid, HardPair
from sgalign.report.document import asset, render
from sgalign.report.plots import Plot, plots


@dataclass(frozen=True)
class Section:
    """The runs of one benchmark. Nothing is compared across sections."""

    benchmark: Description
    rooms: int
    entrants: Sequence[Entrant]
    headline: FigureGrid
    plots: list[Plot]
    differences: FigureGrid
    worst: dict[Entrant, list[HardPair]]
    tables: list[FigureGrid]


def runs_page(runs: Sequence[Run]) -> str:
    """One offline HTML page of finished runs. Differences are taken from the first run of each benchmark."""
    by_benchmark: dict[str, list[Entrant]] = {}
    for position, (run, name) in enumerate(zip(runs, _names(runs), strict=True)):
        if not run.rows:
            raise InputError(f"{run.folder}: the run holds no rows; run `sgalign eval` again into a new folder")
        by_benchmark.setdefault(run.settings.benchmark.hash, []).append(Entrant(run, name, nth_colour(position)))
    sections = [_section(entrants) for entrants in by_benchmark.values()]
    return render(
        "runs.html",
        [get_plotlyjs(), asset("plots.js")],
        data=[plot for section in sections for plot in section.plots],
        sections=sections,
        synthetic=all(section.benchmark.synthetic for section in sections),
        few_rooms=FEW_ROOMS,
        condition_titles=TITLES,
        outcome=comparison.outcome,
    )


def _section(entrants: Sequence[Entrant]) -> Section:
    return Section(
        benchmark=entrants[0].run.settings.benchmark,
        rooms=len({row.room for entrant in entrants for row in entrant.run.rows}),
        entrants=entrants,
        headline=comparison.headline(entrants),
        plots=plots(entrants),
        differences=comparison.differences(entrants),
        worst={entrant: comparison.worst_pairs(entrant, entrants) for entrant in entrants},
        tables=comparison.all_tables(entrants),
    )


def _names(runs: Sequence[Run]) -> list[str]:
    """A run goes by its title, and by its folder too where another has the same one."""
    uses = Counter(run.settings.title for run in runs)
    return [
        run.settings.title
        + f" ({run.folder})" * (uses[run.settings.title] > 1)
        + ", trained on these rooms" * any(row.trained_on for row in run.rows)
        for run in runs
    ]
