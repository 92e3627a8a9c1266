"""SGAligner's contrastive and alignment losses, and EVA's neighbourhood component loss, over whole batches."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sgalign.learned.batches import Batch
from sgalign.learned.config import Architecture
from sgalign.learned.network import Embeddings

CONTRASTIVE_TEMPERATURE = 0.1
ALIGNMENT_TEMPERATURE = 1.0
ALIGNMENT_WEIGHT = 0.01
INVARIANT_EVA_SHARPNESS = 10.0  # as sharp as SGAligner's loss, which carries over to new rooms better
_EXCLUDED = -1e4  # a logit that takes no share of a softmax; -inf would make NaN of the gradients


@dataclass(frozen=True, eq=False)
class Anchors:
    """The true matches of b pairs, whose graphs alternate in the batch: source, reference, source, ..."""

    src: Tensor
    """(b, a) places among the source's nodes."""
    ref: Tensor
    used: Tensor
    """(b, a) false for padding."""

    def mean(self, values: Tensor) -> Tensor:
        """Of (b, ..., a) values, over the anchors in use."""
        used = self.used.view(len(values), *[1] * (values.ndim - 2), -1).expand_as(values)
        return (values * used).sum() / used.sum()


def loss_of(architecture: Architecture) -> nn.Module:
    if architecture.model == "sgaligner":
        return SGAlignerLoss(len(architecture.modalities))
    return EVALoss(INVARIANT_EVA_SHARPNESS) if architecture.invariant else EVALoss()


def _pick(values: Tensor, places: Tensor) -> Tensor:
    return values.gather(1, places[..., None].expand(-1, -1, values.shape[-1]))


class _Rivalry:
    """Each anchor, from both of its ends, against every other node of both graphs."""

    def __init__(self, batch: Batch, anchors: Anchors) -> None:
        self._batch, self._anchors = batch, anchors
        width = batch.rows.shape[1]
        self._queries = torch.cat([anchors.src, anchors.ref + width], dim=1)
        self._partners = torch.cat([anchors.ref + width, anchors.src], dim=1)
        itself = self._queries[..., None] == torch.arange(2 * width, device=batch.rows.device)
        self._excluded = itself | ~batch.present.view(-1, 1, 2 * width)

    def cosines(self, embedding: Tensor) -> Tensor:
        nodes = self._batch.padded(F.normalize(embedding)).view(len(self._queries), -1, embedding.shape[1])
        return (_pick(nodes, self._queries) @ nodes.mT).masked_fill(self._excluded, _EXCLUDED)

    def contrastive(self, cosines: Tensor) -> Tensor:
        log_shares = (cosines / CONTRASTIVE_TEMPERATURE).log_softmax(dim=-1)
        return -self._mean(log_shares.gather(2, self._partners[..., None]).squeeze(2))

    def divergence(self, cosines: Tensor, joint_cosines: Tensor) -> Tensor:
        """KL(joint || modality). The joint embedding teaches here, and does not learn."""
        taught = (cosines / ALIGNMENT_TEMPERATURE).log_softmax(dim=-1)
        teacher = (joint_cosines.detach() / ALIGNMENT_TEMPERATURE).log_softmax(dim=-1)
        return self._mean((teacher.exp() * (teacher - taught)).sum(dim=-1))

    def _mean(self, values: Tensor) -> Tensor:
        return self._anchors.mean(values.unflatten(1, (2, -1)))


class SGAlignerLoss(nn.Module):
    """After MCLEA (Lin et al., 2022). The modalities' terms are weighted by learned log-variances."""

    def __init__(self, modality_count: int) -> None:
        super().__init__()
        self.contrastive_log_variances = nn.Parameter(torch.zeros(modality_count))
        self.alignment_log_variances = nn.Parameter(torch.zeros(modality_count))

    def forward(self, embeddings: Embeddings, batch: Batch, anchors: Anchors) -> Tensor:
        rivalry = _Rivalry(batch, anchors)
        joint = rivalry.cosines(embeddings.joint)
        if len(embeddings.by_modality) == 1:
            return rivalry.contrastive(joint)
        parts = [rivalry.cosines(part) for part in embeddings.by_modality.values()]
        contrastive = _weighted([rivalry.contrastive(part) for part in parts], self.contrastive_log_variances)
        alignment = _weighted([rivalry.divergence(part, joint) for part in parts], self.alignment_log_variances)
        return rivalry.contrastive(joint) + contrastive + ALIGNMENT_WEIGHT * alignment


def _weighted(terms: list[Tensor], log_variances: Tensor) -> Tensor:
    return (torch.stack(terms) * torch.exp(-log_variances) + log_variances).sum()


class EVALoss(nn.Module):
    """The neighbourhood component loss over each pair's anchors, on every modality and on the joint embedding."""

    def __init__(self, sharpness: float = 1.0) -> None:
        """`sharpness` scales the rivals' cosines. At 1, as published, a near miss counts little more than a far one."""
        super().__init__()
        self._sharpness = sharpness

    def forward(self, embeddings: Embeddings, batch: Batch, anchors: Anchors) -> Tensor:
        parts = [*embeddings.by_modality.values(), embeddings.joint]
        return torch.stack([self._term(batch.padded(F.normalize(part)), anchors) for part in parts]).sum()

    def _term(self, nodes: Tensor, anchors: Anchors) -> Tensor:
        cosines = _pick(nodes[0::2], anchors.src) @ _pick(nodes[1::2], anchors.ref).mT
        off_diagonal = ~torch.eye(cosines.shape[1], dtype=torch.bool, device=nodes.device)
        rivals = (self._sharpness * cosines).exp() * (anchors.used[:, None] & anchors.used[:, :, None] & off_diagonal)
        repulsion = (rivals.sum(dim=1).log1p() + rivals.sum(dim=2).log1p()) / self._sharpness
        attraction = F.relu(cosines.diagonal(dim1=1, dim2=2)).log1p()
        return anchors.mean(repulsion - attraction)
