"""The training loop: seeded, validated after each epoch, and resumable."""

import hashlib
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch.nn import functional as F

from sgalign.errors import InputError
from sgalign.learned.augment import augmented
from sgalign.learned.checkpoint import Tensors, save_network
from sgalign.learned.config import Architecture, Recipe
from sgalign.learned.dataset import AnchoredPair, PairSet, Split
from sgalign.learned.losses import loss_of
from sgalign.learned.network import Network
from sgalign.learned.resume import Epoch, RunFiles

PUBLISHED_WEIGHT_DECAY = 1e-6
PUBLISHED_ANCHOR_SHARE = 0.3


class Observer(Protocol):
    """Is told how training goes."""

    def on_start(self, split: Split, epochs_done: int) -> None: ...

    def on_step(self, done: int, total: int) -> None:
        """Steps are counted over all epochs."""

    def on_epoch(self, epoch: Epoch) -> None: ...


def train(
    pairs: Iterable[AnchoredPair],
    out: str | Path,
    architecture: Architecture | None = None,
    recipe: Recipe | None = None,
    device: str = "auto",
    observer: Observer | None = None,
    validation: Iterable[AnchoredPair] | None = None,
) -> tuple[Epoch, ...]:
    """Train, keep the epoch with the best validation MRR at `out`, and go on from there if called again.

    Without `validation`, some of the pairs are held apart for it.
    """
    architecture, recipe = architecture or Architecture(), recipe or Recipe()
    where = choose_device(device)
    files = RunFiles(Path(out), architecture, recipe)
    data = PairSet(pairs, architecture, where, validation, files.hyphens_count)
    training = hashlib.sha256(f"{data.fingerprint} {recipe.batch_pairs} {recipe.learning_rate}".encode()).hexdigest()
    split = data.split(np.random.default_rng(recipe.seed))
    with torch.random.fork_rng(devices=[where] if where.type == "cuda" else []):
        trainer = Trainer(data, architecture, recipe, where)
        history = files.begin(data.fingerprint, trainer)
        if observer:
            observer.on_start(split, len(history))
        for number in range(len(history) + 1, recipe.epochs + 1):
            loss = trainer.fit_epoch(number, split.training, observer)
            if not math.isfinite(loss):
                raise InputError(f"training diverged in epoch {number}; lower the learning rate, or check the units")
            epoch = Epoch(number, loss, trainer.mrr(split.validation))
            if all(epoch.validation_mrr >= earlier.validation_mrr for earlier in history):
                save_network(trainer.network, files.weights, data.rooms, training)
            history += (epoch,)
            files.record(data.fingerprint, trainer, history)
            if observer:
                observer.on_epoch(epoch)
    return history


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    gpus = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    usable = ["cpu", "cuda", *gpus] if gpus else ["cpu"]
    if name not in usable:
        raise InputError(f"torch has no device {name!r} here; choose from auto, {', '.join(usable)}")
    return torch.device(name)


class Trainer:
    """A network with its loss and optimiser. Within an epoch the host never waits for the device."""

    def __init__(self, data: PairSet, architecture: Architecture, recipe: Recipe, device: torch.device) -> None:
        self._data, self._recipe, self._invariant = data, recipe, architecture.invariant
        _seed(recipe.seed, epoch=0)
        self.network = Network(architecture, data.vocabularies)
        self._loss = loss_of(architecture)
        self._learner = torch.nn.ModuleDict({"network": self.network, "loss": self._loss}).to(device)
        # Under Adam, any decay would erase the spare columns, which training never uses and unknown words need.
        decay = 0 if architecture.invariant else PUBLISHED_WEIGHT_DECAY
        parameters = self._learner.parameters()
        self._optimiser = torch.optim.Adam(parameters, recipe.learning_rate, weight_decay=decay, fused=True)

    def fit_epoch(self, number: int, pairs: np.ndarray, observer: Observer | None = None) -> float:
        """One pass in an order drawn from the seed and the epoch's number alone. Gives the mean loss."""
        rng = _seed(self._recipe.seed, number)
        self._learner.train()
        batches, losses = self._in_batches(rng.permutation(pairs)), []
        for step, chosen in enumerate(batches, start=(number - 1) * len(batches) + 1):
            batch = self._data.batch(chosen, rng)
            if self._invariant:
                batch = augmented(batch)
            anchors = self._data.anchors(chosen, 1.0 if self._invariant else PUBLISHED_ANCHOR_SHARE)
            loss = self._loss(self.network(batch), batch, anchors)
            self._optimiser.zero_grad()
            loss.backward()
            self._optimiser.step()
            losses.append(loss.detach())
            if observer:
                observer.on_step(step, self._recipe.epochs * len(batches))
        return torch.stack(losses).mean().item()

    @torch.no_grad()
    def mrr(self, pairs: np.ndarray) -> float:
        """As the benchmark has it: pooled over anchors, among the reference's nodes, and a tie counts against."""
        self._learner.eval()
        reciprocal_ranks = []
        for chosen in self._in_batches(pairs):
            batch, anchors = self._data.batch(chosen), self._data.anchors(chosen)
            nodes = batch.padded(F.normalize(self.network(batch).joint))
            cosines = (nodes[0::2] @ nodes[1::2].mT).take_along_dim(anchors.src[..., None], dim=1)
            true_cosines = cosines.take_along_dim(anchors.ref[..., None], dim=2)
            ranks = (~(cosines < true_cosines) & batch.present[1::2, None]).sum(dim=2)
            reciprocal_ranks.append(1 / ranks[anchors.used])
        return torch.cat(reciprocal_ranks).mean().item()

    def _in_batches(self, pairs: np.ndarray) -> list[np.ndarray]:
        return np.array_split(pairs, math.ceil(len(pairs) / self._recipe.batch_pairs))

    def state(self) -> Tensors:
        moments = self._optimiser.state_dict()["state"]
        flat = {f"adam/{number}/{name}": value for number, kept in moments.items() for name, value in kept.items()}
        return self._learner.state_dict() | flat

    def restore(self, state: Tensors) -> None:
        moments: dict[int, Tensors] = {}
        for key in [key for key in state if key.startswith("adam/")]:
            _, number, name = key.split("/")
            moments.setdefault(int(number), {})[name] = state.pop(key).clone()
        self._learner.load_state_dict(state)
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})


def _seed(seed: int, epoch: int) -> np.random.Generator:
    rng = np.random.default_rng([seed, epoch])
    torch.manual_seed(int(rng.integers(2**63)))
    return rng
