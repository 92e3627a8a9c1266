"""A scene's object centres, prepared once for any number of searches. Lengths are in metres."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sgalign.geometry.compiled import lean_kernel
from sgalign.geometry.frame import own_frame, read_only
from sgalign.geometry.rigid import moved, scaling
from sgalign.geometry.vectors import length, row, sub
from sgalign.scene import Scene

NEIGHBOURS = 20
CROWD = 8  # neighbours from which the density around an object is estimated


class Sites(NamedTuple):
    centres: np.ndarray
    neighbours: np.ndarray
    distances: np.ndarray
    """(n, k), nearest first."""
    by_x: np.ndarray
    sorted_x: np.ndarray


@dataclass(frozen=True, eq=False)
class Layout:
    sites: Sites
    T_own_from_scene: np.ndarray
    spacing_m: float
    """The median distance to the nearest neighbour."""
    crowd_variances: np.ndarray
    """Per object, of its nearest neighbours along their principal axes."""

    def density(self, noise_m: float) -> np.ndarray:
        """Objects per cubic metre around each one. On a plane or along a line, chance hits are that much likelier."""
        crowd = min(CROWD, len(self.crowd_variances) - 1)
        return crowd / np.sqrt((2 * np.pi * (self.crowd_variances + noise_m**2)).prod(axis=1))


def layout_of(scene: Scene, noise_m: float) -> Layout:
    """Of a scene with at least two objects, in units of `noise_m`."""
    return scene.derived(("layout", noise_m), lambda: _prepare(read_only(scene.centres), noise_m))


def _prepare(centres: np.ndarray, noise_m: float) -> Layout:
    T = scaling(1 / noise_m) @ own_frame(centres).T_own_from_scene
    centres = moved(T, centres)
    shape, by_x = (len(centres), min(NEIGHBOURS, len(centres) - 1)), np.argsort(centres[:, 0])
    sites = Sites(centres, np.zeros(shape, np.int64), np.full(shape, np.inf), by_x, centres[by_x, 0])
    _find_neighbours(sites)
    crowd = centres[sites.neighbours[:, :CROWD]] - centres[:, None]
    variances = np.linalg.eigvalsh(crowd.transpose(0, 2, 1) @ crowd / crowd.shape[1])
    return Layout(sites, T, float(np.sort(sites.distances[:, 0])[len(centres) // 2]), variances.clip(0))


@lean_kernel
def _find_neighbours(sites: Sites) -> None:
    """Sweep outwards along x from each object, keeping the nearest by insertion."""
    n, last = len(sites.centres), sites.neighbours.shape[1] - 1
    for position in range(n):
        i = sites.by_x[position]
        for step in (-1, 1):
            other = position + step
            while 0 <= other < n and abs(sites.sorted_x[other] - sites.sorted_x[position]) < sites.distances[i, last]:
                j = sites.by_x[other]
                distance, slot = length(sub(row(sites.centres, i), row(sites.centres, j))), last
                if distance < sites.distances[i, last]:
                    while slot > 0 and sites.distances[i, slot - 1] > distance:
                        sites.distances[i, slot] = sites.distances[i, slot - 1]
                        sites.neighbours[i, slot] = sites.neighbours[i, slot - 1]
                        slot -= 1
                    sites.distances[i, slot], sites.neighbours[i, slot] = distance, j
                other += step
