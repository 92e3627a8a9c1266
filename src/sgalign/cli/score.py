"""`sgalign score`"""

from pathlib import Path
from typing import Any

import click

from sgalign.cli.runs import run_and_print, run_options


@click.command("score")
@click.argument("bench", type=Path)
@click.argument("predictions", type=Path)
@click.option("--name", help="The method's name in the tables.  [default: the file's]")
@run_options
def command(**options: Any) -> None:
    """Score predictions that any other program wrote.

    BENCH/inputs/pairs.jsonl lists the pairs. PREDICTIONS has a line of JSON for each:

    \b
      {"pair": "NAME", "ranking": {"3": [7, 2, 5]}, "T_ref_from_src": [[...], ...]}

    That is what `sgalign align --json` prints, with the pair's name added. A pair without a line is a failure.
    """
    from sgalign.benchmark.runner import score

    run_and_print(score, **options)
