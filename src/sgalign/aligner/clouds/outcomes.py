"""What becomes of each surfel when a pose puts it into the other scan. All lengths are in voxels."""

from enum import IntEnum

import numpy as np

from sgalign.aligner.clouds.prepared import Cloud
from sgalign.geometry.compiled import helper, lean_kernel
from sgalign.geometry.icp import MIN_FACING
from sgalign.geometry.surface import Surface, nearest
from sgalign.geometry.vectors import Vector, dot, place, row, scale_of, scaled, sub, turn
from sgalign.geometry.visibility import Visibility, clearance


class Outcome(IntEnum):
    TIGHT = 0  # the inliers: on a surface of the other scan, within TIGHT_GAP, CLOSE_GAP or LOOSE_GAP
    CLOSE = 1
    LOOSE = 2
    OFFSET = 3  # over a surface, but not on it
    CROSSING = 4  # through a surface, at an angle
    EXPOSED = 5  # in space that the other scan saw through, by EXPOSED_DEPTH or FLOATING_DEPTH
    FLOATING = 6
    CONTINUING = 7  # just past the edge of a surface, in its plane
    BESIDE = 8  # likewise, out of its plane
    BEHIND = 9  # hidden behind a surface, within BEHIND_DEPTHS
    UNSEEN = 10


TIGHT_GAP, CLOSE_GAP, LOOSE_GAP = 0.12, 0.35, 0.8
EXPOSED_DEPTH, FLOATING_DEPTH = 2.0, 6.0
BEHIND_DEPTHS = (5.0, 20.0)
CONTRADICTION = np.zeros(len(Outcome), np.float32)
"""How firmly each outcome says that the other scan has something else there."""
CONTRADICTION[[Outcome.EXPOSED, Outcome.FLOATING, Outcome.OFFSET, Outcome.CROSSING]] = 1.0, 1.0, 0.8, 0.3

# What a sample earns by outcome: on a plain surface, on detail, and per unit of affinity. Rounded from a fit that ranks
# right proposals above wrong ones.
PLAIN_MERIT = (-0.1, -0.1, -0.6, -0.3, -0.9, -0.8, -0.8, 0.0, 0.0, -0.2, 0.0)
DETAIL_MERIT = (0.8, 0.3, 0.1, -0.8, -0.55, -0.5, -0.55, 0.0, 0.0, -0.05, 0.0)
AFFINITY_MERIT = (0.6, 0.65, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
_MERITS = np.array([PLAIN_MERIT, DETAIL_MERIT, AFFINITY_MERIT])


def classify(own: Cloud, other: Cloud, T: np.ndarray, rows: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Per surfel, or per one of `rows`: its outcome, and the other's surfel nearest to it or -1."""
    outcomes, partners = classify_all(own, other, T[None], np.arange(len(own)) if rows is None else rows)
    return outcomes[0], partners[0]


def classify_all(own: Cloud, other: Cloud, poses: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    outcomes, partners = np.empty((len(poses), len(rows)), np.uint8), np.empty((len(poses), len(rows)), np.int32)
    _classify(own.surface, rows, other.surface, other.seen, poses, outcomes, partners)
    return outcomes, partners


def sample_merits(own: Cloud, rows: np.ndarray, other: Cloud, weights: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """(poses, rows). `weights` is per pair of nodes."""
    merits = np.empty((len(poses), len(rows)), np.float32)
    _merits(own.surface, rows, other.surface, weights, *classify_all(own, other, poses, rows), _MERITS, merits)
    return merits


@helper
def _outcome(point: Vector, normal: Vector, j: int, other: Surface, seen: Visibility) -> int:
    if j >= 0:
        gap, theirs = sub(row(other.points, j), point), row(other.normals, j)
        off, parallel = abs(dot(gap, theirs)), abs(dot(normal, theirs)) > MIN_FACING
        if dot(gap, gap) - off * off < 1.0:
            inlier = Outcome.TIGHT.value + (off > TIGHT_GAP) + (off > CLOSE_GAP)
            return Outcome.OFFSET.value if off > LOOSE_GAP else inlier if parallel else Outcome.CROSSING.value
        if parallel & (off < LOOSE_GAP):  # perhaps a gap between sparse points, through which rays seem to pass
            return Outcome.CONTINUING.value
    depth = clearance(seen, point)
    hidden = (BEHIND_DEPTHS[0] < -depth) & (-depth < BEHIND_DEPTHS[1])
    elsewhere = Outcome.BESIDE.value if j >= 0 else Outcome.BEHIND.value if hidden else Outcome.UNSEEN.value
    return Outcome.EXPOSED.value + (depth > FLOATING_DEPTH) if (depth > EXPOSED_DEPTH) & (depth < np.inf) else elsewhere


@lean_kernel
def _classify(
    own: Surface,
    rows: np.ndarray,
    other: Surface,
    seen: Visibility,
    poses: np.ndarray,
    outcomes: np.ndarray,
    partners: np.ndarray,
) -> None:
    for h in range(len(poses)):
        T, shrink = poses[h], 1 / scale_of(poses[h])
        for k in range(len(rows)):  # a loop of its own, so that the look-ups overlap
            partners[h, k] = nearest(other, place(T, row(own.points, rows[k])))
        for k in range(len(rows)):
            normal = scaled(turn(T, row(own.normals, rows[k])), shrink)
            outcomes[h, k] = _outcome(place(T, row(own.points, rows[k])), normal, partners[h, k], other, seen)


@lean_kernel
def _merits(
    own: Surface,
    rows: np.ndarray,
    other: Surface,
    weights: np.ndarray,
    outcomes: np.ndarray,
    partners: np.ndarray,
    table: np.ndarray,
    merits: np.ndarray,
) -> None:
    for h in range(len(merits)):
        for k in range(len(rows)):
            plain, detail, alike = table[0, outcomes[h, k]], table[1, outcomes[h, k]], table[2, outcomes[h, k]]
            weight = weights[own.nodes[rows[k]], other.nodes[max(partners[h, k], 0)]]
            merits[h, k] = detail + own.plainness[rows[k]] * (plain - detail) + weight * alike
