"""Two maps as object centres: seeds grow into poses, which are judged by how far they beat chance."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sgalign.aligner.affinity import Affinity
from sgalign.aligner.calibration import Measurements
from sgalign.aligner.candidates import Candidate, scattered
from sgalign.aligner.hints import Hints
from sgalign.aligner.objects import fitting
from sgalign.aligner.objects.chance import Chance
from sgalign.aligner.objects.counterparts import counterpart_evidence
from sgalign.aligner.objects.evidence import examine
from sgalign.aligner.objects.prepared import Layout
from sgalign.aligner.objects.seeds import SRC_NEIGHBOURS, grow_seeds
from sgalign.aligner.pairing import Pairing
from sgalign.geometry.icp import SYSTEM_SHAPE, hessian

NOISE_PER_SPACING = 0.08  # sparse maps are of larger things, seen from further away
TOLERANCE = 2.5  # noise lengths by which a distance may differ between the maps
MISMATCH_SURPRISE = 0.3  # keeps a pair with different labels in play
CONTEXT_WEIGHT = 0.25  # enough to order the seeds of one label
LIKELY_ROUNDS = (0.7, 2.7, 8)  # where the rounds of the likeliest seeds end, in multiples of the reference's size
LIKELY_ANCHORS = 200  # the source objects with the most telling labels, from which those seeds are drawn
FIRST_BLIND_ROUND, LATER_BLIND_ROUNDS = 4, 16  # source objects, each tried against every reference object
BLIND_ANCHORS = 64
SETTLED_PER_ROUND = 12
VARIANCE_FACTOR = 2.0  # on real rescans, poses err by this much more than least squares expects
POLISH_SCALES = (3, 2.5, 2, 1.5, 1.5, 1.5)  # from wide to narrow, so that nearby poses settle on one


class ObjectPairing(Pairing):
    unit_m = 1.0
    decisive = 4.8
    node_model = "object_nodes"
    one_to_one = True

    def __init__(self, src: Layout, ref: Layout, affinity: Affinity, noise_m: float) -> None:
        self.src, self.ref, self.affinity = src, ref, affinity
        self.src_frame, self.ref_frame = src.T_own_from_scene, ref.T_own_from_scene
        self.noise_m = max(noise_m, NOISE_PER_SPACING * min(src.spacing_m, ref.spacing_m))
        self.apart = 4 * self.noise_m

    @cached_property
    def chance(self) -> Chance:
        return Chance.of(self.src, self.ref, self.affinity, self.noise_m)

    @cached_property
    def swapped(self) -> "ObjectPairing":
        return ObjectPairing(self.ref, self.src, self.affinity.swapped(), self.noise_m)

    def src_is_larger(self) -> bool:
        return (len(self.src.sites.centres), self.src.spacing_m) > (len(self.ref.sites.centres), self.ref.spacing_m)

    def landmarks(self) -> np.ndarray:
        return self.src.sites.centres

    def rounds(self, hints: Hints, effort: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        src, ref, steps = self.src.sites, self.ref.sites, self._outward_steps()
        for seeds, weights in self._seeds(effort):
            poses, supports = grow_seeds(src, ref, weights, seeds, TOLERANCE * self.noise_m)
            grown = np.flatnonzero(supports)
            grown = grown[hints.upright(poses[grown])]
            best = grown[np.argsort(-supports[grown])[:SETTLED_PER_ROUND]]
            yield self._settled(poses[best], src.centres[seeds[best] // len(ref.centres)], steps)

    def polish(self, poses: np.ndarray) -> np.ndarray:
        steps = np.array([(self.chance.scale_m * factor, np.inf) for factor in POLISH_SCALES])
        return self._settled(poses.copy(), np.zeros((len(poses), 3)), steps)[0]

    def examine(self, poses: np.ndarray) -> list[Candidate]:
        return examine(self.chance, poses)

    def finish(self, T: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        system, odds, scale_m = np.empty(SYSTEM_SHAPE), self.chance.odds, self.chance.scale_m
        fitting.constrain(self.src.sites, self.ref.sites, odds, scale_m, T, (0.0, 0.0, 0.0), np.inf, system)
        return T, hessian(system) / VARIANCE_FACTOR

    def node_evidence(self, T: np.ndarray) -> tuple[np.ndarray, Measurements]:
        return counterpart_evidence(self.chance, T)

    def _seeds(self, effort: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of seeds, each with the weights to grow them by. The last ones trust no label."""
        n_src, n_ref = self.affinity.kind.shape
        anchors, blind = self.src.sites.by_x[scattered(n_src)], BLIND_ANCHORS
        weights = np.log1p(self.chance.surprise + np.float32(MISMATCH_SURPRISE))
        weights += CONTEXT_WEIGHT * self.affinity.context
        if weights.min() < weights.max():
            telling = anchors[np.argsort(-weights.max(axis=1)[anchors], kind="stable")[:LIKELY_ANCHORS]]
            ends = sorted(
                {round(max(multiple * min(effort, 1), LIKELY_ROUNDS[0]) * n_ref) for multiple in LIKELY_ROUNDS}
            )
            order = np.argsort(-weights[telling].ravel(), kind="stable")[: ends[-1]]
            for batch in np.split(telling[order // n_ref] * n_ref + order % n_ref, ends[:-1]):
                yield batch, weights
            blind = min(FIRST_BLIND_ROUND + n_src // 4, BLIND_ANCHORS)  # now only in case every label is wrong
        anchors, weights[:] = anchors[: max(round(blind * effort), 1)], 1
        for batch in np.split(anchors, range(FIRST_BLIND_ROUND, len(anchors), LATER_BLIND_ROUNDS)):
            yield (batch[:, None] * n_ref + np.arange(n_ref)).ravel(), weights

    def _outward_steps(self) -> np.ndarray:
        """From a seed's neighbourhood outwards, doubling the reach, until it spans the source."""
        sites, scale = self.src.sites, self.chance.scale_m
        reach = 2 * np.median(sites.distances[:, :SRC_NEIGHBOURS][:, -1]) + self.noise_m
        doublings = int(np.log2(1 + (sites.sorted_x[-1] - sites.sorted_x[0]) / reach))
        outwards = [(2 * scale, reach * 2**k) for k in range(doublings + 1)]
        return np.array([*outwards, (1.5 * scale, np.inf)])

    def _settled(self, poses: np.ndarray, pivots: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        merits, system = np.empty(len(poses)), np.empty(SYSTEM_SHAPE)
        fitting.settle(self.src.sites, self.ref.sites, self.chance.odds, poses, pivots, steps, system, merits)
        return poses, merits
