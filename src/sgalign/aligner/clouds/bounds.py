"""The large planes that have nothing behind them, such as floors and walls. Lengths are in voxels.

They go on beyond what was scanned, and so they judge the part of another cloud that lies outside the overlap.
"""

from typing import NamedTuple

import numpy as np

from sgalign.geometry.surface import Surface

PLANES, PROBES = 16, 96
THICKNESS = 3.0
LEAKY = 0.03  # with this share of its own cloud behind it, a plane counts half


class Bounds(NamedTuple):
    planes: np.ndarray
    """(PLANES, 4), drawn by area: a large one comes several times."""
    weights: np.ndarray
    probes: np.ndarray
    """(4, PROBES) homogeneous points of the cloud."""


def find_bounds(surface: Surface) -> Bounds:
    total = np.cumsum(surface.plainness**2 + 1e-6)
    rows = np.searchsorted(total, (np.arange(PLANES) + 0.5) * (total[-1] / PLANES))
    normals = surface.normals[rows]
    planes = np.column_stack([normals, -(normals * surface.points[rows]).sum(axis=1)])
    probes = np.vstack([surface.points[np.arange(PROBES) * len(total) // PROBES].T, np.ones(PROBES)])
    leaks = (planes @ probes < -THICKNESS).mean(axis=1)
    return Bounds(planes, surface.plainness[rows] / (1 + (leaks / LEAKY) ** 2) / PLANES, probes)


def trespass(own: Bounds, other: Bounds, poses: np.ndarray) -> np.ndarray:
    """By pose: the share of the cloud that it puts behind the other's bounds, and the share that it puts on them."""
    heights = other.planes @ poses @ own.probes
    return np.array([heights < -THICKNESS, np.abs(heights) < THICKNESS / 2]).mean(axis=3) @ other.weights
