"""Running a method over a benchmark, or scoring its predictions, into a run's folder."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import fields
from importlib.metadata import version
from itertools import chain, islice
from pathlib import Path
from typing import Any

from sgalign import methods
from sgalign.benchmark import run as layout
from sgalign.benchmark.conditions import MOSAIC, RIDES_ON, expand
from sgalign.benchmark.dataset import open_benchmark
from sgalign.benchmark.jobs import Job, Task
from sgalign.benchmark.journal import Journal
from sgalign.benchmark.predictions import PredictionsFile
from sgalign.benchmark.prepare import Progress
from sgalign.benchmark.run import Run, RunSettings
from sgalign.benchmark.stored import Benchmark, content_name, file_hash
from sgalign.errors import InputError
from sgalign.io.files import FileError
from sgalign.matching.from_matches import Extractor
from sgalign.matching.plugins import absolute_name, find_function
from sgalign.parallel import Executor
from sgalign.settings import Settings


def evaluate(
    benchmark: str | Path | Benchmark,
    out: str | Path,
    method: str | Callable[..., Any],
    *,
    weights: str | Path | None = None,
    settings: Settings | None = None,
    extractor: str | Extractor | None = None,
    conditions: str | Iterable[str] | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Run:
    """Run a method on the cases of `conditions`, by default all that the benchmark holds, and score it.

    A run that was stopped goes on where it was. A folder that holds a run with other settings is refused.
    """
    benchmark = benchmark if isinstance(benchmark, Benchmark) else open_benchmark(benchmark)
    methods.load_method(method, settings=settings, weights=weights)  # a wrong name or file fails before any work
    hashes = {} if method in methods.BUILT_IN else _code_hash("method", methods.users_function(method))
    if weights is not None:
        hashes["weights"] = _weights_hash(Path(weights), method)
    job = _job(benchmark, _chosen(benchmark, conditions), settings, method, weights, extractor)
    journal = Journal(Path(out), _resolved(benchmark, job, _name_of(method), extractor, hashes))
    return _work(benchmark, job, journal, None, executor, progress)


def score(
    benchmark: str | Path | Benchmark,
    predictions: str | Path,
    out: str | Path,
    *,
    name: str | None = None,
    settings: Settings | None = None,
    extractor: str | Extractor | None = None,
    conditions: str | Iterable[str] | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Run:
    """Score a predictions file, as `evaluate` scores a method. Mosaics need the method itself, and are left out."""
    benchmark = benchmark if isinstance(benchmark, Benchmark) else open_benchmark(benchmark)
    path = Path(predictions)
    given = PredictionsFile(path, {case.name for case in benchmark.cases()})
    chosen = tuple(condition for condition in _chosen(benchmark, conditions) if condition != MOSAIC)
    if not chosen:
        raise InputError("mosaics cannot be scored from predictions; use `sgalign eval`, or name other conditions")
    job = _job(benchmark, chosen, settings, None, None, extractor)
    journal = Journal(
        Path(out), _resolved(benchmark, job, name or path.stem, extractor, {"predictions": file_hash(path)})
    )
    try:
        return _work(benchmark, job, journal, given, executor, progress)
    except FileError:
        journal.discard()  # or the folder would refuse the corrected file
        raise


def _work(
    benchmark: Benchmark,
    job: Job,
    journal: Journal,
    given: PredictionsFile | None,
    executor: Executor | None,
    progress: Progress | None,
) -> Run:
    if not journal.is_finished:
        done = journal.recorded()
        total = sum(count for name, count in benchmark.description.counts.items() if _has_cases(name, job))
        cases = (case for case in benchmark.cases() if case.condition in job.conditions and case.name not in done)
        tasks = (Task(case, None if given is None else given.line(case.name)) for case in cases)
        # Our own methods take their first case here, where the user can be told of the one-time compilation.
        first = map(job, islice(tasks, int(job.method in methods.BUILT_IN)))
        outcomes = chain(first, (executor or Executor(1)).map(job, tasks, on_crash=job.after_crash))
        for count, outcome in enumerate(outcomes, start=len(done) + 1):
            journal.record(outcome)
            if progress is not None:
                progress(count, total)
        journal.finish()
    return layout.read_run(journal.folder)


def _has_cases(condition: str, job: Job) -> bool:
    return condition in job.conditions and condition not in RIDES_ON


def _chosen(benchmark: Benchmark, names: str | Iterable[str] | None) -> tuple[str, ...]:
    held = benchmark.description.counts
    if names is None:
        return expand(held)
    words = names if isinstance(names, str) else ",".join(names)
    for word in words.replace(",", " ").split():
        if not any(RIDES_ON.get(name, name) in held for name in expand(word, with_needs=False)):
            raise InputError(f"{benchmark.folder}: has no case of {word}; prepare one with --conditions {word}")
    return tuple(name for name in expand(words) if RIDES_ON.get(name, name) in held)


def _job(
    benchmark: Benchmark,
    conditions: tuple[str, ...],
    settings: Settings | None,
    method: str | Callable[..., Any] | None,
    weights: str | Path | None,
    extractor: str | Extractor | None,
) -> Job:
    """With absolute paths, since a cluster's workers start in folders of their own."""
    return Job(
        benchmark.folder.absolute(),
        benchmark.description.split,
        benchmark.description.hash,
        conditions,
        settings or Settings(),
        absolute_name(method) if isinstance(method, str) else method,
        None if weights is None else Path(weights).absolute(),
        absolute_name(extractor) if isinstance(extractor, str) else extractor,
    )


def _resolved(
    benchmark: Benchmark, job: Job, name: str, extractor: str | Extractor | None, hashes: dict[str, str]
) -> RunSettings:
    if extractor is not None:
        hashes = hashes | _code_hash("extractor", find_function(extractor) if isinstance(extractor, str) else extractor)
    values = {field.name: getattr(job.settings, field.name) for field in fields(job.settings)}
    return RunSettings(
        version=layout.VERSION,
        sgalign=version("sgalign"),
        method=name,
        benchmark=benchmark.description,
        conditions=job.conditions,
        settings={key: _name_of(value) if callable(value) else value for key, value in values.items()},
        extractor=None if extractor is None else _name_of(extractor),
        hashes=hashes,
    )


def _name_of(function: str | Callable[..., Any]) -> str:
    if isinstance(function, str):
        return function
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


def _code_hash(role: str, function: Callable[..., Any]) -> dict[str, str]:
    """Of the file that defines a user's function, so that an edited method is not taken for the old one."""
    function = inspect.unwrap(getattr(function, "func", function))  # through partial and decorators
    with suppress(TypeError, OSError, InputError):  # compiled code and notebook cells have no file
        return {role: file_hash(Path(inspect.getfile(function if inspect.isroutine(function) else type(function))))}
    return {}


def _weights_hash(weights: Path, method: str | Callable[..., Any]) -> str:
    if method in methods.BUILT_IN:
        from sgalign.learned import weights_file

        return file_hash(weights_file(weights))
    files = sorted(path for path in weights.rglob("*") if path.is_file()) if weights.is_dir() else [weights]
    return content_name("".join(map(file_hash, files)).encode())
