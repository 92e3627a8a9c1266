"""`sgalign score`"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from sgalign.cli.common import announce_compilation, settings_options
from sgalign.cli.options import executor_options, progress_bar, run_options
from sgalign.cli.tables import print_run


@click.command("score")
@click.argument("bench", type=Path)
@click.argument("predictions", type=Path)
@click.option("--name", help="The method's name in the tables.  [default: the file's]")
@run_options
@executor_options
@settings_options
def command(bench: Path, split: str | None, workers: int | None, cluster: str | None, **rest: Any) -> None:
    """Score predictions that any other program wrote.

    BENCH/inputs/pairs.jsonl lists the pairs. PREDICTIONS has a line of JSON for each:

    \b
      {"pair": "NAME", "ranking": {"3": [7, 2, 5]}, "T_ref_from_src": [[...], ...]}

    That is what `sgalign align --json` prints, with the pair's name added. A pair without a line is a failure.
    """
    from sgalign.benchmark.runner import score
    from sgalign.benchmark.storing.opening import open_split
    from sgalign.parallel import Executor

    benchmark = open_split(bench, split)
    with Executor(workers, cluster) as executor, progress_bar("cases") as progress, announce_compilation():
        run = score(benchmark, executor=executor, progress=progress, **rest)
    print_run(run)
