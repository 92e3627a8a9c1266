"""What the aligner needs for one kind of map. `clouds` and `objects` each fill it in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sgalign.aligner.affinity import Affinity
from sgalign.aligner.hints import Hints
from sgalign.aligner.level import Level
from sgalign.aligner.score import Measurements, Model, shipped_model
from sgalign.scene import Scene
from sgalign.settings import Settings

AnyLevel = Any
"""A `Level`, of the class that `prepare` yields."""
Proposals = tuple[np.ndarray, np.ndarray]
"""(n, 4, 4) rough poses, and a merit for each: about how many more samples fit than not."""


@dataclass(frozen=True, eq=False)
class Stages:
    """Lengths and poses are those of `Level`, unless a name says otherwise. No stage knows a model."""

    name: str
    """Its models are NAME_pose and NAME_nodes."""
    grain_m: Callable[[Scene], float]
    """A length that grows with the scene's scale. Where two differ greatly, the units may."""
    src_is_larger: Callable[[Scene, Scene, Hints, Settings], bool]
    obstacle: Callable[[Scene, Scene, Hints, Settings], str | None]
    """Why the scenes cannot be compared at all."""
    prepare: Callable[[Scene, Scene, Affinity, Hints, Settings], Iterator[Level]]
    """The levels to search, one after the other, until a pose is decisive. Their candidates compete."""
    next_level: Callable[[Scene, Scene, AnyLevel, Settings, bool], Level | None]
    """The level to go on to, if any, given whether some pose so far is promising."""
    propose: Callable[[AnyLevel, float, np.ndarray | None], Iterator[Proposals]]
    """Batches for an effort, the likeliest first. With a warp, each pose first mirrors or scales the source by it."""
    repeats: Callable[[AnyLevel], np.ndarray]
    """(k, 4, 4) poses under which the reference is much like itself. An ordinary place has none."""
    refine: Callable[[AnyLevel, np.ndarray, np.ndarray | None, bool], np.ndarray]
    """Poses improved on a mask of the samples, or on all; and whether they may stretch."""
    merits: Callable[[AnyLevel, np.ndarray], np.ndarray]
    """(poses, samples): up to about 1 where a sample fits, 0 where nothing is known, below where it is contradicted."""
    measure: Callable[[AnyLevel, np.ndarray], Measurements]
    """What the pose model reads. `constraint` is above 0 where the overlap fixes all six degrees of freedom."""
    finish: Callable[[AnyLevel, np.ndarray, Settings], tuple[np.ndarray, np.ndarray]]
    """The most exact pose nearby, and the information of its twist, as `patches.exact_pose` defines it."""
    measure_nodes: Callable[[AnyLevel, np.ndarray], tuple[np.ndarray, Measurements]]
    """For each source node some reference nodes, (n_src, k), and measurements of those pairs, flattened."""
    one_to_one: bool
    """Whether a reference node can match one source node only."""
    tolerance: float
    """A pose that is off by more than this is wrong."""
    models: Callable[[str], Model] = shipped_model

    @property
    def pose_model(self) -> Model:
        return self.models(f"{self.name}_pose")

    @property
    def node_model(self) -> Model:
        return self.models(f"{self.name}_nodes")
