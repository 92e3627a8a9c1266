"""From scans to a frozen benchmark."""

import math
import os
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import msgspec
import numpy as np

from sgalign.benchmark import conditions
from sgalign.benchmark.building.built import Built, Source, make_case
from sgalign.benchmark.building.sources import find_source
from sgalign.benchmark.recipe import Recipe
from sgalign.benchmark.storing import prepared
from sgalign.benchmark.storing.cases import Case, MosaicCase, PairCase
from sgalign.benchmark.storing.dataset import Description
from sgalign.benchmark.storing.prepared import Manifest, PreparedBenchmark
from sgalign.errors import InputError
from sgalign.io.atomic import write_file, writing
from sgalign.parallel import Executor

Progress = Callable[[int, int], None]
"""Called with how much is done, and how much there is."""

SCRATCH = ".unfinished"
_REQUIREMENTS = {
    conditions.PREDICTED: "a second segmentation: inseg.ply in the scan's folder, or --predicted",
    conditions.SAME_ROOM: "two sub-scans of a scan that have nothing in common",
    conditions.OTHER_ROOM: "two rooms",
    conditions.LOW_OVERLAP: "two sub-scans of a scan that each see much that the other does not",
    **dict.fromkeys(conditions.ACROSS_SCANS, "a rescan and its reference, both listed in 3RScan.json"),
}
_PASSED_OFF_AS = {**dict.fromkeys(conditions.APART, conditions.SUBSCANS), conditions.LISTED_APART: conditions.LISTED}


class NothingLeftError(InputError):
    """No scan gave a pair. `skipped` says why, for each."""

    def __init__(self, root: Path | None, skipped: dict[str, str]) -> None:
        first = "".join(f" ({what}: {why})" for what, why in list(skipped.items())[:1])
        super().__init__(f"{root or 'the generated rooms'}: no pair could be made{first}")
        self.skipped = skipped


def prepare(
    root: str | Path | None,
    out: str | Path,
    recipe: Recipe | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Manifest:
    """Make a benchmark of the scans under `root`, of the pairs that it lists, or of generated rooms.

    It appears whole or not at all. An earlier one in `out` is kept if it is the same, and refused otherwise.
    """
    root, out, recipe = None if root is None else Path(root), Path(out), recipe or Recipe()
    if recipe.predicted is not None:
        recipe = replace(recipe, conditions=(*recipe.conditions, conditions.PREDICTED))
    if root is not None and root.is_file() and set(recipe.conditions) <= {conditions.SUBSCANS, *conditions.FROM_LISTS}:
        recipe = replace(recipe, conditions=conditions.FROM_LISTS)
    source = find_source(root, recipe, ignore=out)
    earlier = _earlier_benchmark(out, recipe, source.protocol)
    with _scratch_folder(out) as scratch:
        catalogue = _Catalogue(source, recipe, progress)
        with writing(scratch / prepared.CASES) as file:
            file.writelines(
                msgspec.json.encode(case) + b"\n" for case in catalogue.cases(executor or Executor(1), scratch)
            )
        manifest = catalogue.manifest(prepared.file_hash(scratch / prepared.CASES))
        if not catalogue.counts:
            raise NothingLeftError(root, manifest.skipped)
        if earlier is None:
            _publish(scratch, out, catalogue, manifest)
        elif earlier.hash != manifest.benchmark.hash:
            raise _occupied(out)
    return manifest


class _Catalogue:
    """Admits the rooms' cases, and keeps the names and counts that the rest of the benchmark is written from."""

    def __init__(self, source: Source, recipe: Recipe, progress: Progress | None) -> None:
        self.source, self.recipe, self.progress = source, recipe, progress
        self.counts: Counter[str] = Counter()
        self.pairs: list[PairCase] = []
        self.scenes: set[str | None] = set()
        self.notes = Built()

    def cases(self, executor: Executor, folder: Path) -> Iterator[Case]:
        wanted = takewhile(lambda _: not self._is_full(), self.source.rooms)
        for done, built in enumerate(executor.map(lambda build: build(folder), wanted), 1):
            if self._is_full():
                continue  # how many rooms were already under way depends on the workers, so none of them counts
            self.notes.skipped |= built.skipped
            self.notes.virtual_sweeps += built.virtual_sweeps
            self.notes.spares |= built.spares
            yield from self._admitted(built.cases, rooms_left=len(self.source.rooms) - done + 1)
            if self.progress is not None:
                self.progress(done, len(self.source.rooms))
        if conditions.OTHER_ROOM in self.recipe.conditions:
            yield from self._admitted(self._strangers(), rooms_left=1)

    def manifest(self, cases_hash: str) -> Manifest:
        recipe = self.recipe
        counts = {name: self.counts[conditions.RIDES_ON.get(name, name)] for name in recipe.conditions}
        empty = {
            f"condition {name}": f"has no case; it needs {_REQUIREMENTS[name]}"
            for name, count in counts.items()
            if not count and name in _REQUIREMENTS
        }
        counts = {name: count for name, count in counts.items() if count}
        return Manifest(
            version=prepared.VERSION,
            benchmark=Description(
                cases_hash,
                self.source.protocol,
                self.source.kind,
                recipe.split,
                recipe.seed,
                counts,
                recipe.tolerance_m,
            ),
            rooms=len({pair.room for pair in self.pairs}),
            virtual_sweeps=self.notes.virtual_sweeps,
            skipped=self.notes.skipped | empty | self.source.skipped,
        )

    def _is_full(self) -> bool:
        return self.counts[self.recipe.conditions[0]] == self.recipe.max_pairs

    def _admitted(self, cases: Iterable[Case], rooms_left: int) -> Iterator[Case]:
        """Under a limit, a room gets an even share of what is left of it."""
        limit, earlier = self.recipe.max_pairs, self.counts.copy()
        for case in cases:
            share = math.inf if limit is None else (limit - earlier[case.condition]) / rooms_left
            if self.counts[case.condition] - earlier[case.condition] < share:
                self._note(case)
                yield case

    def _note(self, case: Case) -> None:
        self.counts[case.condition] += 1
        if isinstance(case, MosaicCase):
            self.scenes.update([*case.fragments, case.whole])
        else:
            self.scenes.update([case.src, case.ref, None if case.truth is None else case.truth.whole])
            self.pairs.append(msgspec.structs.replace(case, truth=None))

    def _strangers(self) -> Iterator[PairCase]:
        """For each overlapping pair, its source against the unused reference of another room that is most like its own.

        Like in its number of points, since the size of a file would otherwise tell.
        """
        positives = [pair for pair in self.pairs if pair.name in self.notes.spares]
        spares = [self.notes.spares[pair.name] for pair in positives]
        rooms = np.unique([pair.room for pair in positives], return_inverse=True)[1]
        sizes, is_free = np.log([spare.ref_points for spare in spares]), np.ones(len(spares), bool)
        for row in self.recipe.rng(conditions.OTHER_ROOM).permutation(len(spares)):
            if len(others := np.flatnonzero(is_free & (rooms != rooms[row]))):
                other, pair = others[np.abs(sizes[others] - sizes[row]).argmin()], positives[row]
                is_free[other] = False
                yield make_case(conditions.OTHER_ROOM, pair.room, pair.scan, spares[row].src, spares[other].ref, None)


def _publish(scratch: Path, out: Path, catalogue: _Catalogue, manifest: Manifest) -> None:
    now = time.time()
    for path in [*(scratch / prepared.SCENES).glob("*"), *(scratch / prepared.WHOLE_SCANS).glob("*")]:
        if path.stem not in catalogue.scenes:
            path.unlink()
        else:  # when two files were written would tell whether they are of one room
            os.utime(path, (now, now))
    # Sorted by their meaningless names, with the pairs that do not overlap passed off as ordinary ones.
    listed = (
        {
            "pair": pair.name,
            "condition": _PASSED_OFF_AS.get(pair.condition, pair.condition),
            "src": prepared.scene_file(Path(prepared.SCENES), pair.src).as_posix(),
            "ref": prepared.scene_file(Path(prepared.SCENES), pair.ref).as_posix(),
        }
        for pair in sorted(catalogue.pairs, key=lambda pair: pair.name)
    )
    write_file(scratch / prepared.PAIR_LIST, msgspec.json.Encoder().encode_lines(listed))
    for part in sorted(scratch.iterdir()):
        part.rename(out / part.name)
    write_file(out / prepared.MANIFEST, prepared.readable_json(manifest))


def _earlier_benchmark(out: Path, recipe: Recipe, protocol: str) -> Description | None:
    if (out / prepared.MANIFEST).is_file():
        earlier = PreparedBenchmark(out).description
        same_recipe = (earlier.protocol, earlier.split, earlier.seed) == (protocol, recipe.split, recipe.seed)
        if not same_recipe or not set(earlier.counts) <= set(recipe.conditions):
            raise _occupied(out)
        return earlier
    if out.exists() and (not out.is_dir() or any(path.name != SCRATCH for path in out.iterdir())):
        raise InputError(f"{out}: exists and is no benchmark; choose a new or empty folder")
    return None


def _occupied(out: Path) -> InputError:
    return InputError(f"{out}: holds another benchmark, which runs may depend on; choose another folder, or delete it")


@contextmanager
def _scratch_folder(out: Path) -> Iterator[Path]:
    scratch, is_new = (out / SCRATCH).resolve(), not out.exists()
    shutil.rmtree(scratch, ignore_errors=True)  # what a killed attempt left
    scratch.mkdir(parents=True)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        if is_new:
            with suppress(OSError):
                out.rmdir()
