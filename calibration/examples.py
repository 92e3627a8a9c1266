"""Pairs with known answers, cut from real and generated rooms and degraded in the ways that real maps are."""

import gzip
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from sgalign import Scene
from sgalign.geometry.rigid import moved
from sgalign.synthetic import camera_sweep, disguise, make_room, visible

Rng = np.random.Generator

SPLIT_OFFSET = 100_000  # the second half of a split object has its id plus this
NEAR_M = 0.05
SWEEPS_PER_SCAN = 30
GENERATED_ROOMS = 24


@dataclass(frozen=True, eq=False)
class Example:
    rooms: tuple[str, str]
    kind: str
    src: Scene
    ref: Scene
    T_ref_from_src: np.ndarray | None
    """None for two different places."""
    shared: np.ndarray
    """The source's points on which the error of a pose is measured."""
    same: np.ndarray | None
    """(n_src, n_ref): which nodes are one object, where that is known."""


@dataclass(frozen=True, eq=False)
class Scan:
    room: str
    scene: Scene
    stable_ids: bool
    """Whether the room's other scans use the same ids."""
    sweeps: list[np.ndarray]
    """Masks of what a camera sees."""


def _example(
    rooms: tuple[str, str], kind: str, a: Scene, b: Scene, shared: np.ndarray, ids_agree: bool, rng: Rng
) -> Example:
    src, ref = disguise(a, rng), disguise(b, rng)
    things = [np.array([view.true_ids[i] % SPLIT_OFFSET for i in view.scene.ids]) for view in (src, ref)]
    same = things[0][:, None] == things[1] if ids_agree else None
    T = ref.T_from(src) if rooms[0] == rooms[1] else None
    return Example(rooms, kind, src.scene, ref.scene, T, moved(src.T_view_from_scene, shared), same)


def _relabelled(scene: Scene, wrong: float, rng: Rng) -> Scene:
    """With that share of wrong labels. Past 1, there are none."""
    words = sorted(set(scene.labels.values()))
    labels = {i: str(rng.choice(words)) if rng.random() < wrong else word for i, word in scene.labels.items()}
    return replace(scene, labels={} if wrong > 1 else labels)


# Clouds


def _sweep(points: np.ndarray, rng: Rng) -> np.ndarray:
    seen, coverage, occlusion = np.zeros(len(points), bool), rng.uniform(0.15, 0.5), rng.random() < 0.85
    for camera in camera_sweep(points, rng):
        seen |= visible(points, camera, occlusion=occlusion)
        if seen.mean() >= coverage:
            break
    return seen


def read_scans(data: Path, rng: Rng) -> dict[str, list[Scan]]:
    """The real scans, the runs of real depth frames and some generated rooms, by room."""
    rooms: dict[str, list[Scan]] = {}
    for path in sorted([*data.glob("rooms/*.npz"), *data.glob("depth/*.npz")]):
        with np.load(path) as file:
            labels = dict(zip(file["label_ids"].tolist(), file["labels"].tolist(), strict=True))
            scene, room = Scene.from_points(file["points"], file["instance_ids"], labels), str(file["room"])
            if "frames" in file:
                rooms.setdefault("depth", []).append(Scan(room, scene, True, [np.ones(len(scene.points), bool)]))
            else:
                sweeps = [_sweep(scene.points, rng) for _ in range(SWEEPS_PER_SCAN)]
                rooms.setdefault(room, []).append(Scan(room, scene, bool(file["shared_ids"]), sweeps))
    for number in range(GENERATED_ROOMS):
        scene, room = make_room(rng), f"generated {number}"
        rooms[room] = [Scan(room, scene, True, [_sweep(scene.points, rng) for _ in range(SWEEPS_PER_SCAN // 3)])]
    return rooms


def _sensed(scan: Scan, rows: np.ndarray, style: dict[str, float], rng: Rng) -> Scene:
    """With noise, drift, moved objects, and the errors of a segmentation network."""
    points, ids, labels = scan.scene.points[rows], scan.scene.instance_ids[rows], dict(scan.scene.labels)
    for node in np.unique(ids[ids > 0]).tolist():
        own = np.flatnonzero(ids == node)
        if rng.random() < style["moved"] and np.ptp(points[own], axis=0).max() < 1.5:
            centre, turn = points[own].mean(axis=0), Rotation.from_euler("z", rng.normal(0, 0.7))
            points[own] = turn.apply(points[own] - centre) + centre + rng.normal(0, 0.4, 3) * [1, 1, 0]
        if rng.random() < style["missed"]:
            ids[own] = 0
        elif rng.random() < style["split"]:
            along = points[own] @ rng.normal(size=3)
            ids[own[along > np.median(along)]], labels[node + SPLIT_OFFSET] = node + SPLIT_OFFSET, labels.get(node, "")
    waves = np.sin(points @ rng.normal(0, 0.9, (3, 3)) + rng.uniform(0, 7, 3))
    points += style["drift_m"] * waves + rng.normal(0, style["noise_m"], points.shape)
    return _relabelled(Scene.from_points(points, ids, labels), style["wrong"], rng)


def _style(rng: Rng) -> tuple[str, dict[str, float]]:
    kind = str(rng.choice(["labelled", "nameless", "predicted", "misnamed", "bare"], p=[0.36, 0.2, 0.28, 0.06, 0.1]))
    return kind, {
        "noise_m": rng.choice([0, 0.01, 0.02], p=[0.15, 0.75, 0.1]),
        "drift_m": rng.choice([0, 0.01, 0.025], p=[0.7, 0.15, 0.15]),
        "moved": rng.choice([0, 0.15], p=[0.8, 0.2]),
        "missed": {"predicted": 0.2, "bare": 1}.get(kind, 0),
        "split": 0.2 * (kind == "predicted"),
        "wrong": {"predicted": 0.33, "misnamed": 1, "nameless": 2}.get(kind, 0),
    }


def cloud_examples(data: Path, rng: Rng) -> Iterator[Example]:
    """Overlapping views, mostly hard ones; views of one room that share nothing; and views of different rooms."""
    rooms = read_scans(data, rng)
    names = list(rooms)
    often = np.array(
        [0.1 if "generated" in name else 1.5 if name == "depth" else len(rooms[name]) ** 0.5 * 0.7 for name in names]
    )
    while True:
        relation = str(rng.choice(["overlap", "apart", "strangers"], p=[0.5, 0.15, 0.35]))
        first, second = rng.choice(names, 2, replace=False, p=often / often.sum())
        a = rng.choice(rooms[first])
        b = (
            rng.choice(rooms[second])
            if relation == "strangers"
            else rng.choice(rooms[first])
            if first == "depth" or rng.random() < 0.45
            else a
        )
        if relation == "strangers" and a.room == b.room:
            continue
        most, half = rng.choice([0.3, 0.5, 1.0]), rng.random(len(a.scene.points)) < 0.5
        for _ in range(12):
            seen_a, seen_b = (scan.sweeps[rng.integers(len(scan.sweeps))] for scan in (a, b))
            if rng.random() < 0.06:
                seen_b = np.ones_like(seen_b)
            if rng.random() < 0.75 and first != "depth":
                seen_a, seen_b = seen_a & half, seen_b & (~half if a is b else rng.random(len(seen_b)) < 0.5)
            rows_a, rows_b = np.flatnonzero(seen_a), np.flatnonzero(seen_b)
            shared = a.scene.points[rows_a[:: len(rows_a) // 300 + 1]]
            if min(len(rows_a), len(rows_b)) < 1500:
                continue
            if relation == "strangers":
                break
            if relation == "apart":
                far = (
                    cKDTree(a.scene.points[rows_a[::4]]).query(b.scene.points[rows_b], distance_upper_bound=0.3)[0]
                    > 0.3
                )
                rows_b = rows_b[far]
                if far.mean() > 0.5 and len(rows_b) > 1500:
                    break
                continue
            near = (
                cKDTree(b.scene.points[rows_b], balanced_tree=False).query(shared, distance_upper_bound=NEAR_M)[0]
                < NEAR_M
            )
            if 0.08 <= near.mean() <= most:
                shared = shared[near]
                break
        else:
            continue
        kind, style = _style(rng)
        if first == "depth" or (a is not b and relation != "strangers"):  # these have real errors of their own
            style |= {"drift_m": 0, "noise_m": min(style["noise_m"], 0.01) * (first != "depth")}
        ids_agree = relation == "overlap" and (a is b or a.stable_ids)
        source = (
            "depth" if first == "depth" else "generated" if "generated" in first else "scan" if a is b else "rescan"
        )
        scenes = _sensed(a, rows_a, style, rng), _sensed(b, rows_b, style, rng)
        yield _example((a.room, b.room), f"{relation} {source} {kind}", *scenes, shared, ids_agree, rng)


# Object maps


def read_object_maps(data: Path) -> list[list[Scene]]:
    """Per room, its reference and then its rescans, in one frame."""

    def scene(scan: dict) -> Scene:
        labels = dict(zip(scan["ids"], scan["labels"], strict=True))
        return Scene.from_objects(scan["ids"], scan["centres"], labels, scan["relations"]).transformed(
            scan["T_room_from_scan"]
        )

    rooms = json.loads(gzip.decompress((data / "objects.json.gz").read_bytes()))
    return [[scene(scan) for scan in room["scans"] if len(scan["ids"]) >= 4] for room in rooms]


def _site(rng: Rng) -> Scene:
    """Trees or furniture of a few kinds, scattered over nearly flat ground."""
    count, spacing_m = int(np.exp(rng.uniform(np.log(20), np.log(600)))), np.exp(rng.uniform(0, 1.8))
    centres = rng.uniform(0, spacing_m * count**0.5, (count, 3)) * [1, rng.uniform(0.5, 1), 0]
    centres[:, 2] = rng.normal(0, rng.choice([0.02, 0.1, 0.4]), count)
    kinds = rng.integers(rng.choice([1, 1, 3, 8]), size=count)
    return Scene.from_objects(np.arange(count), centres, dict(enumerate(map(str, kinds))))


def _part(scene: Scene, share: float, found: float, noise_m: float, relations: bool, rng: Rng) -> Scene:
    """The objects on one side of a plane, of which some go undetected."""
    along = scene.centres @ (rng.normal(size=3) * [1, 1, 0])
    rows = np.argsort(along)[: max(round(share * len(along)), 4)]
    rows = rng.permutation(rows)[: max(round(found * len(rows)), 4)]
    centres = scene.centres[rows] + rng.normal(0, noise_m, (len(rows), 3))
    return Scene.from_objects(np.array(scene.ids)[rows], centres, scene.labels, scene.relations if relations else ())


def object_examples(data: Path, rng: Rng) -> Iterator[Example]:
    rooms = [room for room in read_object_maps(data) if len(room) > 1]
    while True:
        related, outdoors = rng.random() < 0.5, rng.random() < 0.12
        first, second = rng.choice(len(rooms), 2, replace=False)
        second = first if related else second
        kind = str(rng.choice(["labelled", "nameless", "predicted", "misnamed"], p=[0.67, 0.13, 0.15, 0.05]))
        if outdoors:
            a = _site(rng)
            b = a if related else replace(a, centres=np.column_stack([rng.permutation(axis) for axis in a.centres.T]))
            noise_m = rng.uniform(0.005, 0.05) * np.ptp(a.centres[:, 0]) / len(a.ids) ** 0.5
            scenes = [_part(scene, rng.uniform(0.4, 1), rng.uniform(0.6, 1), noise_m, False, rng) for scene in (a, b)]
        else:
            partial, relations = rng.random() < 0.25, rng.random() < 0.7
            whole = rooms[first][rng.integers(1, len(rooms[first]))], rooms[second][0]
            scenes = [
                _part(scene, rng.uniform(0.4, 1) if partial else 1, 1, 0.03 * partial, relations, rng)
                for scene in whole
            ]
        scenes = [
            _relabelled(scene, {"predicted": 0.3, "misnamed": 1, "nameless": 2}.get(kind, 0), rng) for scene in scenes
        ]
        shared = scenes[0].centres[np.isin(scenes[0].ids, scenes[1].ids)]
        name = f"{'overlap' if related else 'strangers'} {'outdoors' if outdoors else 'parts' if partial else 'rooms'} {kind}"
        if len(shared) >= 3 or not related:
            yield _example((str(first), str(second)), name, *scenes, shared, related, rng)
