"""The figures that a run reports, in the groups in which they are shown."""

from sgalign.benchmark.storing.rows import Metric, detection_metrics

HAS_JOINT = "has_joint_scores"
HAS_CORRESPONDENCES = "has_correspondences"
BEST_IS_WRONG = "best_pose_is_wrong"
_SGAR = {"top2": "top 2", "top50": "top 50%", "all": "all"}


def _error(key: str, title: str, digits: int, median_of: str | None = None) -> Metric:
    return Metric(key, title, digits, higher_is_better=False, median_of=median_of)


MRR = Metric("mrr", "MRR")
HITS = tuple(Metric(f"hits.{k}", f"Hits@{k}") for k in range(1, 6))
MATCHES = detection_metrics("matches", "Match")
RR = Metric("rr", "RR %", 1)
BEST_RR = Metric("best_rr", "Best pose RR %", 1)
RR_AT_THRESHOLD = Metric("rr_at_1pct_false", "RR % at 1% false accepts", 1)
WRONG = _error("wrong_poses", "Wrong poses %", 1)
FMR = Metric("fmr", "FMR %", 1, needs=HAS_CORRESPONDENCES)
INLIERS = Metric("inlier_ratio", "Inlier ratio", needs=HAS_CORRESPONDENCES)
SECONDS = _error("median.seconds", "Median time s", 3, median_of="seconds")

RANKING = (MRR, *HITS)
WITHOUT_STRUCTURE = tuple(Metric(f"without_structure.{metric.key}", metric.title) for metric in RANKING)
SGAR = (
    *(Metric(f"sgar_pairs.{mode}", f"Pairs, {words}") for mode, words in _SGAR.items()),
    *(Metric(f"sgar.{mode}", f"Nodes, {words}") for mode, words in _SGAR.items()),
)
HARD_MATCHES = (*MATCHES, Metric("mrr_found", "MRR over found"), Metric("found", "Found"))
JOINT_RANKING = tuple(Metric(f"joint.{metric.key}", metric.title, needs=HAS_JOINT) for metric in RANKING)
JOINT_SGAR = tuple(Metric(f"joint.{metric.key}", metric.title, needs=HAS_JOINT) for metric in SGAR)
REGISTRATION = (RR, WRONG, _error("no_pose", "No pose %", 1), FMR, INLIERS, SECONDS)
ACCEPTANCE = (RR, BEST_RR, RR_AT_THRESHOLD)
SCENE_MEANS = tuple(Metric(f"scene_mean.{m.key}", m.title, m.digits, room_mean_of=m.key) for m in (RR, BEST_RR))
POSE_ERRORS = (
    _error("cd", "CD m²", 5),
    _error("cd_official", "Official CD m", 4),
    _error("rre_deg", "RRE °", 2),
    _error("rte_cm", "RTE cm", 2),
)
ROBUST_POSE_ERRORS = (
    _error("registered.rre_deg", "RRE °, right poses", 2),
    _error("registered.rte_cm", "RTE cm, right poses", 2),
    _error("median.rre_deg", "Median RRE °", 2, median_of="rre_deg"),
    _error("median.rte_cm", "Median RTE cm", 2, median_of="rte_cm"),
)
HEADLINE = (MRR, HITS[0], HITS[2], MATCHES[2], RR, WRONG)
BY_MOTION = tuple(
    Metric(f"{kind}.{metric.key}", f"{metric.title}, {kind}")
    for kind in ("unmoved", "moved")
    for metric in (MRR, HITS[0])
)
OVERLAP_CHECK = (*detection_metrics("check"), SECONDS)
OFFICIAL_CHECK = detection_metrics("official_check", needs=HAS_JOINT)
