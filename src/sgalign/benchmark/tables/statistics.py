"""Figures pooled over rows, with 95% intervals. Pairs of one room are not independent, so whole rooms are resampled."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sgalign.benchmark.metrics import AcceptanceCurve, acceptance_curve
from sgalign.benchmark.storing.rows import Metric, Row
from sgalign.benchmark.tables.figures import BEST_IS_WRONG, BEST_RR, RR_AT_THRESHOLD

RESAMPLES = 1000  # leaves 25 beyond each end of the interval
FEW_ROOMS = 10  # below this, a bootstrap interval is too narrow to trust


@dataclass(frozen=True)
class Estimate:
    value: float | None
    """None where the figure does not apply, or has nothing to average."""
    low: float | None = None
    high: float | None = None
    """Both are None for a single room."""

    def text(self, digits: int = 3) -> str:
        if self.value is None:
            return "n/a"
        interval = "" if self.low is None else f" [{self.low:.{digits}f}, {self.high:.{digits}f}]"
        return f"{self.value:.{digits}f}{interval}"


def estimate(metric: Metric, rows: Sequence[Row]) -> Estimate:
    return _summarised(_resampled(metric, rows), rows)


def paired_difference(metric: Metric, rows: Sequence[Row], baseline: Sequence[Row]) -> Estimate:
    """`rows` less `baseline`, over the cases that both have, with the same rooms drawn for both."""
    common = {(row.name, row.condition) for row in rows} & {(row.name, row.condition) for row in baseline}
    ours, theirs = ([row for row in run if (row.name, row.condition) in common] for run in (rows, baseline))
    return _summarised(_resampled(metric, ours) - _resampled(metric, theirs), ours)


def curve(rows: Sequence[Row]) -> AcceptanceCurve | None:
    """None for rows that did not record their best poses."""
    scored = [row for row in rows if BEST_IS_WRONG in row.tallies]
    return acceptance_curve(*_acceptances(scored)) if scored else None


def _acceptances(rows: Sequence[Row]) -> np.ndarray:
    """The arguments of `acceptance_curve`. A crash on scenes with nothing in common passes any threshold."""
    confidences = [row.value("confidence") if "confidence" in row.tallies else np.finfo(float).max for row in rows]
    flags = [(row.value(BEST_RR.key) or 0, row.value(BEST_IS_WRONG), row.overlap is not None) for row in rows]
    return np.vstack([np.array(confidences, float), np.array(flags, float).T])


def _summarised(figures: np.ndarray, rows: Sequence[Row]) -> Estimate:
    if not np.isfinite(figures[0]):
        return Estimate(None)
    drawn = figures[1:][~np.isnan(figures[1:])]
    if len({row.room for row in rows}) > 1 and len(drawn):
        low, high = np.percentile(drawn, [2.5, 97.5], method="nearest")
        if np.isfinite([low, high]).all():
            return Estimate(float(figures[0]), float(low), float(high))
    return Estimate(float(figures[0]))


def _resampled(metric: Metric, rows: Sequence[Row]) -> np.ndarray:
    """The figure itself, then its value in each resample; NaN where there is none."""
    key = BEST_IS_WRONG if metric == RR_AT_THRESHOLD else metric.median_of or metric.room_mean_of or metric.key
    scored = [row for row in rows if key in row.tallies]
    if not scored or (metric.needs and not any(metric.needs in row.tallies for row in rows)):
        return np.full(1 + RESAMPLES, np.nan)
    numbers = {room: number for number, room in enumerate(sorted({row.room for row in rows}))}
    rooms = np.array([numbers[row.room] for row in scored])
    totals, counts = np.array([row.tallies[key] for row in scored], float).T
    draws = _draws(len(numbers))
    if metric == RR_AT_THRESHOLD:
        confidences, right, wrong, overlapping = _acceptances(scored)
        draws = draws if len(numbers) > 1 else draws[:1]
        return np.array([acceptance_curve(confidences, right, wrong, overlapping, d[rooms]).recall_at() for d in draws])
    with np.errstate(invalid="ignore", divide="ignore"):
        if metric.median_of:
            return _medians(np.where(counts > 0, totals / counts, np.inf), rooms, draws)
        totals, counts = (np.bincount(rooms, tally, len(numbers)) for tally in (totals, counts))
        if metric.room_mean_of:
            totals, counts = np.nan_to_num(totals / counts), counts > 0
        return draws @ totals / (draws @ counts)


@lru_cache(maxsize=4)
def _draws(rooms: int) -> np.ndarray:
    """How often each room is taken: once each in the first line, then at random."""
    random = np.random.default_rng(0).multinomial(rooms, np.full(rooms, 1 / rooms), RESAMPLES)
    return np.vstack([np.ones(rooms), random])


def _medians(values: np.ndarray, rooms: np.ndarray, draws: np.ndarray) -> np.ndarray:
    order = np.argsort(values)
    values, rooms = values[order], rooms[order]
    medians = np.full(len(draws), np.nan)
    for line, draw in enumerate(draws):
        reached = np.cumsum(draw[rooms])
        if half := reached[-1] / 2:
            medians[line] = (values[reached.searchsorted(half)] + values[reached.searchsorted(half, "right")]) / 2
    return medians
