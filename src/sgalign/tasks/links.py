"""Pairwise alignments between the fragments of a mosaic, made in batches on any number of workers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from sgalign.methods import DEFAULT, Method, align
from sgalign.parallel import Executor
from sgalign.result import Match
from sgalign.scene import Scene
from sgalign.settings import Settings
from sgalign.tasks.merging import merge_objects, merged_scene

# A batch prepares each of its scenes once and then drops them, so memory does not grow with the mosaic.
BATCH_JOBS = 32
BATCH_POINTS = 600_000


@dataclass(frozen=True, eq=False)
class Link:
    """One alignment between two fragments, named by their indices."""

    src: int
    ref: int
    T_ref_from_src: np.ndarray
    confidence: float
    information: np.ndarray | None = None
    """As in `Alignment`."""
    matches: tuple[Match, ...] = ()


@dataclass(frozen=True)
class Refusal:
    """Why two fragments, named by their indices, gave no pose."""

    src: int
    ref: int
    reason: str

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

    @property
    def fragments(self) -> set[int]:
        return {self.src, self.ref, *self.with_src, *self.with_ref}


@dataclass
class Linker:
    scenes: Sequence[Scene]
    method: str | Method
    settings: Settings
    executor: Executor
    progress: Callable[[int], None] | None = None
    refusals: list[Refusal] = field(default_factory=list, init=False)
    aligned: int = field(default=0, init=False)

    def run(self, jobs: Sequence[Job]) -> list[Link]:
        """The links of the jobs that found a pose. Jobs that share fragments should be adjacent."""
        links: list[Link] = []
        for outcomes in self.executor.map(partial(_run_batch, self.method, self.settings), self._batches(jobs)):
            links += [outcome for outcome in outcomes if isinstance(outcome, Link)]
            self.refusals += [outcome for outcome in outcomes if isinstance(outcome, Refusal)]
            self.aligned += len(outcomes)
            if self.progress is not None:
                self.progress(self.aligned)
        return links

    def _batches(self, jobs: Sequence[Job]) -> Iterator[tuple[list[Job], dict[int, Scene]]]:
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
                yield batch, needed
                batch, needed = [], {}


def _run_batch(
    method: str | Method, settings: Settings, batch: tuple[list[Job], dict[int, Scene]]
) -> list[Link | Refusal]:
    jobs, needed = batch
    scenes = {index: replace(scene) for index, scene in needed.items()}  # the caller's scenes keep no preparation

    def side(anchor: int, others: Mapping[int, np.ndarray]) -> Scene:
        if not others:
            return scenes[anchor]
        poses = {anchor: np.eye(4), **others}
        return merged_scene(scenes, poses, merge_objects(scenes, poses, {}, settings))

    links: list[Link | Refusal] = []
    for job in jobs:
        src, ref = side(job.src, job.with_src), side(job.ref, job.with_ref)
        found = align(src, ref, method, initial=job.initial if method == DEFAULT else None, settings=settings)
        if found.T_ref_from_src is None:
            links.append(Refusal(job.src, job.ref, found.reason or "no pose was found"))
            continue
        matches = () if job.with_src or job.with_ref else found.matches  # those of a merged side are in other ids
        links.append(Link(job.src, job.ref, found.T_ref_from_src, found.confidence, found.information, matches))
    return links
