import json
import math

import numpy as np
import pytest
from pytest import approx

from sgalign.benchmark import metrics
from sgalign.geometry.rigid import inverse, make_pose, moved

QUARTER_TURN = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])


def test_plain_dicts_give_both_kinds_of_mrr():
    rankings = {"a": [1, 2], "b": [5, 6, 7, 8], "c": [9], "extra": [1]}
    quality = metrics.ranking_quality(rankings, {"a": 1, "b": 8, "c": 3, "unanswered": 4})
    assert quality.anchors == 4
    assert quality.mrr == approx((1 + 1 / 4) / 4)
    assert quality.mrr_found == approx((1 + 1 / 4) / 2)
    assert quality.found == 0.5
    assert quality.hits == {1: 0.25, 2: 0.25, 3: 0.25, 4: 0.5, 5: 0.5}


def test_any_of_a_set_of_answers_is_right():
    assert metrics.ranking_quality({"a": [1, 2, 3]}, {"a": {2, 3}}).mrr == 0.5


def test_ties_count_against_the_method_and_unranked_is_not_found():
    scores = [[1, 1, 1], [3, 2, 2], [-np.inf, 1, 2], [np.nan, 1, 2], [1, np.nan, 0], [2, 2, 3]]
    right = [[1, 0, 0], [0, 1, 0], [1, 0, 0], [1, 0, 0], [1, 0, 0], [1, 1, 0]]
    assert metrics.anchor_ranks(scores, right).tolist() == [3, 3, math.inf, math.inf, 1, 2]


def test_sgar_takes_the_most_confident_first_choices():
    scores = np.diag([0.9, 0.8, 0.7, 0.6, 0.5])
    right = np.eye(5, dtype=bool)[[0, 1, 3, 2, 4]]
    assert metrics.sgar_counts(scores, right) == {"top2": (2, 2), "top50": (2, 2), "all": (3, 5)}
    assert metrics.sgar(scores, right) == {"top2": 1, "top50": 1, "all": 0}
    assert metrics.sgar_counts(np.eye(5), right)["top2"] == (0, 2)


def test_hard_matches():
    quality = metrics.match_quality([(1, 10), (2, 99), (7, 70)], {1: 10, 2: 20, 3: 30, 4: 40})
    assert (quality.precision, quality.recall, quality.f1) == approx((1 / 3, 1 / 4, 2 / 7))
    assert metrics.match_quality([], {1: 10}).f1 == 0


def test_overlap_check():
    quality = metrics.overlap_check([1, 1, 1, 0, 0], [1, 1, 0, 1, 1])
    assert (quality.precision, quality.recall) == approx((2 / 3, 1 / 2))


def test_pose_errors():
    T = make_pose(QUARTER_TURN, [3, 4, 0])
    assert metrics.rotation_error_deg(T, np.eye(4)) == approx(90)
    assert metrics.translation_error_m(T, np.eye(4)) == approx(5)
    assert metrics.chamfer_squared_m2(T, np.eye(4), np.array([[0.0, 0, 0], [1, 0, 0]])) == approx((25 + 29) / 2)


def test_the_official_chamfer_adds_both_directions():
    point = np.zeros((1, 3))
    assert metrics.chamfer_official_m(make_pose(None, [0, 0, 0.3]), np.eye(4), point, point, point) == approx(0.6)


def test_a_missing_pose_or_correspondence_is_a_failure():
    assert metrics.registration_recall([0.19, 0.2, None, 0.0]) == 50
    assert metrics.feature_match_recall([0.05, 0.049, None, 1.0]) == 50
    assert metrics.inlier_ratio(np.eye(4), np.zeros((2, 3)), np.array([[0, 0, 0.09], [0, 0, 0.11]])) == 0.5


def test_mosaic_accuracy_is_from_built_to_true():
    quality = metrics.mosaic_quality(np.zeros((1, 3)), np.array([[0, 0, 0.01], [0, 0, 1.01]]))
    assert (quality.accuracy_m, quality.completeness_m) == approx((0.01, 0.51))
    assert (quality.precision, quality.recall) == (1, 0.5)


@pytest.fixture(scope="module")
def official(data):
    return json.loads((data / "reference" / "metric_cases.json").read_text())


def test_node_metrics_agree_with_the_official_code(official):
    for case in official["nodes"]:
        joint = metrics.joint_scores(case["src_embeddings"], case["ref_embeddings"])
        rows, columns = np.transpose(case["anchors"])
        right = np.eye(joint.shape[1], dtype=bool)[len(joint) + columns]
        quality = metrics.rank_quality(metrics.anchor_ranks(joint[rows], right))
        assert quality.mrr == approx(case["mrr"])
        assert {str(k): share for k, share in quality.hits.items()} == approx(case["hits"])
        assert metrics.sgar(joint[rows], right) == case["sgar"]
        assert metrics.official_overlap_score(joint) == approx(case["alignment_score"])
        assert metrics.joint_top_matches(joint, 2) == list(map(tuple, case["matches_k2"]))


def test_registration_metrics_agree_with_the_official_code(official):
    for case in official["registration"]:
        whole, T, T_true = (np.array(case[key]) for key in ("whole_scan", "T_estimated", "T_true"))
        src, ref = moved(inverse(T_true), whole[slice(*case["src_rows"])]), whole[slice(*case["ref_rows"])]
        putative = np.array(case["putative_src"]), np.array(case["putative_ref"])
        assert metrics.chamfer_official_m(T, T_true, src, ref, whole) == approx(case["chamfer_m"], abs=1e-9)
        assert metrics.rotation_error_deg(T, T_true) == approx(case["rre_deg"], abs=1e-6)
        assert metrics.translation_error_m(T, T_true) == approx(case["rte_m"])
        assert metrics.rmse_m(T, T_true, src[case["ref_rows"][0] :]) == approx(case["rmse_m"])
        assert metrics.inlier_ratio(T_true, *putative) == approx(case["inlier_ratio"])


def test_mosaic_metrics_agree_with_the_official_code(official):
    for case in official["mosaic"]:
        quality = metrics.mosaic_quality(np.array(case["built"]), np.array(case["true"]))
        assert (quality.precision, quality.recall, quality.f1) == approx(
            (case["precision"], case["recall"], case["f1"])
        )
        assert quality.accuracy_m == approx(case["mean_built_to_true_m"])
        assert quality.completeness_m == approx(case["mean_true_to_built_m"])
