"""The folder that `eval` and `score` write, and its reader."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from sgalign.benchmark.storing.cases import PairCase
from sgalign.benchmark.storing.dataset import Benchmark, Description, Sample
from sgalign.benchmark.storing.opening import open_benchmark
from sgalign.benchmark.storing.predictions import PredictionsFile, stored_answer
from sgalign.benchmark.storing.rows import Row
from sgalign.errors import InputError
from sgalign.io.files import read_json, read_json_lines, read_versioned
from sgalign.result import Alignment

VERSION = 1
SETTINGS = "settings.json"
SUMMARY = "summary.json"
ROWS = "rows.jsonl"
PREDICTIONS = "predictions.jsonl"
BENCHMARK_PATH = "benchmark-path.txt"
JOURNAL = "unfinished.jsonl"


class RunSettings(msgspec.Struct, frozen=True, omit_defaults=True):
    """Everything that the scores depend on. A folder takes only the run whose settings equal these."""

    version: int
    sgalign: str
    method: str
    benchmark: Description
    conditions: tuple[str, ...]
    settings: dict[str, Any]
    extractor: str | None
    hashes: dict[str, str]
    """Of the weights, the user's code or the predictions file; and of the training, less its seed."""
    name: str | None = None
    """What the user called the run."""
    model: str | None = None
    """A learned model's preset, modalities and encoder."""
    time_limit_s: float | None = None

    @property
    def title(self) -> str:
        return self.name or (self.method if self.model is None else f"{self.method} ({self.model})")


@dataclass(frozen=True)
class Run:
    folder: Path
    settings: RunSettings
    summary: dict[str, Any]
    rows: tuple[Row, ...]

    def rows_of(self, condition: str) -> list[Row]:
        return [row for row in self.rows if row.condition == condition]

    def open_benchmark(self, folder: str | Path | None = None) -> Benchmark:
        """The benchmark that was used: where it lay then, as seen from the run's folder, or else in `folder`."""
        if folder is None:
            if not (self.folder / BENCHMARK_PATH).is_file():
                raise InputError(f"{self.folder}: does not record where its benchmark lies; name that folder")
            folder = self.folder / os.fsdecode((self.folder / BENCHMARK_PATH).read_bytes())
        benchmark = open_benchmark(folder, self.settings.benchmark.split)
        if benchmark.description.hash != self.settings.benchmark.hash:
            raise InputError(f"{folder}: is not the benchmark of the run {self.folder}; name the folder of that one")
        return benchmark

    def answers(self, names: Iterable[str], benchmark: Benchmark | None = None) -> Iterator[tuple[Sample, Alignment]]:
        """For each pair named, in that order: its scenes with the truth, and what the method said of it."""
        benchmark = self.open_benchmark() if benchmark is None else benchmark
        pairs = {case.name: case for case in benchmark.cases() if isinstance(case, PairCase)}
        stored = PredictionsFile(self.folder / PREDICTIONS, pairs)
        for name in names:
            if name not in pairs:
                raise InputError(f"{benchmark.folder}: has no pair {name!r}; take the name from the run's rows")
            sample = benchmark.sample(pairs[name])
            yield sample, stored_answer(stored.line(name), sample.src, sample.ref).found


def read_run(folder: str | Path) -> Run:
    """A finished run."""
    folder = Path(folder)
    if not (folder / SETTINGS).is_file():
        raise InputError(f"{folder}: is no run, having no {SETTINGS}; give the --out folder of `sgalign eval`")
    settings = read_versioned(folder / SETTINGS, RunSettings, "a run", VERSION)
    if not (folder / SUMMARY).is_file():
        raise InputError(f"{folder}: the run has not finished; repeat its command to resume it")
    rows = tuple(read_json_lines(folder / ROWS, Row))
    return Run(folder, settings, read_json(folder / SUMMARY, dict[str, Any]), rows)
