"""Every 3RScan rescan, as an object map, located among the reference maps; then again with its own room taken out.

python benchmarks/locate_rooms.py [--queries 50] [--no-labels]
"""

import time
from pathlib import Path

import click
import numpy as np
from tasks_data import data_option, object_rooms

from sgalign import Scene, locate
from sgalign.geometry.rigid import inverse, rmse_m
from sgalign.synthetic import disguise
from sgalign.tasks import Atlas

RIGHT_POSE_M = 0.3  # an object's centre shifts by about 0.1 m between two scans


@click.command()
@data_option
@click.option("--queries", type=int, help="Only so many rescans, drawn at random.")
@click.option("--no-labels", is_flag=True)
def main(data: Path, queries: int | None, no_labels: bool) -> None:
    def shown(scene: Scene) -> Scene:
        return Scene.from_objects(scene.ids, scene.centres) if no_labels else scene

    rng, rooms = np.random.default_rng(0), object_rooms(data)
    maps = [shown(room[0].scene) for room in rooms]
    rescans = [(number, scan) for number, room in enumerate(rooms) for scan in room[1:]]
    atlas = Atlas(maps)
    locate(maps[0], atlas)  # compiling and indexing are not timed

    rows, seconds = [], []
    for number, scan in (rescans[row] for row in rng.permutation(len(rescans))[:queries]):
        view = disguise(shown(scan.scene), rng)
        start = time.perf_counter(), time.process_time()
        best = locate(view.scene, atlas)[0]
        seconds.append((time.perf_counter() - start[0], time.process_time() - start[1]))
        truth, T = scan.T_room_from_scan @ inverse(view.T_view_from_scene), best.T_ref_from_src
        posed = best.map == number and T is not None and rmse_m(T, truth, view.scene.centres) < RIGHT_POSE_M
        elsewhere = locate(view.scene, maps[:number] + maps[number + 1 :])[0].T_ref_from_src is not None
        rows.append((best.map == number, posed, best.map != number and T is not None, elsewhere))

    first, posed, wrong, elsewhere = 100 * np.mean(rows, axis=0)
    wall_ms, cpu_ms = 1000 * np.mean(seconds, axis=0)
    print(f"{len(rows)} queries among {len(maps)} maps")
    print(
        f"right room first {first:.1f}%; with the right pose {posed:.1f}%; a wrong room first, with a pose {wrong:.1f}%"
    )
    print(f"given a pose though its room is not among the maps {elsewhere:.1f}%")
    print(f"{wall_ms:.0f} ms a query ({cpu_ms:.0f} ms of CPU)")


if __name__ == "__main__":
    main()
