"""Two well-known registration pipelines that use points alone, from the `baselines` extra."""

from dataclasses import replace
from typing import Any

import numpy as np

from sgalign.aligner.resolution import voxel_m_for
from sgalign.errors import require
from sgalign.geometry.rigid import make_pose, moved
from sgalign.methods.controls import nearest_centroids
from sgalign.result import Alignment, Hypothesis
from sgalign.scene import Scene
from sgalign.settings import Settings

MIN_POINTS = 10  # fewer crash the libraries
# The inliers that give a confidence of 0.5: about the fewest that let in under 1% of unrelated rooms.
KISS_INLIERS, OPEN3D_INLIERS = 12, 22
# Open3D's global registration tutorial gives these, with the distances in voxels.
NORMAL_RADIUS, NORMAL_NEIGHBOURS = 2, 30
FEATURE_RADIUS, FEATURE_NEIGHBOURS = 5, 100
INLIER_DISTANCE = 1.5
EDGE_SIMILARITY = 0.9
RANSAC_ITERATIONS, RANSAC_CONFIDENCE = 100_000, 0.999


def open3d(src: Scene, ref: Scene, settings: Settings) -> Alignment:
    """FPFH features, RANSAC, then point-to-plane ICP. Its inliers are the feature matches that the pose joins."""
    o3d = require("open3d", "baselines")
    if not _both_are_clouds(src, ref):
        return _refusal(src, ref, "Open3D needs points on both sides")
    voxel_m = voxel_m_for((src, ref), settings)
    steps = o3d.pipelines.registration
    o3d.utility.set_verbosity_level(o3d.utility.VerbosityLevel.Error)
    o3d.utility.random.seed(0)
    (src_cloud, src_features), (ref_cloud, ref_features) = (_with_fpfh(o3d, scene, voxel_m) for scene in (src, ref))
    matches = steps.correspondences_from_features(src_features, ref_features, mutual_filter=True)
    coarse = steps.registration_ransac_based_on_correspondence(
        src_cloud,
        ref_cloud,
        matches,
        max_correspondence_distance=INLIER_DISTANCE * voxel_m,
        checkers=[
            steps.CorrespondenceCheckerBasedOnEdgeLength(EDGE_SIMILARITY),
            steps.CorrespondenceCheckerBasedOnDistance(INLIER_DISTANCE * voxel_m),
        ],
        criteria=steps.RANSACConvergenceCriteria(RANSAC_ITERATIONS, RANSAC_CONFIDENCE),
    )
    point_to_plane = steps.TransformationEstimationPointToPlane()
    fine = steps.registration_icp(src_cloud, ref_cloud, voxel_m, coarse.transformation, point_to_plane)
    ours, theirs = np.asarray(matches).T
    gaps = moved(fine.transformation, np.asarray(src_cloud.points)[ours]) - np.asarray(ref_cloud.points)[theirs]
    inliers = int((np.linalg.norm(gaps, axis=1) < INLIER_DISTANCE * voxel_m).sum())
    return _decided(src, ref, fine.transformation, inliers, OPEN3D_INLIERS, settings)


def kiss(src: Scene, ref: Scene, settings: Settings) -> Alignment:
    """KISS-Matcher, then GICP."""
    kiss_matcher, small_gicp = require("kiss_matcher", "baselines"), require("small_gicp", "baselines")
    if not _both_are_clouds(src, ref):
        return _refusal(src, ref, "KISS-Matcher needs points on both sides")
    voxel_m = voxel_m_for((src, ref), settings)
    src_points, ref_points = _centred(src), _centred(ref)
    matcher = kiss_matcher.KISSMatcher(kiss_matcher.KISSMatcherConfig(voxel_m))
    coarse = matcher.estimate(src_points.astype(np.float32), ref_points.astype(np.float32))
    if not coarse.valid:
        return _refusal(src, ref, "KISS-Matcher found no pose")
    fine = small_gicp.align(
        ref_points,
        src_points,
        make_pose(coarse.rotation, coarse.translation),
        downsampling_resolution=voxel_m,
        max_correspondence_distance=voxel_m,
    )
    return _decided(src, ref, fine.T_target_source, matcher.get_num_final_inliers(), KISS_INLIERS, settings)


def _with_fpfh(o3d: Any, scene: Scene, voxel_m: float) -> tuple[Any, Any]:
    around = o3d.geometry.KDTreeSearchParamHybrid
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(_centred(scene))).voxel_down_sample(voxel_m)
    cloud.estimate_normals(around(NORMAL_RADIUS * voxel_m, NORMAL_NEIGHBOURS))
    cloud.orient_normals_towards_camera_location(np.zeros(3))
    search = around(FEATURE_RADIUS * voxel_m, FEATURE_NEIGHBOURS)
    return cloud, o3d.pipelines.registration.compute_fpfh_feature(cloud, search)


def _both_are_clouds(src: Scene, ref: Scene) -> bool:
    return min(len(src.points), len(ref.points)) >= MIN_POINTS


def _centred(scene: Scene) -> np.ndarray:
    """The libraries work in single precision, which map coordinates would overwhelm."""
    return scene.points - _origin(scene)


def _origin(scene: Scene) -> np.ndarray:
    """Both turn their normals towards the origin, so it is put where the sensor stood, or else in the middle."""
    return (scene.points if scene.viewpoints is None else scene.viewpoints).mean(axis=0)


def _decided(src: Scene, ref: Scene, T_centred: np.ndarray, inliers: int, bar: int, settings: Settings) -> Alignment:
    """The confidence is a score that rises with the inliers, and no probability. A refusal keeps the ranking."""
    T = make_pose(None, _origin(ref)) @ T_centred @ make_pose(None, -_origin(src))
    confidence = float(inliers / (inliers + bar))
    found = replace(nearest_centroids(src, ref, T), confidence=confidence, hypotheses=(Hypothesis(T, confidence),))
    if confidence >= settings.min_confidence:
        return found
    return replace(found, T_ref_from_src=None, reason=f"the best pose has only {inliers} inliers")


def _refusal(src: Scene, ref: Scene, reason: str) -> Alignment:
    return Alignment(src.ids, ref.ids, np.zeros((len(src.ids), len(ref.ids))), reason=reason)
