"""What becomes of each surfel when a pose puts it into the other scan. All lengths are in voxels."""

import numpy as np

from sgalign.geometry.compiled import helper, lean_kernel
from sgalign.geometry.icp import MIN_FACING, add_constraint
from sgalign.geometry.surface import Surface, nearest
from sgalign.geometry.vectors import Vector, add, dot, place, row, scaled, sub, turn
from sgalign.geometry.visibility import Visibility, clearance

OUTCOMES = ("tight", "close", "loose", "offset", "crossing", "exposed", "floating", "behind", "unseen")
TIGHT, CLOSE, LOOSE = 0, 1, 2  # on a surface of the other scan, within these distances:
TIGHT_GAP, CLOSE_GAP, LOOSE_GAP = 0.12, 0.35, 0.8
OFFSET = 3  # beside a surface, but not on it
CROSSING = 4  # through a surface, at an angle
EXPOSED, FLOATING = 5, 6  # in space that the other scan saw through, by at least:
EXPOSED_DEPTH, FLOATING_DEPTH = 2.0, 6.0
BEHIND = 7  # hidden behind a surface, between these depths:
BEHIND_DEPTHS = (5.0, 20.0)
UNSEEN = 8

# A first ranking of hypotheses: what a probe earns by outcome, on a plain surface, on detail, and per unit of affinity.
# Rounded from a fit that ranks right poses above wrong ones.
QUICK_MERIT = np.array(
    [
        [-0.1, -0.1, -0.6, -0.3, -0.9, -0.8, -0.8, -0.2, 0.0],
        [0.8, 0.3, 0.1, -0.8, -0.55, -0.5, -0.55, -0.05, 0.0],
        [0.6, 0.65, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
    ]
)

# Columns of the per-node record that `survey` fills in.
FITTING, ON_PARTNER, DETAIL_ON_PARTNER, ON_UNLABELLED, CONTRADICTED, ASKEW, LEAD = range(7)
NODE_COLUMNS = LEAD + 1
# Sums over the fitting surfels.
BACK_TO_BACK, BEND, DETAIL_BEND, PLAINNESS_GAP, ROUGHNESS_GAP, CLUTTER, ROUGHNESS = range(7)
SUM_COLUMNS = ROUGHNESS + 1


@helper
def _outcome(point: Vector, normal: Vector, other: Surface, seen: Visibility) -> tuple[int, int]:
    """The outcome, and the surfel that it was judged against, if any."""
    j = nearest(other, point)
    if j >= 0:
        gap, theirs = sub(row(other.points, j), point), row(other.normals, j)
        off = abs(dot(gap, theirs))
        if dot(gap, gap) - off * off < 1.0:  # over that surfel, and not past the edge of the scan
            if off > LOOSE_GAP:
                return OFFSET, j
            if abs(dot(normal, theirs)) < MIN_FACING:
                return CROSSING, j
            return TIGHT + (off > TIGHT_GAP) + (off > CLOSE_GAP), j
    depth = clearance(seen, point)
    if EXPOSED_DEPTH < depth < np.inf:
        return EXPOSED + (depth > FLOATING_DEPTH), j
    return BEHIND if BEHIND_DEPTHS[0] < -depth < BEHIND_DEPTHS[1] else UNSEEN, j


@lean_kernel
def quick_merits(
    own: Surface,
    probes: np.ndarray,
    other: Surface,
    seen: Visibility,
    weights: np.ndarray,
    poses: np.ndarray,
    merits: np.ndarray,
) -> None:
    for h in range(len(poses)):
        T, merit = poses[h], 0.0
        for i in probes:
            kind, j = _outcome(place(T, row(own.points, i)), turn(T, row(own.normals, i)), other, seen)
            merit += own.plainness[i] * QUICK_MERIT[0, kind] + (1 - own.plainness[i]) * QUICK_MERIT[1, kind]
            if j >= 0:
                merit += weights[own.nodes[i], other.nodes[j]] * QUICK_MERIT[2, kind]
        merits[h] = merit


@lean_kernel
def survey(
    own: Surface,
    other: Surface,
    seen: Visibility,
    their_unlabelled: int,
    T: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
    record: np.ndarray,
    partners: np.ndarray,
    system: np.ndarray,
    landed_on: np.ndarray,
) -> None:
    """Tally every surfel: by outcome, plain and detail apart; by node; and as a constraint on the pose and the scale.

    A node's partner is the node on which most of its fitting surfels land, by Boyer and Moore's majority vote.
    """
    for i in range(len(own.points)):
        point, normal, node = row(own.points, i), turn(T, row(own.normals, i)), own.nodes[i]
        kind, j = _outcome(place(T, point), normal, other, seen)
        detail = 1 - own.plainness[i]
        counts[0, kind] += own.plainness[i]
        counts[1, kind] += detail
        landed_on[i] = -1
        if kind > LOOSE:
            record[node, CONTRADICTED] += (kind == EXPOSED) | (kind == FLOATING)
            record[node, ASKEW] += kind <= CROSSING
            continue
        facing = dot(normal, row(other.normals, j))
        sums[BACK_TO_BACK] += (facing < 0) * own.plainness[i]
        sums[BEND] += (1 - abs(facing)) * own.plainness[i]
        sums[DETAIL_BEND] += (1 - abs(facing)) * detail
        sums[PLAINNESS_GAP] += abs(own.plainness[i] - other.plainness[j])
        sums[ROUGHNESS_GAP] += abs(own.roughness[i] - other.roughness[j])
        sums[CLUTTER] += (own.plainness[i] == 0) & (other.plainness[j] == 0)  # not even the edge of a large plane
        sums[ROUGHNESS] += own.roughness[i] * own.plainness[i]
        record[node, FITTING] += 1
        # Mean squared less difference squared is the product of the two normals, in which their noise cancels.
        theirs, lever = scaled(row(other.normals, j), 1.0 if facing > 0 else -1.0), turn(T, point)
        both, apart = add(normal, theirs), sub(normal, theirs)
        add_constraint(system, lever, both, dot(both, lever), 0.25)
        add_constraint(system, lever, apart, dot(apart, lever), -0.25)
        if other.nodes[j] == their_unlabelled:
            record[node, ON_UNLABELLED] += 1
            continue
        landed_on[i] = other.nodes[j]
        if record[node, LEAD] == 0:
            partners[node] = landed_on[i]
        record[node, LEAD] += 1 if partners[node] == landed_on[i] else -1
    for i in range(len(own.points)):
        node = own.nodes[i]
        if landed_on[i] >= 0 and landed_on[i] == partners[node]:
            record[node, ON_PARTNER] += 1
            record[node, DETAIL_ON_PARTNER] += 1 - own.plainness[i]
