"""Places built from boxes, ellipsoids and cylinders, and the rays that a sensor casts at them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

from sgalign.geometry.compiled import helper, lean_kernel
from sgalign.geometry.rigid import make_pose, moved, rotations_by
from sgalign.geometry.vectors import Vector, dot, place, row, turn
from sgalign.scene import Scene


class Form(IntEnum):
    BOX = 0
    ELLIPSOID = 1
    CYLINDER = 2


@dataclass(frozen=True, eq=False)
class Solid:
    form: Form
    T_place_from_unit: np.ndarray
    """Stretches and places the form, which spans -1 to 1 along each axis."""
    node: int
    free_path_m: float = 0.0
    """How far a ray typically gets into it: 0 for a hard surface, more for foliage."""


@dataclass(eq=False)
class Place:
    """With z up. Solids of one node make one object."""

    solids: list[Solid] = field(default_factory=list)
    labels: dict[int, str] = field(default_factory=dict)
    walk: np.ndarray = field(default_factory=lambda: np.zeros((1, 3)))
    """Positions, in order, at which a sensor can stand."""

    def add(
        self,
        label: str | None,
        form: Form,
        centre: ArrayLike,
        size: ArrayLike,
        turn_rad: ArrayLike = (0, 0, 0),
        free_path_m: float = 0.0,
    ) -> None:
        """A new object, or with no label one more part of the last. The turn is a rotation vector."""
        if label is not None:
            self.labels[len(self.labels) + 1] = label
        axes = rotations_by(np.array([turn_rad], float))[0] * np.asarray(size, float) / 2
        self.solids.append(Solid(form, make_pose(axes, np.asarray(centre, float)), len(self.labels), free_path_m))

    def include(self, other: Place, T_place_from_other: np.ndarray) -> None:
        first = len(self.labels)
        self.labels |= {first + node: label for node, label in other.labels.items()}
        for solid in other.solids:
            T = T_place_from_other @ solid.T_place_from_unit
            self.solids.append(Solid(solid.form, T, first + solid.node, solid.free_path_m))

    def scan(self, stops: ArrayLike, rays: ArrayLike, range_m: float, rng: np.random.Generator) -> Scene:
        """What the unit vectors `rays`, (n, 3) or (stops, n, 3), hit from each stop. There is no noise."""
        frames = np.array([solid.T_place_from_unit for solid in self.solids])
        units, radii = np.linalg.inv(frames), np.linalg.norm(frames[:, :3, :3], axis=(1, 2))
        forms, nodes, paths = (
            np.array([getattr(s, name) for s in self.solids]) for name in ("form", "node", "free_path_m")
        )
        stops = np.atleast_2d(np.asarray(stops, float))
        points, ids = [], []
        for stop, own in zip(stops, np.broadcast_to(np.asarray(rays), (len(stops), *np.shape(rays)[-2:])), strict=True):
            ranges, hits, luck = (
                np.full(len(own), float(range_m)),
                np.zeros(len(own), np.int64),
                rng.exponential(size=1021),
            )
            towards = frames[:, :3, 3] - stop
            distances = np.linalg.norm(towards, axis=1)
            for k in np.flatnonzero(distances < range_m + radii):
                cone = math.sqrt(distances[k] ** 2 - radii[k] ** 2) if distances[k] > radii[k] else -math.inf
                _cast(
                    tuple(stop),
                    np.ascontiguousarray(own),
                    tuple(towards[k]),
                    cone,
                    units[k],
                    forms[k],
                    nodes[k],
                    paths[k],
                    luck,
                    ranges,
                    hits,
                )
            points.append(stop + own[hits > 0] * ranges[hits > 0, None])
            ids.append(hits[hits > 0])
        return Scene.from_points(np.concatenate(points), np.concatenate(ids), self.labels)

    def model(self, count: int, rng: np.random.Generator) -> Scene:
        """Points on every face, hidden ones too, as sampled from a CAD model."""
        halves = np.array([np.linalg.norm(solid.T_place_from_unit[:3, :3], axis=0) for solid in self.solids])
        faces = halves.prod(axis=1, keepdims=True) / halves
        points, ids = [], []
        for solid, areas in zip(self.solids, faces, strict=True):
            n = math.ceil(count * areas.sum() / faces.sum())
            unit = rng.uniform(-1, 1, (n, 3))
            unit[np.arange(n), rng.choice(3, n, p=areas / areas.sum())] = rng.choice([-1, 1], n)
            if solid.form == Form.ELLIPSOID:
                unit /= np.linalg.norm(unit, axis=1, keepdims=True)
            elif solid.form == Form.CYLINDER:
                unit[:, :2] *= (np.abs(unit[:, :2]).max(axis=1) / np.linalg.norm(unit[:, :2], axis=1))[:, None]
            points.append(moved(solid.T_place_from_unit, unit))
            ids.append(np.full(n, solid.node))
        return Scene.from_points(np.concatenate(points), np.concatenate(ids), self.labels)


@helper
def _through_slab(start: float, step: float) -> tuple[float, float]:
    first, second = (-1 - start) / step, (1 - start) / step
    return min(first, second), max(first, second)


@helper
def _through_ball(start: Vector, step: Vector) -> tuple[float, float]:
    middle = -dot(start, step) / dot(step, step)
    squared = middle * middle + (1 - dot(start, start)) / dot(step, step)
    return (middle - math.sqrt(squared), middle + math.sqrt(squared)) if squared > 0 else (math.inf, 0.0)


@helper
def _through(form: int, start: Vector, step: Vector) -> tuple[float, float]:
    """The ranges at which a ray enters and leaves a unit form."""
    if form == Form.ELLIPSOID:
        return _through_ball(start, step)
    low, high = _through_slab(start[2], step[2])
    if form == Form.CYLINDER:
        enter, leave = _through_ball((start[0], start[1], 0.0), (step[0], step[1], 0.0))
        return max(low, enter), min(high, leave)
    x, y = _through_slab(start[0], step[0]), _through_slab(start[1], step[1])
    return max(low, x[0], y[0]), min(high, x[1], y[1])


@lean_kernel
def _cast(
    stop: Vector,
    rays: np.ndarray,
    towards: Vector,
    cone: float,
    T_unit_from_place: np.ndarray,
    form: int,
    node: int,
    free_path_m: float,
    luck: np.ndarray,
    ranges: np.ndarray,
    hits: np.ndarray,
) -> None:
    """Shorten the rays that hit one solid. Only those in the cone around its bounding sphere can."""
    start = place(T_unit_from_place, stop)
    for i in range(len(rays)):
        if dot(row(rays, i), towards) > cone:
            enter, leave = _through(form, start, turn(T_unit_from_place, row(rays, i)))
            hit = enter + free_path_m * luck[(i + 37 * node) % len(luck)]
            if enter > 0 and hit < min(leave, ranges[i]):
                ranges[i], hits[i] = hit, node
