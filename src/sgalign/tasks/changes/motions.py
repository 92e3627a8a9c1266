"""The rigid motion of one object between two scans that may each have seen only part of it."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from sgalign.geometry.rigid import angle_deg, inverse, make_pose, rmse_m
from sgalign.scene import Scene
from sgalign.tasks.changes.scans import PlacedScan, spacing_m

TURNS = 12  # starts about each axis; ICP recovers the 15 degrees that may be left
COARSE_SPREADS = 0.4  # the voxel for the search, so that an object is about ten across; the finish takes half
ROUGH_SAMPLES, FIT_SAMPLES = 40, 150
SCALES = np.array([2.0, 2.0, 1.5, 1.0, 1.0, 0.7, 0.5, 0.5])  # of ICP's robust loss at each step, in voxels
FINALISTS = 3
NEAR_SPACINGS = 0.7  # how far a point may lie from another sampling of its surface
SIMPLER_BONUS = 0.2  # the fit that a quarter turn or more must gain over none; keeps symmetric things from spinning
SHORTER_BONUS, ACROSS_SPREADS = 0.1, 3.0  # and what a move by the object's own length must gain over none
PARALLEL = 0.95  # cosine
AXIS_SAMPLES = 300


@dataclass(frozen=True, eq=False)
class Fit:
    motion: np.ndarray
    shares: tuple[float, float]
    """How much of the old sighting lies on the new one after the motion, and how much of the new on the old."""

    @property
    def quality(self) -> float:
        """Mostly the better share, since one scan may have seen less of the object than the other."""
        return (2 * max(self.shares) + min(self.shares)) / 3

    @property
    def merit(self) -> float:
        return self.quality - SIMPLER_BONUS * min(angle_deg(self.motion) / 90, 1)


class Sightings:
    """One object's points in two scans, in one frame."""

    def __init__(self, old: np.ndarray, new: np.ndarray, least_near_m: float) -> None:
        self._old, self._new = old, new
        self._trees = [cKDTree(points, balanced_tree=False, compact_nodes=False) for points in (old, new)]
        self._spacing_m = max(map(spacing_m, self._trees))
        self.near_m = max(least_near_m, NEAR_SPACINGS * self._spacing_m)

    def fits(self, motions: np.ndarray, samples: int = FIT_SAMPLES) -> list[Fit]:
        forward = self._share(motions, self._old, self._trees[1], samples)
        backward = self._share(np.array([inverse(T) for T in motions]), self._new, self._trees[0], samples)
        return [Fit(T, shares) for T, shares in zip(motions, zip(forward, backward, strict=True), strict=True)]

    def best_fit(self, axes: np.ndarray, still: np.ndarray) -> Fit:
        """Search over turns about the room's `axes`, one of which is vertical, and over the object's own axes.

        Gives the shares of the best fit, and the simplest motion that comes near it.
        """
        scenes = Scene.from_points(self._old), Scene.from_points(self._new)
        spread_m = max(np.sqrt(np.linalg.eigvalsh(np.cov(scene.points.T))[-1]) for scene in scenes)

        def refined(motions: np.ndarray, voxel_m: float, samples: int) -> np.ndarray:
            old, new = (PlacedScan(scene, max(voxel_m, self.near_m), np.eye(4)) for scene in scenes)
            return old.refined(np.arange(0, len(old.points), 1 + len(old.points) // samples), new, motions, SCALES)

        rough = refined(np.array([still, *self._starts(axes)]), COARSE_SPREADS * spread_m, 2 * ROUGH_SAMPLES)
        turned = sorted(self.fits(rough[2:], ROUGH_SAMPLES), key=lambda fit: -fit.merit)
        finalists = np.array([still, *rough[:2], *(fit.motion for fit in turned[:FINALISTS])])
        fits = self.fits(refined(finalists, COARSE_SPREADS * spread_m / 2, 2 * FIT_SAMPLES))
        shifts = [min(rmse_m(fit.motion, still, self._old) / (ACROSS_SPREADS * spread_m), 1) for fit in fits]
        simplest = np.argmax([fit.merit - SHORTER_BONUS * shift for fit, shift in zip(fits, shifts, strict=True)])
        return Fit(fits[simplest].motion, max(fits, key=lambda fit: fit.quality).shares)

    def _starts(self, axes: np.ndarray) -> list[np.ndarray]:
        angles = np.arange(1, TURNS) * 2 * np.pi / TURNS
        turns = Rotation.from_rotvec((angles[:, None, None] * axes).reshape(-1, 3)).as_matrix()
        old_axes, new_axes = _principal_axes(self._old), _principal_axes(self._new)
        tumbles = [(new_axes * (x, y, x * y)) @ old_axes.T for x in (1, -1) for y in (1, -1)]
        old_mean, new_mean = self._old.mean(axis=0), self._new.mean(axis=0)
        return [make_pose(R, new_mean - R @ old_mean) for R in (np.eye(3), *turns, *tumbles)]

    def _share(self, motions: np.ndarray, points: np.ndarray, onto: cKDTree, samples: int) -> np.ndarray:
        """Per motion. A point counts in full within `near_m`, and not at all from twice that."""
        some = points[:: 1 + len(points) // samples]
        placed = some @ motions[:, :3, :3].transpose(0, 2, 1) + motions[:, None, :3, 3]
        gaps_m = onto.query(placed, distance_upper_bound=2 * self.near_m)[0]
        return np.clip(2 - gaps_m / self.near_m, 0, 1).mean(axis=1)


def main_axes(normals: np.ndarray) -> np.ndarray:
    """Up to three directions that most surfaces face. Furniture turns about the vertical, which is one of them."""
    normals = normals[:: 1 + len(normals) // AXIS_SAMPLES]
    axes: list[np.ndarray] = []
    while len(axes) < 3 and len(normals):
        cosines = normals @ normals.T
        alike = np.abs(cosines) > PARALLEL
        best = alike.sum(axis=1).argmax()
        axis = (cosines[best] * alike[best]) @ normals
        axes.append(axis / np.linalg.norm(axis))
        normals = normals[np.abs(normals @ axes[-1]) < np.sqrt(0.5)]
    return np.array(axes)


def _principal_axes(points: np.ndarray) -> np.ndarray:
    """A rotation whose columns are the directions of least to greatest spread."""
    offsets = points - points.mean(axis=0)
    axes = np.linalg.eigh(offsets.T @ offsets)[1]
    return axes * np.sign(np.linalg.det(axes))
