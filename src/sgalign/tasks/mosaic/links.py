"""Pairwise alignments between the fragments of a mosaic, made in batches on any number of workers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from sgalign.methods import DEFAULT, Method, align
from sgalign.parallel import Executor
from sgalign.result import Alignment, Match
from sgalign.scene import Scene
from sgalign.settings import Settings
from sgalign.tasks.mosaic.merging import merge_objects, merged_scene
from sgalign.tasks.odometry import Waypoint

# A batch prepares each of its scenes once and then drops them, so memory does not grow with the mosaic.
BATCH_JOBS = 32
BATCH_POINTS = 600_000
WEAKEST = 0.01  # a pose less likely than this is no link at all
DISTINCT = 10.0  # times likelier than any other pose of its pair; in a place that repeats, wrong poses close loops too


@dataclass(frozen=True, eq=False, repr=False)
class Link:
    """One alignment between two fragments, named by their indices."""

    src: int
    ref: int
    T_ref_from_src: np.ndarray
    confidence: float
    information: np.ndarray | None = None
    """As in `Alignment`. In a mosaic's `links`, it is the weight that the link had in the optimum."""
    matches: tuple[Match, ...] = ()
    weak: bool = False
    """Whether `align` would have withheld this pose, which then holds only because others bear it out."""
    distinct: bool = True
    """Whether no other pose of the pair came close."""
    verified: bool = False
    """Whether it was found between the merged surroundings of its ends."""

    def __repr__(self) -> str:
        return f"Link({self.src} onto {self.ref}, confidence={self.confidence:.3f})"

    @property
    def pair(self) -> frozenset[int]:
        return frozenset((self.src, self.ref))


@dataclass(frozen=True)
class Refusal:
    """Why two fragments, named by their indices, were not joined."""

    src: int
    ref: int
    reason: str
    confidence: float = 0.0
    """That of their best pose."""

    def told(self, names: Sequence[str]) -> str:
        return f"With source {names[self.src]} and reference {names[self.ref]}: {self.reason}"


@dataclass(frozen=True, eq=False)
class Job:
    """A pair to align. Either side may bring other fragments along, each with its pose in that side's frame."""

    src: int
    ref: int
    with_src: Mapping[int, np.ndarray] = field(default_factory=dict)
    with_ref: Mapping[int, np.ndarray] = field(default_factory=dict)
    initial: np.ndarray | None = None
    """The pose of a link that is to be verified. Even a weak outcome is then polished."""

    @property
    def fragments(self) -> set[int]:
        return {self.src, self.ref, *self.with_src, *self.with_ref}


@dataclass(frozen=True, eq=False)
class Setup:
    """How any two of the fragments are aligned."""

    method: str | Method
    settings: Settings
    up: np.ndarray | None
    """(n, 3) a unit vector per fragment."""
    path: Sequence[Waypoint]
    """A waypoint per fragment, or none."""

    def hints(self, job: Job) -> dict[str, Any]:
        """The keywords for `align`."""
        hints: dict[str, Any] = {"settings": self.settings}
        if job.initial is not None and self.method == DEFAULT:
            lenient = replace(self.settings, min_confidence=min(WEAKEST, self.settings.min_confidence))
            hints = {"settings": lenient, "initial": job.initial}
        if self.up is not None:
            hints["up"] = self.up[[job.src, job.ref]]
        if self.path:
            hints["prior"] = self.path[job.src].prior(self.path[job.ref])
        return hints


Outcome = tuple[Link | None, Refusal | None]
"""A weak link comes with the reason why it is no pose by itself."""


Batch = tuple[list[tuple[Job, dict[str, Any]]], dict[int, Scene], Settings]


@dataclass
class Linker:
    scenes: Sequence[Scene]
    setup: Setup
    executor: Executor
    progress: Callable[[int], None] | None = None
    aligned: int = field(default=0, init=False)

    def run(self, jobs: Sequence[Job]) -> list[Outcome]:
        """Jobs that share fragments should be adjacent."""
        outcomes: list[Outcome] = []
        for batch in self.executor.map(partial(_run_batch, self.setup.method), self._batches(jobs)):
            outcomes += batch
            self.aligned += len(batch)
            if self.progress is not None:
                self.progress(self.aligned)
        return outcomes

    def _batches(self, jobs: Sequence[Job]) -> Iterator[Batch]:
        """The executor runs its first item alone, so that one is a single job."""
        size = (
            min(BATCH_JOBS, 1 + len(jobs) // (4 * self.executor.workers)) if self.executor.workers > 1 else BATCH_JOBS
        )
        batch: list[Job] = []
        needed: dict[int, Scene] = {}
        for number, job in enumerate(jobs, 1):
            batch.append(job)
            needed |= {index: self.scenes[index] for index in job.fragments}
            full = len(batch) == size or sum(len(scene.points) for scene in needed.values()) > BATCH_POINTS
            if full or number == len(jobs) or (number == 1 and self.executor.workers > 1):
                yield [(job, self.setup.hints(job)) for job in batch], needed, self.setup.settings
                batch, needed = [], {}


def _run_batch(method: str | Method, batch: Batch) -> list[Outcome]:
    jobs, needed, settings = batch
    scenes = {index: replace(scene) for index, scene in needed.items()}  # the caller's scenes keep no preparation

    def side(anchor: int, others: Mapping[int, np.ndarray]) -> Scene:
        if not others:
            return scenes[anchor]
        poses = {anchor: np.eye(4), **others}
        return merged_scene(scenes, poses, merge_objects(scenes, poses, {}, settings))

    return [
        _outcome(job, align(side(job.src, job.with_src), side(job.ref, job.with_ref), method, **hints), settings)
        for job, hints in jobs
    ]


def _outcome(job: Job, found: Alignment, settings: Settings) -> Outcome:
    chances = [hypothesis.confidence for hypothesis in found.hypotheses]
    distinct = found.confidence >= DISTINCT * max(chances[1:], default=0)
    weak = found.confidence < settings.min_confidence
    if (T := found.T_ref_from_src) is not None:
        merged = bool(job.with_src or job.with_ref)
        matches = () if merged else found.matches  # those of a merged side are in other ids
        return Link(job.src, job.ref, T, found.confidence, found.information, matches, weak, distinct, merged), None
    refusal = Refusal(job.src, job.ref, found.reason or "no pose was found", found.confidence)
    if not (chances and weak and distinct and found.confidence >= WEAKEST):
        return None, refusal
    return Link(job.src, job.ref, found.hypotheses[0].T_ref_from_src, found.confidence, weak=True), refusal
