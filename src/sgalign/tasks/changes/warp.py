"""The smooth part of what is left between two aligned scans: scale error and drift, which move no object."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

SPREAD = 0.02  # of the scan's radius: how far each term is expected to displace its edge
LEAST_NOISE = 1e-4  # of the radius
ROUNDS = 6
WIDTH_MEDIANS = 3.0  # of the robust loss; what is further off has moved


@dataclass(frozen=True, eq=False)
class Warp:
    """A displacement that is quadratic in the position."""

    centre: np.ndarray
    radius_m: float
    coefficients: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray, normals: np.ndarray, offsets_m: np.ndarray) -> Warp:
        """To how far each point must go along its normal. With few or noisy offsets, it stays near zero."""
        if len(points) == 0:
            return cls(np.zeros(3), 1.0, np.zeros((10, 3)))
        centre, radius_m = points.mean(axis=0), float(np.sqrt(points.var(axis=0).sum())) or 1.0
        design = (_terms((points - centre) / radius_m)[:, :, None] * normals[:, None]).reshape(len(points), -1)
        coefficients = np.zeros(design.shape[1])
        for _ in range(ROUNDS):
            residuals_m = np.abs(offsets_m - design @ coefficients)
            width_m = WIDTH_MEDIANS * np.median(residuals_m) + LEAST_NOISE * radius_m
            weighted = design.T / (1 + (residuals_m / width_m) ** 2) ** 2
            ridge = np.eye(len(coefficients)) * (width_m / (SPREAD * radius_m)) ** 2
            coefficients = np.linalg.solve(weighted @ design + ridge, weighted @ offsets_m)
        return cls(centre, radius_m, coefficients.reshape(-1, 3))

    def reversed(self) -> Warp:
        return Warp(self.centre, self.radius_m, -self.coefficients)

    def at(self, points: np.ndarray) -> np.ndarray:
        return _terms((points - self.centre) / self.radius_m) @ self.coefficients


def _terms(xyz: np.ndarray) -> np.ndarray:
    """Scaled so that the expected spread is the same however the axes are turned."""
    return np.hstack([np.ones((len(xyz), 1)), xyz, xyz**2 / 2, xyz * np.roll(xyz, 1, axis=1) / np.sqrt(2)])
