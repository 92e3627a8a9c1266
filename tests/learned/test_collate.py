import pickle
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from sgalign.benchmark import open_benchmark  # noqa: E402
from sgalign.benchmark.prepare import prepare  # noqa: E402
from sgalign.benchmark.recipe import Recipe  # noqa: E402
from sgalign.learned.collate import collate, scene_tensors  # noqa: E402
from sgalign.scene import Scene  # noqa: E402
from sgalign.synthetic import object_map  # noqa: E402


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loop")
    prepare(None, folder / "train-pairs", Recipe(generate=1, max_pairs=16))
    prepare(None, folder / "test-pairs", Recipe(generate=1, max_pairs=4, seed=1))
    return folder


def test_a_batch_keeps_points_edges_and_anchors_with_their_objects(folder):
    bench = open_benchmark(folder / "train-pairs")
    pairs = [bench[0], pickle.loads(pickle.dumps(bench))[-1]]
    src, ref, anchors, poses = collate(pairs).to("cpu")
    last, rows = pairs[1].src, np.flatnonzero(src.scene == 1)
    assert (len(bench), src.points.shape[1:], len(rows)) == (16, (512, 3), len(last.ids))
    own = last.points[last.point_nodes == 2].astype(np.float32)
    assert set(map(tuple, src.points[rows[2]].numpy())) <= set(map(tuple, own))
    assert len(src.points[rows[2]].unique(dim=0)) == min(512, len(own))
    edges = [
        (last.ids[a - rows[0]], last.ids[b - rows[0]], word)
        for a, b, word in zip(*src.edges, src.predicates, strict=True)
        if a >= rows[0]
    ]
    assert tuple(edges) == last.relations
    assert anchors.shape == (2, sum(len(pair.anchors) for pair in pairs))
    assert all((src.labels[a], src.scene[a]) == (ref.labels[b], ref.scene[b]) for a, b in anchors.T)
    assert np.allclose(poses[1], pairs[1].T_ref_from_src, atol=1e-5)
    mixed = scene_tensors([Scene.from_points(last.points), object_map(last)], points=4)
    assert torch.equal(mixed.points[:, 3], mixed.centres) and set(mixed.scene.tolist()) == {1}


def test_the_training_loop_of_the_docs_learns(folder, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/own-method.md").read_text()
    (loop,) = [code for code in re.findall(r"```python\n(.*?)```", page, re.S) if "DataLoader" in code]
    assert len(loop.splitlines()) <= 40
    monkeypatch.chdir(folder)
    Path("loop.py").write_text(loop)
    after = runpy.run_path("loop.py")
    assert after["losses"][-1] < 0.8 * after["losses"][0]
    assert after["run"].summary["mrr"] > 0.4 and not after["run"].summary["crashed"]
