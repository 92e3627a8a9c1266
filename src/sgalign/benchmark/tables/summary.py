"""What summary.json holds."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from sgalign.benchmark.run import VERSION, RunSettings
from sgalign.benchmark.storing.rows import Metric, Row
from sgalign.benchmark.tables import figures
from sgalign.benchmark.tables.exports import seen_in_training
from sgalign.benchmark.tables.layout import Line, lines, main_condition, metrics_of

ERRORS_OVER = {
    "cd, cd_official, rre_deg, rte_cm": "the pairs given a pose, right or wrong",
    "registered": "the pairs given a right pose",
    "median": "all pairs, with no pose as the largest error",
}
_ALWAYS = (*figures.RANKING, *figures.SGAR, *figures.REGISTRATION, *figures.POSE_ERRORS)


def summarise(settings: RunSettings, rows: Sequence[Row]) -> dict[str, Any]:
    """The main condition's figures at the top, and every condition's under `conditions`.

    Times are left to the tables, so that this is the same whenever and wherever a run is repeated.
    """
    found, main = lines(rows), main_condition(rows)
    by_line = {key: _figures(line, _ALWAYS if key == main else ()) for key, line in found.items()}
    return {
        "version": VERSION,
        "method": settings.name or settings.method,
        **({} if settings.model is None else {"model": settings.model, "rooms_trained_on": seen_in_training(rows)}),
        "benchmark": settings.benchmark.hash,
        "protocol": settings.benchmark.protocol,
        "synthetic": settings.benchmark.synthetic,
        "condition": main,
        **by_line[main],
        "errors_over": ERRORS_OVER,
        "conditions": by_line,
    }


def _figures(line: Line, always: Sequence[Metric]) -> dict[str, Any]:
    rows = line.rows
    statuses = Counter(row.status for row in rows)
    values: dict[str, Any] = {
        "pairs": len(rows),
        "rooms": len({row.room for row in rows}),
        "anchors": int(sum(row.tallies.get(figures.MRR.key, (0, 0))[1] for row in rows)),
        **{status: statuses[status] for status in ("refused", "crashed", "missing")},
    }
    intervals = {}
    for metric in (metric for metric in metrics_of(line.key) if metric != figures.SECONDS):
        figure = line.estimate(metric)
        if figure.value is not None or metric in always:
            *parents, leaf = metric.key.split(".")
            holder = values
            for parent in parents:
                holder = holder.setdefault(parent, {})
            holder[leaf] = figure.value
        if figure.low is not None:
            intervals[metric.key] = [figure.low, figure.high]
    return values | {"intervals": intervals}
