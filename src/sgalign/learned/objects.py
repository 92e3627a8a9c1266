"""The object encoders, from (objects, points, 3) to a vector per object.

Layers bear the names that they have in official checkpoints.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

POINTS_IN_CACHE = 2048  # on a CPU, activations of this many points stay in the cache: three times as fast
PCT_LEAKY_SLOPE = 0.2
PCT_DROPOUT = 0.5


def _chunks(points: Tensor) -> tuple[Tensor, ...]:
    return (points,) if points.is_cuda else points.split(max(1, POINTS_IN_CACHE // points.shape[1]))


def _argmax_over_points(values: Tensor) -> Tensor:
    """`values.argmax(1)` by way of a pooling kernel, which is vectorised and ten times as fast."""
    image = values[:, :, None].permute(0, 3, 1, 2)
    return F.max_pool2d(image, (values.shape[1], 1), return_indices=True)[1].flatten(1)


class PointNet(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1 = nn.Linear(3, 64)
        self.conv2 = nn.Linear(64, 128)
        self.conv3 = nn.Linear(128, width)

    def forward(self, points: Tensor) -> Tensor:
        # The last bias and ReLU commute with the maximum, so they act once per object and not once per point.
        return F.relu(torch.cat([self._pooled(chunk) for chunk in _chunks(points)]) + self.conv3.bias)

    def _hidden(self, points: Tensor) -> Tensor:
        for layer in (self.conv1, self.conv2):
            weight: Tensor = layer.weight
            bias: Tensor = layer.bias
            if not torch.is_grad_enabled():  # or autocast would keep its gradient-less copies for the pass that learns
                weight, bias = weight.detach(), bias.detach()
            points = F.linear(points, weight, bias).relu_()
        return points

    def _pooled(self, points: Tensor) -> Tensor:
        with torch.no_grad():
            responses = F.linear(self._hidden(points), self.conv3.weight)
        if not torch.is_grad_enabled():
            return responses.amax(dim=1)
        # A channel's gradient reaches only the point that won it, so only the winners are put through again.
        winners = points.gather(1, _argmax_over_points(responses)[..., None].expand(-1, -1, 3))
        return (self._hidden(winners) * self.conv3.weight).sum(dim=-1)


class _BatchNorm(nn.BatchNorm1d):
    """Batch norm over the last axis."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.flatten(0, -2)).view_as(input)


class _PointEmbedding(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Linear(3, width, bias=False), _BatchNorm(width)
        self.conv2, self.bn2 = nn.Linear(width, width, bias=False), _BatchNorm(width)

    def forward(self, points: Tensor) -> Tensor:
        hidden = F.relu(self.bn1(self.conv1(points)))
        return F.relu(self.bn2(self.conv2(hidden)))


class _SelfAttention(nn.Module):
    """Queries and keys share a projection, and each point hands out its value rather than collecting others'."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.q_conv = nn.Linear(width, width // 4, bias=False)
        self.v_conv = nn.Linear(width, width)
        self.trans_conv = nn.Linear(width, width)
        self.after_norm = _BatchNorm(width)

    def forward(self, features: Tensor) -> Tensor:
        queries = self.q_conv(features)
        energy = (queries * queries.shape[-1] ** -0.5) @ queries.mT
        attention = energy.softmax(dim=-1, dtype=energy.dtype)  # autocast would double its size
        received = attention.mT @ self.v_conv(features)
        return features + F.relu(self.after_norm(self.trans_conv(received)))


class PointCloudTransformer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.embedding = _PointEmbedding(128)
        self.sa1, self.sa2, self.sa3, self.sa4 = (_SelfAttention(128) for _ in range(4))
        self.linear = nn.Sequential(nn.Linear(4 * 128, 1024, bias=False), _BatchNorm(1024))
        self.linear1, self.bn1 = nn.Linear(1024, 512, bias=False), _BatchNorm(512)
        self.linear2, self.bn2 = nn.Linear(512, width), _BatchNorm(width)
        self.dropout = nn.Dropout(PCT_DROPOUT)

    def forward(self, points: Tensor) -> Tensor:
        chunks = (points,) if self.training else _chunks(points)  # batch norm learns from all objects at once
        pooled = F.leaky_relu(torch.cat([self._pooled(chunk) for chunk in chunks]), PCT_LEAKY_SLOPE)
        hidden = self.dropout(F.relu(self.bn1(self.linear1(pooled))))
        return self.dropout(F.relu(self.bn2(self.linear2(hidden))))

    def _pooled(self, points: Tensor) -> Tensor:
        stages = [self.embedding(points)]
        for attention in (self.sa1, self.sa2, self.sa3, self.sa4):
            stages.append(attention(stages[-1]))
        return self.linear(torch.cat(stages[1:], dim=-1)).max(dim=1).values
