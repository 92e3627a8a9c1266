"""Two clouds: point pairs vote for poses, ICP polishes them, and every surfel testifies."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sgalign.geometry import icp
from sgalign.matching.affinity import Affinity
from sgalign.matching.calibration import Measurements
from sgalign.matching.candidates import Candidate, scattered
from sgalign.matching.clouds.contacts import contact_evidence
from sgalign.matching.clouds.evidence import examine
from sgalign.matching.clouds.outcomes import quick_merits
from sgalign.matching.clouds.prepared import Cloud
from sgalign.matching.clouds.voting import vote
from sgalign.matching.hints import Hints
from sgalign.matching.pairing import Pairing

FIRST_ROUND, LATER_ROUNDS = 32, 64  # anchors; the first round settles nine overlapping pairs in ten
ANCHOR_BUDGET = 224
ROOM_AREA = 8000  # surfels; the budgets and samples of a larger source grow with the root of its area
PROBES, WITNESSES = 128, 500  # surfels that every hypothesis is tried on, and that polish the best
QUICK_SCALES = np.array([2.0, 1.5, 1.0])
POLISH_SCALES = np.array([2.0, 1.5, 1.0, 1.0, 0.7, 0.5, 0.5])
INDEPENDENT_SURFELS = 60  # errors of nearby surfels go together, so a pose is never surer than this many make it
MIN_RESIDUAL = 0.01


class CloudPairing(Pairing):
    apart = 4.0
    node_model = "cloud_nodes"
    one_to_one = False

    def __init__(self, src: Cloud, ref: Cloud, affinity: Affinity) -> None:
        self.src, self.ref, self.affinity = src, ref, affinity
        self.unit_m, self.src_frame, self.ref_frame = src.voxel_m, src.T_own_from_scene, ref.T_own_from_scene
        self.growth = max(len(src.salience) / ROOM_AREA, 1) ** 0.5

    @cached_property
    def swapped(self) -> "CloudPairing":
        return CloudPairing(self.ref, self.src, self.affinity.swapped())

    def src_is_larger(self) -> bool:
        return len(self.src.salience) > len(self.ref.salience)

    def landmarks(self) -> np.ndarray:
        return self.src.surface.points

    def rounds(self, hints: Hints, effort: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        src, ref = self.src, self.ref
        weights = np.exp2(_padded(self.affinity.kind + self.affinity.context / 2) - 1)
        probes = src.sample(round(PROBES * self.growth**2))
        anchors = scattered(len(src.keypoints.nodes))[: max(round(ANCHOR_BUDGET * effort * self.growth), 1)]
        for batch in np.split(anchors, range(FIRST_ROUND, len(anchors), LATER_ROUNDS)):
            poses = vote(src.keypoints, batch, ref.keypoints, ref.table, weights, hints.up)
            poses = icp.refine(src.surface, probes, ref.surface, poses[hints.upright(poses)], QUICK_SCALES)
            merits = np.empty(len(poses))
            quick_merits(src.surface, probes, ref.surface, ref.seen, weights, poses, merits)
            yield poses, merits

    def polish(self, poses: np.ndarray) -> np.ndarray:
        witnesses = self.src.sample(round(WITNESSES * self.growth**2))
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
