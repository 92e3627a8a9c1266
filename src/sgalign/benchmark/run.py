"""The folder that `eval` and `score` write, and its reader."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from sgalign.benchmark.storing.prepared import Description, read_versioned
from sgalign.benchmark.storing.rows import Row
from sgalign.errors import InputError
from sgalign.io.files import read_json, reading

VERSION = 1
SETTINGS = "settings.json"
SUMMARY = "summary.json"
ROWS = "rows.jsonl"
PREDICTIONS = "predictions.jsonl"
JOURNAL = "unfinished.jsonl"


class RunSettings(msgspec.Struct, frozen=True):
    """Everything that the scores depend on. A folder takes only the run whose settings equal these."""

    version: int
    sgalign: str
    method: str
    benchmark: Description
    conditions: tuple[str, ...]
    settings: dict[str, Any]
    extractor: str | None
    hashes: dict[str, str]
    """Of the weights, the user's code or the predictions file."""


@dataclass(frozen=True)
class Run:
    folder: Path
    settings: RunSettings
    summary: dict[str, Any]
    rows: tuple[Row, ...]

    def rows_of(self, condition: str) -> list[Row]:
        return [row for row in self.rows if row.condition == condition]


def read_run(folder: str | Path) -> Run:
    """A finished run."""
    folder = Path(folder)
    if not (folder / SETTINGS).is_file():
        raise InputError(f"{folder}: is no run, having no {SETTINGS}; give the --out folder of `sgalign eval`")
    settings = read_versioned(folder / SETTINGS, RunSettings, VERSION)
    if not (folder / SUMMARY).is_file():
        raise InputError(f"{folder}: the run has not finished; repeat its command to resume it")
    return Run(folder, settings, read_json(folder / SUMMARY, dict[str, Any]), tuple(read_rows(folder)))


def read_rows(folder: Path) -> Iterator[Row]:
    decoder = msgspec.json.Decoder(Row)
    with reading(folder / ROWS), (folder / ROWS).open("rb") as lines:
        yield from map(decoder.decode, lines)
