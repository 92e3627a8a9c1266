"""`sgalign report`"""

from pathlib import Path

import click

from sgalign.cli.common import OUTPUT, PAGE_SUFFIXES, note, printable
from sgalign.errors import InputError


@click.command(short_help="Set benchmark runs side by side, on one page or in one set of tables.")
@click.argument("folders", metavar="RUN...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--out", required=True, metavar="FILE", type=OUTPUT, help="A page (.html), or tables (.tex, .md, .csv).")
@click.option(
    "--benchmark",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Where the runs' benchmark lies, if it has moved. The page takes its worst pairs from there.",
)
def command(folders: tuple[Path, ...], out: Path, benchmark: Path | None) -> None:
    """Set runs of `eval` or `score` side by side: on one offline page with plots and the worst pairs, or as tables.

    \b
      sgalign report runs/geometric runs/mine --out compare.html
      sgalign report runs/mine-seed-* runs/geometric --out tables.tex

    The page takes paired differences from the first run. The tables average runs that share a --name or differ only
    in a seed. Runs of different benchmarks get separate sections.
    """
    from sgalign.benchmark.run import read_run
    from sgalign.benchmark.tables.several import SUFFIXES, write_tables
    from sgalign.io.atomic import protect_inputs, write_file

    if out.suffix.lower() not in (*PAGE_SUFFIXES, *SUFFIXES):
        raise InputError(f"{out}: end the name with .html for a page, or with one of {', '.join(SUFFIXES)} for tables")
    # An earlier page may lie in a run's folder, and is no input.
    protect_inputs([out], [path for folder in folders for path in folder.glob("*") if path.suffix not in PAGE_SUFFIXES])
    runs = [read_run(folder) for folder in {folder.resolve(): folder for folder in folders}.values()]
    if out.suffix.lower() in SUFFIXES:
        write_tables(runs, out)
    else:
        from sgalign.report.runs import runs_page

        if (count := len({run.settings.benchmark.hash for run in runs})) > 1:
            note(f"these runs come from {count} different benchmarks; only runs of the same one are compared")
        write_file(out, runs_page(runs, benchmark))
    click.echo(f"Wrote {printable(out)}")
