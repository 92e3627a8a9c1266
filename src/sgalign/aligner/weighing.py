"""From two scenes to a verdict, and from an accepted pose to the most exact one."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sgalign.aligner.affinity import Affinity
from sgalign.aligner.candidates import Candidate, Ranking
from sgalign.aligner.decide import NOTHING_FOUND, WORTH_NAMING, Verdict, contradicted_prior, decide, other_scale
from sgalign.aligner.hints import Hints
from sgalign.aligner.level import MAX_SIGMAS, Level
from sgalign.aligner.rigidity import deformation
from sgalign.aligner.search import search
from sgalign.aligner.stages import Stages
from sgalign.geometry.rigid import adjoint, inverse, make_pose, rmse_m
from sgalign.scene import Scene
from sgalign.settings import Settings

OTHER_GRAIN = 2.2  # maps of one sensor and scale seldom differ by more in grain; metres and feet do
OTHER_SCALE = 1.1
UNITS_EFFORT = 0.4
SAME_FIT, LOST = 1.0, 0.1  # a rival fits as well if it loses at most one sample's merit, down to a tenth
ELSEWHERE = 5.0  # tolerances: a nearer rival is only a worse fit of the same samples to the same partners
MODEL_NOISE = 3.0  # log odds that the model may put between two such poses


@dataclass(frozen=True, eq=False)
class Weighed:
    """The candidates run from the smaller scene to the larger, so that swapping the two only inverts the answer."""

    candidates: list[Candidate]
    swapped: bool
    verdict: Verdict = NOTHING_FOUND

    def placement(self, candidate: Candidate) -> tuple[Level, np.ndarray]:
        """Its level and its pose there, in the caller's direction."""
        return (candidate.level.swapped(), inverse(candidate.T)) if self.swapped else (candidate.level, candidate.T)

    @property
    def poses(self) -> list[np.ndarray]:
        return [inverse(c.T_ref_from_src) if self.swapped else c.T_ref_from_src for c in self.candidates]


def rankings(
    stages: Stages, src: Scene, ref: Scene, affinity: Affinity, hints: Hints, settings: Settings
) -> tuple[list[Ranking], bool]:
    """Prepare, propose, measure and score: the outcome of each step of the search, and whether it ran backwards."""
    swapped = stages.src_is_larger(src, ref, hints, settings)
    inputs = (ref, src, affinity.swapped(), hints.swapped()) if swapped else (src, ref, affinity, hints)
    return list(search(stages, *inputs[:2], stages.prepare(*inputs, settings), settings)), swapped


def weigh(stages: Stages, src: Scene, ref: Scene, affinity: Affinity, hints: Hints, settings: Settings) -> Weighed:
    if obstacle := stages.obstacle(src, ref, hints, settings):
        return Weighed([], False, Verdict(np.empty(0), obstacle))
    (*_, found), swapped = rankings(stages, src, ref, affinity, hints, settings)
    weighed = Weighed(found.candidates, swapped)
    if not found:
        return weighed
    likely, repeats = stages.pose_model.ceiling * _evened(stages, found), stages.repeats(found.best.level)
    deformed = deformation(stages, found, plausible=likely.sum() > min(WORTH_NAMING, settings.min_confidence))
    deformed = replace(deformed, scale=1 / deformed.scale) if swapped else deformed
    verdict = decide(src, ref, weighed.poses, found.best, likely, deformed, repeats, settings.min_confidence)
    return replace(weighed, verdict=verdict)


def _evened(stages: Stages, found: Ranking) -> np.ndarray:
    """The chances, with the best one's shared among rivals that fit wherever it does, as in a symmetric place."""
    best, chances = found.best, found.chances.copy()
    close = np.flatnonzero(found.log_odds > best.log_odds - MODEL_NOISE)
    if len(close) > 1 and not best.level.hints.confine:
        poses = best.level.own_poses(np.array([found.candidates[k].T_ref_from_src for k in close]))
        merits = stages.merits(best.level, poses)
        alike = (merits < LOST * merits[0]) @ merits[0].clip(0) <= SAME_FIT
        alike[1:] &= [rmse_m(T, poses[0], best.level.samples) > ELSEWHERE * stages.tolerance for T in poses[1:]]
        tied = close[: alike.nonzero()[0][-1] + 1]  # with any between them, to keep the order
        chances[tied] = chances[tied].mean()
    return chances


def reconsidered(
    refused: Weighed,
    weigh_with: Callable[[Hints, Settings], Weighed],
    hints: Hints,
    settings: Settings,
    grain_ratio: Callable[[], float],
) -> Weighed:
    """After a refusal: whether the maps fit outside what the hints admit, or in other units."""
    if hints.confine:
        return _unconfined(refused, weigh_with(hints.unconfined(), settings), hints)
    if (
        hints.free_scale
        or refused.verdict.chances.sum() > WORTH_NAMING
        or 1 / OTHER_GRAIN < grain_ratio() < OTHER_GRAIN
    ):
        return refused
    quick = replace(settings, effort=UNITS_EFFORT * settings.effort, voxel_m=None, centre_noise_m=None)
    free = weigh_with(replace(hints, free_scale=True), quick).verdict
    if free.reason is not None or free.scale is None or 1 / OTHER_SCALE < free.scale < OTHER_SCALE:
        return refused
    return replace(refused, verdict=Verdict(np.zeros(len(refused.candidates)), other_scale(free.scale), free.scale))


def _unconfined(refused: Weighed, free: Weighed, hints: Hints) -> Weighed:
    """A pose elsewhere shows that a prior is wrong, but only that a known object has moved."""
    if free.verdict.reason is not None:
        return refused if refused.candidates else free
    best = free.candidates[0]
    level = replace(best.level, hints=hints.swapped() if free.swapped else hints)
    if hints.prior is None or level.sigmas_off(best.T[None])[0] < MAX_SIGMAS:
        return free
    return replace(free, verdict=replace(free.verdict, reason=contradicted_prior(free.poses[0], hints.prior.T)))


def finish(stages: Stages, weighed: Weighed, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """The most exact pose near the best one, and its information matrix as `Alignment` defines it."""
    best = weighed.candidates[0]
    level, (T, H) = best.level, stages.finish(best.level, best.T, settings)
    H = H[:6, :6] - level.hints.free_scale * np.outer(H[:6, 6], H[6, :6]) / (H[6, 6] + 1e-12)
    pose = level.scene_poses(T)
    twist = adjoint(make_pose(T[:3, :3]) @ level.src_frame @ (inverse(pose) if weighed.swapped else np.eye(4)))
    information = twist.T @ H @ twist
    return inverse(pose) if weighed.swapped else pose, (information + information.T) / 2
