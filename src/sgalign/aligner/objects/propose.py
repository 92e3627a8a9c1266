"""Two maps as object centres: seeds grow into poses, which are judged by how far they beat chance."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sgalign.aligner.candidates import scattered
from sgalign.aligner.level import ROUGH, Level
from sgalign.aligner.objects import fitting
from sgalign.aligner.objects.chance import Chance
from sgalign.aligner.objects.prepared import Layout, Sites
from sgalign.aligner.objects.seeds import SRC_NEIGHBOURS, grow_seeds
from sgalign.aligner.stages import Proposals
from sgalign.geometry.icp import RIGID, SYSTEM_SHAPE
from sgalign.geometry.rigid import moved

TOLERANCE = 2.5  # noise lengths by which a distance may differ between the maps
MISMATCH_SURPRISE = 0.3  # keeps a pair with different labels in play
CONTEXT_WEIGHT = 0.25  # enough to order the seeds of one label
LIKELY_ROUNDS = (0.7, 2.7, 8)  # where the rounds of the likeliest seeds end, in multiples of the reference's size
LIKELY_ANCHORS = 200  # the source objects with the most telling labels, from which those seeds are drawn
FIRST_BLIND_ROUND, LATER_BLIND_ROUNDS = 4, 16  # source objects, each tried against every reference object
BLIND_ANCHORS = 64
SETTLED_PER_ROUND = 12
DAMPING_SHARE = 0.1
POLISH_SCALES = (3, 2.5, 2, 1.5, 1.5, 1.5)  # from wide to narrow, so that nearby poses settle on one


class ObjectLevel(Level[Layout]):
    @cached_property
    def chance(self) -> Chance:
        return Chance.of(self.src, self.ref, self.affinity, 1.0)


def propose(level: ObjectLevel, effort: float, warp: np.ndarray | None) -> Iterator[Proposals]:
    src, ref, steps = level.src.sites, level.ref.sites, _outward_steps(level)
    warped = (
        src
        if warp is None
        else src._replace(centres=moved(warp, src.centres), distances=src.distances * abs(warp[0, 0]))
    )
    for seeds, weights in _seeds(level, effort):
        poses, supports = grow_seeds(warped, ref, weights, seeds, TOLERANCE)
        grown = np.flatnonzero(supports)
        grown = grown[level.admits(poses[grown], 2 * ROUGH)] if warp is None else grown
        best = grown[np.argsort(-supports[grown])[:SETTLED_PER_ROUND]]
        poses = poses[best] if warp is None else poses[best] @ warp
        yield _settled(level, src, poses, src.centres[seeds[best] // len(ref.centres)], steps, RIGID)


def refine(level: ObjectLevel, poses: np.ndarray, among: np.ndarray | None, stretch: bool) -> np.ndarray:
    steps = np.array([(level.chance.scale_m * factor, np.inf) for factor in POLISH_SCALES])
    return _settled(level, level.src.sites, poses.copy(), np.zeros((len(poses), 3)), steps, level.damping(stretch))[0]


def merits(level: ObjectLevel, poses: np.ndarray) -> np.ndarray:
    partners, squared = level.chance.partners(poses)
    return (partners >= 0) / (1 + squared / 4)


def _settled(
    level: ObjectLevel, src: Sites, poses: np.ndarray, pivots: np.ndarray, steps: np.ndarray, damping: np.ndarray
) -> Proposals:
    earned, system = np.empty(len(poses)), np.empty(SYSTEM_SHAPE)
    fitting.settle(
        src, level.ref.sites, level.chance.odds, poses, pivots, steps, damping * DAMPING_SHARE, system, earned
    )
    return poses, earned


def _seeds(level: ObjectLevel, effort: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of seeds, each with the weights to grow them by. The last ones trust no label."""
    n_src, n_ref = level.affinity.kind.shape
    anchors, blind = level.src.sites.by_x[scattered(n_src)], BLIND_ANCHORS
    weights = np.log1p(level.chance.surprise + np.float32(MISMATCH_SURPRISE))
    weights += CONTEXT_WEIGHT * level.affinity.context
    if weights.min() < weights.max():
        telling = anchors[np.argsort(-weights.max(axis=1)[anchors], kind="stable")[:LIKELY_ANCHORS]]
        ends = sorted({round(max(multiple * min(effort, 1), LIKELY_ROUNDS[0]) * n_ref) for multiple in LIKELY_ROUNDS})
        order = np.argsort(-weights[telling].ravel(), kind="stable")[: ends[-1]]
        for batch in np.split(telling[order // n_ref] * n_ref + order % n_ref, ends[:-1]):
            yield batch, weights
        blind = min(FIRST_BLIND_ROUND + n_src // 4, BLIND_ANCHORS)  # now only in case every label is wrong
    anchors, weights[:] = anchors[: max(round(blind * effort), 1)], 1
    for batch in np.split(anchors, range(FIRST_BLIND_ROUND, len(anchors), LATER_BLIND_ROUNDS)):
        yield (batch[:, None] * n_ref + np.arange(n_ref)).ravel(), weights


def _outward_steps(level: ObjectLevel) -> np.ndarray:
    """From a seed's neighbourhood outwards, doubling the reach, until it spans the source."""
    sites, scale = level.src.sites, level.chance.scale_m
    reach = 2 * np.median(sites.distances[:, :SRC_NEIGHBOURS][:, -1]) + 1
    doublings = int(np.log2(1 + (sites.sorted_x[-1] - sites.sorted_x[0]) / reach))
    outwards = [(2 * scale, reach * 2**k) for k in range(doublings + 1)]
    return np.array([*outwards, (1.5 * scale, np.inf)])
