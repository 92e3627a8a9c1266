"""Running a method over a benchmark, or scoring its predictions, into a run's folder."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from importlib.metadata import version
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypedDict, Unpack

from sgalign import methods
from sgalign.benchmark import run as layout
from sgalign.benchmark.conditions import MOSAIC, RIDES_ON, expand, split_names
from sgalign.benchmark.prepare import Progress
from sgalign.benchmark.run import Run, RunSettings
from sgalign.benchmark.running.evaluation import Evaluation, Task
from sgalign.benchmark.running.identity import code_hash, files_hash, name_of
from sgalign.benchmark.running.journal import Journal
from sgalign.benchmark.storing.dataset import open_benchmark
from sgalign.benchmark.storing.predictions import PredictionsFile
from sgalign.benchmark.storing.prepared import Benchmark, file_hash
from sgalign.errors import InputError
from sgalign.io.files import FileError
from sgalign.learned import model_files
from sgalign.methods.plugins import absolute_name, find_function
from sgalign.methods.registration import Extractor
from sgalign.parallel import Executor
from sgalign.settings import Settings


class Scoring(TypedDict, total=False):
    """The options that `evaluate` and `score` share."""

    settings: Settings | None
    extractor: str | Extractor | None
    """Finds the point correspondences for a method that only ranks nodes."""
    conditions: str | Iterable[str] | None
    """By default, all that the benchmark holds."""


def evaluate(
    benchmark: str | Path | Benchmark,
    out: str | Path,
    method: str | Callable[..., Any],
    *,
    weights: str | Path | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **scoring: Unpack[Scoring],
) -> Run:
    """Run a method on a benchmark's cases, and score it.

    A run that was stopped goes on where it was. A folder that holds a run with other settings is refused.
    """
    benchmark = _opened(benchmark)
    job = replace(
        _job(benchmark, **scoring),
        method=absolute_name(method) if isinstance(method, str) else method,
        weights=None if weights is None else Path(weights).absolute(),
    )
    methods.load_method(method, settings=job.settings, weights=weights)  # a wrong name or file fails before any work
    hashes = {} if method in methods.BUILT_IN else {"method": code_hash(methods.users_function(method))}
    if weights is not None:
        hashes["weights"] = files_hash(_weights_files(Path(weights), method))
    journal = Journal(Path(out), _resolved(benchmark, job, name_of(method), scoring.get("extractor"), hashes))
    return _work(benchmark, job, journal, None, executor, progress)


def score(
    benchmark: str | Path | Benchmark,
    predictions: str | Path,
    out: str | Path,
    *,
    name: str | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **scoring: Unpack[Scoring],
) -> Run:
    """Score a predictions file, as `evaluate` scores a method. Mosaics need the method itself, and are left out."""
    benchmark, path = _opened(benchmark), Path(predictions)
    given = PredictionsFile(path, {case.name for case in benchmark.cases()})
    job = _job(benchmark, **scoring)
    job = replace(job, conditions=tuple(condition for condition in job.conditions if condition != MOSAIC))
    if not job.conditions:
        raise InputError("mosaics cannot be scored from predictions; use `sgalign eval`, or name other conditions")
    hashes = {"predictions": file_hash(path)}
    journal = Journal(Path(out), _resolved(benchmark, job, name or path.stem, scoring.get("extractor"), hashes))
    try:
        return _work(benchmark, job, journal, given, executor, progress)
    except FileError:
        journal.discard()  # or the folder would refuse the corrected file
        raise


def _work(
    benchmark: Benchmark,
    job: Evaluation,
    journal: Journal,
    given: PredictionsFile | None,
    executor: Executor | None,
    progress: Progress | None,
) -> Run:
    if not journal.is_finished:
        done = journal.recorded()
        total = sum(benchmark.description.counts[name] for name in job.conditions if name not in RIDES_ON)
        cases = (case for case in benchmark.cases() if case.condition in job.conditions and case.name not in done)
        tasks = (Task(case, None if given is None else given.line(case.name)) for case in cases)
        # Our own methods take their first case here, where the user can be told of the one-time compilation.
        first = map(job, islice(tasks, int(job.method in methods.BUILT_IN)))
        outcomes = chain(first, (executor or Executor(1)).map(job, tasks, on_crash=job.after_crash))
        for outcome in outcomes:
            journal.record(outcome)
            done.add(outcome.name)
            if progress is not None:
                progress(len(done), total)
        journal.finish(done)
    return layout.read_run(journal.folder)


def _opened(benchmark: str | Path | Benchmark) -> Benchmark:
    return benchmark if isinstance(benchmark, Benchmark) else open_benchmark(benchmark)


def _job(
    benchmark: Benchmark,
    settings: Settings | None = None,
    extractor: str | Extractor | None = None,
    conditions: str | Iterable[str] | None = None,
) -> Evaluation:
    """Still without a method. Its paths are absolute, since a cluster's workers start in folders of their own."""
    return Evaluation(
        benchmark.folder.absolute(),
        benchmark.description.split,
        benchmark.description.hash,
        _chosen(benchmark, conditions),
        settings or Settings(),
        extractor=absolute_name(extractor) if isinstance(extractor, str) else extractor,
    )


def _chosen(benchmark: Benchmark, names: str | Iterable[str] | None) -> tuple[str, ...]:
    held = benchmark.description.counts
    words = list(held) if names is None else split_names(names)
    for word in words:
        if not any(RIDES_ON.get(name, name) in held for name in expand(word, with_needs=False)):
            raise InputError(f"{benchmark.folder}: has no case of {word}; prepare one with --conditions {word}")
    return tuple(name for name in expand(words) if RIDES_ON.get(name, name) in held)


def _resolved(
    benchmark: Benchmark, job: Evaluation, name: str, extractor: str | Extractor | None, hashes: dict[str, str]
) -> RunSettings:
    functions = {
        "extractor": find_function(extractor) if isinstance(extractor, str) else extractor,
        "affinity": job.settings.affinity,
    }
    return RunSettings(
        version=layout.VERSION,
        sgalign=version("sgalign"),
        method=name,
        benchmark=benchmark.description,
        conditions=job.conditions,
        settings={key: name_of(value) if callable(value) else value for key, value in vars(job.settings).items()},
        extractor=None if extractor is None else name_of(extractor),
        hashes=hashes | {role: code_hash(function) for role, function in functions.items() if function is not None},
    )


def _weights_files(weights: Path, method: str | Callable[..., Any]) -> list[Path]:
    if method in methods.BUILT_IN:
        return model_files(weights)
    return sorted(path for path in weights.rglob("*") if path.is_file()) if weights.is_dir() else [weights]
