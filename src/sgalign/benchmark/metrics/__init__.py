"""Every metric, as a function of plain dicts and arrays. docs/metrics.md defines them."""

from sgalign.benchmark.metrics.acceptance import AcceptanceCurve, acceptance_curve
from sgalign.benchmark.metrics.nodes import (
    Detection,
    RankingQuality,
    anchor_ranks,
    joint_scores,
    joint_top_matches,
    match_quality,
    official_overlap_score,
    overlap_check,
    rank_quality,
    ranking_quality,
    sgar,
    sgar_counts,
)
from sgalign.benchmark.metrics.poses import (
    MosaicQuality,
    chamfer_official_m,
    chamfer_squared_m2,
    feature_match_recall,
    inlier_ratio,
    mosaic_quality,
    redwood_rmse_m,
    registration_recall,
    rotation_error_deg,
    translation_error_m,
)
from sgalign.geometry.rigid import rmse_m

__all__ = [
    "AcceptanceCurve",
    "Detection",
    "MosaicQuality",
    "RankingQuality",
    "acceptance_curve",
    "anchor_ranks",
    "chamfer_official_m",
    "chamfer_squared_m2",
    "feature_match_recall",
    "inlier_ratio",
    "joint_scores",
    "joint_top_matches",
    "match_quality",
    "mosaic_quality",
    "official_overlap_score",
    "overlap_check",
    "rank_quality",
    "ranking_quality",
    "redwood_rmse_m",
    "registration_recall",
    "rmse_m",
    "rotation_error_deg",
    "sgar",
    "sgar_counts",
    "translation_error_m",
]
