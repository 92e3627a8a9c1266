"""`sgalign locate`: which of many maps a scan belongs to."""

from __future__ import annotations

from functools import reduce
from itertools import groupby
from operator import add
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sgalign.cli import EXIT_NO_ALIGNMENT, common
from sgalign.cli.folders import expanded
from sgalign.errors import InputError

if TYPE_CHECKING:
    from sgalign.scene import Scene
    from sgalign.settings import Settings
    from sgalign.tasks import Atlas, Location

MOST_MAPS_SHOWN = 10


@click.command()
@click.argument("query")
@click.argument("maps", metavar="MAP...", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print only the ranking, as JSON.")
@click.option(
    "--save",
    type=common.OUTPUT,
    metavar="F.sgatlas",
    help="Keep the prepared maps, to give as MAP next time.",
)
@click.option(
    "--patience", type=click.IntRange(min=1), help="Stop once so many maps in a row do not fit.  [default: 12]"
)
@common.load_options
@click.option("--query-units", type=common.UNITS, help="The units of QUERY alone.")
@common.settings_options
def command(
    query: str,
    maps: tuple[str, ...],
    as_json: bool,
    save: Path | None,
    patience: int | None,
    loading: dict[str, Any],
    query_units: str | None,
    settings: Settings,
) -> int:
    """Rank maps by whether they overlap a query, and place it in those that do.

    \b
      sgalign locate here.ply rooms/*.ply --save rooms.sgatlas
      sgalign locate there.ply rooms.sgatlas --json

    A MAP can be a folder of maps. T_ref_from_src takes coordinates in QUERY to coordinates in the map.
    Exit status 1 means that no map fits.
    """
    from sgalign.io.atomic import protect_inputs
    from sgalign.tasks import ATLAS_SUFFIX
    from sgalign.tasks.locating import PATIENCE, locate

    if save is not None and not _is_atlas(save):
        raise InputError(f"{save}: --save writes an atlas; end the name with {ATLAS_SUFFIX}")
    maps = expanded(maps, but=query)
    protect_inputs([save], maps)
    singles = [path for path in maps if not _is_atlas(path)]
    scene, *loaded = common.load_scenes([query, *singles], loading, [save], [query_units])
    atlas = _atlas(maps, loaded)
    if save is not None:
        atlas.save(save)
    with common.announce_compilation():
        ranking = locate(scene, atlas, settings=settings, patience=patience or PATIENCE)
    if as_json:
        common.print_json([_entry(location, atlas.names) for location in ranking])
    else:
        _print(ranking, atlas.names)
    return 0 if any(location.T_ref_from_src is not None for location in ranking) else EXIT_NO_ALIGNMENT


def _is_atlas(path: str | Path) -> bool:
    from sgalign.tasks import ATLAS_SUFFIX

    return Path(path).suffix.lower() == ATLAS_SUFFIX


def _atlas(paths: tuple[str, ...], loaded: list[Scene]) -> Atlas:
    """The stored atlases and the `loaded` single maps as one, in the order of the paths."""
    from sgalign.tasks import Atlas

    scenes = iter(loaded)
    parts: list[Atlas] = []
    for stored, run in groupby(paths, _is_atlas):
        names = list(run)
        parts += map(Atlas.load, names) if stored else [Atlas([next(scenes) for _ in names], names)]
    return reduce(add, parts)


def _entry(location: Location, names: tuple[str, ...]) -> dict[str, Any]:
    T = location.T_ref_from_src
    return {
        "map": names[location.map],
        "confidence": location.confidence,
        "T_ref_from_src": None if T is None else T.tolist(),
    }


def _verdict(location: Location) -> str:
    if location.alignment is None:
        return "not aligned: too unlike the query"
    if location.T_ref_from_src is not None:
        count = len(location.alignment.matches)
        return f"fits, with {common.counted(count, 'matched object')}" if count else "fits"
    return location.alignment.reason or "fits no better than one of so many maps might by chance"


def _print(ranking: list[Location], names: tuple[str, ...]) -> None:
    rows = [(names[place.map], f"{place.confidence:.2f}", _verdict(place)) for place in ranking[:MOST_MAPS_SHOWN]]
    common.print_table(("map", "confidence", "verdict"), rows)
    if len(ranking) > len(rows):
        click.echo(f"  and {len(ranking) - len(rows):,} more; --json gives them all")
    click.echo()
    if (T := ranking[0].T_ref_from_src) is None:
        click.secho("No map fits the query", bold=True)
        return
    click.secho(f"T_ref_from_src takes the query onto {common.printable(names[ranking[0].map])}", bold=True)
    common.print_pose(T)
