"""Score: small networks that turn named measurements into log odds. `calibration/fit.py` writes them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

Measurements = Mapping[str, np.ndarray]
"""By name, a value for each pose or each pair of nodes. None has a unit."""


@dataclass(frozen=True, eq=False)
class Model:
    names: tuple[str, ...]
    layers: tuple[np.ndarray, ...]
    """Each has the rows: lower limit, upper limit, then a weight per output; and a column per input, then the bias.

    A layer first clips its inputs. That is the only non-linearity, and in the first layer it keeps each measurement
    within the range that the fit has seen.
    """
    ceiling: float
    """The highest confidence that the places left out of the fit bear out."""
    rivalry: tuple[float, float] = (0.0, 0.0)
    """For `bar`: how far it follows the rivals, and the log odds of one rival that is always there."""

    def log_odds(self, measurements: Measurements) -> np.ndarray:
        values = np.array([measurements[name] for name in self.names], np.float32)
        for layer in self.layers:
            values = layer[2:, :-1] @ values.clip(layer[0, :-1, None], layer[1, :-1, None]) + layer[2:, -1:]
        return values[0].astype(float)

    def bar(self, log_odds: np.ndarray) -> np.ndarray:
        """The log odds of "none is right", beside those of the alternatives along the last axis, best first.

        All but the best are wrong, so they show how well a wrong answer scores in this very case.
        """
        return self.rivalry[0] * np.logaddexp.reduce(log_odds[..., 1:], -1, initial=self.rivalry[1], keepdims=True)

    def arrays(self) -> dict[str, np.ndarray]:
        layers = {f"layer{depth}": layer for depth, layer in enumerate(self.layers)}
        return {
            "names": np.array(self.names),
            "ceiling": np.array(self.ceiling),
            "rivalry": np.array(self.rivalry),
            **layers,
        }


@cache
def shipped_model(name: str, package: str = "sgalign.aligner") -> Model:
    with files(package).joinpath("models", f"{name}.npz").open("rb") as file, np.load(file) as arrays:
        layers = tuple(arrays[f"layer{depth}"] for depth in range(len(arrays.files) - 3))
        return Model(
            tuple(arrays["names"].tolist()), layers, float(arrays["ceiling"]), tuple(arrays["rivalry"].tolist())
        )


def shares(log_odds: np.ndarray) -> np.ndarray:
    """Probabilities of alternatives along the last axis, of which at most one holds."""
    top = log_odds.max(axis=-1, keepdims=True, initial=0)
    odds = np.exp(log_odds - top)
    return odds / (np.exp(-top) + odds.sum(axis=-1, keepdims=True))


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -log_odds))
