"""Which rows and figures make up each table of a run."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sgalign.benchmark import conditions
from sgalign.benchmark.conditions import SUBSCANS, TITLES
from sgalign.benchmark.running import changes, mosaics
from sgalign.benchmark.storing.rows import Metric, Row
from sgalign.benchmark.tables import figures
from sgalign.benchmark.tables.statistics import Estimate, estimate

OVERLAP_BINS = {"10-30": (0.0, 0.3), "30-60": (0.3, 0.6), "60-90": (0.6, math.inf)}


@dataclass(frozen=True)
class Line:
    key: str
    """A condition's name, or `overlap-10-30` and its like."""
    title: str
    rows: tuple[Row, ...]


@dataclass(frozen=True)
class ResultTable:
    title: str
    metrics: tuple[Metric, ...]
    lines: tuple[Line, ...]
    cells: tuple[tuple[Estimate, ...], ...]
    """By line, then by metric."""


def main_condition(rows: Iterable[Row]) -> str:
    """The condition whose figures head the summary: the sub-scan pairs, where the run has them."""
    present = {row.condition for row in rows}
    return next(name for name in TITLES if name in present)


def lines(rows: Sequence[Row]) -> dict[str, Line]:
    """Each condition and overlap bin that has rows, by key."""
    found = {name: Line(name, title, tuple(r for r in rows if r.condition == name)) for name, title in TITLES.items()}
    positives = found[SUBSCANS].rows
    for name, (low, high) in OVERLAP_BINS.items():
        inside = tuple(row for row in positives if low <= (row.overlap or 0) < high)
        found[f"overlap-{name}"] = Line(f"overlap-{name}", f"overlap {name}%", inside)
    for name in conditions.GROUPS["overlap-check"]:
        found[name] = Line(name, TITLES[name], _balanced(positives, found[name].rows))
    return {key: line for key, line in found.items() if line.rows}


def tables(rows: Sequence[Row]) -> list[ResultTable]:
    """Every table that these rows have figures for."""
    found = lines(rows)
    built = []
    for title, metrics, keys in _layout(main_condition(rows)):
        chosen = tuple(found[key] for key in dict.fromkeys(keys) if key in found)
        cells = tuple(tuple(estimate(metric, line.rows) for metric in metrics) for line in chosen)
        if any(cell.value is not None for line in cells for cell in line):
            built.append(ResultTable(title, metrics, chosen, cells))
    return built


def all_metrics() -> list[Metric]:
    return list(dict.fromkeys(metric for _, metrics, _ in _layout(SUBSCANS) for metric in metrics))


def _layout(main: str) -> list[tuple[str, tuple[Metric, ...], Sequence[str]]]:
    by_overlap = [main, *(f"overlap-{name}" for name in OVERLAP_BINS)]
    registrations = [*by_overlap, *conditions.TOP_K]
    flawed = [*conditions.NOISES, conditions.PREDICTED]
    changed = [*conditions.CHANGED, conditions.OBJECTS]
    return [
        ("Node ranking", figures.RANKING, by_overlap),
        ("Node ranking among both graphs, as in the paper", figures.JOINT_RANKING, [*by_overlap, *flawed, *changed]),
        ("SGAR", figures.SGAR, [main]),
        ("SGAR among both graphs, as in the paper", figures.JOINT_SGAR, [main]),
        ("Hard matches", figures.HARD_MATCHES, [main]),
        ("Registration", figures.REGISTRATION, registrations),
        ("Mean errors, over the pairs given a pose", figures.POSE_ERRORS, registrations),
        ("Mean errors over the right poses; medians over all pairs", figures.ROBUST_POSE_ERRORS, registrations),
        ("Flawed graphs", figures.HEADLINE, flawed),
        ("Changed scenes", figures.HEADLINE, changed),
        ("Changed scenes: unmoved and moved objects", figures.BY_MOTION, changed[1:]),
        ("Overlap check", figures.OVERLAP_CHECK, conditions.GROUPS["overlap-check"]),
        ("Overlap check by the official score", figures.OFFICIAL_CHECK, conditions.GROUPS["overlap-check"]),
        ("Mosaics", mosaics.METRICS, [conditions.MOSAIC]),
        ("Change detection", changes.METRICS, [conditions.CHANGES, conditions.OBJECT_CHANGES]),
    ]


def _balanced(positives: Sequence[Row], negatives: Sequence[Row]) -> tuple[Row, ...]:
    """The negatives with as many positives from the same rooms, since precision depends on that balance."""
    wanted = Counter(row.room for row in negatives)
    chosen = []
    for row in positives:
        if wanted[row.room] > 0:
            wanted[row.room] -= 1
            chosen.append(row)
    return (*chosen, *negatives)
