"""The rigid motion of one object between two scans that may each have seen only part of it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from sgalign.geometry.rigid import angle_deg, fit_pose, inverse, make_pose, moved
from sgalign.tasks.cells import local_planes

TURNS = 12  # starts about each axis; ICP recovers the 15 degrees that may be left
ROUGH = (48, 4)  # points and iterations for every start
FINE = (200, 15)  # and for the best of them
FINALISTS = 3
SIMPLER_BONUS = 0.15  # the fit that a half turn must gain over no turn; keeps symmetric things from spinning
PARALLEL = 0.95  # cosine
AXIS_SAMPLES, PATCH_POINTS = 500, 16


@dataclass(frozen=True, eq=False)
class Fit:
    motion: np.ndarray
    shares: tuple[float, float]
    """How much of the old sighting lies on the new one after the motion, and how much of the new on the old."""

    @property
    def quality(self) -> float:
        """Mostly the better share, since one scan may have seen less of the object than the other."""
        return (2 * max(self.shares) + min(self.shares)) / 3


class Sightings:
    """One object's points in two scans, in one frame and in scrambled order."""

    def __init__(self, old: np.ndarray, new: np.ndarray, near_m: float) -> None:
        self._old, self._new, self._near_m = old, new, near_m
        self._old_tree, self._new_tree = cKDTree(old), cKDTree(new)

    def fit(self, motion: np.ndarray) -> Fit:
        forward = self._new_tree.query(moved(motion, self._old[: FINE[0]]))[0]
        backward = self._old_tree.query(moved(inverse(motion), self._new[: FINE[0]]))[0]
        return Fit(motion, (float(self._closeness(forward).mean()), float(self._closeness(backward).mean())))

    def best_fit(self, axes: np.ndarray) -> Fit:
        """Search over turns about the room's `axes`, one of which is vertical, and over the object's own axes."""
        slid, *turned = (self._icp(start, *ROUGH) for start in self._starts(axes))
        turned.sort(key=lambda outcome: outcome[1])
        finalists = [np.eye(4), slid[0], *(motion for motion, _ in turned[:FINALISTS])]
        fits = [self.fit(self._icp(motion, *FINE)[0]) for motion in finalists]
        return max(fits, key=lambda fit: fit.quality - SIMPLER_BONUS * angle_deg(fit.motion) / 180)

    def _starts(self, axes: np.ndarray) -> list[np.ndarray]:
        angles = np.arange(1, TURNS) * 2 * np.pi / TURNS
        turns = Rotation.from_rotvec((angles[:, None, None] * axes).reshape(-1, 3)).as_matrix()
        old_axes, new_axes = _principal_axes(self._old), _principal_axes(self._new)
        tumbles = [(new_axes * (x, y, x * y)) @ old_axes.T for x in (1, -1) for y in (1, -1)]
        old_mean, new_mean = self._old.mean(axis=0), self._new.mean(axis=0)
        return [make_pose(R, new_mean - R @ old_mean) for R in (np.eye(3), *turns, *tumbles)]

    def _icp(self, motion: np.ndarray, count: int, iterations: int) -> tuple[np.ndarray, float]:
        """The motion and its cost. Points pair up in both directions, so that a flat side does not slide off."""
        old, new = self._old[:count], self._new[:count]
        for _ in range(iterations):
            forward_m, onto_new = self._new_tree.query(moved(motion, old))
            backward_m, onto_old = self._old_tree.query(moved(inverse(motion), new))
            gaps_m = np.concatenate([forward_m, backward_m])
            weights = 1 / (1 + (gaps_m / max(float(np.median(gaps_m)), self._near_m)) ** 2) ** 2
            motion = fit_pose(np.vstack([old, self._old[onto_old]]), np.vstack([self._new[onto_new], new]), weights)
        return motion, float(np.minimum(gaps_m, 3 * self._near_m).mean())

    def _closeness(self, gaps_m: np.ndarray) -> np.ndarray:
        """1 within `near_m`, falling to 0 at twice that."""
        return np.clip(2 - gaps_m / self._near_m, 0, 1)


def main_axes(points: np.ndarray, tree: cKDTree) -> np.ndarray:
    """Up to three directions that most surfaces face. Furniture turns about the vertical, which is one of them."""
    seeds = points[:AXIS_SAMPLES]
    normals = local_planes(points[tree.query(seeds, min(PATCH_POINTS, len(points)))[1].reshape(len(seeds), -1)])[1]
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
