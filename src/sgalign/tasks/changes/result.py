"""What moved, came and went between two visits to a place."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from sgalign.errors import InputError
from sgalign.geometry.rigid import angle_deg, moved
from sgalign.methods import align
from sgalign.result import Alignment, json_id
from sgalign.scene import Scene
from sgalign.settings import Settings
from sgalign.tasks.changes.centres import compare_centres
from sgalign.tasks.changes.surfaces import compare_surfaces
from sgalign.tasks.scenes import checked_scene


@dataclass(frozen=True, eq=False)
class Move:
    before_id: int
    after_id: int
    T_after_from_before: np.ndarray
    """Takes this object's points from their coordinates in `before` to their coordinates in `after`."""
    motion: np.ndarray
    """The same less the alignment: from its old place to its new one, both in the frame of `after`."""
    distance_m: float
    """How far its centre went."""
    angle_deg: float | None
    """How far it turned; None without points, where the motion is only a translation."""


@dataclass(frozen=True, eq=False)
class Changes:
    """Given a pose, every object of both visits is in one of the lists. Without one, all are empty."""

    alignment: Alignment
    """Its source is `before`, and its reference `after`."""
    moved: tuple[Move, ...] = ()
    added: tuple[int, ...] = ()
    """Ids in `after`, of objects in a place that `before` saw without them."""
    removed: tuple[int, ...] = ()
    """Ids in `before`, of objects whose place `after` saw without them."""
    unseen: tuple[int, ...] = ()
    """Ids in `before`, of objects that may well still be there."""
    newly_seen: tuple[int, ...] = ()
    """Ids in `after`, of objects that may well have been there all along."""
    unchanged: tuple[tuple[int, int], ...] = ()
    """(id in `before`, id in `after`). An object that one visit split is in several pairs."""

    def to_json(self) -> dict[str, Any]:
        """What `sgalign changes --json` prints."""
        T = self.alignment.T_ref_from_src
        lists = {"added": self.added, "removed": self.removed, "unseen": self.unseen, "newly_seen": self.newly_seen}
        return {
            "moved": [_move_json(move) for move in self.moved],
            **{name: [json_id(node) for node in nodes] for name, nodes in lists.items()},
            "unchanged": [{"before_id": json_id(old), "after_id": json_id(new)} for old, new in self.unchanged],
            "T_after_from_before": None if T is None else T.tolist(),
            "confidence": self.alignment.confidence,
            "reason": self.alignment.reason,
        }


def changes(
    before: Scene, after: Scene, *, settings: Settings | None = None, alignment: Alignment | None = None
) -> Changes:
    """Align two visits, unless `alignment` already takes `before` onto `after`, and compare their objects."""
    settings = settings or Settings()
    for name, scene in (("before", before), ("after", after)):
        if not checked_scene(scene, name).ids:
            raise InputError(f"{name} has no objects to compare; give a scan with instance ids, or a list of objects")
    if alignment is None:
        alignment = align(before, after, settings=settings)
    elif (set(alignment.src_ids), set(alignment.ref_ids)) != (set(before.ids), set(after.ids)):
        raise InputError("the alignment is of other scenes; make it with align(before, after), in that order")
    if (T := alignment.T_ref_from_src) is None:
        return Changes(alignment)

    dense = before.has_points and after.has_points
    placed = before.transformed(T)
    found = (compare_surfaces if dense else compare_centres)(placed, after, alignment, settings)
    moves = []
    for (old, new), motion in sorted(found.moved.items()):
        distance_m = float(np.linalg.norm(moved(motion, placed.centres[old]) - placed.centres[old]))
        turn_deg = angle_deg(motion) if dense else None
        moves.append(Move(before.ids[old], after.ids[new], motion @ T, motion, distance_m, turn_deg))
    pairs = [*found.unchanged, *found.moved]
    settled_before = {old for old, _ in pairs}.union(found.removed)
    settled_after = {new for _, new in pairs}.union(found.added)
    return Changes(
        alignment,
        moved=tuple(moves),
        added=tuple(after.ids[row] for row in sorted(found.added)),
        removed=tuple(before.ids[row] for row in sorted(found.removed)),
        unseen=tuple(node for row, node in enumerate(before.ids) if row not in settled_before),
        newly_seen=tuple(node for row, node in enumerate(after.ids) if row not in settled_after),
        unchanged=tuple((before.ids[old], after.ids[new]) for old, new in sorted(found.unchanged)),
    )


def _move_json(move: Move) -> dict[str, Any]:
    return {
        "before_id": json_id(move.before_id),
        "after_id": json_id(move.after_id),
        "distance_m": move.distance_m,
        "angle_deg": move.angle_deg,
        "motion": move.motion.tolist(),
        "T_after_from_before": move.T_after_from_before.tolist(),
    }
