"""The default aligner: the graph guides a search for the pose, and the pose settles the matches."""

from dataclasses import replace
from functools import partial

import numpy as np

from sgalign.aligner.affinity import node_affinity
from sgalign.aligner.clouds.stages import CLOUDS
from sgalign.aligner.hints import NO_HINTS, Hints
from sgalign.aligner.nodes import MAX_POSES, hard_matches, node_beliefs, node_scores
from sgalign.aligner.objects.stages import OBJECTS
from sgalign.aligner.stages import Stages
from sgalign.aligner.weighing import finish, reconsidered, weigh
from sgalign.geometry.rigid import rmse_m, scale_of
from sgalign.result import Alignment, Hypothesis
from sgalign.scene import Scene
from sgalign.settings import Settings

POLISH = 6.0  # in units of the resolution: how far a pose from elsewhere may be moved and still count as that pose


def align_geometric(
    src: Scene, ref: Scene, settings: Settings, hints: Hints = NO_HINTS, stages: Stages | None = None
) -> Alignment:
    affinity = node_affinity(src, ref, settings, hints.matches)
    stages = stages or stages_for(src, ref, hints, settings)
    weigh_with = partial(weigh, stages, src, ref, affinity)
    weighed = weigh_with(hints, settings)
    if weighed.verdict.reason is not None:
        weighed = reconsidered(weighed, weigh_with, hints, settings, partial(_grain_ratio, stages, src, ref, settings))
    verdict, poses, accepted = weighed.verdict, weighed.poses, weighed.verdict.reason is None
    caveat = "" if hints.up is None else "unless the given up direction is wrong, "
    if not poses:
        known = hard_matches(src, ref, None, hints.matches)
        return Alignment(src.ids, ref.ids, node_scores(affinity), known, reason=verdict.reason, scale=verdict.scale)

    placements, information = [weighed.placement(candidate) for candidate in weighed.candidates[:MAX_POSES]], None
    level = placements[0][0]
    if accepted:
        poses[0], information = finish(stages, weighed, settings)
        placements[0] = level, level.own_poses(poses[0])
    beliefs = node_beliefs(stages, placements, verdict.chances)
    same_place = accepted or beliefs.placed > settings.min_confidence
    return Alignment(
        src.ids,
        ref.ids,
        node_scores(affinity, beliefs),
        hard_matches(src, ref, beliefs if same_place else None, hints.matches),
        T_ref_from_src=poses[0] if accepted else None,
        information=information,
        confidence=float(verdict.chances[0]),
        reason=verdict.reason and caveat + verdict.reason,
        hypotheses=tuple(map(Hypothesis, poses, verdict.chances.tolist())),
        scale=scale_of(poses[0]) if hints.free_scale else verdict.scale,
        resolution_m=level.resolution_m,
    )


def stages_for(src: Scene, ref: Scene, hints: Hints, settings: Settings) -> Stages:
    """Two clouds are compared on their points; but a few points on each object still give its centre."""
    if not (src.has_points and ref.has_points):
        return OBJECTS
    too_sparse = CLOUDS.obstacle(src, ref, hints, settings) and not OBJECTS.obstacle(src, ref, hints, settings)
    return OBJECTS if too_sparse else CLOUDS


def _grain_ratio(stages: Stages, src: Scene, ref: Scene, settings: Settings) -> float:
    """1 where no scale would make the scenes comparable."""
    if stages.obstacle(src, ref, Hints(free_scale=True), replace(settings, voxel_m=None)):
        return 1.0
    return stages.grain_m(src) / stages.grain_m(ref)


def judge(src: Scene, ref: Scene, T_ref_from_src: np.ndarray, settings: Settings) -> Alignment:
    """The verdict on a pose found elsewhere. It must beat its rivals; it is polished, and never replaced by one."""
    found = align_geometric(src, ref, settings, Hints(initial=T_ref_from_src))
    if found.T_ref_from_src is None or found.resolution_m is None:
        return found
    places = src.centres if src.ids else src.points
    if rmse_m(found.T_ref_from_src, T_ref_from_src, places) < POLISH * found.resolution_m:
        return found
    reason = "the method's pose is not the one that fits best; the method `geometric` finds that"
    return replace(found, T_ref_from_src=None, information=None, confidence=1 - found.confidence, reason=reason)
