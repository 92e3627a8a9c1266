"""Rounds of hypotheses and examination, until one pose is decisive or the budget is spent.

Poses in and out run between the scenes' frames. The smaller scene is always sought in the larger, so swapping the two
only inverts the answer.
"""

from dataclasses import replace

import numpy as np

from sgalign.geometry.rigid import adjoint, angle_deg, inverse, make_pose, moved
from sgalign.matching.candidates import Candidate, Sieve
from sgalign.matching.hints import Hints
from sgalign.matching.pairing import Pairing

DECISIVE_LOG_ODDS = 7.0  # the search ends with the round that finds a pose this sure
DRIFT_DEG = 10.0  # a map bends by less, and a symmetry turns by more
EXAMINED_PER_ROUND = 3  # the best pose and two rivals, among which a twin would be


def search(pairing: Pairing, hints: Hints, effort: float) -> list[Candidate]:
    """Distinct poses, best first."""
    if pairing.src_is_larger():
        return [replace(c, T=inverse(c.T)) for c in search(pairing.swapped, hints.swapped(), effort)]
    hints, sieve = pairing.own_hints(hints), Sieve(pairing.landmarks(), pairing.apart)
    found = [] if hints.initial is None else pairing.examine(pairing.polish(hints.initial[None]))
    for poses, merits in pairing.rounds(hints, effort):
        if len(chosen := sieve.pick(poses, merits, EXAMINED_PER_ROUND)):
            found += pairing.examine(pairing.polish(poses[chosen]))
        found = [candidate for candidate in found if hints.upright(candidate.T[None])[0]]
        if any(candidate.log_odds > DECISIVE_LOG_ODDS for candidate in found):
            break
    return [replace(candidate, T=pairing.scene_pose(candidate.T)) for candidate in _answers(found, pairing)]


def _answers(candidates: list[Candidate], pairing: Pairing) -> list[Candidate]:
    """Best first, less those that lie near a better one, or meet it somewhere and bend away as drift does."""

    def agree(T_a: np.ndarray, T_b: np.ndarray) -> bool:
        gaps = np.linalg.norm(moved(T_a - T_b, pairing.landmarks()), axis=1)
        bends = angle_deg(T_a[:3, :3].T @ T_b[:3, :3]) < DRIFT_DEG
        return bool((gaps.min() if bends else gaps.mean()) < pairing.apart)

    kept: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda candidate: -candidate.log_odds):
        if not any(agree(candidate.T, better.T) for better in kept):
            kept.append(candidate)
    return kept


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
