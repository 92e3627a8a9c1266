"""The page for what changed between two scans."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from sgalign.geometry.rigid import moved
from sgalign.io.writers import pose_text
from sgalign.report.colours import BLUE, GREEN, GREY, ORANGE, PINK, RED, SAND, SLATE, VIOLET
from sgalign.report.layers import Layer, make_layers
from sgalign.report.pair import REF, SRC, aligned, before_views, hypothesis_views, pair_row, pose_facts
from sgalign.report.tables import Detail, Listing, TableRow, listing, object_listing
from sgalign.report.viewer import PaneView, viewer_page
from sgalign.scene import Scene
from sgalign.tasks import Change, Changes, Move

ID_COLUMNS = ("Id before", "Id after")
MOVE_COLUMNS = ("Distance (m)", "Turn (°)")
MOTION = "This object's motion: takes its points from the earlier scan's coordinates to the later one's."
VISIBLE_TURN_DEG = 10  # a smaller turn would be an arrowhead without an arc


def changes_page(
    before: Scene, after: Scene, found: Changes, names: Sequence[str] = ("before", "after"), synthetic: bool = False
) -> str:
    """One offline HTML page that shows `found = changes(before, after)`."""
    layers = make_layers([before, after], names, [ORANGE, BLUE])
    note = "Orange is the old place, and blue the new."
    moves = replace(_changes("Moved", note, layers, found.moved, VIOLET), paints="scene")
    added, removed = ([change for change in found.likely if change.kind == kind] for kind in ("added", "removed"))
    changed = [
        moves,
        _changes("Added", "Where the earlier scan looked and saw nothing.", layers, added, GREEN),
        _changes("Removed", "Where the later scan looked and saw nothing.", layers, removed, RED),
        _changes("Unsure", "These may have happened: look again.", layers, found.unsure, PINK, with_kind=True),
    ]
    tables = [
        *changed,
        object_listing("Not seen again", "These may well still be there.", layers, SRC, found.unseen, SAND),
        object_listing("Newly seen", "These may well have been there before.", layers, REF, found.newly_seen, SLATE),
        listing("Unchanged", ("Object", *ID_COLUMNS), found.unchanged, lambda ids: pair_row(layers, *ids, colour=GREY)),
    ]
    T_after_from_before = found.alignment.T_ref_from_src
    together = aligned(layers, T_after_from_before)
    views = before_views(layers, together, moves, pane="Scans", colours_objects=together is not None)
    if together is None:
        views += hypothesis_views(layers, found.alignment)
    else:
        caption = "Both scans in one frame. Arrows show moves, from orange to blue; arcs show turns"
        view = PaneView("Changes", "Aligned", caption, together, colours_objects=True, lines=moves, arrows=True)
        views.append(replace(view, featured=changed))
    pose = pose_facts(T_after_from_before, layers)
    return viewer_page("changes.html", layers, views, tables, found=found, pose=pose, synthetic=synthetic)


def _changes(
    title: str, note: str, layers: Sequence[Layer], changes: Sequence[Change], colour: str, with_kind: bool = False
) -> Listing:
    has_moves = any(isinstance(change, Move) for change in changes)

    def row_of(change: Change) -> TableRow:
        ids, figures = (change.before_id, change.after_id), [*[change.kind] * with_kind, f"{change.confidence:.2f}"]
        if not isinstance(change, Move):
            return pair_row(layers, *ids, *figures, *["", ""] * has_moves, colour=colour)
        turn = "" if change.angle_deg is None else f"{change.angle_deg:.0f}"
        row = pair_row(layers, *ids, *figures, layers[REF].metres(change.distance_m), turn, colour=colour)
        return replace(row, detail=Detail(MOTION, pose_text(change.T_after_from_before)), motion=_arrow(layers, change))

    columns = ("Object", *["Change"] * with_kind, "Confidence", *MOVE_COLUMNS * has_moves, *ID_COLUMNS)
    surest_first = sorted(changes, key=lambda change: -change.confidence)
    return listing(title, columns, surest_first, row_of, note=note, text_columns=range(1 + with_kind))


def _arrow(layers: Sequence[Layer], move: Move) -> dict[str, Any]:
    """Where the reported motion takes the old centre. The new centre will not do: each scan sees other parts."""
    before, after = layers
    end = moved(move.T_after_from_before, before.scene.centres[before.scene.index[move.before_id]])
    start = moved(np.linalg.inv(move.motion), end)
    arrow = {"path": (np.array([start, end]) - after.origin).tolist(), "text": f"{after.metres(move.distance_m)} m"}
    if (move.angle_deg or 0) < VISIBLE_TURN_DEG:
        return arrow
    turn = Rotation.from_matrix(move.motion[:3, :3]).as_rotvec()
    spoke = np.cross(turn, np.eye(3)[np.abs(turn).argmin()])
    circle = [side / np.linalg.norm(side) for side in (spoke, np.cross(turn, spoke))]
    text = f"{arrow['text']}, {move.angle_deg:.0f}°"
    return arrow | {"circle": np.array(circle).tolist(), "turn": np.linalg.norm(turn), "text": text}
