"""`sgalign prepare`"""

from pathlib import Path
from typing import Any

import click

from sgalign.cli.common import counted, note, print_table
from sgalign.cli.options import executor_options, progress_bar


@click.command("prepare")
@click.argument("root", type=Path, required=False)
@click.option("--out", required=True, type=Path, metavar="BENCH", help="A new folder for the benchmark.")
@click.option("--split", type=click.Choice(["all", "val", "train"]), default="all", help="As 3RScan.json has them.")
@click.option(
    "--protocol",
    type=click.Choice(["strict", "paper"]),
    default="strict",
    help="paper leaves both sides in one frame with shared points, which gives the pose away.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="The same seed gives the same benchmark.")
@click.option(
    "--conditions",
    default="subscans",
    metavar="A,B",
    help="all, or any of: subscans, top-k, noise, noise-sweep, low-overlap, frame-scan, predicted, changed, objects, "
    "overlap-check, mosaic, changes, object-changes. For those data sets: 3dmatch, 3dlomatch.",
)
@click.option("--predicted", type=Path, metavar="DIR", help="Second segmentations, each named after its scan.")
@click.option("--generate", type=click.IntRange(min=1), metavar="ROOMS", help="Use generated rooms in place of ROOT.")
@click.option(
    "--max-pairs", type=click.IntRange(min=1), metavar="N", help="Keep at most this many, spread over the rooms."
)
@click.option("--tolerance-m", type=float, help="For a list of pairs: the RMSE of a right pose.  [default: 0.2]")
@executor_options
def command(
    root: Path | None, out: Path, conditions: str, workers: int | None, cluster: str | None, **rest: Any
) -> None:
    """Cut scans into a frozen benchmark.

    ROOT is a 3RScan or 3DMatch download, a folder of any labelled scenes, or a CSV file that lists pairs under the
    headings src, ref, pose and, optionally, matches and room.

    \b
      sgalign prepare 3RScan --out bench --split val --conditions all
      sgalign prepare --generate 20 --out bench
      sgalign prepare pairs.csv --out bench
    """
    from sgalign.benchmark.prepare import NothingLeftError, prepare
    from sgalign.benchmark.recipe import Recipe
    from sgalign.parallel import Executor

    recipe = Recipe(conditions=(conditions,), **rest)
    try:
        with Executor(workers, cluster) as executor, progress_bar("rooms") as progress:
            manifest = prepare(root, out, recipe, executor, progress)
    except NothingLeftError as error:
        _report(dict(list(error.skipped.items())[1:]))  # the error itself names the first
        raise
    _report(manifest.skipped)
    benchmark = manifest.benchmark
    if manifest.virtual_sweeps and not benchmark.synthetic:
        note(f"a virtual camera swept the {counted(len(manifest.virtual_sweeps), 'scan')} without camera poses")
    rooms = counted(manifest.rooms, "synthetic room" if benchmark.synthetic else "room")
    title = f"{out}: {rooms}, {benchmark.rules}, hash {benchmark.hash[:16]}"
    print_table(("Condition", "Cases"), benchmark.counts.items(), title=title)
    if list(benchmark.counts) == ["subscans"]:
        click.echo("For the paper's other tables, prepare with --conditions all.")


def _report(skipped: dict[str, str]) -> None:
    for what, why in skipped.items():
        note(f"skipped {what}: {why}")
