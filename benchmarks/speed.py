"""Time every API call and every command on small and large generated inputs (synthetic).

    python benchmarks/speed.py [--only align] [--small]

API times include preparing the scenes, and leave out imports and compilation. Command times are whole processes.
`load` has a table of its own, from benchmarks/formats.py.
"""

import importlib.util
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np
from scale import measured

from sgalign import Prior, Scene, align, changes, locate, mosaic, save
from sgalign.synthetic import (
    disguise,
    make_building,
    make_pair,
    make_rescan,
    make_room,
    object_map,
    overlapping_views,
    places,
    sensors,
)

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from shapes import forest

SEED = 2027
REPEAT_FOR_S = 1.0

# A case is (call, input, a function that makes the scenes). Those that the last flag marks as large can be skipped.
Case = tuple[str, str, Callable[[], list[Scene]], bool]


def room_pair(related: bool = True) -> list[Scene]:
    pair = make_pair(SEED)
    return [pair.src, pair.ref if related else make_pair(SEED + 1).ref]


def twice(scene: Scene, noise_m: float) -> list[Scene]:
    return [disguise(scene, SEED + side, noise_m).scene for side in range(2)]


def dense_room(points: int) -> list[Scene]:
    density = 400 * points / len(make_room(SEED).points)
    return twice(make_room(SEED, points_per_m2=density), 0.01)


def room_and_building(rooms: int) -> list[Scene]:
    building = make_building(SEED, rooms, loop=True)
    return [disguise(building.rooms[rooms // 3], SEED, 0.01).scene, building.scene]


def trees(count: int, related: bool = True) -> list[Scene]:
    rng = np.random.default_rng(SEED)
    return twice(forest(rng, count), 0.1) if related else [forest(rng, count), forest(rng, count)]


def lidar_scans(related: bool = True) -> list[Scene]:
    rng = np.random.default_rng(SEED)
    streets, rays = [places.make_street(rng) for _ in range(2)], sensors.spinning_lidar(64, steps=2000)
    scans = [
        street.scan(street.walk[stop], rays, 100, rng)
        for street, stop in ((streets[0], 70), (streets[not related], 80))
    ]
    return [disguise(Scene.from_points(scan.points), rng, 0.02).scene for scan in scans]


def repeating_place() -> list[Scene]:
    rng = np.random.default_rng(SEED)
    place = places.make_repeating(rng, SEED, oddities_per_bay=1.5)
    range_m = np.ptp(place.walk[:, 0]) / 8
    scans = [
        place.scan(place.walk[first : first + 20 : 4], sensors.all_round(8000, rng), range_m, rng) for first in (30, 40)
    ]
    return [disguise(scan, rng, 0.01).scene for scan in scans]


def placed_pair() -> list[Scene]:
    """In one frame, so that the identity is a good prior."""
    pair = make_pair(SEED)
    return [pair.src.transformed(pair.T_ref_from_src), pair.ref]


def fragments(rooms: int) -> list[Scene]:
    return [view.scene for room in range(rooms) for view in overlapping_views(make_room(SEED + room), room, 6)]


def query_and_maps(maps: int) -> list[Scene]:
    return [make_pair(SEED, scene=make_room(SEED)).src, *(make_room(SEED + room) for room in range(maps))]


def visits(points_per_m2: int) -> list[Scene]:
    rescan = make_rescan(SEED, points_per_m2=points_per_m2)
    return [rescan.before, disguise(rescan.after, SEED, 0.01).scene]


CASES: list[Case] = [
    ("align", "two sweeps of a room", room_pair, False),
    ("align", "sweeps of unrelated rooms", partial(room_pair, related=False), False),
    ("align --prior", "two sweeps of a room", placed_pair, False),
    ("align --scale free", "two sweeps of a room", room_pair, False),
    ("align --scale free", "sweeps of unrelated rooms", partial(room_pair, related=False), False),
    ("align --scale free", "1 million points a side", partial(dense_room, 10**6), False),
    ("align", "two LiDAR scans", lidar_scans, False),
    ("align", "LiDAR scans of unrelated streets", partial(lidar_scans, related=False), False),
    ("align", "two walks through a place that repeats", repeating_place, False),
    ("align", "1 million points a side", partial(dense_room, 10**6), False),
    ("align", "10 million points a side", partial(dense_room, 10**7), True),
    ("align", "a room and a 100-room building", partial(room_and_building, 100), True),
    ("align", "two 100-room buildings", lambda: twice(make_building(SEED, 100, loop=True).scene, 0.01), True),
    ("align", "a room's objects", lambda: twice(object_map(make_room(SEED)), 0.05), False),
    ("align", "500 trees", partial(trees, 500), False),
    ("align", "5,000 trees", partial(trees, 5000), True),
    ("align", "5,000 trees, unrelated", partial(trees, 5000, related=False), True),
    ("mosaic", "6 fragments", partial(fragments, 1), False),
    ("mosaic", "120 fragments", partial(fragments, 20), True),
    ("locate", "5 clouds", partial(query_and_maps, 5), False),
    ("locate", "200 clouds", partial(query_and_maps, 200), True),
    ("changes", "a room", partial(visits, 400), False),
    ("changes", "a room, 30 times as dense", partial(visits, 12_000), True),
]
CALLS: dict[str, Callable[[list[Scene]], Any]] = {
    "align": lambda scenes: align(*scenes),
    "align --prior": lambda scenes: align(*scenes, prior=Prior(np.eye(4), 0.3, 5)),
    "align --scale free": lambda scenes: align(*scenes, scale="free"),
    "mosaic": mosaic,
    "locate": lambda scenes: locate(scenes[0], scenes[1:]),
    "changes": lambda scenes: changes(*scenes),
}


def api_ms(call: str, scenes: list[Scene]) -> float:
    times_s: list[float] = []
    while sum(times_s) < REPEAT_FOR_S:
        unprepared = [replace(scene) for scene in scenes]
        start = time.perf_counter()
        CALLS[call](unprepared)
        times_s.append(time.perf_counter() - start)
    return 1000 * statistics.median(times_s)


def time_case(call: str, scenes: list[Scene]) -> str:
    with TemporaryDirectory() as name:
        paths = [Path(name, f"{number}.sgscene") for number in range(len(scenes))]
        for scene, path in zip(scenes, paths, strict=True):
            save(scene, path)
        np.savetxt(prior := Path(name, "prior.txt"), np.eye(4))
        values = {"mosaic": ("--out", Path(name, "out")), "align --prior": (prior, "--sigma", 0.3, 5)}
        command = measured(*call.split(), *values.get(call, ()), *paths)
    return f"{api_ms(call, scenes):,.1f} | {command}"


def benchmark_commands(pairs: int, folder: Path) -> Iterator[tuple[object, ...]]:
    bench, run = folder / "bench", folder / "run"
    yield "prepare", "--generate", pairs // 10, "--max-pairs", pairs, "--out", bench
    yield "inspect", bench
    yield "eval", bench, "--method", "geometric", "--out", run
    yield "score", bench, run / "predictions.jsonl", "--out", folder / "scored"
    yield "report", run, folder / "scored", "--out", folder / "report.html"
    if importlib.util.find_spec("torch"):
        yield "train", bench, "--epochs", 1, "--out", folder / "model"


@click.command(help=__doc__)
@click.option("--only", type=click.Choice([*CALLS, "benchmark", "start"]), multiple=True)
@click.option("--small", is_flag=True, help="Leave out the large inputs.")
def main(only: tuple[str, ...], small: bool) -> None:
    for warm_up in (room_pair(), trees(50)):
        changes(*warm_up)
    click.echo("| Call | Input | API, ms | Command |\n|---|---|---|---|")
    for call, title, make, large in CASES:
        if (not only or call in only) and not (large and small):
            click.echo(f"| {call} | {title} | {time_case(call, make())} |")
    for pairs in () if only and "benchmark" not in only else (20,) if small else (20, 400):
        with TemporaryDirectory() as name:
            for arguments in benchmark_commands(pairs, Path(name)):
                click.echo(f"| {arguments[0]} | {pairs} pairs | | {measured(*arguments)} |")
    if not only or "start" in only:
        with TemporaryDirectory() as name:
            click.echo(f"| --help | | | {measured('--help')} |\n| demo | | | {measured('demo', '--out', name)} |")


if __name__ == "__main__":
    main()
