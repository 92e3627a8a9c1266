"""Two well-known registration pipelines that use points alone, from the `baselines` extra."""

from __future__ import annotations

from typing import Any

import numpy as np

from sgalign.errors import require
from sgalign.geometry.rigid import make_pose
from sgalign.methods.controls import nearest_centroids
from sgalign.result import Alignment
from sgalign.scene import Scene

VOXEL_M = 0.1  # the fastest size at which both keep their recall on rooms
MIN_POINTS = 10  # fewer crash the libraries
KISS_MIN_INLIERS = 5  # the bar in KISS-Matcher's own example
# Open3D's global registration tutorial gives these, with the distances in voxels.
NORMAL_RADIUS, NORMAL_NEIGHBOURS = 2, 30
FEATURE_RADIUS, FEATURE_NEIGHBOURS = 5, 100
INLIER_DISTANCE = 1.5
EDGE_SIMILARITY = 0.9
RANSAC_ITERATIONS, RANSAC_CONFIDENCE = 100_000, 0.999


def open3d(src: Scene, ref: Scene) -> Alignment:
    """FPFH features, RANSAC, then point-to-plane ICP. It never refuses a pair of clouds."""
    o3d = require("open3d", "baselines")
    if not _both_are_clouds(src, ref):
        return _refusal(src, ref, "Open3D needs points on both sides")
    steps = o3d.pipelines.registration
    o3d.utility.set_verbosity_level(o3d.utility.VerbosityLevel.Error)
    o3d.utility.random.seed(0)
    (src_cloud, src_features), (ref_cloud, ref_features) = _with_fpfh(o3d, src), _with_fpfh(o3d, ref)
    coarse = steps.registration_ransac_based_on_feature_matching(
        src_cloud,
        ref_cloud,
        src_features,
        ref_features,
        mutual_filter=True,
        max_correspondence_distance=INLIER_DISTANCE * VOXEL_M,
        checkers=[
            steps.CorrespondenceCheckerBasedOnEdgeLength(EDGE_SIMILARITY),
            steps.CorrespondenceCheckerBasedOnDistance(INLIER_DISTANCE * VOXEL_M),
        ],
        criteria=steps.RANSACConvergenceCriteria(RANSAC_ITERATIONS, RANSAC_CONFIDENCE),
    )
    point_to_plane = steps.TransformationEstimationPointToPlane()
    fine = steps.registration_icp(src_cloud, ref_cloud, VOXEL_M, coarse.transformation, point_to_plane)
    return _from_centred_pose(src, ref, fine.transformation)


def kiss(src: Scene, ref: Scene) -> Alignment:
    """KISS-Matcher, then GICP."""
    kiss_matcher, small_gicp = require("kiss_matcher", "baselines"), require("small_gicp", "baselines")
    if not _both_are_clouds(src, ref):
        return _refusal(src, ref, "KISS-Matcher needs points on both sides")
    src_points, ref_points = _centred(src), _centred(ref)
    matcher = kiss_matcher.KISSMatcher(kiss_matcher.KISSMatcherConfig(VOXEL_M))
    coarse = matcher.estimate(src_points.astype(np.float32), ref_points.astype(np.float32))
    if not coarse.valid or matcher.get_num_final_inliers() < KISS_MIN_INLIERS:
        return _refusal(src, ref, f"KISS-Matcher found fewer than {KISS_MIN_INLIERS} inliers")
    fine = small_gicp.align(
        ref_points,
        src_points,
        make_pose(coarse.rotation, coarse.translation),
        downsampling_resolution=VOXEL_M,
        max_correspondence_distance=VOXEL_M,
    )
    return _from_centred_pose(src, ref, fine.T_target_source)


def _with_fpfh(o3d: Any, scene: Scene) -> tuple[Any, Any]:
    around = o3d.geometry.KDTreeSearchParamHybrid
    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(_centred(scene))).voxel_down_sample(VOXEL_M)
    cloud.estimate_normals(around(NORMAL_RADIUS * VOXEL_M, NORMAL_NEIGHBOURS))
    cloud.orient_normals_towards_camera_location(np.zeros(3))  # a room is scanned from inside
    search = around(FEATURE_RADIUS * VOXEL_M, FEATURE_NEIGHBOURS)
    return cloud, o3d.pipelines.registration.compute_fpfh_feature(cloud, search)


def _both_are_clouds(src: Scene, ref: Scene) -> bool:
    return min(len(src.points), len(ref.points)) >= MIN_POINTS


def _centred(scene: Scene) -> np.ndarray:
    """The libraries work in single precision, which map coordinates would overwhelm."""
    return scene.points - scene.points.mean(axis=0)


def _from_centred_pose(src: Scene, ref: Scene, T_centred: np.ndarray) -> Alignment:
    T = make_pose(None, ref.points.mean(axis=0)) @ T_centred @ make_pose(None, -src.points.mean(axis=0))
    return nearest_centroids(src, ref, T)


def _refusal(src: Scene, ref: Scene, reason: str) -> Alignment:
    return Alignment(src.ids, ref.ids, np.zeros((len(src.ids), len(ref.ids))), reason=reason)
