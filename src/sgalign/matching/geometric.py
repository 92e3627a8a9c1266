"""The default aligner: the graph guides a search for the pose, and the pose settles the matches."""

import numpy as np
from numpy.typing import ArrayLike

from sgalign.matching.affinity import node_affinity
from sgalign.matching.candidates import Hints
from sgalign.matching.hints import checked_hints
from sgalign.matching.nodes import hard_matches, node_beliefs, node_scores
from sgalign.matching.pairing import Fit, Pairing
from sgalign.matching.suitability import pair_up
from sgalign.matching.verdict import Verdict, decide
from sgalign.result import Alignment
from sgalign.scene import Scene
from sgalign.settings import Settings


def align_geometric(
    src: Scene, ref: Scene, settings: Settings, initial: ArrayLike | None = None, up: ArrayLike | None = None
) -> Alignment:
    hints = checked_hints(initial, up)
    affinity = node_affinity(src, ref, settings)
    pairing = pair_up(src, ref, affinity, settings)
    if isinstance(pairing, str):
        return Alignment(src.ids, ref.ids, node_scores(affinity), reason=pairing)

    fit, verdict = find_pose(pairing, hints, settings)
    beliefs = None if fit is None else node_beliefs(pairing, fit.T)
    scores = node_scores(affinity, beliefs, verdict.confidence)
    if fit is None or verdict.reason is not None:
        return Alignment(src.ids, ref.ids, scores, confidence=verdict.confidence, reason=verdict.reason)
    matches = hard_matches(src, ref, beliefs, verdict.confidence)
    return Alignment(src.ids, ref.ids, scores, matches, fit.T, fit.information, verdict.confidence)


def find_pose(pairing: Pairing, hints: Hints, settings: Settings) -> tuple[Fit | None, Verdict]:
    """The best pose, trusted or not. The smaller scene is always sought in the larger, so swapping changes nothing."""
    if pairing.src_is_larger():
        fit, verdict = find_pose(pairing.swapped(), hints.swapped(), settings)
        return fit and fit.inverted(), verdict
    candidates = pairing.search(pairing.own_hints(hints), settings.effort)
    return pairing.fit(candidates[0]) if candidates else None, decide(candidates, settings.min_confidence)


def judge(src: Scene, ref: Scene, T_ref_from_src: np.ndarray, settings: Settings) -> Alignment:
    """The verdict on a pose found elsewhere: polished if it holds, and never replaced by another."""
    affinity = node_affinity(src, ref, settings)
    pairing = pair_up(src, ref, affinity, settings)
    if isinstance(pairing, str):
        return Alignment(src.ids, ref.ids, node_scores(affinity), reason=pairing)
    (candidate,) = pairing.examine(pairing.polish(pairing.own_pose(T_ref_from_src)[None]))
    verdict = decide([candidate], settings.min_confidence)
    fit = pairing.fit(candidate)
    beliefs = node_beliefs(pairing, fit.T)
    scores = node_scores(affinity, beliefs, verdict.confidence)
    if verdict.reason is not None:
        return Alignment(src.ids, ref.ids, scores, confidence=verdict.confidence, reason=verdict.reason)
    matches = hard_matches(src, ref, beliefs, verdict.confidence)
    return Alignment(src.ids, ref.ids, scores, matches, fit.T, fit.information, verdict.confidence)
