"""The page for one alignment."""

from collections.abc import Sequence

import numpy as np

from sgalign.geometry.rigid import moved
from sgalign.report.colours import BLUE, GREY, ORANGE, nth_colour
from sgalign.report.layers import Layer, make_layers
from sgalign.report.pair import REF, SRC, aligned, before_views, pair_row, pose_facts
from sgalign.report.viewer import Table, View, object_table, viewer_page
from sgalign.result import Alignment
from sgalign.scene import Scene

PAIR_COLUMNS = ("Source id", "Label", "Reference id", "Label")


def alignment_page(
    src: Scene, ref: Scene, found: Alignment, names: Sequence[str] = ("source", "reference"), synthetic: bool = False
) -> str:
    """One offline HTML page that shows `found = align(src, ref)`. `synthetic` marks the scenes as generated."""
    layers = make_layers([src, ref], names, [ORANGE, BLUE])
    matches = _matches(layers, found)
    tables = [matches, *_unmatched(layers, found)]
    if not found.matches and found.scores.size:
        tables.insert(0, _guesses(layers, found))
    together = aligned(layers, found.T_ref_from_src)
    views = before_views(layers, together, matches, pane="Before", colours_objects=bool(found.matches))
    if together is not None:
        views.append(View("After", "Aligned", "The source moved onto the reference", together))
    return viewer_page(
        "alignment.html",
        layers,
        views,
        tables,
        found=found,
        pose=pose_facts(found.T_ref_from_src, layers[SRC]),
        synthetic=synthetic,
    )


def _matches(layers: Sequence[Layer], found: Alignment) -> Table:
    src, ref = (layer.scene for layer in layers)
    T = found.T_ref_from_src
    colours: dict[int, str] = {}  # the parts of a split object share their partner's colour
    rows = []
    for match in sorted(found.matches, key=lambda match: -match.confidence):
        figures = [f"{match.confidence:.2f}"]
        if T is not None:
            gap = moved(T, src.centres[src.index[match.src_id]]) - ref.centres[ref.index[match.ref_id]]
            figures.append(f"{np.linalg.norm(gap):.2f}")
        colour = colours.setdefault(match.ref_id, nth_colour(len(colours)))
        rows.append(pair_row(layers, match.src_id, match.ref_id, *figures, colour=colour))
    if T is None:
        note = "No pose backs these matches: take them as hints."
        return Table("Matches", (*PAIR_COLUMNS, "Confidence"), rows, note, text_columns=(1, 3))
    note = "Gap: between the two centres once aligned. It is large where an object moved or was seen only in part."
    return Table("Matches", (*PAIR_COLUMNS, "Confidence", "Gap (m)"), rows, note, text_columns=(1, 3))


def _unmatched(layers: Sequence[Layer], found: Alignment) -> list[Table]:
    sides = (
        (SRC, "source", {match.src_id for match in found.matches}),
        (REF, "reference", {match.ref_id for match in found.matches}),
    )
    return [
        object_table(
            f"Unmatched in {side}",
            f"Centres are in the {side}'s frame.",
            layers,
            position,
            [node for node in layers[position].scene.ids if node not in matched],
            GREY,
        )
        for position, side, matched in sides
    ]


def _guesses(layers: Sequence[Layer], found: Alignment) -> Table:
    """Each source object's first choice, for when the method commits to no match."""
    choices, scores = found.scores.argmax(axis=1), found.scores.max(axis=1)
    rows = [
        pair_row(layers, found.src_ids[i], found.ref_ids[choices[i]], f"{scores[i]:.2f}", colour=GREY)
        for i in np.argsort(-scores, kind="stable")
    ]
    note = "The highest-scoring partner of each source object. None of these was accepted as a match."
    return Table("Best guesses", (*PAIR_COLUMNS, "Score"), rows, note, text_columns=(1, 3), paints=False)
