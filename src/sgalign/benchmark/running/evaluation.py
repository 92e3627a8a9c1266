"""One case, from its scenes to its rows. This is what a worker of `eval` or `score` does."""

from collections.abc import Callable, Sequence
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
from sgalign.benchmark.running.asking import ask
from sgalign.benchmark.running.blinding import blinded_extractor, blinded_method
from sgalign.benchmark.running.changes import score_changes
from sgalign.benchmark.running.mosaics import score_mosaic
from sgalign.benchmark.storing import predictions
from sgalign.benchmark.storing.cases import Case, MosaicCase, PairCase, Truth
from sgalign.benchmark.storing.dataset import Benchmark
from sgalign.benchmark.storing.opening import open_benchmark
from sgalign.benchmark.storing.predictions import MISSING, Answer, stored_answer
from sgalign.benchmark.storing.rows import Anchor, Row, Status
from sgalign.errors import InputError
from sgalign.methods import BASELINES, UNTRAINED, load_batch_method
from sgalign.methods.plugins import BatchMethod, Extractor, find_function
from sgalign.methods.registration import pose_from_ranking
from sgalign.result import Alignment
from sgalign.scene import Scene
from sgalign.settings import Settings

KILLED = "the worker process died on this case, or overran its time limit, twice"


@dataclass(frozen=True)
class Task:
    case: Case
    line: tuple[str, bytes] | None = None
    """For `score`: where the case's prediction stands, and its text."""


class CaseResult(msgspec.Struct):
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
    time_limit_s: float | None = None
    trained_rooms: frozenset[str] = frozenset()

    def __call__(self, tasks: Sequence[Task]) -> list[CaseResult]:
        return self._outcomes(tasks, None if self.method is None else self._method())

    def after_crash(self, tasks: Sequence[Task]) -> list[CaseResult]:
        """The outcomes of tasks that kill their workers."""

        def dead(pairs: object) -> list[Alignment]:
            raise ChildProcessError(KILLED)

        return self._outcomes(tasks, dead)

    @property
    def _benchmark(self) -> Benchmark:
        return _opened(self.folder, self.split, self.benchmark_hash)

    @property
    def _extractor(self) -> Extractor | None:
        extractor = find_function(self.extractor) if isinstance(self.extractor, str) else self.extractor
        return blinded_extractor(extractor) if extractor is not None and self._benchmark.shares_ids else extractor

    def _method(self) -> BatchMethod:
        assert self.method is not None
        method = load_batch_method(self.method, self.settings, self.weights)
        if self.method in BASELINES and self._benchmark.description.protocol == "3dmatch":
            return lambda pairs: method([(_seen_from_origin(src), _seen_from_origin(ref)) for src, ref in pairs])
        return blinded_method(method) if self._benchmark.shares_ids else method

    def _outcomes(self, tasks: Sequence[Task], method: BatchMethod | None) -> list[CaseResult]:
        """Scenes are read afresh for each pair, so that no pair's time gains from another's work."""
        scene, outcomes = self._benchmark.scene, []
        pairs = [(task.case, task.line) for task in tasks if isinstance(task.case, PairCase)]
        scenes = [(scene(pair.src), scene(pair.ref)) for pair, _ in pairs]
        if method is None:
            answers = [stored_answer(line, *both) for (_, line), both in zip(pairs, scenes, strict=True)]
        else:
            answers = ask(method, scenes, self.time_limit_s)
        for (pair, _), given, (src, ref) in zip(pairs, answers, scenes, strict=True):
            answer = self._with_pose(given, src, ref)
            answer = replace(answer, seconds=given.seconds) if method is None else answer
            prediction = b"null" if answer.error == MISSING else predictions.encode(pair.name, answer)
            outcomes.append(CaseResult(pair.name, self._pair_rows(pair, answer, src, ref), msgspec.Raw(prediction)))
        for case in (task.case for task in tasks if isinstance(task.case, MosaicCase)):
            assert method is not None
            outcomes.append(CaseResult(case.name, [self._mosaic_row(case, method)], msgspec.Raw(b"null")))
        return outcomes

    def _with_pose(self, answer: Answer, src: Scene, ref: Scene) -> Answer:
        """A bare ranking is registered as in the paper. Our own aligner neither polishes nor judges that pose."""
        if answer.found.T_ref_from_src is not None or answer.found.reason is not None:
            return answer
        registered = self._from_top(self.settings.top_k, answer, src, ref)
        if registered.error is not None:
            return registered
        found = replace(registered.found, confidence=answer.found.confidence or registered.found.confidence)
        return replace(answer, found=found, seconds=(answer.seconds or 0) + (registered.seconds or 0))

    def _pair_rows(self, pair: PairCase, answer: Answer, src: Scene, ref: Scene) -> list[Row]:
        tallies, truth = scoring.overlap_tallies(answer, overlapping=pair.truth is not None), pair.truth
        if truth is None:
            return [self._row(pair, pair.condition, answer, tallies)]
        anchors = scoring.anchor_rows(answer.found, truth, src, ref)
        tallies |= scoring.node_tallies(answer, truth, anchors) | self._pose_tallies(answer.found, truth, src, ref)
        rows = [self._row(pair, pair.condition, answer, tallies, anchors)]
        for rider in (name for name in self.conditions if conditions.RIDES_ON.get(name) == pair.condition):
            if rider in conditions.TOP_K:
                again = self._from_top(conditions.TOP_K[rider], answer, src, ref)
                rows.append(self._row(pair, rider, again, self._pose_tallies(again.found, truth, src, ref)))
            else:
                rows.append(self._row(pair, rider, answer, score_changes(ref, src, answer.found, truth)))
        return rows

    def _from_top(self, k: int, answer: Answer, src: Scene, ref: Scene) -> Answer:
        if answer.error is not None:
            return answer
        settings, extractor = replace(self.settings, top_k=k), self._extractor
        limit_s = None if extractor is None else self.time_limit_s
        return ask(lambda _: [pose_from_ranking(answer.found, src, ref, settings, extractor)], [(src, ref)], limit_s)[0]

    def _pose_tallies(self, found: Alignment, truth: Truth, src: Scene, ref: Scene) -> scoring.Tallies:
        is_needed = truth.whole is not None and found.T_ref_from_src is not None
        return scoring.pose_tallies(found, truth, src, ref, _tree(self._benchmark, truth.whole) if is_needed else None)

    def _mosaic_row(self, case: MosaicCase, method: BatchMethod) -> Row:
        errors = []

        def guarded(src: Scene, ref: Scene) -> Alignment:
            """A count of inliers is no probability, so only a method's own confidence is passed on."""
            (given,) = ask(method, [(src, ref)], self.time_limit_s)
            answer = self._with_pose(given, src, ref)
            errors.append(answer.error)
            return replace(answer.found, confidence=0.0 if self.method in UNTRAINED else given.found.confidence)

        fragments = [self._benchmark.scene(name) for name in case.fragments]
        whole = self._benchmark.whole_scan(case.whole).points
        tallies = score_mosaic(fragments, [np.array(pose) for pose in case.poses], whole, guarded)
        error = next(filter(None, errors), None)
        status: Status = "answered" if error is None else "crashed"
        row = (case.name, case.condition, case.room, case.scan, None, status, error, _plain(tallies))
        return Row(*row, trained_on=self._was_trained_on(case))

    def _row(
        self, pair: PairCase, condition: str, answer: Answer, tallies: scoring.Tallies, anchors: tuple[Anchor, ...] = ()
    ) -> Row:
        status: Status = "refused" if answer.found.T_ref_from_src is None else "answered"
        if answer.error is not None:
            status = "missing" if answer.error == MISSING else "crashed"
        overlap = None if pair.truth is None else pair.truth.overlap
        row = (pair.name, condition, pair.room, pair.scan, overlap, status, answer.found.reason, _plain(tallies))
        return Row(*row, anchors, self._was_trained_on(pair))

    def _was_trained_on(self, case: Case) -> bool:
        """An official folder without 3RScan.json calls each scan a room."""
        return case.room in self.trained_rooms or case.scan in self.trained_rooms


def _seen_from_origin(scene: Scene) -> Scene:
    """A 3DMatch fragment is in its camera's frame. The baselines need to be told, and lose much recall otherwise."""
    return replace(scene, viewpoints=np.zeros((1, 3)))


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
