"""Whether a rigid pose is the right kind of answer: the fit is allowed to stretch, mirror and bend."""

from dataclasses import dataclass, replace

import numpy as np

from sgalign.aligner.candidates import CLEARLY_BETTER, Ranking, Suppression
from sgalign.aligner.level import Level
from sgalign.aligner.search import DECISIVE, scored
from sgalign.aligner.stages import Stages
from sgalign.geometry.rigid import angle_deg, inverse, make_pose, rmse_m, scale_of, scaling
from sgalign.geometry.sampling import farthest_points

MIRROR = np.diag([-1.0, 1.0, 1.0, 1.0])
WARPS = (MIRROR, scaling(1.25), scaling(0.8))  # refinement closes the last tenth of a scale
WARP_EFFORT = 0.11  # what is really a mirror image, or of another scale, is found at once
REFLECTIONS = np.array([[-1, 1, 1], [1, -1, 1], [1, 1, -1], [-1, -1, -1]])
CLEAR_SHARE, CLEAR_SIGMAS = 0.15, 3.0  # a fit is clearly better by this share of the merit and these standard errors
AMPLE_SHARE, AMPLE_BENT_SHARE = 0.25, 2.0  # or by this share alone: a few objects never show so many errors
CLEAR_MOVE = 1.8  # tolerances; a deformation that moves the pose by less needs more than that share
SWEEPING_GAIN = 0.3  # per sample: more than any sensor's own distortion costs
LEAST_MOVE = 0.2  # tolerances; with such a gain, this is enough
LEAST_STRETCH = 0.025
SETTLING_STEPS = 6  # refinements that take a scale from clearly off to its true value
PATCHES, LEAST_PATCH = 6, 8  # into which the source is cut to let it bend, and the samples that each needs
PATCH_OVERLAP = 1.4  # a patch is refined with a margin of its neighbours
FITTING_SHARE = 0.6  # of the best patch's merit per sample: a patch with less has only slid somewhere
LEAST_MISFIT = 0.03  # of the merit: a bent map is contradicted by more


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
    rigid, trials = stages.merits(level, best.T[None])[0], stages.refine(level, best.T[None], None, True)
    scale = scale_of(level.scene_poses(trials[0]))
    if plausible:
        trials = np.vstack([trials, stages.refine(level, _reflections(level, best.T, rigid), None, False)])
    if not found.is_sure(DECISIVE):
        trials = np.vstack(
            [
                trials,
                *(
                    level.own_poses(first.scene_poses(_warped(stages, first, warp)))
                    for warp in WARPS[: 1 if level.hints.free_scale else None]
                ),
            ]
        )

    merits, mirrors = stages.merits(level, trials), np.linalg.det(trials) < 0
    shifts = [np.inf if mirror else rmse_m(T, best.T, level.samples) for T, mirror in zip(trials, mirrors, strict=True)]
    telling = np.array(
        [_clearly_better(each, rigid, shift / stages.tolerance) for each, shift in zip(merits, shifts, strict=True)]
    )
    telling &= mirrors | (np.abs(np.linalg.det(trials) / np.linalg.det(best.T) - 1) > 3 * LEAST_STRETCH) & (
        not level.hints.free_scale
    )
    # Hints that confine the pose vouch for no mirror image: on a lattice one may overlap more, far outside them.
    unconfined = replace(level, hints=level.hints.unconfined()) if level.hints.confine else level
    winner = max(scored(stages, unconfined, trials[telling]), key=lambda candidate: candidate.log_odds, default=None)
    if winner is not None and winner.log_odds - found.bar > np.clip(best.log_odds - found.bar - 1, 1, 4):
        mirrored = bool(np.linalg.det(winner.T) < 0)
        T = winner.T[None]
        for _ in range(0 if mirrored else SETTLING_STEPS):
            T = stages.refine(level, T, None, True)
        return Deformation(scale_of(level.scene_poses(T[0])), stretched=not mirrored, mirrored=mirrored)
    symmetric = plausible and any(not _clearly_better(rigid, each) for each in merits[mirrors])
    return Deformation(
        scale, symmetric=symmetric, bend_deg=_bend_deg(stages, level, best.T, rigid) if plausible else 0.0
    )


def _clearly_better(
    merits: np.ndarray, than: np.ndarray, tolerances_moved: float = np.inf, ample_share: float = AMPLE_SHARE
) -> bool:
    """Every real sensor distorts a little. So the less a deformation moves the pose, the more it must explain."""
    gains, earned = merits - than, than.clip(0).sum()
    if gains.mean() > SWEEPING_GAIN and tolerances_moved > LEAST_MOVE and len(gains) > PATCHES * LEAST_PATCH:
        return True
    beyond_doubt = min(CLEAR_SIGMAS * np.sqrt(gains @ gains), max(ample_share * earned, CLEARLY_BETTER))
    return bool(gains.sum() > max(CLEAR_SHARE * max(1, CLEAR_MOVE / (tolerances_moved + 1e-6)) * earned, beyond_doubt))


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


def _bend_deg(stages: Stages, level: Level, T: np.ndarray, rigid: np.ndarray) -> float:
    """Each patch of the source is refined on its own from its neighbour's pose, outwards from the best fit."""
    samples = level.samples
    if len(samples) < PATCHES * LEAST_PATCH or -rigid.clip(max=0).sum() < LEAST_MISFIT * rigid.clip(0).sum():
        return 0.0
    centres = samples[farthest_points(samples, PATCHES)]
    distances, between = (np.linalg.norm(points[:, None] - centres, axis=2) for points in (samples, centres))
    patches, near = distances.argmin(axis=1), distances <= PATCH_OVERLAP * distances.min(axis=1, keepdims=True)
    first = int(np.bincount(patches, rigid, PATCHES).argmax())
    poses = {first: stages.refine(level, T[None], near[:, first], False)[0]}
    wanted, bent, drifts = FITTING_SHARE * rigid[patches == first].mean(), rigid.copy(), np.zeros(len(samples))
    untried = {(between[patch, first], patch, first) for patch in range(PATCHES) if patch != first}
    while untried:
        _, patch, neighbour = min(untried)
        own, inside = stages.refine(level, poses[neighbour][None], near[:, patch], False), patches == patch
        merits, untried = stages.merits(level, own)[0, inside], {link for link in untried if link[1] != patch}
        if inside.any() and merits.mean() > wanted:
            poses[patch], bent[inside], drifts[inside] = own[0], merits, rmse_m(own[0], T, samples[inside])
            untried |= {(between[other, patch], other, patch) for _, other, _ in untried}
    if not _clearly_better(bent, rigid, np.sqrt(np.mean(drifts**2)) / stages.tolerance, AMPLE_BENT_SHARE):
        return 0.0
    return max(angle_deg(inverse(a) @ b) for a in poses.values() for b in poses.values())
