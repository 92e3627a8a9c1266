"""Which rows and figures make up each table of a run."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from sgalign.benchmark import conditions
from sgalign.benchmark.conditions import SUBSCANS, TITLES
from sgalign.benchmark.running import changes, mosaics
from sgalign.benchmark.storing.rows import Metric, Row
from sgalign.benchmark.tables import classes, figures
from sgalign.benchmark.tables.statistics import Estimate, estimate

OVERLAP_BINS = {"10-30": (0.0, 0.3), "30-60": (0.3, 0.6), "60-90": (0.6, math.inf)}
TRAINING = {"rooms-unseen": "rooms new to the weights", "rooms-trained-on": "rooms that the weights were trained on"}
CLASSES_SHOWN = 15


@dataclass(frozen=True)
class Line:
    key: str
    """A condition's name, or `overlap-10-30` and its like."""
    title: str
    rows: tuple[Row, ...]
    apart: tuple[Row, ...] = ()
    """Pairs with nothing in common, which count only where a threshold is set."""

    def estimate(self, metric: Metric) -> Estimate:
        return estimate(metric, self.rows + self.apart if metric == figures.RR_AT_THRESHOLD else self.rows)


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
    main = main_condition(rows)
    positives, apart = found[main].rows, tuple(row for row in rows if row.condition in conditions.APART)
    for name, (low, high) in OVERLAP_BINS.items():
        inside = tuple(row for row in found[SUBSCANS].rows if low <= (row.overlap or 0) < high)
        found[f"overlap-{name}"] = Line(f"overlap-{name}", f"overlap {name}%", inside)
    for name in conditions.APART if apart else ():
        negatives = found[name].rows
        both = positives + negatives if name == conditions.LISTED_APART else _balanced(positives, negatives)
        found[name] = Line(name, TITLES[name], both if negatives else ())
    for is_seen, (key, title) in enumerate(TRAINING.items()) if any(row.trained_on for row in positives) else ():
        found[key] = Line(key, title, tuple(row for row in positives if row.trained_on == is_seen))
    found[main] = replace(found[main], apart=apart)
    return {key: line for key, line in found.items() if line.rows}


def tables(rows: Sequence[Row]) -> list[ResultTable]:
    """Every table that these rows have figures for."""
    found, main = lines(rows), main_condition(rows)
    chosen = [
        (title, metrics, [found[key] for key in dict.fromkeys(keys) if key in found])
        for title, metrics, keys in _layout(main)
    ]
    by_class = list(classes.by_class(found[main].rows).items())[:CLASSES_SHOWN]
    by_points = classes.by_points(found[main].rows).items()
    by_scene = [
        Line(f"{name}/{room}", f"{TITLES[name]}: {room}", tuple(row for row in found[name].rows if row.room == room))
        for name in conditions.FRAGMENTS
        if name in found
        for room in sorted({row.room for row in found[name].rows})
    ]
    chosen += [
        ("Node ranking: the commonest classes", figures.RANKING, [Line(f"class/{n}", n, own) for n, own in by_class]),
        ("Node ranking by points per object", figures.RANKING, [Line(f"points/{n}", n, own) for n, own in by_points]),
        ("Registration by scene", (figures.RR, figures.BEST_RR, figures.WRONG), by_scene),
    ]
    built = (
        ResultTable(title, metrics, tuple(own), tuple(tuple(map(line.estimate, metrics)) for line in own))
        for title, metrics, own in chosen
    )
    return [table for table in built if any(cell.value is not None for line in table.cells for cell in line)]


def metrics_of(key: str) -> list[Metric]:
    """What a line is summarised by. The overlap check needs pairs of both kinds, and nothing else suits those."""
    checks = (*figures.OVERLAP_CHECK, *figures.OFFICIAL_CHECK)
    if key in conditions.APART:
        return [*checks, figures.RR_AT_THRESHOLD]
    left_out = checks if key in conditions.FRAGMENTS else (*checks, *figures.SCENE_MEANS)
    return [metric for metric in all_metrics() if metric not in left_out]


def all_metrics() -> list[Metric]:
    return list(dict.fromkeys(metric for _, metrics, _ in _layout(SUBSCANS) for metric in metrics))


def _layout(main: str) -> list[tuple[str, tuple[Metric, ...], Sequence[str]]]:
    mains = [main, *conditions.FRAGMENTS]
    by_overlap = [*mains, *(f"overlap-{name}" for name in OVERLAP_BINS)]
    registrations = [*by_overlap, *conditions.TOP_K]
    flawed = [*conditions.NOISES, conditions.PREDICTED]
    changed = [*conditions.CHANGED, conditions.OBJECTS]
    return [
        ("Node ranking", figures.RANKING, by_overlap),
        ("Node ranking without walls, floors and ceilings", figures.WITHOUT_STRUCTURE, [main]),
        ("Node ranking among both graphs, as in the paper", figures.JOINT_RANKING, [*by_overlap, *flawed, *changed]),
        ("SGAR", figures.SGAR, [main]),
        ("SGAR among both graphs, as in the paper", figures.JOINT_SGAR, [main]),
        ("Hard matches", figures.HARD_MATCHES, [main]),
        ("Rooms in and out of training", figures.HEADLINE, list(TRAINING)),
        ("Registration", figures.REGISTRATION, registrations),
        ("Recall as the mean over the scenes, as published", figures.SCENE_MEANS, conditions.FRAGMENTS),
        ("Recall and the threshold", figures.ACCEPTANCE, [*mains, *conditions.HARD]),
        ("Mean errors, over the pairs given a pose", figures.POSE_ERRORS, registrations),
        ("Mean errors over the right poses; medians over all pairs", figures.ROBUST_POSE_ERRORS, registrations),
        ("Flawed graphs", figures.HEADLINE, flawed),
        ("Little in common", figures.HEADLINE, list(conditions.HARD)),
        ("Rising noise", figures.HEADLINE, list(conditions.SWEEP)),
        ("Changed scenes", figures.HEADLINE, changed),
        ("Changed scenes: unmoved and moved objects", figures.BY_MOTION, changed[1:]),
        ("Overlap check", (*figures.OVERLAP_CHECK, figures.RR_AT_THRESHOLD), conditions.APART),
        ("Overlap check by the official score", figures.OFFICIAL_CHECK, conditions.APART),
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
