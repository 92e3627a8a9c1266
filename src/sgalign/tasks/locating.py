"""Which of many maps a query overlaps, and where."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sgalign.errors import InputError
from sgalign.methods import align
from sgalign.result import Alignment
from sgalign.scene import Scene
from sgalign.settings import Settings
from sgalign.tasks.atlas import Atlas
from sgalign.tasks.mosaicking import checked_scenes
from sgalign.tasks.retrieval import discounted

PATIENCE = 12  # the right one of 220 real rooms is among the first 12 for over 99% of rescans
SOONER = 3  # maps that overlap one query resemble it alike, so they stand close together in the ranking
USUAL_UNMATCHED = 0.125  # of a query's objects, in its own room; a room that is only furnished alike leaves about 0.4


@dataclass(frozen=True, eq=False)
class Location:
    map: int
    """The map's position among those given."""
    confidence: float
    """The probability that the query lies in this map as found, allowing for the number of maps; 0 if not aligned."""
    T_ref_from_src: np.ndarray | None
    """From the query's frame to the map's; None where the map does not fit."""
    alignment: Alignment | None
    """The pairwise result with its matches, for the maps that were aligned."""


def locate(
    query: Scene, maps: Atlas | Iterable[Scene], *, settings: Settings | None = None, patience: int = PATIENCE
) -> list[Location]:
    """Every map, likeliest first. None has a pose when the query fits nowhere.

    Maps are aligned in the order of their resemblance to the query, until `patience` in a row have not fitted;
    once one has, a third as many end the search. If there are only `patience` maps or fewer, all are aligned.
    """
    checked_scenes([query], "query")
    if patience < 1:
        raise InputError(f"patience must be at least 1, not {patience}")
    atlas, settings = maps if isinstance(maps, Atlas) else Atlas(maps), settings or Settings()
    locations: list[Location] = []
    misses, allowed = 0, patience
    for position in atlas.ranked(query):
        if misses >= allowed:
            locations.append(Location(position, 0.0, None, None))
            continue
        found = align(query, atlas[position], settings=settings)
        on_surfaces = query.has_points and atlas[position].has_points
        unmatched = USUAL_UNMATCHED if on_surfaces else 1 - len(found.matches) / max(len(query.ids), 1)
        confidence = discounted(found.confidence, _rivals(len(atlas), misses, unmatched))
        fits = found.T_ref_from_src is not None and confidence >= settings.min_confidence
        locations.append(Location(position, confidence, found.T_ref_from_src if fits else None, found))
        misses = 0 if fits else misses + 1
        if fits and len(atlas) > patience:
            allowed = math.ceil(patience / SOONER)
    return sorted(locations, key=lambda location: location.confidence, reverse=True)


def _rivals(maps: int, misses: int, unmatched: float) -> float:
    """Among many maps some look alike by chance, and each that fails makes the next less likely.

    Where a pose rests on objects alone, a look-alike explains only some of the query's: `unmatched` is the share left.
    """
    look_alikes = (1 + math.log(maps)) * (unmatched / USUAL_UNMATCHED) ** 2
    return min(max(look_alikes, 1), maps) * (1 + misses) ** 2
