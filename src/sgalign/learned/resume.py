"""What a training run keeps on disk, so that it can go on after a kill."""

from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from typing import Protocol

from sgalign.errors import InputError
from sgalign.io.writers import write_csv
from sgalign.learned import weights_file
from sgalign.learned.checkpoint import Tensors, read_tensors, write_tensors
from sgalign.learned.config import Architecture, Recipe


@dataclass(frozen=True)
class Epoch:
    number: int
    loss: float
    validation_mrr: float


@dataclass(frozen=True)
class _Progress:
    architecture: Architecture
    recipe: Recipe
    data_fingerprint: str
    history: tuple[Epoch, ...]
    hyphens_count: bool = True


class Resumable(Protocol):
    def state(self) -> Tensors: ...

    def restore(self, state: Tensors) -> None: ...


class RunFiles:
    """The best weights, the latest state and the curves. Refuses at once what another run left at `out`."""

    def __init__(self, out: Path, architecture: Architecture, recipe: Recipe) -> None:
        self._out, self._architecture, self._recipe = out, architecture, recipe
        self.weights = weights_file(out)
        self._latest = self.weights.with_name(f"{self.weights.name}.resume")
        self._state, self._progress = read_tensors(self._latest, _Progress) if self._latest.exists() else ({}, None)
        self._curves = self.weights.with_suffix(".curves.csv")
        self.hyphens_count = self._progress is not None and self._progress.hyphens_count
        if self._progress is None:
            if self.weights.exists() or self._latest.exists():
                raise InputError(f"{self.weights}: exists, and is no run that can be resumed; choose another name")
            return
        before = asdict(self._progress.architecture) | asdict(self._progress.recipe)
        for name, value in (asdict(architecture) | asdict(recipe)).items():
            if name != "epochs" and value != before[name]:
                raise InputError(f"{out}: holds a run with {name} {before[name]}, not {value}; choose another name")
        if self._progress.history and not self.weights.exists():
            raise InputError(f"{self.weights}: is gone; put it back, or delete {self._latest.name} to start afresh")

    def begin(self, data_fingerprint: str, trainer: Resumable) -> tuple[Epoch, ...]:
        """Put the trainer where the run stopped, and give the epochs done."""
        if self._progress is None:
            self.record(data_fingerprint, trainer, ())
            return ()
        if self._progress.data_fingerprint != data_fingerprint:
            raise InputError(f"{self._out}: holds a run on other pairs; choose another name")
        try:
            trainer.restore(self._state)
        except (RuntimeError, ValueError, KeyError) as error:
            raise InputError(f"{self._latest}: does not fit its own settings; train into another folder") from error
        return self._progress.history

    def record(self, data_fingerprint: str, trainer: Resumable, history: tuple[Epoch, ...]) -> None:
        progress = _Progress(self._architecture, self._recipe, data_fingerprint, history, self.hyphens_count)
        write_tensors(self._latest, trainer.state(), progress)
        write_csv(self._curves, ("epoch", "loss", "validation_mrr"), map(astuple, history))
