"""Likelihood ratios of "the same place" against "unrelated objects", for pairs under some poses.

A pair of maps has its own noise, its own share of objects that look as they did, and its own share that are found
again. None is known, so a grid of them is tried: an *account* is one point of that grid.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sgalign.aligner.objects.chance import Noise, crowd_density, shift_density, trusting
from sgalign.aligner.objects.pairing import Pairing, Pairs

NOISES = Noise(
    *np.array(
        [(median, median, 0) for median in (0.2, 0.35, 0.6, 1.0, 1.7, 2.8)]
        + [(median, median, 1) for median in (0.6, 1.1, 2.2)]
        + [
            (median, 2.7 * median, 0) for median in (0.35, 0.7, 1.3)
        ],  # as of trunks and poles, whose heights are unsure
        np.float32,
    ).T
)
CORES = NOISES.across / (1 + 0.3 * NOISES.wild)  # the median of the t distribution that is as narrow at its peak
UNUSUAL = np.float32(1.5) * (NOISES.through > NOISES.across)  # log odds against a noise, before any pose
PEAKS = shift_density(NOISES, 0, 0, 0)
TRUSTS = np.array([0.95, 0.6, 0.0], np.float32)  # the share of objects that look as they did
SHARES = np.array([0.3, 0.65, 0.92], np.float32)  # and that are found again
FREE_OBJECTS = 2  # six degrees of freedom put so many exactly in place

Account = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Indices into SHARES, TRUSTS and NOISES, one per pose."""


@dataclass(frozen=True, eq=False)
class Evidence:
    pairing: Pairing
    pairs: Pairs

    @cached_property
    def weights(self) -> np.ndarray:
        return self.pairing.own.sites.weights[self.pairs.objects].astype(np.float32)

    @property
    def inside(self) -> np.ndarray:
        return self.pairs.inside

    @cached_property
    def _odds_and_peaks(self) -> tuple[np.ndarray, np.ndarray]:
        objects, partners, gaps, slacks, _ = self.pairs
        squares, noises = np.square(gaps, dtype=np.float32), NOISES.at(np.s_[:, None, None])
        rarity = (partners >= 0) / crowd_density(self.pairing.other, partners, noises)
        by_place = (
            shift_density(noises, squares[..., 0] + squares[..., 1], squares[..., 2], slacks if slacks.any() else 0)
            * rarity
        )
        odds = by_place * trusting(self.pairing.surprise.of(objects, partners), TRUSTS[:, None, None, None])
        near = by_place / (by_place + 1) + 1e-9
        peaks = np.log1p(rarity * PEAKS[:, None, None])
        return odds, (peaks * near).sum(axis=2) / near.sum(axis=2)

    @property
    def odds(self) -> np.ndarray:
        """By trust, noise, pose and object: of "the same object" against "a chance hit"."""
        return self._odds_and_peaks[0]

    @property
    def for_free(self) -> np.ndarray:
        """By noise and pose: the log ratio that any fitted pose has."""
        return FREE_OBJECTS * self._odds_and_peaks[1] + UNUSUAL[:, None]

    @cached_property
    def log_ratios(self) -> np.ndarray:
        """By share, trust, noise and pose. An object outside the other map counts neither way."""
        return np.log(1 + SHARES[:, None, None, None, None] * (self.odds - self.inside)) @ self.weights - self.for_free

    @cached_property
    def account(self) -> Account:
        """The best one of each pose."""
        ratios = self.log_ratios
        share, trust, noise = np.unravel_index(ratios.reshape(-1, ratios.shape[-1]).argmax(axis=0), ratios.shape[:-1])
        return share, trust, noise

    @cached_property
    def best(self) -> np.ndarray:
        return self.log_ratios.max(axis=(0, 1, 2))

    def found_again(self, account: Account) -> np.ndarray:
        """By pose and object: the chance that its partner is the same object."""
        share, trust, noise = account
        hits = SHARES[share, None] * self.odds[trust, noise, np.arange(len(self.inside))]
        return hits / (hits + 1 - SHARES[share, None] * self.inside)


def evidence_for(pairing: Pairing, poses: np.ndarray, objects: np.ndarray) -> Evidence:
    return Evidence(pairing, pairing.pairs(poses, objects))
