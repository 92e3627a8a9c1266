"""Generated sites as object maps, with z up: woods and streets, and places of many kinds that repeat themselves."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sgalign.errors import InputError
from sgalign.scene import Scene

Rng = np.random.Generator
Plan = tuple[np.ndarray, np.ndarray]
"""Where objects belong, about one unit apart, and a class number for each."""

ODD_CLASS = 9


@dataclass(frozen=True)
class Design:
    """What two sites of one design share: the plan, but not which places are taken, nor how exactly."""

    kind: str
    seed: int
    count: int
    pitch_m: float
    """The distance between neighbouring places."""
    jitter: float
    """How far an object stands from its place, per axis and as a share of the pitch."""
    gaps: float
    """The share of places that are empty."""
    oddities: float = 0.0
    """Objects that stand anywhere, as a share of the others."""
    relief: float = 0.0
    """The height of the ground's waves, in pitches."""


def make_site(design: Design, seed: int | Rng) -> Scene:
    """One site of a design. Those of a kind that does not repeat share nothing but their style."""
    if design.kind not in SITE_KINDS:
        raise InputError(f"there is no kind of site {design.kind!r}; give one of {', '.join(SITE_KINDS)}")
    rng = np.random.default_rng(seed)
    places, classes = SITE_KINDS[design.kind](design.count, np.random.default_rng(design.seed), rng)
    taken = rng.random(len(places)) >= design.gaps
    odd = rng.uniform(places.min(axis=0), places.max(axis=0), (round(design.oddities * len(places)), 3))
    centres = places[taken] + rng.normal(0, design.jitter, (taken.sum(), 3)) * [1, 1, rng.uniform(0, 0.5)]
    centres, classes = np.vstack([centres, odd]), np.append(classes[taken], np.full(len(odd), ODD_CLASS))
    centres[:, 2] += design.relief * np.sin(centres[:, :2] @ rng.normal(0, 0.15, (2, 2)) + rng.uniform(0, 6, 2)).sum(1)
    labels = {node: f"class {number}" for node, number in enumerate(classes.tolist())}
    return Scene.from_objects(np.arange(len(centres)), design.pitch_m * centres, labels)


def _cells(count: int, style: Rng, most_rows: float = np.inf) -> np.ndarray:
    """About `count` whole-numbered (x, y, 0) that fill a rectangle."""
    rows = max(round(min(np.sqrt(count / style.uniform(1, 4)), most_rows)), 2)
    return np.indices((max(count // rows, 2), rows, 1)).reshape(3, -1).T.astype(float)


def _wood(count: int, style: Rng, rng: Rng) -> Plan:
    """Trees anywhere, some in clumps."""
    places = rng.uniform(0, np.sqrt(count), (count, 3)) * [1.3, 0.8, 0]
    clumped = rng.random(count) < style.choice([0, 0.2, 0.5])
    places[clumped] = rng.choice(places, clumped.sum()) + rng.normal(0, 0.3, (clumped.sum(), 3)) * [1, 1, 0]
    return places, rng.integers(style.choice([1, 1, 3, 8]), size=count)


def _avenue(count: int, style: Rng, rng: Rng) -> Plan:
    """Rows of trees and lamps along a street that may curve, each row with a rhythm of its own."""
    lanes, regular = np.cumsum(style.uniform(0.7, 4, style.integers(2, 5))), style.uniform(0, 1) ** 0.5
    lane = np.arange(count) % len(lanes)
    steps = style.choice([1, 1, 2], len(lanes)) * (regular + (1 - regular) * rng.exponential(1, (count, len(lanes))))
    along, radius = steps.cumsum(axis=0)[np.arange(count) // len(lanes), lane], count * style.uniform(0.3, 20)
    x, y = (radius + lanes[lane]) * np.array([np.sin(along / radius), np.cos(along / radius)])
    classes = style.integers(3, size=len(lanes))[lane]
    return np.column_stack([x, y - radius, classes * style.uniform(0, 0.5)]), classes


def _plantation(count: int, style: Rng, rng: Rng) -> Plan:
    """A square, oblong or staggered lattice, of one species or of several at random."""
    cells = _cells(count, style)
    cells[:, 0] += cells[:, 1] % 2 * style.choice([0, 0, 0.5])
    return cells * [1, style.uniform(0.85, 1.7), 1], rng.integers(style.choice([1, 1, 1, 3]), size=len(cells))


def _car_park(count: int, style: Rng, rng: Rng) -> Plan:
    """Rows of bays, single or back to back, with aisles between."""
    cells = _cells(count, style, int(style.integers(3, 9)))
    cells[:, 1] = cells[:, 1] * style.uniform(2.2, 4) - cells[:, 1] % 2 * style.choice([0, 0.8])
    return cells, np.zeros(len(cells), int)


def _racks(count: int, style: Rng, rng: Rng) -> Plan:
    """Pallets on the shelves of a warehouse."""
    shelves = int(style.integers(2, 5))
    floor = _cells(count // shelves, style, 4) * [1, style.uniform(1.5, 3), 1]
    places = (floor[:, None] + np.outer(np.arange(shelves), [0, 0, style.uniform(0.7, 1.5)])).reshape(-1, 3)
    return places, rng.integers(style.choice([1, 1, 4]), size=len(places))


def _arena(count: int, style: Rng, rng: Rng) -> Plan:
    """Seats in rising arcs."""
    arc, first, step = style.uniform(1.5, 2 * np.pi), style.uniform(3, 10), style.uniform(1, 2)
    seats = [
        (radius, angle)
        for radius in first + step * np.arange(count)[:40]
        for angle in np.arange(0, arc - 0.5 / radius, 1 / radius)
    ]
    radii, angles = np.array(seats[:count]).T
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles), radii * style.uniform(0, 0.4)]), np.zeros(
        len(radii), int
    )


def _bays(count: int, style: Rng, rng: Rng) -> Plan:
    """One group of furniture over and over, as in an open office or a ward; every other row may face the other way."""
    size = int(style.integers(2, 7))
    group = style.uniform(-0.5, 0.5, (size, 3)) * [size**0.5, size**0.5, style.uniform(0, 1.5)]
    cells = _cells(count // size, style)
    turns = np.where(cells[:, 1, None] % 2 * style.integers(2), [-1, -1, 1], 1)
    places = cells[:, None] * (size**0.5 + style.uniform(0.3, 1.5, 3)) + group * turns[:, None]
    return places.reshape(-1, 3), np.tile(style.integers(size, size=size), len(cells))


def _banquet(count: int, style: Rng, rng: Rng) -> Plan:
    """Equal tables with chairs around them, each turned as it happened."""
    chairs = int(style.integers(3, 7))
    tables = _cells(count // (chairs + 1), style) * style.uniform(3, 4)
    tables[:, :2] += rng.normal(0, style.choice([0, 0.3]), (len(tables), 2))
    angles = 2 * np.pi * (np.arange(chairs) / chairs + style.integers(2) * rng.random((len(tables), 1)))
    seats = tables[:, None] + np.dstack([np.cos(angles), np.sin(angles), 0 * angles - 0.1])
    return np.vstack([tables, *seats]), np.repeat([0, 1], [len(tables), angles.size])


SITE_KINDS: dict[str, Callable[[int, Rng, Rng], Plan]] = {
    "wood": _wood,
    "avenue": _avenue,
    "plantation": _plantation,
    "car park": _car_park,
    "racks": _racks,
    "arena": _arena,
    "bays": _bays,
    "banquet": _banquet,
}
