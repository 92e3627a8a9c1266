"""Whether one map is bent against the other, as by drift: its parts are allowed to move on their own."""

import numpy as np

from sgalign.aligner.level import Level
from sgalign.aligner.stages import Stages
from sgalign.geometry.rigid import angle_deg, inverse, rmse_m
from sgalign.geometry.sampling import farthest_points

PATCHES, LEAST_PATCH = 12, 4  # into which the source is cut, and the samples that each needs
PATCH_OVERLAP = 1.8  # a patch is refined with a margin of its neighbours
FITTING_SHARE = 0.4  # of the first patch's merit per sample: a patch with less has only slid somewhere
LEAST_MISFIT = 0.1  # of the merit: a bent map is contradicted by more
CLEAR_SHARE = 0.3  # of the merit, which a move by the tolerance must gain; every sensor distorts, so less needs more
CLEAR_TURN_DEG = 12.0  # a turn of the parts that counts as such a move, however coarse the level
STEADY, CLEAR_SIGMAS = 0.31, 3.0  # the mean gain over its root mean square, and over its standard error


def is_steady(gains: np.ndarray) -> np.ndarray:
    """Whether the samples, along the last axis, gain all over the overlap and not here and there."""
    return gains.sum(axis=-1) > max(STEADY * np.sqrt(gains.shape[-1]), CLEAR_SIGMAS) * np.linalg.norm(gains, axis=-1)


def bend_deg(stages: Stages, level: Level, T: np.ndarray) -> float:
    """How far the ends of the overlap turn against each other; 0 unless that explains clearly more.

    Each patch starts from its neighbour's pose, outwards from the best fit.
    """
    samples, rigid = level.samples, stages.merits(level, T[None])[0]
    earned = rigid.clip(0).sum()
    if len(samples) < PATCHES * LEAST_PATCH or earned - rigid.sum() < LEAST_MISFIT * earned:
        return 0.0
    centres = samples[farthest_points(samples, PATCHES)]
    distances, between = (np.linalg.norm(points[:, None] - centres, axis=2) for points in (samples, centres))
    patches, near = distances.argmin(axis=1), distances <= PATCH_OVERLAP * distances.min(axis=1, keepdims=True)
    first = int(np.bincount(patches, rigid, PATCHES).argmax())
    poses, bent, drifts = dict[int, np.ndarray](), rigid.copy(), np.zeros(len(samples))
    starts, wanted = {first: (0.0, T)}, -np.inf
    while starts:
        patch = min(starts, key=lambda each: starts[each][0])
        own, inside = stages.refine(level, starts.pop(patch)[1][None], near[:, patch], False), patches == patch
        merits = stages.merits(level, own)[0, inside]
        if inside.any() and merits.mean() > wanted:
            poses[patch], bent[inside], drifts[inside] = own[0], merits, rmse_m(own[0], T, samples[inside])
            wanted = FITTING_SHARE * merits.mean() if patch == first else wanted
            for other in set(range(PATCHES)) - {first} if patch == first else list(starts):
                if between[other, patch] < starts.get(other, (np.inf,))[0]:
                    starts[other] = between[other, patch], own[0]

    if not is_steady(gains := bent - rigid):
        return 0.0
    turns_deg = np.array([angle_deg(inverse(T) @ pose) for pose in poses.values()])
    turn_deg = np.sqrt(np.average(turns_deg**2, weights=np.bincount(patches, gains, PATCHES)[list(poses)].clip(0)))
    moved = max(np.sqrt(np.mean(drifts**2)) / stages.tolerance, turn_deg / CLEAR_TURN_DEG)
    if gains.sum() * min(moved, 1) < CLEAR_SHARE * earned:
        return 0.0
    return max(angle_deg(inverse(a) @ b) for a in poses.values() for b in poses.values())
