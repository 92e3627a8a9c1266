"""One pair's answer against its truth, as tallies."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
from scipy.spatial import KDTree

from sgalign.benchmark import metrics
from sgalign.benchmark.metrics.nodes import HITS_AT, OFFICIAL_OVERLAP_BAR
from sgalign.benchmark.storing.cases import Truth
from sgalign.benchmark.storing.predictions import Answer
from sgalign.benchmark.storing.rows import Tally, detection_tallies
from sgalign.benchmark.tables.figures import HAS_CORRESPONDENCES, HAS_JOINT, RANKING, SGAR
from sgalign.geometry.rigid import make_pose, moved
from sgalign.result import Alignment
from sgalign.scene import Scene

Tallies = dict[str, Tally]
PERCENT = 100
CM_PER_M = 100


def node_tallies(answer: Answer, truth: Truth) -> Tallies:
    found = answer.found
    rows = [found.src_ids.index(node) for node in truth.anchors]
    right = np.array([[other in truth.partners[node] for other in found.ref_ids] for node in truth.anchors], bool)
    right = right.reshape(len(rows), len(found.ref_ids))
    tallies = _ranking(found.scores[rows], right) | _matches(found, truth)
    widened = np.pad(right, ((0, 0), (len(found.src_ids), 0)))
    joint = _ranking(np.full(widened.shape, -np.inf) if answer.joint is None else answer.joint[rows], widened)
    tallies |= _prefixed("joint", {metric.key: joint[metric.key] for metric in (*RANKING, *SGAR)})
    if truth.change is not None:
        has_moved = np.array([node in truth.change.moved or node in truth.change.nonrigid for node in truth.anchors])
        for kind, chosen in (("moved", has_moved), ("unmoved", np.logical_not(has_moved))):
            kept = np.flatnonzero(chosen)
            ranking = _ranking(found.scores[rows][kept], right[kept])
            tallies |= _prefixed(kind, {key: ranking[key] for key in ("mrr", "hits.1")})
    return tallies


def pose_tallies(found: Alignment, truth: Truth, src: Scene, ref: Scene, whole_scan: KDTree | None) -> Tallies:
    T, T_true = found.T_ref_from_src, truth.T_ref_from_src
    rmse_m = None if T is None else metrics.rmse_m(T, T_true, truth.shared(src.vertices))
    recall = metrics.registration_recall([rmse_m])
    tallies = _correspondences(found, T_true) | {
        "rr": (recall, 1),
        "no_pose": (PERCENT * (T is None), 1),
        "wrong_poses": (0 if T is None else PERCENT - recall, 1),
    }
    if T is None or rmse_m is None:
        return tallies | {"rre_deg": (0, 0), "rte_cm": (0, 0)}
    centring = make_pose(None, src.vertices.mean(axis=0))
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
    if answer.error is not None:
        return _verdict("check", wrong, overlapping) | _verdict("official_check", wrong, overlapping)
    tallies = _verdict("check", answer.found.T_ref_from_src is not None, overlapping)
    tallies["confidence"] = (float(answer.found.confidence), 1)
    if answer.seconds is not None:
        tallies["seconds"] = (answer.seconds, 1)
    if answer.joint is None:
        return tallies | _verdict("official_check", False, overlapping)
    said = metrics.official_overlap_score(answer.joint) > OFFICIAL_OVERLAP_BAR
    return tallies | _verdict("official_check", said, overlapping) | {HAS_JOINT: (1, 1)}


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
    partners: dict[int, Collection[int]] = {node: set(others) for node, others in truth.partners.items()}
    quality = metrics.match_quality([(m.src_id, m.ref_id) for m in found.matches], partners, truth.anchors)
    return {f"matches.{name}": (getattr(quality, name), 1) for name in ("precision", "recall", "f1")}


def _correspondences(found: Alignment, T_true: np.ndarray) -> Tallies:
    if found.correspondences is None:
        return {"inlier_ratio": (0, 1), "fmr": (0, 1)}
    ratio = metrics.inlier_ratio(T_true, found.correspondences[:, 0], found.correspondences[:, 1])
    return {"inlier_ratio": (ratio, 1), "fmr": (metrics.feature_match_recall([ratio]), 1), HAS_CORRESPONDENCES: (1, 1)}


def _prefixed(prefix: str, tallies: Tallies) -> Tallies:
    return {f"{prefix}.{key}": tally for key, tally in tallies.items()}
