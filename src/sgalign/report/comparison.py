"""Runs of one benchmark, set side by side as grids of figures."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from sgalign.benchmark.conditions import APART, MOSAIC, RIDES_ON
from sgalign.benchmark.run import Run
from sgalign.benchmark.storing.rows import Metric, Row
from sgalign.benchmark.tables import figures
from sgalign.benchmark.tables.layout import Line, lines, main_condition
from sgalign.benchmark.tables.several import merged_tables
from sgalign.benchmark.tables.statistics import Estimate, estimate, paired_difference

HEADLINE = (*figures.HEADLINE, figures.SECONDS)
WORST_PAIRS = 10
NOT_PAIRS_TO_ALIGN = {*APART, *RIDES_ON, MOSAIC}


@dataclass(frozen=True, eq=False)
class Entrant:
    """A run as the page knows it."""

    run: Run
    name: str
    colour: str

    @cached_property
    def lines(self) -> dict[str, Line]:
        return lines(self.run.rows)

    def rows(self, key: str) -> Sequence[Row]:
        return self.lines[key].rows if key in self.lines else ()


@dataclass(frozen=True)
class Cell:
    estimate: Estimate
    digits: int
    mark: str = ""
    """best, better, worse or nothing."""


@dataclass(frozen=True)
class Band:
    """The runs' figures under one condition."""

    title: str
    cases: int
    cells: dict[Entrant, list[Cell]]


@dataclass(frozen=True)
class FigureGrid:
    title: str
    metrics: Sequence[Metric]
    bands: Sequence[Band]


@dataclass(frozen=True)
class HardPair:
    row: Row
    others: dict[Entrant, Row | None]
    """How the other runs did on it."""


def main_line(entrants: Sequence[Entrant]) -> Line:
    return _all_lines(entrants)[main_condition(row for entrant in entrants for row in entrant.run.rows)]


def aligned_lines(entrants: Sequence[Entrant]) -> dict[str, str]:
    """The titles, by key, of the conditions and overlap bins in which pairs are to be aligned."""
    return {key: line.title for key, line in _all_lines(entrants).items() if key not in NOT_PAIRS_TO_ALIGN}


def headline(entrants: Sequence[Entrant]) -> FigureGrid:
    line = main_line(entrants)
    found = {entrant: [estimate(metric, entrant.rows(line.key)) for metric in HEADLINE] for entrant in entrants}
    return FigureGrid("Summary", HEADLINE, [_ranked(line, HEADLINE, found)])


def all_tables(entrants: Sequence[Entrant]) -> list[FigureGrid]:
    """The tables that `sgalign eval` prints, each with a line per run."""
    grids = []
    for title, table in merged_tables({entrant: [entrant.run] for entrant in entrants}).items():
        found = {key: {entrant: run for entrant, (run,) in cells.items()} for key, cells in table.cells.items()}
        bands = [_ranked(line, table.metrics, found[key]) for key, line in table.lines.items()]
        grids.append(FigureGrid(title, table.metrics, bands))
    return grids


def differences(entrants: Sequence[Entrant]) -> FigureGrid:
    """Each later run less the first, pair by pair."""
    baseline, *others = entrants
    bands = []
    for key, title in aligned_lines([baseline]).items():
        cells = {
            entrant: [_difference(metric, entrant.rows(key), baseline.rows(key)) for metric in HEADLINE]
            for entrant in others
            if entrant.rows(key)
        }
        if cells:
            bands.append(Band(title, len(baseline.rows(key)), cells))
    return FigureGrid("Paired differences", HEADLINE, bands)


def worst_pairs(entrant: Entrant, entrants: Sequence[Entrant]) -> list[HardPair]:
    """Wrong poses first, since they mislead; then pairs without a pose; then the poorest rankings and fits."""
    candidates = [row for row in entrant.run.rows if row.condition not in NOT_PAIRS_TO_ALIGN]
    others = {other: {(r.name, r.condition): r for r in other.run.rows} for other in entrants if other is not entrant}
    return [
        HardPair(row, {other: rows.get((row.name, row.condition)) for other, rows in others.items()})
        for row in sorted(candidates, key=_badness, reverse=True)[:WORST_PAIRS]
    ]


def outcome(row: Row) -> str:
    if row.status in ("crashed", "missing"):
        return row.status
    return "wrong pose" if row.value("wrong_poses") else "right pose" if row.value("rr") else "no pose"


def _all_lines(entrants: Sequence[Entrant]) -> dict[str, Line]:
    """Runs of one benchmark may cover different conditions, but a condition has the same cases in each."""
    return {key: line for entrant in entrants for key, line in entrant.lines.items()}


def _badness(row: Row) -> tuple[bool, bool, float, float]:
    mrr = row.value("mrr")
    return (
        bool(row.value("wrong_poses")),
        not row.value("rr"),
        -math.inf if mrr is None else -mrr,
        row.value("rmse_m") or 0,
    )


def _ranked(line: Line, metrics: Sequence[Metric], found: Mapping[Entrant, Sequence[Estimate]]) -> Band:
    """Marks the best of each figure as printed, unless all are level."""
    cells: dict[Entrant, list[Cell]] = {entrant: [] for entrant in found}
    for metric, column in zip(metrics, zip(*found.values(), strict=True), strict=True):
        shown = [None if cell.value is None else round(cell.value, metric.digits) for cell in column]
        distinct = sorted({value for value in shown if value is not None}, reverse=metric.higher_is_better)
        for entrant, cell, value in zip(found, column, shown, strict=True):
            is_best = len(distinct) > 1 and value == distinct[0]
            cells[entrant].append(Cell(cell, metric.digits, "best" if is_best else ""))
    return Band(line.title, len(line.rows), cells)


def _difference(metric: Metric, rows: Sequence[Row], baseline: Sequence[Row]) -> Cell:
    """Marked only where the whole interval lies on one side of zero."""
    found = paired_difference(metric, rows, baseline)
    if found.low is None or found.high is None or found.low <= 0 <= found.high:
        return Cell(found, metric.digits)
    return Cell(found, metric.digits, "better" if (found.low > 0) == metric.higher_is_better else "worse")
