"""`sgalign eval`"""

from pathlib import Path
from typing import Any

import click

from sgalign.cli.runs import run_and_print, run_options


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
def command(**options: Any) -> None:
    """Run a method on a benchmark and score it.

    BENCH comes from `sgalign prepare`, or from the official SGAligner scripts.

    \b
      sgalign eval bench --method geometric --out runs/geometric
      sgalign eval bench --method my_method.py:align --out runs/mine
    """
    from sgalign.benchmark.runner import evaluate

    run_and_print(evaluate, **options)
