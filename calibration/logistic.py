"""Logistic regression over groups of alternatives, of which at most one is right."""

import numpy as np
from scipy.optimize import minimize

from sgalign.matching.calibration import Model, Term

RANGE_PERCENTILES = (0.05, 99.95)


def fit_model(names: list[str], values: np.ndarray, groups: np.ndarray, right: np.ndarray, ridge: float) -> Model:
    """`values` has a row per alternative, and `groups` numbers their groups from 0."""
    low, high = np.percentile(values, RANGE_PERCENTILES, axis=0)
    values = values.clip(low, high)
    mean, scale = values.mean(axis=0), values.std(axis=0) + 1e-9
    design = np.column_stack([(values - mean) / scale, np.ones(len(values))])
    none_right = np.bincount(groups, right) == 0
    penalty = ridge * np.append(np.ones(len(names)), 0)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = np.exp((design @ weights).clip(-200, 200))
        total, chosen = 1 + np.bincount(groups, odds), none_right + np.bincount(groups, odds * right)
        slope = odds / total[groups] - odds * right / chosen[groups]
        return np.log(total / chosen).sum() + penalty @ weights**2 / 2, slope @ design + penalty * weights

    fitted = minimize(loss, np.zeros(len(names) + 1), jac=True, method="L-BFGS-B").x
    weights = fitted[:-1] / scale
    terms = {name: Term(*map(_rounded, row)) for name, *row in zip(names, weights, low, high, strict=True)}
    return Model(_rounded(fitted[-1] - weights @ mean), terms)


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
