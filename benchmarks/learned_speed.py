"""How fast the learned models rank and train, on generated pairs of 43 nodes with 512 points each.

taskset -c 0 python benchmarks/learned_speed.py                       # one core
python benchmarks/learned_speed.py --device cuda --batch-pairs 32 --pairs 3200 --encoder pointnet --encoder pct
"""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import torch

from sgalign import Scene
from sgalign.cli.common import print_table
from sgalign.learned.config import ENCODERS, PRESETS, Architecture, Recipe
from sgalign.learned.dataset import PairSet, TrainingPair
from sgalign.learned.matcher import Matcher
from sgalign.learned.training import Trainer, choose_device
from sgalign.synthetic import make_pair

NODES = (21, 22)  # the official code was timed on pairs of 43 nodes
DISTINCT_PAIRS = 16
WARM_UP_STEPS = 2


def first_nodes(scene: Scene, count: int) -> Scene:
    ids = np.where(scene.point_nodes < count, scene.instance_ids, 0)
    return Scene.from_points(scene.points, ids, scene.labels, scene.relations, scene.attributes)


def generated_pairs() -> Iterator[TrainingPair]:
    for seed in itertools.count():
        pair = make_pair(seed)
        src, ref = first_nodes(pair.src, NODES[0]), first_nodes(pair.ref, NODES[1])
        anchors = [(a, b) for a, b in pair.matches.items() if a in src.index and b in ref.index]
        if anchors and (len(src.ids), len(ref.ids)) == NODES:
            yield TrainingPair(src, ref, anchors, str(seed))


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def measure(
    pairs: list[TrainingPair], architecture: Architecture, recipe: Recipe, count: int, device: torch.device
) -> list[str]:
    data = PairSet(pairs, architecture, device)
    trainer = Trainer(data, architecture, recipe, device)
    numbers = np.arange(count) % len(pairs)
    trainer.fit_epoch(1, np.resize(numbers, WARM_UP_STEPS * recipe.batch_pairs))
    training_s = seconds(trainer.fit_epoch, 2, numbers)  # ends by reading the loss, so it waits for the device

    def embed(number: int) -> None:
        with torch.inference_mode():
            trainer.network(data.batch(np.array([number]))).joint.cpu()

    trainer.network.eval()
    network_s = np.median([seconds(embed, number) for number in range(len(pairs))])
    matcher = Matcher(Path(), trainer.network.cpu(), {})
    whole_s = np.median([seconds(matcher, replace(pair.src), replace(pair.ref)) for pair in pairs])  # nothing cached
    return [f"{1000 * network_s:.1f}", f"{1000 * whole_s:.1f}", f"{count / training_s:.1f}"]


@click.command(help=__doc__)
@click.option("--pairs", "count", default=64, help="How many pairs to train on.")
@click.option("--batch-pairs", default=Recipe.batch_pairs)
@click.option("--encoder", "encoders", type=click.Choice(ENCODERS), multiple=True, default=["pointnet"])
@click.option("--device", default="cpu")
def main(count: int, batch_pairs: int, encoders: tuple[str, ...], device: str) -> None:
    pairs = list(itertools.islice(generated_pairs(), min(count, DISTINCT_PAIRS)))
    recipe, where = Recipe(batch_pairs=batch_pairs), choose_device(device)
    rows = [
        [preset, encoder, *measure(pairs, Architecture.named("sgaligner", preset, encoder), recipe, count, where)]
        for encoder in encoders
        for preset in PRESETS
    ]
    headers = ["preset", "encoder", "network, ms a pair", "from raw scenes on the CPU, ms a pair", "training, pairs/s"]
    print_table(headers, rows, f"Synthetic pairs on {where}; CPU threads: {torch.get_num_threads()}")


if __name__ == "__main__":
    main()
