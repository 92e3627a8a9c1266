"""The fitted part of the aligner: a few logistic models over named measurements. `calibration/fit.py` writes them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files

import msgspec
import numpy as np

Measurements = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Term:
    weight: float
    low: float
    high: float
    """A measurement counts only within the range that the fit has seen, so that nothing is extrapolated."""


@dataclass(frozen=True)
class Model:
    bias: float
    terms: dict[str, Term]

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.array([(term.weight, term.low, term.high) for term in self.terms.values()]).T

    def log_odds(self, measurements: Measurements) -> np.ndarray:
        weights, low, high = self._columns
        values = np.array([measurements[name] for name in self.terms]).T
        return values.clip(low, high) @ weights + self.bias


@cache
def models() -> dict[str, Model]:
    return msgspec.json.decode(files(__package__).joinpath("calibration.json").read_bytes(), type=dict[str, Model])


def shares(log_odds: np.ndarray) -> np.ndarray:
    """Probabilities of alternatives along the last axis, of which at most one holds."""
    top = log_odds.max(axis=-1, keepdims=True, initial=0)
    odds = np.exp(log_odds - top)
    return odds / (np.exp(-top) + odds.sum(axis=-1, keepdims=True))


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -log_odds))
