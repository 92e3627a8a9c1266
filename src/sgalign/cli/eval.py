"""`sgalign eval`"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from sgalign.cli.common import announce_compilation, settings_options
from sgalign.cli.options import executor_options, progress_bar, run_options
from sgalign.cli.tables import print_run


@click.command("eval")
@click.argument("bench", type=Path)
@click.option(
    "--method",
    default="geometric",
    metavar="NAME",
    help="geometric, sgaligner, eva, open3d, kiss, an installed plug-in, module:function, or a control: "
    "random, position, label, label-box.",
)
@click.option("--weights", type=Path, metavar="MODEL", help="A trained model.")
@click.option("--name", help="The run's name in the tables; `report` averages runs that share one.")
@click.option(
    "--time-limit",
    "time_limit_s",
    type=float,
    metavar="SECONDS",
    help="Per pair; a later answer is a failure.  [default: 300 for your own method]",
)
@run_options
@executor_options
@settings_options
def command(bench: Path, split: str | None, workers: int | None, cluster: str | None, **rest: Any) -> None:
    """Run a method on a benchmark and score it.

    BENCH comes from `sgalign prepare`, or from the official SGAligner scripts.

    \b
      sgalign eval bench --method geometric --out runs/geometric
      sgalign eval bench --method my_method.py:align --out runs/mine
    """
    from sgalign.benchmark.runner import evaluate
    from sgalign.benchmark.storing.opening import open_split
    from sgalign.parallel import Executor

    benchmark = open_split(bench, split)
    with Executor(workers, cluster) as executor, progress_bar("cases") as progress, announce_compilation():
        run = evaluate(benchmark, executor=executor, progress=progress, **rest)
    print_run(run)
