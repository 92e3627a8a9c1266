"""What becomes of each surfel when a pose puts it into the other scan. All lengths are in voxels."""

from enum import IntEnum

import numpy as np

from sgalign.aligner.clouds.prepared import Cloud
from sgalign.geometry.compiled import helper, lean_kernel
from sgalign.geometry.icp import MIN_FACING
from sgalign.geometry.landing import NORMAL, POINT, Landing, land, make_landing
from sgalign.geometry.surface import Surface
from sgalign.geometry.vectors import Vector, column, dot, f32, sub
from sgalign.geometry.visibility import CLEARANCE, Visibility, find_clearances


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
PLAIN_MERIT = (-0.1, -0.4, -0.55, -0.55, -1.5, -0.8, -0.4, 0.2, -0.15, -0.2, 0.0)
DETAIL_MERIT = (0.55, 0.35, 0.1, -0.9, -0.1, -1.3, -0.5, 0.45, 0.0, -0.2, 0.0)
AFFINITY_MERIT = (0.6, 0.65, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
_MERITS = np.array([PLAIN_MERIT, DETAIL_MERIT, AFFINITY_MERIT])


def classify(own: Cloud, other: Cloud, T: np.ndarray, rows: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Per surfel, or per one of `rows`: its outcome, and the other's surfel nearest to it or -1."""
    outcomes, partners = classify_all(own, other, T[None], np.arange(len(own)) if rows is None else rows)
    return outcomes[0], partners[0]


def classify_all(own: Cloud, other: Cloud, poses: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    outcomes, partners = np.empty((len(poses), len(rows)), np.uint8), np.empty((len(poses), len(rows)), np.int32)
    rays = np.empty((CLEARANCE + 1, len(rows)), np.float32)
    _classify(make_landing(own.surface, rows), other.surface, other.seen, poses, rays, outcomes, partners)
    return outcomes, partners


def sample_merits(own: Cloud, rows: np.ndarray, other: Cloud, weights: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """(poses, rows). `weights` is per pair of nodes."""
    merits = np.empty((len(poses), len(rows)), np.float32)
    _merits(own.surface, rows, other.surface, weights, *classify_all(own, other, poses, rows), _MERITS, merits)
    return merits


@helper
def _outcome(gap: Vector, normal: Vector, theirs: Vector, paired: bool, depth: float) -> int:
    """Later lines overrule earlier ones. There is no branch, so that a loop over this vectorises."""
    off, parallel = abs(dot(gap, theirs)), abs(dot(normal, theirs)) > f32(MIN_FACING)
    over, near = paired & (dot(gap, gap) - off * off < f32(1)), off < f32(LOOSE_GAP)
    hidden = (f32(BEHIND_DEPTHS[0]) < -depth) & (-depth < f32(BEHIND_DEPTHS[1]))
    exposed = (depth > f32(EXPOSED_DEPTH)) & (depth < f32(np.inf))
    outcome = Outcome.BEHIND.value if hidden else Outcome.UNSEEN.value
    outcome = Outcome.BESIDE.value if paired else outcome
    outcome = Outcome.EXPOSED.value + (depth > f32(FLOATING_DEPTH)) if exposed else outcome
    outcome = Outcome.CONTINUING.value if paired & parallel & near else outcome  # rays pass between sparse points too
    outcome = Outcome.OFFSET.value + near if over else outcome
    return Outcome.TIGHT.value + (off > f32(TIGHT_GAP)) + (off > f32(CLOSE_GAP)) if over & near & parallel else outcome


@lean_kernel
def _classify(
    landing: Landing,
    other: Surface,
    seen: Visibility,
    poses: np.ndarray,
    rays: np.ndarray,
    outcomes: np.ndarray,
    partners: np.ndarray,
) -> None:
    placed, theirs = landing.placed, landing.theirs
    for h in range(len(poses)):
        land(landing, poses[h], other)
        find_clearances(seen, placed, rays, landing.blocks, landing.cells)
        for k in range(outcomes.shape[1]):
            gap, j = sub(column(theirs, POINT, k), column(placed, POINT, k)), landing.partners[k]
            normals = column(placed, NORMAL, k), column(theirs, NORMAL, k)
            outcomes[h, k], partners[h, k] = _outcome(gap, normals[0], normals[1], j >= 0, rays[CLEARANCE, k]), j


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
