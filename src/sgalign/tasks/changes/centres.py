"""Changes between two aligned maps of which only the objects' centres can be compared."""

from __future__ import annotations

import re

import numpy as np
from scipy.spatial import cKDTree
from scipy.special import chdtri

from sgalign.aligner.resolution import centre_noise_m_for
from sgalign.geometry.rigid import make_pose
from sgalign.result import Alignment
from sgalign.scene import Scene
from sgalign.settings import Settings
from sgalign.tasks.changes.candidates import Findings, best_pairs, fixtures, labelled_as, matched, same_label

LEAST_NOISES = 1.5  # a move is at least this many times `centre_noise_m`
FALSE_MOVES = 0.1  # and so far that Gaussian noise would give only so many false moves in the whole map
SIZE_SHARE = 0.2  # the centre of a partly seen object shifts by up to this share of its length
BULKY_M = 1.0  # stands in for that where a map has no sizes
BULKY = re.compile(
    r"(.* )?(bed|sofa|couch|wardrobe|closet|cupboard|cabinet|commode|shelf|bookshelf|desk|refrigerator|door|curtain"
    r"|blind|rug|carpet|light)s?"
)
CLOSEST = 8  # objects of the other map that may be the same one, unmoved
NEIGHBOURS = 5
SURROUNDED = 0.7  # the share of an object's neighbours that must be seen again for its own place to count as seen
SAME_SPOT_SLACKS = 4.0  # whoever saw the object at one end of so short a move saw the other end too


def compare_centres(before: Scene, after: Scene, alignment: Alignment, settings: Settings) -> Findings:
    """`before` is already in the frame of `after`."""
    alike, agreed = same_label(before, after), matched(before, after, alignment)
    least_m = _least_move_m(
        _distances_m(before, after, *np.nonzero(agreed)), centre_noise_m_for((before, after), settings)
    )
    unchanged = _in_place(before, after, alike, agreed, least_m)
    moves = _moves(before, after, unchanged, alike, agreed, SAME_SPOT_SLACKS * least_m)
    found_before, found_after = _found(before, after, unchanged + moves)
    return Findings(
        unchanged,
        {(old, new): make_pose(translation=after.centres[new] - before.centres[old]) for old, new in moves},
        removed=np.flatnonzero(~found_before & ~fixtures(before) & _in_view(before, found_before)).tolist(),
        added=np.flatnonzero(~found_after & ~fixtures(after) & _in_view(after, found_after)).tolist(),
    )


def _least_move_m(shifts_m: np.ndarray, noise_m: float) -> float:
    """Most objects stay, so the median shift of the matched ones measures this pair's noise."""
    median_m = np.median(shifts_m) if len(shifts_m) else noise_m
    rare, typical = np.sqrt(chdtri(3, [FALSE_MOVES / max(len(shifts_m), 1), 0.5]))
    return max(LEAST_NOISES * noise_m, float(median_m * rare / typical))


def _in_place(
    before: Scene, after: Scene, alike: np.ndarray, agreed: np.ndarray, least_m: float
) -> list[tuple[int, int]]:
    nearest = cKDTree(after.centres).query(before.centres, range(1, min(CLOSEST, len(after.ids)) + 1))[1]
    close = np.zeros_like(alike)
    np.put_along_axis(close, nearest, True, axis=1)
    old, new = np.nonzero((alike & close) | agreed)
    distances_m = _distances_m(before, after, old, new)
    slack_m = np.maximum(_slack_m(before, least_m)[old], _slack_m(after, least_m)[new])
    stays = (distances_m < slack_m) | ((fixtures(before)[old] | fixtures(after)[new]) & agreed[old, new])
    return best_pairs(old[stays], new[stays], (alike[old, new] * slack_m - distances_m)[stays])


def _moves(
    before: Scene, after: Scene, unchanged: list[tuple[int, int]], alike: np.ndarray, agreed: np.ndarray, short_m: float
) -> list[tuple[int, int]]:
    """A long move needs one end to have been seen empty, or these may be twins of which each visit saw one.

    Where there are several such twins to choose from, it needs both.
    """
    found_before, found_after = _found(before, after, unchanged)
    open_pairs = (alike | agreed) & (~found_before & ~fixtures(before))[:, None] & (~found_after & ~fixtures(after))
    old, new = np.nonzero(open_pairs)
    distances_m = _distances_m(before, after, old, new)
    witnesses = _in_view(before, found_before)[old].astype(int) + _in_view(after, found_after)[new]
    twins = (open_pairs.sum(axis=1)[old] > 1) | (open_pairs.sum(axis=0)[new] > 1)
    likely = (distances_m < short_m) | (witnesses >= 1 + twins)
    return best_pairs(old[likely], new[likely], (agreed[old, new] + 1 / (1 + distances_m))[likely])


def _distances_m(before: Scene, after: Scene, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    return np.linalg.norm(before.centres[old] - after.centres[new], axis=1)


def _found(before: Scene, after: Scene, pairs: list[tuple[int, int]]) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the nodes that are in one of the pairs."""
    old, new = np.array(pairs, int).reshape(-1, 2).T
    return np.isin(np.arange(len(before.ids)), old), np.isin(np.arange(len(after.ids)), new)


def _slack_m(scene: Scene, least_m: float) -> np.ndarray:
    """How far each centre may shift while its object stays. A large one is seen in another part each time."""
    if scene.sizes is not None:
        return np.maximum(least_m, SIZE_SHARE * np.nan_to_num(scene.sizes).max(axis=1))
    return np.where(labelled_as(scene, BULKY), max(least_m, BULKY_M), least_m)


def _in_view(scene: Scene, seen_again: np.ndarray) -> np.ndarray:
    """Which objects' places the other visit looked at: those among objects that it found."""
    count = min(NEIGHBOURS, len(scene.ids) - 1)
    if count == 0:
        return seen_again
    nearest = cKDTree(scene.centres).query(scene.centres, count + 1)[1][:, 1:]
    return seen_again[nearest].mean(axis=1) >= SURROUNDED
