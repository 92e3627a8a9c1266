"""Decide: whether the best pose can be trusted, and if not, why. The rules here are geometry, not statistics."""

from dataclasses import dataclass

import numpy as np

from sgalign.aligner.candidates import Candidate
from sgalign.aligner.hints import Hints
from sgalign.aligner.rigidity import Deformation
from sgalign.geometry.rigid import angle_deg, inverse, moved, scale_of
from sgalign.scene import Scene

WORTH_NAMING = 0.2  # the chance that some pose is right, above which a refusal has a cause other than the overlap
RIVAL_SHARE = 0.3  # a second pose with this much of the best one's chance makes the choice a toss
PLAIN_SHIFT_DEG, SLIDE = 10.0, 8.0  # a plain shift by fewer units than this is a slide along a wall, and no repeat
FLAT = 0.15  # a map lies flat if its spread along z is under this share of its spread across
UNITS = {"feet": 1 / 0.3048, "inches": 1 / 0.0254, "centimetres": 100.0, "millimetres": 1000.0}
UNITS_TOLERANCE = 0.04

UNCONSTRAINED = (
    "at most the scenes share a floor and a wall, or a line of objects, and those fit in many ways; map more of what "
    "they have in common"
)
UNRELATED = (
    "the scenes overlap too little, or not at all: no pose fits clearly better than unrelated places do; map more of "
    "what they have in common, or give a prior"
)
MIRRORED = "one map is a mirror image of the other, as from a left-handed frame; negate one of its axes"
TURNED_OVER = (
    "both maps lie flat and one fits only upside down, so it may be a mirror image, as with x and y swapped; correct "
    "its axes, or give each map's up"
)


@dataclass(frozen=True, eq=False)
class Verdict:
    chances: np.ndarray
    """Per candidate. What is left of 1 is the chance that none is right."""
    reason: str | None
    scale: float | None = None


NOTHING_FOUND = Verdict(
    np.empty(0),
    "no arrangement that could fix a pose appears in both scenes, and objects along one line cannot; map more of what "
    "they have in common",
)


def decide(
    src: Scene,
    ref: Scene,
    poses: list[np.ndarray],
    best: Candidate,
    chances: np.ndarray,
    deformation: Deformation,
    repeats: np.ndarray,
    min_confidence: float,
) -> Verdict:
    """`poses` are T_ref_from_src of the candidates, best first; `repeats` are those of the best one's level."""
    hints, scale = best.level.hints, deformation.scale
    if reason := _not_rigid(deformation) or _turned_over(src, ref, poses[0], deformation, hints):
        return Verdict(np.zeros_like(chances), reason, scale)
    if best.measured("constraint") <= 0:
        return Verdict(np.zeros_like(chances), UNCONSTRAINED, scale)
    if chances[1:2].sum() > RIVAL_SHARE * chances[0] and min_confidence > 0 and chances.sum() > WORTH_NAMING:
        return Verdict(chances, _repeating(best, repeats, (poses[0], poses[1]), src), scale)
    if chances[0] >= min_confidence:
        return Verdict(chances, None, scale)
    if chances[0] > 0.5:
        return Verdict(
            chances, f"a pose is likely, but not as sure as the min_confidence of {min_confidence:g} asks", scale
        )
    return Verdict(
        chances,
        _repeating(best, repeats, None, src) if len(repeats) else UNRELATED,
        scale,
    )


def other_scale(scale: float) -> str:
    side, factor = ("source", 1 / scale) if scale < 1 else ("reference", scale)
    sizes = f"the scales differ: the {side} is {factor:,.{2 if factor < 20 else 0}f} times larger"
    for unit, per_metre in UNITS.items():
        if abs(factor / per_metre - 1) < UNITS_TOLERANCE:
            return f"{sizes}, so it looks like {unit}; state its units when you load it"
    return f"{sizes}; rescale it, or let the scale be free"


def contradicted_prior(T_found: np.ndarray, T_prior: np.ndarray) -> str:
    slip = inverse(T_prior) @ T_found
    return (
        f"the maps contradict the prior: they fit {np.linalg.norm(slip[:3, 3]):.3g} m and {angle_deg(slip):.1f} "
        "degrees from it, far outside its spread; correct or widen the prior"
    )


def _not_rigid(deformation: Deformation) -> str | None:
    if deformation.mirrored:
        return MIRRORED
    if deformation.stretched:
        return other_scale(deformation.scale)
    if deformation.bend_deg:
        return (
            f"one map is bent against the other by about {deformation.bend_deg:.0f} degrees, as by drift, so that no "
            "rigid pose fits all of it; align smaller parts"
        )
    return None


def _turned_over(src: Scene, ref: Scene, T: np.ndarray, deformation: Deformation, hints: Hints) -> str | None:
    """Heights cannot tell a mirror from a turn-over in a flat map, but maps that lie flat along z mostly have z up."""
    if not deformation.symmetric or hints.up is not None or hints.prior is not None or T[2, 2] > -0.9 * scale_of(T):
        return None
    spreads = [scene.vertices.std(axis=0) for scene in (src, ref)]
    return TURNED_OVER if all(z < FLAT * np.hypot(x, y) for x, y, z in spreads) else None


def _repeating(best: Candidate, repeats: np.ndarray, rivals: tuple[np.ndarray, np.ndarray] | None, src: Scene) -> str:
    """Names the turn between two rivals; else the shortest plain shift under which the place repeats, or a turn."""
    unit_m = best.level.resolution_m
    steps = [(angle_deg(S), unit_m * float(np.linalg.norm(S[:3, 3]))) for S in repeats]
    steps = [(turn, shift) for turn, shift in steps if turn > PLAIN_SHIFT_DEG or shift > SLIDE * unit_m] or steps
    if rivals is not None:
        turn_deg, gap = (
            angle_deg(inverse(rivals[0]) @ rivals[1]),
            moved(rivals[0] - rivals[1], src.vertices.mean(axis=0)),
        )
        steps = [*(steps if turn_deg < PLAIN_SHIFT_DEG else ()), (turn_deg, float(np.linalg.norm(gap)))]
    turn_deg, shift_m = min(steps, key=lambda step: (step[0] // PLAIN_SHIFT_DEG, step[1]))
    how = (
        f"repeats every {shift_m:.2g} m"
        if turn_deg < PLAIN_SHIFT_DEG
        else f"looks alike when turned by {turn_deg:.0f} degrees"
    )
    cause = (
        "the scenes share nothing distinctive, or nothing at all"
        if rivals is None
        else "several poses fit about equally well"
    )
    return f"{cause}: the place {how}; give a prior, or an object that both maps hold"
