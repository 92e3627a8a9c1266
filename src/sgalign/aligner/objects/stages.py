"""The aligner's stages for two maps of object centres."""

from collections.abc import Iterator

import numpy as np

from sgalign.aligner.affinity import Affinity
from sgalign.aligner.hints import Hints
from sgalign.aligner.level import Level
from sgalign.aligner.objects import fitting, propose
from sgalign.aligner.objects.chance import Chance
from sgalign.aligner.objects.counterparts import counterpart_evidence
from sgalign.aligner.objects.measure import measure
from sgalign.aligner.objects.prepared import layout_of
from sgalign.aligner.objects.propose import ObjectLevel
from sgalign.aligner.objects.resolution import centre_noise_m_for, spacing_m
from sgalign.aligner.stages import Stages
from sgalign.geometry.icp import SYSTEM_SHAPE, hessian
from sgalign.scene import Scene
from sgalign.settings import Settings

MIN_OBJECTS = 3
VARIANCE_FACTOR = 2.0  # on real rescans, poses err by this much more than least squares expects


def _obstacle(src: Scene, ref: Scene, hints: Hints, settings: Settings) -> str | None:
    for side, scene in (("source", src), ("reference", ref)):
        if len(scene.ids) < MIN_OBJECTS:
            return f"the {side} has fewer than {MIN_OBJECTS} objects, which a pose needs unless both scenes have points"
    return None


def _prepare(src: Scene, ref: Scene, affinity: Affinity, hints: Hints, settings: Settings) -> Iterator[Level]:
    noise_m = centre_noise_m_for((ref,) if hints.free_scale else (src, ref), settings)
    own = layout_of(src, noise_m * spacing_m(src) / spacing_m(ref) if hints.free_scale else noise_m)
    theirs = layout_of(ref, noise_m)
    yield ObjectLevel(own, theirs, affinity, hints, own.T_own_from_scene, theirs.T_own_from_scene, own.sites.centres)


def _finish(
    src: Scene, ref: Scene, level: ObjectLevel, T: np.ndarray, settings: Settings
) -> tuple[Level, np.ndarray, np.ndarray]:
    system, chance = np.empty(SYSTEM_SHAPE), level.chance
    fitting.constrain(level.src.sites, level.ref.sites, chance.odds, chance.scale_m, T, (0.0, 0.0, 0.0), np.inf, system)
    return level, T, hessian(system) / VARIANCE_FACTOR


OBJECTS = Stages(
    name="object",
    grain_m=spacing_m,
    src_is_larger=lambda src, ref, *_: (len(src.ids), spacing_m(src)) > (len(ref.ids), spacing_m(ref)),
    obstacle=_obstacle,
    prepare=_prepare,
    finer=lambda *_: None,
    propose=propose.propose,
    repeats=lambda level: np.empty((0, 4, 4)),
    refine=propose.refine,
    merits=propose.merits,
    measure=lambda level, poses: measure(level.chance, poses),
    finish=_finish,
    measure_nodes=lambda level, T: counterpart_evidence(Chance.of(level.src, level.ref, level.affinity, 1.0), T),
    one_to_one=True,
    tolerance=3.0,
)
