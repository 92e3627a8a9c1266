"""`sgalign report`"""

from pathlib import Path

import click

from sgalign.cli.common import note, printable


@click.command(short_help="Set benchmark runs side by side on one page.")
@click.argument("folders", metavar="RUN...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--out", required=True, metavar="F.html", type=click.Path(dir_okay=False, path_type=Path), help="The page."
)
def command(folders: tuple[Path, ...], out: Path) -> None:
    """Set runs of `eval` or `score` side by side on one offline page: tables, plots and the worst pairs.

    \b
      sgalign report runs/geometric runs/mine --out compare.html

    Paired differences are taken from the first run. Runs of different benchmarks get separate sections.
    """
    from sgalign.benchmark.run import read_run
    from sgalign.io.atomic import protect_inputs, write_file
    from sgalign.report.runs import runs_page

    # An earlier page may lie in a run's folder, and is no input.
    protect_inputs([out], [path for folder in folders for path in folder.glob("*") if path.suffix != ".html"])
    runs = [read_run(folder) for folder in {folder.resolve(): folder for folder in folders}.values()]
    benchmarks = {run.settings.benchmark.hash for run in runs}
    if len(benchmarks) > 1:
        note(f"these runs come from {len(benchmarks)} different benchmarks; only runs of the same one are compared")
    write_file(out, runs_page(runs))
    click.echo(f"Wrote {printable(out)}")
