"""Pairs of clouds cut from real and generated rooms, and degraded in the ways that real maps are."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from examples import Example, Rng, make_example, pick
from real_maps import Scan, room_scans
from scipy.spatial import cKDTree

from sgalign import Scene
from sgalign.synthetic import camera_sweep, degrading, make_building, make_rescan, make_room
from sgalign.synthetic.cutting import Excerpt, sampled, sweeps

SWEEPS_PER_SCAN = 60
MIN_POINTS = 1500
NEAR_M, APART_M, LIMIT_M = 0.05, 0.3, 0.2
MIN_OVERLAP = 0.08
ATTEMPTS = 12

# Each choice with how often it is made. Hard cases are far commoner than in use, since they decide the fit.
RELATIONS = {"overlap": 0.55, "apart": 0.33, "strangers": 0.12}
MOST_OVERLAP = {0.2: 1, 0.3: 1, 0.5: 1, 1.0: 1}
LABELLINGS = {"labelled": 0.23, "nameless": 0.13, "predicted": 0.19, "misnamed": 0.03, "bare": 0.42}
NOISES_M = {0.0: 0.4, 0.01: 0.5, 0.02: 0.07, 0.03: 0.03}
DRIFTS_M = {0.0: 0.42, 0.01: 0.14, 0.02: 0.22, 0.03: 0.14, 0.045: 0.08}
WHOLES, COPIED = {"real": 0.3, "rescan": 0.3, "room": 0.15, "symmetric": 0.17, "building": 0.08}, 0.2
FUSED = {True: 0.5, False: 0.1}  # by whether the pair is bare
NEIGHBOURS, RIPPLE_M = 8, 0.012
SHELL = ("floor", "wall", "ceiling")
CHANGED, OTHER_SENSOR, THINNED, WHOLE_SCAN, OTHER_SCAN, HALVED = 0.15, 0.2, 0.06, 0.05, 0.55, 0.55


def real_rooms(data: Path, rng: Rng) -> Iterator[Example]:
    scans = room_scans(data)
    return _pairs("real rooms", scans, _cached_sweep, rng) if scans else generated_rooms(data, rng)


def generated_rooms(data: Path, rng: Rng) -> Iterator[Example]:
    """One time in three unfurnished, since those fit each other best."""
    empty, scans = rng.random() < 1 / 3, []
    for _ in range(2):
        scene = make_room(rng)
        if empty:
            shell = np.isin(scene.instance_ids, [node for node, label in scene.labels.items() if label in SHELL])
            scene = Scene.from_points(scene.points[shell], scene.instance_ids[shell], scene.labels)
        scans.append(Scan(f"room {rng.integers(2**32)}", scene, True))
    return _pairs("generated rooms", scans, cache(_sweep), rng, 5)


def whole_rooms(data: Path, rng: Rng) -> Iterator[Example]:
    """The easy end: all of a room or a building against a rescan, a part or a very copy; and symmetric rooms."""
    real = [scan for scan in room_scans(data) if not scan.whole]
    while True:
        kind, relation = (
            pick(rng, WHOLES if real else WHOLES | {"real": 0}),
            pick(rng, {"overlap": 0.85, "strangers": 0.15}),
        )
        scans = _whole_scans(kind, real, rng)
        if relation == "strangers":
            scans[1] = _whole_scans(kind, [scan for scan in real if scan.room != scans[0].room] or real, rng)[0]
        parts, labelling, exact = [], pick(rng, LABELLINGS), rng.random() < COPIED
        sensor = (0.0, 0.0, np.inf) if exact else _sensor(rng)
        for scan in scans:
            along = scan.scene.points @ (rng.normal(size=3) * [1, 1, 0])
            seen = (along <= np.quantile(along, rng.choice([1, 1, rng.uniform(0.4, 1)]))) & (
                rng.random(len(along)) < (1 if exact else rng.choice([0.5, 0.9]))
            )
            parts.append(labelled(_sensed(scan, seen, False, True, *sensor, rng), labelling, rng))
        probe, same_ids = parts[0].scene.points[::50], relation == "overlap" and scans[0].stable_ids
        limit_m = LIMIT_M * (2 if kind == "building" else 1.25)
        yield make_example(
            "real rooms" if kind == "real" else "generated rooms",
            (scans[0].room, scans[1].room),
            relation,
            parts,
            probe,
            limit_m,
            same_ids,
            rng,
            kind == "symmetric",
        )


def _whole_scans(kind: str, real: list[Scan], rng: Rng) -> list[Scan]:
    name = f"room {rng.integers(2**32)}"
    if kind == "real":
        first = real[rng.integers(len(real))]
        return [first, pick(rng, {scan: 1.0 for scan in real if scan.room == first.room})]
    if kind == "rescan":
        rescan = make_rescan(rng)
        return [Scan(name, rescan.before, True), Scan(name, rescan.after, True)]
    scene = make_building(rng, rng.integers(2, 7)).scene if kind == "building" else make_room(rng)
    if kind == "symmetric":
        points = scene.points - scene.points.mean(axis=0)
        points, ids = points[points[:, 0] < 0], scene.instance_ids[points[:, 0] < 0]
        labels = {**scene.labels, **{node + max(scene.ids): label for node, label in scene.labels.items()}}
        scene = Scene.from_points(
            np.vstack([points, points * [-1, -1, 1]]), np.append(ids, ids + max(scene.ids)), labels
        )
    return [Scan(name, scene, True)] * 2


def _sweep(scan: Scan, number: int) -> np.ndarray:
    """A mask of what a camera sees, from one glance to half the room."""
    points, rng = scan.scene.points, np.random.default_rng([number, len(scan.scene.points)])
    if scan.whole:
        return np.ones(len(points), bool)
    frames = camera_sweep(points, rng)
    return next(sweeps(points, frames, rng.uniform(0.25, 0.7) ** 2, occlusion=rng.random() < 0.88))[0]


_cached_sweep = cache(_sweep)


def _pairs(
    family: str,
    scans: list[Scan],
    sweep: Callable[[Scan, int], np.ndarray],
    rng: Rng,
    sweep_count: int = SWEEPS_PER_SCAN,
) -> Iterator[Example]:
    often = {scan: 0.1 if scan.whole else 1.0 for scan in scans}
    while True:
        relation, a = pick(rng, RELATIONS), pick(rng, often)
        b = a
        if relation == "strangers" or a.whole or rng.random() < OTHER_SCAN:
            others = {
                s: weight
                for s, weight in often.items()
                if s is not a and (s.room == a.room) != (relation == "strangers")
            }
            b = pick(rng, others) if others else a
        masks = ([sweep(scan, int(rng.integers(sweep_count))) for scan in (a, b)] for _ in range(ATTEMPTS))
        if (cut := _cut(a, b, masks, relation, rng)) is None:
            continue
        labelling, sensor = pick(rng, LABELLINGS | ({"bare": 0.17} if relation == "apart" else {})), _sensor(rng)
        sensors = sensor, _sensor(rng) if rng.random() < OTHER_SENSOR else sensor
        if labelling != "bare":  # a scan is seldom segmented before it has been optimised as a whole
            sensors = tuple((noise_m, drift_m / 2, most) for noise_m, drift_m, most in sensors)
        changed = a is b and rng.random() < CHANGED  # two real scans differ enough as they are
        sensed = _fused if rng.random() < FUSED[labelling == "bare"] and not a.whole and not b.whole else _sensed
        parts = [
            sensed(scan, seen, changed, a is b, *own, rng)
            for scan, seen, own in zip((a, b), cut, sensors, strict=False)
        ]
        reshaping = np.diag(
            [*rng.choice([-1, 1], 2) * np.exp(rng.uniform(-0.25, 0.25, 2)), np.exp(rng.uniform(-0.15, 0.15)), 1]
        )
        parts = [
            labelled(replace(part, scene=part.scene.transformed(reshaping)), labelling, rng) for part in parts
        ]  # a room that nobody has seen
        one_set_of_ids = relation == "overlap" and (a is b or a.stable_ids)
        yield make_example(
            family, (a.room, b.room), relation, parts, cut[2] @ reshaping[:3, :3], LIMIT_M, one_set_of_ids, rng
        )


def _cut(
    a: Scan, b: Scan, masks: Iterator[list[np.ndarray]], relation: str, rng: Rng
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """A mask of each scan, so that they are related as asked, and a sample of what they share."""
    most, half = pick(rng, MOST_OVERLAP), rng.random(len(a.scene.points)) < 0.5
    other_half = ~half if a is b else rng.random(len(b.scene.points)) < 0.5
    halved, whole = rng.random() < HALVED and not a.whole, rng.random() < WHOLE_SCAN
    for seen_a, seen_b in masks:
        seen_a, seen_b = (seen_a & half, (seen_b | whole) & other_half) if halved else (seen_a, seen_b | whole)
        ours, theirs = a.scene.points[seen_a], b.scene.points[seen_b]
        if min(len(ours), len(theirs)) < MIN_POINTS:
            continue
        sample = ours[:: len(ours) // 300]
        if relation == "strangers":
            return seen_a, seen_b, sample
        if relation == "apart":
            seen_b[seen_b] = far = ~near(theirs, ours[::6], APART_M)
            if far.mean() > 0.5 and far.sum() >= MIN_POINTS:
                return seen_a, seen_b, sample
        elif MIN_OVERLAP <= (shared := near(sample, theirs, NEAR_M)).mean() <= most:
            return seen_a, seen_b, sample[shared]
    return None


def near(points: np.ndarray, others: np.ndarray, limit_m: float) -> np.ndarray:
    tree = cKDTree(others, leafsize=64, balanced_tree=False, compact_nodes=False)
    return tree.query(points, distance_upper_bound=limit_m)[0] < limit_m


def _sensor(rng: Rng) -> tuple[float, float, float]:
    """Noise, drift, and the most points that it gives."""
    most_points = np.exp(rng.uniform(np.log(600), np.log(4000))) if rng.random() < THINNED else np.inf
    return pick(rng, NOISES_M), pick(rng, DRIFTS_M), most_points


def _sensed(
    scan: Scan,
    seen: np.ndarray,
    changed: bool,
    one_scan: bool,
    noise_m: float,
    drift_m: float,
    most_points: float,
    rng: Rng,
) -> Excerpt:
    part = sampled(Excerpt.of(scan.scene), seen, rng, min(most_points / seen.sum(), 1))
    if changed:
        part = degrading.remove_objects(degrading.move_objects(part, 0.12, rng), 0.04 * rng.integers(2), rng)
    if drift_m:
        part = degrading.add_drift(replace(part, origin=part.scene), drift_m * (1 if one_scan else 0.5), rng)
        part = replace(part, origin=scan.scene)
        middle = part.scene.points.mean(axis=0)  # a depth camera's own scale is a percent or two off
        part = part.with_vertices(middle + (part.scene.points - middle) * rng.normal(1, drift_m / 3))
    return degrading.add_noise(part, noise_m, rng) if noise_m and not scan.whole else part


def _fused(
    scan: Scan,
    seen: np.ndarray,
    changed: bool,
    one_scan: bool,
    noise_m: float,
    drift_m: float,
    most_points: float,
    rng: Rng,
) -> Excerpt:
    """As from a few seconds of a depth camera: dense and smooth, with rounded edges, and rippled on its far side."""
    rows = np.repeat(np.flatnonzero(seen), int(np.clip(rng.uniform(9000, 25_000) / seen.sum(), 1, 6)))
    around = _neighbours(scan)[rows, : rng.integers(3, NEIGHBOURS + 1)]
    shares = rng.random(around.shape) ** 3
    points = np.einsum("ik,ikd->id", shares / shares.sum(axis=1, keepdims=True), scan.scene.points[around])
    remoteness = np.linalg.norm(points - points[rng.integers(len(points))], axis=1, keepdims=True)
    waves = np.sin(np.float32(points @ rng.normal(0, rng.uniform(3, 12), (3, 9)) + rng.uniform(0, 2 * np.pi, 9)))
    points += RIPPLE_M * rng.random() * remoteness / remoteness.mean() * waves.reshape(-1, 3, 3).sum(axis=1)
    fused = replace(scan, scene=Scene.from_points(points, scan.scene.instance_ids[rows], scan.scene.labels))
    part = _sensed(fused, np.ones(len(rows), bool), changed, one_scan, noise_m / 4, drift_m, most_points, rng)
    return replace(part, origin=scan.scene)


@lru_cache(maxsize=256)
def _neighbours(scan: Scan) -> np.ndarray:
    return cKDTree(scan.scene.points).query(scan.scene.points, NEIGHBOURS)[1].astype(np.int32)


def labelled(part: Excerpt, labelling: str, rng: Rng) -> Excerpt:
    """With true labels, with none, or with the errors of a segmentation network."""
    if labelling == "bare":
        return Excerpt.of(Scene.from_points(part.scene.points))
    if labelling == "nameless":
        return replace(part, scene=replace(part.scene, labels={}))
    if labelling == "predicted":
        part = degrading.split_objects(degrading.miss_objects(part, 0.2, rng), 0.18, rng)
    return degrading.mislabel_objects(part, {"predicted": 0.3, "misnamed": 1.0}.get(labelling, 0), rng)
