"""A walk round a ring of generated rooms (synthetic): the mosaic's error beside that of chaining the fragments.

python benchmarks/mosaic_loop.py --rooms 16 --seeds 3
"""

from itertools import pairwise

import click
import numpy as np

from sgalign import align, mosaic
from sgalign.cli.common import print_table
from sgalign.geometry.rigid import rmse_m
from sgalign.synthetic import View, make_building, walk_views


def chained(views: list[View]) -> list[np.ndarray]:
    """Each fragment aligned to the one before. Where that fails or errs, the chain is given the true pose."""
    poses = [np.eye(4)]
    for previous, view in pairwise(views):
        T, truth = align(view.scene, previous.scene).T_ref_from_src, previous.T_from(view)
        poses.append(poses[-1] @ (truth if T is None or rmse_m(T, truth, view.scene.points) > 0.2 else T))
    return poses


def errors_cm(poses: list[np.ndarray], views: list[View]) -> list[str]:
    """The mean and the worst error in the first fragment's frame, and that of the last fragment."""
    errors = [100 * rmse_m(T, views[0].T_from(view), view.scene.points) for T, view in zip(poses, views, strict=True)]
    return [f"{value:.1f}" for value in (np.mean(errors), max(errors), errors[-1])]


@click.command()
@click.option("--rooms", default=16)
@click.option("--seeds", default=3)
@click.option("--noise-m", default=0.02)
def main(rooms: int, seeds: int, noise_m: float) -> None:
    rows = []
    for seed in range(seeds):
        views = walk_views(make_building(seed, rooms, loop=True), seed, noise_m=noise_m)
        built = mosaic([view.scene for view in views])
        rows.append((seed, len(views), "chain", "", *errors_cm(chained(views), views)))
        rows.append((seed, len(views), "mosaic", len(built.components), *errors_cm(built.poses, views)))
    print_table(("seed", "fragments", "method", "components", "mean cm", "worst cm", "last cm"), rows, "Synthetic")


if __name__ == "__main__":
    main()
