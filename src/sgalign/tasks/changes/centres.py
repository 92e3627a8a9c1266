"""Measures the changes between two aligned maps of which only the objects' centres can be compared."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import cKDTree

from sgalign.aligner.resolution import centre_noise_m_for
from sgalign.geometry.rigid import make_pose
from sgalign.labels import label_key, plain_word
from sgalign.scene import Scene
from sgalign.settings import Settings
from sgalign.tasks.changes.candidates import (
    NEIGHBOURS,
    Candidates,
    Comparison,
    Pairs,
    among,
    fixtures,
    nearest_alike,
    one_to_one,
    unpaired,
)
from sgalign.tasks.changes.warp import Warp
from sgalign.tasks.scenes import label_hashes

LEAST_NOISES = 1.0  # a move is at least this many times `centre_noise_m`
LEAST_MEDIANS, SLACK_MEDIANS = 1.5, 4.0  # of the pair's own shifts: less is no move, and more is not the same place
SIZE_SHARE = 0.2  # the centre of a partly seen object shifts by up to this share of its length
EXACT_NOISES = 0.1  # no pair of maps is believed to agree better than this
TAIL = 0.8  # the quantile of the shifts that tells jitter from centres of partly seen objects
TOTAL_SCATTER = 1.0  # objects: where no two are alike, the vertical is the map's thinnest direction
FAR_SPACINGS = 2.0  # objects further apart are paired only if nothing else is left
UNALIKE_COST = 0.15  # of pairing two that were matched despite their labels
MOST_EXCESS = 1.5  # of the log of a shift in medians, so that a few real moves do not pass for noise
SURROUNDED = 0.7  # of its neighbours, seen again: an object lies well within the other map
CLOSEST = 4  # objects of the other map that may be the same one

Habits = Mapping[str, Sequence[float]]
"""By a label's key: the log odds that such a thing is moved, and the log of how far its centre shifts if it is not.

Both are relative to the average object.
"""


def habit_keys(label: str) -> list[str]:
    """The label's key, and then that of its last word: a rocking chair is moved as chairs are."""
    return list(dict.fromkeys(map(label_key, [label, *plain_word(label).split()[-1:]])))


@cache
def shipped_habits() -> Habits:
    return json.loads(files("sgalign.tasks.changes").joinpath("models", "habits.json").read_bytes())


@dataclass(frozen=True, eq=False)
class _Side:
    """One map's objects, per node."""

    codes: np.ndarray
    habits: np.ndarray
    """(3, n) the two habits, and whether they are known."""
    neighbours: np.ndarray
    spacing_m: float
    size_slack_m: np.ndarray
    fixed: np.ndarray

    @classmethod
    def of(cls, scene: Scene, habits: Habits) -> _Side:
        keys = {label: [key for key in habit_keys(label) if key in habits] for label in set(scene.labels.values())}
        known = {label: (*habits[found[0]], 1) for label, found in keys.items() if found}
        rows = [known.get(scene.labels.get(node, ""), (0, 0, 0)) for node in scene.ids]
        gaps_m, nearest = cKDTree(scene.centres).query(scene.centres, range(1, min(NEIGHBOURS + 1, len(scene.ids)) + 1))
        sizes_m = np.zeros(len(scene.ids)) if scene.sizes is None else np.nan_to_num(scene.sizes).max(axis=1)
        others = nearest[:, 1:] if len(scene.ids) > 1 else nearest
        spacing_m = float(np.median(gaps_m[:, -1]))
        return cls(
            label_hashes(scene), np.array(rows, float).T, others, spacing_m, SIZE_SHARE * sizes_m, fixtures(scene)
        )

    def around(self, values: np.ndarray) -> np.ndarray:
        return values[self.neighbours].mean(axis=1)

    def same_label(self, values: np.ndarray) -> np.ndarray:
        """The sum over the other objects of each one's label."""
        kinds = np.unique(self.codes, return_inverse=True)[1]
        return np.bincount(kinds, values)[kinds] - values


def compare_centres(
    before: Scene, after: Scene, matches: Pairs, settings: Settings, habits: Habits | None = None
) -> Comparison:
    """`before` is already in the frame of `after`."""
    old, new = sides = [_Side.of(scene, shipped_habits() if habits is None else habits) for scene in (before, after)]
    counts, codes = (len(before.ids), len(after.ids)), (old.codes, new.codes)
    noise_m = centre_noise_m_for((before, after), settings)
    places = _unbent(before.centres, after.centres, matches), after.centres

    def shifts_m(pairs: Pairs) -> np.ndarray:
        return np.linalg.norm(places[1][pairs[:, 1]] - places[0][pairs[:, 0]], axis=1)

    # Most objects stay, so the median shift of the matched ones measures this pair's noise.
    quantiles_m = np.quantile(shifts_m(matches) if len(matches) else noise_m, [0.5, TAIL])
    median_m, tail_m = np.maximum(quantiles_m, EXACT_NOISES * noise_m).tolist()
    spacing_m = max(old.spacing_m, new.spacing_m, noise_m)
    excess = np.log(np.maximum(shifts_m(matches) / median_m, 1)).clip(max=MOST_EXCESS)
    built_in = old.fixed[matches[:, 0]] | (old.habits[0, matches[:, 0]] < 0)
    noise = {
        "noise": np.log(median_m / spacing_m),
        "tail": np.log(tail_m / median_m),
        "excess": excess.sum() / (len(excess) + 1),
        "fixed_excess": excess[built_in].sum() / (built_in.sum() + 1),
    }
    least_m = np.maximum(max(LEAST_NOISES * noise_m, LEAST_MEDIANS * median_m), old.size_slack_m)
    slack_m = np.maximum(least_m, SLACK_MEDIANS * median_m * np.exp(old.habits[1]))

    def is_near(pairs: Pairs) -> np.ndarray:
        return shifts_m(pairs) < slack_m[pairs[:, 0]]

    nearby = nearest_alike(places, codes, unpaired(counts, matches[:0]), CLOSEST)
    displaced = nearest_alike(places, codes, unpaired(counts, nearby[is_near(nearby)]), CLOSEST)
    offered = np.unique(np.vstack([nearby, displaced, matches]), axis=0)
    unalike = old.codes[offered[:, 0]] != new.codes[offered[:, 1]]
    pairs = _assigned(offered, np.log1p(shifts_m(offered) / spacing_m) + UNALIKE_COST * unalike, counts)
    far = nearest_alike(places, codes, unpaired(counts, pairs), CLOSEST)
    pairs = np.vstack([pairs, far[one_to_one(far, -shifts_m(far))]])

    fixed = old.fixed[pairs[:, 0]] | new.fixed[pairs[:, 1]]
    in_place = pairs[is_near(pairs) | (fixed & among(pairs, matches))]
    missing, leftover = unpaired(counts, in_place), unpaired(counts, pairs)
    seen = [side.around(~absent) for side, absent in zip(sides, missing, strict=True)]
    a, b = (moves := pairs[(shifts_m(pairs) > least_m[pairs[:, 0]]) & ~fixed]).T
    lengths_m, stirred = shifts_m(moves), 1.0 * np.isin(np.arange(counts[0]), a)
    rises_m = np.abs((places[1][b] - places[0][a]) @ _vertical(np.vstack(places), np.concatenate(codes)))
    rivals, rivals_m = nearby[~among(nearby, pairs)], [np.full(count, FAR_SPACINGS * spacing_m) for count in counts]
    for own in (0, 1):
        np.minimum.at(rivals_m[own], rivals[:, own], shifts_m(rivals))
    moving = dict(zip(("mobility", "wander", "known_label"), old.habits[:, a], strict=True)) | {
        "labelled": 1.0 * (old.codes[a] != 0),
        "shift_per_noise": np.log(lengths_m / median_m),
        "shift_per_spacing": np.log(lengths_m / spacing_m),
        "rise": rises_m / lengths_m,
        "nearer_rival": np.log1p(np.minimum(rivals_m[0][a], rivals_m[1][b]) / lengths_m),
        "further_rival": np.log1p(np.maximum(rivals_m[0][a], rivals_m[1][b]) / lengths_m),
        "matched": 1.0 * among(moves, matches),
        "alike": 1.0 * (old.codes[a] == new.codes[b]),
        "same_label": np.log1p(old.same_label(np.ones(counts[0]))[a]),
        "same_label_stirred": np.log1p(old.same_label(stirred)[a]),
        "same_label_missing": np.log1p(old.same_label(1.0 * missing[0])[a] + new.same_label(1.0 * missing[1])[b]),
        "better_end_seen": np.maximum(seen[0][a], seen[1][b]),
        "worse_end_seen": np.minimum(seen[0][a], seen[1][b]),
        "neighbours_stirred": old.around(stirred)[a],
    }

    surrounded = [share >= SURROUNDED for share in seen]
    # As a detector loses things at random.
    lost = [each & mask for each, mask in zip(leftover, surrounded, strict=True)]

    def described(rows: np.ndarray, measurements: dict[str, np.ndarray]) -> Candidates:
        return Candidates(rows, measurements | {name: np.full(len(rows), value) for name, value in noise.items()})

    def vanishing(own: int) -> Candidates:
        side, rows = sides[own], np.flatnonzero(missing[own] & ~sides[own].fixed)
        nearest_m = cKDTree(places[1 - own]).query(places[own][rows])[0]
        measurements = {
            "seen": seen[own][rows],
            "seen_wider": side.around(seen[own])[rows],
            "nearest_other": np.log(nearest_m / spacing_m + 0.01),
            "has_partner": 1.0 * ~leftover[own][rows],
            "others_lost": np.full(len(rows), lost[1 - own].sum() / (surrounded[1 - own].sum() + 1)),
            "lost": (lost[own].sum() - lost[own][rows]) / (surrounded[own].sum() + 1),
        }
        return described(rows, measurements)

    motions = np.array([make_pose(translation=step) for step in after.centres[b] - before.centres[a]])
    return Comparison("centre", in_place, described(moves, moving), motions, vanishing(0), vanishing(1))


def _assigned(pairs: Pairs, costs: np.ndarray, counts: tuple[int, int]) -> Pairs:
    """The one-to-one choice of least total cost. That is concave, so one long move beats a chain of short ones."""
    rows = np.arange(counts[0])
    ends = np.vstack([pairs, np.column_stack([rows, counts[1] + rows])]).astype(np.int32)  # each may stay single
    costs = 1 + np.append(costs, np.full(counts[0], np.log1p(FAR_SPACINGS)))
    chosen = np.column_stack(min_weight_full_bipartite_matching(sparse.csr_array((costs, tuple(ends.T)))))
    return chosen[chosen[:, 1] < counts[1]].astype(int)


def _vertical(centres: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Things of one kind stand at one height, so it is the direction in which they differ least."""
    kinds = np.unique(codes, return_inverse=True)[1]
    means = np.array([np.bincount(kinds, axis) for axis in centres.T]).T / np.bincount(kinds)[:, None]
    within = centres - means[kinds]
    return np.linalg.eigh(within.T @ within + TOTAL_SCATTER * np.cov(centres.T, bias=True))[1][:, 0]


def _unbent(old: np.ndarray, new: np.ndarray, matches: Pairs) -> np.ndarray:
    steps = new[matches[:, 1]] - old[matches[:, 0]]
    warp = Warp.fit(np.repeat(old[matches[:, 0]], 3, axis=0), np.tile(np.eye(3), (len(matches), 1)), steps.ravel())
    return old + warp.at(old)
