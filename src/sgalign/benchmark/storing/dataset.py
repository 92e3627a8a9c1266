"""A benchmark as a data set, wherever its files come from."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from sgalign.benchmark.conditions import SUBSCANS
from sgalign.benchmark.storing.cases import Case, PairCase, Truth
from sgalign.scene import Scene

SCENES_AT_HAND = 16  # a scan's pairs come together and draw on at most seven sub-scans


class Description(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a run records of the benchmark that it used."""

    hash: str
    """Equal hashes mean equal content."""
    protocol: str
    """strict, paper, 3dmatch, or official for a folder from the official scripts."""
    source: str
    """3rscan, scenes, generated, list, 3dmatch or official."""
    split: str
    seed: int | None
    counts: dict[str, int]
    """How many cases each condition has."""
    tolerance_m: float | None = None
    """The RMSE below which a pose is right, where that is not the paper's."""

    @property
    def synthetic(self) -> bool:
        return self.source == "generated"

    @property
    def rules(self) -> str:
        return f"{self.protocol} protocol" + (
            f", poses right within {self.tolerance_m:g} m" if self.tolerance_m else ""
        )


@dataclass(frozen=True, eq=False)
class Sample:
    """A pair's two scenes, with the truth beside them."""

    name: str
    condition: str
    room: str
    src: Scene
    ref: Scene
    truth: Truth | None
    """None for scenes with nothing in common."""

    @property
    def T_ref_from_src(self) -> np.ndarray | None:
        return None if self.truth is None else self.truth.T_ref_from_src

    @property
    def anchors(self) -> list[tuple[int, int]]:
        """(source id, reference id) for each anchor. Where several are right, `truth.partners` has the others."""
        truth = self.truth
        return [] if truth is None else [(node, truth.partners[node][0]) for node in truth.anchors]


class Benchmark(ABC):
    """Cases with their truth, and apart from them the scenes that a method may see. Indexing gives a Sample."""

    folder: Path
    description: Description
    shares_ids = False
    """Whether an object has the same id on both sides, so that the ids must be hidden from a method."""
    indexed: tuple[str, ...] | None = None
    """The conditions whose pairs `len` and indexing cover; None for all."""

    @abstractmethod
    def cases(self) -> Iterator[Case]:
        """Read as they are asked for. Those of one scan come together."""

    @abstractmethod
    def scene(self, name: str) -> Scene:
        """A pair's `src` or `ref`, or one of a mosaic's `fragments`."""

    @abstractmethod
    def whole_scan(self, name: str) -> Scene:
        """The scan that a case names as its `whole`."""

    def pairs(self, condition: str = SUBSCANS) -> Iterator[PairCase]:
        return (case for case in self.cases() if case.condition == condition and isinstance(case, PairCase))

    def sample(self, pair: PairCase) -> Sample:
        src, ref = self._recent_scene(pair.src), self._recent_scene(pair.ref)
        return Sample(pair.name, pair.condition, pair.room, src, ref, pair.truth)

    def __len__(self) -> int:
        return len(self._pairs)

    def __getitem__(self, index: int) -> Sample:
        return self.sample(self._pairs[index])

    def __iter__(self) -> Iterator[Sample]:
        return map(self.sample, self._pairs)

    @cached_property
    def _pairs(self) -> list[PairCase]:
        pairs = (case for case in self.cases() if isinstance(case, PairCase))
        return [pair for pair in pairs if self.indexed is None or pair.condition in self.indexed]

    @cached_property
    def _recent(self) -> dict[str, Scene]:
        """Not an lru_cache, which a DataLoader could not send to its workers."""
        return {}

    def _recent_scene(self, name: str) -> Scene:
        scene = self._recent[name] = self._recent.pop(name) if name in self._recent else self.scene(name)
        if len(self._recent) > SCENES_AT_HAND:
            del self._recent[next(iter(self._recent))]
        return scene
