"""`sgalign mosaic`: fragments in, one map per place out."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sgalign.cli import EXIT_NO_ALIGNMENT, common
from sgalign.cli.folders import GRAPH_FILES, OBJECTS, POSES, SUMMARY, expanded, holds_mosaic, is_mosaic_name
from sgalign.cli.options import executor_options, progress_bar
from sgalign.errors import InputError

if TYPE_CHECKING:
    from sgalign.settings import Settings
    from sgalign.tasks import Mosaic

MOST_COMPONENTS_SHOWN, MOST_NAMES_SHOWN, MOST_REFUSALS_SHOWN = 30, 4, 10


@click.command()
@click.argument("paths", metavar="SCENE...", nargs=-1, required=True)
@click.option(
    "--out", required=True, type=click.Path(file_okay=False, path_type=Path), metavar="DIR", help="Where to write."
)
@click.option("--json", "as_json", is_flag=True, help=f"Print only the content of {SUMMARY}.")
@common.report_option("the mosaic")
@common.up_option("all scenes")
@click.option("--odometry", metavar="FILE", help="A pose per SCENE, in order, as TUM or KITTI text.")
@executor_options
@common.load_options
@common.settings_options
def command(
    paths: tuple[str, ...],
    out: Path,
    as_json: bool,
    report: Path | None,
    up: tuple[float, ...] | None,
    odometry: str | None,
    workers: int | None,
    cluster: str | None,
    loading: dict[str, Any],
    settings: Settings,
) -> int:
    """Put fragments together into one cloud and graph per place.

    \b
      sgalign mosaic sweeps/*.ply --out flat
      sgalign mosaic robot1.csv robot2.csv robot3.csv --out site --report site.html

    A SCENE can be a folder of maps. DIR gets mosaic.json, poses.csv, objects.csv, graph.g2o and poses.tum, and
    component-N.ply and component-N.sgscene for each place. Exit status 1 means that no two scenes could be joined.
    """
    from sgalign.io.atomic import protect_inputs, write_file
    from sgalign.io.poses import read_trajectory
    from sgalign.tasks import mosaic

    paths = expanded(paths, but=[odometry])
    earlier = [path for path in sorted(out.glob("*")) if is_mosaic_name(path.name)]
    poses = None if odometry is None else read_trajectory(odometry)
    protect_inputs(earlier, [odometry] if odometry else [])
    scenes = common.load_scenes(paths, loading, outputs=[*earlier, report])
    if earlier and not holds_mosaic(out):
        raise InputError(f"{earlier[0]}: would be replaced, and is not from an earlier mosaic; choose another --out")
    with progress_bar("pairs aligned") as show, common.announce_compilation():
        built = mosaic(
            scenes,
            up=up,
            odometry=poses,
            settings=settings,
            workers=workers,
            cluster=cluster,
            progress=lambda done: show(done, None),
        )
    summary = built.to_json(paths)
    _write(built, summary, out, earlier)
    if report is not None:
        from sgalign.report import mosaic_page

        write_file(report, mosaic_page(scenes, built, paths))
    if as_json:
        common.print_json(summary)
    else:
        _print(built, paths, out)
    return EXIT_NO_ALIGNMENT if len(built.components) == len(scenes) > 1 else 0


def _write(built: Mosaic, summary: dict[str, Any], out: Path, earlier: list[Path]) -> None:
    """An earlier run's components go only once the new ones are whole."""
    import json

    import numpy as np

    from sgalign.io import SCENE_SUFFIX, save, writers
    from sgalign.io.atomic import write_file
    from sgalign.scene import MAX_OBJECTS, MAX_POINTS

    names = [common.printable(name) for name in summary["scenes"]]
    write_file(out / SUMMARY, json.dumps(summary))
    cells = [f"T{row}{column}" for row in range(3) for column in range(4)]
    poses = zip(names, summary["component_of_scene"], built.poses, strict=True)
    writers.write_csv(
        out / POSES, ("scene", "component", *cells), [(*row, *T[:3].ravel().tolist()) for *row, T in poses]
    )
    sightings = [
        (number, thing.id, thing.label, *thing.centre.tolist(), names[index], node)
        for number, things in enumerate(built.objects)
        for thing in things
        for index, node in thing.sources
    ]
    writers.write_csv(out / OBJECTS, ("component", "id", "label", "x", "y", "z", "scene", "id_in_scene"), sightings)

    for name in GRAPH_FILES:
        built.save_graph(out / name)

    written = [out / name for name in (SUMMARY, POSES, OBJECTS, *GRAPH_FILES)]
    for number, members in enumerate(built.components):
        counts = [len(built.scenes[index].vertices) for index in members]
        if sum(counts) > MAX_POINTS or len(built.objects[number]) > MAX_OBJECTS:
            common.note(
                f"component {number} is larger than a map may be, so it has no file; place its scenes by {POSES}"
            )
            continue
        merged = built.merged(number)
        cloud, graph = out / f"component-{number}.ply", out / f"component-{number}{SCENE_SUFFIX}"
        writers.write_ply(merged, cloud, np.repeat(members, counts) if merged.has_points else None)
        save(merged, graph)
        written += [cloud, graph]
    for path in set(earlier) - set(written):
        path.unlink()


def _print(built: Mosaic, names: tuple[str, ...], out: Path) -> None:
    rows = []
    for number, members in enumerate(built.components[:MOST_COMPONENTS_SHOWN]):
        shown = ", ".join(names[index] for index in members[:MOST_NAMES_SHOWN])
        more = f" and {len(members) - MOST_NAMES_SHOWN} more" if len(members) > MOST_NAMES_SHOWN else ""
        rows.append((number, len(members), len(built.objects[number]), shown + more))
    title = f"{common.counted(len(names), 'scene')} in {common.counted(len(built.components), 'component')}"
    common.print_table(("component", "scenes", "objects", "members"), rows, title)
    if len(built.components) > len(rows):
        click.echo(f"  and {len(built.components) - len(rows):,} more")
    for index, refusal in list(built.refusals.items())[:MOST_REFUSALS_SHOWN]:
        click.echo(common.printable(f"{names[index]} stands alone. {refusal.told(names)}"))
    click.echo(f"{common.counted(len(built.links), 'link')} held, {len(built.rejected):,} rejected.")
    click.echo(f"Each pose takes its scene into the frame of the component's first. Written to {common.printable(out)}")
