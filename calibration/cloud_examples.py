"""Pairs of clouds cut from real and generated rooms, and degraded in the ways that real maps are."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from examples import SPLIT_OFFSET, Example, Rng, make_example, pick
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from sgalign import Scene
from sgalign.synthetic import camera_sweep, make_room, visible

SWEEPS_PER_SCAN = 40
GENERATED_ROOMS, EMPTY_ROOMS, SWEEPS_PER_GENERATED_ROOM = 40, 20, 10
MIN_POINTS = 1500
NEAR_M, APART_M = 0.05, 0.3
MIN_OVERLAP = 0.08
ATTEMPTS = 12

# Each choice with how often it is made. Hard cases are far commoner than in use, since they decide the fit.
RELATIONS = {"overlap": 0.52, "apart": 0.23, "strangers": 0.24, "scaled": 0.01}
MOST_OVERLAP = {0.3: 1, 0.5: 1, 1.0: 1}
LABELLINGS = {"labelled": 0.36, "nameless": 0.2, "predicted": 0.28, "misnamed": 0.05, "bare": 0.11}
NOISES_M = {0.0: 0.15, 0.01: 0.7, 0.02: 0.1, 0.03: 0.05}
DRIFTS_M = {0.0: 0.7, 0.01: 0.15, 0.025: 0.15}
CHANGED_SHARES = {0.0: 0.8, 0.15: 0.2}
SHELL = ("floor", "wall", "ceiling")
MISSED_SHARE = SPLIT_SHARE = 0.2
OTHER_SENSOR, THINNED, WHOLE_SCAN, OTHER_SCAN, HALVED = 0.25, 0.08, 0.06, 0.45, 0.75


@dataclass(frozen=True, eq=False)
class Scan:
    room: str
    source: str
    """'mesh', 'depth', 'generated', or 'empty': generated, with no furniture."""
    scene: Scene
    stable_ids: bool
    """Whether the room's other scans use the same ids."""
    sweeps: list[np.ndarray]
    """Masks of what a camera sees."""


def cloud_examples(data: Path, rng: Rng) -> Iterator[Example]:
    scans = list(_read_scans(data, rng))
    often = {scan: {"mesh": 1.0, "depth": 0.12, "generated": 0.11, "empty": 0.08}[scan.source] for scan in scans}
    while True:
        relation, a = pick(rng, RELATIONS), pick(rng, often)
        if relation == "strangers":  # empty rooms fit each other best, so they meet each other
            others = [
                scan for scan in scans if scan.room != a.room and (scan.source == "empty") == (a.source == "empty")
            ]
            b = pick(rng, {scan: often[scan] for scan in others})
        elif a.source == "depth" or rng.random() < OTHER_SCAN:
            b = pick(rng, {scan: weight for scan, weight in often.items() if scan.room == a.room})
        else:
            b = a
        if (cut := _cut(a, b, relation, rng)) is None:
            continue
        labelling, sensor = pick(rng, LABELLINGS), _sensor(rng)
        other_sensor = _sensor(rng) if rng.random() < OTHER_SENSOR else sensor
        rescan = a is not b and relation != "strangers"
        scenes = [
            _sensed(a, cut[0], labelling, rescan, *sensor, rng),
            _sensed(b, cut[1], labelling, rescan, *other_sensor, rng),
        ]
        source = "rescan" if rescan and a.source == b.source == "mesh" else "depth" if rescan else a.source
        one_set_of_ids = relation == "overlap" and (a is b or a.stable_ids)
        yield make_example((a.room, b.room), (relation, source, labelling), scenes, cut[2], one_set_of_ids, rng)


def _read_scans(data: Path, rng: Rng) -> Iterator[Scan]:
    for path in sorted([*data.glob("rooms/*.npz"), *data.glob("depth/*.npz")]):
        with np.load(path) as file:
            labels = dict(zip(file["label_ids"].tolist(), file["labels"].tolist(), strict=True))
            scene, room = Scene.from_points(file["points"], file["instance_ids"], labels), str(file["room"])
            if "frames" in file:
                yield Scan(room, "depth", scene, True, [np.ones(len(scene.points), bool)])
            else:
                yield Scan(room, "mesh", scene, bool(file["shared_ids"]), _sweeps(scene, SWEEPS_PER_SCAN, rng))
    for number in range(EMPTY_ROOMS):
        scene = make_room(rng)
        shell = np.isin(scene.instance_ids, [node for node, label in scene.labels.items() if label in SHELL])
        scene = Scene.from_points(scene.points[shell], scene.instance_ids[shell], scene.labels)
        yield Scan(f"empty {number}", "empty", scene, True, _sweeps(scene, SWEEPS_PER_GENERATED_ROOM, rng))
    for number in range(GENERATED_ROOMS):
        scene = make_room(rng)
        yield Scan(f"generated {number}", "generated", scene, True, _sweeps(scene, SWEEPS_PER_GENERATED_ROOM, rng))


def _sweeps(scene: Scene, count: int, rng: Rng) -> list[np.ndarray]:
    sweeps = [np.zeros(len(scene.points), bool) for _ in range(count)]
    for seen in sweeps:
        coverage, occlusion = rng.uniform(0.15, 0.5), rng.random() < 0.85
        for camera in camera_sweep(scene.points, rng):
            seen |= visible(scene.points, camera, occlusion=occlusion)
            if seen.mean() >= coverage:
                break
    return sweeps


def _cut(a: Scan, b: Scan, relation: str, rng: Rng) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Rows of each scan that are related as asked, and a sample of what they share."""
    most, half = pick(rng, MOST_OVERLAP), rng.random(len(a.scene.points)) < 0.5
    other_half = ~half if a is b else rng.random(len(b.scene.points)) < 0.5
    for _ in range(ATTEMPTS):
        seen_a, seen_b = (scan.sweeps[rng.integers(len(scan.sweeps))] for scan in (a, b))
        seen_b = seen_b | (rng.random() < WHOLE_SCAN)
        if rng.random() < HALVED and a.source != "depth":
            seen_a, seen_b = seen_a & half, seen_b & other_half
        rows_a, rows_b = np.flatnonzero(seen_a), np.flatnonzero(seen_b)
        if min(len(rows_a), len(rows_b)) < MIN_POINTS:
            continue
        sample = a.scene.points[rows_a[:: len(rows_a) // 300]]
        if relation == "strangers":
            return rows_a, rows_b, sample
        if relation == "apart":
            far = ~_near(b.scene.points[rows_b], a.scene.points[rows_a[::4]], APART_M)
            if far.mean() > 0.5 and far.sum() >= MIN_POINTS:
                return rows_a, rows_b[far], sample
        elif MIN_OVERLAP <= (near := _near(sample, b.scene.points[rows_b], NEAR_M)).mean() <= most:
            return rows_a, rows_b, sample[near]
    return None


def _near(points: np.ndarray, others: np.ndarray, limit_m: float) -> np.ndarray:
    return cKDTree(others, balanced_tree=False).query(points, distance_upper_bound=limit_m)[0] < limit_m


def _sensor(rng: Rng) -> tuple[float, float, int | None]:
    """Noise, drift, and the most points that it gives."""
    most_points = int(np.exp(rng.uniform(np.log(300), np.log(4000)))) if rng.random() < THINNED else None
    return pick(rng, NOISES_M), pick(rng, DRIFTS_M), most_points


def _sensed(
    scan: Scan,
    rows: np.ndarray,
    labelling: str,
    rescan: bool,
    noise_m: float,
    drift_m: float,
    most_points: int | None,
    rng: Rng,
) -> Scene:
    """With the sensor's errors, objects that have moved or gone, and the errors of a segmentation network."""
    rows = rng.permutation(rows)[:most_points]
    points, ids, labels = scan.scene.points[rows], scan.scene.instance_ids[rows], dict(scan.scene.labels)
    changed = 0 if rescan else pick(rng, CHANGED_SHARES)  # two real scans differ enough as they are
    for node in np.unique(ids[ids > 0]).tolist():
        own = np.flatnonzero(ids == node)
        if rng.random() < changed and np.ptp(points[own], axis=0).max() < 1.5:
            centre, turn = points[own].mean(axis=0), Rotation.from_euler("z", rng.normal(0, 0.7))
            points[own] = turn.apply(points[own] - centre) + centre + rng.normal(0, 0.5, 3) * [1, 1, 0]
            if rng.random() < 0.25:
                points[own] = np.nan
        if labelling == "bare" or (labelling == "predicted" and rng.random() < MISSED_SHARE):
            ids[own] = 0
        elif labelling == "predicted" and rng.random() < SPLIT_SHARE:
            along = points[own] @ rng.normal(size=3)
            ids[own[along > np.median(along)]], labels[node + SPLIT_OFFSET] = node + SPLIT_OFFSET, labels.get(node, "")
    if scan.source != "depth":
        waves = np.sin(points @ rng.normal(0, 0.9, (3, 3)) + rng.uniform(0, 2 * np.pi, 3))
        points += drift_m * (not rescan) * waves + rng.normal(0, noise_m, points.shape)
    relations = [relation for relation in scan.scene.relations if rng.random() < 0.7]
    attributes = {node: words for node, words in scan.scene.attributes.items() if rng.random() < 0.7}
    return Scene.from_points(points, ids, labels, relations, attributes)
