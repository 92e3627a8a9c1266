"""Rounds of hypotheses and examination, until one pose is decisive or the budget is spent.

Poses in and out run between the scenes' frames. The smaller scene is always sought in the larger, so swapping the two
only inverts the answer.
"""

from dataclasses import replace

import numpy as np

from sgalign.aligner.candidates import Candidate, Sieve
from sgalign.aligner.hints import Hints
from sgalign.aligner.pairing import Pairing
from sgalign.geometry.rigid import adjoint, inverse, make_pose

DRIFT_TRACE = 1 + 2 * np.cos(np.radians(10))  # of a turn by 10 degrees: a map bends by less, a symmetry turns by more
EXAMINED_PER_ROUND = 3  # the best pose and two rivals, among which a twin would be


def search(pairing: Pairing, hints: Hints, effort: float) -> list[Candidate]:
    """Distinct poses, best first."""
    if pairing.src_is_larger():
        return [replace(c, T=inverse(c.T)) for c in search(pairing.swapped, hints.swapped(), effort)]
    hints, landmarks = pairing.own_hints(hints), pairing.landmarks()
    sieve = Sieve(landmarks, pairing.apart)
    found = [] if hints.initial is None else pairing.examine(pairing.polish(hints.initial[None]))
    for poses, merits in pairing.rounds(hints, effort):
        if len(chosen := sieve.pick(poses, merits, EXAMINED_PER_ROUND)):
            found += pairing.examine(pairing.polish(poses[chosen]))
        found = [candidate for candidate in found if hints.upright(candidate.T[None])[0]]
        if any(candidate.pinned and candidate.log_odds > pairing.decisive for candidate in found):
            break
    return [replace(c, T=pairing.scene_pose(c.T)) for c in _answers(found, landmarks, pairing.apart)]


def _answers(candidates: list[Candidate], landmarks: np.ndarray, apart: float) -> list[Candidate]:
    """Best first, less those that lie near a better one, or meet it somewhere and bend away as drift does."""
    ranked = sorted(candidates, key=lambda candidate: -candidate.log_odds)
    poses = np.array([candidate.T for candidate in ranked]).reshape(-1, 4, 4)
    rotations = poses[:, :3, :3]
    placed = rotations @ landmarks.T + poses[:, :3, 3:]
    kept: list[int] = []
    for index in range(len(ranked)):
        gaps = np.sqrt(((placed[kept] - placed[index]) ** 2).sum(axis=1))
        bends = (rotations[kept] * rotations[index]).sum(axis=(1, 2)) > DRIFT_TRACE
        if not (np.where(bends, gaps.min(axis=1), gaps.mean(axis=1)) < apart).any():
            kept.append(index)
    return [ranked[index] for index in kept]


def finish(pairing: Pairing, T_ref_from_src: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The most exact pose near a good one, and its information matrix as `Alignment` defines it."""
    if pairing.src_is_larger():
        T, information = finish(pairing.swapped, inverse(T_ref_from_src))
        T = inverse(T)
        twist = adjoint(T)
    else:
        T, information = pairing.finish(pairing.own_pose(T_ref_from_src))
        twist = adjoint(make_pose(T[:3, :3]) @ pairing.src_frame)
        twist[3:] /= pairing.unit_m
        T = pairing.scene_pose(T)
    information = twist.T @ information @ twist
    return T, (information + information.T) / 2
