"""Shapes and surroundings in terms that no rotation or translation changes.

Each object is read along its own principal axes, without their signs. The axes are soft projectors, not
eigenvectors: those of a round table would jump about, and finding them makes a GPU wait for the host.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from sgalign.learned.batches import Batch, take

NEIGHBOURS = 24  # all of a typical sub-scan, and a bound that keeps the cost per object fixed in a building
OUTLINE_POINTS = 32  # the first of a farthest-first sample: enough to say how near two objects come
SQUARINGS = 4  # variances to the 16th power: an axis 10% longer than the next takes 95% of the projector
NOISE_M = 0.01  # a sensor's noise: lengths below it carry no information
KNEE_M = 0.1  # lengths count linearly below this, and by their ratio above it
EDGE_FEATURES = 20


@dataclass(frozen=True, eq=False)
class Arrangement:
    """Lengths are compressed by `_eased`. Of m nodes, each has k neighbours."""

    shapes: Tensor
    """(m, points, 3) each point's distance from its object's centre along the long, middle and thin axis."""
    sizes: Tensor
    """(m, 3) the largest of those distances."""
    neighbours: Tensor
    """(m, k) rows of the nearest nodes in the same graph."""
    linked: Tensor
    """(m, k) false where a graph has too few nodes to fill the row."""
    edges: Tensor
    """(m, k, EDGE_FEATURES) how each node lies to each of its neighbours."""
    gaps_m: Tensor
    """(m, k) how near the two come."""


@torch.no_grad()
def arrangement_of(batch: Batch) -> Arrangement:
    centres_m = batch.points_m.mean(dim=1)
    local_m = batch.points_m - centres_m[:, None]
    axes = _principal_axes(local_m)
    spans_m = _along(local_m, axes)
    sizes_m = spans_m.amax(dim=1)
    neighbours, linked = _nearest(batch, centres_m, sizes_m.norm(dim=-1))

    between_m = take(centres_m, neighbours) - centres_m[:, None]
    outline_m = local_m[:, :OUTLINE_POINTS]
    their_axes = take(axes, neighbours)
    theirs_seen_m = _along(take(outline_m, neighbours) + between_m[:, :, None], axes[:, None])
    ours_seen_m = _along(outline_m[:, None] - between_m[:, :, None], their_axes)
    gaps_m = torch.maximum(_gap(theirs_seen_m, sizes_m[:, None]), _gap(ours_seen_m, take(sizes_m, neighbours)))
    lengths_m = [gaps_m[..., None], between_m.norm(dim=-1, keepdim=True), take(sizes_m, neighbours)]
    for seen_m in (theirs_seen_m, ours_seen_m):
        lengths_m += [seen_m.amin(dim=2), seen_m.amax(dim=2)]
    parallel = (axes[:, None] * their_axes).sum(dim=(-1, -2))
    edges = torch.cat([_eased(torch.cat(lengths_m, dim=-1)), 2 * parallel - 1], dim=-1)
    return Arrangement(_eased(spans_m), _eased(sizes_m), neighbours, linked, edges, gaps_m)


def _eased(lengths_m: Tensor) -> Tensor:
    """About -1 to 3 over the lengths in a room."""
    return torch.log1p(lengths_m / KNEE_M) - 1


def _principal_axes(local_m: Tensor) -> Tensor:
    """(m, 3, 3, 3) projectors onto the long, middle and thin axis. They sum to the identity."""
    identity = torch.eye(3, device=local_m.device)
    covariance = _unit_trace(local_m.mT @ local_m / local_m.shape[1] + NOISE_M**2 * identity)
    adjugate = torch.linalg.cross(covariance.roll(-1, dims=1), covariance.roll(-2, dims=1))
    long, thin = _dominant(covariance), _dominant(adjugate)
    return torch.stack([long, identity - long - thin, thin], dim=1)


def _unit_trace(matrices: Tensor) -> Tensor:
    traces = matrices.diagonal(dim1=-2, dim2=-1).sum(dim=-1)
    return matrices / traces.clamp_min(torch.finfo(matrices.dtype).tiny)[:, None, None]


def _dominant(matrices: Tensor) -> Tensor:
    matrices = _unit_trace(matrices)
    for _ in range(SQUARINGS):
        matrices = _unit_trace(matrices @ matrices)
    return matrices


def _along(vectors_m: Tensor, axes: Tensor) -> Tensor:
    """The unsigned length of (..., points, 3) vectors along each of (..., 3, 3, 3) axes."""
    x, y, z = vectors_m.unbind(dim=-1)
    products = torch.stack([a * b for a in (x, y, z) for b in (x, y, z)], dim=-2)
    return ((axes.flatten(-2) @ products).clamp_min(0) + NOISE_M**2).sqrt().mT


def _gap(seen_m: Tensor, sizes_m: Tensor) -> Tensor:
    """From the nearest of some points to an object's box."""
    return (seen_m - sizes_m[:, :, None]).clamp_min(0).square().sum(dim=-1).amin(dim=-1).sqrt()


def _nearest(batch: Batch, centres_m: Tensor, radii_m: Tensor) -> tuple[Tensor, Tensor]:
    """By the gap between bounding spheres, so that the floor and the walls are among everyone's neighbours."""
    centres_m = batch.padded(centres_m)
    reach_m = torch.cdist(centres_m, centres_m, compute_mode="donot_use_mm_for_euclid_dist")
    reach_m -= batch.padded(radii_m)[:, None]
    reach_m.masked_fill_(~batch.present[:, None], torch.inf).diagonal(dim1=1, dim2=2).fill_(torch.inf)
    nearest = reach_m.topk(min(NEIGHBOURS, reach_m.shape[-1]), largest=False)
    rows = take(batch.rows, batch.graph_of_node).gather(1, batch.flat(nearest.indices))
    return rows, batch.flat(nearest.values).isfinite()
