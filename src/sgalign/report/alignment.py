"""The page for one alignment."""

from collections.abc import Sequence

import numpy as np

from sgalign.geometry.rigid import moved
from sgalign.report.colours import BLUE, GREY, ORANGE, nth_colour
from sgalign.report.layers import Layer, make_layers
from sgalign.report.pair import REF, SRC, aligned, before_views, hypothesis_views, pair_row, pose_facts
from sgalign.report.tables import Listing, TableRow, listing, object_listing
from sgalign.report.viewer import PaneView, viewer_page
from sgalign.result import Alignment, Match
from sgalign.scene import Scene

ID_COLUMNS = ("Source id", "Reference id")
MAX_GUESSED_PAIRS = 1_000_000  # of objects; the scores of larger maps cost too much to build for a hint


def alignment_page(
    src: Scene, ref: Scene, found: Alignment, names: Sequence[str] = ("source", "reference"), synthetic: bool = False
) -> str:
    """One offline HTML page that shows `found = align(src, ref)`. `synthetic` marks the scenes as generated."""
    layers = make_layers([src, ref], names, [ORANGE, BLUE])
    matches = _matches(layers, found)
    tables = [matches, *_unmatched(layers, found)]
    if not found.matches and (guesses := best_guesses(found)):
        tables.insert(0, _guesses(layers, guesses))
    together = aligned(layers, found.T_ref_from_src)
    views = before_views(layers, together, matches, pane="Before", colours_objects=bool(found.matches))
    if together is None:
        views += hypothesis_views(layers, found)
    else:
        views.append(PaneView("After", "Aligned", "The source moved onto the reference", together))
    pose = pose_facts(found.T_ref_from_src, layers)
    return viewer_page("alignment.html", layers, views, tables, found=found, pose=pose, synthetic=synthetic)


def best_guesses(found: Alignment) -> list[tuple[int, int, float]]:
    """Each source object's first choice and its score, the highest first; none for large maps."""
    if not 0 < len(found.src_ids) * len(found.ref_ids) <= MAX_GUESSED_PAIRS:
        return []
    choices, scores = found.scores.argmax(axis=1), found.scores.max(axis=1)
    order = np.argsort(-scores, kind="stable")
    return [(found.src_ids[i], found.ref_ids[choices[i]], float(scores[i])) for i in order if scores[i] > -np.inf]


def _matches(layers: Sequence[Layer], found: Alignment) -> Listing:
    src, ref = (layer.scene for layer in layers)
    T = found.T_ref_from_src
    colours: dict[int, str] = {}  # the parts of a split object share their partner's colour

    def row_of(match: Match) -> TableRow:
        figures = [f"{match.confidence:.2f}"]
        if T is not None:
            gap = moved(T, src.centres[src.index[match.src_id]]) - ref.centres[ref.index[match.ref_id]]
            figures.append(layers[REF].metres(float(np.linalg.norm(gap))))
        colour = colours.setdefault(match.ref_id, nth_colour(len(colours)))
        return pair_row(layers, match.src_id, match.ref_id, *figures, colour=colour)

    matches = sorted(found.matches, key=lambda match: -match.confidence)
    if T is None:
        note = "No pose backs these matches: take them as hints."
        return listing("Matches", ("Object", "Confidence", *ID_COLUMNS), matches, row_of, note=note)
    note = "Gap: between the two centres once aligned. It is large where an object moved or was seen only in part."
    return listing("Matches", ("Object", "Confidence", "Gap (m)", *ID_COLUMNS), matches, row_of, note=note)


def _unmatched(layers: Sequence[Layer], found: Alignment) -> list[Listing]:
    sides = (
        (SRC, "source", {match.src_id for match in found.matches}),
        (REF, "reference", {match.ref_id for match in found.matches}),
    )
    return [
        object_listing(
            f"Unmatched in {side}",
            f"Centres are in the {side}'s frame.",
            layers,
            position,
            [node for node in layers[position].scene.ids if node not in matched],
            GREY,
        )
        for position, side, matched in sides
    ]


def _guesses(layers: Sequence[Layer], guesses: Sequence[tuple[int, int, float]]) -> Listing:
    return listing(
        "Best guesses",
        ("Object", "Score", *ID_COLUMNS),
        guesses,
        lambda guess: pair_row(layers, guess[0], guess[1], f"{guess[2]:.2f}", colour=GREY),
        note="The highest-scoring partner of each source object. None of these was accepted as a match.",
        paints="nothing",
    )
