"""What comparing two visits finds, by node row. Clouds and object maps each have their own way to find it."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from sgalign.labels import plain_word
from sgalign.result import Alignment
from sgalign.scene import Scene
from sgalign.tasks.scenes import label_codes

# Parts of the building. A scan sees a different piece of them each time, which looks like motion and is none.
FIXTURES = re.compile(
    r"(shower |tiled? )?(wall|floor|ceiling)( ?/ ?other room)?|(door|window) ?(frame|sill)|window|stairs?|pillar|column"
    r"|radiator|heater|toilet|sink|bath ?tub|shower|(kitchen )?counter|fireplace|ground|road|building"
)


@dataclass(frozen=True)
class Findings:
    unchanged: list[tuple[int, int]]
    moved: dict[tuple[int, int], np.ndarray]
    """Per pair of rows, the 4x4 that takes the object from its old place to its new one, in the frame of `after`."""
    removed: list[int]
    added: list[int]


def labelled_as(scene: Scene, pattern: re.Pattern[str]) -> np.ndarray:
    return np.array([pattern.fullmatch(plain_word(scene.labels.get(node, ""))) is not None for node in scene.ids], bool)


def fixtures(scene: Scene) -> np.ndarray:
    """Which nodes cannot move, to judge by their labels."""
    return labelled_as(scene, FIXTURES)


def same_label(before: Scene, after: Scene) -> np.ndarray:
    """(n_before, n_after); false where there is no label."""
    old, new = label_codes(before)[:, None], label_codes(after)
    return (old == new) & (old != 0)


def matched(before: Scene, after: Scene, alignment: Alignment) -> np.ndarray:
    """(n_before, n_after); true for the alignment's matches."""
    found = np.zeros((len(before.ids), len(after.ids)), bool)
    for match in alignment.matches:
        found[before.index[match.src_id], after.index[match.ref_id]] = True
    return found


def best_pairs(rows: np.ndarray, columns: np.ndarray, merit: np.ndarray) -> list[tuple[int, int]]:
    """From these candidates, the best first, using each row and each column once."""
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    order = np.argsort(-merit, kind="stable")
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in pairs and column not in taken:
            pairs[row] = column
            taken.add(column)
    return sorted(pairs.items())
