"""Hiding ids from a user's code, where a benchmark gives an object the same id on both sides."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from sgalign.benchmark.storing.prepared import content_name
from sgalign.methods.plugins import BatchMethod, Extractor, checked_alignment
from sgalign.result import Alignment, Match
from sgalign.scene import Scene
from sgalign.synthetic.cutting import renumbered


class _Blinded:
    """A pair with fresh ids in a fresh order. Seeded by the pair itself, so that every worker draws the same."""

    def __init__(self, src: Scene, ref: Scene) -> None:
        rng = np.random.default_rng(int(content_name(src.centres.tobytes() + ref.centres.tobytes()), 16))
        self._real = src, ref
        (self.src, self._src_ids), (self.ref, self._ref_ids) = renumbered(src, rng), renumbered(ref, rng)

    def restored(self, found: Alignment) -> Alignment:
        matches = tuple(
            Match(self._src_ids[self.src.index[m.src_id]], self._ref_ids[self.ref.index[m.ref_id]], m.confidence)
            for m in found.matches
        )
        real = replace(found, src_ids=self._src_ids, ref_ids=self._ref_ids, matches=matches)
        return checked_alignment(real, *self._real)

    def hidden(self, matches: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
        return [(self.src.ids[self._src_ids.index(a)], self.ref.ids[self._ref_ids.index(b)]) for a, b in matches]


def blinded_method(method: BatchMethod) -> BatchMethod:
    """Its answers come back in the real ids."""

    def ask(pairs: Sequence[tuple[Scene, Scene]]) -> list[Alignment]:
        shown = [_Blinded(*pair) for pair in pairs]
        return list(map(_Blinded.restored, shown, method([(pair.src, pair.ref) for pair in shown])))

    return ask


def blinded_extractor(extractor: Extractor) -> Extractor:
    """The extractor, shown the scenes and the matches under the ids that the method saw."""

    def ask(src: Scene, ref: Scene, matches: Sequence[tuple[int, int]]) -> ArrayLike:
        shown = _Blinded(src, ref)
        return extractor(shown.src, shown.ref, shown.hidden(matches))

    return ask
