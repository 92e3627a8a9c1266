"""From anchors to rough poses: they vote, take a few steps of ICP, and earn a merit. Lengths are in voxels."""

import numpy as np

from sgalign.aligner.clouds.outcomes import sample_merits
from sgalign.aligner.clouds.prepared import Cloud
from sgalign.aligner.stages import Proposals
from sgalign.geometry import icp

PROBES = 256  # surfels on which the better voted poses are tried; all of them first get a part of those
SURVIVING, LEAST_SURVIVING = 0.12, 24
FIRST_SCALES, SECOND_SCALES = np.array([2.0, 1.5]), np.array([1.5, 1.0, 0.7])  # an ICP step each
POLISH_SCALES = np.array([2.0, 1.5, 1.0, 1.0, 0.7, 0.5, 0.5])
NEUTRAL = 0.5  # the weight of a vote whose labels are unknown; alike doubles it and unlike halves it


def tried(
    src: Cloud, probes: np.ndarray, ref: Cloud, weights: np.ndarray, poses: np.ndarray, damping: np.ndarray = icp.RIGID
) -> Proposals:
    poses = icp.refine(src.surface, probes[::4], ref.surface, poses, FIRST_SCALES, damping)
    merits = sample_merits(src, probes[::2], ref, weights, poses).sum(axis=1)
    poses = poses[np.argsort(-merits, kind="stable")[: max(round(SURVIVING * len(poses)), LEAST_SURVIVING)]]
    poses = icp.refine(src.surface, probes, ref.surface, poses, SECOND_SCALES, damping)
    return poses, sample_merits(src, probes, ref, weights, poses).sum(axis=1)
