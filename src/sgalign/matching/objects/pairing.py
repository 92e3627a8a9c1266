"""Two maps as object centres: seeds grow into poses, which are judged by how far they beat chance."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sgalign.geometry.icp import SYSTEM_SHAPE, hessian
from sgalign.matching.affinity import Affinity
from sgalign.matching.calibration import Measurements
from sgalign.matching.candidates import Candidate, Hints, spread_of
from sgalign.matching.objects import fitting
from sgalign.matching.objects.evidence import Chance, examine, node_evidence
from sgalign.matching.objects.prepared import Layout
from sgalign.matching.objects.seeds import SRC_NEIGHBOURS, grow_seeds
from sgalign.matching.pairing import Pairing

NOISE_PER_SPACING = 0.08  # sparse maps are of larger things, seen from further away
TOLERANCE = 2.5  # noise lengths by which a distance may differ between the maps
LIKELY_SEEDS = (2, 6)  # rounds of the seeds with most affinity, as multiples of the reference's size
BLIND_ANCHORS, BLIND_ROUND = 64, 16  # then source objects are tried against every reference object
SETTLED_PER_ROUND = 12
GOLDEN = (5**0.5 - 1) / 2


class ObjectPairing(Pairing):
    unit_m = 1.0
    node_model = "object_nodes"
    one_to_one = True

    def __init__(self, src: Layout, ref: Layout, affinity: Affinity, noise_m: float) -> None:
        self.src, self.ref, self.affinity = src, ref, affinity
        self.src_frame, self.ref_frame = src.T_own_from_scene, ref.T_own_from_scene
        self.noise_m = max(noise_m, NOISE_PER_SPACING * min(src.spacing_m, ref.spacing_m))
        self.apart = 4 * self.noise_m

    @cached_property
    def chance(self) -> Chance:
        return Chance.of(self.ref, self.affinity, self.noise_m)

    def swapped(self) -> "ObjectPairing":
        return ObjectPairing(self.ref, self.src, self.affinity.swapped(), self.noise_m)

    def src_is_larger(self) -> bool:
        return (len(self.src.sites.centres), self.src.spacing_m) > (len(self.ref.sites.centres), self.ref.spacing_m)

    def spread(self) -> np.ndarray:
        return spread_of(self.src.sites.centres)

    def rounds(self, hints: Hints, effort: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        src, ref = self.src.sites, self.ref.sites
        for seeds, weights in self._seeds(effort):
            poses, supports = grow_seeds(src, ref, weights, seeds, TOLERANCE * self.noise_m)
            grown = np.flatnonzero(supports)
            grown = grown[hints.upright(poses[grown])]
            best = grown[np.argsort(-supports[grown])[:SETTLED_PER_ROUND]]
            yield self._settled(poses[best], src.centres[seeds[best] // len(ref.centres)], self._outward_steps)

    def polish(self, poses: np.ndarray) -> np.ndarray:
        steps = np.array([(self.chance.scale_m * factor, np.inf) for factor in (2, 1.5, 1, 1, 1)])
        return self._settled(poses.copy(), np.zeros((len(poses), 3)), steps)[0]

    def examine(self, poses: np.ndarray) -> list[Candidate]:
        return examine(self.src, self.ref, self.affinity, self.chance, poses)

    def finish(self, T: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        system, chance = np.empty(SYSTEM_SHAPE), self.chance
        fitting.constrain(
            self.src.sites, self.ref.sites, chance.odds, chance.scale_m, T, (0.0, 0.0, 0.0), np.inf, system
        )
        return T, hessian(system)

    def node_evidence(self, T: np.ndarray) -> tuple[np.ndarray, Measurements]:
        return node_evidence(self.src, self.ref, self.affinity, self.chance, T)

    def _seeds(self, effort: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of seeds, each with the weights to grow them by. The last ones trust no label."""
        n, m = self.affinity.kind.shape
        anchors = self.src.sites.by_x[np.argsort((np.arange(n) + 0.5) * GOLDEN % 1)]
        weights = np.log1p(self.chance.surprise + np.float32(0.3)) + self.affinity.context / 4
        if weights.min() < weights.max():
            ends = np.minimum(np.cumsum(LIKELY_SEEDS) * m, n * m)
            order = np.argsort(-weights[anchors].ravel(), kind="stable")[: ends[-1]]
            for batch in np.split(anchors[order // m] * m + order % m, ends[:-1]):
                yield batch, weights
        anchors, weights = anchors[: max(round(BLIND_ANCHORS * effort), 1)], np.ones_like(weights)
        for batch in np.split(anchors, range(BLIND_ROUND // 4, len(anchors), BLIND_ROUND)):
            yield (batch[:, None] * m + np.arange(m)).ravel(), weights

    @cached_property
    def _outward_steps(self) -> np.ndarray:
        """From a seed's neighbourhood outwards, doubling the reach, until it spans the source."""
        sites, scale = self.src.sites, self.chance.scale_m
        reach = 2 * sites.distances[:, :SRC_NEIGHBOURS][:, -1].mean() + self.noise_m
        doublings = int(np.log2(1 + (sites.sorted_x[-1] - sites.sorted_x[0]) / reach))
        return np.array(
            [*((2 * scale, reach * 2**k) for k in range(doublings + 1)), (1.5 * scale, np.inf), (scale, np.inf)]
        )

    def _settled(self, poses: np.ndarray, pivots: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        merits = np.empty(len(poses))
        fitting.settle(
            self.src.sites, self.ref.sites, self.chance.odds, poses, pivots, steps, np.empty(SYSTEM_SHAPE), merits
        )
        return poses, merits
