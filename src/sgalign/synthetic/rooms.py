"""Whole rooms, and second visits to them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sgalign.errors import InputError
from sgalign.geometry.rigid import inverse
from sgalign.scene import Scene
from sgalign.synthetic.catalogue import KINDS, ROOM_KINDS, draw_model
from sgalign.synthetic.furnishing import Furnishing
from sgalign.synthetic.plans import Plan, draw_plan
from sgalign.synthetic.scanning import POINTS_PER_M2, scan

Seed = int | np.random.Generator
LEAST_MOVE_M = 0.5  # well past the distance at which anyone would doubt that it moved
NEWCOMERS = ("suitcase", "stool", "ottoman", "box", "bag", "plant", "chair", "basket", "lamp", "trash can")


@dataclass(frozen=True, eq=False)
class Rescan:
    """Two scans of one room, in one frame and with the same ids, but with no point in common."""

    before: Scene
    after: Scene
    moved: Mapping[int, np.ndarray]
    """Per id, the 4x4 that takes the object from its old place to its new one."""
    added: tuple[int, ...]
    removed: tuple[int, ...]


def make_room(seed: Seed, kind: str | None = None, points_per_m2: float = POINTS_PER_M2) -> Scene:
    """A furnished room of one of `ROOM_KINDS`, with z up and the floor at 0."""
    rng = np.random.default_rng(seed)
    return scan(furnished(draw_plan(rng), kind, rng), rng, points_per_m2)


def make_rescan(
    seed: Seed,
    kind: str | None = None,
    points_per_m2: float = POINTS_PER_M2,
    *,
    moved: int = 3,
    added: int = 1,
    removed: int = 1,
    visit: int = 0,
) -> Rescan:
    """The room of `make_room`, and the same room after up to so many changes. Each `visit` changes it differently.

    What rests on a moved or removed object goes with it, and is listed too.
    """
    rng = np.random.default_rng(seed)
    furnishing = furnished(draw_plan(rng), kind, rng)
    before, old = scan(furnishing, rng, points_per_m2), dict(furnishing.items)
    furnishing.rng = rng = rng.spawn(visit + 1)[visit]

    movable = rng.permutation([node for node, item in old.items() if KINDS[item.model.label].movable]).tolist()
    for node in movable[:removed]:
        if node in furnishing.items:
            furnishing.remove(node)
    for node in [node for node in movable if node in furnishing.items][:moved]:
        furnishing.move(node, LEAST_MOVE_M)
    gone = {item.model.label for node, item in old.items() if node not in furnishing.items}
    for label in rng.choice([label for label in NEWCOMERS if label not in gone], added).tolist():
        furnishing.add(draw_model(label, rng))

    after = scan(furnishing, rng, points_per_m2)
    motions = {
        node: item.T_room_from_item @ inverse(old[node].T_room_from_item)
        for node, item in furnishing.items.items()
        if node in before.index and node in after.index and item is not old[node]
    }
    return Rescan(
        before,
        after,
        motions,
        added=tuple(node for node in after.ids if node in furnishing.items and node not in old),
        removed=tuple(node for node in before.ids if node in old and node not in furnishing.items),
    )


def furnished(plan: Plan, kind: str | None, rng: np.random.Generator) -> Furnishing:
    if kind is not None and kind not in ROOM_KINDS:
        raise InputError(f"there is no room of kind {kind!r}; choose from {', '.join(ROOM_KINDS)}")
    furnishing = Furnishing(plan, rng)
    furnishing.furnish(kind or ROOM_KINDS[rng.integers(len(ROOM_KINDS))])
    return furnishing
