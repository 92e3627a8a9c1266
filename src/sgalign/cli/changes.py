"""`sgalign changes`: what moved, came and went between two visits."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sgalign.cli import EXIT_NO_ALIGNMENT, common
from sgalign.errors import InputError

if TYPE_CHECKING:
    from sgalign.scene import Scene
    from sgalign.settings import Settings
    from sgalign.tasks import Changes


@click.command()
@click.argument("before")
@click.argument("after")
@click.option("--json", "as_json", is_flag=True, help="Print only the result, as JSON.")
@common.report_option("the changes")
@common.load_options
@click.option("--before-units", type=common.UNITS, help="The units of BEFORE alone.")
@click.option("--after-units", type=common.UNITS, help="The units of AFTER alone.")
@common.settings_options
def command(
    before: str,
    after: str,
    as_json: bool,
    report: Path | None,
    loading: dict[str, Any],
    before_units: str | None,
    after_units: str | None,
    settings: Settings,
) -> int:
    """List the objects that moved, came or went between two visits.

    \b
      sgalign changes monday.ply friday.ply
      sgalign changes monday.csv friday.csv --json

    An object is "removed" only if AFTER scanned its place; otherwise it is "unseen". Exit status 1 means that the
    two could not be aligned; the reason is printed.
    """
    from sgalign.io.atomic import write_file
    from sgalign.tasks import changes

    old, new = common.load_scenes((before, after), loading, [report], (before_units, after_units))
    for path, scene in ((before, old), (after, new)):
        if not scene.ids:
            raise InputError(f"{path}: has no objects to compare; give a scan with instance ids (see --instance-field)")
    with common.announce_compilation():
        found = changes(old, new, settings=settings)
    if report is not None:
        from sgalign.report import changes_page

        write_file(report, changes_page(old, new, found, (before, after)))
    if as_json:
        common.print_json(found.to_json())
    else:
        _print(old, new, found)
    return EXIT_NO_ALIGNMENT if found.alignment.T_ref_from_src is None else 0


def _print(before: Scene, after: Scene, found: Changes) -> None:
    alignment = found.alignment
    if alignment.T_ref_from_src is None:
        click.secho(f"No trustworthy alignment (confidence {alignment.confidence:.2f})", bold=True)
        click.echo(common.printable(alignment.reason))
        return
    rows: list[tuple[object, ...]] = []
    for move in found.moved:
        turn = "" if move.angle_deg is None else f", turned {move.angle_deg:.0f} degrees"
        label = before.labels.get(move.before_id, "")
        rows.append(("moved", move.before_id, move.after_id, label, f"{move.distance_m:.2f} m{turn}"))
    for change, nodes in (("removed", found.removed), ("unseen", found.unseen)):
        rows += [(change, node, "", before.labels.get(node, ""), "") for node in nodes]
    for change, nodes in (("added", found.added), ("newly seen", found.newly_seen)):
        rows += [(change, "", node, after.labels.get(node, ""), "") for node in nodes]
    click.secho(f"Aligned with confidence {alignment.confidence:.2f}", bold=True)
    if rows:
        common.print_table(("change", "id before", "id after", "label", "motion"), rows)
    click.echo(
        f"{len(found.moved):,} moved, {len(found.removed):,} removed, {len(found.added):,} added, "
        f"{len(found.unchanged):,} unchanged; {len(found.unseen):,} unseen and {len(found.newly_seen):,} newly seen."
    )
