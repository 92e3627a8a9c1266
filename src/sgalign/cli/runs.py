"""What `eval` and `score` share: their options, the work around a run, and its tables in the terminal."""

from __future__ import annotations

import shutil
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sgalign.cli.common import Command, announce_compilation, counted, note, print_table, printable, settings_options
from sgalign.cli.options import executor_options, progress_bar

if TYPE_CHECKING:
    from sgalign.benchmark.run import Run

FALLBACK_SIZE = (200, 40)  # where the output is not a terminal, no table is folded
FAILURES_NAMED = 3


def run_options(command: Command) -> Command:
    """The command receives the keywords of `run_and_print`."""
    options = [
        click.option("--out", required=True, type=Path, metavar="RUN", help="The run's folder; a stopped run resumes."),
        click.option("--conditions", metavar="A,B", help="Only these; top-k can be added.  [default: all in BENCH]"),
        click.option("--split", type=click.Choice(["val", "train"]), help="Of an official folder.  [default: val]"),
        click.option("--extractor", metavar="MODULE:FUNCTION", help="Finds point correspondences in matched objects."),
    ]
    command = executor_options(settings_options(command))
    for option in reversed(options):
        command = option(command)
    return command


def run_and_print(
    work: Callable[..., Run], bench: Path, split: str | None, workers: int | None, cluster: str | None, **rest: Any
) -> None:
    """`work` is `evaluate` or `score`, and takes the `rest`."""
    from sgalign.benchmark.storing.opening import open_split
    from sgalign.parallel import Executor

    benchmark = open_split(bench, split)
    with Executor(workers, cluster) as executor, progress_bar("cases") as progress, announce_compilation():
        run = work(benchmark, executor=executor, progress=progress, **rest)
    _print(run)


def _print(run: Run) -> None:
    from sgalign.benchmark.tables.exports import caption, grid
    from sgalign.benchmark.tables.layout import tables

    width = shutil.get_terminal_size(FALLBACK_SIZE).columns
    click.echo(printable(caption(run.settings, run.rows)))
    for table in tables(run.rows):
        click.echo()
        for number, (headings, *body) in enumerate(_folded(_stacked(grid(table)), width)):
            print_table(headings, body, title=None if number else table.title)
    failed = {row.name: row.reason for row in run.rows if row.status in ("crashed", "missing")}
    for reason, count in Counter(failed.values()).most_common(FAILURES_NAMED):
        note(f"{counted(count, 'case')} counted as failed: {reason}")


def _stacked(grid: list[list[str]]) -> list[list[str]]:
    """Each line's intervals on a line of their own, under the figures."""
    stacked = grid[:1]
    for title, *cells in grid[1:]:
        figures, _, intervals = zip(*(cell.partition(" ") for cell in cells), strict=True)
        stacked += [[title, *figures], ["", *intervals]] if any(intervals) else [[title, *figures]]
    return stacked


def _folded(grid: list[list[str]], width: int) -> list[list[list[str]]]:
    """A wide table as several that fit, each with the first column."""
    widths = [2 + max(map(len, column)) for column in zip(*grid, strict=True)]
    parts: list[list[int]] = [[0]]
    for column in range(1, len(widths)):
        if len(parts[-1]) > 1 and sum(widths[taken] for taken in parts[-1]) + widths[column] > width:
            parts.append([0])
        parts[-1].append(column)
    tables = [[[line[column] for column in part] for line in grid] for part in parts]
    return [[line for line in table if any(line)] for table in tables]
