"""A trained network as an alignment method, or as the geometric aligner's node affinity."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from sgalign.learned import MissingVocabularyError
from sgalign.learned.batches import GraphStore
from sgalign.learned.checkpoint import Card, build_network, read_tensors
from sgalign.learned.graphs import SampledGraph, graph_of
from sgalign.learned.losses import CONTRASTIVE_TEMPERATURE
from sgalign.learned.network import Network
from sgalign.learned.official import official_network, read_torch_file
from sgalign.result import Alignment, Match, mutual_best
from sgalign.scene import Scene

AFFINITY_TEMPERATURE = 0.2  # a cosine this far below a node's best has an affinity of 1/e
_SAFETENSORS_JSON_OFFSET = 8  # its header follows a 64-bit length


@dataclass(frozen=True, eq=False)
class Matcher:
    """Ranks nodes by the cosine similarity of their joint embeddings, on the CPU."""

    path: Path
    network: Network
    lacking: dict[str, str]
    """The Scene fields whose words this network cannot read, each with the file that would list them."""
    card: Card

    @classmethod
    def load(cls, path: Path) -> Matcher:
        """From a checkpoint of ours or an official one, told apart by content."""
        with path.open("rb") as file:
            is_safetensors = file.read(_SAFETENSORS_JSON_OFFSET + 1)[_SAFETENSORS_JSON_OFFSET:] == b"{"
        tensors, card = read_tensors(path, Card) if is_safetensors else (read_torch_file(path), None)
        if card is None:
            network, lacking = official_network(path, tensors)
            return cls(path, network, lacking, Card(network.architecture, network.vocabularies))
        return cls(path, build_network(path, card, tensors), {}, card)

    def __call__(self, src: Scene, ref: Scene) -> Alignment:
        """Scores, hard matches and embeddings, but no pose."""
        if not src.ids or not ref.ids:
            scores = np.zeros((len(src.ids), len(ref.ids)))
            return Alignment(src.ids, ref.ids, scores, reason="a learned method needs objects in both scenes")
        embeddings = self.embed(src, ref)
        scores = embeddings[0].astype(float) @ embeddings[1].T
        return Alignment(src.ids, ref.ids, scores, _matches(src, ref, scores), embeddings=embeddings)

    def affinity(self, src: Scene, ref: Scene) -> np.ndarray:
        """From 0 to 1, and relative to each node's best, since the range of cosines differs from model to model."""
        scores = self(src, ref).scores
        if scores.size == 0:
            return scores
        best = np.minimum(scores.max(axis=1, keepdims=True), scores.max(axis=0, keepdims=True))
        return np.exp((scores - best) / AFFINITY_TEMPERATURE)

    def embed(self, src: Scene, ref: Scene) -> tuple[np.ndarray, np.ndarray]:
        """A unit vector per node. Beside a map without points, a cloud is read as its objects' centres too."""
        with_points = src.has_points and ref.has_points
        if self.network.architecture.invariant:
            return self._embed_alone(src, with_points), self._embed_alone(ref, with_points)
        joint = self._run([self._graph(src, with_points), self._graph(ref, with_points)])
        return joint[: len(src.ids)], joint[len(src.ids) :]

    def _embed_alone(self, scene: Scene, with_points: bool) -> np.ndarray:
        return scene.derived((self, with_points), lambda: self._run([self._graph(scene, with_points)]))

    def _graph(self, scene: Scene, with_points: bool) -> SampledGraph:
        for kind, file in self.lacking.items():
            if getattr(scene, kind):
                raise MissingVocabularyError(
                    f"{self.path}: an official checkpoint does not name its {kind}; put {file} beside it"
                )
        reading = self.network.architecture, with_points, self.network.vocabularies.hyphens_count
        return scene.derived(reading, lambda: graph_of(scene, *reading))

    @torch.inference_mode()
    def _run(self, graphs: list[SampledGraph]) -> np.ndarray:
        """All centred on the first one's mean."""
        numbers = np.arange(len(graphs))
        store = GraphStore(graphs, self.network.vocabularies, torch.device("cpu"))
        joint = F.normalize(self.network(store.batch(numbers, centred_on=np.zeros_like(numbers))).joint).numpy()
        joint.flags.writeable = False
        return joint


def _matches(src: Scene, ref: Scene, scores: np.ndarray) -> tuple[Match, ...]:
    """Nodes that are each other's first choice. The confidence is the smaller of their two softmax shares."""
    weights = np.exp(scores / CONTRASTIVE_TEMPERATURE)
    shares = weights / np.maximum(weights.sum(axis=1, keepdims=True), weights.sum(axis=0, keepdims=True))
    return tuple(
        replace(match, confidence=float(shares[src.index[match.src_id], ref.index[match.ref_id]]))
        for match in mutual_best(src, ref, scores)
    )
