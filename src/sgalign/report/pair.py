"""The views, rows and pose of two scenes, for the alignment and changes pages."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sgalign.geometry.rigid import angle_deg, make_pose, moved
from sgalign.io.writers import pose_text
from sgalign.report.layers import Layer
from sgalign.report.staging import Placements, side_by_side, upright
from sgalign.report.viewer import Detail, Row, Table, View

SRC, REF = 0, 1
FAR_APART = 5.0  # two scenes more than this many times their size apart would both be specks in one view


@dataclass(frozen=True)
class PoseFacts:
    """A pose as a page prints it."""

    matrix: str
    turn_deg: float
    shift_m: float
    """How far the source's middle moves; unlike the translation, this does not depend on the origin."""


def pose_facts(T: np.ndarray | None, src: Layer) -> PoseFacts | None:
    if T is None:
        return None
    return PoseFacts(pose_text(T), angle_deg(T), float(np.linalg.norm(moved(T, src.origin) - src.origin)))


def pair_row(
    layers: Sequence[Layer], src_id: int, ref_id: int, *figures: str, colour: str, detail: Detail | None = None
) -> Row:
    """An object of each scene: their ids and labels, then `figures`."""
    src, ref = layers
    cells = [str(src_id), src.label(src_id), str(ref_id), ref.label(ref_id), *figures]
    return Row(cells, [(SRC, src.scene.index[src_id]), (REF, ref.scene.index[ref_id])], colour, detail)


def aligned(layers: Sequence[Layer], T_ref_from_src: np.ndarray | None) -> Placements | None:
    return None if T_ref_from_src is None else upright(layers, {SRC: T_ref_from_src, REF: np.eye(4)})


def before_views(
    layers: Sequence[Layer], together: Placements | None, lines: Table, pane: str, colours_objects: bool
) -> list[View]:
    """The two scenes next to each other, and as their files place them."""
    if together is None:
        standing = upright(layers, {SRC: np.eye(4)}) | upright(layers, {REF: np.eye(4)})
        caption = "Each scene stood upright on its own"
    else:
        standing = together
        caption = "Turned to face the same way, and set apart"
    beside = View(pane, "Side by side", caption, side_by_side(layers, standing), colours_objects, lines, apart=True)
    return [beside, _as_given(layers, standing[REF], lines, pane)]


def _as_given(layers: Sequence[Layer], T_view_from_ref: np.ndarray, lines: Table, pane: str) -> View:
    offset = layers[REF].origin - layers[SRC].origin
    size_m = max(np.ptp(layer.bulk, axis=0).max() for layer in layers)
    if np.linalg.norm(offset) <= FAR_APART * size_m:
        placements = {SRC: T_view_from_ref, REF: T_view_from_ref}
        return View(pane, "As given", "The coordinates of the two files, unchanged", placements, lines=lines)
    nearer = side_by_side(layers, {SRC: T_view_from_ref @ make_pose(translation=offset), REF: T_view_from_ref})
    caption = f"Turned as in the two files, which put them {np.linalg.norm(offset):,.0f} m apart"
    return View(pane, "As given", caption, nearer, lines=lines, apart=True)
