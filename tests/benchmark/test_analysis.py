"""Thresholds, anchors, classes, and tables of several runs."""

import csv
import json
from collections import Counter

import numpy as np
import pytest
from pytest import approx

from sgalign.benchmark import metrics, open_benchmark
from sgalign.benchmark.runner import score


def table(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def scored(bench, out, line_of, **options):
    pairs = open_benchmark(bench, conditions=options.pop("of", "subscans"))
    lines = [{"pair": pair.name, "reason": "none"} | line_of(number, pair) for number, pair in enumerate(pairs)]
    out.with_suffix(".jsonl").write_text("\n".join(map(json.dumps, lines)))
    return score(bench, out.with_suffix(".jsonl"), out, **options)


def test_the_curve_takes_ties_together_and_the_worse_kind_of_false_accept():
    right, wrong = [1, 1, 0, 1, 0, 0, 0], [0, 0, 1, 0, 0, 1, 0]
    curve = metrics.acceptance_curve([9, 7, 7, 3, 0, 5, 0], right, wrong, overlapping=[1, 1, 1, 1, 1, 0, 0])
    assert curve.thresholds.tolist() == [np.inf, 9, 7, 5, 3, 0]
    assert curve.recall.tolist() == [0, 20, 40, 40, 60, 60]
    assert curve.false_accepts.tolist() == [0, 0, 20, 50, 50, 50]
    assert (curve.recall_at(), curve.recall_at(20)) == (20, 40)


def test_the_threshold_is_set_above_the_pairs_that_do_not_overlap(everything, tmp_path):
    def line_of(number, pair):
        pose, confidence = (pair.truth.pose, 0.9 if number % 2 else 0.3) if pair.truth else (np.eye(4).tolist(), 0.5)
        return {"hypotheses": [{"T_ref_from_src": pose, "confidence": confidence}]}

    run = scored(everything, tmp_path / "run", line_of, of="subscans,overlap-check", conditions="overlap-check")
    sure = 100 * np.mean([row.value("confidence") == 0.9 for row in run.rows_of("subscans")])
    assert (run.summary["rr"], run.summary["best_rr"], run.summary["rr_at_1pct_false"]) == approx((0, 100, sure))
    assert 30 < sure < 70
    assert [float(row["false_accepts"]) for row in table(tmp_path / "run/curve.csv")] == [0, 0, 100, 100]


def walls_wrong(_, pair):
    """Each wall takes the floor first, and its own partner second."""
    floor = [node for node in pair.ref.ids if pair.ref.labels[node] == "floor"]
    return {"ranking": {a: floor * (pair.src.labels[a] == "wall") + [b] for a, b in pair.anchors}}


def test_anchors_classes_and_confusion_tell_where_a_method_errs(strict, tmp_path):
    run = scored(strict, tmp_path / "run", walls_wrong)
    counts = Counter(pair.src.labels[a] for pair in open_benchmark(strict) for a, _ in pair.anchors)
    anchors, walls = table(tmp_path / "run/anchors.csv"), counts["wall"]
    assert Counter(anchor["label"] for anchor in anchors) == counts and walls
    assert run.summary["mrr"] == approx(1 - 0.5 * walls / len(anchors))
    assert run.summary["without_structure"]["mrr"] == 1
    by_class = {row["class"]: (int(row["anchors"]), float(row["mrr"])) for row in table(tmp_path / "run/classes.csv")}
    assert by_class == {label: (count, 0.5 if label == "wall" else 1) for label, count in counts.items()}
    confused = [tuple(row.values()) for row in table(tmp_path / "run/confusion.csv") if row["wrong"] != "0"]
    assert confused == [("wall", "floor", str(walls), str(walls))]
    cells = {(row["condition"], row["metric"]): row["value"] for row in table(tmp_path / "run/tables.csv")}
    small = [1 / int(anchor["rank"]) for anchor in anchors if 128 <= int(anchor["points"]) < 512]
    assert float(cells["points/128 to 511", "mrr"]) == approx(np.mean(small))


def test_report_averages_runs_of_one_name_and_keeps_others_apart(cli, strict, everything, tmp_path):
    def perfect(_, pair):
        return {"ranking": {a: [b] for a, b in pair.anchors}}

    name = "ours | 5%"
    runs = [
        scored(strict, tmp_path / "a", perfect, name=name),
        scored(strict, tmp_path / "b", lambda *_: {}, name=name),
        scored(strict, tmp_path / "c", perfect),
        scored(everything, tmp_path / "d", perfect, name=name, conditions="subscans"),
    ]
    for suffix in ("csv", "md", "tex"):
        assert cli("report", *(run.folder for run in runs), "--out", tmp_path / f"all.{suffix}").code == 0
    cells = [row for row in table(tmp_path / "all.csv") if (row["condition"], row["metric"]) == ("subscans", "mrr")]
    assert [(row["method"], row["runs"], row["value"]) for row in cells] == [
        (name, "2", "0.5"),
        ("c", "1", "1.0"),
        (name, "1", "1.0"),
    ]
    assert r"| ours \| 5% | 2 | 0.500 ± 0.707 |" in (tmp_path / "all.md").read_text()
    assert r"ours \textbar{} 5\% & 2 & 0.500 $\pm$ 0.707" in (tmp_path / "all.tex").read_text()


@pytest.mark.parametrize("name", ["tables.pdf", "run/tables.md"])
def test_report_writes_neither_an_unknown_format_nor_over_a_run(cli, strict, tmp_path, name):
    scored(strict, tmp_path / "run", walls_wrong)
    assert cli("report", tmp_path / "run", "--out", tmp_path / name).code == 2
