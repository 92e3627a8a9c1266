"""A pair of scenes with the right answer."""

from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from sgalign import Prior, Scene
from sgalign.geometry.rigid import adjoint, make_pose, moved, rmse_m, rotations_by, scaling
from sgalign.synthetic import disguise
from sgalign.synthetic.cutting import Excerpt

Rng = np.random.Generator
Choice = TypeVar("Choice")

# Each choice with how often it is made.
HINTS = {"none": 0.8, "prior": 0.12, "matches": 0.03, "up": 0.02, "free scale": 0.03}
MISSCALED, WRONG_PRIOR = 0.02, 0.15


@dataclass(frozen=True, eq=False)
class Example:
    family: str
    """The kind of place."""
    places: tuple[str, str]
    relation: str
    """'overlap', 'apart' for parts of one place that share nothing, 'strangers' or 'misscaled'."""
    src: Scene
    ref: Scene
    T_ref_from_src: np.ndarray | None
    """None for two different places."""
    probe: np.ndarray
    """The source's points on which the error of a pose is measured."""
    limit_m: float
    same: np.ndarray | None
    """(n_src, n_ref): which nodes are one object, where that is known."""
    hints: dict[str, Any] = field(default_factory=dict)
    """Arguments of `align`."""

    def error(self, T: np.ndarray) -> float:
        """In units of the limit: below 1 the pose is right."""
        return np.inf if self.T_ref_from_src is None else rmse_m(T, self.T_ref_from_src, self.probe) / self.limit_m


def make_example(
    family: str,
    places: tuple[str, str],
    relation: str,
    parts: list[Excerpt],
    probe: np.ndarray,
    limit_m: float,
    one_set_of_ids: bool,
    rng: Rng,
    repeating: bool = False,
) -> Example:
    """Gives two parts in one frame, with z up, frames and ids of their own, and now and then a hint.

    Where the place is `repeating`, hints are commoner, and true: the data could not show them to be false.
    """
    src, ref = views = [disguise(part.scene, rng) for part in parts]
    mine, theirs = (
        [part.identities[view.true_ids[i]] for i in view.scene.ids] for part, view in zip(parts, views, strict=True)
    )
    same = np.array([[bool(a & b) for b in theirs] for a in mine]) if one_set_of_ids and mine and theirs else None
    T, probe = ref.T_from(src), moved(src.T_view_from_scene, probe)
    example = Example(
        family, places, relation, src.scene, ref.scene, None if relation == "strangers" else T, probe, limit_m, same
    )
    if relation == "overlap" and rng.random() < MISSCALED:
        return replace(
            _rescaled(example, np.exp(rng.choice([-1, 1]) * rng.uniform(0.1, 0.4))), relation="misscaled", same=None
        )
    match pick(rng, HINTS | ({"prior": 0.25 * (relation != "strangers"), "matches": 0.15} if repeating else {})):
        case "prior":
            return replace(
                example, hints={"prior": _prior(T, probe, limit_m, not repeating and rng.random() < WRONG_PRIOR, rng)}
            )
        case "matches" if same is not None and same.any():
            known = dict(rng.permutation(np.argwhere(same))[: rng.integers(1, 4)].tolist())
            return replace(example, hints={"matches": [(src.scene.ids[i], ref.scene.ids[j]) for i, j in known.items()]})
        case "up":
            return replace(example, hints={"up": [view.T_view_from_scene[:3, 2] for view in views]})
        case "free scale":
            return replace(_rescaled(example, 10 ** rng.uniform(-1, 1)), hints={"scale": "free"})
    return example


def pick(rng: Rng, shares: dict[Choice, float]) -> Choice:
    """A key, with the probability that its value gives."""
    weights = np.array(list(shares.values()))
    return list(shares)[rng.choice(len(shares), p=weights / weights.sum())]


def _rescaled(example: Example, factor: float) -> Example:
    T = None if example.T_ref_from_src is None else example.T_ref_from_src @ scaling(1 / factor)
    return replace(
        example, src=example.src.transformed(scaling(factor)), T_ref_from_src=T, probe=factor * example.probe
    )


def _prior(T: np.ndarray, probe: np.ndarray, limit_m: float, far_off: bool, rng: Rng) -> Prior:
    """Odometry, whose error lies about the middle of the source."""
    sigmas = np.repeat([np.radians(np.exp(rng.uniform(-0.7, 3))), limit_m * np.exp(rng.uniform(-1, 2))], 3)
    twist = rng.normal(0, sigmas) + far_off * np.append([0, 0, 0], rng.normal(0, 8 * sigmas[3:]))
    middle = make_pose(translation=probe.mean(axis=0))
    slip = middle @ make_pose(rotations_by(twist[None, :3])[0], twist[3:]) @ np.linalg.inv(middle)
    spread = adjoint(middle) * sigmas
    return Prior(T @ slip, covariance=spread @ spread.T)
