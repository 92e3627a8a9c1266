"""Likelihood ratios of "the same place" against "unrelated objects", for pairs under some poses.

A pair of maps has its own noise, its own share of objects that look as they did, and its own share that are found
again. None is known, so a grid of them is tried: an *account* is one point of that grid.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sgalign.aligner.objects.chance import STUDENT_PEAK, crowd_density, shift_density, trusting
from sgalign.aligner.objects.pairing import Pairing, Pairs

# The scale across the map, and that through it: the heights of trunks and poles are far less sure than their places.
SCALES, DEPTHS = np.array(
    [(0.12, 0.12), (0.2, 0.2), (0.33, 0.33), (0.55, 0.55), (0.9, 0.9), (1.5, 1.5), (0.2, 0.55), (0.4, 1.1), (0.7, 2.0)],
    np.float32,
).T
TRUSTS = np.array([0.95, 0.6, 0.0], np.float32)
SHARES = np.array([0.3, 0.65, 0.92], np.float32)
FREE_OBJECTS = 2  # six degrees of freedom put so many exactly in place

Account = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Indices into SHARES, TRUSTS and SCALES, one per pose."""


@dataclass(frozen=True, eq=False)
class Evidence:
    pairing: Pairing
    pairs: Pairs

    @cached_property
    def weights(self) -> np.ndarray:
        return self.pairing.own.sites.weights[self.pairs.objects].astype(np.float32)

    @cached_property
    def inside(self) -> np.ndarray:
        return self.pairs.inside.astype(np.float32)

    @cached_property
    def _odds_and_peaks(self) -> tuple[np.ndarray, np.ndarray]:
        objects, partners, gaps, _ = self.pairs
        squares, scales, depths = np.square(gaps, dtype=np.float32), SCALES[:, None, None], DEPTHS[:, None, None]
        rarity = (partners >= 0) / crowd_density(self.pairing.other, partners, scales, depths)
        by_place = shift_density(squares[..., 0] + squares[..., 1], squares[..., 2], scales, depths) * rarity
        odds = by_place * trusting(self.pairing.surprise.of(objects, partners), TRUSTS[:, None, None, None])
        near = by_place / (by_place + 1) + 1e-9
        peaks = np.log1p(rarity * (STUDENT_PEAK / (scales * scales * depths)))
        return odds, (peaks * near).sum(axis=2) / near.sum(axis=2)

    @property
    def odds(self) -> np.ndarray:
        """By trust, scale, pose and object: of "the same object" against "a chance hit"."""
        return self._odds_and_peaks[0]

    @property
    def for_free(self) -> np.ndarray:
        """By scale and pose: the log ratio that any fitted pose has."""
        return FREE_OBJECTS * self._odds_and_peaks[1]

    @cached_property
    def log_ratios(self) -> np.ndarray:
        """By share, trust, scale and pose. An object outside the other map counts neither way."""
        return np.log(1 + SHARES[:, None, None, None, None] * (self.odds - self.inside)) @ self.weights - self.for_free

    @cached_property
    def account(self) -> Account:
        """The best one of each pose."""
        ratios = self.log_ratios
        share, trust, scale = np.unravel_index(ratios.reshape(-1, ratios.shape[-1]).argmax(axis=0), ratios.shape[:-1])
        return share, trust, scale

    @cached_property
    def best(self) -> np.ndarray:
        return self.log_ratios.max(axis=(0, 1, 2))

    def found_again(self, account: Account) -> np.ndarray:
        """By pose and object: the chance that its partner is the same object."""
        share, trust, scale = account
        hits = SHARES[share, None] * self.odds[trust, scale, np.arange(len(self.inside))]
        return hits / (hits + 1 - SHARES[share, None] * self.inside)


def evidence_for(pairing: Pairing, poses: np.ndarray, objects: np.ndarray) -> Evidence:
    return Evidence(pairing, pairing.pairs(poses, objects))
