"""The default aligner: the graph guides a search for the pose, and the pose settles the matches."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from sgalign.aligner.affinity import node_affinity
from sgalign.aligner.hints import checked_hints
from sgalign.aligner.mirror import MIRRORED, fits_better_mirrored
from sgalign.aligner.nodes import hard_matches, node_beliefs, node_scores
from sgalign.aligner.resolution import voxel_m_for
from sgalign.aligner.search import finish, search
from sgalign.aligner.suitability import pair_up
from sgalign.aligner.verdict import decide
from sgalign.geometry.rigid import rmse_m
from sgalign.result import Alignment, Hypothesis
from sgalign.scene import Scene
from sgalign.settings import Settings

POLISH_VOXELS = 6  # how far a pose from elsewhere may be moved and still count as that pose


def align_geometric(
    src: Scene, ref: Scene, settings: Settings, initial: ArrayLike | None = None, up: ArrayLike | None = None
) -> Alignment:
    hints = checked_hints(initial, up)
    affinity = node_affinity(src, ref, settings)
    pairing = pair_up(src, ref, affinity, settings)
    if isinstance(pairing, str):
        return Alignment(src.ids, ref.ids, node_scores(affinity), reason=pairing)

    candidates = search(pairing, hints, settings.effort)
    verdict = decide(candidates, settings.min_confidence)
    doubtful = verdict.reason is None and candidates[0].log_odds < pairing.decisive
    if doubtful and fits_better_mirrored(src, ref, affinity, candidates[0], settings):
        return Alignment(src.ids, ref.ids, node_scores(affinity), reason=MIRRORED)

    poses = [candidate.T for candidate in candidates]
    T, information = None, None
    if verdict.reason is None:
        T, information = finish(pairing, poses[0])
        poses[0] = T

    beliefs = node_beliefs(pairing, poses, verdict.chances)
    same_place = T is not None or beliefs.placed > settings.min_confidence
    matches = hard_matches(src, ref, beliefs) if same_place else ()
    scores = node_scores(affinity, beliefs)
    reason = verdict.reason and hints.caveat() + verdict.reason
    found = Alignment(src.ids, ref.ids, scores, matches, T, information, verdict.confidence, reason)
    hypotheses = tuple(map(Hypothesis, poses, verdict.chances.tolist()))
    return replace(found, hypotheses=hypotheses, resolution_m=getattr(pairing, "noise_m", pairing.unit_m))


def judge(src: Scene, ref: Scene, T_ref_from_src: np.ndarray, settings: Settings) -> Alignment:
    """The verdict on a pose found elsewhere. It must beat its rivals; it is polished, and never replaced by one."""
    found = align_geometric(src, ref, settings, initial=T_ref_from_src)
    if found.T_ref_from_src is None:
        return found
    places = src.centres if src.ids else src.points
    if rmse_m(found.T_ref_from_src, T_ref_from_src, places) < POLISH_VOXELS * voxel_m_for((src, ref), settings):
        return found
    reason = "the method's pose is not the one that fits best; the method `geometric` finds that"
    return replace(found, T_ref_from_src=None, information=None, confidence=1 - found.confidence, reason=reason)
