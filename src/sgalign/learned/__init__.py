"""SGAligner and EVA. Only the modules of this package import torch, and this one does not."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from sgalign.errors import InputError, require

if TYPE_CHECKING:
    import numpy as np

    from sgalign.learned.checkpoint import Card
    from sgalign.learned.matcher import Matcher
    from sgalign.result import Alignment
    from sgalign.scene import Scene

WEIGHTS_NAME = "model.safetensors"
# What an official checkpoint does not record is read from these files beside it.
RELATIONS_FILE = "relationships.txt"
ATTRIBUTES_FILES = ("obj_attr.pkl", "obj_attr.txt")
MODULES_FILE = "modules.txt"


class MissingVocabularyError(InputError):
    """The scenes have words that an official checkpoint cannot read without a further file."""


def require_torch() -> None:
    """Say how to install the `learn` extra, if it is missing."""
    require("torch", "learn")
    require("safetensors", "learn")


def weights_file(model: str | Path) -> Path:
    """The checkpoint that a model's path stands for: the file itself, or the one in a folder that `train` wrote."""
    path = Path(model)
    is_file = path.is_file() or (path.suffix == Path(WEIGHTS_NAME).suffix and not path.is_dir())
    return path if is_file else path / WEIGHTS_NAME


def model_files(model: str | Path) -> list[Path]:
    """Every file on which a model's scores can depend, as far as it exists."""
    checkpoint = weights_file(model)
    beside = (checkpoint.with_name(name) for name in (RELATIONS_FILE, *ATTRIBUTES_FILES, MODULES_FILE))
    return [path for path in (checkpoint, *beside) if path.is_file()]


def load_method(name: str, weights: str | Path | None) -> Callable[[Scene, Scene], Alignment]:
    """The method `sgaligner` or `eva`: scores, hard matches and embeddings, but no pose."""
    if weights is None:
        raise InputError(
            f"{name} needs trained weights, and none ship with sgalign: run `sgalign train BENCH --model {name} "
            "--out MODEL`, then pass --weights MODEL (a checkpoint of the official code works too)"
        )
    matcher = _load_matcher(weights)
    if (model := matcher.network.architecture.model) != name:
        raise InputError(f"{weights}: holds weights of {model}, not of {name}; pass --method {model}")
    return matcher


def load_affinity(weights: str | Path) -> Callable[[Scene, Scene], np.ndarray]:
    """A model's similarity from 0 to 1, for `Settings.affinity`."""
    return _load_matcher(weights).affinity


def model_card(weights: str | Path) -> Card:
    """What a checkpoint says of itself."""
    return _load_matcher(weights).card


def _load_matcher(weights: str | Path) -> Matcher:
    path = weights_file(weights)
    if not path.is_file():
        raise InputError(f"{weights}: there is no checkpoint here; give what `sgalign train --out` wrote")
    require_torch()
    from sgalign.learned.matcher import Matcher

    return Matcher.load(path)
