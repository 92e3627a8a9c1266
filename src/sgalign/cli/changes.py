"""`sgalign changes`: what moved, came and went between two scans."""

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
    """List the objects that moved, came or went between two scans.

    \b
      sgalign changes monday.ply friday.ply
      sgalign changes monday.csv friday.csv --json

    An object is "removed" only if AFTER scanned its place; otherwise it is "unseen". Changes that are only
    possible are marked "unsure". Exit status 1 means that the two could not be aligned; the reason is printed.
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
    from sgalign.tasks import Move

    rows: list[tuple[object, ...]] = []
    for prefix, listed in (("", found.likely), ("unsure: ", found.unsure)):
        for change in listed:
            old, new, motion = change.before_id, change.after_id, ""
            if isinstance(change, Move):
                turn = "" if change.angle_deg is None else f", turned {change.angle_deg:.0f} degrees"
                motion = f"{change.distance_m:.3g} m{turn}"
            label = before.labels.get(old, "") if old is not None else after.labels.get(new or 0, "")
            ids = ("" if node is None else node for node in (old, new))
            rows.append((prefix + change.kind, *ids, label, f"{change.confidence:.2f}", motion))
    rows += [("unseen", node, "", before.labels.get(node, ""), "", "") for node in found.unseen]
    rows += [("newly seen", "", node, after.labels.get(node, ""), "", "") for node in found.newly_seen]
    click.secho(f"Aligned with confidence {alignment.confidence:.2f}", bold=True)
    if rows:
        common.print_table(("change", "id before", "id after", "label", "confidence", "motion"), rows)
    click.echo(
        f"{len(found.moved):,} moved, {len(found.removed):,} removed, {len(found.added):,} added, "
        f"{len(found.unsure):,} unsure, {len(found.unchanged):,} unchanged; "
        f"{len(found.unseen):,} unseen and {len(found.newly_seen):,} newly seen."
    )
