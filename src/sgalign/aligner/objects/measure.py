"""The measurements from which a pose between two object maps is judged."""

import numpy as np

from sgalign.aligner.objects.chance import Chance, trusting
from sgalign.aligner.objects.fitting import shift_density
from sgalign.aligner.score import Measurements

# The pair's own noise is unknown, so each of these is tried. The middle ones decide which objects count as paired.
NOISE_FACTORS = np.array([0.3, 1.0, 2.5])[:, None, None, None]
LABEL_TRUSTS = np.array([0.97, 0.5, 0.0])[:, None, None]
IN_PLACE = 0.6  # the share of objects expected to have a counterpart that has not moved
FREE_OBJECTS = 3  # so many can always be made to fit, and are no evidence
HALF_PAIRED_ODDS = 2.0
HALF_SUPPORTING_ODDS = 8.0  # stricter, and with sure labels: a rival that pairs unlike objects is no twin
MIN_BREADTH = 1.0  # noise lengths; paired objects closer than this to one line leave a turn open


CONTRADICTIONS = ("different_labels", "off_prior")


def measure(chance: Chance, poses: np.ndarray) -> Measurements:
    partners, squared = chance.partners(poses)
    n_src, n_ref = chance.odds.shape
    pairs = np.arange(n_src), partners
    # Axes: noise factor, label trust, pose, object.
    by_place = shift_density(squared, chance.scale_m * NOISE_FACTORS) * ((partners >= 0) / chance.density[partners])
    odds = by_place * trusting(chance.surprise[pairs], LABEL_TRUSTS)
    expected = np.isfinite(squared)  # an object that lands outside the other map counts neither way
    gains = np.sort(_log_ratios(odds, expected, IN_PLACE), axis=-1)
    beyond_chance = _squashed(gains[..., :-FREE_OBJECTS].sum(axis=-1).max(axis=0))

    tightly, paired, loosely = odds[:, 1] / (odds[:, 1] + HALF_PAIRED_ODDS)
    count = paired.sum(axis=1) + 1e-6
    same, different = np.maximum(chance.affinity.kind[pairs], 0), np.maximum(-chance.affinity.kind[pairs], 0)
    breadth = _breadth(chance.src.sites.centres, paired / count[:, None]) / chance.noise_m
    support = (odds[1, 0] / (odds[1, 0] + HALF_SUPPORTING_ODDS)).sum(axis=1)
    misfit = 1 - support / np.maximum(expected.sum(axis=1), 1)
    evidence = {
        "beyond_chance": beyond_chance.max(axis=0),
        "with_sure_labels": beyond_chance[0],
        "without_labels": beyond_chance[2],
        "gain": _squashed(np.log1p(odds[1, 1]).sum(axis=1)),
        "paired": np.log1p(count),
        "loosely_paired": np.log1p(loosely.sum(axis=1)),
        "tightly_paired": np.log1p(tightly.sum(axis=1)),
        "expected": np.log1p(expected.sum(axis=1)),
        "spacing": np.full(len(poses), np.log(chance.src.spacing_m / chance.noise_m + 1)),
        "paired_share": count / n_src,
        "same_labels": np.log1p((paired * same).sum(axis=1)),
        "different_labels": np.log1p((paired * different).sum(axis=1)),
        "labels_in_place": (same * (partners >= 0)).sum(axis=1) / n_src,
        "context": (paired * chance.affinity.context[pairs]).sum(axis=1) / count,
        "breadth": np.log1p(breadth),
        "smaller_size": np.full(len(poses), np.log(n_src)),
        "larger_size": np.full(len(poses), np.log(n_ref)),
    }
    return evidence | {
        "misfit": misfit,
        "constraint": np.minimum(np.log(breadth / MIN_BREADTH + 0.1), count + 0.5 - FREE_OBJECTS).clip(max=1),
    }


def _log_ratios(odds: np.ndarray, expected: np.ndarray, in_place: float) -> np.ndarray:
    """Per object, of "the same place" against "unrelated"."""
    return np.log1p(in_place * (odds - expected))


def _squashed(log_ratio: np.ndarray) -> np.ndarray:
    """Linear near zero and logarithmic far from it, where more of the same adds little."""
    return np.arcsinh(log_ratio / 10)


def _breadth(centres: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Per row of weights, the spread of the centres across their longest axis."""
    offsets = centres - (weights @ centres)[:, None]
    scatter = (offsets.transpose(0, 2, 1) * weights[:, None]) @ offsets
    return np.sqrt(np.abs(np.linalg.eigvalsh(scatter)[:, 1]))
