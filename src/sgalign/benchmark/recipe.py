"""Everything that a prepared benchmark depends on, besides the scans."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sgalign.benchmark.conditions import SUBSCANS, expand
from sgalign.errors import InputError

PROTOCOLS = ("strict", "paper")
SPLITS = ("all", "val", "train")


@dataclass(frozen=True)
class Recipe:
    protocol: str = "strict"
    split: str = "all"
    seed: int = 0
    conditions: tuple[str, ...] = (SUBSCANS,)
    """Names of conditions or of groups of them."""
    generate: int | None = None
    """How many rooms to generate, in place of reading scans."""
    max_pairs: int | None = None
    """The most cases that any one condition keeps, spread over the rooms."""
    predicted: Path | None = None
    """A folder with a second segmentation of each scan, under the scan's name."""
    tolerance_m: float | None = None
    """For a list of pairs: the RMSE below which a pose is right, in place of the paper's 0.2 m."""

    def __post_init__(self) -> None:
        for name, choices in (("protocol", PROTOCOLS), ("split", SPLITS)):
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}")
        for name, least in (("seed", 0), ("generate", 1), ("max_pairs", 1)):
            if getattr(self, name) is not None and getattr(self, name) < least:
                raise InputError(f"{name} must be at least {least}, not {getattr(self, name)}")
        if self.tolerance_m is not None and not 0 < self.tolerance_m < np.inf:
            raise InputError(f"tolerance_m must be a positive number, not {self.tolerance_m}")
        object.__setattr__(self, "conditions", expand(self.conditions))

    @property
    def strict(self) -> bool:
        return self.protocol == "strict"

    def rng(self, *purpose: str) -> np.random.Generator:
        """A stream of its own for each purpose, so that no draw depends on which other work was done, or where."""
        digest = hashlib.sha256(ascii(purpose).encode()).digest()
        return np.random.default_rng([self.seed, int.from_bytes(digest)])
