"""Opening a benchmark: a folder that `prepare` wrote, or one from the official SGAligner scripts."""

from collections.abc import Iterable
from pathlib import Path

from sgalign.benchmark.conditions import expand
from sgalign.benchmark.storing.dataset import Benchmark
from sgalign.benchmark.storing.official import OfficialFolder, anchor_files
from sgalign.benchmark.storing.prepared import MANIFEST, PreparedBenchmark
from sgalign.errors import InputError


def open_benchmark(
    folder: str | Path, split: str | None = None, conditions: str | Iterable[str] | None = None
) -> Benchmark:
    """A map-style data set of the benchmark's pairs, or of those of some `conditions`.

    `split` says which of an official folder's splits to prefer, where it has several. The default is val.
    """
    benchmark = _opened(Path(folder), split)
    if conditions is not None:
        benchmark.indexed = expand(conditions, with_needs=False)
        if not len(benchmark):
            held = ", ".join(benchmark.description.counts)
            raise InputError(f"{folder}: has no pair of {', '.join(benchmark.indexed)}; it holds {held}")
    return benchmark


def _opened(folder: Path, split: str | None) -> Benchmark:
    if (folder / MANIFEST).is_file():
        return PreparedBenchmark(folder)
    if anchor_files(folder):
        return OfficialFolder(folder, split or "val")
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder; make a benchmark with `sgalign prepare`")
    raise InputError(
        f"{folder}: is no benchmark, having neither {MANIFEST} nor files/anchors_val.json; run `sgalign prepare` on it"
    )


def open_split(folder: str | Path, split: str | None) -> Benchmark:
    """As `open_benchmark`, but a folder that lacks the split asked for is refused."""
    benchmark = open_benchmark(folder, split)
    if split not in (None, held := benchmark.description.split):
        raise InputError(f"{folder}: holds the split {held}, not {split}; prepare that split, or leave out --split")
    return benchmark
