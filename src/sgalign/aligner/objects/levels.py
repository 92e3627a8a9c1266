"""Two object maps at one centre noise, and the most exact pose between them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from sgalign.aligner.affinity import Affinity
from sgalign.aligner.hints import Hints
from sgalign.aligner.level import Level
from sgalign.aligner.objects.chance import surprises
from sgalign.aligner.objects.evidence import FREE_OBJECTS, NOISES, evidence_for
from sgalign.aligner.objects.ground import levelling
from sgalign.aligner.objects.layout import Layout, layout_of
from sgalign.aligner.objects.pairing import DAMPING_SHARE, STEP, Pairing
from sgalign.aligner.objects.repeats import Repeats, assumed_repeats, repeats_of
from sgalign.aligner.objects.resolution import centre_noise_m_for
from sgalign.geometry.rigid import make_pose, rotations_by
from sgalign.scene import Scene
from sgalign.settings import Settings

MIN_OBJECTS = 3
SCALE_GUESSES = (1.0, 1.2, 1 / 1.2, 1.45, 1 / 1.45, 1.75, 1 / 1.75)  # beside the ratio of the spacings
GLANCE, GUESS_EFFORT = 0.05, 0.3  # of the full search: one round of seeds, and a few
COARSER = 2.2  # beyond the widest tolerance of the first search
NOISE_PER_JITTER, FINEST = 0.42, 0.35  # where a place repeats, only noise below its jitter leaves a pose to find
FINISH_STEPS = 3
MAX_FINISHED = 50_000  # objects
VARIANCE_FACTORS = (2.5, 5.0)  # real poses err by more than least squares expects, and more so if the noise is wild
INDEPENDENT = 200  # more objects than this share their errors, as by drift


@dataclass(frozen=True, eq=False)
class ObjectLevel(Level[Layout]):
    src_repeats: Repeats = field(kw_only=True)
    ref_repeats: Repeats = field(kw_only=True)

    @cached_property
    def pairings(self) -> tuple[Pairing, Pairing]:
        """From the source to the reference, and back."""
        there, back = surprises(self.src, self.ref, self.affinity)
        return Pairing(self.src, self.ref, there), Pairing(self.ref, self.src, back)


def grain_m(scene: Scene) -> float:
    return layout_of(scene).unit_m


def src_is_larger(src: Scene, ref: Scene, hints: Hints, settings: Settings) -> bool:
    return (len(src.ids), grain_m(src)) > (len(ref.ids), grain_m(ref))


def obstacle(src: Scene, ref: Scene, hints: Hints, settings: Settings) -> str | None:
    for side, scene in (("source", src), ("reference", ref)):
        if len(scene.ids) < MIN_OBJECTS:
            return f"the {side} has fewer than {MIN_OBJECTS} objects, which a pose needs unless both scenes have points"
    return None


def prepare(src: Scene, ref: Scene, affinity: Affinity, hints: Hints, settings: Settings) -> Iterator[ObjectLevel]:
    """A glance where labels may settle it; then the full search, once for each guess of a free scale."""
    level = partial(_level, src, ref, affinity, hints)
    noise_m = centre_noise_m_for((ref,) if hints.free_scale else (src, ref), settings)
    scale = grain_m(ref) / grain_m(src) if hints.free_scale else 1.0
    if (mine := assumed_repeats(src)) and (theirs := assumed_repeats(ref)) and affinity.kind.any():
        yield level(noise_m, scale, GLANCE, mine, theirs)
    mine, theirs = repeats_of(src), repeats_of(ref)
    if settings.centre_noise_m is None and theirs.is_regular:
        noise_m = min(noise_m, grain_m(ref) * max(NOISE_PER_JITTER * theirs.jitter, FINEST))
    for guess in SCALE_GUESSES if hints.free_scale else (1.0,):
        yield level(noise_m, guess * scale, GUESS_EFFORT if hints.free_scale else 1.0, mine, theirs)


def coarser(src: Scene, ref: Scene, level: ObjectLevel, settings: Settings, promising: bool) -> ObjectLevel | None:
    """A map made of dense clumps is noisier than its spacing suggests, and then nothing seems to fit."""
    noise_m = COARSER * centre_noise_m_for((src, ref), settings)
    if promising or settings.centre_noise_m or level.hints.free_scale or repeats_of(ref).is_regular:
        return None
    if level.resolution_m > noise_m / COARSER**0.5:
        return None
    wider = _level(src, ref, level.affinity, level.hints, noise_m, 1.0, GUESS_EFFORT, repeats_of(src), repeats_of(ref))
    return replace(wider, first=level)


def _level(
    src: Scene,
    ref: Scene,
    affinity: Affinity,
    hints: Hints,
    noise_m: float,
    scale: float,
    effort: float,
    mine: Repeats,
    theirs: Repeats,
) -> ObjectLevel:
    own, other = layout_of(src).in_units_of(noise_m / scale), layout_of(ref).in_units_of(noise_m)
    mine, theirs = mine.enlarged(grain_m(src) / own.unit_m), theirs.enlarged(grain_m(ref) / noise_m)
    frames, samples = (own.T_own_from_scene, other.T_own_from_scene), own.sites.centres[own.samples]
    return ObjectLevel(own, other, affinity, hints, *frames, samples, effort, src_repeats=mine, ref_repeats=theirs)


def finish(level: ObjectLevel, T: np.ndarray, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """Refine with the noise that this pair of maps shows, and take the information from the shifts that are left."""
    pairing, objects = (
        level.pairings[0],
        level.src.sites.buckets.rows[:: 1 + len(level.src.sites.centres) // MAX_FINISHED].copy(),
    )
    evidence = evidence_for(pairing, T[None], objects)
    noise = NOISES.at(evidence.account[2][0])
    steps = np.array([(*noise, np.inf, 1)] * FINISH_STEPS, STEP)
    T = pairing.refined(T[None], objects, level.centre[None], steps, level.damping())[0]

    axes = np.diag(1 / np.array([noise.across, noise.across, noise.through], float))
    paired, squares = (
        evidence.found_again(evidence.account)[0] * evidence.weights,
        ((evidence.pairs.gaps[0] @ axes) ** 2).sum(axis=1),
    )
    firmness = 1 / (1 + evidence.pairs.slacks[0] / noise.across**2)
    count, weights = paired.sum(), paired * 2 * firmness / (1 + firmness * squares)
    variance = (weights @ squares + 1e-3) / (3 * max(count - FREE_OBJECTS, 0.5)) * (1 + count / INDEPENDENT)
    levers = level.src.sites.centres[objects] @ T[:3, :3].T
    rows = np.dstack([np.cross(levers[:, None], axes), np.broadcast_to(axes, (len(levers), 3, 3)), levers @ axes])
    rows = (rows * np.sqrt(paired * firmness)[:, None, None]).reshape(-1, 7)
    information = rows.T @ rows / (VARIANCE_FACTORS[int(noise.wild)] * variance)
    twist = levelling(level, T, (information + DAMPING_SHARE * level.damping())[:6, :6])
    return make_pose(rotations_by(twist[None, :3])[0] @ T[:3, :3], T[:3, 3] + twist[3:]), information
