"""The views, rows and pose of two scenes, for the pages of an alignment, of changes and of a benchmark's pair."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sgalign.geometry.rigid import angle_deg, inverse, make_pose, moved, scale_of
from sgalign.io.writers import pose_text
from sgalign.report.layers import Layer
from sgalign.report.placement import Placements, side_by_side, upright
from sgalign.report.tables import Listing, TableRow
from sgalign.report.viewer import PaneView
from sgalign.result import Alignment

SRC, REF = 0, 1
FAR_APART = 5.0  # two scenes more than this many times their size apart would both be specks in one view
SHOWN_HYPOTHESES = 4  # their buttons fit in a row on a phone


@dataclass(frozen=True)
class PoseFacts:
    """A pose as a page prints it."""

    matrix: str
    turn_deg: float
    shift_m: str
    """How far the source's middle moves; unlike the translation, this does not depend on the origin."""
    scale: float


def pose_facts(T: np.ndarray | None, layers: Sequence[Layer]) -> PoseFacts | None:
    if T is None:
        return None
    return PoseFacts(pose_text(T), angle_deg(T), _shift_m(T, np.eye(4), layers), scale_of(T))


def difference(T: np.ndarray, T_other: np.ndarray, layers: Sequence[Layer]) -> str:
    """How far apart two poses put the source, in words."""
    return f"{_shift_m(T, T_other, layers)} m and {angle_deg(inverse(T_other) @ T):.1f}°"


def pair_row(layers: Sequence[Layer], src_id: int | None, ref_id: int | None, *figures: str, colour: str) -> TableRow:
    """An object of each scene, or of one: what it is called, then `figures`, then both ids."""
    sides = [(i, node) for i, node in ((SRC, src_id), (REF, ref_id)) if node is not None]
    labels = " → ".join(dict.fromkeys(filter(None, (layers[i].label(node) for i, node in sides))))
    ids = ["" if node is None else str(node) for node in (src_id, ref_id)]
    return TableRow([labels, *figures, *ids], [(i, layers[i].scene.index[node]) for i, node in sides], colour)


def aligned(layers: Sequence[Layer], T_ref_from_src: np.ndarray | None) -> Placements | None:
    return None if T_ref_from_src is None else upright(layers, {SRC: T_ref_from_src, REF: np.eye(4)})


def before_views(
    layers: Sequence[Layer], together: Placements | None, lines: Listing, pane: str, colours_objects: bool
) -> list[PaneView]:
    """The two scenes next to each other, and as their files place them."""
    if together is None:
        standing = upright(layers, {SRC: np.eye(4)}) | upright(layers, {REF: np.eye(4)})
        caption = "Each scene stood upright on its own"
    else:
        standing = together
        caption = "Turned to face the same way, and set apart"
    apart = side_by_side(layers, standing)
    beside = PaneView(pane, "Side by side", caption, apart, colours_objects, lines, apart=True)
    return [beside, _as_given(layers, standing[REF], lines, pane)]


def hypothesis_views(layers: Sequence[Layer], found: Alignment) -> list[PaneView]:
    """After a refusal, the source laid over the reference by each of the best poses. The reference stays put."""
    T_view_from_ref = upright(layers, {REF: np.eye(4)})[REF]
    views = []
    for rank, hypothesis in enumerate(found.hypotheses[:SHOWN_HYPOTHESES], 1):
        T = hypothesis.T_ref_from_src
        caption = f"Hypothesis {rank} of {len(found.hypotheses)}, confidence {hypothesis.confidence:.2f}"
        if rank > 1:
            caption += f"; {difference(T, found.hypotheses[0].T_ref_from_src, layers)} from the first"
        placements = {SRC: T_view_from_ref @ T, REF: T_view_from_ref}
        views.append(PaneView("Hypotheses", str(rank), caption, placements, accepted=False))
    return views


def _shift_m(T: np.ndarray, T_other: np.ndarray, layers: Sequence[Layer]) -> str:
    return layers[REF].metres(float(np.linalg.norm(moved(T - T_other, layers[SRC].origin))))


def _as_given(layers: Sequence[Layer], T_view_from_ref: np.ndarray, lines: Listing, pane: str) -> PaneView:
    offset = layers[REF].origin - layers[SRC].origin
    distance_m = float(np.linalg.norm(offset))
    if distance_m <= FAR_APART * max(layer.size_m for layer in layers):
        placements = {SRC: T_view_from_ref, REF: T_view_from_ref}
        return PaneView(pane, "As given", "The coordinates of the two files, unchanged", placements, lines=lines)
    nearer = side_by_side(layers, {SRC: T_view_from_ref @ make_pose(translation=offset), REF: T_view_from_ref})
    caption = f"Turned as in the two files, which put them {layers[REF].metres(distance_m)} m apart"
    return PaneView(pane, "As given", caption, nearer, lines=lines, apart=True)
