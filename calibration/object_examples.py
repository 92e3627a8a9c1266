"""Pairs of object maps: real rescans, a detector's boxes, outdoor landmarks, and generated sites of many kinds."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from examples import Example, Rng, make_example, pick
from kinds import Kind
from network import Recipe
from real_maps import listed, object_rooms, object_scene
from room_examples import labelled
from scipy.spatial import KDTree

from sgalign import Scene, Settings
from sgalign.aligner.objects.measure import CONTRADICTIONS, SUPPORT
from sgalign.aligner.objects.stages import OBJECTS
from sgalign.aligner.resolution import centre_noise_m_for
from sgalign.synthetic import make_room, object_map
from sgalign.synthetic.cutting import Excerpt, regrouped
from sgalign.synthetic.sites import SITE_KINDS, Design, make_site

MIN_OBJECTS, MIN_SHARED = 5, 4
ROOM_LIMIT_M, OUTDOOR_LIMIT_M, SITE_LIMIT = 0.3, 2.0, 0.3  # the last in pitches
MOST_MATCHED = 40_000  # pairs of nodes; past this, the true matches take longer to list than the search
MIRROR = np.diag([-1.0, 1.0, 1.0, 1.0])

# Each choice with how often it is made. Hard cases are far commoner than in use, since they decide the fit.
ROOM_RELATIONS = {"overlap": 0.72, "strangers": 0.255, "mirrored": 0.025}
SITE_RELATIONS = {"overlap": 0.62, "apart": 0.13, "strangers": 0.25}
LABELLINGS = {"labelled": 0.8, "nameless": 0.15, "misnamed": 0.05}
WITH_FLOOR, FLOOR_BELOW = 0.25, 0.4
WITH_RELATIONS, WITH_BOXES, CUT, SYMMETRIC = 0.7, 0.8, 0.25, 0.1


def rescans(data: Path, rng: Rng) -> Iterator[Example]:
    """Two scans of a room, between which things were moved."""
    rooms = object_rooms(data)
    while len(rooms) > 1:
        relation, (first, second) = _relation_and_places(ROOM_RELATIONS, len(rooms), rng)
        chosen = rooms[first][rng.integers(1, len(rooms[first]))], rooms[second][0]
        if min(len(scene.ids) for scene in chosen) >= MIN_OBJECTS:
            scenes = [scene if rng.random() < WITH_RELATIONS else replace(scene, relations=()) for scene in chosen]
            yield from _room_example("rescans", (f"room {first}", f"room {second}"), relation, scenes, True, rng)
    yield from furnished_rooms(data, rng)


def furnished_rooms(data: Path, rng: Rng) -> Iterator[Example]:
    """Generated ones, of which some are the same when turned half round."""
    seeds = rng.integers(2**31, size=2).tolist()
    rooms = [object_map(make_room(seed)) for seed in seeds]
    while True:
        relation, places = _relation_and_places(ROOM_RELATIONS, 2, rng)
        scenes = [rooms[place] for place in places]
        if rng.random() < SYMMETRIC:
            scenes = [_symmetric(scene) for scene in scenes]
        noise_m, found = np.exp(rng.uniform(-5, -2.5)), rng.uniform(0.7, 1.2)
        scenes = [_surveyed(scene, rng.random(len(scene.ids)) < found, noise_m, rng) for scene in scenes]
        yield from _room_example(
            "furnished rooms", (str(seeds[places[0]]), str(seeds[places[1]])), relation, scenes, True, rng
        )


def detections(data: Path, rng: Rng) -> Iterator[Example]:
    """A network's boxes, down to a score that differs from map to map. Strangers are rooms of one kind."""
    rooms = [room for room in listed(data / "detections.json.gz") if room["pairs"]]
    while rooms:
        relation, (first, second) = _relation_and_places(ROOM_RELATIONS, len(rooms), rng)
        if rooms[first]["kind"] != rooms[second]["kind"]:
            second = rng.choice(
                [k for k, room in enumerate(rooms) if room["kind"] == rooms[first]["kind"] and k != first] or [second]
            )
        pair, boxes = rooms[first]["pairs"][rng.integers(len(rooms[first]["pairs"]))], rng.random() < WITH_BOXES
        scenes = []
        for scan in rooms[first]["scans"][pair["src"]], rooms[second]["scans"][pair["ref"] if first == second else 0]:
            scores, scene = np.array(scan["predicted"]["scores"]), object_scene(scan["predicted"])
            kept = scores >= min(rng.uniform(0, 0.8), np.sort(scores)[-MIN_OBJECTS])
            scenes.append(_where(scene if boxes else replace(scene, sizes=None), kept))
        scenes[0] = scenes[0].transformed(pair["T_ref_from_src"])
        yield from _room_example("detections", (f"scan {first}", f"scan {second}"), relation, scenes, False, rng)
    yield from furnished_rooms(data, rng)


def landmarks(data: Path, rng: Rng) -> Iterator[Example]:
    """Round sub-maps of two robots; or, where a site has one map, two noisy draws from it."""
    sites = listed(data / "landmarks.json.gz")
    while sites:
        site = rng.integers(len(sites))
        maps, relation = _landmark_maps(data, site), pick(rng, {"overlap": 0.4, "apart": 0.6})
        chosen = [maps[k] for k in rng.permutation(max(len(maps), 2))[:2] % len(maps)]
        here, radii_m = (
            rng.choice(chosen[0].centres),
            rng.uniform(15, 35) * rng.uniform(0.8, 1.25, 2) * (2 if len(maps) == 1 else 1),
        )
        there = here + _heading(rng) * radii_m.sum() * rng.uniform(*(0, 0.85) if relation == "overlap" else (1, 2))
        noise_m = (len(maps) == 1) * rng.uniform(0.05, 0.25) * np.array([1, 1, rng.uniform(1, 3)])
        found, scenes = rng.uniform(0.6, 0.95) if len(maps) == 1 else 1, []
        for scene, middle, radius_m in zip(chosen, (here, there), radii_m, strict=True):
            near = np.linalg.norm((scene.centres - middle)[:, :2], axis=1) < radius_m
            scenes.append(_surveyed(scene, near & (rng.random(len(near)) < found), noise_m, rng))
        if min(len(scene.ids) for scene in scenes) >= 2 * MIN_SHARED and (
            relation == "apart" or _shared(*scenes).sum() >= 2 * MIN_SHARED
        ):
            yield _example(
                "landmarks",
                (sites[site]["site"],) * 2,
                relation,
                scenes,
                scenes[0].centres,
                OUTDOOR_LIMIT_M,
                len(maps) == 1,
                rng,
            )
    yield from generated_sites("avenue", data, rng)


def generated_sites(kind: str, data: Path, rng: Rng) -> Iterator[Example]:
    """Two stretches of one site, or of two sites of one design."""
    while True:
        jitter = np.exp(rng.uniform(np.log(0.02), np.log(0.2))) * (rng.random() < 0.93)
        count = round(np.exp(rng.uniform(np.log(22), np.log(3000 if rng.random() < 0.06 else 350))))
        gaps, oddities, relief = rng.uniform(0, 0.45), rng.choice([0, 0, 0.03, 0.1]), rng.choice([0, 0, 0.1, 0.5])
        design, relation = (
            Design(kind, rng.integers(2**31), count, 1.0, jitter, gaps, oddities, relief),
            pick(rng, SITE_RELATIONS),
        )
        first = make_site(design, rng)
        noise = np.clip(jitter * np.exp(rng.uniform(-2, 0)), 0.008, 0.09) * np.array([1, 1, rng.choice([1, 1, 1, 2.5])])
        found, heading, scenes = rng.uniform(0.7, 1.05), _heading(rng) if rng.random() < 0.5 else np.eye(3)[0], []
        end = rng.uniform(0.35, 0.8)
        start = end + 0.02 if relation == "apart" else end * rng.uniform(0, 0.8)
        other = make_site(design, rng) if relation == "strangers" else first
        for site, (low, high) in ((first, (0, end)), (other, (start, start + rng.uniform(0.25, 0.8)))):
            along = site.centres @ heading
            along = (along - along.min()) / np.ptp(along)
            scenes.append(
                _surveyed(site, (along >= low) & (along <= high) & (rng.random(len(along)) < found), noise, rng)
            )
        shared = np.isin(scenes[0].ids, scenes[1].ids).sum()
        if min(len(scene.ids) for scene in scenes) >= 2 * MIN_SHARED and (
            relation != "overlap" or shared >= 2 * MIN_SHARED
        ):
            scenes = (
                [_with_floor(scene, -1 - side) for side, scene in enumerate(scenes)]
                if rng.random() < WITH_FLOOR
                else scenes
            )
            yield _example(kind, (str(design.seed),) * 2, relation, scenes, scenes[0].centres, SITE_LIMIT, True, rng)


def _room_example(
    family: str, places: tuple[str, str], relation: str, scenes: list[Scene], one_set_of_ids: bool, rng: Rng
) -> Iterator[Example]:
    """One example, unless the two maps have too little in common."""
    scenes = [
        _around(scene, rng) if rng.random() < CUT * share else scene
        for scene, share in zip(scenes, (1.5, 0.5), strict=True)
    ]
    shared = np.isin(scenes[0].ids, scenes[1].ids) if one_set_of_ids else _shared(*scenes)
    if min(len(scene.ids) for scene in scenes) < MIN_OBJECTS or (relation != "strangers" and shared.sum() < MIN_SHARED):
        return
    probe = scenes[0].centres[shared if one_set_of_ids and relation != "strangers" else slice(None)]
    if relation == "mirrored":
        yield _example(
            family, places, "strangers", [scenes[0].transformed(MIRROR), scenes[1]], probe, ROOM_LIMIT_M, False, rng
        )
    else:
        yield _example(family, places, relation, scenes, probe, ROOM_LIMIT_M, one_set_of_ids, rng)


def _example(
    family: str,
    places: tuple[str, str],
    relation: str,
    scenes: list[Scene],
    probe: np.ndarray,
    limit_m: float,
    one_set_of_ids: bool,
    rng: Rng,
) -> Example:
    labelling = pick(rng, LABELLINGS)
    parts = [labelled(Excerpt.of(scene), labelling, rng) for scene in scenes]
    matched = one_set_of_ids and relation == "overlap" and len(scenes[0].ids) * len(scenes[1].ids) <= MOST_MATCHED
    return make_example(family, places, relation, parts, probe, limit_m, matched, rng, repeating=family in SITE_KINDS)


def _relation_and_places(relations: dict[str, float], count: int, rng: Rng) -> tuple[str, list[int]]:
    relation, places = pick(rng, relations), rng.choice(count, 2, replace=False).tolist()
    return relation, places if relation == "strangers" else places[:1] * 2


@cache
def _landmark_maps(data: Path, site: int) -> list[Scene]:
    return [object_scene(entry) for entry in listed(data / "landmarks.json.gz")[site]["maps"]]


def _where(scene: Scene, kept: np.ndarray) -> Scene:
    return regrouped(scene, scene.centres[kept], np.flatnonzero(kept))


def _surveyed(scene: Scene, kept: np.ndarray, noise_m: float | np.ndarray, rng: Rng) -> Scene:
    return regrouped(scene, scene.centres[kept] + rng.normal(0, noise_m, (kept.sum(), 3)), np.flatnonzero(kept))


def _around(scene: Scene, rng: Rng) -> Scene:
    """The objects nearest to one of them."""
    distances = np.linalg.norm((scene.centres - rng.choice(scene.centres))[:, :2], axis=1)
    return _where(scene, distances <= np.quantile(distances, rng.uniform(0.2, 0.7)))


def _with_floor(scene: Scene, node: int) -> Scene:
    """A floor's centre is that of whatever was mapped, and so says nothing of the pose."""
    middle = (scene.centres.min(axis=0) + scene.centres.max(axis=0)) / 2 - [0, 0, FLOOR_BELOW]
    return Scene.from_objects([*scene.ids, node], np.vstack([scene.centres, middle]), {**scene.labels, node: "floor"})


def _symmetric(room: Scene) -> Scene:
    """One half, and that half turned round."""
    centres = room.centres - room.centres.mean(axis=0)
    half = np.flatnonzero(centres[:, 0] > 0)
    labels = dict(enumerate(2 * [room.labels[room.ids[row]] for row in half]))
    return Scene.from_objects(list(labels), np.vstack([centres[half], centres[half] * [-1, -1, 1]]), labels)


def _shared(src: Scene, ref: Scene) -> np.ndarray:
    """Where ids say nothing: the source's objects that have one of the reference's close by."""
    return KDTree(ref.centres).query(src.centres)[0] < 2 * centre_noise_m_for([ref], Settings())


def _heading(rng: Rng) -> np.ndarray:
    angle = rng.uniform(0, 2 * np.pi)
    return np.array([np.cos(angle), np.sin(angle), 0])


FAMILIES = {rescans: 0.3, detections: 0.2, landmarks: 0.25, furnished_rooms: 0.03} | {
    partial(generated_sites, kind): 0.3 / len(SITE_KINDS) for kind in SITE_KINDS
}


KIND = Kind(
    OBJECTS,
    FAMILIES,
    CONTRADICTIONS,
    24_000,
    Recipe((24, 12), 4, 5000, 128, 0.1, 0.2, True, SUPPORT),
    Recipe((16, 8), 1, 4000, 1024, 0.02, 0.03, False),
)
