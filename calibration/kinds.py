"""What the fit needs to know of one kind of map."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
from examples import Example, Rng, pick
from network import Recipe, fit_model
from records import Record

from sgalign.aligner.score import Model
from sgalign.aligner.stages import Stages

BATCH = 10  # examples from one seed, which may share their scans
UNDECIDED = Model(("constraint",), (np.zeros((3, 2), np.float32),), 1.0)


@dataclass(frozen=True)
class Kind:
    stages: Stages
    families: dict[Callable[[Path, Rng], Iterator[Example]], float]
    contradictions: tuple[str, ...]
    pairs: int
    pose_recipe: Recipe
    node_recipe: Recipe
    emphasis: Callable[[Record], int] = lambda record: 1
    """How many times a record counts in the fit of the pose model."""

    def examples(self, data: Path, seed: int) -> Iterator[Example]:
        rng = np.random.default_rng(seed)
        return islice(pick(rng, self.families)(data, rng), BATCH)

    def pose_model(self, records: list[Record]) -> Model:
        repeated = [record for record in records for _ in range(self.emphasis(record))]
        return fit_model(repeated, self.contradictions, self.pose_recipe)

    def using(self, pose_model: Model, node_model: Model = UNDECIDED) -> Stages:
        return replace(
            self.stages,
            models={f"{self.stages.name}_pose": pose_model, f"{self.stages.name}_nodes": node_model}.__getitem__,
        )
