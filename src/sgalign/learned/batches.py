"""Graphs kept on the device, and batches cut from them without a loop over graphs or a wait for the device."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sgalign.learned.graphs import SampledGraph
from sgalign.learned.words import LABEL_CODE_WIDTH, Vocabularies, label_code


@dataclass(frozen=True, eq=False)
class Batch:
    """The m nodes of g graphs. Node tensors are flat; `padded` lays them out as (g, n), n being the largest graph."""

    points_m: Tensor
    offsets_m: Tensor
    relation_counts: Tensor
    attribute_counts: Tensor
    label_codes: Tensor
    rows: Tensor
    """(g, n) the flat row behind each slot; padding repeats the graph's last node."""
    present: Tensor
    """(g, n) false for padding."""
    slots: Tensor
    """(m,) each node's place in the flattened (g, n)."""

    @property
    def graph_of_node(self) -> Tensor:
        return self.slots // self.rows.shape[1]

    def padded(self, per_node: Tensor) -> Tensor:
        return take(per_node, self.rows)

    def flat(self, per_slot: Tensor) -> Tensor:
        return take(per_slot.flatten(0, 1), self.slots)


def take(values: Tensor, rows: Tensor) -> Tensor:
    """`values[rows]`, with a gradient that on a CPU is summed in the same order on every run."""
    return values.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """A copy that the host does not wait for."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


class GraphStore:
    """The nodes of many graphs in a few long tensors. It empties the list that it is given, to hold each only once."""

    def __init__(self, graphs: list[SampledGraph], vocabularies: Vocabularies, device: torch.device) -> None:
        self.device = device
        self.sizes = np.array([len(graph) for graph in graphs])
        self._starts = np.cumsum(self.sizes) - self.sizes
        self._origins_m = np.array([graph.origin_m for graph in graphs])

        def table(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.empty((int(self.sizes.sum()), *shape), dtype=dtype, device=device)

        self._points_m = table(*graphs[0].points_m.shape[1:])
        self._offsets_m = table(3)
        self._relation_counts = table(len(vocabularies.relations))
        self._attribute_counts = table(len(vocabularies.attributes))
        self._label_codes = table(LABEL_CODE_WIDTH, dtype=torch.int8)
        while graphs:
            graph = graphs.pop()
            self._write(graph, int(self._starts[len(graphs)]), vocabularies)

    def _write(self, graph: SampledGraph, start: int, vocabularies: Vocabularies) -> None:
        for table, values in (
            (self._points_m, graph.points_m),
            (self._offsets_m, graph.offsets_m),
            (self._relation_counts, vocabularies.relations.counts(len(graph), graph.relations)),
            (self._attribute_counts, vocabularies.attributes.counts(len(graph), graph.attributes)),
            (self._label_codes, np.array([label_code(label) for label in graph.labels])),
        ):
            table[start : start + len(graph)] = torch.from_numpy(values)

    def batch(self, graphs: np.ndarray, centred_on: np.ndarray | None = None) -> Batch:
        """The given graphs, each centred on its own mean or on that of the graph named in `centred_on`."""
        sizes = self.sizes[graphs]
        places = np.arange(sizes.max())
        present = places < sizes[:, None]
        rows = (np.cumsum(sizes) - sizes)[:, None] + np.minimum(places, sizes[:, None] - 1)
        stored = to_device((self._starts[graphs, None] + places)[present], self.device)
        shifts_m = self._origins_m[graphs] - self._origins_m[graphs if centred_on is None else centred_on]
        shifts_m = np.repeat(shifts_m.astype(np.float32), sizes, axis=0)
        return Batch(
            points_m=self._points_m[stored] + to_device(shifts_m, self.device)[:, None],
            offsets_m=self._offsets_m[stored],
            relation_counts=self._relation_counts[stored],
            attribute_counts=self._attribute_counts[stored],
            label_codes=self._label_codes[stored].float(),
            rows=to_device(rows, self.device),
            present=to_device(present, self.device),
            slots=to_device(np.flatnonzero(present), self.device),
        )
