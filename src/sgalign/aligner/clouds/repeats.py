"""A cloud aligned with itself: the poses under which it repeats, and which of its surfels never do."""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from sgalign.aligner.candidates import APART, Suppression, scattered
from sgalign.aligner.clouds.outcomes import CONTRADICTION, Outcome, classify_all
from sgalign.aligner.clouds.prepared import Cloud
from sgalign.aligner.clouds.rough import NEUTRAL, POLISH_SCALES, PROBES, tried
from sgalign.aligner.clouds.voting import vote
from sgalign.geometry import icp

QUICK, THOROUGH = (10, 3), (64, 12)  # anchors and self-alignments: for any cloud, and for one that seems to repeat
REPEATING = 0.43  # the share of its detail that a self-alignment must reproduce for that
SAMPLES = 300


@dataclass(frozen=True, eq=False)
class SelfAlignments:
    poses: np.ndarray
    """Each with its inverse; none in an ordinary place."""
    share: float
    """Of the detail, that the best self-alignment reproduces."""
    misfit: float
    """Contradicted detail per reproduced detail, over the self-alignments: how a wrong pose fares here."""
    novelty: np.ndarray
    """Per surfel, from 0 to 1: that no self-alignment reproduces it; and how regularly they contradict it."""


_found: WeakKeyDictionary[Cloud, SelfAlignments] = WeakKeyDictionary()


def repeats_of(cloud: Cloud) -> SelfAlignments:
    if cloud not in _found:
        quick = _self_align(cloud, *QUICK)
        _found[cloud] = _self_align(cloud, *THOROUGH) if quick.share > REPEATING else quick
    return _found[cloud]


def novelty_of(src: Cloud, ref: Cloud) -> np.ndarray:
    """The source's. Only beside a reference that repeats is it worth finding."""
    return repeats_of(src).novelty if len(repeats_of(ref).poses) else np.zeros((len(src), 2), np.float32)


def _self_align(cloud: Cloud, anchor_count: int, pose_count: int) -> SelfAlignments:
    samples, probes, weights = cloud.sample(SAMPLES), cloud.sample(PROBES), np.full((1, 1), NEUTRAL, np.float32)
    keys, table = cloud.keypoints, cloud.table
    cloud = replace(cloud, surface=cloud.surface._replace(nodes=np.zeros_like(cloud.surface.nodes)))
    anchors = scattered(len(keys.nodes))[:anchor_count]
    elsewhere = ((keys.columns[:3, anchors, None] - keys.columns[:3, None]) ** 2).sum(axis=0) > APART**2
    voted = vote(keys, anchors, np.ones(len(anchors)), keys, table, elsewhere.astype(np.float32))
    poses, merits = tried(cloud, probes, cloud, weights, voted)
    suppression = Suppression(cloud.surface.points[samples])
    suppression.pick(np.eye(4)[None], np.array([np.inf]), 1)
    poses = icp.refine(
        cloud.surface, samples, cloud.surface, poses[suppression.pick(poses, merits, pose_count)], POLISH_SCALES
    )
    poses = np.vstack([poses, np.linalg.inv(poses)])
    suppression = Suppression(cloud.surface.points[samples])  # polishing brings some together, and some home
    suppression.pick(np.eye(4)[None], np.array([np.inf]), 1)
    poses = poses[suppression.pick(poses, -np.arange(len(poses)), len(poses))]

    rows = np.flatnonzero(cloud.surface.plainness < 1)
    detail, flatness = 1 - cloud.surface.plainness[rows], cloud.surface.flatness[rows]
    outcomes, weights = classify_all(cloud, cloud, poses, rows)[0], detail**2 * flatness
    shares = (outcomes <= Outcome.LOOSE) @ weights / (weights.sum() + 1e-9)
    share = float(shares.max(initial=0))
    outcomes = outcomes[shares >= share / 2] if share > REPEATING else outcomes
    reproduced = (outcomes <= Outcome.LOOSE).sum(axis=0)
    contradicted = CONTRADICTION[outcomes].sum(axis=0)
    novelty = np.zeros((len(cloud), 2), np.float32)
    novelty[rows, 0] = detail * 0.25**reproduced
    novelty[rows, 1] = detail * (contradicted / (contradicted + reproduced + 1)) ** 2
    misfit = (contradicted @ detail + 1) / (reproduced @ detail + 1)
    return SelfAlignments(poses[(shares > share / 3) & (share > REPEATING)], share, misfit, novelty)
