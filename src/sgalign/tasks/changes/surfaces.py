"""Measures the changes between two aligned clouds: which surfaces stayed, what was seen empty, and what fits where."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from sgalign.aligner.resolution import voxel_m_for
from sgalign.geometry.icp import MIN_FACING
from sgalign.geometry.rigid import fit_pose, moved, rmse_m
from sgalign.scene import Scene
from sgalign.settings import Settings
from sgalign.tasks.changes.candidates import (
    NEIGHBOURS,
    Candidates,
    Comparison,
    Pairs,
    among,
    as_pairs,
    fixtures,
    nearest_alike,
    one_to_one,
    unpaired,
)
from sgalign.tasks.changes.motions import SCALES, Sightings, main_axes
from sgalign.tasks.changes.scans import Objects, PlacedScan, spacing_m
from sgalign.tasks.changes.warp import Warp
from sgalign.tasks.scenes import label_hashes

VOXEL_SPREADS = 0.2  # of the typical object: the aligner's voxel for a whole building would hide a chair
MOST_REFINEMENT = 8.0
SPACING_OBJECTS = 5
SAMPLES, MOTION_SAMPLES = 100, 1000  # per object
WARP_SAMPLES, WARP_REACHES = 1500, (4.0, 2.0, 1.2)  # in voxels, for each round of finding neighbours
NOISE_MEDIANS = 3.0  # a point is on a surface within this many times the two scans' median disagreement
TOLERANCE_VOXELS = (0.25, 0.7)  # but within these bounds
TOUCHING = 0.1  # of either sighting: enough to pair two that agree on what the object is
COVERED = 0.6  # of a sighting: its surface is still there
IN_PLACE = 0.9  # of either sighting: no motion could explain them better
CLEAR_VOXELS, HIDDEN_VOXELS = 1.0, -2.0  # clearances beyond which a point was seen through, or lay behind something
NEARBY_VOXELS = 4.0
LEAST_POINTS = 12  # fewer make no shape, and may be a stray label
CANDIDATES = 3  # per missing object, of those that it may have become: by label, and again by size
SIZE_RATIO = 1.6  # between two sightings of one object, where no label speaks for them
NEAR_VOXELS = 1 / 3  # two sightings coincide within this, or within their spacing
LEAST_MOVE_VOXELS, LEAST_GAIN = 0.4, 0.05
SURROUNDING_SURFELS = 600
WALL_LIKE_VOXELS = 6.0  # a flat thing that spreads further than this is part of the building


@dataclass(frozen=True, eq=False)
class _Side:
    """One scan, held against the other."""

    objects: Objects
    codes: np.ndarray
    movable: np.ndarray
    shares: sparse.csr_array
    """(own nodes, other's nodes) the share of each one's samples that lie on each of the other's."""
    place: dict[str, np.ndarray]
    """Per node, what the other scan shows where it lacks this object's surface."""

    @property
    def absent(self) -> np.ndarray:
        return self.place["lacking"] > 1 - COVERED

    def share(self, pairs: Pairs) -> np.ndarray:
        return self.shares[pairs[:, 0], pairs[:, 1]] if len(pairs) else np.empty(0)


def compare_surfaces(before: Scene, after: Scene, T: np.ndarray, matches: Pairs, settings: Settings) -> Comparison:
    """`T` takes `before` onto `after`, in whose frame all is measured."""
    objects, counts = (Objects(before), Objects(after)), (len(before.ids), len(after.ids))
    voxel_m = settings.voxel_m or _voxel_m(voxel_m_for((before, after), settings), objects)
    scans = PlacedScan(before, voxel_m, T), PlacedScan(after, voxel_m, np.eye(4))
    warp, tolerance_m = _warp(*scans)
    old = _side(before, objects[0], T, scans[1], warp, tolerance_m, counts[1])
    new = _side(after, objects[1], np.eye(4), scans[0], warp.reversed(), tolerance_m, counts[0])

    pairs = np.column_stack((old.shares + new.shares.T).nonzero()).astype(int)
    forward, backward = old.share(pairs), new.share(pairs[:, ::-1])
    most, least = np.maximum(forward, backward), np.minimum(forward, backward)
    alike = ((old.codes[pairs[:, 0]] == new.codes[pairs[:, 1]]) & (old.codes[pairs[:, 0]] != 0)) | among(pairs, matches)
    touching = np.flatnonzero((alike & (most >= TOUCHING)) | (least >= COVERED))
    best = touching[one_to_one(pairs[touching], (most + least)[touching])]
    # An unpaired object that lies on one like it is a piece of that: the two scans drew the boundary differently.
    free = unpaired(counts, pairs[best])
    pieces = alike & ((free[0][pairs[:, 0]] & (forward >= COVERED)) | (free[1][pairs[:, 1]] & (backward >= COVERED)))
    in_place = np.vstack([pairs[best], pairs[pieces]])

    nudged = pairs[best[most[best] < IN_PLACE]]
    nudged = nudged[old.movable[nudged[:, 0]] & new.movable[nudged[:, 1]]]
    free = [mask & side.movable for mask, side in zip(unpaired(counts, in_place), (old, new), strict=True)]
    loose = [side.movable & (mask | side.absent) for mask, side in zip(free, (old, new), strict=True)]
    places = moved(T, before.centres), after.centres
    sizes = [np.log(each.spreads_m + voxel_m / 2) for each in objects]
    by_label = nearest_alike(places, (old.codes, new.codes), loose, CANDIDATES)
    by_size = nearest_alike((sizes[0], sizes[1]), (0 * old.codes, 0 * new.codes), free, CANDIDATES)
    by_size = by_size[np.abs(sizes[0][by_size[:, 0]] - sizes[1][by_size[:, 1]]).max(axis=1) < np.log(SIZE_RATIO)]
    by_label = by_label[(old.codes[by_label[:, 0]] != 0) & (free[0][by_label[:, 0]] | free[1][by_label[:, 1]])]
    asked = np.unique(np.vstack([nudged, by_label, by_size]), axis=0)
    moves, motions = _moves(asked, old, new, scans, T, warp)
    moves.measurements["in_place"] = 1.0 * among(moves.rows, nudged)

    merit = np.sum([moves.measurements[name] for name in ("worse_fit", "alike", "less_lacking")], axis=0)
    best_moves = one_to_one(moves.rows, merit)

    def vanishing(side: _Side, own: int) -> Candidates:
        rows = np.flatnonzero(free[own] & side.absent)
        size = np.log(side.objects.spreads_m[rows] / voxel_m + 0.1)
        shape = {
            "thickness": size[:, 0],
            "length": size[:, 2],
            "points": np.log(side.objects.counts[rows].clip(max=200)),
        }
        elsewhere = {name: np.zeros(counts[own]) for name in ("better_fit", "worse_fit", "alike")}
        for name, values in elsewhere.items():
            np.maximum.at(values, moves.rows[best_moves, own], moves.measurements[name][best_moves])
        per_node = side.place | {f"{name}_elsewhere": values for name, values in elsewhere.items()}
        return Candidates(rows, {name: values[rows] for name, values in per_node.items()} | shape)

    return Comparison("surface", in_place, moves, motions, vanishing(old, 0), vanishing(new, 1))


def _voxel_m(aligners_m: float, both: tuple[Objects, Objects]) -> float:
    """Finer than the aligner's where the objects are small, as far as the sparser scan supports that."""
    wanted_m = [aligners_m / MOST_REFINEMENT]
    for objects in both:
        by_size = np.argsort(objects.spreads_m[:, 2])
        typical = by_size[max(len(by_size) - SPACING_OBJECTS, 0) // 2 :][:SPACING_OBJECTS]
        spacings_m = [spacing_m(cKDTree(objects.points(node, 5 * MOTION_SAMPLES))) for node in typical]
        wanted_m += [VOXEL_SPREADS * np.median(objects.spreads_m[typical, 2]), np.median(spacings_m)]
    return min(aligners_m, float(max(wanted_m)))


def _warp(old: PlacedScan, new: PlacedScan) -> tuple[Warp, float]:
    """How the scans are bent against each other, and how closely their surfaces then agree."""
    every = 1 + len(old.points) // WARP_SAMPLES
    points, normals = old.points[::every], old.normals[::every]
    shifts = np.zeros_like(points)
    for reach in WARP_REACHES:
        distances_m, rows, offsets_m = (values[:, 0] for values in new.nearest(points + shifts, reach))
        facing = np.isfinite(distances_m) & (np.abs((normals * new.normals[rows]).sum(axis=1)) > MIN_FACING)
        wanted_m = offsets_m + (shifts * new.normals[rows]).sum(axis=1)
        warp = Warp.fit(points[facing], new.normals[rows[facing]], wanted_m[facing])
        shifts = warp.at(points)
    typical_m = np.median(np.abs(offsets_m[facing])) if facing.any() else np.inf
    return warp, float(np.clip(NOISE_MEDIANS * typical_m, *np.multiply(TOLERANCE_VOXELS, old.cloud.voxel_m)))


def _side(
    scene: Scene, objects: Objects, T: np.ndarray, other: PlacedScan, warp: Warp, tolerance_m: float, others: int
) -> _Side:
    count, voxel_m = len(scene.ids), other.cloud.voxel_m
    sampled = np.minimum(objects.counts, SAMPLES)
    nodes = np.repeat(np.arange(count), sampled)
    points = moved(T, np.concatenate([objects.points(node, SAMPLES) for node in range(count)]))
    points += warp.at(points)
    gaps_m, under = other.off_surface(points)
    on = gaps_m < tolerance_m
    shares = sparse.csr_array((1 / sampled[nodes[on]], (nodes[on], under[on])), (count, others + 1))[:, :others]

    points, nodes = points[~on], nodes[~on]
    lacking, clearances = np.bincount(nodes, minlength=count), other.clearances(points)
    known, beside = np.isfinite(clearances), np.isfinite(gaps_m[~on])
    outcomes = {
        "seen_through": known & (clearances > CLEAR_VOXELS),
        "hidden": (clearances < HIDDEN_VOXELS) & ~beside,
        "unobserved": ~known & ~beside,
        "beside_surface": beside,
        "near_surface": np.isfinite(other.nearest(points, NEARBY_VOXELS)[0][:, 0]),
    }
    place = {name: np.bincount(nodes, found, count) / np.maximum(lacking, 1) for name, found in outcomes.items()}
    place["lacking"] = lacking / np.maximum(sampled, 1)
    absent = place["lacking"] > 1 - COVERED
    neighbours = cKDTree(scene.centres).query(scene.centres, range(1, min(NEIGHBOURS + 1, count) + 1))[1]
    place["neighbours_lacking"] = (absent[neighbours].sum(axis=1) - absent) / NEIGHBOURS
    place["all_lacking"] = np.full(count, absent @ objects.counts / max(objects.counts.sum(), 1))

    codes, (thickness_m, _, length_m) = label_hashes(scene), objects.spreads_m.T
    wall_like = (codes == 0) & (thickness_m < voxel_m) & (length_m > WALL_LIKE_VOXELS * voxel_m)
    return _Side(objects, codes, ~fixtures(scene) & ~wall_like & (objects.counts >= LEAST_POINTS), shares, place)


def _moves(
    asked: Pairs, old: _Side, new: _Side, scans: tuple[PlacedScan, PlacedScan], T: np.ndarray, warp: Warp
) -> tuple[Candidates, np.ndarray]:
    """Register each pair of sightings. Those that the motion explains no better than standing still drop out."""
    voxel_m, axes = scans[0].cloud.voxel_m, main_axes(scans[1].normals)
    pairs, motions, figures = [], [], []
    for a, b in asked.tolist():
        points = moved(T, old.objects.points(a, MOTION_SAMPLES))
        sightings = Sightings(points, new.objects.points(b, MOTION_SAMPLES), NEAR_VOXELS * voxel_m)
        still = fit_pose(points, points + warp.at(points))
        best, (unmoved,) = sightings.best_fit(axes, still), sightings.fits(still[None])
        shift_m = rmse_m(best.motion, still, points)
        if best.quality - unmoved.quality < LEAST_GAIN or shift_m < LEAST_MOVE_VOXELS * voxel_m:
            continue
        # A scan may also be bent locally. Then an object moves as its surroundings do.
        around = scans[0].tree.query(points.mean(axis=0), range(1, min(SURROUNDING_SURFELS, scans[0].tree.n) + 1))[1]
        around = around[scans[0].cloud.surface.nodes[around] != a]
        drifted = sightings.fits(scans[0].refined(around, scans[1], still[None], SCALES))[0] if len(around) else unmoved
        size_m = old.objects.spreads_m[a, 2] + sightings.near_m
        pairs.append((a, b))
        motions.append(best.motion)
        figures.append((*sorted(best.shares), unmoved.quality, drifted.quality, shift_m, size_m, sightings.near_m))
    rows = as_pairs(pairs)
    a, b = rows.T
    worse, better, unmoved_fit, drifted_fit, shifts_m, sizes_m, near_m = np.reshape(figures, (-1, 7)).T
    standing = np.maximum(unmoved_fit, drifted_fit)
    measurements = {
        "gain": ((2 * better + worse) / 3 - standing) / (1 + LEAST_GAIN - standing),
        "worse_fit": worse,
        "better_fit": better,
        "unmoved_fit": unmoved_fit,
        "drifted_fit": drifted_fit,
        "shift": np.log(shifts_m / voxel_m),
        "detail": np.log(sizes_m / near_m),
        "thickness": np.log(old.objects.spreads_m[a, 0] / near_m + 0.1),
        "alike": 1.0 * (old.codes[a] == new.codes[b]) * (old.codes[a] != 0),
        "unalike": 1.0 * (old.codes[a] != new.codes[b]) * (old.codes[a] != 0) * (new.codes[b] != 0),
        "rival_fit": _best_rival(rows, worse + better) - (worse + better),
    }
    for name in old.place:
        ends = old.place[name][a], new.place[name][b]
        measurements |= {f"more_{name}": np.maximum(*ends), f"less_{name}": np.minimum(*ends)}
    return Candidates(rows, measurements), np.array(motions)


def _best_rival(pairs: Pairs, merit: np.ndarray) -> np.ndarray:
    """Per pair, the greatest merit of another that shares an object with it."""
    rival = np.zeros(len(pairs))
    for rows in pairs.T:
        order = np.lexsort((-merit, rows))
        first = np.searchsorted(rows[order], rows)
        other = order[np.minimum(first + (order[first] == np.arange(len(rows))), len(rows) - 1)]
        rival = np.maximum(rival, merit[other] * (rows[other] == rows) * (other != np.arange(len(rows))))
    return rival
