"""Options and the progress bar of the commands that spread work over processes."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from sgalign.cli.common import Command, note

LOG_EVERY_S = 5  # where stderr is a file


def executor_options(command: Command) -> Command:
    """The command receives `workers` and `cluster`, the arguments of an Executor."""
    cluster = click.option("--cluster", metavar="ADDRESS", help="A Dask scheduler to work on (the 'cluster' extra).")
    workers = click.option("--workers", type=click.IntRange(min=1), help="Local processes.  [default: one per core]")
    return workers(cluster(command))


@contextmanager
def progress_bar(what: str) -> Iterator[Callable[[int, int | None], None]]:
    """Gives a function of (done, total or None). It draws on stderr: a bar in a terminal, a few lines in a log."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    console = Console(stderr=True)
    if not console.is_terminal:
        logged_at = time.monotonic()

        def log(done: int, total: int | None) -> None:
            nonlocal logged_at
            if done == total or time.monotonic() - logged_at > LOG_EVERY_S:
                logged_at = time.monotonic()
                note(f"{done:,} {what}" if total is None else f"{done:,} of {total:,} {what}")

        yield log
        return
    columns = (BarColumn(), MofNCompleteColumn(), what, TimeRemainingColumn())
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(what, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
