"""Fit the aligner's models from nothing, and report how `align` does on places and kinds of place left out of the fit.

    python calibration/fit.py DATA

It needs the `learn` extra. docs/aligner.md describes DATA.
"""

import io
from concurrent.futures import Executor
from functools import partial
from pathlib import Path

import click
import cloud_examples
import left_out
import numpy as np
import object_examples
from kinds import BATCH, UNDECIDED, Kind
from loky import get_reusable_executor
from network import fit_model
from records import Record, records_of

from sgalign.aligner.score import Model
from sgalign.io.atomic import write_file

TARGET = Path(__file__).parent.parent / "src" / "sgalign" / "aligner" / "models"
FIRST_SHARE, TEST_SHARE = 0.08, 0.15  # of the pairs: for a first model that guides the search, and for each report
KINDS = {"cloud": cloud_examples.KIND, "object": object_examples.KIND}


def batch_records(kind: Kind, data: Path, model: Model, seed: int) -> list[tuple[list[Record], list[Record]]]:
    return [records_of(example, kind.using(model)) for example in kind.examples(data, seed)]


def collect(pool: Executor, kind: Kind, data: Path, model: Model, seeds: range) -> tuple[list[Record], list[Record]]:
    found = [
        each for batch in pool.map(partial(batch_records, kind, data, model), seeds, chunksize=8) for each in batch
    ]
    return [record for poses, _ in found for record in poses], [record for _, nodes in found for record in nodes]


def save(name: str, model: Model) -> None:
    np.savez_compressed(stored := io.BytesIO(), **model.arrays())
    write_file(TARGET / f"{name}.npz", stored.getvalue())


def fit(pool: Executor, kind: Kind, data: Path, pairs: int) -> None:
    train, batches = kind.pose_model, pairs // BATCH
    first = train(collect(pool, kind, data, UNDECIDED, range(round(FIRST_SHARE * batches)))[0])
    poses, nodes = collect(pool, kind, data, first, range(batches, 2 * batches))
    parts = left_out.subsets(poses)
    models = left_out.calibrated(kind, poses, dict(zip(parts, pool.map(train, parts.values()), strict=True)))
    node_model = fit_model(nodes, (), kind.node_recipe)
    save(f"{kind.stages.name}_pose", models[None])
    save(f"{kind.stages.name}_nodes", node_model)

    seeds = range(2 * batches, round((2 + TEST_SHARE) * batches))
    tested = pool.map(partial(left_out.outcomes, kind, data, models, node_model), seeds, chunksize=8)
    left_out.report([outcome for batch in tested for outcome in batch])


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--kind", "names", type=click.Choice(list(KINDS)), multiple=True, help="Fit only these.")
@click.option("--pairs", type=int, help="Of each kind.")
@click.option("--workers", type=int, help="Processes; by default one per core.")
def main(data: Path, names: tuple[str, ...], pairs: int | None, workers: int | None) -> None:
    pool = get_reusable_executor(workers, timeout=3600, env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"})
    for name in names or KINDS:
        click.echo(f"\n{name} maps")
        fit(pool, KINDS[name], data, pairs or KINDS[name].pairs)


if __name__ == "__main__":
    main()
