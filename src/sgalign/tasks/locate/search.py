"""Aligns a query with the maps of an atlas, likeliest first."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sgalign.errors import InputError
from sgalign.methods import align
from sgalign.result import Alignment
from sgalign.scene import Scene
from sgalign.settings import Settings
from sgalign.tasks.locate.atlas import Atlas
from sgalign.tasks.locate.index import best_first, discounted, outstanding
from sgalign.tasks.scenes import checked_scene

PATIENCE = 12  # the right one of 220 real rooms is among the first 12 for over 99% of rescans
SOONER = 3  # maps that overlap one query resemble it alike, so they stand close together in the ranking
BLIND_TRIES = 1000  # over the number of maps: among very many, one that does not stand out is seldom the right one


@dataclass(frozen=True, eq=False, repr=False)
class Location:
    map: int
    """The map's position in the atlas at the time of the query."""
    name: str
    confidence: float = 0.0
    """The probability that the query lies in this map as found, allowing for the number of maps; 0 if not aligned."""
    T_ref_from_src: np.ndarray | None = None
    """From the query's frame to the map's; None where the map does not fit."""
    alignment: Alignment | None = None
    """The pairwise result with its matches, for the maps that were aligned."""

    def __repr__(self) -> str:
        verdict = "a pose" if self.T_ref_from_src is not None else "no pose"
        return f"Location({self.name!r}, {verdict}, confidence={self.confidence:.3f})"

    @property
    def information(self) -> np.ndarray | None:
        """Of the pose, as in `Alignment`."""
        return None if self.T_ref_from_src is None or self.alignment is None else self.alignment.information

    def to_json(self) -> dict[str, Any]:
        """One entry of what `sgalign locate --json` prints."""
        matrices = {"T_ref_from_src": self.T_ref_from_src, "information": self.information}
        listed = {key: None if matrix is None else matrix.tolist() for key, matrix in matrices.items()}
        return {"map": self.name, "confidence": self.confidence, **listed}


def locate(
    query: Scene,
    maps: Atlas | Iterable[Scene],
    *,
    pose: ArrayLike | None = None,
    up: ArrayLike | None = None,
    skip_recent: int = 0,
    settings: Settings | None = None,
    patience: int | None = None,
) -> list[Location]:
    """Every map but the `skip_recent` last, likeliest first. None has a pose when the query fits nowhere.

    Maps are aligned in the order of their resemblance to the query, until `patience` in a row have not fitted;
    once one has, a third as many end the search. If there are only `patience` maps or fewer, all are aligned.
    By default that is 12; and past the first few of a large atlas, only maps whose resemblance stands out are aligned.
    `pose` takes the query into the frame of the odometry that the atlas was given, and `up` is as in `align`.
    """
    checked_scene(query, "query")
    for name, value, least in (("patience", patience, 1), ("skip_recent", skip_recent, 0)):
        if value is not None and value < least:
            raise InputError(f"{name} must be at least {least}, not {value}")
    atlas, settings = maps if isinstance(maps, Atlas) else Atlas(maps), settings or Settings()
    names, here, path = atlas.names[: max(len(atlas) - skip_recent, 0)], atlas.waypoint(query, pose), atlas.path()
    scores, remoteness = atlas.scores(query)[: len(names)], np.full(len(atlas), np.nan)
    if here is not None:
        remoteness[list(path)] = here.remoteness(list(path.values()))
    ranked, promising = best_first(scores, remoteness[: len(names)]), outstanding(scores)
    promising[ranked[: None if patience else max(BLIND_TRIES // max(len(ranked), 1), 1)]] = True
    aligned: dict[int, Location] = {}
    misses, allowed = 0, (patience := patience or PATIENCE)
    for position in (position for position in ranked if promising[position]):
        if misses >= allowed:
            break
        name = names[position]
        hints: dict[str, Any] = {"prior": here.prior(path[position])} if here and position in path else {}
        found = align(query, atlas[name], up=up, settings=settings, **hints)
        # Among many maps some look alike by chance, and each that fails makes the next less likely.
        confidence = discounted(found.confidence, (1 + math.log(len(ranked))) * (1 + misses))
        fits = found.T_ref_from_src is not None and confidence >= settings.min_confidence
        aligned[position] = Location(position, name, confidence, found.T_ref_from_src if fits else None, found)
        misses = 0 if fits else misses + 1
        if fits and len(ranked) > patience:
            allowed = math.ceil(patience / SOONER)
    order = dict.fromkeys([*ranked, *range(len(names))])
    locations = [aligned.get(position) or Location(position, names[position]) for position in order]
    return sorted(locations, key=lambda place: (place.T_ref_from_src is not None, place.confidence), reverse=True)
