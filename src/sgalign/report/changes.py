"""The page for what changed between two visits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sgalign.io.writers import pose_text
from sgalign.report.colours import BLUE, GREEN, GREY, ORANGE, RED, SAND, SLATE, VIOLET
from sgalign.report.layers import Layer, make_layers
from sgalign.report.pair import REF, SRC, aligned, before_views, pair_row, pose_facts
from sgalign.report.viewer import Detail, Table, View, object_table, viewer_page
from sgalign.scene import Scene

if TYPE_CHECKING:
    from sgalign.tasks import Changes

PAIR_COLUMNS = ("Id before", "Label", "Id after", "Label")
MOTION = "This object's motion: takes its points from the earlier visit's coordinates to the later one's."


def changes_page(
    before: Scene, after: Scene, found: Changes, names: Sequence[str] = ("before", "after"), synthetic: bool = False
) -> str:
    """One offline HTML page that shows `found = changes(before, after)`."""
    layers = make_layers([before, after], names, [ORANGE, BLUE])
    moved = _moved(layers, found)
    unchanged = [pair_row(layers, *pair, colour=GREY) for pair in found.unchanged]
    tables = [
        moved,
        object_table("Added", "Where the earlier visit looked and saw nothing.", layers, REF, found.added, GREEN),
        object_table("Removed", "Where the later visit looked and saw nothing.", layers, SRC, found.removed, RED),
        object_table("Not seen again", "Where the later visit did not look.", layers, SRC, found.unseen, SAND),
        object_table("Newly seen", "Where the earlier visit did not look.", layers, REF, found.newly_seen, SLATE),
        Table("Unchanged", PAIR_COLUMNS, unchanged, text_columns=(1, 3)),
    ]
    T_after_from_before = found.alignment.T_ref_from_src
    together = aligned(layers, T_after_from_before)
    views = before_views(layers, together, moved, pane="Visits", colours_objects=together is not None)
    if together is not None:
        caption = "Both visits in one frame; arrows show moves"
        views.append(View("Changes", "Aligned", caption, together, colours_objects=True, lines=moved, arrows=True))
    pose = pose_facts(T_after_from_before, layers[SRC])
    return viewer_page("changes.html", layers, views, tables, found=found, pose=pose, synthetic=synthetic)


def _moved(layers: Sequence[Layer], found: Changes) -> Table:
    rows = []
    for move in found.moved:
        figures = f"{move.distance_m:.2f}", "" if move.angle_deg is None else f"{move.angle_deg:.0f}"
        detail = Detail(MOTION, pose_text(move.T_after_from_before))
        rows.append(pair_row(layers, move.before_id, move.after_id, *figures, colour=VIOLET, detail=detail))
    return Table("Moved", (*PAIR_COLUMNS, "Distance (m)", "Turn (°)"), rows, text_columns=(1, 3))
