"""Time `sgalign.load` on generated files of each format, with the peak memory of the process that loads.

python benchmarks/formats.py --points 20000 1000000 10000000 --objects 500 5000 --memory-cap-gb 4
"""

import argparse
import importlib.util
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import map_files

from sgalign import Scene, load

OBJECTS_IN_A_CLOUD = 500
REPEAT_FOR_S = 0.5


def peak_memory_mb() -> float:
    """From Linux's own count, which unlike getrusage starts afresh in a new program."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1e3


def time_load(path: str, memory_cap_gb: float) -> None:
    """The best of as many loads as fit in a moment, so that a small file's time leaves out imports."""
    resource.setrlimit(resource.RLIMIT_DATA, (int(memory_cap_gb * 1e9),) * 2)
    times_s: list[float] = []
    while sum(times_s) < REPEAT_FOR_S:
        start = time.perf_counter()
        load(path)
        times_s.append(time.perf_counter() - start)
    print(json.dumps([min(times_s), peak_memory_mb()]))


def measure(writer: Callable[[Scene, Path], Path], scene: Scene, memory_cap_gb: float) -> str:
    """One row of the table. The file is loaded by a fresh process."""
    with tempfile.TemporaryDirectory() as folder:
        path = writer(scene, Path(folder))
        size_mb = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file()) / 1e6
        command = [sys.executable, __file__, "--load", str(path), "--memory-cap-gb", str(memory_cap_gb)]
        seconds, peak_mb = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    size = f"{len(scene.points):,} points" if scene.has_points else f"{len(scene.ids):,} objects"
    return f"| {writer.__name__} | {size} | {size_mb:,.1f} | {1e3 * seconds:,.1f} | {peak_mb:,.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--points", type=int, nargs="*", default=[20_000, 1_000_000])
    parser.add_argument("--objects", type=int, nargs="*", default=[500, 5000])
    parser.add_argument("--only", nargs="*", help="formats, named as in the first column")
    parser.add_argument("--memory-cap-gb", type=float, default=4.0)
    parser.add_argument("--load", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.load:
        return time_load(options.load, options.memory_cap_gb)
    print("| Format (synthetic) | Size | File, MB | Load, ms | Peak, MB |\n|---|---|---|---|---|")
    cases = [
        ((*map_files.CLOUD_WRITERS, map_files.kitti), map_files.blobs(count, OBJECTS_IN_A_CLOUD))
        for count in options.points
    ]
    cases += [(map_files.OBJECT_WRITERS, map_files.object_list(count)) for count in options.objects]
    for writers, scene in cases:
        for writer in writers:
            is_installed = importlib.util.find_spec(map_files.EXTRA_MODULES.get(writer, "numpy")) is not None
            if is_installed and (not options.only or writer.__name__ in options.only):
                print(measure(writer, scene, options.memory_cap_gb), flush=True)


if __name__ == "__main__":
    main()
