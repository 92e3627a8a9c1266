"""Which keypoints of two maps to try as one and the same: those that look alike and have like surroundings."""

from collections.abc import Callable

import numpy as np

from sgalign.aligner.affinity import blocks
from sgalign.aligner.candidates import scattered
from sgalign.aligner.objects.growing import MISMATCH
from sgalign.aligner.objects.pairing import Pairing

PARTNERS = 8  # per anchor
SIGNATURE_NOISE = 15.0  # the squared distance between two signatures of one place: a unit per entry
SIGNATURE_WEIGHT = 0.2  # beside the log of the surprise; one missed neighbour spoils a signature

Allowed = Callable[[np.ndarray], np.ndarray]
"""For some anchors, a mask of the other map's keypoints."""


def anchors_of(pairing: Pairing, count: int) -> np.ndarray:
    """Source keypoints, evenly spread; those with the most telling looks first."""
    objects, surprise = pairing.own.keypoints.objects, pairing.surprise
    spread = scattered(len(objects))
    telling = np.log2(surprise.table.max(axis=1)[surprise.rows[objects[spread]]]).round()
    return spread[np.argsort(-telling, kind="stable")[:count]]


def likely_seeds(pairing: Pairing, anchors: np.ndarray, allowed: Allowed | None, scale: float = 1.0) -> np.ndarray:
    """(n, 2) keypoints, the likeliest first, if the source is first enlarged by `scale`."""
    own, other, surprise = pairing.own, pairing.other, pairing.surprise
    weights, columns = np.log1p(surprise.table + MISMATCH), surprise.columns[other.keypoints.objects]
    theirs, count = other.signatures, min(PARTNERS, len(columns))
    lengths, partners, promises = (theirs * theirs).sum(axis=1) + SIGNATURE_NOISE, [], []
    for block in blocks(len(anchors), len(columns)):
        mine = own.signatures[anchors[block]] * np.float32(scale)
        cost = -2 * mine @ theirs.T
        cost += lengths
        cost += (mine * mine).sum(axis=1, keepdims=True)
        np.log(np.maximum(cost, 1, out=cost), out=cost)
        cost -= (weights[surprise.rows[own.keypoints.objects[anchors[block]]]] / SIGNATURE_WEIGHT).take(columns, axis=1)
        if allowed is not None:
            cost[~allowed(anchors[block])] = np.inf
        partners.append(np.argpartition(cost, count - 1, axis=1)[:, :count].copy())
        promises.append(-cost[np.arange(len(cost))[:, None], partners[-1]])
    promise = np.vstack(promises).ravel()
    order = np.argsort(-promise, kind="stable")[: np.isfinite(promise).sum()]
    return np.column_stack([anchors[order // count], np.vstack(partners).ravel()[order]])


def all_seeds(pairing: Pairing, anchors: np.ndarray, allowed: Allowed | None) -> np.ndarray:
    shape = len(anchors), len(pairing.other.keypoints.objects)
    rows, columns = np.nonzero(np.ones(shape, bool) if allowed is None else allowed(anchors))
    return np.column_stack([anchors[rows], columns])
