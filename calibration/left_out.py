"""What examples that a model has not seen say about it: how far to trust its odds, and how `align` does with it."""

import zlib
from dataclasses import astuple, dataclass, replace
from itertools import pairwise
from pathlib import Path

import click
import numpy as np
from kinds import Kind
from network import NEAR_MISS, NEAR_MISS_WEIGHT
from records import Record
from scipy.optimize import minimize

from sgalign import Settings
from sgalign.aligner.hints import checked_hints
from sgalign.aligner.pipeline import align_geometric
from sgalign.aligner.score import Model, shares

FOLDS = 3
SURE = 0.99
CONFIDENCE_BINS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, SURE, 1.0)
NEW_KIND = 0.1  # how often a place is taken to be of a kind that the fit has not seen

Models = dict[int | str | None, Model]
"""By what each has not seen: a fold of the places, a kind of place, or nothing."""


def folds_of(places: tuple[str, str]) -> set[int]:
    return {zlib.crc32(place.encode()) % FOLDS for place in places}


def subsets(records: list[Record]) -> dict[int | str | None, list[Record]]:
    """To fit `Models` on."""
    by_place = {fold: [r for r in records if fold not in folds_of(r.places)] for fold in range(FOLDS)}
    families = sorted({record.family for record in records})
    return {None: records, **by_place, **{f: [r for r in records if r.family != f] or records for f in families}}


def calibrated(kind: Kind, records: list[Record], models: Models) -> Models:
    """With the scale and offset of the odds, and the say of the rivals, that predict best what was left out."""
    tested = [(min(folds), r, 1.0) for r in records if len(folds := folds_of(r.places)) == 1]
    tested += [(record.family, record, NEW_KIND) for record in records]
    log_odds, errors = np.full((len(tested), max(len(r.errors) for r in records)), -np.inf), np.empty(len(tested))
    for row, (key, record, _) in enumerate(tested):
        scored = models[key].log_odds(dict(zip(record.names, record.values.T, strict=True)))
        log_odds[row, : len(scored)], errors[row] = np.sort(scored)[::-1], record.errors[scored.argmax()]
    weights = np.array([weight * kind.emphasis(record) for _, record, weight in tested])
    right, weights = errors < 1, weights * np.where((errors >= 1) & (errors < NEAR_MISS), NEAR_MISS_WEIGHT, 1)

    def chances(factor: float, offset: float, say: float, floor: float) -> np.ndarray:
        scaled = factor * log_odds + offset
        return shares(scaled - replace(models[None], rivalry=(say, floor)).bar(scaled))[:, 0]

    def surprise(parameters: np.ndarray) -> float:
        best = chances(*parameters)
        return np.average(-np.log(np.where(right, best, 1 - best) + 1e-4), weights=weights)

    bounds = (0.3, 2), (-9, 9), (0, 0.9), (-12, 0)
    factor, offset, *rivalry = minimize(surprise, [1, 0, *models[None].rivalry], bounds=bounds).x.tolist()
    sure = chances(factor, offset, *rivalry) > SURE
    ceiling = (weights[sure] @ right[sure] + 1) / (weights[sure].sum() + 2)

    def adjusted(model: Model) -> Model:
        last = model.layers[-1] * np.float32([[1], [1], [factor]])
        last[-1, -1] += offset
        return replace(model, layers=(*model.layers[:-1], last), ceiling=ceiling, rivalry=tuple(rivalry))

    return {key: adjusted(model) for key, model in models.items()}


@dataclass(frozen=True)
class Outcome:
    left_out: str
    family: str
    overlapping: bool
    given: bool
    right: bool
    confidence: float


def outcomes(kind: Kind, data: Path, models: Models, node_model: Model, seed: int) -> list[Outcome]:
    """`align` itself on new pairs: with a model that never saw their place, and with one that never saw its kind."""
    listed = []
    for example in kind.examples(data, seed):
        hints, folds = checked_hints(example.src, example.ref, **example.hints), folds_of(example.places)
        for left_out, key in [("kind of place", example.family)] + [("place", min(folds))] * (len(folds) == 1):
            stages = kind.using(models.get(key, models[None]), node_model)
            found = align_geometric(example.src, example.ref, Settings(), hints, stages)
            right = bool(found.hypotheses) and example.error(found.hypotheses[0].T_ref_from_src) < 1
            overlapping, given = example.relation == "overlap", found.reason is None
            listed.append(Outcome(left_out, example.family, overlapping, given, right, found.confidence))
    return listed


def report(listed: list[Outcome]) -> None:
    left_outs, families, overlapping, given, right, confidence = map(np.array, zip(*map(astuple, listed), strict=True))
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
