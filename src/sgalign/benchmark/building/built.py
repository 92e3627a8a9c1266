"""What every kind of source hands to `prepare`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sgalign.benchmark.storing.cases import Case, PairCase, Truth
from sgalign.benchmark.storing.prepared import content_name
from sgalign.geometry.rigid import make_pose, random_pose
from sgalign.scene import Scene


@dataclass(frozen=True)
class Spare:
    """An overlapping pair's two sub-scans sampled once more, to be paired with those of other rooms."""

    src: str
    ref: str
    ref_points: int


@dataclass
class Built:
    cases: list[Case] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    virtual_sweeps: list[str] = field(default_factory=list)
    spares: dict[str, Spare] = field(default_factory=dict)
    """By the name of the overlapping pair."""


@dataclass(frozen=True)
class Source:
    kind: str
    protocol: str
    rooms: Sequence[Callable[[Path], Built]]
    """Each writes one room's scenes under the given folder, in whichever worker calls it."""
    skipped: dict[str, str] = field(default_factory=dict)


def make_case(condition: str, room: str, scan: str, src: str, ref: str, truth: Truth | None) -> PairCase:
    """A pair whose name says nothing of where its scenes come from."""
    return PairCase(content_name(f"{src}{ref}{condition}".encode()), condition, room, scan, src, ref, truth)


def place(scene: Scene, rng: np.random.Generator) -> np.ndarray:
    """A frame of the strict protocol: any rotation, and an origin that says nothing."""
    return random_pose(rng) @ make_pose(None, -scene.vertices.mean(axis=0))
