"""`sgalign locate`: which of many maps a scan belongs to."""

from __future__ import annotations

from itertools import groupby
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
@common.up_option("all maps")
@click.option("--odometry", metavar="FILE", help="TUM or KITTI poses: one per MAP that is no atlas, then QUERY's.")
@click.option("--skip-recent", type=click.IntRange(min=0), default=0, metavar="N", help="Leave out the last N maps.")
@common.load_options
@click.option("--query-units", type=common.UNITS, help="The units of QUERY alone.")
@common.settings_options
def command(
    query: str,
    maps: tuple[str, ...],
    as_json: bool,
    save: Path | None,
    patience: int | None,
    up: tuple[float, ...] | None,
    odometry: str | None,
    skip_recent: int,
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
    from sgalign.io.poses import read_trajectory
    from sgalign.tasks import ATLAS_SUFFIX, locate

    if save is not None and not _is_atlas(save):
        raise InputError(f"{save}: --save writes an atlas; end the name with {ATLAS_SUFFIX}")
    maps = expanded(maps, but=[query, odometry])
    protect_inputs([save], maps)
    singles = [path for path in maps if not _is_atlas(path)]
    *poses, pose = [None] if odometry is None else read_trajectory(odometry)
    if odometry is not None and len(poses) != len(singles):
        raise InputError(
            f"{odometry}: has {common.counted(len(poses) + 1, 'pose')}; give {len(singles) + 1:,}: "
            "one for each map that is not in an atlas, then one for the query"
        )
    scene, *loaded = common.load_scenes([query, *singles], loading, [save], [query_units])
    atlas = _atlas(maps, loaded, poses)
    if save is not None:
        atlas.save(save)
    with common.announce_compilation():
        ranking = locate(scene, atlas, pose=pose, up=up, skip_recent=skip_recent, settings=settings, patience=patience)
    if as_json:
        common.print_json([location.to_json() for location in ranking])
    else:
        _print(ranking)
    return 0 if any(location.T_ref_from_src is not None for location in ranking) else EXIT_NO_ALIGNMENT


def _is_atlas(path: str | Path) -> bool:
    from sgalign.tasks import ATLAS_SUFFIX

    return Path(path).suffix.lower() == ATLAS_SUFFIX


def _atlas(paths: tuple[str, ...], loaded: list[Scene], poses: list[Any]) -> Atlas:
    """The stored atlases and the `loaded` single maps as one, in the order of the paths."""
    from sgalign.tasks import Atlas

    scenes, odometry, atlas = iter(loaded), iter(poses), Atlas()
    for stored, run in groupby(paths, _is_atlas):
        names = list(run)
        if stored:
            atlas = sum(map(Atlas.load, names), atlas)
        elif poses:
            for name in names:
                atlas.add(next(scenes), name, next(odometry))
        else:
            atlas += Atlas([next(scenes) for _ in names], names)
    return atlas


def _verdict(location: Location) -> str:
    if location.alignment is None:
        return "not aligned: too unlike the query, or too far from it"
    if location.T_ref_from_src is not None:
        count = len(location.alignment.matches)
        return f"fits, with {common.counted(count, 'matched object')}" if count else "fits"
    return location.alignment.reason or "fits no better than one of so many maps might by chance"


def _print(ranking: list[Location]) -> None:
    rows = [(place.name, f"{place.confidence:.2f}", _verdict(place)) for place in ranking[:MOST_MAPS_SHOWN]]
    common.print_table(("map", "confidence", "verdict"), rows)
    if len(ranking) > len(rows):
        click.echo(f"  and {len(ranking) - len(rows):,} more; --json gives them all")
    click.echo()
    if not ranking or (T := ranking[0].T_ref_from_src) is None:
        click.secho("No map fits the query", bold=True)
        return
    click.secho(f"T_ref_from_src takes the query onto {common.printable(ranking[0].name)}", bold=True)
    common.print_pose(T)
