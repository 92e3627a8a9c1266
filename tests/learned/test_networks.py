import math

import numpy as np
import pytest

pytest.importorskip("torch")
pytest.importorskip("safetensors")

import torch

from sgalign.learned.augment import augmented
from sgalign.learned.batches import Batch
from sgalign.learned.config import Architecture
from sgalign.learned.dataset import PairSet
from sgalign.learned.losses import Anchors, EVALoss, SGAlignerLoss, loss_of
from sgalign.learned.network import Embeddings, Network
from sgalign.learned.objects import PointNet

DESIGNS = [
    ("sgaligner", "invariant", "pointnet"),
    ("sgaligner", "published", "pointnet"),
    ("sgaligner", "published", "pct"),
    ("eva", "invariant", "pointnet"),
    ("eva", "published", "pointnet"),
]


def test_pointnet_has_the_values_and_gradients_of_the_plain_formula():
    torch.manual_seed(0)
    net, points = PointNet(32).double(), torch.randn(70, 40, 3, dtype=torch.double)
    plain = net.conv3(net.conv2(net.conv1(points).relu()).relu()).relu().amax(dim=1)
    quick = net(points)
    torch.testing.assert_close(quick, plain)
    gradients = [torch.autograd.grad(output.square().sum(), net.parameters()) for output in (quick, plain)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("design", DESIGNS)
def test_a_pair_embeds_the_same_alone_and_in_a_batch(pairs, design):
    architecture = Architecture.named(*design, points=16)
    data = PairSet(pairs[:4], architecture, torch.device("cpu"))
    network = Network(architecture, data.vocabularies).eval()
    with torch.no_grad():
        together = network(data.batch(np.arange(4))).joint
        alone = torch.cat([network(data.batch(np.array([pair]))).joint for pair in range(4)])
    torch.testing.assert_close(together, alone, atol=1e-5, rtol=0)


@pytest.mark.parametrize("design", DESIGNS)
def test_a_step_never_reads_a_value_back_from_the_device(pairs, design):
    """Tensors on the meta device have no values, so whatever would make the host wait for a GPU fails here."""
    device = torch.device("meta")
    architecture = Architecture.named(*design, points=16)
    data = PairSet(pairs[:2], architecture, device)
    network = Network(architecture, data.vocabularies).to(device)
    loss = loss_of(architecture).to(device)
    batch = augmented(data.batch(np.arange(2)))
    loss(network(batch), batch, data.anchors(np.arange(2))).backward()
    assert all(parameter.grad.is_meta for parameter in network.parameters())


def three_against_two(vectors):
    """One pair whose first two nodes match. The reference is padded, and so are the anchors."""
    nothing = torch.empty(0)
    rows = torch.tensor([[0, 1, 2], [3, 4, 4]])
    present = torch.tensor([[True, True, True], [True, True, False]])
    places = torch.tensor([[0, 1, 1]])
    parts = {letter: torch.tensor(values, dtype=torch.float) for letter, values in vectors.items()}
    joint = parts.pop("joint")
    batch = Batch(nothing, nothing, nothing, nothing, nothing, rows, present, torch.arange(5))
    return Embeddings(parts, joint), batch, Anchors(places, places, torch.tensor([[True, True, False]]))


PERFECT = np.eye(3)[[0, 1, 2, 0, 1]]
BLIND = np.ones((5, 3))


def test_contrastive_loss_worked_value():
    blind = SGAlignerLoss(1)(*three_against_two({"P": BLIND, "joint": BLIND}))
    assert blind.item() == pytest.approx(math.log(4))


def test_alignment_loss_and_log_variances_worked_value():
    loss = SGAlignerLoss(2)
    loss.contrastive_log_variances.data[1] = math.log(2)
    sharp = math.log(1 + 3 * math.exp(-10))
    teacher = np.array([math.e, 1, 1, 1]) / (math.e + 3)
    expected = 2 * sharp + math.log(4) / 2 + math.log(2) + 0.01 * np.sum(teacher * np.log(4 * teacher))
    found = loss(*three_against_two({"P": PERFECT, "S": BLIND, "joint": PERFECT}))
    assert found.item() == pytest.approx(expected, abs=1e-5)


def test_neighbourhood_loss_worked_value():
    perfect, blind = 2 * math.log(2) - math.log(2), 2 * math.log(1 + math.e) - math.log(2)
    assert EVALoss()(*three_against_two({"P": BLIND, "joint": PERFECT})).item() == pytest.approx(perfect + blind)


def test_pointnet_learns_in_every_layer_under_autocast():
    net = PointNet(8)
    with torch.autocast("cpu", torch.bfloat16):
        net(torch.randn(3, 20, 3)).float().sum().backward()
    assert all(parameter.grad is not None and parameter.grad.any() for parameter in net.parameters())
