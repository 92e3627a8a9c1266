"""Running a method over a benchmark, or scoring its predictions, into a run's folder."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any, TypedDict, Unpack

import msgspec

from sgalign import methods
from sgalign.benchmark import run as layout
from sgalign.benchmark.conditions import MOSAIC, RIDES_ON, expand, split_names
from sgalign.benchmark.prepare import Progress
from sgalign.benchmark.run import Run, RunSettings
from sgalign.benchmark.running.evaluation import CaseResult, Evaluation, Task
from sgalign.benchmark.running.identity import code_hash, files_hash, name_of
from sgalign.benchmark.running.journal import Journal
from sgalign.benchmark.storing.dataset import Benchmark
from sgalign.benchmark.storing.opening import open_benchmark
from sgalign.benchmark.storing.predictions import PredictionsFile
from sgalign.benchmark.storing.prepared import file_hash
from sgalign.errors import InputError, SgalignError
from sgalign.io.files import FileError
from sgalign.learned import model_card, model_files
from sgalign.methods.plugins import Extractor, absolute_name, find_function
from sgalign.parallel import Executor
from sgalign.settings import Settings

TIME_LIMIT_S = 300.0  # for a user's method: enough to load a large model on the first pair
MAX_TIME_LIMIT_S = 1e6  # eleven days; the system's timers overflow not far beyond a batch of those
TRIAL_CASES = 10


class MethodFailsError(SgalignError):
    """A method crashed on every case that it was tried on."""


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
    name: str | None = None,
    time_limit_s: float | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **scoring: Unpack[Scoring],
) -> Run:
    """Run a method on a benchmark's cases, and score it. The time limit is per pair.

    A run that was stopped goes on where it was. A folder that holds a run with other settings is refused.
    """
    if time_limit_s is not None and not 0 < time_limit_s <= MAX_TIME_LIMIT_S:
        raise InputError(f"the time limit must be above 0 and at most {MAX_TIME_LIMIT_S:g} s, not {time_limit_s}")
    benchmark, is_ours = _opened(benchmark), method in methods.BUILT_IN
    job = _job(benchmark, **scoring)
    methods.load_method(method, settings=job.settings, weights=weights)  # a wrong name or file fails before any work
    hashes = {} if is_ours else {"method": code_hash(methods.users_function(method))}
    card = None if weights is None or not is_ours else model_card(weights)
    if weights is not None:
        hashes["weights"] = files_hash(model_files(weights) if is_ours else _files_under(Path(weights)))
    if card is not None and card.training:
        hashes["training"] = card.training
    job = replace(
        job,
        method=absolute_name(method) if isinstance(method, str) else method,
        weights=None if weights is None else Path(weights).absolute(),
        time_limit_s=time_limit_s or (None if is_ours else TIME_LIMIT_S),
        trained_rooms=frozenset(() if card is None else card.rooms),
    )
    settings = msgspec.structs.replace(
        _resolved(benchmark, job, name_of(method), scoring.get("extractor"), hashes),
        name=name,
        model=None if card is None else card.architecture.title,
        time_limit_s=time_limit_s,
    )
    return _work(benchmark, job, Journal(Path(out), settings), None, executor or Executor(1), progress)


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
    settings = _resolved(benchmark, job, name or path.stem, scoring.get("extractor"), hashes)
    journal = Journal(Path(out), msgspec.structs.replace(settings, name=name))
    try:
        return _work(benchmark, job, journal, given, executor or Executor(1), progress)
    except FileError:
        journal.discard()  # or the folder would refuse the corrected file
        raise


def _work(
    benchmark: Benchmark,
    job: Evaluation,
    journal: Journal,
    given: PredictionsFile | None,
    executor: Executor,
    progress: Progress | None,
) -> Run:
    if journal.is_finished:
        return layout.read_run(journal.folder)
    done = journal.recorded()
    total = sum(benchmark.description.counts[name] for name in job.conditions if name not in RIDES_ON)

    def waiting() -> Iterator[Task]:
        cases = (case for case in benchmark.cases() if case.condition in job.conditions and case.name not in done)
        return (Task(case, None if given is None else given.line(case.name)) for case in cases)

    def record(outcomes: list[CaseResult]) -> None:
        for outcome in outcomes:
            journal.record(outcome)
            done.add(outcome.name)
            if progress is not None:
                progress(len(done), total)

    if job.method is not None and not done:
        record(_trial(job, islice(waiting(), 0, None, -(-total // TRIAL_CASES)), executor))
    tasks, size = waiting(), 1 if job.method is None else methods.batch_size(job.method)

    def one_by_one(batch: list[Task]) -> list[CaseResult]:
        return job.after_crash(batch) if len(batch) == 1 else [_alone(job, task, executor) for task in batch]

    for outcomes in executor.map(job, iter(lambda: list(islice(tasks, size)), []), on_crash=one_by_one):
        record(outcomes)
    journal.finish(done, benchmark.folder)
    return layout.read_run(journal.folder)


def _alone(job: Evaluation, task: Task, executor: Executor) -> CaseResult:
    return next(executor.map(job, [[task]], on_crash=job.after_crash))[0]


def _trial(job: Evaluation, tasks: Iterable[Task], executor: Executor) -> list[CaseResult]:
    """The outcomes up to the first that is no crash. Without one, the run is not worth starting."""
    outcomes: list[CaseResult] = []
    for task in tasks:
        # Our own methods are tried in this process, where the user can be told of the one-time compilation.
        outcomes.append(_alone(job, task, Executor(1) if job.method in methods.BUILT_IN else executor))
        if outcomes[-1].rows[0].status != "crashed":
            return outcomes
    raise MethodFailsError(
        f"the method crashed on each of the {len(outcomes)} cases tried, from all over the benchmark, "
        f"so the run was stopped: {outcomes[0].rows[0].reason}"
    )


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


def _files_under(weights: Path) -> list[Path]:
    return sorted(path for path in weights.rglob("*") if path.is_file()) if weights.is_dir() else [weights]
