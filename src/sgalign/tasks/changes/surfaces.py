"""Changes between two aligned clouds: which surfaces stayed, which places were seen empty, and what fits where."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sgalign.aligner.resolution import voxel_m_for
from sgalign.geometry.rigid import rmse_m
from sgalign.result import Alignment
from sgalign.scene import Scene
from sgalign.settings import Settings
from sgalign.tasks.changes.candidates import Findings, best_pairs, fixtures, matched, same_label
from sgalign.tasks.changes.motions import Sightings, main_axes
from sgalign.tasks.changes.scans import SAMPLES, Visit

NOISE_MEDIANS = 3.0  # a point is on a surface within this many times the two scans' median disagreement
NOISE_SAMPLES = 3000
TOLERANCE_VOXELS = (0.25, 0.7)  # but within these bounds
TOUCHING = 0.1  # of either sighting: enough to pair two that agree on what the object is
COVERED = 0.6  # of a sighting: its surface is still there
IN_PLACE = 0.9  # of either sighting: no motion could explain them better
SEEN = 0.6  # of an object's surroundings: its place was scanned
NEAR_PATCHES, WIDER_PATCHES = 16, 100  # the surroundings: what an object touches or hides, and its corner of the room
LEAST_POINTS = 12  # fewer make no shape, and may be a stray label
CANDIDATES = 4  # per missing object, of those that it may have become
SIZE_RATIO = 1.6  # between two sightings of one object, where no label speaks for them
ALIKE_FIT, UNALIKE_FIT = 0.55, 0.85
NEARNESS = 0.2  # in units of fit: between twins, the shorter move is the likelier
LEAST_MOVE_VOXELS = 0.4
LEAST_GAIN, GAIN_SHARE = 0.1, 0.3  # of fit, outright and of what was unexplained, that a motion must bring
DRIFT_SHARE = 0.5  # if moving with its surroundings brings this much of that gain, the scan bent and nothing moved
WALL_LIKE_VOXELS = 6.0  # a flat thing that spreads further than this is part of the building


@dataclass(frozen=True, eq=False)
class _Side:
    """One visit, held against the other."""

    own: Visit
    other: Visit
    on: list[np.ndarray]
    """Per node, which of its samples lie on the other's surface."""
    shares: np.ndarray
    """(own nodes, other's nodes) the share of each one's samples that lie on each of the other's."""
    fixed: np.ndarray

    @cached_property
    def absent(self) -> set[int]:
        """The nodes whose surface the other scan lacks."""
        return {node for node, on in enumerate(self.on) if on.mean() < COVERED}

    def vacated(self, node: int, changed: Set[int] = frozenset()) -> bool:
        """Whether the other scan looked at the places where it lacks this object's surface.

        Whoever scans the floor under a chair and the wall behind it would have scanned the chair. Objects known to
        have `changed` bear no such witness, nor do smaller ones, which it may have carried off.
        """
        size = len(self.own.objects[node])
        smaller = {other for other in self.absent if len(self.own.objects[other]) < size}
        lacking = self.own.objects[node][:SAMPLES][~self.on[node]]
        points = lacking if len(lacking) else self.own.objects[node]
        return self.other.scanned_share(self.own.surroundings(points, {node, *changed, *smaller}, NEAR_PATCHES)) >= SEEN

    def drift(self, node: int) -> np.ndarray:
        """The small motion that best lays an object's surroundings on the other scan, which may be bent there."""
        around = np.unique(self.own.surroundings(self.own.objects[node], {node}, WIDER_PATCHES), axis=0)
        return self.other.settled(around)

    def gone(self, missing: set[int], moved: set[int]) -> set[int]:
        """Those of the missing objects whose place was scanned. The largest are judged first: they carry the rest."""
        gone: set[int] = set()
        for node in sorted(missing, key=lambda node: len(self.own.objects[node]), reverse=True):
            if self.is_movable(node) and self.vacated(node, moved | gone):
                gone.add(node)
        return gone

    def is_movable(self, node: int) -> bool:
        return not self.fixed[node] and len(self.own.objects[node]) >= LEAST_POINTS


def compare_surfaces(before: Scene, after: Scene, alignment: Alignment, settings: Settings) -> Findings:
    """`before` is already in the frame of `after`."""
    old, new = _sides(before, after, voxel_m_for((before, after), settings))
    alike, agreed = same_label(before, after), matched(before, after, alignment)
    judge = _Judge(old, new, voxel_m_for((before, after), settings))

    most, least = np.maximum(old.shares, new.shares.T), np.minimum(old.shares, new.shares.T)
    rows, columns = np.nonzero(((alike | agreed) & (most >= TOUCHING)) | (least >= COVERED))
    in_place = best_pairs(rows, columns, (most + least)[rows, columns])
    moved = {pair: motion for pair in in_place if most[pair] < IN_PLACE and (motion := judge.shift(*pair)) is not None}
    unchanged = [pair for pair in in_place if pair not in moved]
    unchanged += _pieces(old, in_place, alike | agreed)
    unchanged += [(row, column) for column, row in _pieces(new, [(b, a) for a, b in in_place], (alike | agreed).T)]

    missing = set(range(len(before.ids))) - {row for row, _ in [*unchanged, *moved]}
    fresh = set(range(len(after.ids))) - {column for _, column in [*unchanged, *moved]}
    gone, come = old.gone(missing, {row for row, _ in moved}), new.gone(fresh, {column for _, column in moved})
    moved |= judge.relocations(missing, fresh, gone, come, alike, agreed)
    return Findings(
        sorted(set(unchanged)),
        moved,
        removed=list((gone & old.absent) - {row for row, _ in moved}),
        added=list((come & new.absent) - {column for _, column in moved}),
    )


def _sides(before: Scene, after: Scene, voxel_m: float) -> tuple[_Side, _Side]:
    first, second = Visit(before, voxel_m), Visit(after, voxel_m)
    gaps_m = second.off_surface(first.points[:NOISE_SAMPLES])[0]
    typical_m = np.median(gaps_m[np.isfinite(gaps_m)]) if np.isfinite(gaps_m).any() else np.inf
    tolerance_m = np.clip(NOISE_MEDIANS * typical_m, *np.multiply(TOLERANCE_VOXELS, voxel_m))

    def side(scene: Scene, own: Visit, other: Visit) -> _Side:
        on, shares = [], np.zeros((len(own.objects), len(other.objects) + 1), np.float32)
        for node, points in enumerate(own.objects):
            off_m, under = other.off_surface(points[:SAMPLES])
            on.append(off_m < tolerance_m)
            shares[node] = np.bincount(under + 1, on[-1], shares.shape[1]) / len(under)
        wall_like = [
            node not in scene.labels and _is_wall_like(points, voxel_m)
            for node, points in zip(scene.ids, own.objects, strict=True)
        ]
        return _Side(own, other, on, shares[:, 1:], fixtures(scene) | wall_like)

    return side(before, first, second), side(after, second, first)


def _is_wall_like(points: np.ndarray, voxel_m: float) -> bool:
    thickness_m, _, length_m = _spreads_m(points)
    return bool(thickness_m < voxel_m and length_m > WALL_LIKE_VOXELS * voxel_m)


def _spreads_m(points: np.ndarray) -> np.ndarray:
    return np.sqrt(np.abs(np.linalg.eigvalsh(np.cov(points[:SAMPLES].T, bias=True))))


def _pieces(side: _Side, paired: list[tuple[int, int]], alike: np.ndarray) -> list[tuple[int, int]]:
    """Unpaired objects that lie on one like them: the two visits drew the boundary differently."""
    unpaired = sorted(set(range(len(side.shares))) - {node for node, _ in paired})
    hosts = side.shares[unpaired].argmax(axis=1).tolist()
    return [pair for pair in zip(unpaired, hosts, strict=True) if alike[pair] and side.shares[pair] >= COVERED]


class _Judge:
    """Tests whether one object's motion explains two sightings."""

    def __init__(self, old: _Side, new: _Side, voxel_m: float) -> None:
        self._old, self._new, self._voxel_m = old, new, voxel_m
        self._axes = main_axes(new.own.points, new.own.tree)
        self._near_m = max(voxel_m / 3, 0.7 * max(old.own.spacing_m, new.own.spacing_m))

    def shift(self, row: int, column: int) -> np.ndarray | None:
        """The motion of an object that still touches its old place; None if it is only seen from another side."""
        old, new = self._old, self._new
        if not (old.is_movable(row) and new.is_movable(column)):
            return None
        if not (old.vacated(row) and new.vacated(column)):
            return None
        sightings = self._sightings(row, column)
        still, best = sightings.fit(np.eye(4)).quality, sightings.best_fit(self._axes)
        gain = best.quality - still
        if gain < max(LEAST_GAIN, GAIN_SHARE * (1 - still)):
            return None
        if rmse_m(best.motion, np.eye(4), old.own.objects[row]) < LEAST_MOVE_VOXELS * self._voxel_m:
            return None
        return None if sightings.fit(old.drift(row)).quality - still > DRIFT_SHARE * gain else best.motion

    def relocations(
        self, missing: set[int], fresh: set[int], gone: set[int], come: set[int], alike: np.ndarray, agreed: np.ndarray
    ) -> dict[tuple[int, int], np.ndarray]:
        """Pair missing objects with fresh ones of the same shape.

        One of the two places must have been seen empty, or they may be twins of which each visit saw one.
        """
        old, new = self._old, self._new
        arrivals = np.array(sorted(filter(new.is_movable, fresh)), int)
        places = np.array([new.own.objects[column].mean(axis=0) for column in arrivals]).reshape(-1, 3)
        sizes_m = np.array([_spreads_m(new.own.objects[column]) for column in arrivals]).reshape(-1, 3) + self._near_m
        motions, merits = {}, []
        for row in sorted(filter(old.is_movable, missing)):
            ratios = np.exp(np.abs(np.log(sizes_m / (_spreads_m(old.own.objects[row]) + self._near_m))).max(axis=1))
            named = alike[row, arrivals]
            witnessed = np.isin(arrivals, list(come))
            possible = (named & (witnessed | (row in gone))) | ((ratios < SIZE_RATIO) & witnessed & (row in gone))
            distances_m = np.linalg.norm(places - old.own.objects[row].mean(axis=0), axis=1)
            order = np.lexsort((distances_m, ~agreed[row, arrivals], ~named))
            for pick in order[possible[order]][:CANDIDATES]:
                column = int(arrivals[pick])
                fit = self._sightings(row, column).best_fit(self._axes)
                if fit.quality >= ALIKE_FIT if alike[row, column] else min(fit.shares) >= UNALIKE_FIT:
                    motions[row, column] = fit.motion
                    evidence = fit.quality + named[pick] + witnessed[pick] + (row in gone)
                    merits.append(evidence + NEARNESS / (1 + distances_m[pick]))
        rows, columns = np.array(list(motions), int).reshape(-1, 2).T
        return {pair: motions[pair] for pair in best_pairs(rows, columns, np.array(merits))}

    def _sightings(self, row: int, column: int) -> Sightings:
        return Sightings(self._old.own.objects[row], self._new.own.objects[column], self._near_m)
