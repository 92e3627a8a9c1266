"""How `eval` puts pairs to a method."""

import json
import os
import shutil
import signal
import time
from dataclasses import replace

import numpy as np
import pytest

from sgalign import Alignment, Match, SgalignError, align
from sgalign.benchmark import open_benchmark
from sgalign.benchmark.run import read_run
from sgalign.benchmark.runner import evaluate, score
from sgalign.methods import batched
from sgalign.methods.controls import label_box, position
from sgalign.methods.registration import pose_from_ranking
from sgalign.parallel import Executor
from sgalign.settings import Settings


def sizes(src, ref):
    return len(src.points), len(ref.points)


def failures(run):
    return {number: row.reason for number, row in enumerate(run.rows) if row.status == "crashed"}


def test_a_ranking_is_scored_by_the_papers_pipeline_alone(strict, tmp_path):
    run = evaluate(strict, tmp_path, "random")
    assert run.summary["mrr"] < 0.35 and run.summary["wrong_poses"] > 0
    for pair, stored in run.answers(row.name for row in run.rows[:3]):
        bare = pose_from_ranking(stored, pair.src, pair.ref, Settings())
        assert np.array_equal(stored.T_ref_from_src, bare.T_ref_from_src)


def test_a_method_that_always_crashes_is_stopped_and_claims_no_folder(cli, strict, tmp_path):
    (tmp_path / "mine.py").write_text("def go(src, ref):\n    print('called')\n    raise KeyError('oops')\n")
    done = cli("eval", strict, "--method", f"{tmp_path}/mine.py:go", "--out", tmp_path / "run", "--workers", 1)
    assert done.code == 2 and "KeyError: 'oops'" in done.err and done.out.count("called") < 12
    assert not (tmp_path / "run").exists()


def test_a_method_that_crashes_only_at_first_is_run_to_the_end(strict, tmp_path):
    fatal = [sizes(pair.src, pair.ref) for pair in open_benchmark(strict)][:10]
    run = evaluate(strict, tmp_path, lambda src, ref: 1 / 0 if sizes(src, ref) in fatal else position(src, ref))
    assert (run.summary["pairs"], run.summary["crashed"]) == (12, 10)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_pair_that_overruns_the_time_limit_fails_alone(strict, tmp_path, workers):
    slow = sizes(*(getattr(open_benchmark(strict)[3], side) for side in ("src", "ref")))

    def dawdle(src, ref):
        if workers > 1:  # as compiled code would, which no signal interrupts
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
        while (len(src.points), len(ref.points)) == slow:
            try:
                time.sleep(60)
            except Exception:
                continue
        return np.zeros((len(src.ids), len(ref.ids)))

    with Executor(workers) as executor:
        run = evaluate(strict, tmp_path, dawdle, time_limit_s=1, executor=executor)
    assert list(failures(run)) == [3] and "time limit" in failures(run)[3]


def test_a_method_may_answer_in_batches_and_a_bad_pair_fails_alone(strict, tmp_path):
    pairs, lengths = open_benchmark(strict), []
    fatal = sizes(pairs[2].src, pairs[2].ref)

    @batched(5)
    def together(batch):
        lengths.append(len(batch))
        return [1 / 0 if sizes(*pair) == fatal else position(*pair) for pair in batch]

    run, alone = evaluate(strict, tmp_path / "a", together), evaluate(strict, tmp_path / "b", "position")
    assert lengths == [1, 5, 1, 1, 1, 1, 1, 5, 1] and list(failures(run)) == [2]
    assert [row.anchors for row in run.rows[3:]] == [row.anchors for row in alone.rows[3:]]
    assert np.array_equal(align(pairs[0].src, pairs[0].ref, together).T_ref_from_src, np.eye(4))
    with pytest.raises(SgalignError, match="0 answers for 1 pairs"):
        evaluate(strict, tmp_path / "c", batched(4)(lambda batch: []))


def test_a_pair_that_kills_a_batchs_worker_fails_alone(strict, tmp_path):
    fatal = len(open_benchmark(strict)[1].src.points), len(open_benchmark(strict)[1].ref.points)

    @batched(2)
    def fragile(batch):
        return [
            os._exit(1) if tuple(len(scene.points) for scene in pair) == fatal else position(*pair) for pair in batch
        ]

    with Executor(2) as executor:
        assert list(failures(evaluate(strict, tmp_path, fragile, executor=executor))) == [1]


def test_tensors_are_taken_as_arrays(strict):
    torch = pytest.importorskip("torch")
    pair = open_benchmark(strict)[0]
    scores = torch.tensor(label_box(pair.src, pair.ref).scores, requires_grad=True).bfloat16()
    ids = torch.tensor(pair.src.ids), torch.tensor(pair.ref.ids)
    given = Alignment(*ids, scores, [Match(ids[0][1], ids[1][2], scores[1, 2])], torch.eye(4, requires_grad=True))
    found = align(pair.src, pair.ref, lambda *_: replace(given, embeddings=(scores, scores.T @ scores)))
    assert np.array_equal(found.scores, scores.detach().double().numpy())
    assert found.matches == (Match(pair.src.ids[1], pair.ref.ids[2], found.scores[1, 2]),)


def test_what_align_prints_is_a_prediction_and_a_withheld_pose_counts_as_the_best(strict, tmp_path):
    pair = open_benchmark(strict)[0]
    printed = align(pair.src, pair.ref).to_json() | {"pair": pair.name, "T_ref_from_src": None, "reason": "unsure"}
    (tmp_path / "p.jsonl").write_text(json.dumps(printed))
    first = score(strict, tmp_path / "p.jsonl", tmp_path / "run")
    again = score(strict, tmp_path / "run/predictions.jsonl", tmp_path / "again")
    assert [(run.rows[0].value("rr"), run.rows[0].value("best_rr")) for run in (first, again)] == [(0, 100)] * 2


def test_a_run_finds_its_benchmark_after_both_have_moved_and_refuses_another(strict, everything, tmp_path):

    evaluate(shutil.copytree(strict, tmp_path / "here/bench"), tmp_path / "here/runs/a", "position", name="still")
    (tmp_path / "here").rename(tmp_path / "there")
    run = read_run(tmp_path / "there/runs/a")
    ((pair, found),) = run.answers([run.rows[4].name])
    assert (
        np.array_equal(found.scores, position(pair.src, pair.ref).scores) and pair.truth.overlap == run.rows[4].overlap
    )
    assert run.summary["method"] == "still"
    with pytest.raises(SgalignError, match="is not the benchmark of the run"):
        run.open_benchmark(everything)
