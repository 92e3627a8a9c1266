"""The paper's registration, for methods that only rank nodes: points are matched inside matched objects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sgalign.aligner.clouds.prepared import cloud_of
from sgalign.aligner.pipeline import judge
from sgalign.aligner.resolution import centre_noise_m_for, voxel_m_for
from sgalign.geometry.consensus import consensus_pose, thinned
from sgalign.geometry.descriptors import similarities, spin_images
from sgalign.geometry.rigid import inverse, moved
from sgalign.methods.plugins import Extractor, checked_correspondences
from sgalign.result import Alignment, Hypothesis
from sgalign.scene import Scene
from sgalign.settings import Settings

RADIUS_VOXELS = 6  # of a descriptor: about half a metre, which reaches past a chair to what stands around it
POINTS_PER_OBJECT = 400  # a floor has more, but they all look alike
PAIRS_PER_MATCH = 24  # so that floor and walls do not outvote the furniture
CENTRE_TOLERANCE = 2  # in units of Settings.centre_noise_m
NO_CONSENSUS = "no three correspondences inside the best-matched objects agree on a pose"


@dataclass(frozen=True)
class _Patches:
    """Points on one object, each with its descriptor."""

    points: np.ndarray
    images: np.ndarray


def register(
    found: Alignment, src: Scene, ref: Scene, settings: Settings, extractor: Extractor | None = None
) -> Alignment:
    """Add a pose to a ranking, if the default aligner's verdict accepts it. The method's own matches stay."""
    fitted = pose_from_ranking(found, src, ref, settings, extractor)
    if fitted.T_ref_from_src is None:
        return fitted
    judged = judge(src, ref, fitted.T_ref_from_src, settings)
    unjudged = Hypothesis(fitted.T_ref_from_src, judged.confidence)
    return replace(
        fitted,
        T_ref_from_src=judged.T_ref_from_src,
        information=judged.information,
        confidence=judged.confidence,
        reason=judged.reason,
        hypotheses=judged.hypotheses if judged.T_ref_from_src is not None else (unjudged,),
    )


def pose_from_ranking(
    found: Alignment, src: Scene, ref: Scene, settings: Settings, extractor: Extractor | None = None
) -> Alignment:
    """The robust fit to the correspondences inside the top K matches, neither polished nor checked.

    Its confidence is a score that rises with the inliers, and no probability.
    """
    if src.has_points and ref.has_points:
        tolerance_m = voxel_m_for((src, ref), settings)
        extractor = extractor or partial(point_correspondences, voxel_m=tolerance_m)
    else:
        tolerance_m = CENTRE_TOLERANCE * centre_noise_m_for((src, ref), settings)
        extractor = extractor or centre_correspondences
    pairs = checked_correspondences(extractor(src, ref, top_matches(found, settings.top_k)))
    T = consensus_pose(pairs[:, 0], pairs[:, 1], tolerance_m)
    fitted = replace(found, T_ref_from_src=T, information=None, correspondences=pairs, hypotheses=())
    if T is None:
        return replace(fitted, confidence=0.0, reason=NO_CONSENSUS)
    inliers = int(np.count_nonzero(np.linalg.norm(moved(T, pairs[:, 0]) - pairs[:, 1], axis=1) < tolerance_m))
    return replace(fitted, confidence=inliers / (inliers + PAIRS_PER_MATCH), reason=None)


def top_matches(found: Alignment, k: int) -> list[tuple[int, int]]:
    """(source id, reference id) for each source node's best k, of those that it ranks at all."""
    best = np.argsort(-found.scores, axis=1, kind="stable")[:, :k]
    return [
        (found.src_ids[row], found.ref_ids[column])
        for row, columns in enumerate(best)
        for column in columns
        if found.scores[row, column] > -np.inf
    ]


def point_correspondences(src: Scene, ref: Scene, matches: Sequence[tuple[int, int]], voxel_m: float) -> np.ndarray:
    """The default Extractor for clouds: in each matched pair of objects, the points that resemble each other most."""
    if not matches:
        return np.empty((0, 2, 3))
    ours, theirs = (scene.derived((_Patches, voxel_m), partial(_patches, scene, voxel_m)) for scene in (src, ref))
    found = [_resembling(ours[a], theirs[b]) for a, b in matches if a in ours and b in theirs]
    return np.concatenate([np.empty((0, 2, 3)), *found])


def centre_correspondences(src: Scene, ref: Scene, matches: Sequence[tuple[int, int]]) -> np.ndarray:
    """The default Extractor where a side has no points."""
    return np.array([(src.centres[src.index[a]], ref.centres[ref.index[b]]) for a, b in matches])


def _resembling(ours: _Patches, theirs: _Patches) -> np.ndarray:
    """Mutual nearest descriptors; first those that stand out most from the rest of the other object."""
    unlike = 1 - similarities(ours.images, theirs.images)
    partners = unlike.argmin(axis=1)
    mutual = np.flatnonzero(unlike.argmin(axis=0)[partners] == np.arange(len(partners)))
    ratios = unlike[mutual, partners[mutual]] / np.maximum(unlike[mutual].mean(axis=1), np.finfo(np.float32).eps)
    chosen = mutual[np.argsort(ratios, kind="stable")[:PAIRS_PER_MATCH]]
    return np.stack([ours.points[chosen], theirs.points[partners[chosen]]], axis=1)


def _patches(scene: Scene, voxel_m: float) -> dict[int, _Patches]:
    cloud = cloud_of(scene, voxel_m)
    surface, present = cloud.surface, np.flatnonzero(cloud.areas[: len(scene.ids)])
    if len(present) == 0:
        return {}
    members = [thinned(np.flatnonzero(surface.nodes == node), POINTS_PER_OBJECT) for node in present]
    images = spin_images(surface.points, surface.normals, np.concatenate(members), RADIUS_VOXELS)
    by_object = np.split(images, np.cumsum([len(rows) for rows in members])[:-1])
    points = moved(inverse(cloud.T_voxels_from_scene), surface.points)
    return {
        scene.ids[node]: _Patches(points[rows], own)
        for node, rows, own in zip(present, members, by_object, strict=True)
    }
