"""Odometry as knowledge: where it puts two scenes relative to each other, and how far it may have drifted between."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sgalign.aligner.hints import checked_pose
from sgalign.errors import InputError
from sgalign.geometry.rigid import adjoint, inverse, make_pose, moved, skew
from sgalign.scene import Scene
from sgalign.settings import Prior
from sgalign.tasks.scenes import probes

DRIFT = 0.02  # per step from one scene to the next: in radians, and as a share of the step plus the scene's radius
BIAS = 0.1  # the correlation between the errors of two steps; a biased gyroscope drifts faster than a random walk
EDGE_RADII = 1.8  # the end of a corridor lies so many root-mean-square radii from its middle
SIGMAS = 3.0


@dataclass(frozen=True, eq=False)
class Waypoint:
    """One scene on the path. The path runs through the scenes' centres, so they may all be in the odometry's frame."""

    T_odom_from_scene: np.ndarray
    centre: np.ndarray
    """In the odometry's frame, as is `start`."""
    radius_m: float
    start: np.ndarray
    steps: int
    covariance: np.ndarray
    """Of a twist about `start`, summed over the steps since."""

    @classmethod
    def of(cls, scene: Scene, pose: ArrayLike, previous: Waypoint | None, name: str = "pose") -> Waypoint:
        T, points = _checked_pose(pose, name), probes(scene)
        return cls.at(T, moved(T, points.mean(axis=0)), float(np.sqrt(points.var(axis=0).sum())), previous)

    @classmethod
    def at(cls, T: np.ndarray, centre: np.ndarray, radius_m: float, previous: Waypoint | None) -> Waypoint:
        if previous is None:
            return cls(T, centre, radius_m, centre, 0, np.zeros((6, 6)))
        step_m = float(np.linalg.norm(centre - previous.centre)) + radius_m
        spread = adjoint(make_pose(translation=centre - previous.start)) * np.repeat([DRIFT, DRIFT * step_m], 3)
        return cls(T, centre, radius_m, previous.start, previous.steps + 1, previous.covariance + spread @ spread.T)

    def prior(self, ref: Waypoint) -> Prior:
        """For aligning this scene with another on the same path."""
        into_scene = adjoint(inverse(self.T_odom_from_scene) @ make_pose(translation=self.start))
        covariance = into_scene @ self._drift([ref])[0] @ into_scene.T
        T_ref_from_src = inverse(ref.T_odom_from_scene) @ self.T_odom_from_scene
        return Prior(T_ref_from_src, covariance=(covariance + covariance.T) / 2)

    def remoteness(self, others: Sequence[Waypoint]) -> np.ndarray:
        """How far off each is, as a multiple of the distance beyond which it cannot overlap this scene."""
        shift = np.hstack([-skew(self.centre - self.start), np.eye(3)])
        sigmas_m = np.sqrt(np.einsum("ij,nij->n", shift.T @ shift, self._drift(others)).clip(0) / 3)
        reach_m = EDGE_RADII * (self.radius_m + np.array([other.radius_m for other in others])) + SIGMAS * sigmas_m
        distances_m = np.linalg.norm(np.reshape([other.centre for other in others], (-1, 3)) - self.centre, axis=1)
        return distances_m / (reach_m + np.finfo(float).tiny)

    def _drift(self, others: Sequence[Waypoint]) -> np.ndarray:
        steps = self.steps - np.array([other.steps for other in others])
        between = self.covariance - np.reshape([other.covariance for other in others], (-1, 6, 6))
        return between * (np.sign(steps) * (1 + BIAS * (np.abs(steps) - 1)))[:, None, None]


def path_through(scenes: Sequence[Scene], poses: ArrayLike) -> list[Waypoint]:
    given = list(poses) if isinstance(poses, Sequence | np.ndarray) else []
    if len(given) != len(scenes):
        raise InputError(f"the odometry has {len(given):,} poses for {len(scenes):,} scenes; give one per scene")
    path: list[Waypoint] = []
    for index, (scene, pose) in enumerate(zip(scenes, given, strict=True)):
        path.append(Waypoint.of(scene, pose, path[-1] if path else None, f"odometry[{index}]"))
    return path


def _checked_pose(pose: ArrayLike, name: str) -> np.ndarray:
    try:
        return checked_pose(pose, name, free_scale=False)
    except InputError as error:
        raise InputError(f"{name} must be a rigid 4x4 that takes the scene into the odometry's frame") from error
