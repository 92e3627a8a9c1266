"""Writing a run's folder so that a kill at any moment loses only the cases under way."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from sgalign.benchmark import run
from sgalign.benchmark.run import RunSettings
from sgalign.benchmark.running.evaluation import CaseResult
from sgalign.benchmark.storing.prepared import readable_json
from sgalign.benchmark.storing.rows import Row
from sgalign.benchmark.tables.exports import write_exports
from sgalign.benchmark.tables.summary import summarise
from sgalign.errors import InputError
from sgalign.io.atomic import write_file, writing
from sgalign.io.files import read_versioned


class Journal:
    """Outcomes are appended to one file, a line each. Once all are in, they become the run's lasting files."""

    def __init__(self, folder: Path, settings: RunSettings) -> None:
        self.folder, self._settings, self._path = folder, settings, folder / run.JOURNAL
        self._is_claimed = self._holds_this_run()
        if not self._is_claimed and folder.exists() and (not folder.is_dir() or any(folder.glob("[!.]*"))):
            raise InputError(f"{folder}: exists and is no run; choose a new or empty folder")

    @property
    def is_finished(self) -> bool:
        return (self.folder / run.SUMMARY).is_file()

    def recorded(self) -> set[str]:
        """The names of the cases that are done. A last line that a kill cut short is dropped."""
        names, length = set(), 0
        for outcome, size in self._outcomes():
            names.add(outcome.name)
            length += size
        if self._path.is_file():
            with self._path.open("r+b") as file:
                file.truncate(length)
        return names

    def record(self, outcome: CaseResult) -> None:
        if not self._is_claimed and not self._holds_this_run():  # only now: a run that cannot start claims no folder
            write_file(self.folder / run.SETTINGS, readable_json(self._settings))
        self._is_claimed = True
        with self._path.open("ab") as file:
            file.write(msgspec.json.encode(outcome) + b"\n")

    def finish(self, cases: set[str], benchmark: Path) -> None:
        """Write the figures of exactly these cases, unless the same command, started twice, already has."""
        if not self.is_finished:
            rows = self._write_predictions(cases)
            with writing(self.folder / run.ROWS) as file:
                file.writelines(msgspec.json.encode(row) + b"\n" for row in rows)
            with suppress(ValueError):  # on Windows, no path leads from one drive to another
                way = os.path.relpath(benchmark.resolve(), self.folder.resolve())
                write_file(self.folder / run.BENCHMARK_PATH, os.fsencode(way))
            write_exports(self.folder, self._settings, rows)
            write_file(self.folder / run.SUMMARY, readable_json(summarise(self._settings, rows)))
        self._path.unlink(missing_ok=True)

    def discard(self) -> None:
        """Give up an unfinished run."""
        if not self.is_finished:
            self._path.unlink(missing_ok=True)
            (self.folder / run.SETTINGS).unlink(missing_ok=True)

    def _holds_this_run(self) -> bool:
        """False for a folder without a run. One with another run is refused."""
        if not (self.folder / run.SETTINGS).is_file():
            return False
        earlier = read_versioned(self.folder / run.SETTINGS, RunSettings, "a run", run.VERSION)
        _check_same(self.folder, earlier, self._settings)
        return True

    def _write_predictions(self, cases: set[str]) -> list[Row]:
        """Gives the rows that go with them."""
        awaited, rows = set(cases), []
        with writing(self.folder / run.PREDICTIONS) as predictions:
            for outcome, _ in self._outcomes():
                if outcome.name in awaited:
                    awaited.remove(outcome.name)
                    rows += outcome.rows
                    if bytes(outcome.prediction) != b"null":
                        predictions.write(bytes(outcome.prediction) + b"\n")
            if awaited:
                raise InputError(f"{self._path}: has lost {len(awaited):,} of its cases; repeat the command")
        return rows

    def _outcomes(self) -> Iterator[tuple[CaseResult, int]]:
        """Each whole line's outcome and its length in bytes, up to the first that is not whole."""
        if not self._path.is_file():
            return
        decoder = msgspec.json.Decoder(CaseResult)
        with self._path.open("rb") as lines:
            for line in lines:
                try:
                    outcome = decoder.decode(line)
                except msgspec.DecodeError:
                    return
                if line.endswith(b"\n"):
                    yield outcome, len(line)


def _check_same(folder: Path, earlier: RunSettings, wanted: RunSettings) -> None:
    before, now = (_flattened(msgspec.json.decode(msgspec.json.encode(each))) for each in (earlier, wanted))
    for key in before | now:
        if before.get(key) != now.get(key):
            raise InputError(
                f"{folder}: holds a run with other settings ({key} was {before.get(key)}, and is now {now.get(key)}); "
                "choose another folder, or delete this one"
            )


def _flattened(values: dict[str, object], prefix: str = "") -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in values.items():
        flat |= _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat
