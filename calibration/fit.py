"""Fit the aligner's calibration, and report how it does on rooms left out of the fit.

    python calibration/fit.py DATA

DATA holds `rooms/*.npz`, `depth/*.npz` and `objects.json.gz`; docs/aligner.md describes them. The search that collects
the measurements stops early by the calibration in place, so fit twice after adding or changing a measurement.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path

import click
import msgspec
import numpy as np
from cloud_examples import cloud_examples
from logistic import fit_model, with_bends
from measure import Record, measure
from object_examples import object_examples

from sgalign import Settings
from sgalign.aligner.calibration import Model, models
from sgalign.aligner.verdict import decide
from sgalign.io.atomic import write_file

TARGET = Path(__file__).parent.parent / "src" / "sgalign" / "aligner" / "calibration.json"
EXAMPLES = {"cloud": cloud_examples, "object": object_examples}
FOLDS = 5
POSE_RIDGE, NODE_RIDGE = 2.0, 5.0
NODE_RECORDS = 2500  # each gives hundreds of node pairs
CONFIDENCE_BINS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99, 1.0)


def fit_poses(records: list[Record]) -> Model:
    candidates = [candidate for record in records for candidate in record.candidates]
    values = np.array([list(candidate.evidence.values()) for candidate in candidates])
    groups = np.repeat(np.arange(len(records)), [len(record.candidates) for record in records])
    right = np.concatenate([record.errors < 1 for record in records])
    names = list(candidates[0].evidence)
    model = fit_model(names, values, groups, right, POSE_RIDGE)
    linear = model.log_odds(dict(zip(names, values.T, strict=True)))
    best = np.lexsort((-linear, groups))[np.flatnonzero(np.diff(groups, prepend=-1))]
    return with_bends(model, linear[best], right[best])


def fit_nodes(records: list[Record]) -> Model:
    known = [record for record in records if record.node_evidence][:NODE_RECORDS]
    values = np.concatenate([np.array(list(record.node_evidence.values()), float).T for record in known])
    right = np.concatenate([record.node_truth for record in known])
    return fit_model(list(known[0].node_evidence), values, np.arange(len(right)), right, NODE_RIDGE)


def left_out(records: list[Record]) -> Iterator[tuple[Record, float, bool]]:
    """Each record's confidence, and whether its best pose is right, by a model that saw neither of its rooms."""
    rooms = sorted({room for record in records for room in record.rooms})
    by_folds = defaultdict(list)
    for record in records:
        by_folds[frozenset(rooms.index(room) % FOLDS for room in record.rooms)].append(record)
    for folds, tested in by_folds.items():
        model = fit_poses([record for others, some in by_folds.items() if not others & folds for record in some])
        for record in tested:
            rescored = [replace(c, log_odds=float(model.log_odds(c.evidence))) for c in record.candidates]
            order = np.argsort([-candidate.log_odds for candidate in rescored])
            verdict = decide([rescored[index] for index in order], Settings.min_confidence)
            yield record, verdict.confidence, bool(record.errors[order[0]] < 1)


def report(records: list[Record]) -> None:
    tested, confidences, rights = zip(*left_out(records), strict=True)
    confidence, right = np.array(confidences), np.array(rights)
    given = confidence >= Settings.min_confidence
    click.echo(f"{'pairs':24}{'count':>7}{'right %':>9}{'wrong %':>9}")
    for relation, *details in sorted(
        {record.kind[:1] for record in tested} | {(r.kind[0], d) for r in tested for d in r.kind[1:]}
    ):
        among = np.array([r.kind[0] == relation and set(details) <= set(r.kind) for r in tested])
        shares = [100 * (given & outcome)[among].mean() for outcome in (right, ~right)]
        click.echo(f"{' '.join([relation, *details]):24}{among.sum():7}{shares[0]:9.1f}{shares[1]:9.1f}")
    click.echo(f"{'confidence':24}{'count':>7}{'mean':>9}{'right':>9}")
    for low, high in pairwise(CONFIDENCE_BINS):
        if (among := (confidence > low) & (confidence <= high)).any():
            title = f"{low} to {high}"
            click.echo(f"{title:24}{among.sum():7}{confidence[among].mean():9.3f}{right[among].mean():9.3f}")


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--kind", "kinds", type=click.Choice(list(EXAMPLES)), multiple=True, default=list(EXAMPLES))
@click.option("--pairs", default=10_000, help="Examples of each kind.")
@click.option("--seed", default=1)
@click.option("--out", default=TARGET, type=click.Path(path_type=Path))
def main(data: Path, kinds: tuple[str, ...], pairs: int, seed: int, out: Path) -> None:
    for kind in kinds:
        measured = map(measure, islice(EXAMPLES[kind](data, np.random.default_rng(seed)), pairs))
        records = [record for record in measured if record is not None]
        fitted = {f"{kind}_pose": fit_poses(records), f"{kind}_nodes": fit_nodes(records)}
        models().update(fitted)
        write_file(out, msgspec.json.format(msgspec.json.encode(models()), indent=0) + b"\n")
        click.secho(f"{kind}s, with whole rooms left out", bold=True)
        report(records)


if __name__ == "__main__":
    main()
