"""`changes`, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from sgalign.aligner.score import Model, shipped_model, sigmoid
from sgalign.errors import InputError
from sgalign.geometry.rigid import angle_deg, moved
from sgalign.methods import align
from sgalign.result import Alignment, json_id
from sgalign.scene import Scene
from sgalign.settings import Settings
from sgalign.tasks.changes.candidates import Candidates, Comparison, matched, one_to_one
from sgalign.tasks.changes.centres import Habits, compare_centres
from sgalign.tasks.changes.surfaces import compare_surfaces
from sgalign.tasks.scenes import checked_scene

LIKELY, POSSIBLE = 0.6, 0.25  # a change is listed from the first confidence up, and is unsure from the second


@dataclass(frozen=True, eq=False, repr=False)
class Change:
    kind: str
    """One of "moved", "removed" and "added"."""
    before_id: int | None
    after_id: int | None
    confidence: float
    """The probability that it happened."""

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({self.kind} {self.before_id} -> {self.after_id}, confidence={self.confidence:.2f})"
        )

    def to_json(self) -> dict[str, Any]:
        ids = {"before_id": self.before_id, "after_id": self.after_id}
        named = {name: None if node is None else json_id(node) for name, node in ids.items()}
        return {"kind": self.kind, **named, "confidence": self.confidence}


@dataclass(frozen=True, eq=False, repr=False)
class Move(Change):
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

    def to_json(self) -> dict[str, Any]:
        poses = {"motion": self.motion.tolist(), "T_after_from_before": self.T_after_from_before.tolist()}
        return super().to_json() | {"distance_m": self.distance_m, "angle_deg": self.angle_deg, **poses}


@dataclass(frozen=True, eq=False, repr=False)
class Changes:
    """Given a pose, every object of both scans is in one of the lists. Without one, all are empty."""

    alignment: Alignment
    """Its source is `before`, and its reference `after`."""
    likely: tuple[Change, ...] = ()
    """What `moved`, `removed` and `added` list, each with its confidence."""
    unsure: tuple[Change, ...] = ()
    """Changes that may have happened."""
    unseen: tuple[int, ...] = ()
    """Ids in `before`, of objects that may well still be there."""
    newly_seen: tuple[int, ...] = ()
    """Ids in `after`, of objects that may well have been there all along."""
    unchanged: tuple[tuple[int, int], ...] = ()
    """(id in `before`, id in `after`). An object that one scan split is in several pairs."""

    def __repr__(self) -> str:
        counts = (f"{len(getattr(self, name))} {name}" for name in ("moved", "removed", "added", "unsure"))
        return "Changes(no pose)" if self.alignment.T_ref_from_src is None else f"Changes({', '.join(counts)})"

    @property
    def moved(self) -> tuple[Move, ...]:
        return tuple(change for change in self.likely if isinstance(change, Move))

    @property
    def removed(self) -> tuple[int, ...]:
        """Ids in `before`, of objects whose place `after` saw without them."""
        return tuple(c.before_id for c in self.likely if c.before_id is not None and c.after_id is None)

    @property
    def added(self) -> tuple[int, ...]:
        """Ids in `after`, of objects in a place that `before` saw without them."""
        return tuple(c.after_id for c in self.likely if c.after_id is not None and c.before_id is None)

    def to_json(self) -> dict[str, Any]:
        """What `sgalign changes --json` prints."""
        found = self.alignment
        lists = {"added": self.added, "removed": self.removed, "unseen": self.unseen, "newly_seen": self.newly_seen}
        matrices = {"T_after_from_before": found.T_ref_from_src, "information": found.information}
        return {
            **{name: [change.to_json() for change in getattr(self, name)] for name in ("moved", "likely", "unsure")},
            **{name: [json_id(node) for node in nodes] for name, nodes in lists.items()},
            "unchanged": [{"before_id": json_id(old), "after_id": json_id(new)} for old, new in self.unchanged],
            **{name: None if matrix is None else matrix.tolist() for name, matrix in matrices.items()},
            "confidence": found.confidence,
            "reason": found.reason,
        }


def changes(
    before: Scene, after: Scene, *, settings: Settings | None = None, alignment: Alignment | None = None
) -> Changes:
    """Align two scans, unless `alignment` already takes `before` onto `after`, and compare their objects."""
    settings = settings or Settings()
    for name, scene in (("before", before), ("after", after)):
        if not checked_scene(scene, name).ids:
            raise InputError(f"{name} has no objects to compare; give a scan with instance ids, or a list of objects")
    if alignment is None:
        alignment = align(before, after, settings=settings)
    elif (set(alignment.src_ids), set(alignment.ref_ids)) != (set(before.ids), set(after.ids)):
        raise InputError("the alignment is of other scenes; make it with align(before, after), in that order")
    if alignment.T_ref_from_src is None:
        return Changes(alignment)
    found = measure(before, after, alignment, settings)
    return decide(before, after, alignment, found, lambda name: shipped_model(name, "sgalign.tasks.changes"))


def measure(
    before: Scene, after: Scene, alignment: Alignment, settings: Settings, habits: Habits | None = None
) -> Comparison:
    T, matches = np.asarray(alignment.T_ref_from_src), matched(before, after, alignment)
    if before.has_points and after.has_points:
        return compare_surfaces(before, after, T, matches, settings)
    return compare_centres(before.transformed(T), after, matches, settings, habits)


def decide(
    before: Scene, after: Scene, alignment: Alignment, found: Comparison, model_named: Callable[[str], Model]
) -> Changes:
    """Each object goes to its likeliest change. `model_named` gives the models "centre_move", "surface_gone"..."""

    def chances(candidates: Candidates, change: str) -> np.ndarray:
        model = model_named(f"{found.medium}_{change}")
        return np.minimum(sigmoid(model.log_odds(candidates.measurements)), model.ceiling)

    T, moving = np.asarray(alignment.T_ref_from_src), chances(found.moves, "move")
    possible = np.flatnonzero(moving >= POSSIBLE)
    weighed: list[Change] = []
    for index in possible[one_to_one(found.moves.rows[possible], moving[possible])]:
        (old, new), motion = found.moves.rows[index], found.motions[index]
        centre = moved(T, before.centres[old])
        distance_m = float(np.linalg.norm(moved(motion, centre) - centre))
        turn_deg = angle_deg(motion) if found.medium == "surface" else None
        ids = before.ids[old], after.ids[new]
        weighed.append(Move("moved", *ids, float(moving[index]), motion @ T, motion, distance_m, turn_deg))

    taken_before, taken_after = {change.before_id for change in weighed}, {change.after_id for change in weighed}
    for row, chance in zip(found.removals.rows, chances(found.removals, "gone").tolist(), strict=True):
        if chance >= POSSIBLE and before.ids[row] not in taken_before:
            weighed.append(Change("removed", before.ids[row], None, chance))
    for row, chance in zip(found.additions.rows, chances(found.additions, "gone").tolist(), strict=True):
        if chance >= POSSIBLE and after.ids[row] not in taken_after:
            weighed.append(Change("added", None, after.ids[row], chance))

    in_place = [(before.ids[old], after.ids[new]) for old, new in sorted(set(map(tuple, found.in_place.tolist())))]
    unchanged = tuple((old, new) for old, new in in_place if old not in taken_before and new not in taken_after)
    settled = [*unchanged, *((change.before_id, change.after_id) for change in weighed)]
    settled_before, settled_after = {old for old, _ in settled}, {new for _, new in settled}
    return Changes(
        alignment,
        likely=tuple(change for change in weighed if change.confidence >= LIKELY),
        unsure=tuple(change for change in weighed if change.confidence < LIKELY),
        unseen=tuple(node for node in before.ids if node not in settled_before),
        newly_seen=tuple(node for node in after.ids if node not in settled_after),
        unchanged=unchanged,
    )
