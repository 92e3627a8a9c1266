"""Voxel sizes from the data. They lie on a ladder, so that a scene's preparation serves many pairs."""

import math
from collections.abc import Sequence
from statistics import median_high, median_low

import numpy as np

from sgalign.aligner.clouds.prepared import body_of, frame_of
from sgalign.geometry.voxels import count_voxels, fits_in_memory
from sgalign.scene import Scene
from sgalign.settings import Settings

RUNG_0_M, RUNGS_PER_OCTAVE = 0.08, 3
MOST_SURFELS = 2600  # of the smaller cloud: enough to show its shape, and few enough to search in milliseconds
MAX_COMPROMISE = 3  # rungs by which a small cloud gives way to a large one, which shows it less finely
STEADY_POINTS = 3.0  # per voxel, for steady normals; that is worth up to half of the surfels
SEARCH_POINTS = 1.5  # per voxel, below which a cloud is dust at that size
MAX_STEPS = 24  # along the ladder from any start: a cloud of copies of a few points never fills more voxels


def voxel_m_for(scenes: Sequence[Scene], settings: Settings) -> float:
    """The voxel size that suits the clouds, above all the smaller and the sparser, unless the caller has set one."""
    clouds = [scene for scene in scenes if scene.has_points]
    if settings.voxel_m is not None or not clouds:
        return settings.voxel_m or RUNG_0_M
    rungs = [natural_rung(scene) for scene in clouds]
    rung = median_low(rungs) + min((median_high(rungs) - median_low(rungs) + 1) // 2, MAX_COMPROMISE)
    return voxel_at(median_high(supported_rung(scene, rung) for scene in clouds))


def voxel_at(rung: float) -> float:
    return RUNG_0_M * 2 ** (rung / RUNGS_PER_OCTAVE)


def rung_of(voxel_m: float) -> int:
    return round(RUNGS_PER_OCTAVE * math.log2(voxel_m / RUNG_0_M))


def natural_voxel_m(scene: Scene) -> float:
    """The size that the scene would get beside a copy of itself."""
    return voxel_at(natural_rung(scene))


def natural_rung(scene: Scene) -> int:
    def find() -> int:
        frame = frame_of(scene)
        _, width, length = np.sort(frame.high - frame.low) + 1e-9
        rung = rung_of(math.sqrt(length * max(width, length / 20) / MOST_SURFELS))
        most = min(
            np.clip(len(scene.points) / STEADY_POINTS, MOST_SURFELS / 2, MOST_SURFELS),
            len(scene.points) / SEARCH_POINTS,
        )
        rung += round(RUNGS_PER_OCTAVE * math.log2(surfel_count(scene, voxel_at(rung)) / most) / 2)  # as for a surface
        if surfel_count(scene, voxel_at(rung)) > most:
            return next(
                (r for r in range(rung + 1, rung + MAX_STEPS) if surfel_count(scene, voxel_at(r)) <= most), rung
            )
        return next((r for r in range(rung, rung - MAX_STEPS, -1) if surfel_count(scene, voxel_at(r - 1)) > most), rung)

    return scene.derived("natural rung", find)


def supported_rung(scene: Scene, rung: int) -> int:
    """That one, or the first above it at which the scene forms surfaces."""
    while rung < natural_rung(scene) and not supports(scene, voxel_at(rung), SEARCH_POINTS):
        rung += 1
    return rung


def supports(scene: Scene, voxel_m: float, points_per_voxel: float) -> bool:
    return fits(scene, voxel_m) and len(scene.points) >= points_per_voxel * surfel_count(scene, voxel_m)


def fits(scene: Scene, voxel_m: float) -> bool:
    return scene.derived(("fits", voxel_m), lambda: fits_in_memory(body_of(scene), frame_of(scene), voxel_m))


def surfel_count(scene: Scene, voxel_m: float) -> float:
    return scene.derived(("count", voxel_m), lambda: count_voxels(body_of(scene), frame_of(scene), voxel_m))
