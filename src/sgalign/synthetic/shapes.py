"""The shapes of furniture, as triangles wound so that their normals point outwards.

Each builder makes a shape of unit width, depth and height that stands on z = 0, centred in x and y, with its back
towards -y. The catalogue stretches it to size.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

Span = tuple[float, float]
FULL: Span = (-0.5, 0.5)
LATHE_SIDES = 12  # round to within a sensor's noise at the size of a lamp or a bin

_CUBE = np.array([[x, y, z] for x in (0, 1) for y in (0, 1) for z in (0, 1)], float)
_CUBE_FACES = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [1, 5, 7, 3]])  # no underside


@dataclass(frozen=True)
class Shape:
    triangles: np.ndarray
    """(n, 3, 3)"""
    solids: np.ndarray = field(default_factory=lambda: np.empty((0, 2, 3)))
    """(k, 2, 3) low and high corners of the boxes that hide whatever they touch."""

    def __add__(self, other: Shape) -> Shape:
        return Shape(np.concatenate([self.triangles, other.triangles]), np.concatenate([self.solids, other.solids]))

    def stretched(self, size_m: np.ndarray) -> Shape:
        return Shape(self.triangles * size_m, self.solids * size_m)


def split_quads(quads: np.ndarray) -> np.ndarray:
    """Two triangles for each of (n, 4, 3) quadrilaterals."""
    return quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3, 3)


def box(x: Span, y: Span, z: Span, solid: bool = False) -> Shape:
    corners = np.array([x, y, z]).T
    triangles = split_quads((corners[0] + _CUBE * (corners[1] - corners[0]))[_CUBE_FACES])
    return Shape(triangles, corners[None]) if solid else Shape(triangles)


def lathe(profile: Sequence[Span]) -> Shape:
    """A surface of revolution through (radius, height) pairs, listed from the bottom outside."""
    angles = np.linspace(0, 2 * np.pi, LATHE_SIDES + 1)
    radius, height = np.array(profile).T[:, :, None]
    rings = np.stack(np.broadcast_arrays(radius * np.cos(angles), radius * np.sin(angles), height), axis=-1)
    quads = np.stack([rings[:-1, :-1], rings[:-1, 1:], rings[1:, 1:], rings[1:, :-1]], axis=2)
    return Shape(split_quads(quads.reshape(-1, 4, 3)))


def _on_legs(top: Shape, height: float, thickness: float) -> Shape:
    ends = ((-0.5, thickness - 0.5), (0.5 - thickness, 0.5))
    return sum((box(x, y, (0, height)) for x in ends for y in ends), top)


def block(rng: np.random.Generator) -> Shape:
    return box(FULL, FULL, (0, 1), solid=True)


def cabinet(rng: np.random.Generator) -> Shape:
    plinth, overhang = rng.uniform(0.04, 0.12, 2)
    body = box((-0.49, 0.49), (-0.5, 0.5 - overhang), (plinth, 0.96), solid=True)
    return body + box((-0.47, 0.47), (-0.5, 0.3), (0, plinth), solid=True) + box(FULL, FULL, (0.96, 1))


def table(rng: np.random.Generator) -> Shape:
    return _on_legs(box(FULL, FULL, (0.94, 1)), 0.94, rng.uniform(0.04, 0.08))


def round_table(rng: np.random.Generator) -> Shape:
    foot = rng.uniform(0.2, 0.35)
    return lathe([(foot, 0), (0.05, 0.06), (0.05, 0.94), (0.5, 0.95), (0.5, 1), (0, 1)])


def desk(rng: np.random.Generator) -> Shape:
    drawers = box((-0.5, rng.uniform(-0.25, -0.1)), (-0.5, 0.45), (0, 0.95), solid=True)
    return box(FULL, FULL, (0.95, 1)) + drawers + box((0.47, 0.5), FULL, (0, 0.95))


def chair(rng: np.random.Generator) -> Shape:
    seat = rng.uniform(0.47, 0.54)
    back = box(FULL, (-0.5, -0.4), (seat + rng.uniform(0, 0.2), 1))
    return _on_legs(box(FULL, FULL, (seat - 0.06, seat)) + back, seat, 0.08)


def office_chair(rng: np.random.Generator) -> Shape:
    seat = rng.uniform(0.42, 0.5)
    stand = lathe([(0.45, 0.03), (0.05, 0.1), (0.05, seat)])
    return stand + box((-0.42, 0.42), (-0.4, 0.45), (seat - 0.07, seat)) + box((-0.38, 0.38), (-0.5, -0.38), (0.55, 1))


def sofa(rng: np.random.Generator) -> Shape:
    arm, back, arm_height = rng.uniform(0.34, 0.42), rng.uniform(-0.3, -0.2), rng.uniform(0.65, 0.8)
    seat = box((-arm, arm), (back, 0.5), (0, 0.5), solid=True) + box((-arm, arm), (-0.5, back), (0, 1), solid=True)
    return sum((box(x, FULL, (0, arm_height), solid=True) for x in ((-0.5, -arm), (arm, 0.5))), seat)


def bed(rng: np.random.Generator) -> Shape:
    top = rng.uniform(0.45, 0.6)
    frame = box(FULL, (-0.46, 0.5), (0, top), solid=True) + box(FULL, (-0.5, -0.46), (0, 1), solid=True)
    return frame + box((-0.4, rng.uniform(0, 0.4)), (-0.44, -0.24), (top, top + 0.13), solid=True)


def shelf(rng: np.random.Generator) -> Shape:
    shape = box(FULL, (-0.5, -0.42), (0, 1), solid=True)
    shape += box((-0.5, -0.47), FULL, (0, 1)) + box((0.47, 0.5), FULL, (0, 1))
    levels = np.linspace(0.03, 1, rng.integers(4, 7))
    for level in levels:
        shape += box(FULL, FULL, (level - 0.02, level))
    for level in levels[:-1]:
        left = rng.uniform(-0.47, 0.1)
        shape += box((left, left + rng.uniform(0.15, 0.37)), (-0.4, 0.3), (level, level + 0.13), solid=True)
    return shape


def screen(rng: np.random.Generator) -> Shape:
    neck = rng.uniform(0.1, 0.25)
    stand = box((-0.2, 0.2), FULL, (0, 0.03)) + box((-0.04, 0.04), (-0.2, 0), (0, neck))
    return stand + box(FULL, (-0.1, 0.1), (neck, 1))


def lamp(rng: np.random.Generator) -> Shape:
    shade = rng.uniform(0.6, 0.8)
    return lathe([(0.35, 0), (0.05, 0.03), (0.05, shade), (0.5, shade), (rng.uniform(0.2, 0.45), 1)])


def plant(rng: np.random.Generator) -> Shape:
    crown = [(rng.uniform(0.25, 0.5), height) for height in (0.5, 0.65, 0.8)]
    return lathe([(0.2, 0), (0.28, 0.3), (0.04, 0.3), (0.04, 0.4), *crown, (0, 1)])


def vase(rng: np.random.Generator) -> Shape:
    return lathe([(0.3, 0), (0.5, rng.uniform(0.25, 0.55)), (rng.uniform(0.12, 0.3), 0.8), (0.2, 1)])


def tub(rng: np.random.Generator) -> Shape:
    return lathe([(rng.uniform(0.35, 0.5), 0), (0.5, 1), (0.43, 1), (0.35, 0.4), (0, 0.35)])


def cushion(rng: np.random.Generator) -> Shape:
    return lathe([(0.42, 0), (0.5, 0.4), (rng.uniform(0.25, 0.4), 0.9), (0, 1)])


def toilet(rng: np.random.Generator) -> Shape:
    bowl = lathe([(0.25, 0), (0.3, 0.25), (0.48, 0.5), (0, 0.52)])
    return bowl + box(FULL, (-0.5, rng.uniform(-0.28, -0.2)), (0, 1), solid=True)


def curtain(rng: np.random.Generator) -> Shape:
    x = np.linspace(-0.5, 0.5, rng.integers(9, 15))
    y = np.where(np.arange(len(x)) % 2, 0.5, -0.2) * rng.uniform(0.6, 1, len(x))
    low, high = (np.column_stack([x, y, np.full(len(x), z)]) for z in (0, 1))
    folds = split_quads(np.stack([low[1:], low[:-1], high[:-1], high[1:]], axis=1))
    return Shape(folds, np.array([[[-0.5, -0.5, 0], [0.5, -0.25, 1]]]))
