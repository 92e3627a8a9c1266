"""Prepare: two clouds at one voxel size, then at finer ones; and the finish at the finest that the data supports."""

import math
from collections.abc import Iterator

import numpy as np

from sgalign.aligner.affinity import Affinity
from sgalign.aligner.clouds import resolution
from sgalign.aligner.clouds.point_pairs import MAX_NODES
from sgalign.aligner.clouds.prepared import MAX_ROOM_AREA, Cloud, cloud_of
from sgalign.aligner.clouds.propose import SAMPLES, CloudLevel
from sgalign.aligner.clouds.repeats import novelty_of, repeats_of
from sgalign.aligner.hints import Hints
from sgalign.aligner.level import Level
from sgalign.geometry import icp
from sgalign.scene import Scene
from sgalign.settings import Settings

MIN_SURFELS = 150
MAX_NODE_PAIRS = 10**8
MAX_SEARCH_SURFELS, MAX_FINISH_SURFELS = 400_000, 60_000  # of the source, beyond which no finer level is taken
COARSER_RUNGS, COARSER_EFFORT, LEAST_COARSER_SURFELS = 2, 0.9, 400  # a second try, for noisy or distorted scans
AMPLE_POINTS = 10.0  # per voxel of the source: from this many, half the size is worth its time
ENOUGH_POINTS = 6.5  # and from this many, it still forms surfaces
SPARSER_REFERENCE = 0.35  # the reference needs only this share of that
USUAL_POINTS, MAX_EFFORT = 15_000, 3.0  # a cloud that took longer to prepare is worth a longer search
SCALE_STEPS = (0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6)  # the maps' areas may differ eightfold
SCALE_STEP = 2**0.25  # votes bear half of this
REPEATED_SALIENCE = 0.2  # of a surfel that the place repeats, beside one that it does not
INDEPENDENT_SURFELS = 20  # errors of nearby surfels go together, so a pose is never surer than this many make it
MIN_RESIDUAL = 0.01  # even between copies of one cloud, the information stays finite


def src_is_larger(src: Scene, ref: Scene, hints: Hints, settings: Settings) -> bool:
    if hints.free_scale:
        return len(src.points) > len(ref.points)
    voxel_m = resolution.voxel_m_for((src, ref), settings)
    return (len(cloud_of(src, voxel_m)), len(src.points)) > (len(cloud_of(ref, voxel_m)), len(ref.points))


def obstacle(src: Scene, ref: Scene, hints: Hints, settings: Settings) -> str | None:
    if len(src.ids) * len(ref.ids) > MAX_NODE_PAIRS or max(len(src.ids), len(ref.ids)) > MAX_NODES:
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
            yield _level(cloud_of(src, src_voxel_m), cloud_of(ref, ref_voxel_m), affinity, hints, 1.0)
    else:
        voxel_m = resolution.voxel_m_for((src, ref), settings)
        effort = float(np.clip(np.sqrt(len(src.points) / USUAL_POINTS), 1, MAX_EFFORT))
        yield _level(cloud_of(src, voxel_m), cloud_of(ref, voxel_m), affinity, hints, effort)
        coarser_m = resolution.voxel_at(resolution.rung_of(voxel_m) + COARSER_RUNGS)
        if settings.voxel_m is None and resolution.surfel_count(src, coarser_m) >= LEAST_COARSER_SURFELS:
            yield _level(cloud_of(src, coarser_m), cloud_of(ref, coarser_m), affinity, hints, COARSER_EFFORT * effort)


def finer(src: Scene, ref: Scene, level: Level[Cloud], settings: Settings, promising: bool) -> Level[Cloud] | None:
    """A scan from one stop has fine detail near the sensor only: that is worth one look, and no search of its own."""
    single_stop = level.src.seen.single_stop or level.ref.seen.single_stop
    if settings.voxel_m is not None or (single_stop and not (promising and level.effort)):
        return None
    if not _can_halve(src, ref, level, MAX_SEARCH_SURFELS, ENOUGH_POINTS if promising else 2 * AMPLE_POINTS):
        return None
    ours, theirs = cloud_of(src, level.src.voxel_m / 2), cloud_of(ref, level.ref.voxel_m / 2)
    return _level(ours, theirs, level.affinity, level.hints, 0.0 if single_stop else 1.0)


def finish(
    src: Scene, ref: Scene, level: Level[Cloud], T: np.ndarray, settings: Settings
) -> tuple[Level[Cloud], np.ndarray, np.ndarray]:
    needed, single_stop = AMPLE_POINTS, level.src.seen.single_stop or level.ref.seen.single_stop
    while True:
        T, H, residual, pairs = icp.finish(level.src.surface, level.ref.surface, T, level.damping())
        if settings.voxel_m is not None or not _can_halve(src, ref, level, MAX_FINISH_SURFELS, needed):
            return level, T, H / (max(residual, MIN_RESIDUAL) ** 2 * (1 + pairs / INDEPENDENT_SURFELS))
        ours, theirs = cloud_of(src, level.src.voxel_m / 2), cloud_of(ref, level.ref.voxel_m / 2)
        frames = ours.T_voxels_from_scene, theirs.T_voxels_from_scene
        halved = Level(ours, theirs, level.affinity, level.hints, *frames, 2 * level.samples)
        level, T, needed = halved, halved.own_poses(level.scene_poses(T)), math.inf if single_stop else ENOUGH_POINTS


def _can_halve(src: Scene, ref: Scene, level: Level[Cloud], most_surfels: int, points_per_voxel: float) -> bool:
    return (
        len(level.src) <= min(most_surfels / 4, len(src.points) / points_per_voxel)
        and len(level.ref) <= len(ref.points) / (points_per_voxel * SPARSER_REFERENCE)
        and resolution.fits(src, level.src.voxel_m / 2)
        and resolution.fits(ref, level.ref.voxel_m / 2)
    )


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


def _level(src: Cloud, ref: Cloud, affinity: Affinity, hints: Hints, effort: float) -> CloudLevel:
    among = REPEATED_SALIENCE + novelty_of(src, ref).sum(axis=1) if len(repeats_of(ref).poses) else True
    rows = src.sample(SAMPLES * (1 + len(src) // MAX_ROOM_AREA), among)
    frames = src.T_voxels_from_scene, ref.T_voxels_from_scene
    return CloudLevel(src, ref, affinity, hints, *frames, src.surface.points[rows], effort, rows=rows)
