"""Floor plans: an outline of walls, with openings to the next room."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sgalign.synthetic.shapes import split_quads

SIDE_M = (3.6, 6.4)
HEIGHT_M = (2.35, 2.9)
CUT_SHARE = (0.15, 0.4)  # of a side, for a notched or slanted corner
CORNER_ODDS = {"square": 0.7, "notched": 0.2, "slanted": 0.1}
SKEW_M = 0.12  # old buildings are out of square by about this much
OPENING_M = 2.0  # wide enough that a scan taken near it sees much of the next room


@dataclass(frozen=True, eq=False)
class Plan:
    outline: np.ndarray
    """(n, 2) corners, anticlockwise. Wall i runs from corner i to the next; all are in sight of the origin."""
    height_m: float
    openings: tuple[int, ...] = ()
    """The walls that have a gap in their middle."""

    @cached_property
    def walls(self) -> np.ndarray:
        """(n, 2) from the start of each wall to its end."""
        return np.roll(self.outline, -1, axis=0) - self.outline

    @cached_property
    def lengths_m(self) -> np.ndarray:
        return np.linalg.norm(self.walls, axis=1)

    def contains(self, xy: np.ndarray) -> np.ndarray:
        """Which points lie inside the outline, by the number of walls that a ray along x crosses."""
        x, y = xy.T
        inside = np.zeros(len(xy), bool)
        for (x0, y0), (dx, dy) in zip(self.outline.tolist(), self.walls.tolist(), strict=True):
            if dy != 0:
                inside ^= ((y0 > y) != (y0 + dy > y)) & (x < x0 + (y - y0) * (dx / dy))
        return inside

    def floor_triangles(self) -> np.ndarray:
        fan = np.stack([np.zeros_like(self.outline), self.outline, self.outline + self.walls], axis=1)
        return np.pad(fan, ((0, 0), (0, 0), (0, 1)))

    def wall_triangles(self, wall: int) -> np.ndarray:
        half_gap = OPENING_M / 2 / self.lengths_m[wall]
        spans = [(0, 0.5 - half_gap), (0.5 + half_gap, 1)] if wall in self.openings else [(0, 1)]
        quads = []
        for span in spans:
            start, end = self.outline[wall] + np.outer(span, self.walls[wall])
            quads.append([[*end, 0], [*start, 0], [*start, self.height_m], [*end, self.height_m]])
        return split_quads(np.array(quads))


def rectangle(size_m: np.ndarray) -> np.ndarray:
    """Corners about the origin. The walls face south, east, north and west, in that order."""
    return np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * size_m / 2


def draw_plan(rng: np.random.Generator) -> Plan:
    """A rough rectangle, some of whose corners are notched or slanted."""
    corners = rectangle(rng.uniform(*SIDE_M, 2)) + rng.normal(0, SKEW_M, (4, 2)) * rng.integers(2)
    outline = []
    for index, style in enumerate(rng.choice(list(CORNER_ODDS), 4, p=list(CORNER_ODDS.values()))):
        corner = corners[index]
        back = (corners[index - 1] - corner) * rng.uniform(*CUT_SHARE)
        ahead = (corners[(index + 1) % 4] - corner) * rng.uniform(*CUT_SHARE)
        steps = {"square": [0], "slanted": [back, ahead], "notched": [back, back + ahead, ahead]}[style]
        outline += [corner + step for step in steps]
    return Plan(np.array(outline), rng.uniform(*HEIGHT_M))
