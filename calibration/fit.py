"""Fit the aligner's models from nothing, and report how `align` does on places and kinds of place left out of the fit.

    python calibration/fit.py DATA

It needs the `learn` extra. docs/aligner.md describes DATA.
"""

import io
import zlib
from concurrent.futures import Executor
from functools import partial
from itertools import pairwise
from pathlib import Path

import click
import cloud_examples
import numpy as np
import object_examples
from kinds import BATCH, UNDECIDED, Kind
from loky import get_reusable_executor
from network import fit_model
from records import Record, records_of

from sgalign import Settings
from sgalign.aligner.hints import checked_hints
from sgalign.aligner.pipeline import align_geometric
from sgalign.aligner.score import Model, shares
from sgalign.io.atomic import write_file

TARGET = Path(__file__).parent.parent / "src" / "sgalign" / "aligner" / "models"
FIRST_SHARE, TEST_SHARE = 0.08, 0.15  # of the pairs: for a first model that guides the search, and for each report
FOLDS = 3
SURE = 0.99
CONFIDENCE_BINS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, SURE, 1.0)


KINDS = {"cloud": cloud_examples.KIND, "object": object_examples.KIND}


def batch_records(kind: Kind, data: Path, model: Model, seed: int) -> list[tuple[list[Record], list[Record]]]:
    return [records_of(example, kind.using(model)) for example in kind.examples(data, seed)]


def collect(pool: Executor, kind: Kind, data: Path, model: Model, seeds: range) -> tuple[list[Record], list[Record]]:
    found = [
        each for batch in pool.map(partial(batch_records, kind, data, model), seeds, chunksize=8) for each in batch
    ]
    return [record for poses, _ in found for record in poses], [record for _, nodes in found for record in nodes]


def folds_of(places: tuple[str, str]) -> set[int]:
    return {zlib.crc32(place.encode()) % FOLDS for place in places}


def calibration(records: list[Record], fold_models: list[Model]) -> tuple[float, float]:
    """From places left out: the factor on log odds that predicts best, and the share of sure poses that were right."""
    tested = [(fold_models[min(folds)], r) for r in records if len(folds := folds_of(r.places)) == 1]
    log_odds, right = np.full((len(tested), max(len(r.errors) for r in records)), -np.inf), []
    for row, (model, record) in zip(log_odds, tested, strict=True):
        row[: len(record.errors)] = model.log_odds(dict(zip(record.names, record.values.T, strict=True)))
        right.append(record.errors[row.argmax()] < 1)

    def surprise(factor: float) -> float:
        best = shares(factor * log_odds).max(axis=1)
        return -np.log(np.where(right, best, 1 - best) + 1e-4).mean()

    factor = min(np.arange(0.5, 1.01, 0.025), key=surprise)
    sure = np.array(right)[shares(factor * log_odds).max(axis=1) > SURE]
    return factor, (sure.sum() + 1) / (len(sure) + 2)


def calibrated(model: Model, factor: float, ceiling: float) -> Model:
    return Model(model.names, (*model.layers[:-1], model.layers[-1] * np.float32([[1], [1], [factor]])), ceiling)


def batch_outcomes(kind: Kind, data: Path, models: dict, node_model: Model, seed: int) -> list[tuple]:
    """`align` itself on new pairs: with a model that never saw their place, and with one that never saw its kind."""
    outcomes = []
    for example in kind.examples(data, seed):
        hints, folds = checked_hints(example.src, example.ref, **example.hints), folds_of(example.places)
        for left_out, key in [("kind of place", example.family)] + [("place", min(folds))] * (len(folds) == 1):
            found = align_geometric(
                example.src, example.ref, Settings(), hints, kind.using(models.get(key, models[None]), node_model)
            )
            right = bool(found.hypotheses) and example.error(found.hypotheses[0].T_ref_from_src) < 1
            outcomes.append(
                (left_out, example.family, example.relation == "overlap", found.reason is None, right, found.confidence)
            )
    return outcomes


def report(outcomes: list[tuple]) -> None:
    left_outs, families, overlapping, given, right, confidence = map(np.array, zip(*outcomes, strict=True))
    for left_out in sorted(set(left_outs)):
        click.echo(f"\nEach {left_out} left out\n{'':18}  pairs  overlapping  right %  wrong %  sure  sure and wrong")
        for family in [*sorted(set(families)), "all"]:
            among = (left_outs == left_out) & ((families == family) | (family == "all"))
            wrong, sure = (given & ~right)[among], (given & (confidence >= SURE))[among]
            recall = 100 * (given & right)[among & overlapping].mean()
            counts = f"{family:18}{among.sum():7}{(among & overlapping).sum():13}"
            click.echo(f"{counts}{recall:9.1f}{100 * wrong.mean():9.1f}{sure.sum():6}{(sure & wrong).sum():16}")
        for low, high in pairwise(CONFIDENCE_BINS):
            if (among := (left_outs == left_out) & (low < confidence) & (confidence <= high)).any():
                click.echo(f"confidence {low:g} to {high:g}: {among.sum()} poses, {right[among].mean():.3f} right")


def save(name: str, model: Model) -> None:
    np.savez_compressed(stored := io.BytesIO(), **model.arrays())
    write_file(TARGET / f"{name}.npz", stored.getvalue())


def fit(pool: Executor, kind: Kind, data: Path, pairs: int) -> None:
    train, batches = kind.pose_model, pairs // BATCH
    first = train(collect(pool, kind, data, UNDECIDED, range(round(FIRST_SHARE * batches)))[0])
    poses, nodes = collect(pool, kind, data, first, range(batches, 2 * batches))
    subsets = {fold: [r for r in poses if fold not in folds_of(r.places)] for fold in range(FOLDS)}
    subsets |= {family: [r for r in poses if r.family != family] or poses for family in {r.family for r in poses}}
    whole, *others = pool.map(train, [poses, *subsets.values()])
    scaling, node_model = calibration(poses, others[:FOLDS]), fit_model(nodes, (), kind.node_recipe)
    save(f"{kind.stages.name}_pose", calibrated(whole, *scaling))
    save(f"{kind.stages.name}_nodes", node_model)

    models = {key: calibrated(model, *scaling) for key, model in zip([None, *subsets], [whole, *others], strict=True)}
    seeds = range(2 * batches, round((2 + TEST_SHARE) * batches))
    report(
        [
            each
            for batch in pool.map(partial(batch_outcomes, kind, data, models, node_model), seeds, chunksize=8)
            for each in batch
        ]
    )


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
