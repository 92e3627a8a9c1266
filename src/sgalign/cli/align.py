"""`sgalign align`: two maps in, matches and a pose out."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sgalign.cli import EXIT_NO_ALIGNMENT, common
from sgalign.errors import InputError

if TYPE_CHECKING:
    from sgalign.result import Alignment
    from sgalign.scene import Scene
    from sgalign.settings import Settings

MOST_MATCHES_SHOWN = 50
SUFFIXES = {"merged": ".ply", "pose": ".txt", "matches": ".csv"}


def _id_pairs(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> list[tuple[int, int]]:
    try:
        return [(int(src_id), int(ref_id)) for src_id, ref_id in (text.split(":") for text in texts)]
    except ValueError:
        raise click.BadParameter("give a source id and a reference id, as in 7:12") from None


@click.command()
@click.argument("src")
@click.argument("ref")
@click.option("--json", "as_json", is_flag=True, help="Print only the result, as JSON.")
@common.report_option("the fit")
@click.option("--merged", type=common.OUTPUT, metavar="F.ply", help="Write both maps as one, in REF's frame.")
@click.option("--pose", type=common.OUTPUT, metavar="F.txt", help="Write T_ref_from_src as four rows of text.")
@click.option("--matches", type=common.OUTPUT, metavar="F.csv", help="Write the matches as a table.")
@click.option("--method", default="geometric", metavar="NAME", help="A method's name, or module:function.")
@click.option("--weights", type=click.Path(path_type=Path), help="A trained model, from `sgalign train`.")
@click.option("--initial", metavar="FILE", help="A guess of T_ref_from_src, tried as one more hypothesis.")
@click.option("--prior", metavar="FILE", help="T_ref_from_src as known from odometry; give its spread with --sigma.")
@click.option("--sigma", type=float, nargs=2, metavar="M DEG", help="The prior's standard deviations per axis.")
@click.option(
    "--match",
    "known",
    multiple=True,
    callback=_id_pairs,
    metavar="SRC_ID:REF_ID",
    help="Two objects known to be the same. Repeatable.",
)
@click.option("--scale", type=click.Choice(["fixed", "free"]), default="fixed", help="Whether to solve for it too.")
@common.up_option("both maps")
@common.load_options
@click.option("--src-units", type=common.UNITS, help="The units of SRC alone.")
@click.option("--ref-units", type=common.UNITS, help="The units of REF alone.")
@common.settings_options
def command(
    src: str,
    ref: str,
    as_json: bool,
    method: str,
    weights: Path | None,
    initial: str | None,
    prior: str | None,
    sigma: tuple[float, float] | None,
    known: list[tuple[int, int]],
    scale: str,
    up: tuple[float, ...] | None,
    loading: dict[str, Any],
    src_units: str | None,
    ref_units: str | None,
    settings: Settings,
    **outputs: Path | None,
) -> int:
    """Match the objects of two maps and find the pose between them.

    \b
      sgalign align monday.ply friday.ply
      sgalign align robot1.csv robot2.csv --json
      sgalign align now.pcd before.pcd --prior odometry.txt --sigma 0.5 5
      sgalign align scan.laz building.ply --up z --report fit.html --merged both.ply

    The pose, T_ref_from_src, takes coordinates in SRC to coordinates in REF. Exit status 1 means that no pose can
    be trusted; the reason is printed.
    """
    from sgalign.io.poses import read_pose
    from sgalign.methods import align
    from sgalign.settings import Prior

    if (prior is None) != (sigma is None):
        raise InputError("--prior and --sigma go together, as in --prior odometry.txt --sigma 0.5 5")
    _check_outputs(outputs, [path for path in (src, ref, initial, prior, weights) if path is not None])
    hints: dict[str, Any] = {"initial": initial and read_pose(initial), "up": up, "matches": known, "scale": scale}
    if prior is not None and sigma is not None:
        hints["prior"] = Prior(read_pose(prior), *sigma)
    src_scene, ref_scene = common.load_scenes((src, ref), loading, list(outputs.values()), (src_units, ref_units))
    with common.announce_compilation():
        found = align(src_scene, ref_scene, method, settings=settings, weights=weights, **hints)
    _write(outputs, src_scene, ref_scene, found, (src, ref))
    if as_json:
        common.print_json(found.to_json())
    else:
        _print(src_scene, ref_scene, found, (src, ref))
    return EXIT_NO_ALIGNMENT if found.T_ref_from_src is None else 0


def _check_outputs(outputs: dict[str, Path | None], inputs: list[str | Path]) -> None:
    from sgalign.io.atomic import protect_inputs
    from sgalign.io.writers import check_suffix

    protect_inputs(outputs.values(), inputs)
    options_by_path: dict[Path, str] = {}
    for option, path in outputs.items():
        if path is not None and (first := options_by_path.setdefault(path.resolve(), option)) != option:
            raise InputError(f"{path}: both --{first} and --{option} would write it; give each its own name")
    for option, suffix in SUFFIXES.items():
        if (path := outputs[option]) is not None:
            check_suffix(path, suffix)


def _write(outputs: dict[str, Path | None], src: Scene, ref: Scene, found: Alignment, names: tuple[str, str]) -> None:
    from sgalign.io import writers
    from sgalign.io.atomic import write_file

    if path := outputs["report"]:
        from sgalign.report import alignment_page

        write_file(path, alignment_page(src, ref, found, names=names))
    if path := outputs["matches"]:
        writers.write_matches(found, src, ref, path)
    if found.T_ref_from_src is None:
        for path in filter(None, (outputs["pose"], outputs["merged"])):
            earlier = "; the file there is from an earlier run" if path.exists() else ""
            common.note(f"{path}: not written, since there is no pose{earlier}")
        return
    if path := outputs["pose"]:
        writers.write_pose(found.T_ref_from_src, path)
    if path := outputs["merged"]:
        writers.write_merged(src, ref, found, path)


def _print(src: Scene, ref: Scene, found: Alignment, names: tuple[str, str]) -> None:
    from sgalign.geometry.rigid import angle_deg, scale_of

    for role, name, scene in (("src", names[0], src), ("ref", names[1], ref)):
        size = f"{common.counted(len(scene.ids), 'object')}, {common.counted(len(scene.points), 'point')}"
        click.echo(f"{role}: {common.printable(name)} ({size})")
    if found.matches:
        click.echo()
        _print_matches(src, ref, found)
    click.echo()
    if (T := found.T_ref_from_src) is None:
        click.secho(f"No trustworthy alignment (confidence {found.confidence:.2f})", bold=True)
        click.echo(common.printable(found.reason))
        return
    verdict = (
        f"Aligned with confidence {found.confidence:.2f}" if found.confidence else "A pose, without any confidence"
    )
    resolution = "" if found.resolution_m is None else f", at a resolution of {found.resolution_m:.2g} m"
    click.secho(verdict + resolution, bold=True)
    click.echo("T_ref_from_src takes src onto ref, in metres: p_ref = T_ref_from_src @ [x, y, z, 1] of src")
    common.print_pose(T)
    if abs(scale_of(T) - 1) > 1e-6:
        click.echo(f"It scales src by {scale_of(T):.5g}.")
    click.echo(f"It turns src by {angle_deg(T):.1f} degrees and moves its origin by {math.hypot(*T[:3, 3]):,.3f} m.")


def _print_matches(src: Scene, ref: Scene, found: Alignment) -> None:
    surest = sorted(found.matches, key=lambda match: -match.confidence)[:MOST_MATCHES_SHOWN]
    rows = [
        (m.src_id, src.labels.get(m.src_id, ""), m.ref_id, ref.labels.get(m.ref_id, ""), f"{m.confidence:.2f}")
        for m in surest
    ]
    title = f"Matched {len(found.matches):,} of {common.counted(len(src.ids), 'object')}"
    common.print_table(("src id", "label", "ref id", "label", "confidence"), rows, title)
    if len(found.matches) > len(surest):
        click.echo(f"  and {len(found.matches) - len(surest):,} more; --matches or --json gives them all")
