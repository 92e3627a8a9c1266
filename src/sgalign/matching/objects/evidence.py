"""The measurements from which a pose between two object maps, and each pair of objects under it, is judged."""

from dataclasses import dataclass

import numpy as np

from sgalign.geometry.rigid import moved
from sgalign.matching.affinity import Affinity
from sgalign.matching.calibration import Measurements, models
from sgalign.matching.candidates import Candidate, make_candidates
from sgalign.matching.nodes import shortlist
from sgalign.matching.objects.fitting import assign, shift_density
from sgalign.matching.objects.prepared import Layout

SCALE_PER_NOISE = 0.6  # of Student's t, for which the median shift is then about the noise length
SEARCH_TRUST = 0.8  # the share of labels taken to be right while searching
# The pair's own noise is unknown, so the verdict weighs each of these.
LABEL_TRUSTS = np.array([0.97, 0.5, 0.0])
NOISE_FACTORS = np.array([0.3, 1.0, 2.0])
IN_PLACE = 0.6  # the share of objects expected to have a counterpart that has not moved
MIN_BREADTH = 1.0  # noise lengths; paired objects closer than this to one line leave a turn open
BALANCING_STEPS = 6


@dataclass(frozen=True, eq=False)
class Chance:
    """How remarkable it is for two objects to coincide."""

    noise_m: float
    scale_m: float
    surprise: np.ndarray
    """(n_src, n_ref): how much more alike a pair is than the source object and a random partner; 1 if unknown."""
    density: np.ndarray
    odds: np.ndarray
    """(n_src, n_ref): times the density of a shift, the odds of "the same object" against "a chance hit"."""

    @classmethod
    def of(cls, ref: Layout, affinity: Affinity, noise_m: float) -> "Chance":
        alike = affinity.kind + np.float32(1)
        surprise = alike / (alike.mean(axis=1, keepdims=True) + np.float32(1e-6))
        density = ref.density(noise_m).astype(np.float32)
        return cls(noise_m, SCALE_PER_NOISE * noise_m, surprise, density, _trusting(surprise, SEARCH_TRUST) / density)


def _trusting(surprise: np.ndarray, trust: np.ndarray | float) -> np.ndarray:
    return trust * surprise + (1 - trust)


def _assigned(src: Layout, ref: Layout, chance: Chance, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shape = len(poses), len(src.sites.centres)
    partners, squared = np.empty(shape, np.int64), np.empty(shape)
    assign(
        src.sites, ref.sites, chance.odds, chance.scale_m, poses, partners, squared, np.empty((len(chance.density), 2))
    )
    return partners, squared


def examine(src: Layout, ref: Layout, affinity: Affinity, chance: Chance, poses: np.ndarray) -> list[Candidate]:
    partners, squared = _assigned(src, ref, chance, poses)
    (n, m), rows = affinity.kind.shape, np.arange(len(src.sites.centres))
    # Axes: noise factor, label trust, pose, object.
    by_place = (
        shift_density(squared, chance.scale_m * NOISE_FACTORS[:, None, None, None])
        / chance.density[partners]
        * (partners >= 0)
    )
    odds = by_place * _trusting(chance.surprise[rows, partners], LABEL_TRUSTS[:, None, None])
    among = _among(src, ref, poses)
    # Three objects can always be made to fit, so the three best are no evidence.
    gains = np.sort(np.log(IN_PLACE * odds + 1 - IN_PLACE * among), axis=-1)
    beyond_chance = gains[..., :-3].sum(axis=-1).max(axis=0)
    paired = odds[1, 1] / (odds[1, 1] + 2)
    count = paired.sum(axis=1) + 1e-6
    kind = affinity.kind[rows, partners]
    breadth = _breadth(src.sites.centres, paired / count[:, None])
    misfit = 1 - count / np.maximum(among, paired).sum(axis=1).clip(1)
    evidence = {
        "beyond_chance": _squashed(beyond_chance.max(axis=0)),
        "with_sure_labels": _squashed(beyond_chance[0]),
        "with_loose_labels": _squashed(beyond_chance[1]),
        "without_labels": _squashed(beyond_chance[2]),
        "gain": _squashed(np.log1p(odds[1, 1]).sum(axis=1)),
        "paired": np.log(count + 1),
        "paired_share": count / n,
        "misfit": misfit,
        "same_labels": np.log1p((paired * np.maximum(kind, 0)).sum(axis=1)),
        "different_labels": np.log1p((paired * np.maximum(-kind, 0)).sum(axis=1)),
        "context": (paired * affinity.context[rows, partners]).sum(axis=1) / count,
        "shift": np.log((paired * squared).sum(axis=1) / count / chance.noise_m**2 + 0.05),
        "breadth": np.log(breadth / chance.noise_m + 0.5),
        "smaller_size": np.full(len(poses), np.log(n)),
        "larger_size": np.full(len(poses), np.log(m)),
    }
    pinned = (breadth > MIN_BREADTH * chance.noise_m) & (count > 2.5)
    return make_candidates(poses, models()["object_pose"].log_odds(evidence), misfit, pinned, evidence)


def _squashed(log_ratio: np.ndarray) -> np.ndarray:
    """Linear near zero and logarithmic far from it, where more of the same adds little."""
    return np.arcsinh(log_ratio / 10)


def _among(src: Layout, ref: Layout, poses: np.ndarray) -> np.ndarray:
    """Per pose, which source objects land among the reference's, where a counterpart is to be expected."""
    shape = len(poses), len(src.sites.centres)
    partners, squared = np.empty(shape, np.int64), np.empty(shape)
    anything = np.ones((shape[1], len(ref.sites.centres)), np.float32)
    assign(src.sites, ref.sites, anything, 1.0, poses, partners, squared, np.empty((len(ref.sites.centres), 2)))
    return squared < (2 * ref.spacing_m) ** 2


def _breadth(centres: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Per row of weights, the spread of the centres across their longest axis."""
    offsets = centres - (weights @ centres)[:, None]
    return np.sqrt(np.linalg.eigvalsh((offsets.transpose(0, 2, 1) * weights[:, None]) @ offsets)[:, 1].clip(0))


def node_evidence(
    src: Layout, ref: Layout, affinity: Affinity, chance: Chance, T: np.ndarray
) -> tuple[np.ndarray, Measurements]:
    rows = np.arange(len(src.sites.centres))
    partners, squared = (found[0] for found in _assigned(src, ref, chance, T[None]))
    close = (partners >= 0) / (1 + (squared / (2 * chance.noise_m) ** 2) ** 2)
    agreement = affinity.kind[rows, partners]
    trust = (close @ np.maximum(agreement, 0) + 0.5) / (close @ np.abs(agreement) + 0.55)
    centres = moved(T, src.sites.centres)
    squared = sum((centres[:, None, k] - ref.sites.centres[:, k]).astype(np.float32) ** 2 for k in range(3))
    # An object has stayed, or is seen from another side, or has been carried across the room.
    by_place = sum(
        share * shift_density(squared, np.float32(factor * chance.scale_m))
        for share, factor in ((0.7, 1), (0.2, 4), (0.1, 16))
    )
    odds = (
        by_place
        / chance.density
        * _trusting(chance.surprise, np.float32(trust**0.5))
        * np.exp(np.float32(trust) * affinity.context)
    )
    columns = shortlist(odds)
    i, j = np.repeat(rows, columns.shape[1]), columns.ravel()
    odds = odds[i, j].astype(float) + 1e-30
    kind = affinity.kind[i, j]
    same, different = trust * np.maximum(kind, 0), trust * np.maximum(-kind, 0)
    sure, eager = (_balanced(odds * weight, columns) for weight in (3.0, 100.0))
    distance = np.log(squared[i, j] / chance.noise_m**2 + 1) / 2
    return columns, {
        "belief": sure,
        "eager_belief": eager,
        "odds": np.log(odds + 1e-6),
        "distance": distance,
        "same": same,
        "same_and_far": same * distance,
        "different": different,
        "context": trust * affinity.context[i, j],
        "in_place": np.full(len(i), close.sum() / len(close)),
    }


def _balanced(odds: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Log odds of each pair when every object has at most one partner (belief propagation; Williams and Lau, 2014)."""
    odds, from_column = odds.reshape(columns.shape), np.ones(columns.shape)
    for _ in range(BALANCING_STEPS):
        claims = odds * from_column
        from_row = odds / (1 + (claims.sum(axis=1, keepdims=True) - claims))
        from_column = 1 / (1 + (np.bincount(columns.ravel(), from_row.ravel())[columns] - from_row))
    return np.log(from_row * from_column + 1e-6).ravel()
