"""Small monotone networks, trained with PyTorch on groups of alternatives and stored as plain arrays."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from records import Record

from sgalign.aligner.score import Model

SEEN_PERCENT = 0.05  # a measurement is clipped to all but this much at either end of its range
NEAR_MISS = 1.6  # limits; a pose that is wrong by less is too like a right one to teach much
NEAR_MISS_WEIGHT = 0.3
GATE_GAIN = 5.0
NOISE_DRAWS = 20_000  # drawing afresh at each step would take longer than the step
RIVALRY = (0.3, -6.0)  # to start from


@dataclass(frozen=True)
class Recipe:
    widths: tuple[int, ...]
    members: int
    """Networks whose log odds are averaged."""
    steps: int
    batch: int
    decay: float
    noise: float
    """Added to the standardised measurements, so that no fine detail of the fit's own data is leant on."""
    competing: bool
    """Whether the rows of a record exclude each other."""
    rising: tuple[str, ...] = ()
    """Measurements that can never lower the log odds."""
    gates: tuple[str, ...] = ()
    """Measurements that say which kind of pair this is. Magnified, they can switch units on and off."""


def fit_model(records: list[Record], falling: Collection[str], recipe: Recipe) -> Model:
    """The measurements named in `falling` can never raise the log odds."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    names, values = records[0].names, np.concatenate([record.values for record in records])
    low, high = np.percentile(values, [SEEN_PERCENT, 100 - SEEN_PERCENT], axis=0)
    values = values.clip(low, high)
    mean, spread = (
        values.mean(axis=0),
        (values.std(axis=0) + 0.05) / np.where(np.isin(names, recipe.gates), GATE_GAIN, 1),
    )
    x, errors = (
        torch.tensor((values - mean) / spread, dtype=torch.float32),
        torch.tensor(np.concatenate([r.errors for r in records])),
    )
    sizes = (
        torch.tensor([len(record.errors) for record in records])
        if recipe.competing
        else torch.ones(len(x), dtype=torch.int64)
    )
    weights, biases, rivalry = _train(
        x,
        errors,
        sizes,
        torch.tensor([(name in recipe.rising) - (name in falling) for name in names]),
        recipe,
    )

    # The members become blocks of one wide network.
    matrices = [np.vstack(weights[0]) / spread, *(torch.block_diag(*torch.tensor(W)).numpy() for W in weights[1:-1])]
    matrices.append(np.hstack(weights[-1]) / recipe.members)
    offsets = [
        biases[0].ravel() - matrices[0] @ mean,
        *(b.ravel() for b in biases[1:-1]),
        biases[-1].mean(keepdims=True).ravel(),
    ]
    limits = [np.array([low, high]), *(np.tile(_limits(width).numpy(), recipe.members) for width in recipe.widths)]
    layers = (
        np.block([[bounds, np.zeros((2, 1))], [W, b[:, None]]])
        for bounds, W, b in zip(limits, matrices, offsets, strict=True)
    )
    return Model(names, tuple(layer.astype(np.float32) for layer in layers), 1.0, rivalry)


def _limits(width: int) -> torch.Tensor:
    """Half of the units are convex and half concave, so that weights of one sign can still make any monotone shape."""
    return torch.tensor([[0, -np.inf], [np.inf, 0]], dtype=torch.float32).repeat(1, width // 2)


def _train(
    x: torch.Tensor, errors: torch.Tensor, sizes: torch.Tensor, signs: torch.Tensor, recipe: Recipe
) -> tuple[list[np.ndarray], list[np.ndarray], tuple[float, float]]:
    shapes = list(pairwise((x.shape[1], *recipe.widths, 1)))
    weights = [torch.randn(recipe.members, out, size) / size**0.5 / 2 for size, out in shapes]
    weights = [(W if depth == 0 else W.abs()).requires_grad_() for depth, W in enumerate(weights)]
    biases = [torch.zeros(recipe.members, out, 1, requires_grad=True) for _, out in shapes]
    rivalry = torch.tensor(RIVALRY if recipe.competing else (0.0, 0.0), requires_grad=recipe.competing)
    optimiser = torch.optim.AdamW(
        [{"params": weights, "weight_decay": recipe.decay}, {"params": [*biases, rivalry], "weight_decay": 0}]
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=recipe.steps, pct_start=0.1)
    starts, limits = sizes.cumsum(0) - sizes, [_limits(width)[..., None] for width in recipe.widths]
    noise = recipe.noise * torch.randn(NOISE_DRAWS, x.shape[1])
    for _ in range(recipe.steps):
        chosen = torch.randint(len(sizes), (recipe.batch,))
        groups = torch.repeat_interleave(sizes[chosen])
        rows = torch.arange(len(groups)) + (starts[chosen] - sizes[chosen].cumsum(0) + sizes[chosen])[groups]
        hidden = (x.index_select(0, rows) + noise.index_select(0, torch.randint(len(noise), rows.shape))).T
        for depth, (W, b) in enumerate(zip(weights, biases, strict=True)):
            hidden = W @ (hidden if depth == 0 else hidden.clamp(*limits[depth - 1])) + b
        optimiser.zero_grad()
        _loss(hidden[:, 0], rivalry, errors[rows], groups, recipe.batch).backward()
        optimiser.step()
        schedule.step()
        with torch.no_grad():
            weights[0] *= weights[0] * signs >= 0
            for W in weights[1:] if signs.any() else ():
                W.clamp_(min=0)
    return [W.detach().numpy() for W in weights], [b.detach().numpy() for b in biases], tuple(rivalry.tolist())


def _loss(
    log_odds: torch.Tensor, rivalry: torch.Tensor, errors: torch.Tensor, groups: torch.Tensor, count: int
) -> torch.Tensor:
    """Minus the log chance of the right alternative, or of none where none is right."""
    odds, right = log_odds.double().clamp(-30, 30).exp(), errors < 1

    def total(values: torch.Tensor) -> torch.Tensor:
        return torch.zeros(*values.shape[:-1], count, dtype=torch.float64).index_add(-1, groups, values.double())

    none_right = total(right) == 0
    weight = torch.where(none_right & (total(errors < NEAR_MISS) > 0), NEAR_MISS_WEIGHT, 1.0)
    best = torch.zeros_like(total(odds)).scatter_reduce(-1, groups.expand_as(odds), odds.detach(), "amax")
    none = (total(odds * (odds < best[:, groups])) + rivalry[1].exp()) ** rivalry[0]  # as in Model.bar
    return (weight * ((total(odds) + none).log() - (total(odds * right) + none_right * none).log())).mean()
