"""The page that sets benchmark runs side by side."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from plotly.offline import get_plotlyjs

from sgalign.benchmark.conditions import TITLES
from sgalign.benchmark.run import Run
from sgalign.benchmark.tables.several import method_titles
from sgalign.benchmark.tables.statistics import FEW_ROOMS
from sgalign.errors import InputError
from sgalign.report import comparison
from sgalign.report.answer import answer_page
from sgalign.report.colours import nth_colour
from sgalign.report.comparison import Entrant, HardPair
from sgalign.report.document import asset, render
from sgalign.report.plots import plots
from sgalign.report.viewer import viewer_scripts

POINTS_OF_ALL_PAIRS = 400_000  # about 9 MB
PAIR_POINTS = (8_000, 60_000)  # the least that shows a room, and the most that is of use


class Section:
    """The runs of one benchmark. Nothing is compared across sections."""

    def __init__(self, entrants: Sequence[Entrant], folder: str | Path | None, points: int) -> None:
        self.entrants = entrants
        self.benchmark = entrants[0].run.settings.benchmark
        self.rooms = len({row.room for entrant in entrants for row in entrant.run.rows})
        self.headline = comparison.headline(entrants)
        self.plots = plots(entrants)
        self.differences = comparison.differences(entrants)
        self.worst = {entrant: comparison.worst_pairs(entrant, entrants) for entrant in entrants}
        self.pair_pages = {entrant: _pair_pages(entrant, self.worst[entrant], folder, points) for entrant in entrants}
        self.tables = comparison.all_tables(entrants)


def runs_page(runs: Sequence[Run], benchmark: str | Path | None = None) -> str:
    """One offline HTML page of finished runs. Differences are taken from the first run of each benchmark.

    The worst pairs are read from where a run's benchmark lay when it ran, or else from the folder `benchmark`.
    """
    by_benchmark: dict[str, list[Entrant]] = {}
    for position, (run, name) in enumerate(zip(runs, method_titles([[run] for run in runs]), strict=True)):
        if not run.rows:
            raise InputError(f"{run.folder}: the run holds no rows; run `sgalign eval` again into a new folder")
        by_benchmark.setdefault(run.settings.benchmark.hash, []).append(Entrant(run, name, nth_colour(position)))
    points = int(np.clip(POINTS_OF_ALL_PAIRS / (comparison.WORST_PAIRS * max(len(runs), 1)), *PAIR_POINTS))
    sections = [Section(entrants, benchmark, points) for entrants in by_benchmark.values()]
    return render(
        "runs.html",
        [get_plotlyjs(), asset("plots.js"), asset("pairs.js")],
        viewer_scripts(),
        data=[plot for section in sections for plot in section.plots],
        sections=sections,
        synthetic=all(section.benchmark.synthetic for section in sections),
        few_rooms=FEW_ROOMS,
        condition_titles=TITLES,
        outcome=comparison.outcome,
    )


def _pair_pages(
    entrant: Entrant, pairs: Sequence[HardPair], folder: str | Path | None, points: int
) -> list[str] | InputError:
    """A 3D page for each of the pairs, or why they could not be opened."""
    run = entrant.run
    try:
        try:
            benchmark = run.open_benchmark()
        except InputError:
            benchmark = run.open_benchmark(folder)
        answers = run.answers([pair.row.name for pair in pairs], benchmark)
        return [
            answer_page(sample, found, pair.row, entrant.name, points, run.settings.benchmark.synthetic)
            for pair, (sample, found) in zip(pairs, answers, strict=True)
        ]
    except InputError as error:
        return error
