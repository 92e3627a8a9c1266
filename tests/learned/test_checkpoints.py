import json
import pickle
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("torch")
pytest.importorskip("safetensors")

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from sgalign import InputError, Scene
from sgalign.learned import load_method, weights_file
from sgalign.learned.checkpoint import save_network
from sgalign.learned.config import Architecture
from sgalign.learned.network import Network
from sgalign.learned.words import Vocabularies, Vocabulary

FROZEN = Path(__file__).parent / "frozen"
EXPECTED = json.loads((FROZEN / "version-1-scores.json").read_text())
RELATIONS, ATTRIBUTES = ("none", "standing on", "close by"), ("red", "wooden")


def scene(shift=0.0):
    points = np.sin(np.arange(360).reshape(120, 3) ** 2.0 + shift) * [0.5, 0.3, 0.1]
    ids = np.arange(120) // 40 + 1
    return Scene.from_points(
        points * ids[:, None] + ids[:, None] * [1, 0.5, 0],
        ids,
        labels={1: "floor", 2: "chair", 3: "table"},
        relations=[(2, 1, "standing on"), (2, 3, "close by")],
        attributes={2: ["red"], 3: ["wooden"]},
    )


def scores(weights, model="sgaligner"):
    return load_method(model, weights)(scene(), scene(1.0)).scores


def rewritten(source, target, change):
    with safe_open(source, "pt") as file:
        header = json.loads(file.metadata()["sgalign"])
    tensors = load_file(source)
    change(header, tensors)
    save_file(tensors, target, {"sgalign": json.dumps(header)})
    return target


def test_a_version_1_checkpoint_gives_the_scores_that_it_always_gave():
    np.testing.assert_allclose(scores(FROZEN / "version-1.safetensors"), EXPECTED["file"], atol=1e-3)


def test_hyphens_count_in_version_1_weights_and_in_no_newer_ones(trained):
    def worded(word, shift):
        return replace(scene(shift), labels={1: word, 2: "x"}, attributes={1: (word,)}, relations=((1, 2, word),))

    old, new = (load_method("sgaligner", weights) for weights in (FROZEN / "version-1.safetensors", trained()))
    src, ref = worded("T-shirt", 0), worded("t shirt", 1)
    np.testing.assert_allclose(old(src, ref).scores[0], [0.4501, 0.1768, 0.3561], atol=1e-3)
    assert np.array_equal(new(src, ref).scores, new(worded("tshirt", 0), ref).scores)


def patterned(folder, model):
    """Every encoder of the default preset, with weights from a formula: as a file they would take a megabyte."""
    network = Network(Architecture(model, points=32), Vocabularies(Vocabulary(RELATIONS), Vocabulary(ATTRIBUTES)))
    for name, tensor in network.state_dict().items():
        waves = np.sin(np.arange(tensor.numel()) ** 2.0 + len(name)) / np.sqrt(tensor.shape[-1])
        tensor.copy_(torch.tensor(waves).view_as(tensor))
    save_network(network, folder / "patterned.safetensors")
    return folder / "patterned.safetensors"


@pytest.mark.parametrize("model", ["sgaligner", "eva"])
def test_version_1_weights_keep_their_meaning(tmp_path, model):
    np.testing.assert_allclose(scores(patterned(tmp_path, model), model), EXPECTED[model], atol=2e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, _: header.update(version=2), "format 2, from a newer"),
        (lambda header, _: header["content"]["architecture"].update(encoder="pct"), "disagree"),
        (lambda header, _: header["content"]["architecture"].update(preset="other"), "preset must be"),
        (lambda header, _: header["content"]["vocabularies"]["relations"].update(spare=10**12), "spare columns"),
        (lambda header, _: header["content"]["vocabularies"]["relations"]["words"].pop(), "disagree"),
        (lambda _, tensors: tensors.pop("fusion.weight"), "'fusion.weight' is absent"),
        (lambda _, tensors: tensors["fusion.weight"].fill_(np.nan), "not finite"),
    ],
)
def test_a_checkpoint_that_cannot_be_trusted_is_refused(trained, tmp_path, change, message):
    with pytest.raises(InputError, match=f"changed.safetensors.*({message})"):
        load_method("sgaligner", rewritten(weights_file(trained()), tmp_path / "changed.safetensors", change))


def official(folder, model="sgaligner", encoder="pointnet", modalities="SPRA", old=False):
    """A random network saved both as the official code saves it and as we do."""
    torch.manual_seed(0)
    vocabularies = Vocabularies(Vocabulary(RELATIONS), Vocabulary(ATTRIBUTES))
    network = Network(Architecture(model, "published", encoder, modalities), vocabularies)
    network.fusion.weight.data.normal_()
    save_network(network, folder / "ours.safetensors")
    tensors = (
        Network(Architecture(model, "published", encoder, "PSRA"), vocabularies).state_dict() | network.state_dict()
    )
    for name, tensor in list(tensors.items()):
        if re.search(r"(conv\d?|linear\.0)\.weight", name):
            tensors[name] = tensor[..., None]
        if "q_conv" in name:
            tensors[name.replace("q_conv", "k_conv")] = tensors[name]
        if old and ".lin." in name:
            tensors |= dict.fromkeys(
                [name.replace(".lin.", f".lin_{end}.") for end in ("src", "dst")], tensors.pop(name)
            )
    tensors.setdefault("object_encoder.bn1.weight", torch.ones(64))
    torch.save({"epoch": 50, "model": tensors}, folder / "best.pth.tar", _use_new_zipfile_serialization=not old)
    (folder / "relationships.txt").write_text("\n".join(RELATIONS))
    if encoder == "pointnet" and modalities == "SPRA":
        (folder / "modules.txt").write_text("gat point rel attr")
    (folder / "obj_attr.pkl").write_bytes(pickle.dumps({"wooden": 1, "red": 0}))
    return folder / "best.pth.tar"


@pytest.mark.parametrize(
    "design",
    [{}, {"old": True}, {"encoder": "pct", "modalities": "PSRA"}, {"modalities": "P"}, {"model": "eva"}],
)
def test_official_checkpoints_load(tmp_path, design):
    model = design.get("model", "sgaligner")
    assert np.array_equal(scores(official(tmp_path, **design), model), scores(tmp_path / "ours.safetensors", model))


def test_the_module_order_and_a_plain_word_list_can_be_given(tmp_path):
    weights = official(tmp_path, modalities="APS")
    (tmp_path / "modules.txt").write_text("['attr', 'point', 'gat']")
    (tmp_path / "obj_attr.pkl").unlink()
    (tmp_path / "obj_attr.txt").write_bytes(b"\xef\xbb\xbfRed\r\nwooden\r\n\r\n")
    assert np.array_equal(scores(weights), scores(tmp_path / "ours.safetensors"))


def test_a_pointnet_checkpoints_module_order_is_asked_for(tmp_path):
    with pytest.raises(InputError, match=r"modules\.txt"):
        scores(official(tmp_path, modalities="PSRA"))


def test_a_vocabulary_is_asked_for_only_when_the_scenes_need_it(tmp_path):
    weights = official(tmp_path)
    (tmp_path / "obj_attr.pkl").unlink()
    (tmp_path / "relationships.txt").unlink()
    method, bare = load_method("sgaligner", weights), replace(scene(), attributes={}, relations=())
    ours = load_method("sgaligner", tmp_path / "ours.safetensors")
    assert np.array_equal(method(bare, bare).scores, ours(bare, bare).scores)
    with pytest.raises(InputError, match=r"obj_attr\.pkl"):
        method(replace(scene(), relations=()), bare)
    (tmp_path / "relationships.txt").write_text("none\nleft")
    with pytest.raises(InputError, match=r"3 relations.* has 2"):
        load_method("sgaligner", weights)


def test_a_run_depends_on_the_files_beside_an_official_checkpoint(cli, tmp_path):
    bench = Path(__file__).parents[1] / "benchmark/version1/bench"
    weights, relations = official(tmp_path), tmp_path / "relationships.txt"
    arguments = ("eval", bench, "--method", "sgaligner", "--weights", weights, "--out", tmp_path / "run")
    relations.unlink()
    done = cli(*arguments)
    assert done.code == 2 and "relationships.txt" in done.err
    relations.write_text("\n".join(RELATIONS))
    assert cli(*arguments).code == 0
    (tmp_path / "modules.txt").write_text("point gat rel attr")
    done = cli(*arguments)
    assert done.code == 2 and "hashes.weights" in done.err


class LeavesAMark:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_pickled_code_never_runs(tmp_path):
    weights, mark = official(tmp_path), tmp_path / "mark"
    (tmp_path / "obj_attr.pkl").write_bytes(pickle.dumps(LeavesAMark(mark)))
    with pytest.raises(InputError, match="only a plain dict"):
        load_method("sgaligner", weights)
    torch.save({"model": LeavesAMark(mark)}, weights)
    with pytest.raises(InputError, match="never loaded"):
        load_method("sgaligner", weights)
    assert not mark.exists()


@pytest.mark.parametrize("name", ["ours.safetensors", "best.pth.tar", "obj_attr.pkl"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.6])
def test_cut_off_files_are_named(tmp_path, name, kept):
    weights, file = official(tmp_path), tmp_path / name
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    with pytest.raises(InputError, match=name):
        load_method("sgaligner", weights if name == "obj_attr.pkl" else file)
