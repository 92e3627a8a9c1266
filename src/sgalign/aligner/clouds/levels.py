"""Prepare: two clouds at one voxel size, then at finer ones; and the finish at the finest that the data supports."""

import math
from collections.abc import Iterator

import numpy as np

from sgalign.aligner.affinity import Affinity
from sgalign.aligner.clouds import resolution
from sgalign.aligner.clouds.prepared import MAX_ROOM_AREA, Cloud, cloud_of, surfels_of
from sgalign.aligner.clouds.propose import SAMPLES, CloudLevel
from sgalign.aligner.clouds.repeats import novelty_of, repeats_of
from sgalign.aligner.hints import Hints
from sgalign.aligner.level import Level
from sgalign.geometry.patches import exact_pose
from sgalign.geometry.rigid import scaling
from sgalign.geometry.voxels import fits_in_memory
from sgalign.scene import Scene
from sgalign.settings import Settings

MIN_SURFELS = 150
MAX_NODE_PAIRS = 10**8
MAX_SURFELS = 400_000  # of the source, beyond which no finer level is taken
MAX_PATCHES, NO_MISFIT = 60_000, 0.015  # of the finish
COARSER_RUNGS, LEAST_COARSER_SURFELS = 2, 400  # a second try, for noisy or distorted scans
GUESS_EFFORT = 0.5  # of each level but the one that the data suggests
ENOUGH_POINTS = 6.5  # per voxel of the source: from this many, half the size still forms surfaces
AMPLE_POINTS = 20.0  # and from this many it is worth a search, even if no pose so far is promising
SPARSER_REFERENCE = 0.35  # the reference needs only this share of that
USUAL_POINTS, MAX_EFFORT = 15_000, 3.0  # a cloud that took longer to prepare is worth a longer search
SCALE_STEPS = (0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6)  # the maps' areas may differ eightfold
SCALE_STEP = 2**0.25  # votes bear half of this
REPEATED_SALIENCE = 0.2  # of a surfel that the place repeats, beside one that it does not


def src_is_larger(src: Scene, ref: Scene, hints: Hints, settings: Settings) -> bool:
    if hints.free_scale:
        return len(src.points) > len(ref.points)
    voxel_m = resolution.voxel_m_for((src, ref), settings)
    return (len(cloud_of(src, voxel_m)), len(src.points)) > (len(cloud_of(ref, voxel_m)), len(ref.points))


def obstacle(src: Scene, ref: Scene, hints: Hints, settings: Settings) -> str | None:
    if len(src.ids) * len(ref.ids) > MAX_NODE_PAIRS:
        return "the clouds have too many objects to be compared on their points; leave their instances out"
    for side, scene, other in (("source", src, ref), ("reference", ref, src)):
        voxel_m = resolution.voxel_m_for((scene,) if hints.free_scale else (src, ref), settings)
        if not resolution.fits(scene, voxel_m):
            return f"the {side} is too large for voxels of {voxel_m:g} m; raise voxel_m or leave it out"
        if resolution.surfel_count(scene, voxel_m) >= MIN_SURFELS:
            continue
        if settings.voxel_m is not None:
            return f"the {side} is too small to show surfaces in voxels of {voxel_m:g} m; lower voxel_m or leave it out"
        if resolution.surfel_count(scene, resolution.natural_voxel_m(scene)) < MIN_SURFELS:
            return f"the {side} is too sparse: its {len(scene.points):,} points show no surfaces; give a denser cloud"
        return (
            f"the {'reference' if other is ref else 'source'} is too sparse or too large to show anything as small as "
            f"the {side}; give a denser cloud or a part of it, and check the units of both"
        )
    return None


def prepare(src: Scene, ref: Scene, affinity: Affinity, hints: Hints, settings: Settings) -> Iterator[Level[Cloud]]:
    if hints.free_scale:
        for src_voxel_m, ref_voxel_m in _scale_guesses(src, ref, settings):
            yield _level(cloud_of(src, src_voxel_m), cloud_of(ref, ref_voxel_m), affinity, hints, GUESS_EFFORT)
        return
    voxel_m = resolution.voxel_m_for((src, ref), settings)
    effort = float(np.clip(np.sqrt(len(src.points) / USUAL_POINTS), 1, MAX_EFFORT))
    yield (first := _level(cloud_of(src, voxel_m), cloud_of(ref, voxel_m), affinity, hints, effort))
    coarser_m = resolution.voxel_at(resolution.rung_of(voxel_m) + COARSER_RUNGS)
    if settings.voxel_m is None and resolution.surfel_count(src, coarser_m) >= LEAST_COARSER_SURFELS:
        yield _level(cloud_of(src, coarser_m), cloud_of(ref, coarser_m), affinity, hints, GUESS_EFFORT * effort, first)


def finer(src: Scene, ref: Scene, level: Level[Cloud], settings: Settings, promising: bool) -> Level[Cloud] | None:
    """A scan from one stop has fine detail near the sensor only: that is worth one look, and no search of its own."""
    first, single_stop = level.first or level, _has_single_stop(level)
    level = min(level, first, key=lambda each: each.resolution_m)
    if (
        settings.voxel_m is not None
        or (single_stop and not (promising and level is first))
        or _points_per_voxel(level) < (ENOUGH_POINTS if promising else AMPLE_POINTS)
        or len(level.src) > MAX_SURFELS / 4
        or not (resolution.fits(src, level.src.voxel_m / 2) and resolution.fits(ref, level.ref.voxel_m / 2))
    ):
        return None
    ours, theirs = cloud_of(src, level.src.voxel_m / 2), cloud_of(ref, level.ref.voxel_m / 2)
    return _level(ours, theirs, level.affinity, level.hints, 0.0 if single_stop else GUESS_EFFORT, first)


def finish(level: Level[Cloud], T: np.ndarray, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """While a misfit is left and the points allow, the patches are halved: a large one may mix two faces of a wall."""
    src, ref, surface, zoom, points_per_voxel = level.src, level.ref, level.ref.surface, 1, _points_per_voxel(level)
    ample = settings.voxel_m is None and points_per_voxel > AMPLE_POINTS and not _has_single_stop(level)
    while True:
        frames, half_m = (level.src_frame, scaling(zoom) @ level.ref_frame), ref.voxel_m / zoom / 2
        T, information, misfit = exact_pose((src.points, ref.points), frames, surface, T, level.damping())
        if not (
            ample
            and misfit > NO_MISFIT
            and zoom**2 < min(points_per_voxel / ENOUGH_POINTS, MAX_PATCHES / 4 / len(ref))
            and fits_in_memory(ref.points, ref.frame, half_m)
        ):
            units = np.repeat([1, zoom, 1], [3, 3, 1])
            return scaling(1 / zoom) @ T, information * np.outer(units, units)
        surface = surfels_of(ref.points, np.zeros(len(ref.points), np.int32), ref.frame, half_m)[0]
        T, zoom = scaling(2) @ T, 2 * zoom


def _has_single_stop(level: Level[Cloud]) -> bool:
    return level.src.seen.single_stop or level.ref.seen.single_stop


def _points_per_voxel(level: Level[Cloud]) -> float:
    return min(len(level.src.points) / len(level.src), len(level.ref.points) / len(level.ref) / SPARSER_REFERENCE)


def _scale_guesses(src: Scene, ref: Scene, settings: Settings) -> Iterator[tuple[float, float]]:
    """A voxel size for each cloud. First both get as many surfels; then one or the other is taken to be the larger."""
    own, theirs = resolution.natural_voxel_m(src), resolution.natural_voxel_m(ref)
    for step in SCALE_STEPS[: math.ceil(len(SCALE_STEPS) * settings.effort)]:
        voxels_m = np.array([own, theirs]) * SCALE_STEP ** np.minimum([step, -step], 0)
        if settings.voxel_m is not None:
            voxels_m *= settings.voxel_m / voxels_m[1]
        for _ in range(abs(step) if settings.voxel_m is None else 0):  # back up to what the sparser one supports
            if not all(map(resolution.supports, (src, ref), voxels_m, [resolution.SEARCH_POINTS] * 2)):
                voxels_m *= SCALE_STEP
        if min(map(resolution.surfel_count, (src, ref), voxels_m)) >= MIN_SURFELS and all(
            map(resolution.fits, (src, ref), voxels_m)
        ):
            yield float(voxels_m[0]), float(voxels_m[1])


def _level(
    src: Cloud, ref: Cloud, affinity: Affinity, hints: Hints, effort: float, first: Level[Cloud] | None = None
) -> CloudLevel:
    among = REPEATED_SALIENCE + novelty_of(src, ref).sum(axis=1) if len(repeats_of(ref).poses) else True
    rows = src.sample(SAMPLES * (1 + len(src) // MAX_ROOM_AREA), among)
    frames = src.T_voxels_from_scene, ref.T_voxels_from_scene
    return CloudLevel(
        src, ref, affinity, hints, *frames, src.surface.points[rows].astype(float), effort, first, rows=rows
    )
