"""The frame-invariant encoders of what lies around a node."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sgalign.learned.arrangement import EDGE_FEATURES, Arrangement
from sgalign.learned.batches import Batch, take
from sgalign.learned.words import LABEL_CODE_WIDTH

HIDDEN_WIDTH = 64
FREQUENCY = 8.0  # of the waves that code an edge: at 1 all edges look alike, at 20 two views of one edge differ
REACH_M = 0.5  # a neighbour this far away counts 1/e as much as one that touches


def closeness(arrangement: Arrangement) -> Tensor:
    """(m, k) weights that favour near neighbours, which a second, partial scan is likeliest to show as well."""
    return torch.exp(-arrangement.gaps_m / REACH_M) * arrangement.linked


def adjacency(batch: Batch, arrangement: Arrangement) -> Tensor:
    """(g, n, n) closeness with self loops, each row summing to one."""
    places = take(batch.slots, arrangement.neighbours) % batch.rows.shape[1]
    weights = arrangement.gaps_m.new_zeros(len(places), batch.rows.shape[1]).scatter_add_(
        1, places, closeness(arrangement)
    )
    return F.normalize(batch.padded(weights) + torch.eye(weights.shape[1], device=weights.device), p=1, dim=-1)


class _Edges(nn.Module):
    """A code and an attention weight for each edge, from how its two objects lie to each other.

    The codes are Fourier features, nearly orthogonal for unlike edges. So two sums of them have a product that
    counts the edges they share, and the neighbours that only one scan saw do little harm.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(EDGE_FEATURES + 3, HIDDEN_WIDTH), nn.ReLU())
        self.phase = nn.Linear(HIDDEN_WIDTH, width)
        self.attention = nn.Linear(HIDDEN_WIDTH, 1)

    def forward(self, arrangement: Arrangement) -> tuple[Tensor, Tensor]:
        own_sizes = arrangement.sizes[:, None].expand(-1, arrangement.edges.shape[1], -1)
        hidden = self.hidden(torch.cat([arrangement.edges, own_sizes], dim=-1))
        codes = torch.cos(FREQUENCY * self.phase(hidden))
        return codes, self.attention(hidden).sigmoid() * closeness(arrangement)[..., None]


class EdgeAttention(nn.Module):
    """S: what stands where around a node, by geometry alone."""

    width = 256

    def __init__(self) -> None:
        super().__init__()
        self.edges = _Edges(self.width)

    def forward(self, arrangement: Arrangement) -> Tensor:
        codes, weights = self.edges(arrangement)
        return (weights.mT @ codes).squeeze(1)


class LabelContext(nn.Module):
    """L: a node's own label beside its neighbours' labels, each multiplied by a code of where that neighbour lies.

    No weight belongs to a label. Two nodes come out alike when the same words stand in the same places around them,
    whatever the words are.
    """

    def __init__(self) -> None:
        super().__init__()
        self.edges = _Edges(LABEL_CODE_WIDTH)
        self.balance = nn.Parameter(torch.zeros(2))

    def forward(self, label_codes: Tensor, arrangement: Arrangement) -> Tensor:
        places, weights = self.edges(arrangement)
        around = (weights.mT @ (places * take(label_codes, arrangement.neighbours))).squeeze(1)
        own_share, around_share = self.balance.softmax(dim=0)
        return torch.cat([own_share * F.normalize(label_codes), around_share * F.normalize(around)], dim=1)
