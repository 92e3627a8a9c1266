"""`sgalign demo`"""

import shlex
from pathlib import Path

import click

from sgalign.cli.common import announce_compilation, print_table, printable

PAGES = {
    "align.html": "two partial scans, their matches and their pose",
    "mosaic.html": "several scans put together",
    "changes.html": "what moved between two scans",
    "benchmark.html": "the benchmark's runs, side by side",
}
NEXT_COMMANDS = (
    "sgalign align scenes/part-1.sgscene scenes/part-2.sgscene --report fit.html",
    "sgalign inspect scenes/monday.ply",
    "sgalign changes scenes/monday.ply scenes/friday.ply",
    "sgalign locate scenes/part-1.sgscene scenes/elsewhere.sgscene scenes/monday.ply",
    "sgalign mosaic scenes/part-1.sgscene scenes/part-2.sgscene scenes/part-3.sgscene --out whole",
    "sgalign eval bench --method geometric --effort 2 --out runs/thorough",
    "sgalign report runs/geometric runs/thorough --out compare.html",
)


@click.command(short_help="See every job done on generated rooms.")
@click.option(
    "--out",
    default="sgalign-demo",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the pages, sample scenes and benchmark go. Only the demo's own, unchanged files are ever replaced.",
)
def command(out: Path) -> None:
    """Generate rooms, align and mosaic them, find changes, run a small benchmark, and write the pages.

    It needs no data and no network.
    """
    from sgalign.cli import tour
    from sgalign.report.folder import regenerating

    with regenerating(out) as folder, announce_compilation():
        click.echo("Every scene here is generated, so every figure is synthetic.")
        tour.run(folder)
    click.echo()
    print_table(["Page", "Shows"], [(out / name, what) for name, what in PAGES.items()], "Open in a browser")
    click.secho("\nTry next", bold=True)
    for line in (f"cd {printable(shlex.quote(str(out.absolute())))}", *NEXT_COMMANDS):
        click.echo(f"  {line}")
