"""Time `prepare`, `eval` and `score` on generated rooms, with the peak memory of each process; and time one real cut.

python benchmarks/scale.py --pairs 1932 19320
python benchmarks/scale.py --scan 3RScan/7272e161-a01b-20f6-8b5a-0b97efeb6545
"""

import argparse
import json
import math
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from sgalign.benchmark.prepare import prepare
from sgalign.benchmark.recipe import Recipe
from sgalign.cli import EXIT_NO_ALIGNMENT

SAMPLE_S = 0.1
PAIRS_PER_ROOM = 25  # a room and its rescan nearly always give more
MEGABYTE = 10**6


def measured(*arguments: object) -> str:
    """Run a command of sgalign; give its wall time, and the most memory that it and any one worker held."""
    start, own_peak, worker_peak = time.perf_counter(), 0, 0
    command = [sys.executable, "-m", "sgalign", *map(str, arguments)]
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):  # a process may end between two questions
                own_peak = max(own_peak, process.memory_info().rss)
                worker_peak = max([worker_peak, *(child.memory_info().rss for child in process.children())])
            with suppress(psutil.TimeoutExpired):
                process.wait(SAMPLE_S)
    if process.returncode not in (0, EXIT_NO_ALIGNMENT):
        sys.exit(f"failed: {' '.join(command)}")
    seconds = time.perf_counter() - start
    in_a_worker = f", {worker_peak / MEGABYTE:.0f} MB a worker" if worker_peak else ""
    return f"{seconds:.2f} s, {own_peak / MEGABYTE:.0f} MB{in_a_worker}"


def time_generated(pairs: int, method: str, workers: int, folder: Path) -> None:
    bench, run, spread = folder / "bench", folder / "run", ("--workers", workers)
    rooms = math.ceil(pairs / PAIRS_PER_ROOM)
    print(f"{pairs:,} synthetic pairs, {method}, {workers} workers")
    print("  prepare", measured("prepare", "--generate", rooms, "--max-pairs", pairs, "--out", bench, *spread))
    print("  eval   ", measured("eval", bench, "--method", method, "--out", run, *spread))
    print("  score  ", measured("score", bench, run / "predictions.jsonl", "--out", folder / "scored", *spread))
    summary = json.loads((run / "summary.json").read_text())
    disk = sum(path.stat().st_size for path in bench.rglob("*")) / MEGABYTE
    print(f"  {summary['pairs']:,} pairs in {disk:.0f} MB on disk")
    print(f"  MRR {summary['mrr']:.3f}, RR {summary['rr']:.1f}, wrong poses {summary['wrong_poses']:.1f}")


def time_cut(scan: Path, folder: Path) -> None:
    start = time.perf_counter()
    manifest = prepare(scan, folder, Recipe("paper"))
    print(f"{scan.name}: {manifest.benchmark.counts['subscans']} pairs in {time.perf_counter() - start:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pairs", type=int, nargs="*", default=[], help="sizes of the generated benchmarks")
    parser.add_argument("--scan", type=Path, help="a 3RScan scan folder to read, cut under `paper` and write")
    parser.add_argument("--method", default="geometric")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    if not options.pairs and options.scan is None:
        parser.error("give --pairs or --scan")
    if options.scan is not None:
        with TemporaryDirectory() as folder:
            time_cut(options.scan, Path(folder))
    for pairs in options.pairs:
        with TemporaryDirectory() as folder:
            time_generated(pairs, options.method, options.workers, Path(folder))


if __name__ == "__main__":
    main()
