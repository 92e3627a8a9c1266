"""Changes between two aligned maps of which only the objects' centres can be compared."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from sgalign.geometry.rigid import make_pose
from sgalign.result import Alignment
from sgalign.scene import Scene
from sgalign.settings import Settings
from sgalign.tasks.findings import Findings, best_pairs, fixtures, matched, same_label

MOVED_NOISES = 2.5  # in units of `centre_noise_m`
SIZE_SHARE = 0.2  # the centre of a partly seen object shifts by up to this share of its length
NEIGHBOURS = 5
SURROUNDED = 0.6  # the share of an object's neighbours that must be seen again for its own place to count as seen


def compare_centres(before: Scene, after: Scene, alignment: Alignment, settings: Settings) -> Findings:
    """`before` is already in the frame of `after`."""
    alike, agreed = same_label(before, after), matched(before, after, alignment)
    old, new = np.nonzero(alike | agreed)
    distances_m = np.linalg.norm(before.centres[old] - after.centres[new], axis=1)
    slack_m = np.maximum(
        MOVED_NOISES * settings.centre_noise_m, np.maximum(_slack_m(before)[old], _slack_m(after)[new])
    )
    fixed = fixtures(before)[old] | fixtures(after)[new]
    stays = (distances_m < slack_m) | (fixed & agreed[old, new])
    unchanged = best_pairs(old[stays], new[stays], (alike[old, new] * slack_m - distances_m)[stays])

    kept_before, kept_after = (
        np.isin(np.arange(len(scene.ids)), [pair[side] for pair in unchanged])
        for side, scene in enumerate((before, after))
    )
    vacated, filled = _in_view(before, kept_before), _in_view(after, kept_after)
    free = ~kept_before[old] & ~kept_after[new] & ~fixed & (vacated[old] | filled[new] | agreed[old, new])
    moves = best_pairs(old[free], new[free], (agreed[old, new] + 1 / (1 + distances_m))[free])
    for first, second in moves:
        kept_before[first] = kept_after[second] = True
    return Findings(
        unchanged,
        {
            (first, second): make_pose(translation=after.centres[second] - before.centres[first])
            for first, second in moves
        },
        removed=np.flatnonzero(~kept_before & ~fixtures(before) & _in_view(before, kept_before)).tolist(),
        added=np.flatnonzero(~kept_after & ~fixtures(after) & _in_view(after, kept_after)).tolist(),
    )


def _slack_m(scene: Scene) -> np.ndarray:
    return np.zeros(len(scene.ids)) if scene.sizes is None else SIZE_SHARE * np.nan_to_num(scene.sizes).max(axis=1)


def _in_view(scene: Scene, seen_again: np.ndarray) -> np.ndarray:
    """Which objects' places the other visit looked at: those among objects that it found."""
    count = min(NEIGHBOURS, len(scene.ids) - 1)
    if count == 0:
        return seen_again
    nearest = cKDTree(scene.centres).query(scene.centres, count + 1)[1][:, 1:]
    return seen_again[nearest].mean(axis=1) >= SURROUNDED
