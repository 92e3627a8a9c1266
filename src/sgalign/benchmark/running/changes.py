"""Change detection as a benchmark condition, scored against the moved and removed objects of 3RScan.json."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from sgalign.benchmark.metrics.poses import REGISTERED_RMSE_M
from sgalign.benchmark.storing.cases import Truth
from sgalign.benchmark.storing.rows import Metric, Tally, detection_metrics, detection_tallies
from sgalign.geometry.rigid import inverse, make_pose, rmse_m
from sgalign.result import Alignment, Match
from sgalign.scene import Scene

METRICS = (
    *detection_metrics("moved_objects", "Moved"),
    *detection_metrics("removed_objects", "Removed"),
    Metric("right_motions", "Right motions %", digits=1),
)


def score_changes(before: Scene, after: Scene, found: Alignment, truth: Truth) -> dict[str, Tally]:
    """`found` takes `after` onto `before`. Without a pose, every change is a miss.

    A move is right if it names a moved object and a right partner. Objects that changed shape count neither way.
    """
    from sgalign.tasks import changes

    if truth.change is None:
        return {}
    report = changes(before, after, alignment=_reversed(found, before, after))
    moves = [move for move in report.moved if move.after_id not in truth.change.nonrigid]
    hits = [
        move
        for move in moves
        if move.after_id in truth.change.moved and move.before_id in truth.partners.get(move.after_id, ())
    ]
    said, removed = set(report.removed), set(truth.change.removed)
    errors_m = [
        _motion_error_m(
            move.T_after_from_before,
            np.array(motion),
            before.points[before.point_nodes == before.index[move.before_id]],
            truth.change.symmetries.get(move.after_id, 1),
            truth.change.up,
        )
        for move in hits
        if move.angle_deg is not None and (motion := truth.change.moved[move.after_id]) is not None
    ]
    return {
        **detection_tallies("moved_objects", len(hits), len(moves) - len(hits), len(truth.change.moved) - len(hits)),
        **detection_tallies("removed_objects", len(said & removed), len(said - removed), len(removed - said)),
        "right_motions": (100 * sum(error_m < REGISTERED_RMSE_M for error_m in errors_m), len(errors_m)),
    }


def _motion_error_m(T: np.ndarray, T_true: np.ndarray, points: np.ndarray, turns: int, up: ArrayLike | None) -> float:
    """The least RMSE over the turns about the object's vertical axis that leave it looking the same."""
    from scipy.spatial.transform import Rotation

    centre, axis = points.mean(axis=0), np.zeros(3) if up is None else np.asarray(up)
    rotations = Rotation.from_rotvec(np.outer(2 * np.pi * np.arange(turns) / turns, axis)).as_matrix()
    return min(rmse_m(T, T_true @ make_pose(R, centre - R @ centre), points) for R in rotations)


def _reversed(found: Alignment, before: Scene, after: Scene) -> Alignment:
    """The parts that `changes` reads, the other way round. A method may have left nodes out of its scores."""
    matches = tuple(Match(match.ref_id, match.src_id, match.confidence) for match in found.matches)
    blank = Alignment(before.ids, after.ids, np.zeros((len(before.ids), len(after.ids))), matches)
    return blank if found.T_ref_from_src is None else replace(blank, T_ref_from_src=inverse(found.T_ref_from_src))
