"""`sgalign inspect`: what a file or dataset holds, and what is missing or odd."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sgalign.cli import common

if TYPE_CHECKING:
    from sgalign.io.inspection import Inspection

MOST_SHOWN = 12  # labels of a map, or maps of a dataset
ALWAYS_SHOWN = ("objects", "points", "scans", "maps", "seed")  # other facts are left out when they are zero


@click.command()
@click.argument("path", type=click.Path(path_type=Path, readable=False))
@click.option("--list", "list_all", is_flag=True, help="List every object of a map, or every map of a dataset.")
@click.option("--json", "as_json", is_flag=True, help="Print everything as JSON.")
@common.load_options
def command(path: Path, list_all: bool, as_json: bool, loading: dict[str, Any]) -> None:
    """Say what a map or a dataset holds, and what is missing or odd.

    \b
      sgalign inspect room.ply --list
      sgalign inspect 3RScan

    PATH is a map, a 3RScan download, a benchmark (prepared, or from the official scripts) or a folder of maps.
    """
    found = _inspect(path, loading)
    if as_json:
        common.print_json({"kind": found.kind, **found.facts, "oddities": found.oddities, "list": found.rows})
        return
    click.secho(f"{common.printable(path)}: {found.kind}", bold=True)
    for name, value in found.facts.items():
        if value or name in ALWAYS_SHOWN:
            click.echo(f"  {_title(name)}: {common.printable(_shown(value))}")
    is_short_dataset = "points" not in found.facts and len(found.rows) <= MOST_SHOWN
    if found.rows and (list_all or is_short_dataset):
        click.echo()
        cells = ([value if key == "id" else _shown(value) for key, value in row.items()] for row in found.rows)
        common.print_table([_title(name) for name in found.rows[0]], cells)
    click.secho("\nMissing or odd:" if found.oddities else "\nNothing is missing or odd.", bold=True)
    for oddity in found.oddities:
        click.echo(f"  - {common.printable(oddity)}")


def _inspect(path: Path, loading: dict[str, Any]) -> Inspection:
    from sgalign.benchmark.storing.inspection import inspect_benchmark
    from sgalign.io import inspection, read
    from sgalign.io.loading import is_scan_folder
    from sgalign.tasks import ATLAS_SUFFIX, Atlas

    if path.suffix.lower() == ATLAS_SUFFIX:
        atlas = Atlas.load(path)
        rows = [{"map": name, **inspection.counts_of(atlas[index])} for index, name in enumerate(atlas.names)]
        return inspection.Inspection("atlas", {"maps": len(rows)}, [], rows)
    if not path.is_dir() or is_scan_folder(path):
        return inspection.inspect_map(read(path, **loading))
    if benchmark := inspect_benchmark(path):
        return benchmark
    if inspection.is_download(path):
        return inspection.inspect_download(path)
    return inspection.inspect_folder(path, **loading)


def _title(name: str) -> str:
    return (name.removesuffix("_m") + " (m)" if name.endswith("_m") else name).replace("_", " ")


def _shown(value: Any) -> str:
    match value:
        case dict():
            counts = [f"{name} ({count:,})" for name, count in value.items()]
            more = f" and {len(counts) - MOST_SHOWN:,} more" if len(counts) > MOST_SHOWN else ""
            return ", ".join(counts[:MOST_SHOWN]) + more
        case list():
            return "  ".join(f"{number:z.2f}" for number in value)
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
    return "-" if value is None else str(value)
