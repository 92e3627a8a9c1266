"""Scenes and pairs as torch tensors, for a network of your own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sgalign.learned.config import PUBLISHED_POINTS
from sgalign.learned.dataset import AnchoredPair, anchor_rows
from sgalign.learned.graphs import object_clouds, object_points
from sgalign.scene import Scene


class SceneTensors(NamedTuple):
    """The n nodes of some scenes, one scene after another, each in the order of its ids and in its own frame."""

    points: Tensor
    """(n, points, 3) in farthest-first order. An object with too few repeats them; one with none, its centre."""
    centres: Tensor
    """(n, 3)"""
    scene: Tensor
    """(n,) which scene each node is in."""
    edges: Tensor
    """(2, e) the rows of each relation's subject and object."""
    labels: list[str]
    predicates: list[str]
    """One for each edge."""

    def to(self, device: torch.device | str) -> SceneTensors:
        return SceneTensors(
            self.points.to(device), self.centres.to(device), self.scene.to(device), self.edges.to(device), *self[4:]
        )


class PairTensors(NamedTuple):
    src: SceneTensors
    ref: SceneTensors
    anchors: Tensor
    """(2, k) the rows in `src` and in `ref` of each object that both scenes of a pair show."""
    T_ref_from_src: Tensor
    """(pairs, 4, 4); NaN for a pair without a true pose."""

    def to(self, device: torch.device | str) -> PairTensors:
        return PairTensors(
            self.src.to(device), self.ref.to(device), self.anchors.to(device), self.T_ref_from_src.to(device)
        )


def scene_tensors(scenes: Sequence[Scene], points: int = PUBLISHED_POINTS) -> SceneTensors:
    clouds = [cloud for scene in scenes for cloud in object_clouds(scene, scene.has_points)]
    edges = [
        (start + scene.index[subject], start + scene.index[other])
        for scene, start in zip(scenes, _starts(scenes), strict=True)
        for subject, other, _ in scene.relations
    ]
    return SceneTensors(
        points=torch.from_numpy(object_points(clouds, points)),
        centres=torch.from_numpy(np.concatenate([scene.centres for scene in scenes])).float(),
        scene=torch.from_numpy(np.repeat(np.arange(len(scenes)), [len(scene.ids) for scene in scenes])),
        edges=_columns(edges),
        labels=[scene.labels.get(node, "") for scene in scenes for node in scene.ids],
        predicates=[predicate for scene in scenes for _, _, predicate in scene.relations],
    )


def collate(pairs: Sequence[AnchoredPair], points: int = PUBLISHED_POINTS) -> PairTensors:
    """A DataLoader's `collate_fn` for what `open_benchmark` gives."""
    sources, references = [pair.src for pair in pairs], [pair.ref for pair in pairs]
    anchors = [
        (src_start + src_row, ref_start + ref_row)
        for pair, src_start, ref_start in zip(pairs, _starts(sources), _starts(references), strict=True)
        for src_row, ref_row in anchor_rows(pair)
    ]
    poses = [np.full((4, 4), np.nan) if (T := getattr(pair, "T_ref_from_src", None)) is None else T for pair in pairs]
    src, ref = scene_tensors(sources, points), scene_tensors(references, points)
    return PairTensors(src, ref, _columns(anchors), torch.from_numpy(np.array(poses)).float())


def _starts(scenes: Sequence[Scene]) -> list[int]:
    return np.cumsum([0, *(len(scene.ids) for scene in scenes[:-1])]).tolist()


def _columns(rows: list[tuple[int, int]]) -> Tensor:
    return torch.tensor(rows, dtype=torch.long).reshape(-1, 2).T
