"""The default aligner: the graph guides a search for the pose, and the pose settles the matches."""

from dataclasses import dataclass, replace

import numpy as np

from sgalign.aligner.affinity import Affinity, node_affinity
from sgalign.aligner.candidates import Candidate
from sgalign.aligner.clouds.stages import CLOUDS
from sgalign.aligner.decide import NOTHING_FOUND, WORTH_NAMING, Verdict, contradicted_prior, decide, other_scale
from sgalign.aligner.hints import NO_HINTS, Hints
from sgalign.aligner.level import MAX_SIGMAS, Level
from sgalign.aligner.nodes import hard_matches, node_beliefs, node_scores
from sgalign.aligner.objects.stages import OBJECTS
from sgalign.aligner.rigidity import deformation
from sgalign.aligner.search import chances, search
from sgalign.aligner.stages import Stages
from sgalign.geometry.rigid import adjoint, inverse, make_pose, rmse_m, scale_of
from sgalign.result import Alignment, Hypothesis
from sgalign.scene import Scene
from sgalign.settings import Settings

OTHER_GRAIN = 2.2  # maps of one sensor and scale seldom differ by more in grain; metres and feet do
UNITS_EFFORT = 0.3
POLISH = 6.0  # in units of the resolution: how far a pose from elsewhere may be moved and still count as that pose


@dataclass(frozen=True, eq=False)
class Weighed:
    """The candidates run from the smaller scene to the larger, so that swapping the two only inverts the answer."""

    candidates: list[Candidate]
    swapped: bool
    verdict: Verdict

    def placement(self, level: Level, T: np.ndarray) -> tuple[Level, np.ndarray]:
        """A level and a pose, in the caller's direction."""
        return (level.swapped(), inverse(T)) if self.swapped else (level, T)

    @property
    def poses(self) -> list[np.ndarray]:
        return [inverse(c.T_ref_from_src) if self.swapped else c.T_ref_from_src for c in self.candidates]


def align_geometric(
    src: Scene, ref: Scene, settings: Settings, hints: Hints = NO_HINTS, stages: Stages | None = None
) -> Alignment:
    affinity = node_affinity(src, ref, settings, hints.matches)
    stages = stages or stages_for(src, ref, hints, settings)
    weighed = weigh(stages, src, ref, affinity, hints, settings)
    if weighed.verdict.reason is not None:
        weighed = _second_look(stages, src, ref, affinity, hints, settings, weighed)
    verdict, poses = weighed.verdict, weighed.poses
    if not poses:
        return Alignment(
            src.ids, ref.ids, node_scores(affinity), hard_matches(src, ref, None, hints.matches), reason=verdict.reason
        )

    placements = [weighed.placement(candidate.level, candidate.T) for candidate in weighed.candidates]
    information = None
    if verdict.reason is None:
        poses[0], information = _finish(stages, src, ref, weighed, settings)
        placements[0] = placements[0][0], placements[0][0].own_poses(poses[0])
    beliefs = node_beliefs(stages, placements, verdict.chances)
    same_place = verdict.reason is None or beliefs.placed > settings.min_confidence
    return Alignment(
        src.ids,
        ref.ids,
        node_scores(affinity, beliefs),
        hard_matches(src, ref, beliefs if same_place else None, hints.matches),
        T_ref_from_src=poses[0] if verdict.reason is None else None,
        information=information,
        confidence=float(verdict.chances[0]),
        reason=verdict.reason
        and ("" if hints.up is None else "unless the given up direction is wrong, ") + verdict.reason,
        hypotheses=tuple(map(Hypothesis, poses, verdict.chances.tolist())),
        scale=scale_of(poses[0]) if hints.free_scale else verdict.scale,
        resolution_m=placements[0][0].resolution_m,
    )


def stages_for(src: Scene, ref: Scene, hints: Hints, settings: Settings) -> Stages:
    """Two clouds are compared on their points; but a few points on each object still give its centre."""
    if not (src.has_points and ref.has_points):
        return OBJECTS
    too_sparse = CLOUDS.obstacle(src, ref, hints, settings) and not OBJECTS.obstacle(src, ref, hints, settings)
    return OBJECTS if too_sparse else CLOUDS


def weigh(stages: Stages, src: Scene, ref: Scene, affinity: Affinity, hints: Hints, settings: Settings) -> Weighed:
    """Prepare, propose, measure, score and decide."""
    if obstacle := stages.obstacle(src, ref, hints, settings):
        return Weighed([], False, Verdict(np.empty(0), obstacle))
    swapped = stages.src_is_larger(src, ref, hints, settings)
    inputs = (ref, src, affinity.swapped(), hints.swapped()) if swapped else (src, ref, affinity, hints)
    after_levels = list(search(stages, *inputs, settings))
    found = after_levels[-1]
    weighed = Weighed(found, swapped, Verdict(np.empty(0), NOTHING_FOUND))
    if not found:
        return weighed
    likely = stages.pose_model.ceiling * chances(found)
    deformed = deformation(
        stages, found, after_levels[0][0].level, plausible=likely.sum() > min(WORTH_NAMING, settings.min_confidence)
    )
    deformed = replace(deformed, scale=1 / deformed.scale) if swapped else deformed
    return replace(
        weighed,
        verdict=decide(
            src, ref, weighed.poses, found[0], likely, deformed, stages.repeats(found[0].level), settings.min_confidence
        ),
    )


def _second_look(
    stages: Stages, src: Scene, ref: Scene, affinity: Affinity, hints: Hints, settings: Settings, refused: Weighed
) -> Weighed:
    """After a refusal: whether the maps fit outside what the hints admit, or in other units."""
    if hints.confine:
        free = weigh(stages, src, ref, affinity, replace(hints, prior=None, matches=()), settings)
        if free.verdict.reason is not None:
            return refused if refused.candidates else free
        if hints.prior is None:  # the known objects have moved
            return free
        level = replace(free.candidates[0].level, hints=hints.swapped() if free.swapped else hints)
        if level.sigmas_off(free.candidates[0].T[None])[0] < MAX_SIGMAS:
            return free
        return replace(free, verdict=replace(free.verdict, reason=contradicted_prior(free.poses[0], hints.prior.T)))
    scale_free = replace(hints, free_scale=True)
    if (
        hints.free_scale
        or refused.verdict.chances.sum() > WORTH_NAMING
        or stages.obstacle(src, ref, scale_free, settings)
    ):
        return refused
    if 1 / OTHER_GRAIN < stages.grain_m(src) / stages.grain_m(ref) < OTHER_GRAIN:
        return refused
    quick = replace(settings, effort=UNITS_EFFORT * settings.effort, voxel_m=None, centre_noise_m=None)
    scale = (free := weigh(stages, src, ref, affinity, scale_free, quick)).verdict.scale
    if free.verdict.reason is not None or scale is None or abs(np.log(scale)) < 0.1:
        return refused
    return replace(refused, verdict=Verdict(np.zeros(len(refused.candidates)), other_scale(scale), scale))


def _finish(
    stages: Stages, src: Scene, ref: Scene, weighed: Weighed, settings: Settings
) -> tuple[np.ndarray, np.ndarray]:
    """The most exact pose near the best one, and its information matrix as `Alignment` defines it."""
    best = weighed.candidates[0]
    level, T, H = stages.finish(*((ref, src) if weighed.swapped else (src, ref)), best.level, best.T, settings)
    H = H[:6, :6] - level.hints.free_scale * np.outer(H[:6, 6], H[6, :6]) / (H[6, 6] + 1e-12)
    pose = level.scene_poses(T)
    twist = adjoint(make_pose(T[:3, :3]) @ level.src_frame @ (inverse(pose) if weighed.swapped else np.eye(4)))
    information = twist.T @ H @ twist
    return inverse(pose) if weighed.swapped else pose, (information + information.T) / 2


def judge(src: Scene, ref: Scene, T_ref_from_src: np.ndarray, settings: Settings) -> Alignment:
    """The verdict on a pose found elsewhere. It must beat its rivals; it is polished, and never replaced by one."""
    found = align_geometric(src, ref, settings, Hints(initial=T_ref_from_src))
    if found.T_ref_from_src is None or found.resolution_m is None:
        return found
    if (
        rmse_m(found.T_ref_from_src, T_ref_from_src, src.centres if src.ids else src.points)
        < POLISH * found.resolution_m
    ):
        return found
    reason = "the method's pose is not the one that fits best; the method `geometric` finds that"
    return replace(found, T_ref_from_src=None, information=None, confidence=1 - found.confidence, reason=reason)
