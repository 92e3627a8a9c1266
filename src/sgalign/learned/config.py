"""What a model is and how it is trained. A checkpoint stores the first, a training run both."""

from __future__ import annotations

import re
from dataclasses import dataclass

from sgalign.errors import InputError

MODELS = ("sgaligner", "eva")
PRESETS = ("invariant", "published")
ENCODERS = ("pointnet", "pct")
MODALITIES = "PSRAL"
"""Points, structure, relations, attributes and labels. The published models have no L."""

PUBLISHED_POINTS = 512
MAX_POINTS_PER_OBJECT = 4096  # PCT's attention grows with the square


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


@dataclass(frozen=True)
class Architecture:
    model: str = "sgaligner"
    preset: str = "invariant"
    encoder: str = "pointnet"
    modalities: str = MODALITIES
    """One letter per embedding, in the order in which they are joined."""
    points: int = PUBLISHED_POINTS
    """Per object."""

    def __post_init__(self) -> None:
        _check_choice("model", self.model, MODELS)
        _check_choice("preset", self.preset, PRESETS)
        _check_choice("encoder", self.encoder, ENCODERS)
        letters, allowed = self.modalities, _modalities_of(self.preset)
        if not letters or len(set(letters)) < len(letters) or not set(letters) <= set(allowed):
            raise InputError(f"the {self.preset} preset takes some of the modalities {allowed}, not {letters!r}")
        if self.model == "eva" and self.encoder != "pointnet":
            raise InputError("EVA encodes objects with PointNet only; PCT goes with sgaligner")
        if not 1 <= self.points <= MAX_POINTS_PER_OBJECT:
            raise InputError(f"points per object must be from 1 to {MAX_POINTS_PER_OBJECT}, not {self.points}")

    @classmethod
    def named(
        cls,
        model: str = "sgaligner",
        preset: str = "invariant",
        encoder: str = "pointnet",
        modalities: str | None = None,
        points: int = PUBLISHED_POINTS,
    ) -> Architecture:
        """From modalities as people write them, such as "P+S+R"; None takes all that the preset has."""
        letters = _modalities_of(preset) if modalities is None else re.sub(r"[+, ]", "", modalities).upper()
        return cls(model, preset, encoder, letters, points)

    @property
    def title(self) -> str:
        """Such as "invariant, P+S". An encoder and a number of points are named where they are not the usual ones."""
        unusual = [] if self.encoder == ENCODERS[0] else [self.encoder]
        unusual += [] if self.points == PUBLISHED_POINTS else [f"{self.points} points"]
        return ", ".join([self.preset, "+".join(self.modalities), *unusual])

    @property
    def invariant(self) -> bool:
        return self.preset == "invariant"


def _modalities_of(preset: str) -> str:
    return MODALITIES if preset == "invariant" else MODALITIES.removesuffix("L")


@dataclass(frozen=True)
class Recipe:
    """How to train. The defaults are the paper's."""

    epochs: int = 50
    batch_pairs: int = 4
    learning_rate: float = 1e-3
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_pairs", "learning_rate"):
            if not 0 < getattr(self, name) < float("inf"):
                raise InputError(f"{name} must be a positive number, not {getattr(self, name)}")
        if self.seed < 0:
            raise InputError(f"seed must not be negative, as {self.seed} is")
