"""Pairing one map's objects with another's under a pose, and improving the pose from those pairs."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sgalign.aligner.objects.chance import (
    CAUCHY_MEDIAN_SQUARED,
    Noise,
    Surprise,
    crowd_density,
    shift_density,
    trusting,
)
from sgalign.aligner.objects.layout import Constellation, Layout, Sites
from sgalign.aligner.objects.neighbours import cells_around
from sgalign.geometry.compiled import helper, lean_kernel
from sgalign.geometry.icp import SYSTEM_SHAPE, add_constraint, clear, take_step
from sgalign.geometry.vectors import Vector, dot, length, place, put, row, sub

SEARCH_TRUST = 0.8  # the share of objects taken to look as they did, until a pose has been measured
SHIFT_PER_GROWTH = 0.4  # about half: an edge grows at one end
EDGE = 1.5  # a map reaches this far beyond its outermost objects
DAMPING_SHARE = 0.03  # of a cloud's: one object pins more than one surfel does
USUAL, ROUGH_NOISE = Noise(1.0, 1.0, 0.0), Noise(2.0, 2.0, 0.0)  # under a refined pose, and under a rough one
STEP = np.dtype([*((name, float) for name in (*Noise._fields, "radius")), ("stride", np.int64)])
"""Of refinement: the noise to assume, and every `stride`-th object within `radius` of the pivot."""

_shift_density, _trusting = helper(shift_density), helper(trusting)


class Pairs(NamedTuple):
    """By pose and object."""

    objects: np.ndarray
    """Which they are; the same for each pose."""
    partners: np.ndarray
    """The likeliest counterpart, or -1 where none is within reach."""
    gaps: np.ndarray
    """The vector to it."""
    slacks: np.ndarray
    """For `shift_density`."""
    inside: np.ndarray
    """From 0 to 1: that the other map surrounds the place, and so should hold a counterpart."""


@dataclass(frozen=True, eq=False)
class Pairing:
    """Poses run from `own` to `other`."""

    own: Layout
    other: Layout
    surprise: Surprise

    @cached_property
    def _densities(self) -> np.ndarray:
        return crowd_density(self.other, slice(None), ROUGH_NOISE)

    def pairs(self, poses: np.ndarray, objects: np.ndarray) -> Pairs:
        shape = len(poses), len(objects)
        found = Pairs(
            objects,
            np.empty(shape, np.int64),
            np.zeros((*shape, 3)),
            np.zeros(shape, np.float32),
            np.zeros(shape, np.float32),
        )
        _pair_up(self.own.sites, self.other.sites, self.other.keypoints, self.surprise, poses, found)
        return found

    def refined(
        self, poses: np.ndarray, objects: np.ndarray, pivots: np.ndarray, steps: np.ndarray, damping: np.ndarray
    ) -> np.ndarray:
        """Robust ICP, each pose about its own pivot in the source."""
        poses, fixed = poses.copy(), (self.own.sites, self.other.sites, self.surprise, self._densities)
        _refine(*fixed, poses, objects, pivots, steps, DAMPING_SHARE * damping, np.empty(SYSTEM_SHAPE))
        return poses


@helper
def _slack(own: Sites, other: Sites, i: int, j: int) -> float:
    """Where one box holds more of an object than the other, its centre has shifted too. Squared; 0 without boxes."""
    growth = sub(row(own.boxes, i), row(other.boxes, j))
    return SHIFT_PER_GROWTH**2 * dot(growth, growth) if dot(growth, growth) > 0 else 0.0


@helper
def _partner(
    own: Sites, other: Sites, surprise: Surprise, i: int, point: Vector, noise: Noise
) -> tuple[int, float, int]:
    """The likeliest counterpart of object i at a point, how likely, and the nearest object; -1 for none."""
    buckets, partner, best, nearest, least = other.buckets, -1, 0.0, -1, np.inf
    (left, right), (bottom, top) = cells_around(buckets, point, 0), cells_around(buckets, point, 1)
    for x in range(left, right):
        for slot in range(buckets.starts[x * buckets.shape[1] + bottom], buckets.starts[x * buckets.shape[1] + top]):
            j = buckets.rows[slot]
            gap = sub(row(other.centres, j), point)
            squared, through = dot(gap, gap), gap[2] * gap[2]
            if squared < other.reach * other.reach:
                alike = _trusting(surprise.table[surprise.rows[i], surprise.columns[j]], SEARCH_TRUST)
                likelihood = alike * _shift_density(noise, squared - through, through, _slack(own, other, i, j))
                partner, best = (j, likelihood) if likelihood > best else (partner, best)
                nearest, least = (j, squared) if squared < least else (nearest, least)
    return partner, best, nearest


@helper
def _surrounded(keypoints: Constellation, nearest: int, point: Vector) -> float:
    """How far the nearest keypoint's neighbours reach towards the point, as a squared share of the way."""
    origin, furthest = row(keypoints.centres, nearest), 0.0
    way = sub(point, origin)
    for k in range(keypoints.neighbours.shape[1]):
        furthest = max(furthest, dot(sub(row(keypoints.centres, keypoints.neighbours[nearest, k]), origin), way))
    return min((furthest + EDGE * length(way) + 1e-9) / (dot(way, way) + 1e-9), 1.0) ** 2


@lean_kernel
def _pair_up(
    own: Sites, other: Sites, keypoints: Constellation, surprise: Surprise, poses: np.ndarray, found: Pairs
) -> None:
    for h in range(len(poses)):
        for k in range(len(found.objects)):
            point = place(poses[h], row(own.centres, found.objects[k]))
            j, _, nearest = _partner(own, other, surprise, found.objects[k], point, USUAL)
            found.partners[h, k] = j
            if j >= 0:
                put(found.gaps[h], k, sub(row(other.centres, j), point))
                found.slacks[h, k] = _slack(own, other, found.objects[k], j)
                found.inside[h, k] = _surrounded(keypoints, other.keypoints[nearest], point)


@lean_kernel
def _refine(
    own: Sites,
    other: Sites,
    surprise: Surprise,
    densities: np.ndarray,
    poses: np.ndarray,
    objects: np.ndarray,
    pivots: np.ndarray,
    steps: np.ndarray,
    damping: np.ndarray,
    system: np.ndarray,
) -> None:
    for h in range(len(poses)):
        T, pivot = poses[h], row(pivots, h)
        for s in range(len(steps)):
            noise, placed_pivot = Noise(steps[s]["across"], steps[s]["through"], steps[s]["wild"]), place(T, pivot)
            sharpness = 1 + (CAUCHY_MEDIAN_SQUARED - 1) * noise.wild
            clear(system)
            for k in range(0, len(objects), steps[s]["stride"]):
                i = objects[k]
                if length(sub(row(own.centres, i), pivot)) > steps[s]["radius"]:
                    continue
                point = place(T, row(own.centres, i))
                j, likelihood, _ = _partner(own, other, surprise, i, point, noise)
                if j < 0:
                    continue
                gap, lever = sub(row(other.centres, j), point), sub(point, placed_pivot)
                across = np.sqrt(sharpness / (noise.across**2 + _slack(own, other, i, j)))
                through = np.sqrt(sharpness / (noise.through**2 + _slack(own, other, i, j)))
                whitened = (gap[0] * across, gap[1] * across, gap[2] * through)
                weight = own.weights[i] * likelihood / (likelihood + densities[j]) / (1 + dot(whitened, whitened))
                for axis in range(3):
                    normal = ((axis == 0) * across, (axis == 1) * across, (axis == 2) * through)
                    add_constraint(system, lever, normal, whitened[axis], weight)
            take_step(system, damping, T, pivot)
