"""The time to add a sub-map to an atlas and to look the next one up, as the atlas grows (synthetic landmarks).

python benchmarks/locate_growing.py [--maps 1000] [--odometry]
"""

import time

import click
import numpy as np

from sgalign import Atlas, Scene, locate
from sgalign.cli.common import print_table
from sgalign.geometry.rigid import make_pose

STEP_M, WIDTH_M, PER_STEP, CLASSES, NOISE_M = 10.0, 20.0, 15, 8, 0.05
SKIPPED, TIMED = 10, 20


@click.command()
@click.option("--maps", default=1000)
@click.option("--odometry", is_flag=True)
def main(maps: int, odometry: bool) -> None:
    """A ring road of `maps` steps, driven once and then a little further. Only that last part closes loops."""
    rng, radius_m = np.random.default_rng(0), maps * STEP_M / (2 * np.pi)
    along, out = (
        rng.uniform(0, 2 * np.pi, maps * PER_STEP),
        radius_m + rng.uniform(-0.5, 0.5, maps * PER_STEP) * WIDTH_M,
    )
    world = np.column_stack([out * np.cos(along), out * np.sin(along), rng.uniform(0, 2, len(out))])
    classes, atlas, rows, times_ms, closed = rng.integers(CLASSES, size=len(world)), Atlas(), [], [], []
    stops = (maps // 10, maps - TIMED // 2, maps + TIMED + TIMED // 2)
    for step in range(stops[-1]):
        here = radius_m * np.array([np.cos(2 * np.pi * step / maps), np.sin(2 * np.pi * step / maps), 0])
        near = np.flatnonzero(np.linalg.norm(world - here, axis=1) < 1.5 * STEP_M)
        centres = world[near] - here + rng.normal(0, NOISE_M, (len(near), 3))
        submap = Scene.from_objects(range(len(near)), centres, dict(enumerate(classes[near])))
        pose, start = make_pose(translation=here) if odometry else None, time.process_time()
        if any(0 < stop - step <= TIMED + 1 for stop in stops):  # the first of each run catches up with the index
            closed.append(locate(submap, atlas, pose=pose, skip_recent=SKIPPED)[0].T_ref_from_src is not None)
        atlas.add(submap, pose=pose)
        times_ms.append(1000 * (time.process_time() - start))
        if step + 1 in stops:
            rows.append((len(atlas), sum(closed[-TIMED:]), *(f"{f(times_ms[-TIMED:]):.0f}" for f in (np.median, max))))
    print_table(("maps", f"closures of {TIMED}", "median ms of CPU", "worst"), rows, "Synthetic")


if __name__ == "__main__":
    main()
