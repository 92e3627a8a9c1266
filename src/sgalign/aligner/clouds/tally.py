"""Sums over the surfels of one cloud, put into the other under several poses. Lengths are in voxels."""

from typing import NamedTuple

import numpy as np

from sgalign.aligner.clouds.outcomes import CONTRADICTION, Outcome, classify_all
from sgalign.aligner.clouds.prepared import Cloud
from sgalign.geometry.compiled import helper, lean_kernel
from sgalign.geometry.icp import SYSTEM_SHAPE, add_constraint
from sgalign.geometry.surface import Surface
from sgalign.geometry.vectors import add, dot, place, row, scale_of, scaled, sub, turn

CLASSES = ("plain", "detail", "rough", "novel", "odd")
"""A surfel is shared among the first three by its shape; the last two are those of `SelfAlignments.novelty`."""
RUN = 0.8  # surfels are in space-filling order, so this memory makes a mean over about five neighbours
CONSTRAINTS = 600  # surfels from which the stiffness of the fit is estimated

_INLIER_SUMS = (
    "plain_back_to_back",
    "detail_back_to_back",
    "plain_bend",
    "detail_bend",
    "plainness_gap",
    "roughness_gap",
    "clutter",
    "ripple",
    "detail_offset",
    "roughness",
)
SUMS = np.dtype(
    [(name, float) for name in (*_INLIER_SUMS, "exposed_runs", "askew_runs", "novel_runs", "odd_runs", "odd_miss_runs")]
)
NODE_SUMS = np.dtype(
    [
        (name, float)
        for name in ("inliers", "on_partner", "detail_on_partner", "on_unlabelled", "exposed", "askew", "lead")
    ]
    + [("partner", np.int64)]
)


class Tally(NamedTuple):
    """The first axis of each is the pose."""

    counts: np.ndarray
    """By outcome and class; the unseen are not counted."""
    sums: np.ndarray
    nodes: np.ndarray
    """By node. Its partner is the node on which most of its inliers land."""
    systems: np.ndarray
    """How the inliers constrain the pose and the scale."""


def tally(own: Cloud, novelty: np.ndarray, other: Cloud, poses: np.ndarray) -> Tally:
    n = len(poses)
    counts, systems = np.zeros((n, len(Outcome), len(CLASSES))), np.zeros((n, *SYSTEM_SHAPE))
    found = Tally(counts, np.zeros(n, SUMS), np.zeros((n, len(own.areas)), NODE_SUMS), systems)
    found.nodes["partner"] = unlabelled = len(other.areas) - 1
    _tally(
        own.surface,
        novelty,
        other.surface,
        unlabelled,
        poses,
        *classify_all(own, other, poses, np.arange(len(own))),
        found,
    )
    return found


@helper
def _count(own: Surface, novelty: np.ndarray, outcomes: np.ndarray, counts: np.ndarray, sums: np.void) -> None:
    exposed = askew = novel = odd = missed = 0.0
    exposed_runs = askew_runs = novel_runs = odd_runs = odd_miss_runs = 0.0
    for i in range(len(outcomes)):
        outcome, detail = np.uint64(outcomes[i]), 1 - own.plainness[i]
        if outcome != Outcome.UNSEEN.value:
            flat = detail * own.flatness[i]
            shares = 1 - detail, flat, detail - flat, np.float64(novelty[i, 0]), np.float64(novelty[i, 1])
            for k in range(len(CLASSES)):
                counts[outcome, k] += shares[k]
        inlier = (1 - RUN) * (outcome <= Outcome.LOOSE.value)
        exposed = RUN * exposed + (1 - RUN) * ((outcome == Outcome.EXPOSED.value) | (outcome == Outcome.FLOATING.value))
        askew = RUN * askew + (1 - RUN) * ((outcome == Outcome.OFFSET.value) | (outcome == Outcome.CROSSING.value))
        novel, odd = RUN * novel + inlier * novelty[i, 0], RUN * odd + inlier * novelty[i, 1]
        missed = RUN * missed + (1 - RUN) * CONTRADICTION[outcome] * novelty[i, 1]
        exposed_runs, askew_runs = exposed_runs + exposed**4, askew_runs + askew**4
        novel_runs, odd_runs, odd_miss_runs = novel_runs + novel**2, odd_runs + odd**2, odd_miss_runs + missed**2
    sums["exposed_runs"], sums["askew_runs"] = exposed_runs, askew_runs
    sums["novel_runs"], sums["odd_runs"], sums["odd_miss_runs"] = novel_runs, odd_runs, odd_miss_runs


@helper
def _compare(
    own: Surface,
    other: Surface,
    T: np.ndarray,
    outcomes: np.ndarray,
    partners: np.ndarray,
    sums: np.void,
    system: np.ndarray,
) -> None:
    """How alike the two surfels of each inlier are."""
    shrink, stride, inliers = 1 / scale_of(T), len(outcomes) // (4 * CONSTRAINTS) + 2, 0
    last_offset = 0.0
    for i in range(len(outcomes)):
        if outcomes[i] > Outcome.LOOSE:
            continue
        j, normal, plain = partners[i], scaled(turn(T, row(own.normals, i)), shrink), own.plainness[i]
        facing = dot(normal, row(other.normals, j))
        sums["plain_back_to_back"] += (facing < 0) * plain
        sums["detail_back_to_back"] += (facing < 0) * (1 - plain)
        sums["plain_bend"] += (1 - abs(facing)) * plain
        sums["detail_bend"] += (1 - abs(facing)) * (1 - plain)
        sums["plainness_gap"] += abs(plain - other.plainness[j])
        sums["roughness_gap"] += abs(own.roughness[i] - other.roughness[j])
        sums["clutter"] += (plain == 0) & (other.plainness[j] == 0)  # not even the edge of a large plane
        sums["roughness"] += own.roughness[i] * plain
        offset = dot(sub(row(other.points, j), place(T, row(own.points, i))), normal)
        sums["ripple"] += abs(offset - last_offset) * (1 - plain)  # a distorted scan is off, but smoothly
        sums["detail_offset"] += abs(offset) * (1 - plain)
        inliers, last_offset = inliers + 1, offset
        if inliers % stride == 0:
            # Mean squared less difference squared is the product of the two normals, in which their noise cancels.
            theirs, lever = scaled(row(other.normals, j), 1.0 if facing > 0 else -1.0), turn(T, row(own.points, i))
            add_constraint(system, lever, add(normal, theirs), 0.0, stride / 4)
            add_constraint(system, lever, sub(normal, theirs), 0.0, -stride / 4)


@helper
def _by_node(
    own: Surface, other: Surface, unlabelled: int, outcomes: np.ndarray, partners: np.ndarray, nodes: np.ndarray
) -> None:
    """Partners come from Boyer and Moore's majority vote."""
    for i in range(len(outcomes)):
        node, outcome = nodes[own.nodes[i]], outcomes[i]
        node["exposed"] += (outcome == Outcome.EXPOSED) | (outcome == Outcome.FLOATING)
        node["askew"] += (outcome == Outcome.OFFSET) | (outcome == Outcome.CROSSING)
        if outcome <= Outcome.LOOSE:
            theirs = other.nodes[partners[i]]
            node["inliers"] += 1
            node["on_unlabelled"] += theirs == unlabelled
            if theirs != unlabelled:
                node["partner"] = theirs if node["lead"] == 0 else node["partner"]
                node["lead"] += 1 if node["partner"] == theirs else -1
    for i in range(len(outcomes)):
        node = nodes[own.nodes[i]]
        on = (
            (outcomes[i] <= Outcome.LOOSE)
            & (other.nodes[max(partners[i], 0)] == node["partner"])
            & (node["partner"] != unlabelled)
        )
        node["on_partner"] += on
        node["detail_on_partner"] += on * (1 - own.plainness[i])


@lean_kernel
def _tally(
    own: Surface,
    novelty: np.ndarray,
    other: Surface,
    unlabelled: int,
    poses: np.ndarray,
    outcomes: np.ndarray,
    partners: np.ndarray,
    found: Tally,
) -> None:
    for h in range(len(poses)):
        _count(own, novelty, outcomes[h], found.counts[h], found.sums[h])
        _compare(own, other, poses[h], outcomes[h], partners[h], found.sums[h], found.systems[h])
        if unlabelled > 0:
            _by_node(own, other, unlabelled, outcomes[h], partners[h], found.nodes[h])
