"""Puts furniture into a floor plan, so that nothing collides and everything rests on something."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from sgalign.geometry.rigid import inverse, make_pose, moved
from sgalign.synthetic.catalogue import KINDS, Furniture, draw_contents, draw_model
from sgalign.synthetic.plans import OPENING_M, Plan, rectangle

FLOOR_ID = 1  # the walls follow it, then the furniture
ATTEMPTS = 15  # an object that finds no place in this many tries is left out
WALL_GAP_M = (0.01, 0.06)
WALKWAY_M = 0.45  # kept clear around free-standing furniture
ASKEW_RAD = 0.25  # how far chairs and clutter turn from square
THINGS_PER_M2 = 3.0  # on tables and other surfaces
MOST_THINGS = 4
TOUCH_M = 0.005  # boxes that overlap by less than this only touch


@dataclass(frozen=True, eq=False)
class Item:
    model: Furniture
    T_room_from_item: np.ndarray
    support: int
    """The id of the floor, wall or furniture that carries it."""

    @cached_property
    def footprint(self) -> np.ndarray:
        """(4, 2) corners on the plan."""
        return rectangle(self.model.size_m[:2]) @ self.T_room_from_item[:2, :2].T + self.T_room_from_item[:2, 3]

    @cached_property
    def bounds(self) -> tuple[list[float], list[float]]:
        """The low and high corners of the upright box around it."""
        base = self.T_room_from_item[2, 3]
        return [*self.footprint.min(axis=0), base], [*self.footprint.max(axis=0), base + self.model.size_m[2]]

    def collides(self, other: Item) -> bool:
        for low, high in (self.bounds[0], other.bounds[1]), (other.bounds[0], self.bounds[1]):
            if any(start > end - TOUCH_M for start, end in zip(low, high, strict=True)):
                return False
        axes = np.hstack([self.T_room_from_item[:2, :2], other.T_room_from_item[:2, :2]])
        mine, theirs = self.footprint @ axes, other.footprint @ axes
        return bool(((mine.min(axis=0) < theirs.max(axis=0)) & (theirs.min(axis=0) < mine.max(axis=0))).all())


Proposal = Callable[[], Item]


def upright_pose(x: float, y: float, z: float, yaw_rad: float) -> np.ndarray:
    cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
    return make_pose(np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]), np.array([x, y, z]))


class Furnishing:
    """A room being furnished or rearranged. `items` is keyed by instance id, and no id is ever used twice."""

    def __init__(self, plan: Plan, rng: np.random.Generator) -> None:
        self.plan, self.rng = plan, rng
        self.items: dict[int, Item] = {}
        self._next_id = FLOOR_ID + len(plan.outline) + 1

    def furnish(self, room_kind: str) -> None:
        seats: dict[str, Furniture] = {}
        for model in draw_contents(room_kind, self.rng):
            placed = self.add(model)
            if placed is not None and (seating := KINDS[model.label].seats):
                label, most = seating
                seat = seats.setdefault(label, draw_model(label, self.rng))
                for _ in range(self.rng.integers((most + 1) // 2, most + 1)):
                    self._insert(partial(self._drawn_up, seat, self.items[placed]))
        for holder, item in list(self.items.items()):
            if labels := KINDS[item.model.label].holds:
                count = 1 + self.rng.poisson(THINGS_PER_M2 * item.model.size_m[:2].prod())
                for label in self.rng.permutation(labels)[: min(count, MOST_THINGS)].tolist():
                    self._insert(partial(self._on_top, draw_model(label, self.rng), holder))

    def add(self, model: Furniture) -> int | None:
        """Place a model where its kind belongs. Gives its id, or None if there is no room."""
        by_wall = KINDS[model.label].place in ("against wall", "on wall")
        return self._insert(partial(self._by_wall if by_wall else self._free, model))

    def carried_by(self, node: int) -> list[int]:
        return [other for other, item in self.items.items() if item.support == node]

    def remove(self, node: int) -> None:
        for gone in (node, *self.carried_by(node)):
            del self.items[gone]

    def move(self, node: int, least_m: float) -> None:
        """Take an object elsewhere, with whatever rests on it. It stays put if there is no room."""
        old = self.items[node]
        on_floor = old.support == FLOOR_ID
        for _ in range(ATTEMPTS):
            new = self._free(old.model) if on_floor else self._on_top(old.model, old.support)
            if np.linalg.norm((new.T_room_from_item - old.T_room_from_item)[:3, 3]) > least_m and self._fits(new, node):
                motion = new.T_room_from_item @ inverse(old.T_room_from_item)
                for each in (node, *self.carried_by(node)):
                    item = self.items[each]
                    self.items[each] = replace(item, T_room_from_item=motion @ item.T_room_from_item)
                return

    def _insert(self, propose: Proposal) -> int | None:
        for _ in range(ATTEMPTS):
            item = propose()
            if self._fits(item):
                self.items[self._next_id] = item
                self._next_id += 1
                return self._next_id - 1
        return None

    def _fits(self, item: Item, ignored: int | None = None) -> bool:
        if any(item.collides(other) for node, other in self.items.items() if node not in (item.support, ignored)):
            return False
        if item.bounds[1][2] > self.plan.height_m or not self.plan.contains(item.footprint).all():
            return False
        corners = np.pad(self.plan.outline, ((0, 0), (0, 1)))
        local = moved(inverse(item.T_room_from_item), corners)[:, :2]
        if (np.abs(local) < item.model.size_m[:2] / 2).all(axis=1).any():
            return False
        doorways = (self.plan.outline + self.plan.walls / 2)[list(self.plan.openings)]
        reach_m = (OPENING_M + item.model.size_m[0]) / 2
        return bool((np.linalg.norm(doorways - item.T_room_from_item[:2, 3], axis=1) > reach_m).all())

    def _by_wall(self, model: Furniture) -> Item:
        kind, lengths_m = KINDS[model.label], self.plan.lengths_m
        wall = int(np.searchsorted(lengths_m.cumsum(), self.rng.uniform(0, lengths_m.sum())))
        along = self.plan.walls[wall] / lengths_m[wall]
        width_m, depth_m, _ = model.size_m
        hangs = kind.place == "on wall"
        gap_m = TOUCH_M if hangs else self.rng.uniform(*WALL_GAP_M)
        offset_m = width_m / 2 + self.rng.random() * (lengths_m[wall] - width_m)
        x, y = self.plan.outline[wall] + along * offset_m + np.array([-along[1], along[0]]) * (depth_m / 2 + gap_m)
        T = upright_pose(x, y, self.rng.uniform(*kind.above_floor_m), math.atan2(along[1], along[0]))
        return Item(model, T, FLOOR_ID + 1 + wall if hangs else FLOOR_ID)

    def _free(self, model: Furniture) -> Item:
        margin_m = WALKWAY_M + model.size_m[:2].max() / 2
        x, y = self.rng.uniform(self.plan.outline.min(axis=0) + margin_m, self.plan.outline.max(axis=0) - margin_m)
        yaw_rad = self.rng.integers(4) * np.pi / 2 + self.rng.normal(0, 2 * ASKEW_RAD) * KINDS[model.label].movable
        return Item(model, upright_pose(x, y, 0, yaw_rad), FLOOR_ID)

    def _drawn_up(self, seat: Furniture, table: Item) -> Item:
        side = self.rng.integers(4)  # quarter turns from the table's back
        across_m, out_m = table.model.size_m[:2][:: -1 if side % 2 else 1] / 2
        x, y = self.rng.uniform(-0.7, 0.7) * across_m, -out_m - seat.size_m[1] * self.rng.uniform(0.6, 0.9)
        T_side_from_seat = upright_pose(x, y, 0, self.rng.normal(0, ASKEW_RAD))
        return Item(seat, table.T_room_from_item @ upright_pose(0, 0, 0, side * np.pi / 2) @ T_side_from_seat, FLOOR_ID)

    def _on_top(self, model: Furniture, holder: int) -> Item:
        base = self.items[holder]
        surface = KINDS[base.model.label].surface
        usable_m = base.model.size_m[:2] * (0.9 if surface == 1 else 0.7)  # a sofa's arms and back take the rest
        x, y = np.maximum(usable_m - model.size_m[:2], 0) * self.rng.uniform(-0.5, 0.5, 2)
        T_base_from_thing = upright_pose(x, y, surface * base.model.size_m[2], self.rng.normal(0, ASKEW_RAD))
        return Item(model, base.T_room_from_item @ T_base_from_thing, holder)
