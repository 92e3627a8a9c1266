"""Damage done to training batches, so that a few rooms teach what holds in all of them."""

from dataclasses import replace

import torch
from torch import Tensor

from sgalign.learned.batches import Batch, take

CUT_SHARE = 0.8  # of objects; a second scan sees another part of most things
LEAST_KEPT = 0.25  # of the length of an object that is cut
NOISE_M = 0.01  # at most; drawn per graph
LOG_SCALE_SPREAD = 0.3  # both scenes of a pair grow or shrink alike, so that no size can be learned by heart
WRONG_LABEL_SHARE = 0.3  # at most; drawn per graph


def augmented(batch: Batch) -> Batch:
    """The batch's graphs alternate between a pair's source and its reference."""
    points_m = _cut(batch.points_m)
    pair_count = len(batch.rows) // 2
    scales = torch.exp(LOG_SCALE_SPREAD * torch.randn(pair_count, 1, 1, device=points_m.device))
    points_m = points_m * take(scales, batch.graph_of_node // 2)
    points_m = points_m + NOISE_M * _per_graph(batch)[:, None, None] * torch.randn_like(points_m)
    return replace(batch, points_m=points_m, label_codes=_mislabelled(batch))


def _per_graph(batch: Batch) -> Tensor:
    """For each node, its graph's draw from 0 to 1."""
    return take(torch.rand(len(batch.rows), device=batch.rows.device), batch.graph_of_node)


def _cut(points_m: Tensor) -> Tensor:
    """Some objects lose what lies beyond a random plane. The rest of their points repeat, in their order."""
    count, per_object, _ = points_m.shape
    device = points_m.device
    heights = (points_m @ torch.randn(count, 3, 1, device=device)).squeeze(2)
    shares = torch.empty(count, 1, device=device).uniform_(LEAST_KEPT, 1)
    shares = torch.where(torch.rand_like(shares) < CUT_SHARE, shares, 1)
    limits = torch.lerp(heights.amin(dim=1, keepdim=True), heights.amax(dim=1, keepdim=True), shares)
    kept = heights <= limits
    kept_first = (~kept).to(torch.uint8).argsort(dim=1, stable=True)
    rows = kept_first.gather(1, torch.arange(per_object, device=device) % kept.sum(dim=1, keepdim=True))
    return points_m.gather(1, rows[..., None].expand(-1, -1, 3))


def _mislabelled(batch: Batch) -> Tensor:
    """Some nodes take another's label, and all codes are reshuffled so that no weight can learn one by heart."""
    count, width = batch.label_codes.shape
    device = batch.label_codes.device
    wrong = torch.rand(count, device=device) < WRONG_LABEL_SHARE * _per_graph(batch)
    donors = torch.where(wrong, torch.randint(count, (count,), device=device), torch.arange(count, device=device))
    return batch.label_codes[donors][:, torch.rand(width, device=device).argsort()]
