"""A pair of scenes with the right answer."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from sgalign import Scene
from sgalign.geometry.rigid import moved
from sgalign.synthetic import disguise

Rng = np.random.Generator
Choice = TypeVar("Choice")

SPLIT_OFFSET = 100_000  # the second half of a split object has its id plus this
SCALES = (0.7, 1.5)  # no pose fits a scaled copy
WRONG_LABELS = {"predicted": 0.33, "misnamed": 1.0}


@dataclass(frozen=True, eq=False)
class Example:
    rooms: tuple[str, str]
    kind: tuple[str, str, str]
    """How the two are related, where they come from, and what their labels are like."""
    src: Scene
    ref: Scene
    T_ref_from_src: np.ndarray | None
    """None for two different places."""
    shared: np.ndarray
    """The source's points on which the error of a pose is measured."""
    same: np.ndarray | None
    """(n_src, n_ref): which nodes are one object, where that is known."""


def make_example(
    rooms: tuple[str, str],
    kind: tuple[str, str, str],
    scenes: list[Scene],
    shared: np.ndarray,
    one_set_of_ids: bool,
    rng: Rng,
) -> Example:
    """Gives two scenes of one frame their kind of labels, and frames and ids of their own."""
    if kind[0] == "scaled":
        scenes = [scenes[0].transformed(np.diag([rng.choice(SCALES)] * 3 + [1])), scenes[1]]
    src, ref = (disguise(_relabelled(scene, kind[2], rng), rng) for scene in scenes)
    mine, theirs = (np.array([view.true_ids[i] % SPLIT_OFFSET for i in view.scene.ids]) for view in (src, ref))
    same = mine[:, None] == theirs if one_set_of_ids else None
    T = None if kind[0] in ("strangers", "scaled") else ref.T_from(src)
    return Example(rooms, kind, src.scene, ref.scene, T, moved(src.T_view_from_scene, shared), same)


def pick(rng: Rng, shares: dict[Choice, float]) -> Choice:
    """A key, with the probability that its value gives."""
    weights = np.array(list(shares.values()))
    return list(shares)[rng.choice(len(shares), p=weights / weights.sum())]


def _relabelled(scene: Scene, labelling: str, rng: Rng) -> Scene:
    if labelling == "nameless":
        return replace(scene, labels={})
    words, wrong = sorted(set(scene.labels.values())), WRONG_LABELS.get(labelling, 0)
    labels = {node: str(rng.choice(words)) if rng.random() < wrong else word for node, word in scene.labels.items()}
    return replace(scene, labels=labels)
