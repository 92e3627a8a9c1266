"""The page for one pair of a benchmark: what a method answered, beside the truth."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sgalign.benchmark.storing.dataset import Sample
from sgalign.benchmark.storing.rows import Row
from sgalign.report.alignment import ID_COLUMNS, best_guesses
from sgalign.report.colours import BLUE, GREEN, GREY, ORANGE, RED
from sgalign.report.comparison import outcome
from sgalign.report.layers import Layer, make_layers
from sgalign.report.pair import REF, SRC, aligned, before_views, difference, pair_row, pose_facts
from sgalign.report.tables import Listing, TableRow, listing
from sgalign.report.viewer import PaneView, viewer_page
from sgalign.result import Alignment


def answer_page(sample: Sample, found: Alignment, row: Row, method: str, max_points: int, synthetic: bool) -> str:
    """`sample` must have a truth. Both panes hold the reference in the same place, so that only the source differs."""
    layers = make_layers([sample.src, sample.ref], ["source", "reference"], [ORANGE, BLUE], max_points)
    T, T_true = found.T_ref_from_src, sample.T_ref_from_src
    truth = aligned(layers, T_true)
    assert sample.truth is not None and T_true is not None and truth is not None
    matches = _judged(layers, found, sample.truth.partners)
    views = []
    if T is not None:
        caption = f"The method's pose: {difference(T, T_true, layers)} from the truth"
        views.append(PaneView("Answer", "Overlaid", caption, {SRC: truth[REF] @ T, REF: truth[REF]}))
    elif found.hypotheses:
        withheld = found.hypotheses[0].T_ref_from_src
        caption = f"The pose that the method withheld: {difference(withheld, T_true, layers)} from the truth"
        placements = {SRC: truth[REF] @ withheld, REF: truth[REF]}
        views.append(PaneView("Answer", "Overlaid", caption, placements, accepted=False))
    beside, _ = before_views(layers, truth, matches, "Answer", colours_objects=bool(matches.rows))
    views += [
        replace(beside, name="Matches", caption="Set apart; right matches are green, and wrong ones red"),
        PaneView("Truth", "Overlaid", "The source moved by the true pose", truth),
    ]
    anchors = listing(
        "True matches",
        ("Object", *ID_COLUMNS),
        sample.anchors,
        lambda anchor: pair_row(layers, *anchor, colour=GREY),
        note="The anchors, whose ranking is scored.",
        paints="nothing",
    )
    values = {"row": row, "method": method, "outcome": outcome(row), "found": found, "pose": pose_facts(T, layers)}
    return viewer_page("answer.html", layers, views, [matches, anchors], (), synthetic=synthetic, **values)


def _judged(layers: Sequence[Layer], found: Alignment, partners: Mapping[int, Sequence[int]]) -> Listing:
    """The method's matches, or else its first choices for the objects that have a partner; the wrong ones first."""

    def is_right(claim: tuple[int, int, float]) -> bool:
        return claim[1] in partners.get(claim[0], ())

    def row_of(claim: tuple[int, int, float]) -> TableRow:
        verdict, colour = ("right", GREEN) if is_right(claim) else ("wrong", RED)
        return pair_row(layers, claim[0], claim[1], verdict, f"{claim[2]:.2f}", colour=colour)

    claims = [(match.src_id, match.ref_id, match.confidence) for match in found.matches]
    claims = claims or [guess for guess in best_guesses(found) if guess[0] in partners]
    title, figure = ("Matches", "Confidence") if found.matches else ("Best guesses", "Score")
    columns = ("Object", "Is", figure, *ID_COLUMNS)
    return listing(title, columns, sorted(claims, key=is_right), row_of, text_columns=(0, 1))
