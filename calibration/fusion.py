"""A part of a scanned room, as a few seconds of a depth camera would show it."""

from functools import lru_cache

import numpy as np
from examples import Rng
from scipy.spatial import cKDTree

from sgalign import Scene

NEIGHBOURS = 8
SPACINGS_M = (0.015, 0.03)  # of the fusion's grid
MOST_POINTS = 45_000
WAVES = {4.0: 0.04, 12.0: 0.03, 30.0: 0.03, 80.0: 0.03}  # by radians per metre, the most error at the usual range
TWO_PASSES, SECOND_PASS = 0.35, 0.5  # how often the camera sweeps twice, which thickens surfaces, and its share then


def fused(scan: Scene, seen: np.ndarray, rng: Rng) -> Scene:
    """Evenly dense, with rounded edges, and with errors along the rays that grow with the square of the range."""
    discs, rows = _discs(scan), np.flatnonzero(seen)
    areas = np.pi * (discs[rows, 0] ** 2).sum(axis=1) / NEIGHBOURS
    spacing_m = max(rng.uniform(*SPACINGS_M), np.sqrt(areas.sum() / MOST_POINTS))
    rows = np.repeat(rows, rng.poisson(2.5 * areas / spacing_m**2).clip(1, 30))
    points = scan.points[rows] + np.einsum("ik,ikd->id", rng.uniform(-0.5, 0.5, (len(rows), 2)), discs[rows])

    rays = points - scan.points.mean(axis=0) - rng.normal(0, 0.5, 3)
    ranges = np.linalg.norm(rays, axis=1, keepdims=True)
    errors, second_pass = _waves(points, rng), rng.random(len(points)) < SECOND_PASS * (rng.random() < TWO_PASSES)
    errors[second_pass] = _waves(points[second_pass], rng)
    severity = (ranges / np.median(ranges)).clip(max=1.6) ** 2 * np.exp(rng.uniform(-1, 0.8))
    points = points + rays / ranges * errors[:, None] * severity

    cells = np.floor(points / spacing_m + rng.random(3)).astype(np.int64) @ np.array([1 << 40, 1 << 20, 1])
    _, first, cells, counts = np.unique(cells, return_index=True, return_inverse=True, return_counts=True)
    means = np.column_stack([np.bincount(cells, axis) for axis in points.T]) / counts[:, None]
    return Scene.from_points(means, scan.instance_ids[rows[first]], scan.labels)


def _waves(points: np.ndarray, rng: Rng) -> np.ndarray:
    return sum(
        most_m * rng.random() * np.sin(np.float32(points @ rng.normal(0, per_m, (3, 6)) + rng.uniform(0, 7, 6))).mean(1)
        for per_m, most_m in WAVES.items()
    )


@lru_cache(maxsize=256)
def _discs(scan: Scene) -> np.ndarray:
    """(n, 2, 3) per point, two vectors along its surface that reach as far as its neighbours."""
    distances, neighbours = cKDTree(scan.points).query(scan.points, NEIGHBOURS + 1)
    around = scan.points[neighbours]
    around -= around.mean(axis=1, keepdims=True)
    tangents = np.linalg.eigh(around.transpose(0, 2, 1) @ around)[1][:, :, 1:].transpose(0, 2, 1)
    return np.float32(tangents * distances[:, -1, None, None])
