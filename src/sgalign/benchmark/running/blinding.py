"""Hiding ids from a user's code, where a benchmark gives an object the same id on both sides."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from sgalign.benchmark.storing.prepared import content_name
from sgalign.methods import Method
from sgalign.methods.plugins import checked_alignment
from sgalign.methods.registration import Extractor
from sgalign.result import Alignment, Match
from sgalign.scene import Scene
from sgalign.synthetic.cutting import renumbered

Renumbered = tuple[Scene, tuple[int, ...]]


def blinded_method(method: Method) -> Method:
    """The method, shown scenes with fresh ids in a fresh order. Its answer comes back in the real ones."""

    def ask(src: Scene, ref: Scene) -> Alignment:
        (shown_src, src_ids), (shown_ref, ref_ids) = _renumbered(src, ref)
        found = method(shown_src, shown_ref)
        matches = tuple(
            Match(src_ids[shown_src.index[m.src_id]], ref_ids[shown_ref.index[m.ref_id]], m.confidence)
            for m in found.matches
        )
        return checked_alignment(replace(found, src_ids=src_ids, ref_ids=ref_ids, matches=matches), src, ref)

    return ask


def blinded_extractor(extractor: Extractor) -> Extractor:
    """The extractor, shown the scenes and the matches under the ids that the method saw."""

    def ask(src: Scene, ref: Scene, matches: Sequence[tuple[int, int]]) -> ArrayLike:
        (shown_src, src_ids), (shown_ref, ref_ids) = _renumbered(src, ref)
        shown = [(shown_src.ids[src_ids.index(a)], shown_ref.ids[ref_ids.index(b)]) for a, b in matches]
        return extractor(shown_src, shown_ref, shown)

    return ask


def _renumbered(src: Scene, ref: Scene) -> tuple[Renumbered, Renumbered]:
    """Seeded by the pair itself, so that every worker draws the same."""
    rng = np.random.default_rng(int(content_name(src.centres.tobytes() + ref.centres.tobytes()), 16))
    return renumbered(src, rng), renumbered(ref, rng)
