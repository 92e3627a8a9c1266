"""Two maps prepared at one resolution, and what the caller's hints say there.

Within a level, poses run between the maps' own frames, and lengths are in units of the resolution: a voxel for clouds,
the centre noise for object maps.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from sgalign.aligner.affinity import Affinity
from sgalign.aligner.hints import Hints
from sgalign.aligner.score import Measurements
from sgalign.geometry.icp import make_damping
from sgalign.geometry.rigid import inverse, moved, rotations_by, scale_of

Map = TypeVar("Map")

MAX_SIGMAS = 5.5  # in six dimensions, a true pose lies further from its prior 4 times in 100,000
MAX_TILT_RAD = np.radians(15)  # of a rough pose, before it is set upright
ROUGH = 4.0  # how far off a rough pose puts a point
ROUGH_RAD = np.radians(25)  # and a normal


@dataclass(frozen=True, eq=False)
class Level(Generic[Map]):
    src: Map
    ref: Map
    affinity: Affinity
    hints: Hints
    src_frame: np.ndarray
    ref_frame: np.ndarray
    """Similarities from each scene's frame to its own."""
    samples: np.ndarray
    """(m, 3) points of the source, on which poses are refined and compared."""
    effort: float = 1.0
    """The share of the search's effort that it gets."""
    first: "Level[Map] | None" = None
    """The level at which the search began, if this one only follows it."""

    @property
    def resolution_m(self) -> float:
        return 1 / scale_of(self.ref_frame)

    @cached_property
    def centre(self) -> np.ndarray:
        return self.samples.mean(axis=0)

    @cached_property
    def radius(self) -> float:
        return float(np.sqrt(self.samples.var(axis=0).sum())) + 1e-9

    def swapped(self) -> "Level[Map]":
        """Good for measuring nodes only, since the samples stay behind."""
        return Level(
            self.ref,
            self.src,
            self.affinity.swapped(),
            self.hints.swapped(),
            self.ref_frame,
            self.src_frame,
            self.samples[:0],
        )

    def own_poses(self, scene_poses: np.ndarray) -> np.ndarray:
        return self.ref_frame @ scene_poses @ self._inverse_frames[0]

    def scene_poses(self, poses: np.ndarray) -> np.ndarray:
        return self._inverse_frames[1] @ poses @ self.src_frame

    @cached_property
    def _inverse_frames(self) -> tuple[np.ndarray, np.ndarray]:
        return inverse(self.src_frame), inverse(self.ref_frame)

    @cached_property
    def up(self) -> tuple[np.ndarray, np.ndarray] | None:
        if self.hints.up is None:
            return None
        src, ref = (
            T[:3, :3] @ up / scale_of(T) for T, up in zip((self.src_frame, self.ref_frame), self.hints.up, strict=True)
        )
        return src, ref

    def damping(self, stretch: bool = False) -> np.ndarray:
        """For `geometry.icp`: it holds the scale and the vertical as the hints ask."""
        return make_damping(stretch or self.hints.free_scale, None if self.up is None else self.up[1])

    def guesses(self) -> np.ndarray:
        """Poses from the hints, to be tried first."""
        initial = np.empty((0, 4, 4)) if self.hints.initial is None else self.hints.initial[None]
        return self.own_poses(initial if self.hints.prior is None else np.vstack([initial, self.hints.prior.draws]))

    def set_upright(self, poses: np.ndarray) -> np.ndarray:
        """Each pose with its tilt taken out, by the least turn about the middle of the source."""
        if self.up is None:
            return poses
        axes = np.cross(poses[:, :3, :3] @ self.up[0], self.up[1]) + 1e-30
        upright = poses.copy()
        upright[:, :3, :3] = (
            rotations_by(axes * (self._tilts(poses) / np.linalg.norm(axes, axis=1))[:, None]) @ poses[:, :3, :3]
        )
        upright[:, :3, 3] += (poses - upright)[:, :3, :3] @ self.centre
        return upright

    def admits(self, poses: np.ndarray, slack: float = 1.0) -> np.ndarray:
        """Which poses agree with the hints, given that they may be off by `slack`."""
        admitted = np.ones(len(poses), bool) if self.up is None else self._tilts(poses) < MAX_TILT_RAD
        if self.hints.prior is not None:
            admitted &= self.sigmas_off(poses, slack) < MAX_SIGMAS
        for here, there, reach in self._matches:
            admitted &= np.linalg.norm(poses[:, :3, :3] @ here + poses[:, :3, 3] - there, axis=1) < reach + slack
        return admitted

    def admits_points(self, src_points: np.ndarray, ref_points: np.ndarray) -> np.ndarray:
        """(src, ref): which could be one spot under an admitted pose."""
        admitted = np.ones((len(src_points), len(ref_points)), bool)
        if self.hints.prior is not None:
            expected, spreads = self._under_prior(src_points, 1.0)
            gaps = np.linalg.norm(expected[:, None] - ref_points, axis=2)
            admitted &= gaps < MAX_SIGMAS / 2 * spreads[:, None] + ROUGH
        for here, there, reach in self._matches:
            gaps = np.linalg.norm(src_points - here, axis=1)[:, None] - np.linalg.norm(ref_points - there, axis=1)
            admitted &= np.abs(gaps) < reach + ROUGH
        return admitted

    def admits_directions(self, src_directions: np.ndarray, ref_directions: np.ndarray) -> np.ndarray:
        """Likewise, for unit vectors."""
        admitted = np.ones((len(src_directions), len(ref_directions)), bool)
        if self.up is not None:
            admitted &= np.abs((src_directions @ self.up[0])[:, None] - ref_directions @ self.up[1]) < ROUGH_RAD
        if self.hints.prior is not None:
            expected, spreads = self._under_prior(src_directions, 0.0)
            admitted &= (
                expected @ ref_directions.T >= np.cos(np.minimum(MAX_SIGMAS / 2 * spreads + ROUGH_RAD, np.pi))[:, None]
            )
        return admitted

    def sigmas_off(self, poses: np.ndarray, slack: float = 1.0) -> np.ndarray:
        """From the prior, if there is one."""
        if self.hints.prior is None:
            return np.zeros(len(poses))
        centre = moved(inverse(self.src_frame), self.centre)
        return self.hints.prior.sigmas_off(
            self.scene_poses(poses), centre, slack * self.resolution_m / 2, slack / self.radius / 2
        )

    def measure_hints(self, poses: np.ndarray) -> Measurements:
        """How far the hints narrow the search: the fewer poses they admit, the fewer can fit by chance."""
        shift = min((reach for _, _, reach in self._matches), default=np.inf)
        turn = (
            shift / (np.sqrt(np.var([here for here, _, _ in self._matches], axis=0).sum()) + 1e-9)
            if self._matches
            else np.inf
        )
        if self.hints.prior is not None:
            shift = min(shift, self._under_prior(self.samples[::8], 1.0)[1].min())
            turn = min(turn, self._under_prior(np.eye(3), 0.0)[1].max())
        values = {
            "place_known": np.log1p(self.radius / (shift + 1)),
            "turn_known": np.log1p(1 / (turn + 1 / self.radius)),
            "scale_free": float(self.hints.free_scale),
        }
        return {name: np.full(len(poses), value) for name, value in values.items()} | {
            "off_prior": self.sigmas_off(poses)
        }

    def _tilts(self, poses: np.ndarray) -> np.ndarray:
        assert self.up is not None
        ups = poses[:, :3, :3] @ self.up[0]
        return np.arctan2(np.linalg.norm(np.cross(ups, self.up[1]), axis=1), ups @ self.up[1])

    def _under_prior(self, vectors: np.ndarray, weight: float) -> tuple[np.ndarray, np.ndarray]:
        """Where points (weight 1) or directions (weight 0) are expected, and their root mean square spread."""
        assert self.hints.prior is not None
        draws = self.own_poses(self.hints.prior.draws)
        placed = vectors @ draws[:, :3, :3].transpose(0, 2, 1) + weight * draws[:, None, :3, 3]
        return placed[0], np.sqrt(((placed - placed[0]) ** 2).sum(axis=2).mean(axis=0))

    @cached_property
    def _matches(self) -> list[tuple[np.ndarray, np.ndarray, float]]:
        """Each known match: its two centres, and how far apart they may end up."""
        units = scale_of(self.src_frame), scale_of(self.ref_frame)
        return [
            (
                moved(self.src_frame, match.centres[0]),
                moved(self.ref_frame, match.centres[1]),
                float(np.dot(match.radii_m, units)) + ROUGH,
            )
            for match in self.hints.matches
        ]
