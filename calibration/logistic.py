"""Logistic regression over groups of alternatives, of which at most one is right."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from sgalign.aligner.calibration import Model, Term

BENDS = (0.5, 4.0)
RANGE_PERCENTILES = (0.05, 99.95)


def fit_model(names: list[str], values: np.ndarray, groups: np.ndarray, right: np.ndarray, ridge: float) -> Model:
    """`values` has a row per alternative, and `groups` numbers their groups from 0."""
    low, high = np.percentile(values, RANGE_PERCENTILES, axis=0)
    values = values.clip(low, high)
    # Knees lie where right and wrong meet: halfway between the two means.
    knees, scale = (values[right].mean(axis=0) + values[~right].mean(axis=0)) / 2, values.std(axis=0) + 1e-9
    centred = (values - knees) / scale
    fitted, bias = _regress(np.hstack([centred, np.maximum(centred, 0)]), groups, right, ridge)
    weights, extra_weights = fitted.reshape(2, -1) / scale
    rows = zip(names, weights, low, high, knees, extra_weights, strict=True)
    return Model(_rounded(bias - weights @ knees), {name: Term(*map(_rounded, row)) for name, *row in rows})


def with_bends(model: Model, linear: np.ndarray, right: np.ndarray) -> Model:
    """Refit the log odds of each group's best alternative, the one that users see, as a line that may bend."""
    hinges = np.column_stack([linear, *(np.maximum(linear - start, 0) for start in BENDS)])
    (slope, *changes), bias = _regress(hinges, np.arange(len(right)), right, ridge=1.0)
    terms = {
        name: replace(term, weight=_rounded(slope * term.weight), extra_weight=_rounded(slope * term.extra_weight))
        for name, term in model.terms.items()
    }
    bends = [(slope * start + bias, change / slope) for start, change in zip(BENDS, changes, strict=True)]
    return Model(_rounded(slope * model.bias + bias), terms, tuple((_rounded(a), _rounded(b)) for a, b in bends))


def _regress(values: np.ndarray, groups: np.ndarray, right: np.ndarray, ridge: float) -> tuple[np.ndarray, float]:
    """Weights and bias."""
    design = np.column_stack([values, np.ones(len(values))])
    none_right = np.bincount(groups, right) == 0
    penalty = ridge * np.append(np.ones(values.shape[1]), 0)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = np.exp((design @ weights).clip(-200, 200))
        total, chosen = 1 + np.bincount(groups, odds), none_right + np.bincount(groups, odds * right)
        slope = odds / total[groups] - odds * right / chosen[groups]
        return np.log(total / chosen).sum() + penalty @ weights**2 / 2, slope @ design + penalty * weights

    fitted = minimize(loss, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B").x
    return fitted[:-1], fitted[-1]


def _rounded(value: float) -> float:
    return float(f"{value:.5g}")
