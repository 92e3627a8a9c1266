"""Propose: point pairs vote for poses between two clouds, and ICP refines them. Lengths are in voxels."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sgalign.aligner.candidates import Suppression, scattered
from sgalign.aligner.clouds.outcomes import sample_merits
from sgalign.aligner.clouds.point_pairs import Keypoints, make_keypoints
from sgalign.aligner.clouds.prepared import MAX_ROOM_AREA, Cloud
from sgalign.aligner.clouds.rough import NEUTRAL, POLISH_SCALES, PROBES, tried
from sgalign.aligner.clouds.voting import vote
from sgalign.aligner.level import ROUGH, Level
from sgalign.aligner.stages import Proposals
from sgalign.geometry import icp
from sgalign.geometry.rigid import moved, scale_of

FIRST_ROUND, LATER_ROUNDS = 32, 168  # anchors; the first round settles nine overlapping pairs in ten
REVERSED = 4  # one anchor in so many also votes inside out, since either cloud's viewpoint may be on the wrong side
SAMPLES = 800  # surfels on which the best proposals are polished
PATCH_RADIUS = 40.0  # about a room
PATCHES_PER_ROOM, MAX_PATCHES = 8, 24  # patches per MAX_ROOM_AREA of source, since a small overlap must be hit
GROWN_PER_PATCH = 3
FADING = 0.5  # after each round without a decisive pose, labels are trusted this much less


@dataclass(frozen=True, eq=False)
class CloudLevel(Level[Cloud]):
    rows: np.ndarray = field(kw_only=True)
    """The surfels that are its samples."""

    @cached_property
    def weights(self) -> np.ndarray:
        """Of a vote, by the nodes at its two ends."""
        return NEUTRAL * np.exp2(padded(self.affinity.kind + self.affinity.context / 2))


def propose(level: CloudLevel, effort: float, warp: np.ndarray | None) -> Iterator[Proposals]:
    keys, weights = level.src.keypoints, level.weights
    if warp is not None:
        points, normals = keys.columns[:3].T @ warp[:3, :3], keys.columns[3:].T @ warp[:3, :3] / scale_of(warp)
        keys = make_keypoints(points, normals, keys.nodes)
    if len(level.src) > MAX_ROOM_AREA:
        yield from _by_patch(level, keys, effort, warp)
        return
    anchors, probes = scattered(len(keys.nodes)), level.rows[np.arange(PROBES) * len(level.rows) // PROBES]
    if level.hints.confine and warp is None:  # an anchor that falls outside the reference is wasted
        anchors = anchors[
            level.admits_points(keys.columns[:3, anchors].T, level.ref.keypoints.columns[:3].T).any(axis=1)
        ]
    anchors = anchors[: max(round((FIRST_ROUND + LATER_ROUNDS) * effort), 1)]
    for batch in np.split(anchors, range(FIRST_ROUND, len(anchors) - FIRST_ROUND, LATER_ROUNDS)):
        yield _voted(level, keys, batch, probes, weights, warp)
        weights = NEUTRAL + (weights - NEUTRAL) * FADING


def refine(level: CloudLevel, poses: np.ndarray, among: np.ndarray | None, stretch: bool) -> np.ndarray:
    rows = level.rows if among is None else level.rows[among]
    return icp.refine(level.src.surface, rows, level.ref.surface, poses, POLISH_SCALES, level.damping(stretch))


def merits(level: CloudLevel, poses: np.ndarray) -> np.ndarray:
    return sample_merits(level.src, level.rows, level.ref, level.weights, poses)


def padded(matrix: np.ndarray) -> np.ndarray:
    """With a neutral row and column for the unlabelled points."""
    whole = np.zeros((len(matrix) + 1, matrix.shape[1] + 1), np.float32)
    whole[:-1, :-1] = matrix
    return whole


def _admitted(level: CloudLevel, keys: Keypoints, anchors: np.ndarray, sides: np.ndarray) -> np.ndarray:
    ours, theirs = keys.columns[:, anchors].T, level.ref.keypoints.columns.T
    facing = level.admits_directions(ours[:, 3:] * sides[:, None], theirs[:, 3:])
    return facing & level.admits_points(ours[:, :3], theirs[:, :3])


def _voted(
    level: CloudLevel,
    keys: Keypoints,
    anchors: np.ndarray,
    probes: np.ndarray,
    weights: np.ndarray,
    warp: np.ndarray | None,
) -> Proposals:
    src, ref, count = level.src, level.ref, len(anchors)
    anchors = np.append(anchors, anchors[::REVERSED])
    sides = np.where(np.arange(len(anchors)) < count, 1.0, -1.0)
    likeness = weights[keys.nodes[anchors]].take(ref.keypoints.nodes, axis=1)
    if level.hints.given and warp is None:
        likeness *= _admitted(level, keys, anchors, sides)
    poses = vote(keys, anchors, sides, ref.keypoints, ref.table, likeness)
    poses = poses[level.admits(poses, 2 * ROUGH)] if warp is None else poses @ warp
    return tried(src, probes, ref, weights, poses, icp.make_damping(level.hints.free_scale))


def _by_patch(level: CloudLevel, keys: Keypoints, effort: float, warp: np.ndarray | None) -> Iterator[Proposals]:
    """A rough pose holds near its anchor only. So a large source is sought a patch at a time, and refined outwards."""
    src, places = level.src, keys.columns[:3].T
    places = places if warp is None else moved(np.linalg.inv(warp), places)
    patches = min(PATCHES_PER_ROOM * len(src) / MAX_ROOM_AREA, MAX_PATCHES) * effort
    for centre in places[scattered(len(places))[: max(round(patches), 1)]]:
        nearby = np.flatnonzero(np.linalg.norm(places - centre, axis=1) < PATCH_RADIUS)
        distances = np.linalg.norm(src.surface.points - centre, axis=1)
        anchors, probes = nearby[scattered(len(nearby))[:FIRST_ROUND]], src.sample(PROBES, distances < PATCH_RADIUS)
        poses, earned = _voted(level, keys, anchors, probes, level.weights, warp)
        best = Suppression(src.surface.points[probes]).pick(poses, earned, GROWN_PER_PATCH)
        poses, reach = poses[best], PATCH_RADIUS
        while reach < 2 * distances.max():
            rows = src.sample(SAMPLES, distances < reach)
            poses, reach = icp.refine(src.surface, rows, level.ref.surface, poses, POLISH_SCALES), 2 * reach
        yield poses, earned[best]
