"""Whether many shuffled fragments of many rooms come out as the right components, in what time and memory.

python benchmarks/mosaic_scale.py --fragments 200                 # sweeps of the real rooms
python benchmarks/mosaic_scale.py --fragments 2000 --generated    # synthetic
"""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click
import numpy as np
import psutil
from tasks_data import cloud_rooms, data_option

from sgalign import Scene, mosaic
from sgalign.geometry.rigid import rmse_m
from sgalign.synthetic import View, make_room, partial_view

PLACED_M = 0.2
LEAST_POINTS = 1500  # a camera that faces a wall from close by sees less, and nothing could place that
SAMPLE_S = 0.1


def sweeps(scans: list[Scene], count: int, rng: np.random.Generator) -> Iterator[View]:
    while count:
        view = partial_view(scans[rng.integers(len(scans))], rng)
        if len(view.scene.points) >= LEAST_POINTS:
            count -= 1
            yield view


@contextmanager
def peak_memory() -> Iterator[list[int]]:
    """Samples of the resident bytes of this process and its workers."""
    samples, done, process = [0], threading.Event(), psutil.Process()

    def watch() -> None:
        while not done.wait(SAMPLE_S):
            with suppress(psutil.NoSuchProcess):
                samples.append(sum(each.memory_info().rss for each in [process, *process.children(recursive=True)]))

    threading.Thread(target=watch, daemon=True).start()
    yield samples
    done.set()


@click.command()
@data_option
@click.option("--fragments", default=200)
@click.option("--generated", is_flag=True, help="Use generated rooms.")
@click.option("--per-room", default=20, help="Fragments per generated room.")
@click.option("--keep", type=click.Choice(["labels", "instances", "points"]), default="labels")
@click.option("--workers", type=int)
@click.option("--seed", default=0)
def main(data: Path, fragments: int, generated: bool, per_room: int, keep: str, workers: int | None, seed: int) -> None:
    rng = np.random.default_rng(seed)
    if generated:
        rooms: Iterator[list[Scene]] = ([make_room(rng)] for _ in range(fragments // per_room))
    else:
        real = cloud_rooms(data)
        rooms, per_room = iter(real), fragments // len(real)
    made = [(room, view) for room, scans in enumerate(rooms) for view in sweeps(scans, per_room, rng)]
    room_of, views = zip(*(made[row] for row in rng.permutation(len(made))), strict=True)
    scenes = [view.scene for view in views]
    if keep != "labels":
        scenes = [Scene.from_points(s.points, s.instance_ids if keep == "instances" else None) for s in scenes]

    mosaic(scenes[:3])  # compiling is not timed
    with peak_memory() as samples:
        start, start_cpu = time.perf_counter(), time.process_time()
        built = mosaic(scenes, workers=workers)
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - start_cpu

    mixed = sum(len({room_of[index] for index in members}) > 1 for members in built.components)
    pieces = Counter(room for members in built.components for room in {room_of[index] for index in members})
    errors_m = np.array(
        [
            rmse_m(built.poses[index], views[first].T_from(views[index]), scenes[index].points)
            for first, *others in built.components
            for index in others
        ]
    )
    print(f"{len(scenes)} fragments of {len(pieces)} {'synthetic' if generated else 'real'} rooms")
    print(f"components {len(built.components)}; mixing rooms {mixed}; rooms whole {list(pieces.values()).count(1)}")
    print(f"misplaced {np.count_nonzero(errors_m > PLACED_M)}; median error {100 * np.median(errors_m):.1f} cm")
    print(f"links held {len(built.links)}, rejected {len(built.rejected)}")
    print(f"{seconds:.1f} s ({cpu_seconds:.1f} s of CPU in this process); {max(samples) / 1e9:.2f} GB at the peak")


if __name__ == "__main__":
    main()
