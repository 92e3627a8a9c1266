"""What comparing two scans measures, by node row. Clouds and object maps each have their own way to measure it."""

import re
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from sgalign.labels import label_key
from sgalign.result import Alignment
from sgalign.scene import Scene

# Parts of the building. A scan sees a different piece of them each time, which looks like motion and is none.
FIXTURES = re.compile(
    r"(shower|tiled?)?(wall|floor|ceiling)(/?otherroom)?|(door|window)(frame|sill)|window|stairs?|pillar|column"
    r"|radiator|heater|toilet|sink|bathtub|shower|(kitchen)?counter|fireplace|ground|road|building"
)
NEIGHBOURS = 5  # the objects around one, which show whether the other scan looked there

Pairs = np.ndarray
"""(n, 2) a row of `before` and a row of `after`."""


@dataclass(frozen=True, eq=False)
class Candidates:
    rows: np.ndarray
    """Pairs, for moves; else the rows of one scan."""
    measurements: dict[str, np.ndarray]
    """By name, a value for each. None has a unit."""


@dataclass(frozen=True, eq=False)
class Comparison:
    medium: str
    """Names the models that score it: "centre" or "surface"."""
    in_place: Pairs
    """Unchanged, unless a move says otherwise."""
    moves: Candidates
    motions: np.ndarray
    """Per move, the 4x4 that takes the object from its old place to its new one, in the frame of `after`."""
    removals: Candidates
    additions: Candidates


def fixtures(scene: Scene) -> np.ndarray:
    """Which nodes cannot move, to judge by their labels."""
    fixed = {label for label in set(scene.labels.values()) if FIXTURES.fullmatch(label_key(label))}
    return np.array([scene.labels.get(node) in fixed for node in scene.ids], bool)


def matched(before: Scene, after: Scene, alignment: Alignment) -> Pairs:
    return as_pairs([(before.index[match.src_id], after.index[match.ref_id]) for match in alignment.matches])


def as_pairs(pairs: object) -> Pairs:
    return np.array(pairs, int).reshape(-1, 2)


def among(pairs: Pairs, others: Pairs) -> np.ndarray:
    return np.isin(pairs @ [2**32, 1], others @ [2**32, 1])


def one_to_one(pairs: Pairs, merit: np.ndarray) -> np.ndarray:
    """The indices of the best pairs, using each row of either scan once."""
    kept, taken_old, taken_new = [], set(), set()
    order = np.argsort(-merit, kind="stable")
    for index, (old, new) in zip(order.tolist(), pairs[order].tolist(), strict=True):
        if old not in taken_old and new not in taken_new:
            kept.append(index)
            taken_old.add(old)
            taken_new.add(new)
    return np.sort(np.array(kept, int))


def nearest_alike(
    places: tuple[np.ndarray, np.ndarray], codes: tuple[np.ndarray, np.ndarray], free: list[np.ndarray], count: int
) -> Pairs:
    """Each free object of `before` with the `count` nearest free ones of `after` that have its code."""
    old, new = map(np.flatnonzero, free)
    if not (len(old) and len(new)):
        return as_pairs([])
    xyz = np.vstack([places[0][old], places[1][new]])
    apart_m = 2 * np.linalg.norm(np.ptp(xyz, axis=0)) + 1  # a fourth axis keeps the codes further apart than any places
    spread = np.column_stack([xyz, apart_m * np.unique(np.r_[codes[0][old], codes[1][new]], return_inverse=True)[1]])
    found = cKDTree(spread[len(old) :]).query(spread[: len(old)], range(1, count + 1), distance_upper_bound=apart_m / 2)
    rows, ranks = np.nonzero(np.isfinite(found[0]))
    return np.column_stack([old[rows], new[found[1][rows, ranks]]])


def unpaired(counts: tuple[int, int], pairs: Pairs) -> list[np.ndarray]:
    """For each scan, a mask of the nodes that are in none of the pairs."""
    return [np.bincount(rows, minlength=count) == 0 for rows, count in zip(pairs.T, counts, strict=True)]
