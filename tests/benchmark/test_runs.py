import csv
import json
import shutil
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from sgalign import Alignment, InputError, Settings
from sgalign.benchmark import conditions, open_benchmark
from sgalign.benchmark.prepare import prepare
from sgalign.benchmark.recipe import Recipe
from sgalign.benchmark.run import read_run
from sgalign.benchmark.runner import evaluate, score
from sgalign.geometry.rigid import make_pose
from sgalign.methods.controls import position
from sgalign.methods.registration import centre_correspondences
from sgalign.parallel import Executor

VERSION_1 = Path(__file__).parent / "version1"
PROMISED = {
    "pairs",
    "anchors",
    "mrr",
    "hits",
    "sgar",
    "sgar_pairs",
    "cd",
    "cd_official",
    "rre_deg",
    "rte_cm",
    "rr",
    "fmr",
}


def oracle(pair):
    truth = pair.truth
    return {
        "pair": pair.name,
        "T_ref_from_src": truth.pose,
        "ranking": {node: truth.partners[node] for node in truth.anchors},
        "matches": [{"src_id": node, "ref_id": truth.partners[node][0]} for node in truth.anchors],
    }


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def figures(run):
    return {key: value for key, value in run.summary.items() if key != "method"}


def test_position_wins_on_paper_and_fails_on_strict(cli, strict, tmp_path):
    prepare(None, tmp_path / "paper", Recipe("paper", generate=1, max_pairs=5))
    for name, bench, recall in (("a", tmp_path / "paper", 100), ("b", strict, 0)):
        done = cli("eval", bench, "--method", "position", "--out", tmp_path / name, "--workers", 1)
        summary = json.loads((tmp_path / name / "summary.json").read_text())
        assert done.code == 0
        assert "synthetic" in done.out and "Hits@5" in done.out
        assert set(summary) >= PROMISED
        assert (summary["rr"], summary["wrong_poses"], summary["fmr"]) == (recall, 100 - recall, None)
        assert list(summary["hits"]) == list("12345")


def test_the_default_method_runs_under_every_condition(download, tmp_path):
    prepare(download, tmp_path / "bench", Recipe(conditions=("all",), predicted=download, max_pairs=12, split="train"))
    chosen = "subscans,top-k,rescan,objects,mosaic,changes,object-changes,apart-same-room"
    summary = evaluate(tmp_path / "bench", tmp_path / "run", "geometric", conditions=chosen).summary
    by_condition = summary["conditions"]
    assert set(conditions.expand(chosen)) < set(by_condition)
    assert not any(line["crashed"] for line in by_condition.values())
    assert summary["mrr"] > 0.9 and summary["rr"] > 80
    assert by_condition["top-2"]["rr"] > 70
    assert by_condition["rescan"]["unmoved"]["mrr"] > 0.9
    assert by_condition["apart-same-room"]["check"]["f1"] > 0.7
    assert sum(line["pairs"] for key, line in by_condition.items() if key.startswith("overlap-")) == summary["pairs"]


def test_true_answers_score_perfectly_under_every_condition(everything, tmp_path):
    pairs = [case for case in open_benchmark(everything).cases() if case.condition != conditions.MOSAIC]
    lines = [oracle(pair) if pair.truth else {"pair": pair.name, "reason": "apart"} for pair in pairs]
    chosen = "split,merged,rescan,objects,overlap-check"
    run = score(everything, write_lines(tmp_path / "true.jsonl", lines), tmp_path / "run", conditions=chosen)
    for key, line in run.summary["conditions"].items():
        if key.startswith("apart"):
            assert line["check"]["f1"] == 1
        else:
            assert (line["mrr"], line["rr"], line["matches"]["f1"], line["sgar_pairs"]["all"]) == (1, 100, 1, 1)
            assert (line["cd"], line["rre_deg"], line["rte_cm"]) == approx((0, 0, 0), abs=1e-6)
    assert run.summary["cd_official"] < 0.04  # twice the sensor's noise
    assert run.summary["intervals"]["mrr"] == [1, 1]


def test_refusals_crashes_and_gaps_all_count_as_failures(strict, tmp_path):
    pairs = list(open_benchmark(strict).pairs())
    lines = [oracle(pair) for pair in pairs[:9]]
    for line in lines[:3]:
        line["T_ref_from_src"] = (make_pose(None, [0, 0, 0.3]) @ line["T_ref_from_src"]).tolist()
    lines += [
        {"pair": pairs[9].name, "reason": "unsure", "matches": None},
        {"pair": pairs[10].name, "error": "out of memory"},
    ]
    summary = score(strict, write_lines(tmp_path / "some.jsonl", lines), tmp_path / "run").summary
    answered = sum(len(pair.truth.anchors) for pair in pairs[:9])
    assert (summary["pairs"], summary["refused"], summary["crashed"], summary["missing"]) == (12, 1, 1, 1)
    assert (summary["rr"], summary["wrong_poses"], summary["no_pose"]) == (50, 25, 25)
    assert summary["mrr"] == summary["found"] == approx(answered / summary["anchors"])
    assert summary["mrr_found"] == 1
    assert (summary["rte_cm"], summary["cd"], summary["median"]["rte_cm"]) == approx((10, 0.03, 15))


def test_a_refusal_keeps_its_ranking_and_its_matches(strict, tmp_path):
    lines = [oracle(pair) | {"T_ref_from_src": None, "reason": "symmetric"} for pair in open_benchmark(strict).pairs()]
    summary = score(strict, write_lines(tmp_path / "p.jsonl", lines), tmp_path / "run").summary
    assert (summary["refused"], summary["rr"], summary["mrr"], summary["matches"]["f1"]) == (12, 0, 1, 1)
    assert "joint" not in summary
    assert not {"joint.mrr", "fmr"} & set((tmp_path / "run/pairs.csv").read_text().splitlines()[0].split(","))


def test_withholding_embeddings_does_not_drop_a_pair_from_the_joint_ranking(strict, tmp_path):
    first, *others = open_benchmark(strict).pairs()
    anchors = first.truth.anchors
    right = np.eye(len(anchors))
    perfect = {
        "pair": first.name,
        "src_ids": anchors,
        "ref_ids": [first.truth.partners[node][0] for node in anchors],
        "scores": right.tolist(),
        "joint_scores": np.hstack([0 * right, right]).tolist(),
        "reason": "ranks only",
    }
    lines = [perfect, *({"pair": pair.name, "reason": "too hard"} for pair in others)]
    summary = score(strict, write_lines(tmp_path / "p.jsonl", lines), tmp_path / "run").summary
    assert summary["joint"]["mrr"] == approx(len(anchors) / summary["anchors"])
    assert summary["joint"]["sgar_pairs"]["all"] == approx(1 / 12)


def test_scoring_a_runs_own_predictions_gives_its_figures(strict, tmp_path):
    def embed(src, ref):
        vectors = tuple(
            np.column_stack([np.bincount(s.point_nodes + 1)[1:] / 300, np.ones(len(s.ids))]) for s in (src, ref)
        )
        return replace(position(src, ref), embeddings=vectors)

    first = evaluate(strict, tmp_path / "first", embed)
    assert 0 < first.summary["joint"]["mrr"] < 1
    assert figures(score(strict, tmp_path / "first/predictions.jsonl", tmp_path / "second")) == figures(first)


def test_windows_text_and_ids_as_strings_score_the_same(cli, strict, tmp_path):
    lines = [oracle(pair) for pair in open_benchmark(strict).pairs()]
    for line in lines:
        line["ranking"] = {node: list(map(str, others)) for node, others in line["ranking"].items()}
    (tmp_path / "p.jsonl").write_bytes("\r\n\r\n".join(map(json.dumps, lines)).encode("utf-8-sig"))
    assert cli("score", strict, tmp_path / "p.jsonl", "--out", tmp_path / "run", "--workers", 1).code == 0
    assert read_run(tmp_path / "run").summary["mrr"] == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"pair": "nonesuch"}, "no pair 'nonesuch'"),
        ({"version": 2, "future": 1}, "version 2"),
        ({"pose": []}, "unknown field `pose`"),
        ({"ranking": {"9999": []}}, "no object 9999"),
        ({"ranking": {"1": [2, 2]}}, "twice"),
        ({"T_ref_from_src": np.diag([2, 2, 2, 1]).tolist()}, "rigid"),
        ({"T_ref_from_src": make_pose(None, [1, 2, 3]).T.tolist()}, "transposed"),
        ({"scores": [[1]]}, "src_ids"),
        ({"T_ref_from_src": [[1, 0, 0, 0], [1]]}, "uneven rows"),
        ({"confidence": float("nan")}, "null for NaN"),
        ({"seconds": "NaN"}, "$.seconds"),
        ({"seconds": "inf"}, "$.seconds"),
    ],
)
def test_a_bad_prediction_is_named_by_line_and_claims_no_folder(cli, strict, tmp_path, change, cause):
    first, second = map(oracle, list(open_benchmark(strict).pairs())[:2])
    arguments = ("score", strict, tmp_path / "p.jsonl", "--out", tmp_path / "run", "--workers", 1)
    write_lines(tmp_path / "p.jsonl", [first, second | change])
    done = cli(*arguments)
    assert done.code == 2
    assert "p.jsonl, line 2" in done.err.splitlines()[-1] and cause in done.err
    write_lines(tmp_path / "p.jsonl", [first, second])
    assert cli(*arguments).code == 0


def test_a_stopped_run_resumes_without_repeating_work(strict, tmp_path):
    calls = []

    def counting(src, ref):
        calls.append(src)
        return position(src, ref)

    def stop(done, total):
        if done == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evaluate(strict, tmp_path / "run", counting, progress=stop)
    with pytest.raises(InputError, match="not finished"):
        read_run(tmp_path / "run")
    journal = tmp_path / "run/unfinished.jsonl"
    journal.write_bytes(journal.read_bytes()[:-100])
    resumed = evaluate(strict, tmp_path / "run", counting)
    assert evaluate(strict, tmp_path / "run", counting) == resumed
    assert len(calls) == 13
    assert figures(resumed) == figures(evaluate(strict, tmp_path / "whole", "position"))


def test_a_run_started_twice_keeps_the_figures_of_all_its_pairs(strict, tmp_path):
    def overtake(done, total):
        if done == 5:
            evaluate(strict, tmp_path / "run", "position")

    run = evaluate(strict, tmp_path / "run", "position", progress=overtake)
    assert figures(run) == figures(evaluate(strict, tmp_path / "alone", "position"))
    assert not (tmp_path / "run/unfinished.jsonl").exists()


def test_two_runs_started_at_once_do_not_share_a_folder(strict, tmp_path):
    def overtaken(src, ref):
        evaluate(strict, tmp_path / "run", "position")
        return position(src, ref)

    with pytest.raises(InputError, match="method was position"):
        evaluate(strict, tmp_path / "run", overtaken)


def test_a_damaged_journal_costs_work_but_no_pairs(strict, tmp_path):
    def damage(done, total):
        if done == 5:
            with (tmp_path / "unfinished.jsonl").open("ab") as journal:
                journal.write(b'{"name": \n')

    with pytest.raises(InputError, match="lost 7 of its cases"):
        evaluate(strict, tmp_path, "position", progress=damage)
    assert evaluate(strict, tmp_path, "position").summary["pairs"] == 12


def shifted(src, ref, by_m=0.0):
    return replace(position(src, ref), T_ref_from_src=make_pose(None, [by_m, 0, 0]))


class Shifter:
    def __init__(self, by_m):
        self.by_m = by_m

    def __call__(self, src, ref):
        return shifted(src, ref, self.by_m)


@pytest.mark.parametrize(
    "make",
    [
        lambda by_m: partial(shifted, by_m=by_m),
        lambda by_m: lambda src, ref: shifted(src, ref, by_m),
        lambda by_m: Shifter(by_m).__call__,
        Shifter,
    ],
)
def test_a_function_with_other_parameters_is_another_method(tmp_path, make):
    run = evaluate(VERSION_1 / "bench", tmp_path, make(1))
    assert evaluate(VERSION_1 / "bench", tmp_path, make(1)) == run
    with pytest.raises(InputError, match=r"hashes\.method"):
        evaluate(VERSION_1 / "bench", tmp_path, make(2))


def test_a_folder_with_other_settings_or_other_files_is_refused(strict, tmp_path):
    evaluate(strict, tmp_path / "run", "position")
    with pytest.raises(InputError, match="method was position"):
        evaluate(strict, tmp_path / "run", "label")
    with pytest.raises(InputError, match="top_k was 2"):
        evaluate(strict, tmp_path / "run", "position", settings=Settings(top_k=3))
    with pytest.raises(InputError, match="is no run"):
        evaluate(strict, strict, "position")
    with pytest.raises(InputError, match="prepare one with --conditions noise"):
        evaluate(strict, tmp_path / "other", "position", conditions="noise")


def test_an_edited_method_is_not_taken_for_the_old_one(strict, tmp_path):
    code = tmp_path / "mine.py"
    code.write_text("from sgalign.methods.controls import position\ndef go(src, ref):\n    return position(src, ref)\n")
    evaluate(strict, tmp_path / "run", f"{code}:go")
    code.write_text("def go(src, ref):\n    return None\n")
    with pytest.raises(InputError, match=r"hashes\.method"):
        evaluate(strict, tmp_path / "run", f"{code}:go")


def test_a_pair_that_kills_its_worker_fails_alone(strict, tmp_path):
    benchmark = open_benchmark(strict)
    fatal = list(benchmark.pairs())[4]
    sizes = (len(benchmark.scene(fatal.src).points), len(benchmark.scene(fatal.ref).points))

    def fragile(src, ref):
        import os

        if (len(src.points), len(ref.points)) == sizes:
            os._exit(1)
        return position(src, ref)

    with Executor(2) as executor:
        run = evaluate(strict, tmp_path, fragile, executor=executor)
    assert [row.name for row in run.rows if row.status == "crashed"] == [fatal.name]
    assert len(run.rows) == 12


def test_users_text_stays_text_in_the_exports(strict, tmp_path):
    lines = [{"pair": pair.name, "reason": "=cmd()"} for pair in open_benchmark(strict).pairs()]
    score(strict, write_lines(tmp_path / "p.jsonl", lines), tmp_path / "run", name=r"<b>a_b</b> \input{x} 5%")
    assert r"\<b\>a\_b" in (tmp_path / "run/tables.md").read_text()
    assert r"\textbackslash{}input\{x\} 5\%" in (tmp_path / "run/tables.tex").read_text()
    with (tmp_path / "run/pairs.csv").open() as file:
        assert [row["reason"] for row in csv.DictReader(file)] == ["'=cmd()"] * 12
    with (tmp_path / "run/tables.csv").open() as file:
        assert {row["data"] for row in csv.DictReader(file)} == {"synthetic"}


@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="needs LaTeX")
def test_the_latex_tables_compile_and_fit_the_page(everything, tmp_path):
    lines = [oracle(pair) for pair in list(open_benchmark(everything).pairs())[::2]]
    score(
        everything,
        write_lines(tmp_path / "p.jsonl", lines),
        tmp_path / "run",
        conditions="subscans",
        name=r"[é] a_b \x{ 5% #&$^~<|>",
    )
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    (tmp_path / "paper.tex").write_text(preamble + r"\begin{document}\input{run/tables}\end{document}")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper.tex"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0 and b"Overfull" not in done.stdout


def test_version_1_files_still_open(tmp_path):
    stored = read_run(VERSION_1 / "run")
    again = score(VERSION_1 / "bench", VERSION_1 / "run/predictions.jsonl", tmp_path / "again")
    for key in ("anchors", "mrr", "rr", "cd_official"):
        assert again.summary[key] == approx(stored.summary[key])
    newer = shutil.copytree(VERSION_1 / "run", tmp_path / "newer")
    (newer / "settings.json").write_text('{"version": 2}')
    with pytest.raises(InputError, match="version 2"):
        read_run(newer)


def test_the_official_folder_is_taken_as_it_is(data, tmp_path):
    folder = data / "formats/sgaligner_subscans"
    run = evaluate(folder, tmp_path / "geometric", "geometric")
    assert (run.summary["pairs"], run.summary["anchors"]) == (20, 323)
    assert run.summary["mrr"] >= 0.99
    assert figures(score(folder, tmp_path / "geometric/predictions.jsonl", tmp_path / "again")) == figures(run)
    control = evaluate(folder, tmp_path / "position", "position").summary
    assert (control["rr"], control["cd_official"]) == (100, 0)
    assert control["mrr"] == approx(0.843, abs=1e-3)


@pytest.fixture
def official(strict, tmp_path):
    """One scene against itself, in the layout of the official scripts."""
    scene = open_benchmark(strict).scene(next(open_benchmark(strict).pairs()).src)
    columns = [*scene.points.T, scene.instance_ids]
    for name in ("scan_0", "scan_1"):
        (tmp_path / "official/scans" / name).mkdir(parents=True)
        np.save(tmp_path / "official/scans" / name / "data.npy", np.rec.fromarrays(columns, names="x,y,z,objectId"))
    (tmp_path / "official/files").mkdir()
    listed = [{"src": "scan_0", "ref": "scan_1", "overlap": 0.9, "anchorIds": [0, *scene.ids]}]
    (tmp_path / "official/files/anchors_val.json").write_text(json.dumps(listed))
    return tmp_path / "official"


def test_an_official_folders_shared_ids_are_hidden_from_the_method(official, tmp_path):
    def by_id(src, ref):
        return Alignment(src.ids, ref.ids, np.equal.outer(src.ids, ref.ids), reason="ranks only")

    assert evaluate(official, tmp_path / "cheat", by_id).summary["hits"]["1"] < 0.3
    honest = evaluate(official, tmp_path / "honest", "position").summary
    objects = len(open_benchmark(official).scene("scan_0").ids)
    assert (honest["anchors"], honest["mrr"], honest["matches"]["f1"]) == (objects, 1, 1)


def test_an_official_folders_shared_ids_are_hidden_from_the_extractor(official, tmp_path):
    def by_id(src, ref, matches):
        return centre_correspondences(src, ref, [(node, node) for node in src.ids])

    def inlier_ratio(extractor):
        run = evaluate(official, tmp_path / extractor.__name__, "position", extractor=extractor, conditions="top-1")
        return run.summary["conditions"]["top-1"]["inlier_ratio"]

    assert inlier_ratio(by_id) < 0.3
    assert inlier_ratio(centre_correspondences) == 1


def test_an_official_pair_without_common_points_is_refused(official, tmp_path):
    rows = np.load(official / "scans/scan_1/data.npy")
    rows["x"] += 1
    np.save(official / "scans/scan_1/data.npy", rows)
    with pytest.raises(InputError, match="no point in common"):
        evaluate(official, tmp_path / "run", "position")


def test_a_split_that_the_folder_lacks_is_refused(cli, strict, official, tmp_path):
    for bench, cause in ((strict, "split all, not train"), (official, "split val, not train")):
        done = cli("eval", bench, "--method", "position", "--split", "train", "--out", tmp_path / "run")
        assert done.code == 2 and cause in done.err
    assert open_benchmark(official, "train").description.split == "val"
