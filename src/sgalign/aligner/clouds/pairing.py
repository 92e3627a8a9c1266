"""Two clouds: point pairs vote for poses, ICP polishes them, and every surfel testifies."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sgalign.aligner.affinity import Affinity
from sgalign.aligner.calibration import Measurements
from sgalign.aligner.candidates import Candidate, Sieve, scattered
from sgalign.aligner.clouds.contacts import contact_evidence
from sgalign.aligner.clouds.evidence import examine
from sgalign.aligner.clouds.outcomes import quick_merits
from sgalign.aligner.clouds.prepared import MAX_ROOM_AREA, Cloud
from sgalign.aligner.clouds.voting import vote
from sgalign.aligner.hints import Hints
from sgalign.aligner.pairing import Pairing
from sgalign.geometry import icp

FIRST_ROUND, LATER_ROUNDS = 32, 64  # anchors; the first round settles nine overlapping pairs in ten
ANCHOR_BUDGET = 224
PATCH_RADIUS = 40.0  # about a room
PATCHES_PER_ROOM, MAX_PATCHES = 8, 24  # patches per MAX_ROOM_AREA of source, since a small overlap must be hit
GROWN_PER_PATCH = 3
PROBES, WITNESSES = 128, 800  # surfels that every hypothesis is tried on, and that polish the best
QUICK_SCALES = np.array([2.0, 1.5, 1.0])  # an ICP step each; a vote's pose is off by up to a bin
POLISH_SCALES = np.array([2.0, 1.5, 1.0, 1.0, 0.7, 0.5, 0.5])
INDEPENDENT_SURFELS = 60  # errors of nearby surfels go together, so a pose is never surer than this many make it
NEUTRAL = 0.5  # the weight of a vote whose labels are unknown; alike doubles it and unlike halves it
FADING = 0.6  # after each round without a decisive pose, labels are trusted this much less
MIN_RESIDUAL = 0.01  # even between copies of one cloud, the information stays finite


class CloudPairing(Pairing):
    apart = 4.0  # twice ICP's reach
    decisive = 7.0
    node_model = "cloud_nodes"
    one_to_one = False

    def __init__(self, src: Cloud, ref: Cloud, affinity: Affinity) -> None:
        self.src, self.ref, self.affinity = src, ref, affinity
        self.unit_m, self.src_frame, self.ref_frame = src.voxel_m, src.T_own_from_scene, ref.T_own_from_scene

    @cached_property
    def swapped(self) -> "CloudPairing":
        return CloudPairing(self.ref, self.src, self.affinity.swapped())

    def src_is_larger(self) -> bool:
        return len(self.src.salience) > len(self.ref.salience)

    def landmarks(self) -> np.ndarray:
        return self.src.surface.points[self.src.sample(PROBES)]

    def rounds(self, hints: Hints, effort: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        weights = NEUTRAL * np.exp2(_padded(self.affinity.kind + self.affinity.context / 2))
        if len(self.src.salience) > MAX_ROOM_AREA:
            yield from self._rounds_by_patch(weights, hints, effort)
            return
        probes = self.src.sample(PROBES)
        anchors = scattered(len(self.src.keypoints.nodes))[: max(round(ANCHOR_BUDGET * effort), 1)]
        for batch in np.split(anchors, range(FIRST_ROUND, len(anchors), LATER_ROUNDS)):
            yield self._propose(batch, probes, weights, hints)
            weights = NEUTRAL + (weights - NEUTRAL) * FADING

    def _rounds_by_patch(
        self, weights: np.ndarray, hints: Hints, effort: float
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """A rough pose holds for a few metres only. So a large source is sought a room at a time."""
        src, keypoints = self.src, self.src.keypoints.columns[:3].T
        patches = min(PATCHES_PER_ROOM * len(src.salience) / MAX_ROOM_AREA, MAX_PATCHES) * effort
        for centre in keypoints[scattered(len(keypoints))[: max(round(patches), 1)]]:
            nearby = np.flatnonzero(np.linalg.norm(keypoints - centre, axis=1) < PATCH_RADIUS)
            distances = np.linalg.norm(src.surface.points - centre, axis=1)
            anchors, probes = nearby[scattered(len(nearby))[:FIRST_ROUND]], src.sample(PROBES, distances < PATCH_RADIUS)
            poses, merits = self._propose(anchors, probes, weights, hints)
            best = Sieve(src.surface.points[probes], self.apart).pick(poses, merits, GROWN_PER_PATCH)
            poses, reach = poses[best], PATCH_RADIUS
            while reach < 2 * distances.max():
                witnesses = src.sample(WITNESSES, distances < reach)
                poses, reach = icp.refine(src.surface, witnesses, self.ref.surface, poses, POLISH_SCALES), 2 * reach
            yield poses, merits[best]

    def _propose(
        self, anchors: np.ndarray, probes: np.ndarray, weights: np.ndarray, hints: Hints
    ) -> tuple[np.ndarray, np.ndarray]:
        src, ref = self.src, self.ref
        poses = vote(src.keypoints, anchors, ref.keypoints, ref.table, weights, hints.up)
        poses = icp.refine(src.surface, probes, ref.surface, poses[hints.upright(poses)], QUICK_SCALES)
        merits = np.empty(len(poses))
        quick_merits(src.surface, probes, ref.surface, ref.seen, weights, poses, merits)
        return poses, merits

    def polish(self, poses: np.ndarray) -> np.ndarray:
        witnesses = self.src.sample(WITNESSES * (1 + len(self.src.salience) // MAX_ROOM_AREA))
        return icp.refine(self.src.surface, witnesses, self.ref.surface, poses, POLISH_SCALES)

    def examine(self, poses: np.ndarray) -> list[Candidate]:
        return examine(self.src, self.ref, _padded(self.affinity.kind), poses)

    def finish(self, T: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        T, H, residual, pairs = icp.finish(self.src.surface, self.ref.surface, T)
        return T, H / (max(residual, MIN_RESIDUAL) ** 2 * (1 + pairs / INDEPENDENT_SURFELS))

    def node_evidence(self, T: np.ndarray) -> tuple[np.ndarray, Measurements]:
        return contact_evidence(self.src, self.ref, self.affinity, T)


def _padded(matrix: np.ndarray) -> np.ndarray:
    """With a neutral row and column for the unlabelled points."""
    padded = np.zeros((len(matrix) + 1, matrix.shape[1] + 1), np.float32)
    padded[:-1, :-1] = matrix
    return padded
