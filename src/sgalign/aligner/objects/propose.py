"""Propose: rounds of seeds grow into poses, ranked by how far they beat the map's own repeats."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from sgalign.aligner.candidates import scattered
from sgalign.aligner.level import ROUGH
from sgalign.aligner.objects.evidence import evidence_for
from sgalign.aligner.objects.growing import NO_UP, grown
from sgalign.aligner.objects.levels import ObjectLevel
from sgalign.aligner.objects.pairing import STEP
from sgalign.aligner.objects.seeds import all_seeds, anchors_of, likely_seeds
from sgalign.aligner.stages import Proposals
from sgalign.geometry.icp import make_damping
from sgalign.geometry.rigid import scale_of

LIKELY_ANCHORS, CONFINED_ANCHORS = 2048, 64  # hints leave each anchor few partners, so few anchors are needed
LIKELY_ROUNDS = (0, 1, 3, 8)  # where the rounds of the likeliest seeds end, in seeds per anchor
BLIND_ANCHORS, BLIND_ROUND = 24, 6  # keypoints that are then tried against every other, in all and per round
MAX_BLIND_SEEDS, BLIND_FROM = 300_000, 0.1  # a lesser effort ends before them
GROWN_PER_ROUND = 10  # twice as many where the place repeats
NATS_PER_OBJECT = 2.0  # about what one more paired object adds to the log ratio
POLISH = np.array([(median, median, 0, np.inf, 1) for median in (4, 4, 3, 2.5, 2, 1.6)], STEP)
APPROACH = np.array([(3, 3, 0, np.inf, 1)] * 12, STEP)  # a part of a bent map starts further off than any proposal
HALF_FITTING = (0.9, 2.4)  # shifts at which an object earns half its merit, in an exact map and in a noisy one
UNLIKE_MERIT, MISSING_MERIT = 0.4, -0.25  # of an object on one that looks different, and on none


def propose(level: ObjectLevel, effort: float, warp: np.ndarray | None) -> Iterator[Proposals]:
    pairing, scale = level.pairings[0], 1.0 if warp is None else scale_of(warp)
    grow = partial(
        grown,
        pairing,
        count=GROWN_PER_ROUND * (2 if len(level.ref_repeats.poses) else 1),
        warp=warp,
        damping=make_damping(level.hints.free_scale or scale != 1),
    )
    if warp is None:
        grow = partial(
            grow, up=NO_UP if level.up is None else np.array(level.up), admits=partial(level.admits, slack=2 * ROUGH)
        )
    for seeds, trusted in _rounds(level, effort, scale, confined=level.hints.confine and warp is None):
        if len(poses := grow(seeds, trusted=trusted)):
            evidence = evidence_for(pairing, poses, level.src.samples)
            yield poses, (evidence.best - level.ref_repeats.log_ratios(evidence)) / NATS_PER_OBJECT


def _rounds(level: ObjectLevel, effort: float, scale: float, confined: bool) -> Iterator[tuple[np.ndarray, bool]]:
    """Batches of seeds, and whether to trust the objects' looks. The last ones do not, in case every label is wrong."""
    pairing, mine, theirs = level.pairings[0], level.src.keypoints.centres, level.ref.keypoints.centres
    allowed = (lambda anchors: level.admits_points(mine[anchors], theirs)) if confined else None
    anchors = anchors_of(pairing, max(round(LIKELY_ANCHORS * effort * (not confined)), CONFINED_ANCHORS))
    seeds = likely_seeds(pairing, anchors, allowed, scale)
    for start, end in pairwise(LIKELY_ROUNDS):
        if start <= effort * LIKELY_ROUNDS[-1]:
            yield seeds[start * len(anchors) : end * len(anchors)], True
    blind_effort = max(effort - BLIND_FROM, 0) / (1 - BLIND_FROM)
    anchors = scattered(len(mine))[: int(blind_effort * min(BLIND_ANCHORS, MAX_BLIND_SEEDS / len(theirs)))]
    for start in range(0, len(anchors), BLIND_ROUND):
        yield all_seeds(pairing, anchors[start : start + BLIND_ROUND], allowed), False


def refine(level: ObjectLevel, poses: np.ndarray, among: np.ndarray | None, stretch: bool) -> np.ndarray:
    objects, pivot, steps = level.src.samples, level.centre, POLISH
    if among is not None and among.any():
        objects, pivot, steps = objects[among], level.samples[among].mean(axis=0), np.concatenate([APPROACH, POLISH])
    return level.pairings[0].refined(poses, objects, np.tile(pivot, (len(poses), 1)), steps, level.damping(stretch))


def merits(level: ObjectLevel, poses: np.ndarray) -> np.ndarray:
    pairing = level.pairings[0]
    objects, partners, gaps, slacks, inside = pairing.pairs(poses, level.src.samples)
    squares = (gaps * gaps).sum(axis=2)
    fit = (partners >= 0) * np.mean([1 / (1 + squares / (shift**2 + slacks)) for shift in HALF_FITTING], axis=0)
    looks = pairing.surprise.of(objects, partners).clip(UNLIKE_MERIT, 1)
    return level.src.sites.weights[objects] * (fit * looks + (1 - fit) * inside * MISSING_MERIT)
