"""Whether a rigid pose is the right kind of answer: the fit is allowed to stretch, mirror and bend."""

from dataclasses import dataclass, replace

import numpy as np

from sgalign.aligner.bending import CLEAR_SHARE, bend_deg, is_steady
from sgalign.aligner.candidates import Ranking, Suppression
from sgalign.aligner.level import Level
from sgalign.aligner.search import scored
from sgalign.aligner.stages import Stages
from sgalign.geometry.rigid import make_pose, rmse_m, scale_of, scaling

MIRROR = np.diag([-1.0, 1.0, 1.0, 1.0])
WARPS = (MIRROR, scaling(1.25), scaling(0.8))  # refinement closes the last tenth of a scale
WARP_EFFORT = 0.11  # what is really a mirror image, or of another scale, is found at once
REFLECTIONS = np.array([[-1, 1, 1], [1, -1, 1], [1, 1, -1], [-1, -1, -1]])
UNBEATABLE = 7.0  # log odds from which no search is made for a mirror image or another scale
HOPELESS = -5.0  # and below which not even a part fits, so that no bend is sought
CONTENDING, GAINING = -0.2, 0.1  # the share of the merit that a mirror image, and a stretch, must gain to be scored
MIRROR_LEAD = 1.0  # log odds by which a mirror image must beat the pose, unless it gains that share too
STRETCH_LEAD = 2.0  # likewise a stretch that moves it by the tolerance; every sensor distorts, so less needs more
LEAST_STRETCH, LEAST_MOVE = 0.025, 0.25  # the second in tolerances
SETTLING_STEPS = 6  # refinements that take a scale from clearly off to its true value


@dataclass(frozen=True)
class Deformation:
    """What the maps need beyond a rigid pose."""

    scale: float
    """Metres of the reference per metre of the source."""
    stretched: bool = False
    """Whether the scale is clearly not the pose's, and by enough to matter."""
    mirrored: bool = False
    symmetric: bool = False
    """Whether a mirror image fits about as well as the pose does."""
    bend_deg: float = 0.0
    """How far the ends of the overlap turn against each other, where that matters."""


def deformation(stages: Stages, found: Ranking, plausible: bool) -> Deformation:
    """Of the best candidate. Unless it is `plausible`, only a cause for the refusal is sought.

    Other poses are sought at the first level, since a search at a finer one finds less.
    """
    best, level = found.best, found.best.level
    first = level.first or level
    if level.resolution_m > first.resolution_m:  # a coarser level overlooks too much
        T = stages.refine(first, first.own_poses(best.T_ref_from_src)[None], None, False)[0]
        best, level = replace(best, level=first, T=T, log_odds=scored(stages, first, T[None])[0].log_odds), first
    rigid = stages.merits(level, best.T[None])[0]
    trials = stages.refine(level, stages.refine(level, best.T[None], None, True), None, True)
    scale, odds = scale_of(level.scene_poses(trials[0])), best.log_odds - found.bar
    if plausible:
        trials = np.vstack([trials, stages.refine(level, _reflections(level, best.T, rigid), None, False)])
    for warp in WARPS[: 1 if level.hints.free_scale else None] if odds < UNBEATABLE else ():
        trials = np.vstack([trials, level.own_poses(first.scene_poses(_warped(stages, first, warp)))])

    by_sample = stages.merits(level, trials) - rigid
    gains = by_sample.sum(axis=1) / (rigid.clip(0).sum() + 1e-9)
    stretches = np.cbrt(np.linalg.det(trials) / np.linalg.det(best.T))
    moves = np.array([rmse_m(T, best.T, level.samples) for T in trials]) / stages.tolerance
    mirrors = (stretches < 0) & (gains > CONTENDING)
    stretched = (stretches > 0) & (abs(stretches - 1) > LEAST_STRETCH) & (gains > GAINING) & (moves > LEAST_MOVE)
    tried = mirrors | (stretched & (not level.hints.free_scale))
    # Hints that confine the pose vouch for no mirror image: on a lattice one may overlap more, far outside them.
    unconfined = replace(level, hints=level.hints.unconfined()) if level.hints.confine else level
    leads = np.where(mirrors, MIRROR_LEAD * (gains < GAINING), STRETCH_LEAD / moves.clip(LEAST_MOVE, 1))
    leads[is_steady(by_sample) & (gains > CLEAR_SHARE)] = -STRETCH_LEAD  # the odds of a large overlap level off
    rivals = zip(scored(stages, unconfined, trials[tried]), leads[tried], strict=True)
    winners = [rival for rival, lead in rivals if rival.log_odds > max(best.log_odds + lead, found.bar + 1)]
    if winners:
        T = max(winners, key=lambda winner: winner.log_odds).T[None]
        mirrored = bool(np.linalg.det(T[0]) < 0)
        for _ in range(0 if mirrored else SETTLING_STEPS):
            T = stages.refine(level, T, None, True)
        return Deformation(scale_of(level.scene_poses(T[0])), stretched=not mirrored, mirrored=mirrored)
    bend = bend_deg(stages, first, first.own_poses(level.scene_poses(best.T))) if odds > HOPELESS else 0.0
    return Deformation(scale, symmetric=plausible and bool(mirrors.any()), bend_deg=bend)


def _reflections(level: Level, T: np.ndarray, merits: np.ndarray) -> np.ndarray:
    """A rigid pose fits a mirror image where the overlap is symmetric, and so about its principal planes."""
    weights = merits.clip(0) + 1e-9
    centre = np.average(level.samples, axis=0, weights=weights)
    offsets = level.samples - centre
    axes = np.linalg.eigh(offsets.T * weights @ offsets)[1]
    return np.array([T @ make_pose(M, centre - M @ centre) for M in axes * REFLECTIONS[:, None] @ axes.T])


def _warped(stages: Stages, level: Level, warp: np.ndarray) -> np.ndarray:
    """The best pose of a short search with the source warped."""
    for poses, merits in stages.propose(level, WARP_EFFORT * max(level.effort, 1), warp):
        best = poses[Suppression(level.samples).pick(poses, merits, 1)]
        return stages.refine(level, best, None, warp is not MIRROR) if len(best) else best
    return np.empty((0, 4, 4))
