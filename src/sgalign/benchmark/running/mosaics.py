"""Mosaicking as a benchmark condition: all the sub-scans of a scan, put together with the method under test."""

from dataclasses import replace

import numpy as np

from sgalign.benchmark.metrics import mosaic_quality
from sgalign.benchmark.metrics.poses import REGISTERED_RMSE_M
from sgalign.benchmark.storing.rows import Metric, Tally
from sgalign.geometry.rigid import inverse, moved, rmse_m
from sgalign.methods import Method
from sgalign.result import Alignment
from sgalign.scene import Scene

METRICS = (
    Metric("mosaic.accuracy_m", "Accuracy m", higher_is_better=False),
    Metric("mosaic.completeness_m", "Completeness m", higher_is_better=False),
    Metric("mosaic.precision", "Precision"),
    Metric("mosaic.recall", "Recall"),
    Metric("mosaic.f1", "F1"),
    Metric("mosaic.placed", "Placed %", digits=1),
    Metric("mosaic.misplaced", "Misplaced %", digits=1, higher_is_better=False),
)


def score_mosaic(
    fragments: list[Scene], T_scan_from_fragment: list[np.ndarray], whole_scan: np.ndarray, method: Method
) -> dict[str, Tally]:
    """Score the largest component against the whole scan. Fragments left out of it cost completeness.

    A mosaic's frame is free, so it takes the true pose of whichever fragment makes most others right.
    """
    from sgalign.tasks import mosaic

    def trusting(src: Scene, ref: Scene) -> Alignment:
        """A method that states no confidence is taken at its word."""
        found = method(src, ref)
        return found if found.confidence or found.T_ref_from_src is None else replace(found, confidence=1.0)

    built = mosaic(fragments, trusting, workers=1)
    members = built.components[0]

    def count_right(T_scan_from_built: np.ndarray) -> int:
        errors_m = (
            rmse_m(T_scan_from_built @ built.poses[i], T_scan_from_fragment[i], fragments[i].points) for i in members
        )
        return sum(error_m < REGISTERED_RMSE_M for error_m in errors_m)

    frame = max((T_scan_from_fragment[i] @ inverse(built.poses[i]) for i in members), key=count_right)
    cloud = np.concatenate([moved(frame @ built.poses[i], fragments[i].points) for i in members])
    quality, right = mosaic_quality(cloud, whole_scan), count_right(frame)
    names = ("accuracy_m", "completeness_m", "precision", "recall", "f1")
    return {f"mosaic.{name}": (getattr(quality, name), 1.0) for name in names} | {
        "mosaic.placed": (100 * (right - 1), len(fragments) - 1),
        "mosaic.misplaced": (100 * (len(members) - right), len(fragments) - 1),
    }
