"""Which objects of two registered maps are the same, those that moved included."""

import numpy as np

from sgalign.aligner.nodes import label_trust, shortlist, squared_distances
from sgalign.aligner.objects.chance import Chance, trusting
from sgalign.aligner.objects.fitting import shift_density
from sgalign.aligner.score import Measurements
from sgalign.geometry.rigid import moved

CARRIED_SHARE, CARRIED_SCALE = 0.1, 16  # of objects: moved across the room, by this many times the usual shift
CAUTIOUS, EAGER = 3.0, 100.0  # prior odds that an object has a counterpart at all; the model weighs both views
BALANCING_STEPS = 6


def counterpart_evidence(chance: Chance, T: np.ndarray) -> tuple[np.ndarray, Measurements]:
    affinity, centres, ref_centres = chance.affinity, moved(T, chance.src.sites.centres), chance.ref.sites.centres
    (partners,), (squared,) = chance.partners(T[None])
    in_place = (partners >= 0) / (1 + (squared / (2 * chance.noise_m) ** 2) ** 2)
    trust = label_trust(in_place, affinity.kind[np.arange(len(centres)), partners])

    def pair_odds(rows: slice) -> np.ndarray:
        squared = squared_distances(centres[rows], ref_centres)
        stayed, carried = (shift_density(squared, factor * chance.scale_m) for factor in (1, CARRIED_SCALE))
        by_place = ((1 - CARRIED_SHARE) * stayed + CARRIED_SHARE * carried) / chance.density
        # `trust` is about pairs of labels, and its root about one.
        return by_place * trusting(chance.surprise[rows], trust**0.5) * np.exp(trust * affinity.context[rows])

    columns, odds = shortlist(pair_odds, len(centres))
    i, j = np.repeat(np.arange(len(centres)), columns.shape[1]), columns.ravel()
    odds = odds.astype(float)
    same, different = trust * np.maximum(affinity.kind[i, j], 0), trust * np.maximum(-affinity.kind[i, j], 0)
    distance = np.log1p(((centres[i] - ref_centres[j]) ** 2).sum(axis=1) / chance.noise_m**2) / 2
    return columns, {
        "cautious_belief": _balanced(CAUTIOUS * odds, columns),
        "eager_belief": _balanced(EAGER * odds, columns),
        "odds": np.log(odds.ravel() + 1e-6),
        "distance": distance,
        "same": same,
        "same_and_far": same * distance,
        "different": different,
        "context": trust * affinity.context[i, j],
        "in_place": np.full(len(i), in_place.mean()),
    }


def _balanced(odds: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Log odds of each pair when every object has at most one partner, by belief propagation."""
    from_column = np.ones(columns.shape)
    for _ in range(BALANCING_STEPS):
        claims = odds * from_column
        from_row = odds / (1 + (claims.sum(axis=1, keepdims=True) - claims))
        from_column = 1 / (1 + (np.bincount(columns.ravel(), from_row.ravel())[columns] - from_row))
    return np.log(from_row * from_column + 1e-6).ravel()
