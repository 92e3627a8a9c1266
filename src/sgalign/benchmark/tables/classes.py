"""Anchors by their class and by their size."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import msgspec

from sgalign.benchmark.storing.rows import Anchor, Row, ranking_tallies
from sgalign.labels import label_key, plain_word

UNLABELLED, UNRANKED = "(no label)", "(nothing ranked)"
POINT_BINS = {"under 128": 128, "128 to 511": 512, "512 to 2,047": 2048, "2,048 or more": math.inf}


def by_class(rows: Sequence[Row]) -> dict[str, tuple[Row, ...]]:
    """For each class, the commonest first, the pairs that have such anchors, scored on those alone."""
    name = _namer(rows)
    groups = _grouped(rows, lambda anchor: name(anchor.label))
    return dict(sorted(groups.items(), key=lambda group: (-sum(len(row.anchors) for row in group[1]), group[0])))


def by_points(rows: Sequence[Row]) -> dict[str, tuple[Row, ...]]:
    """Likewise, by the number of points that the source has of the anchor."""
    groups = _grouped(rows, lambda anchor: next(name for name, end in POINT_BINS.items() if anchor.points < end))
    has_points = any(anchor.points for row in rows for anchor in row.anchors)
    return {name: groups[name] for name in POINT_BINS if name in groups and has_points}


def confusion(rows: Sequence[Row]) -> list[tuple[str, str, int, int]]:
    """An anchor's class, its first choice's class, how many anchors chose so, and how many of them wrongly."""
    name, anchors, wrong = _namer(rows), Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for anchor in (anchor for row in rows for anchor in row.anchors):
        classes = name(anchor.label), UNRANKED if anchor.chosen_id is None else name(anchor.chosen_label)
        anchors[classes] += 1
        wrong[classes] += anchor.rank != 1
    return [(*classes, count, wrong[classes]) for classes, count in sorted(anchors.items())]


def _namer(rows: Iterable[Row]) -> Callable[[str], str]:
    """Labels with the same key go by one spelling."""
    labels = {label for row in rows for anchor in row.anchors for label in (anchor.label, anchor.chosen_label)}
    spellings = {label_key(label): plain_word(label) for label in sorted(labels)}
    return {label: spellings[label_key(label)] or UNLABELLED for label in labels}.__getitem__


def _grouped(rows: Sequence[Row], group_of: Callable[[Anchor], str]) -> dict[str, tuple[Row, ...]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        own: dict[str, list[Anchor]] = {}
        for anchor in row.anchors:
            own.setdefault(group_of(anchor), []).append(anchor)
        for name, anchors in own.items():
            part = msgspec.structs.replace(row, tallies=ranking_tallies(anchors), anchors=tuple(anchors))
            groups.setdefault(name, []).append(part)
    return {name: tuple(parts) for name, parts in groups.items()}
