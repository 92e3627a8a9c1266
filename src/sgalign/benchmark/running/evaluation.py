"""One case, from its scenes to its rows. This is what a worker of `eval` or `score` does."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from scipy.spatial import KDTree

from sgalign.benchmark import conditions
from sgalign.benchmark.metrics.poses import surface_tree
from sgalign.benchmark.running import scoring
from sgalign.benchmark.running.blinding import blinded_extractor, blinded_method
from sgalign.benchmark.running.changes import score_changes
from sgalign.benchmark.running.mosaics import score_mosaic
from sgalign.benchmark.storing import predictions
from sgalign.benchmark.storing.cases import Case, MosaicCase, PairCase, Truth
from sgalign.benchmark.storing.dataset import open_benchmark
from sgalign.benchmark.storing.predictions import Answer
from sgalign.benchmark.storing.prepared import Benchmark
from sgalign.benchmark.storing.rows import Row, Status
from sgalign.errors import InputError, MissingExtraError
from sgalign.io.files import reading
from sgalign.learned import MissingVocabularyError
from sgalign.methods import Method, load_method, with_pose
from sgalign.methods.plugins import find_function
from sgalign.methods.registration import Extractor, pose_from_ranking
from sgalign.result import Alignment
from sgalign.scene import Scene
from sgalign.settings import Settings

MISSING = "the predictions file has no line for this pair"
KILLED = "the worker process died on this case, twice"
MAX_ERROR_LENGTH = 300


@dataclass(frozen=True)
class Task:
    case: Case
    line: tuple[str, bytes] | None = None
    """For `score`: where the case's prediction stands, and its text."""


class Outcome(msgspec.Struct):
    name: str
    rows: list[Row]
    prediction: msgspec.Raw
    """JSON null where there is none."""


@dataclass(frozen=True)
class Evaluation:
    """What all the tasks of a run share. It is small, since it travels with each of them."""

    folder: Path
    split: str
    benchmark_hash: str
    conditions: tuple[str, ...]
    settings: Settings
    method: str | Callable[..., Any] | None = None
    """None when predictions are being scored."""
    weights: Path | None = None
    extractor: str | Extractor | None = None

    def __call__(self, task: Task) -> Outcome:
        return self._outcome(task, None if self.method is None else self._method())

    def after_crash(self, task: Task) -> Outcome:
        """The outcome of a task that kills its workers."""

        def dead(src: Scene, ref: Scene) -> Alignment:
            raise ChildProcessError(KILLED)

        return self._outcome(task, dead)

    @property
    def _benchmark(self) -> Benchmark:
        return _opened(self.folder, self.split, self.benchmark_hash)

    @property
    def _extractor(self) -> Extractor | None:
        extractor = find_function(self.extractor) if isinstance(self.extractor, str) else self.extractor
        return blinded_extractor(extractor) if extractor is not None and self._benchmark.shares_ids else extractor

    def _method(self) -> Method:
        assert self.method is not None
        method = load_method(self.method, settings=self.settings, weights=self.weights)
        method = blinded_method(method) if self._benchmark.shares_ids else method
        return lambda src, ref: with_pose(method(src, ref), src, ref, self.settings, self._extractor)

    def _outcome(self, task: Task, method: Method | None) -> Outcome:
        case = task.case
        if isinstance(case, MosaicCase):
            assert method is not None
            return Outcome(case.name, [self._mosaic_row(case, method)], msgspec.Raw(b"null"))
        src, ref = self._benchmark.scene(case.src), self._benchmark.scene(case.ref)
        answer = self._given(task.line, src, ref) if method is None else _ask(method, src, ref)
        prediction = b"null" if answer.error == MISSING else predictions.encode(case.name, answer)
        return Outcome(case.name, self._pair_rows(case, answer, src, ref), msgspec.Raw(prediction))

    def _given(self, line: tuple[str, bytes] | None, src: Scene, ref: Scene) -> Answer:
        if line is None:
            return Answer.failed(src, ref, MISSING)
        with reading(line[0]):
            given = predictions.decode(line[1], src, ref)
        completed = _ask(lambda *_: with_pose(given.found, src, ref, self.settings, self._extractor), src, ref)
        return completed if completed.error else replace(given, found=completed.found)

    def _pair_rows(self, pair: PairCase, answer: Answer, src: Scene, ref: Scene) -> list[Row]:
        tallies, truth = scoring.overlap_tallies(answer, overlapping=pair.truth is not None), pair.truth
        if truth is None:
            return [_row(pair, pair.condition, answer, tallies)]
        tallies |= scoring.node_tallies(answer, truth) | self._pose_tallies(answer.found, truth, src, ref)
        rows = [_row(pair, pair.condition, answer, tallies)]
        for rider in (name for name in self.conditions if conditions.RIDES_ON.get(name) == pair.condition):
            if rider in conditions.TOP_K:
                again = self._from_top(conditions.TOP_K[rider], answer, src, ref)
                rows.append(_row(pair, rider, again, self._pose_tallies(again.found, truth, src, ref)))
            else:
                rows.append(_row(pair, rider, answer, score_changes(ref, src, answer.found, truth)))
        return rows

    def _from_top(self, k: int, answer: Answer, src: Scene, ref: Scene) -> Answer:
        if answer.error is not None:
            return answer
        settings = replace(self.settings, top_k=k)
        return _ask(lambda *_: pose_from_ranking(answer.found, src, ref, settings, self._extractor), src, ref)

    def _pose_tallies(self, found: Alignment, truth: Truth, src: Scene, ref: Scene) -> scoring.Tallies:
        is_needed = truth.whole is not None and found.T_ref_from_src is not None
        return scoring.pose_tallies(found, truth, src, ref, _tree(self._benchmark, truth.whole) if is_needed else None)

    def _mosaic_row(self, case: MosaicCase, method: Method) -> Row:
        errors = []

        def guarded(src: Scene, ref: Scene) -> Alignment:
            answer = _ask(method, src, ref)
            errors.append(answer.error)
            return answer.found

        fragments = [self._benchmark.scene(name) for name in case.fragments]
        whole = self._benchmark.whole_scan(case.whole).points
        tallies = score_mosaic(fragments, [np.array(pose) for pose in case.poses], whole, guarded)
        error = next(filter(None, errors), None)
        status: Status = "answered" if error is None else "crashed"
        return Row(case.name, case.condition, case.room, case.scan, None, status, error, _plain(tallies))


def _ask(method: Method, src: Scene, ref: Scene) -> Answer:
    """Whatever goes wrong inside a method is that pair's failure, and the run goes on."""
    start = time.perf_counter()
    try:
        return Answer.of(method(src, ref), time.perf_counter() - start)
    except (MissingExtraError, MissingVocabularyError):  # the installation is at fault, not the method
        raise
    except (Exception, SystemExit) as error:
        message = f"{type(error).__name__}: {error}"[:MAX_ERROR_LENGTH]
        return Answer.failed(src, ref, message.encode(errors="replace").decode())


def _row(pair: PairCase, condition: str, answer: Answer, tallies: scoring.Tallies) -> Row:
    status: Status = "refused" if answer.found.T_ref_from_src is None else "answered"
    if answer.error is not None:
        status = "missing" if answer.error == MISSING else "crashed"
    overlap = None if pair.truth is None else pair.truth.overlap
    return Row(pair.name, condition, pair.room, pair.scan, overlap, status, answer.found.reason, _plain(tallies))


def _plain(tallies: scoring.Tallies) -> scoring.Tallies:
    """Without numpy's number types, which JSON does not take."""
    return {key: (float(total), float(count)) for key, (total, count) in tallies.items()}


@lru_cache(maxsize=1)
def _opened(folder: Path, split: str, expected_hash: str) -> Benchmark:
    benchmark = open_benchmark(folder, split)
    if benchmark.description.hash != expected_hash:
        raise InputError(f"{folder}: a worker sees another benchmark there; share the same folder with every worker")
    return benchmark


@lru_cache(maxsize=2)
def _tree(benchmark: Benchmark, whole: str) -> KDTree:
    return surface_tree(benchmark.whole_scan(whole).points)
