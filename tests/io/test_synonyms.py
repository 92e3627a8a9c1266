import numpy as np
import pytest
from map_files import object_list

from sgalign import InputError, Scene, Settings, SgalignError, align
from sgalign.labels import MODEL_VARIABLE, label_similarity


@pytest.fixture(scope="module")
def model():
    try:
        label_similarity(["chair"], ["chair"])
    except SgalignError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("pair", ["couch/sofa", "TV/television", "fridge/Refrigerator", "tv_stand/TVstand"])
def test_synonyms_are_near(pair, model):
    first, second = pair.split("/")
    assert label_similarity([first], [second])[0, 0] > 0.9


@pytest.mark.parametrize("pair", ["chair/table", "wall/floor", "floor/ceiling", "door/window", "5/five"])
def test_things_that_only_go_together_are_not(pair, model):
    first, second = pair.split("/")
    assert label_similarity([first], [second])[0, 0] < 0.05


def test_a_pair_scores_the_same_in_any_company_and_order(model):
    words = ["rug", "carpet", "a very long label " * 50, "rug"]
    scores = label_similarity(words, words)
    assert np.allclose(scores, scores.T, atol=1e-5) and (np.diag(scores) == 1).all()
    assert 0 < scores[0, 1] == pytest.approx(label_similarity(["carpet"], ["rug"])[0, 0], abs=1e-5)


def test_synonyms_decide_a_ranking_that_geometry_cannot(model):
    centres = object_list(2).centres
    src = Scene.from_objects([1, 2], centres, {1: "couch", 2: "fridge"})
    ref = Scene.from_objects([1, 2], centres, {1: "refrigerator", 2: "sofa"})
    assert align(src, ref, settings=Settings(synonyms=True)).ranking() == {1: [2, 1], 2: [1, 2]}


def test_numbers_equal_only_themselves_and_need_no_model(tmp_path, monkeypatch):
    monkeypatch.setenv(MODEL_VARIABLE, str(tmp_path))
    assert label_similarity(["5", "6", ""], ["5", "55", ""]).tolist() == [[1, 0, 0], [0, 0, 0], [0, 0, 0]]
    with pytest.raises(InputError, match=r"needs model\.onnx"):
        label_similarity(["chair"], ["5"])


def test_a_damaged_model_is_named(tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    pytest.importorskip("tokenizers")
    monkeypatch.setenv(MODEL_VARIABLE, str(tmp_path))
    for name in ("model.onnx", "tokenizer.json"):
        (tmp_path / name).write_text("cut off")
    with pytest.raises(InputError, match="damaged text model"):
        label_similarity(["chair"], ["sofa"])
