"""One set of tables for several runs, in which runs that differ only in a seed are averaged."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sgalign.benchmark.run import Run
from sgalign.benchmark.storing.rows import Metric
from sgalign.benchmark.tables.exports import Printed, data_kind, latex, markdown, seen_in_training
from sgalign.benchmark.tables.layout import Line, tables
from sgalign.benchmark.tables.statistics import Estimate
from sgalign.io.atomic import write_file
from sgalign.io.writers import write_csv

SUFFIXES = (".tex", ".md", ".csv")
HEADER = ("benchmark", "data", "table", "condition", "method", "runs", "metric", "value", "std", "low", "high")


@dataclass(frozen=True)
class _Averaged(Estimate):
    """One figure of one method: a single run's with its interval, or the mean of several with their spread."""

    std: float | None = None

    @classmethod
    def of(cls, estimates: Sequence[Estimate]) -> _Averaged:
        values = [estimate.value for estimate in estimates if estimate.value is not None]
        if len(estimates) == 1:
            return cls(estimates[0].value, estimates[0].low, estimates[0].high)
        if len(values) < len(estimates):  # a mean of only the runs that have the figure would flatter
            return cls(None)
        return cls(float(np.mean(values)), std=float(np.std(values, ddof=1)))

    def text(self, digits: int = 3) -> str:
        return super().text(digits) + ("" if self.std is None else f" ± {self.std:.{digits}f}")


class MergedTable(NamedTuple):
    """One table of several methods. Lines go by their keys."""

    metrics: tuple[Metric, ...]
    lines: dict[str, Line]
    cells: dict[str, dict[Any, list[tuple[Estimate, ...]]]]
    """By line, then by method, then by run, then by metric."""


def write_tables(runs: Sequence[Run], path: Path) -> None:
    """As LaTeX, Markdown or CSV, by the path's suffix. Each benchmark has its own tables."""
    sections: list[tuple[str, list[Printed]]] = []
    cells: list[tuple[object, ...]] = []
    for alike in _by_benchmark(runs):
        settings, printed = alike[0].settings, []
        hashes = " ".join(dict.fromkeys(run.settings.benchmark.hash[:12] for run in alike))
        for title, table in merged_tables(_by_method(alike)).items():
            grid = [["", "Method", "Runs", *(metric.title for metric in table.metrics)]]
            for key, by_method in table.cells.items():
                line = table.lines[key].title
                for method, by_run in by_method.items():
                    figures = list(zip(table.metrics, map(_Averaged.of, zip(*by_run, strict=True)), strict=True))
                    grid.append([line, method, str(len(by_run)), *(mean.text(m.digits) for m, mean in figures)])
                    start = (hashes, data_kind(settings), title, key, method, len(by_run))
                    cells += [(*start, m.key, mean.value, mean.std, mean.low, mean.high) for m, mean in figures]
            printed.append(Printed(title, grid, text_columns=2))
        about = f"Benchmark {hashes}, of {data_kind(settings)} rooms, {settings.benchmark.rules}. "
        about += "Several runs give their mean ± standard deviation; one run its 95% interval over the rooms."
        sections.append((about, printed))
    if path.suffix.lower() == ".csv":
        write_csv(path, HEADER, cells)
    else:
        text = latex if path.suffix.lower() == ".tex" else markdown
        write_file(path, "\n".join(text(printed, about) for about, printed in sections))


def merged_tables(methods: Mapping[Any, Sequence[Run]]) -> dict[str, MergedTable]:
    """By title, every table that any of the methods' runs has."""
    merged: dict[str, MergedTable] = {}
    for method, runs in methods.items():
        for table in (table for run in runs for table in tables(run.rows)):
            together = merged.setdefault(table.title, MergedTable(table.metrics, {}, {}))
            for line, estimates in zip(table.lines, table.cells, strict=True):
                together.lines[line.key] = line
                together.cells.setdefault(line.key, {}).setdefault(method, []).append(estimates)
    return merged


def _by_benchmark(runs: Sequence[Run]) -> list[list[Run]]:
    """Benchmarks that were prepared alike from the same rooms, but for their seed, count as one."""

    def family(run: Run) -> Hashable:
        held = run.settings.benchmark
        rooms = {row.room for row in run.rows}
        return held.source, held.rules, held.split, len(rooms) if held.synthetic else frozenset(rooms)

    seeds = Counter(
        key for key, _ in {((family(r), r.settings.benchmark.seed), r.settings.benchmark.hash) for r in runs}
    )
    mixed = {key for (key, _), hashes in seeds.items() if hashes > 1}
    groups: dict[Hashable, list[Run]] = {}
    for run in runs:
        groups.setdefault(run.settings.benchmark.hash if family(run) in mixed else family(run), []).append(run)
    return list(groups.values())


def _by_method(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Runs of one `--name` belong together, and those without one if nothing but a seed tells them apart."""
    groups: dict[str, list[Run]] = {}
    for run in runs:
        given = run.settings
        hashes = {
            role: each for role, each in given.hashes.items() if role != "weights" or "training" not in given.hashes
        }
        groups.setdefault(given.name or ascii((given.title, given.settings, hashes)), []).append(run)
    return dict(zip(method_titles(groups.values()), groups.values(), strict=True))


def method_titles(methods: Collection[Sequence[Run]]) -> Iterator[str]:
    """A method goes by the title of its first run, and by that run's folder too where another has the same title."""
    uses = Counter(runs[0].settings.title for runs in methods)
    for runs in methods:
        title, is_marked = runs[0].settings.title, any(seen_in_training(run.rows) for run in runs)
        yield title + f" ({runs[0].folder})" * (uses[title] > 1) + ", trained on these rooms" * is_marked
