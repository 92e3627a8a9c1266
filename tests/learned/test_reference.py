"""The published encoders against the outputs of the official code."""

import shutil

import numpy as np
import pytest

pytest.importorskip("torch")
pytest.importorskip("safetensors")

import torch

from sgalign.learned.batches import Batch
from sgalign.learned.matcher import Matcher


@pytest.mark.parametrize("encoder", ["point", "pct"])
def test_reproduces_the_official_embeddings(data, tmp_path, encoder):
    weights = shutil.copy(data / "reference" / f"encoder_{encoder}.safetensors", tmp_path / "official.safetensors")
    (tmp_path / "modules.txt").write_text(f"{encoder} gat rel attr")
    case = {
        name: torch.tensor(array).float()
        for name, array in np.load(data / "reference" / f"encoder_{encoder}_case.npz").items()
    }
    rows = torch.arange(len(case["points"]))
    batch = Batch(
        points_m=case["points"],
        offsets_m=case["offsets"],
        relation_counts=case["relation_counts"],
        attribute_counts=case["attribute_counts"],
        label_codes=torch.empty(0),
        rows=rows[None],
        present=rows[None] >= 0,
        slots=rows,
    )
    with torch.no_grad():
        found = Matcher.load(weights).network(batch)
    names = {"P": "object", "S": "structure", "R": "relation", "A": "attribute"}
    outputs = {names[letter]: part for letter, part in found.by_modality.items()} | {"joint": found.joint}
    assert len(outputs) == 5
    for name, output in outputs.items():
        torch.testing.assert_close(output, case[f"expected_{name}"], atol=1e-4, rtol=0)
