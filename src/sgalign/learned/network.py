"""SGAligner (Sarkar et al., ICCV 2023) and EVA (Liu et al., AAAI 2021): an embedding per modality, then a joint one."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sgalign.learned.arrangement import Arrangement, arrangement_of
from sgalign.learned.batches import Batch
from sgalign.learned.config import Architecture
from sgalign.learned.objects import PointCloudTransformer, PointNet
from sgalign.learned.structure import GraphAttention, GraphConvolution
from sgalign.learned.surroundings import EdgeAttention, LabelContext, adjacency
from sgalign.learned.words import Vocabularies

EMBEDDING_WIDTH = 100
OBJECT_WIDTH = 256
EVA_OBJECT_WIDTH = 200
# In log share. L carries over to new rooms best, which a few rooms cannot teach and many rooms can overrule.
LABEL_HEAD_START = 1.0


@dataclass(frozen=True, eq=False)
class Embeddings:
    """A row per node of the batch."""

    by_modality: dict[str, Tensor]
    joint: Tensor


class _Fusion(nn.Module):
    def __init__(self, modalities: str) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.tensor([[1.0 + LABEL_HEAD_START * (letter == "L")] for letter in modalities]))

    def forward(self, parts: list[Tensor]) -> Tensor:
        shares = self.weight.softmax(dim=0)
        return torch.cat([share * F.normalize(part) for share, part in zip(shares, parts, strict=True)], dim=1)


class Network(nn.Module):
    """Holds the encoders of the chosen modalities only, under the names that they have in official checkpoints."""

    def __init__(self, architecture: Architecture, vocabularies: Vocabularies) -> None:
        super().__init__()
        self.architecture, self.vocabularies = architecture, vocabularies
        eva = architecture.model == "eva"
        if "P" in architecture.modalities:
            encoder = PointCloudTransformer if architecture.encoder == "pct" else PointNet
            self.object_encoder = encoder(EVA_OBJECT_WIDTH if eva else OBJECT_WIDTH)
            self.object_embedding = nn.Identity() if eva else nn.Linear(OBJECT_WIDTH, EMBEDDING_WIDTH)
        if "S" in architecture.modalities:
            structure = GraphConvolution() if eva else EdgeAttention() if architecture.invariant else GraphAttention()
            self.structure_encoder = structure
            self.structure_embedding = nn.Identity() if eva else nn.Linear(structure.width, EMBEDDING_WIDTH)
        if "R" in architecture.modalities:
            self.meta_embedding_rel = nn.Linear(len(vocabularies.relations), EMBEDDING_WIDTH)
        if "A" in architecture.modalities:
            self.meta_embedding_attr = nn.Linear(len(vocabularies.attributes), EMBEDDING_WIDTH)
        if "L" in architecture.modalities:
            self.label_encoder = LabelContext()
        self.fusion = _Fusion(architecture.modalities)

    def forward(self, batch: Batch) -> Embeddings:
        arrangement = arrangement_of(batch) if self.architecture.invariant else None
        parts = {letter: self._embed(letter, batch, arrangement) for letter in self.architecture.modalities}
        return Embeddings(parts, self.fusion(list(parts.values())))

    def _embed(self, modality: str, batch: Batch, arrangement: Arrangement | None) -> Tensor:
        match modality:
            case "P":
                return self.object_embedding(
                    self._objects(batch.points_m if arrangement is None else arrangement.shapes)
                )
            case "S":
                return self.structure_embedding(self._structure(batch, arrangement))
            case "R":
                return self.meta_embedding_rel(batch.relation_counts)
            case "A":
                return self.meta_embedding_attr(batch.attribute_counts)
        return self.label_encoder(batch.label_codes, arrangement)

    def _objects(self, points: Tensor) -> Tensor:
        """Nearly all of the arithmetic, so a GPU that can trains it in bfloat16."""
        if self.training and points.is_cuda and torch.cuda.is_bf16_supported(including_emulation=False):
            with torch.autocast("cuda", torch.bfloat16):
                return self.object_encoder(points).float()
        return self.object_encoder(points)

    def _structure(self, batch: Batch, arrangement: Arrangement | None) -> Tensor:
        if self.architecture.model == "sgaligner":
            if arrangement is not None:
                return self.structure_encoder(arrangement)
            return batch.flat(self.structure_encoder(batch.padded(batch.offsets_m), batch.present))
        if arrangement is not None:
            return batch.flat(self.structure_encoder(batch.padded(arrangement.sizes), adjacency(batch, arrangement)))
        complete = F.normalize(batch.present.float(), p=1, dim=1)[:, None].expand(-1, batch.rows.shape[1], -1)
        return batch.flat(self.structure_encoder(batch.padded(batch.offsets_m), complete))
