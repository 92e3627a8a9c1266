"""The plots of a comparison, as Plotly figures in JSON."""

import html
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from sgalign.benchmark.storing.rows import Metric
from sgalign.benchmark.tables import figures
from sgalign.benchmark.tables.statistics import Estimate, curve, estimate
from sgalign.report.comparison import Entrant, aligned_lines, main_line

Plot = dict[str, Any]

ERROR_LIMITS_M = np.geomspace(0.001, 1, 61)  # from below any sensor's noise to plainly wrong
FALSE_ACCEPT_LIMITS = np.geomspace(0.1, 100, 61)  # percent
TICK_LETTERS = 12  # a line, so that every condition's name fits under its bars
CONDITION_PX = 80  # the width of such a line; a narrower plot scrolls
WIDE_FROM_BARS = 6  # conditions; more of them need the page's whole width


def plots(entrants: Sequence[Entrant]) -> list[Plot]:
    titles = aligned_lines(entrants)
    line = main_line(entrants)
    if line.key not in titles:
        return []
    return [
        _hits(entrants, line.key, line.title),
        _pose_errors(entrants, line.key, line.title),
        _by_condition(entrants, figures.MRR, "MRR", titles),
        _by_condition(entrants, figures.RR, "Registration recall (%)", titles),
        *_thresholds(entrants, line.key, line.title),
    ]


def _hits(entrants: Sequence[Entrant], key: str, title: str) -> Plot:
    ranks = list(range(1, len(figures.HITS) + 1))
    traces = [
        _trace(entrant, mode="lines+markers", x=ranks)
        | _with_intervals([estimate(metric, entrant.rows(key)) for metric in figures.HITS])
        for entrant in entrants
    ]
    return _plot(f"Hits@K: {title}", traces, {"title": {"text": "K"}, "dtick": 1}, ".3f")


def _pose_errors(entrants: Sequence[Entrant], key: str, title: str) -> Plot:
    """A pair without a pose is never within the limit, so a curve ends at the share that was given one."""
    traces = []
    for entrant in (entrant for entrant in entrants if entrant.rows(key)):
        errors_m = np.array([row.value("rmse_m") for row in entrant.rows(key)], float)
        percent = 100 * (errors_m[:, None] < ERROR_LIMITS_M).mean(axis=0)
        traces.append(_trace(entrant, mode="lines", x=ERROR_LIMITS_M.tolist(), y=percent.tolist()))
    x_axis = {"title": {"text": "RMSE limit (m)"}, "type": "log", "dtick": 1, "hoverformat": ".3f"}
    return _plot(f"Pairs registered within a limit (%): {title}", traces, x_axis, ".1f")


def _thresholds(entrants: Sequence[Entrant], key: str, title: str) -> list[Plot]:
    """Empty where no run recorded its best poses."""
    traces = []
    for entrant in (entrant for entrant in entrants if key in entrant.lines):
        if (found := curve(entrant.lines[key].rows + entrant.lines[key].apart)) is not None:
            recall = [found.recall_at(limit) for limit in FALSE_ACCEPT_LIMITS]
            traces.append(_trace(entrant, mode="lines", x=FALSE_ACCEPT_LIMITS.tolist(), y=recall))
    x_axis = {"title": {"text": "False accepts (%)"}, "type": "log", "dtick": 1, "hoverformat": ".1f"}
    return [_plot(f"Recall (%) as the threshold falls: {title}", traces, x_axis, ".1f")] if traces else []


def _by_condition(entrants: Sequence[Entrant], metric: Metric, name: str, titles: dict[str, str]) -> Plot:
    ticks = ["<br>".join(textwrap.wrap(title, TICK_LETTERS)) for title in titles.values()]
    traces = [
        _trace(entrant, type="bar", x=ticks) | _with_intervals([estimate(metric, entrant.rows(key)) for key in titles])
        for entrant in entrants
    ]
    for trace in traces:  # or a bar of no height would look like a condition that was not run
        trace.update(
            text=["0" if value == 0 else "" for value in trace["y"]], textposition="outside", hoverinfo="name+y"
        )
    x_axis = {"type": "category", "showgrid": False, "tickangle": 0, "tickfont": {"size": 10}}
    plot = _plot(f"{name} by condition", traces, x_axis, f".{metric.digits}f")
    return plot | {"wide": len(titles) >= WIDE_FROM_BARS, "minWidth": CONDITION_PX * (len(titles) + 1)}


def _trace(entrant: Entrant, **values: Any) -> Plot:
    name = html.escape(entrant.name, quote=False)  # Plotly reads tags in its texts
    return {"name": name, "marker": {"color": entrant.colour}, **values}


def _with_intervals(estimates: Sequence[Estimate]) -> Plot:
    def distance(value: float | None, end: float | None) -> float | None:
        return None if value is None or end is None else abs(end - value)

    above = [distance(found.value, found.high) for found in estimates]
    below = [distance(found.value, found.low) for found in estimates]
    bars = {"array": above, "arrayminus": below, "thickness": 1, "width": 2, "visible": any(above + below)}
    return {"y": [found.value for found in estimates], "error_y": bars}


def _plot(title: str, traces: list[Plot], x_axis: Plot, y_format: str) -> Plot:
    return {"title": title, "traces": traces, "xaxis": x_axis, "yFormat": y_format, "wide": False, "minWidth": 0}
