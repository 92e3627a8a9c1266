"""The fitted part of the aligner: a few logistic models over named measurements. `calibration/fit.py` writes them."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from functools import cache, cached_property
from importlib.resources import files

import msgspec
import numpy as np

Measurements = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Term:
    """How one measurement adds to the log odds: along a line with one knee."""

    weight: float
    low: float
    high: float
    """A measurement counts only within the range that the fit has seen, so that nothing is extrapolated."""
    knee: float
    extra_weight: float


@dataclass(frozen=True)
class Model:
    bias: float
    terms: dict[str, Term]
    bends: tuple[tuple[float, float], ...] = ()
    """(from where, by how much) the slope changes, so that log odds come true also where the sum is not linear."""

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.array([astuple(term) for term in self.terms.values()]).T

    def log_odds(self, measurements: Measurements) -> np.ndarray:
        weights, low, high, knees, extra_weights = self._columns
        values = np.array([measurements[name] for name in self.terms]).T.clip(low, high)
        linear = values @ weights + np.maximum(values - knees, 0) @ extra_weights + self.bias
        return linear + sum(slope * np.maximum(linear - start, 0) for start, slope in self.bends)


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
