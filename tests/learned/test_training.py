import json
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch")
pytest.importorskip("safetensors")

import torch

from sgalign import InputError
from sgalign.learned import load_method, weights_file
from sgalign.learned.config import Architecture, Recipe
from sgalign.learned.dataset import PairSet
from sgalign.learned.training import Trainer, train

SMALL = Architecture.named(points=16)
CPU = torch.device("cpu")


class Killer:
    """Stops training in the middle of the given epoch."""

    def __init__(self, epoch):
        self.epochs_left = epoch - 1

    def on_start(self, split, epochs_done):
        pass

    def on_epoch(self, epoch):
        self.epochs_left -= 1

    def on_step(self, done, total):
        if not self.epochs_left:
            raise KeyboardInterrupt


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("architecture", [SMALL, Architecture.named(preset="published", encoder="pct", points=4)])
def test_a_killed_run_ends_exactly_as_an_unbroken_one(pairs, tmp_path, architecture):
    recipe = Recipe(epochs=2)
    whole = train(pairs[:6], tmp_path / "whole", architecture, recipe, "cpu")
    for epoch in (1, 2):
        with pytest.raises(KeyboardInterrupt):
            train(pairs[:6], tmp_path / "killed", architecture, recipe, "cpu", Killer(epoch))
    assert train(pairs[:6], tmp_path / "killed", architecture, recipe, "cpu") == whole
    assert contents(tmp_path / "killed") == contents(tmp_path / "whole")


def test_the_seed_matters_and_the_callers_generator_is_left_alone(pairs, tmp_path):
    before = torch.get_rng_state()
    first, second = (train(pairs[:4], tmp_path / str(seed), SMALL, Recipe(1, seed=seed), "cpu") for seed in (0, 1))
    assert first != second
    assert torch.equal(torch.get_rng_state(), before)


def test_the_best_epoch_is_kept(pairs, tmp_path, monkeypatch):
    scores = iter([0.5, 0.9, 0.7])
    monkeypatch.setattr(Trainer, "mrr", lambda *_: next(scores))
    kept = []
    for epochs in (1, 2, 3):
        train(pairs[:4], tmp_path, SMALL, Recipe(epochs), "cpu")
        kept.append(weights_file(tmp_path).read_bytes())
    assert kept[0] != kept[1] == kept[2]


def test_validation_mrr_is_that_of_the_saved_model(pairs, tmp_path):
    architecture = Architecture.named(modalities="P", points=16)
    (epoch,) = train(pairs, tmp_path, architecture, Recipe(1), "cpu")
    held = PairSet(pairs, architecture, CPU).split(np.random.default_rng(0)).validation
    method = load_method("sgaligner", tmp_path)
    ranks = [method(pairs[i].src, pairs[i].ref).ranking()[s].index(r) + 1 for i in held for s, r in pairs[i].anchors]
    assert epoch.validation_mrr == pytest.approx(np.mean(1 / np.array(ranks)))


@pytest.mark.parametrize("design", [("sgaligner", "invariant"), ("sgaligner", "published"), ("eva", "published")])
def test_the_loss_falls(pairs, tmp_path, design):
    history = train(pairs, tmp_path, Architecture.named(*design, points=16), Recipe(4), "cpu")
    assert history[-1].loss < history[0].loss


@pytest.mark.parametrize("modalities", ["P", "S", "P+S", "p,s,r", "A", "RL"])
def test_any_subset_of_modalities_trains(trained, unseen, modalities):
    method = load_method("sgaligner", trained(modalities=modalities))
    assert method.network.fusion.weight.shape == (sum(map(str.isalpha, modalities)), 1)
    assert np.ptp(method(unseen[0].src, unseen[0].ref).scores) > 0.01


def test_rooms_are_held_apart_where_there_are_enough(pairs):
    split = PairSet(pairs, SMALL, CPU).split(np.random.default_rng(0))
    assert {pairs[i].room for i in split.training}.isdisjoint(pairs[i].room for i in split.validation)
    few = PairSet([replace(pair, room="only") for pair in pairs], SMALL, CPU).split(np.random.default_rng(0))
    assert (len(few.training), len(few.validation)) == (11, 1)
    assert "too few rooms" in str(few) and "too few" not in str(split)


def test_a_scene_in_many_pairs_is_sampled_once(pairs, monkeypatch):
    from sgalign.learned import dataset

    sampled, graph_of = [], dataset.graph_of
    monkeypatch.setattr(dataset, "graph_of", lambda scene, *rest: sampled.append(scene) or graph_of(scene, *rest))
    PairSet((replace(pairs[0], src=replace(pairs[0].src)) for _ in range(5)), SMALL, CPU)
    assert len(sampled) == 2


def test_another_run_is_never_overwritten(pairs, tmp_path):
    train(pairs[:4], tmp_path, SMALL, Recipe(1), "cpu")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="seed 0, not 1"):
        train(pairs[:4], tmp_path, SMALL, Recipe(2, seed=1), "cpu")
    with pytest.raises(InputError, match="other pairs"):
        train(pairs[1:5], tmp_path, SMALL, Recipe(2), "cpu")
    assert contents(tmp_path) == before
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="choose another name"):
        train(pairs[:4], tmp_path / "notes.txt", SMALL, Recipe(1), "cpu")


def test_unusable_input_is_named(pairs, tmp_path):
    with pytest.raises(InputError, match="at least 2 pairs"):
        train([pairs[0], replace(pairs[1], anchors=[])], tmp_path, SMALL)
    with pytest.raises(InputError, match="names object 12345"):
        train([replace(pairs[0], anchors=[(12345, 1)])], tmp_path, SMALL)
    with pytest.raises(InputError, match="no device 'cuda:99'"):
        train(pairs, tmp_path, SMALL, device="cuda:99")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("encoder", ["pointnet", "pct"])
def test_trains_on_a_gpu(pairs, tmp_path, encoder):
    history = train(pairs, tmp_path, Architecture.named(encoder=encoder), Recipe(3), "cuda")
    assert history[-1].loss < history[0].loss
    assert load_method("sgaligner", tmp_path)(pairs[0].src, pairs[0].ref).matches


def test_prepare_train_eval(cli, tmp_path):
    bench, model, run = tmp_path / "bench", tmp_path / "model.safetensors", tmp_path / "run"
    assert cli("prepare", "--generate", 1, "--max-pairs", 4, "--workers", 1, "--out", bench).code == 0
    done = cli("train", bench, "--out", model, "--epochs", 1, "--points", 16)
    assert done.code == 0 and "epoch 1/1" in done.err and "too few rooms" in done.err and model.is_file()
    assert "resuming after epoch 1" in cli("train", bench, "--out", model, "--epochs", 2, "--points", 16).err
    assert cli("eval", bench, "--method", "sgaligner", "--weights", model, "--workers", 1, "--out", run).code == 0
    summary = json.loads((run / "summary.json").read_text())
    assert summary["mrr"] > 0.75 and summary["rr"] >= 50


def test_a_validation_benchmark_curves_and_the_marks_that_a_run_carries(cli, tmp_path):
    for name, seed, rooms in (("train", 0, 1), ("val", 1, 1), ("test", 0, 2)):
        cli("prepare", "--generate", rooms, "--seed", seed, "--max-pairs", 4, "--workers", 1, "--out", tmp_path / name)
    for seed in (0, 1):
        options = ("--epochs", 2, "--points", 16, "--modalities", "P+S", "--seed", seed, "--out", tmp_path / f"m{seed}")
        done = cli("train", tmp_path / "train", "--validation", tmp_path / "val", *options)
        assert "training on 4 pairs, validating on 4 pairs of rooms held apart" in done.err
        options = ("--weights", tmp_path / f"m{seed}", "--workers", 1, "--out", tmp_path / f"run{seed}")
        done = cli("eval", tmp_path / "test", "--method", "sgaligner", *options)
    assert "sgaligner (invariant, P+S, 16 points) on 2" in done.out and "trained on 1 of them" in done.out
    by_line = json.loads((tmp_path / "run1/summary.json").read_text())["conditions"]
    assert (by_line["rooms-trained-on"]["pairs"], by_line["rooms-unseen"]["pairs"]) == (2, 2)
    curves = np.loadtxt(tmp_path / "m1/model.curves.csv", delimiter=",", skiprows=1)
    cli("eval", tmp_path / "val", "--method", "sgaligner", *options[:-1], tmp_path / "again")
    kept = json.loads((tmp_path / "again/summary.json").read_text())["mrr"]
    assert curves[:, 0].tolist() == [1, 2] and curves[:, 2].max() == pytest.approx(kept, abs=1e-3)
    cli("report", tmp_path / "run0", tmp_path / "run1", "--out", tmp_path / "both.md")
    assert "16 points), trained on these rooms | 2 |" in (tmp_path / "both.md").read_text()
