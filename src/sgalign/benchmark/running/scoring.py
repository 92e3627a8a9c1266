"""One pair's answer against its truth, as tallies."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from sgalign.benchmark import metrics
from sgalign.benchmark.metrics.nodes import HITS_AT, OFFICIAL_OVERLAP_BAR
from sgalign.benchmark.metrics.poses import REGISTERED_RMSE_M
from sgalign.benchmark.storing.cases import Truth
from sgalign.benchmark.storing.predictions import Answer
from sgalign.benchmark.storing.rows import Anchor, Tally, detection_tallies, ranking_tallies
from sgalign.benchmark.tables.figures import BEST_IS_WRONG, BEST_RR, HAS_CORRESPONDENCES, HAS_JOINT, RANKING, SGAR
from sgalign.geometry.rigid import make_pose, moved
from sgalign.labels import label_key
from sgalign.result import Alignment
from sgalign.scene import Scene

Tallies = dict[str, Tally]
PERCENT = 100
CM_PER_M = 100
STRUCTURE = ("wall", "floor", "ceiling")


def anchor_rows(found: Alignment, truth: Truth, src: Scene, ref: Scene) -> tuple[Anchor, ...]:
    """Among equals the wrong object counts as the first choice, as a tie counts against the method."""
    rows, right = _right(found, truth)
    points, anchors = np.bincount(src.point_nodes + 1, minlength=len(src.ids) + 1)[1:], []
    for row, is_right, rank in zip(rows, right, metrics.anchor_ranks(found.scores[rows], right), strict=True):
        node, first = src.ids[row], np.lexsort((is_right, -found.scores[row]))[0]
        chosen = (
            (ref.ids[first], ref.labels.get(ref.ids[first], "")) if found.scores[row, first] > -np.inf else (None, "")
        )
        place = int(rank) if np.isfinite(rank) else None
        anchors.append(Anchor(node, src.labels.get(node, ""), int(points[row]), place, *chosen))
    return tuple(anchors)


def node_tallies(answer: Answer, truth: Truth, anchors: Sequence[Anchor]) -> Tallies:
    found = answer.found
    rows, right = _right(found, truth)
    tallies = _ranking(found.scores[rows], right) | _matches(found, truth)
    things = [anchor for anchor in anchors if label_key(anchor.label) not in STRUCTURE]
    tallies |= _prefixed("without_structure", ranking_tallies(things))
    widened = np.pad(right, ((0, 0), (len(found.src_ids), 0)))
    joint = _ranking(np.full(widened.shape, -np.inf) if answer.joint is None else answer.joint[rows], widened)
    tallies |= _prefixed("joint", {metric.key: joint[metric.key] for metric in (*RANKING, *SGAR)})
    if truth.change is not None:
        altered = {*truth.change.moved, *truth.change.nonrigid}
        for kind, has_moved in (("moved", True), ("unmoved", False)):
            ranking = ranking_tallies([anchor for anchor in anchors if (anchor.src_id in altered) == has_moved])
            tallies |= _prefixed(kind, {key: ranking[key] for key in ("mrr", "hits.1")})
    return tallies


def best_pose(found: Alignment) -> np.ndarray | None:
    """The pose given, or else the best that was withheld."""
    withheld = found.hypotheses[0].T_ref_from_src if found.hypotheses else None
    return withheld if found.T_ref_from_src is None else found.T_ref_from_src


def pose_tallies(found: Alignment, truth: Truth, src: Scene, ref: Scene, whole_scan: KDTree | None) -> Tallies:
    T, T_true = found.T_ref_from_src, truth.T_ref_from_src
    shared, best = truth.shared(src.vertices), best_pose(found)

    def recall_of(T: np.ndarray | None) -> float:
        if T is None:
            return 0.0
        if truth.information is not None:
            return metrics.registration_recall([metrics.redwood_rmse_m(T, T_true, np.array(truth.information))])
        return metrics.registration_recall([metrics.rmse_m(T, T_true, shared)], truth.tolerance_m or REGISTERED_RMSE_M)

    best_recall = recall_of(best)
    recall = 0.0 if T is None else best_recall
    tallies = _correspondences(found, T_true) | {
        "rr": (recall, 1),
        BEST_RR.key: (best_recall, 1),
        BEST_IS_WRONG: (best is not None and not best_recall, 1),
        "no_pose": (PERCENT * (T is None), 1),
        "wrong_poses": (0 if T is None else PERCENT - recall, 1),
    }
    if T is None:
        return tallies | {"rre_deg": (0, 0), "rte_cm": (0, 0)}
    rmse_m, centring = metrics.rmse_m(T, T_true, shared), make_pose(None, src.vertices.mean(axis=0))
    errors: Tallies = {
        "rre_deg": (metrics.rotation_error_deg(T, T_true), 1),
        "rte_cm": (CM_PER_M * metrics.translation_error_m(T @ centring, T_true @ centring), 1),
    }
    tallies |= errors | {"rmse_m": (rmse_m, 1), "cd": (rmse_m**2, 1)}
    if recall:
        tallies |= _prefixed("registered", errors)
    if whole_scan is not None and truth.whole_pose is not None:
        to_scan = np.linalg.inv(truth.whole_pose)
        ref_points = moved(to_scan, ref.points)
        chamfer_m = metrics.chamfer_official_m(to_scan @ T, to_scan @ T_true, src.points, ref_points, whole_scan)
        tallies["cd_official"] = (chamfer_m, 1)
    return tallies


def overlap_tallies(answer: Answer, overlapping: bool) -> Tallies:
    """A pose says yes and a refusal no; a crash is the wrong answer, whichever that is."""
    wrong = not overlapping
    found, tallies = answer.found, Tallies()
    if not overlapping:
        tallies[BEST_IS_WRONG] = (answer.error is not None or best_pose(found) is not None, 1)
    if answer.error is not None:
        return tallies | _verdict("check", wrong, overlapping) | _verdict("official_check", wrong, overlapping)
    tallies |= _verdict("check", found.T_ref_from_src is not None, overlapping)
    withheld = found.hypotheses[0].confidence if found.hypotheses and found.T_ref_from_src is None else 0.0
    tallies["confidence"] = (float(found.confidence or withheld), 1)
    if answer.seconds is not None:
        tallies["seconds"] = (answer.seconds, 1)
    if answer.joint is None:
        return tallies | _verdict("official_check", False, overlapping)
    said = metrics.official_overlap_score(answer.joint) > OFFICIAL_OVERLAP_BAR
    return tallies | _verdict("official_check", said, overlapping) | {HAS_JOINT: (1, 1)}


def _right(found: Alignment, truth: Truth) -> tuple[list[int], np.ndarray]:
    """The anchors' rows, and for each of them which columns are right."""
    right = np.array([[other in truth.partners[node] for other in found.ref_ids] for node in truth.anchors], bool)
    return [found.src_ids.index(node) for node in truth.anchors], right.reshape(len(truth.anchors), len(found.ref_ids))


def _verdict(name: str, said: bool, overlapping: bool) -> Tallies:
    return detection_tallies(name, int(said and overlapping), int(said > overlapping), int(said < overlapping))


def _ranking(scores: np.ndarray, right: np.ndarray) -> Tallies:
    ranks = metrics.anchor_ranks(scores, right)
    anchors, found, reciprocal = len(ranks), int(np.isfinite(ranks).sum()), float((1 / ranks).sum())
    tallies: Tallies = {"mrr": (reciprocal, anchors), "mrr_found": (reciprocal, found), "found": (found, anchors)}
    tallies |= {f"hits.{k}": (int((ranks <= k).sum()), anchors) for k in HITS_AT}
    for mode, (good, taken) in metrics.sgar_counts(scores, right).items():
        tallies[f"sgar.{mode}"] = (good, taken)
        # Half of one anchor is none, which the official code counts as all right. Silence earns no such point.
        tallies[f"sgar_pairs.{mode}"] = (int(good == taken and found > 0), int(anchors > 0))
    return tallies


def _matches(found: Alignment, truth: Truth) -> Tallies:
    if not truth.anchors:
        return {}
    partners = {node: set(others) for node, others in truth.partners.items()}
    quality = metrics.match_quality([(m.src_id, m.ref_id) for m in found.matches], partners, truth.anchors)
    return {f"matches.{name}": (getattr(quality, name), 1) for name in ("precision", "recall", "f1")}


def _correspondences(found: Alignment, T_true: np.ndarray) -> Tallies:
    if found.correspondences is None:
        return {"inlier_ratio": (0, 1), "fmr": (0, 1)}
    ratio = metrics.inlier_ratio(T_true, found.correspondences[:, 0], found.correspondences[:, 1])
    return {"inlier_ratio": (ratio, 1), "fmr": (metrics.feature_match_recall([ratio]), 1), HAS_CORRESPONDENCES: (1, 1)}


def _prefixed(prefix: str, tallies: Tallies) -> Tallies:
    return {f"{prefix}.{key}": tally for key, tally in tallies.items()}
