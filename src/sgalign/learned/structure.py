"""The published structure encoders. Their graphs are complete, so dense tensors do without a graph library.

Layers bear the names that they have in official checkpoints.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

ATTENTION_HEADS = 2
ATTENTION_WIDTH = 128
ATTENTION_LEAKY_SLOPE = 0.2
CONVOLUTION_WIDTHS = (3, 200, 400)


def _glorot(*shape: int) -> nn.Parameter:
    bound = (6 / (shape[-2] + shape[-1])) ** 0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


class _GraphLayer(nn.Module):
    def __init__(self, width_in: int, width_out: int) -> None:
        super().__init__()
        self.lin = nn.Linear(width_in, width_out, bias=False)
        self.lin.weight = _glorot(width_out, width_in)
        self.bias = nn.Parameter(torch.zeros(width_out))


class _AttentionLayer(_GraphLayer):
    def __init__(self, width_in: int) -> None:
        super().__init__(width_in, ATTENTION_HEADS * ATTENTION_WIDTH)
        self.att_src = _glorot(1, ATTENTION_HEADS, ATTENTION_WIDTH)
        self.att_dst = _glorot(1, ATTENTION_HEADS, ATTENTION_WIDTH)

    def forward(self, nodes: Tensor, present: Tensor) -> Tensor:
        messages = self.lin(nodes).unflatten(-1, (ATTENTION_HEADS, -1)).transpose(1, 2)  # (graph, head, node, width)
        sending = (messages @ self.att_src[..., None]).mT
        receiving = messages @ self.att_dst[..., None]
        logits = F.leaky_relu(receiving + sending, ATTENTION_LEAKY_SLOPE)
        attention = logits.masked_fill(~present[:, None, None], -torch.inf).softmax(dim=-1)
        return (attention @ messages).transpose(1, 2).flatten(2) + self.bias


class GraphAttention(nn.Module):
    """SGAligner's S: (graphs, nodes, 3) offsets to (graphs, nodes, width)."""

    width = ATTENTION_HEADS * ATTENTION_WIDTH

    def __init__(self) -> None:
        super().__init__()
        self.layer_stack = nn.ModuleList([_AttentionLayer(3), _AttentionLayer(self.width)])

    def forward(self, offsets_m: Tensor, present: Tensor) -> Tensor:
        first, second = self.layer_stack
        return second(F.elu(first(offsets_m, present)), present)


class _ConvolutionLayer(_GraphLayer):
    def forward(self, nodes: Tensor, adjacency: Tensor) -> Tensor:
        return self.lin(adjacency @ nodes) + self.bias


class GraphConvolution(nn.Module):
    """EVA's S: (graphs, nodes, 3) inputs and a (graphs, nodes, nodes) adjacency whose rows sum to one."""

    width = CONVOLUTION_WIDTHS[-1]

    def __init__(self) -> None:
        super().__init__()
        inputs, hidden, outputs = CONVOLUTION_WIDTHS
        self.layer_stack = nn.ModuleList([_ConvolutionLayer(inputs, hidden), _ConvolutionLayer(hidden, outputs)])

    def forward(self, nodes: Tensor, adjacency: Tensor) -> Tensor:
        first, second = self.layer_stack
        return second(F.relu(first(nodes, adjacency)), adjacency)
