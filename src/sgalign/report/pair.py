"""The views and the pose of two scenes, for the alignment and changes pages."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sgalign.geometry.rigid import angle_deg, moved
from sgalign.report.layers import Layer
from sgalign.report.staging import Placements, side_by_side, upright
from sgalign.report.viewer import Table, View

SRC, REF = 0, 1
FAR_APART = 5.0  # two scenes more than this many times their size apart would both be specks in one view


@dataclass(frozen=True)
class PoseText:
    """A pose as a page prints it."""

    matrix: list[list[str]]
    exact: str
    """What the copy button gives: every digit, in a form that `numpy.loadtxt` reads."""
    turn_deg: float
    shift_m: float
    """How far the source's middle moves; unlike the translation, this does not depend on the origin."""


def pose_text(T: np.ndarray | None, src: Layer) -> PoseText | None:
    if T is None:
        return None
    return PoseText(
        matrix=[[f"{value:z.4f}" for value in row] for row in T],
        exact="".join(" ".join(map(repr, row)) + "\n" for row in T.tolist()),
        turn_deg=angle_deg(T),
        shift_m=float(np.linalg.norm(moved(T, src.origin) - src.origin)),
    )


def aligned(layers: Sequence[Layer], T_ref_from_src: np.ndarray | None) -> Placements | None:
    return None if T_ref_from_src is None else upright(layers, {SRC: T_ref_from_src, REF: np.eye(4)})


def before_views(layers: Sequence[Layer], together: Placements | None, lines: Table) -> list[View]:
    """The two scenes next to each other, and as their files place them."""
    if together is None:
        standing = upright(layers, {SRC: np.eye(4)}) | upright(layers, {REF: np.eye(4)})
        caption = "Each scene stood upright on its own"
    else:
        standing = together
        caption = "Turned to face the same way, and set apart"
    placements = side_by_side(layers, standing)
    beside = View("Before", "Side by side", caption, placements, bool(lines.rows), lines, apart=True)
    return [beside, _as_given(layers, standing[REF], lines)]


def _as_given(layers: Sequence[Layer], T_view_from_ref: np.ndarray, lines: Table) -> View:
    placements = {SRC: T_view_from_ref, REF: T_view_from_ref}
    distance_m = np.linalg.norm(layers[SRC].origin - layers[REF].origin)
    size_m = max(np.ptp(layer.bulk, axis=0).max() for layer in layers)
    if distance_m <= FAR_APART * size_m:
        return View("Before", "As given", "The coordinates of the two files, unchanged", placements, lines=lines)
    nearer = T_view_from_ref.copy()
    nearer[:3, 3] += nearer[:3, :3] @ (layers[REF].origin - layers[SRC].origin)
    caption = f"Turned as in the two files, which put them {distance_m:,.0f} m apart"
    return View(
        "Before", "As given", caption, side_by_side(layers, placements | {SRC: nearer}), lines=lines, apart=True
    )
