"""How well clouds are put together. Transforms are 4x4, from the source's frame to the reference's."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from sgalign.benchmark.metrics.nodes import Detection
from sgalign.geometry.rigid import angle_deg, inverse, moved, rmse_m

# The paper's thresholds.
REGISTERED_RMSE_M = 0.2
INLIER_M = 0.1
MIN_INLIER_RATIO = 0.05
MOSAIC_NEAR_M = 0.05

LEAF_POINTS = 48


@dataclass(frozen=True)
class MosaicQuality(Detection):
    accuracy_m: float
    """The mean distance from the built cloud to the true one."""
    completeness_m: float
    """The mean distance from the true cloud to the built one."""


def surface_tree(points: np.ndarray) -> KDTree:
    """With these settings, the far queries that a wrong pose makes are four times quicker than with scipy's own."""
    return KDTree(points, LEAF_POINTS, compact_nodes=False, balanced_tree=False)


def rotation_error_deg(T_estimated: np.ndarray, T_true: np.ndarray) -> float:
    return angle_deg(T_estimated[:3, :3].T @ T_true[:3, :3])


def translation_error_m(T_estimated: np.ndarray, T_true: np.ndarray) -> float:
    """This depends on where the source's origin lies. A run first centres the source on its mean."""
    return float(np.linalg.norm(T_estimated[:3, 3] - T_true[:3, 3]))


def chamfer_squared_m2(T_estimated: np.ndarray, T_true: np.ndarray, shared_src_points: np.ndarray) -> float:
    """CD: the mean squared distance between corresponding points after registration."""
    return rmse_m(T_estimated, T_true, shared_src_points) ** 2


def chamfer_official_m(
    T_estimated: np.ndarray, T_true: np.ndarray, src: np.ndarray, ref: np.ndarray, whole_scan: np.ndarray | KDTree
) -> float:
    """The official code's CD. `whole_scan` is in the reference's frame; a KDTree of it can be reused."""
    scan = whole_scan if isinstance(whole_scan, KDTree) else surface_tree(whole_scan)
    src_to_scan = scan.query(moved(T_estimated, src))[0]
    ref_to_moved_scan = scan.query(moved(T_true @ inverse(T_estimated), ref))[0]  # moving the points back is quicker
    return float(src_to_scan.mean() + ref_to_moved_scan.mean())


def redwood_rmse_m(T_estimated: np.ndarray, T_true: np.ndarray, information: np.ndarray) -> float:
    """3DMatch's estimate of the RMSE, from the pair's 6x6 matrix in `gt.info` (Choi et al., 2015)."""
    from scipy.spatial.transform import Rotation

    residual = np.linalg.solve(T_true, T_estimated)
    error = np.append(residual[:3, 3], Rotation.from_matrix(residual[:3, :3]).as_quat(canonical=True)[:3])
    return float(np.sqrt(max(error @ information @ error / information[0, 0], 0)))


def registration_recall(rmses_m: Iterable[float | None], tolerance_m: float = REGISTERED_RMSE_M) -> float:
    """RR, in percent. None stands for a pair without a pose, which is a failure."""
    return _percent([rmse is not None and rmse < tolerance_m for rmse in rmses_m])


def inlier_ratio(T_true: np.ndarray, src_points: np.ndarray, ref_points: np.ndarray) -> float:
    """The share of putative correspondences, row by row, that the true pose brings together."""
    if len(src_points) == 0:
        return 0.0
    return float((np.linalg.norm(moved(T_true, src_points) - ref_points, axis=1) < INLIER_M).mean())


def feature_match_recall(inlier_ratios: Iterable[float | None]) -> float:
    """FMR, in percent. None stands for a pair without correspondences, which is a failure."""
    return _percent([ratio is not None and ratio >= MIN_INLIER_RATIO for ratio in inlier_ratios])


def mosaic_quality(built: np.ndarray, true: np.ndarray) -> MosaicQuality:
    """Two clouds in one frame."""
    built_to_true, true_to_built = surface_tree(true).query(built)[0], surface_tree(built).query(true)[0]
    return MosaicQuality(
        precision=float((built_to_true < MOSAIC_NEAR_M).mean()),
        recall=float((true_to_built < MOSAIC_NEAR_M).mean()),
        accuracy_m=float(built_to_true.mean()),
        completeness_m=float(true_to_built.mean()),
    )


def _percent(successes: list[bool]) -> float:
    return 100 * sum(successes) / len(successes) if successes else 0.0
