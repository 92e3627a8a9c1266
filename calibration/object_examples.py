"""Pairs of object maps: real rescans, parts of them, and generated outdoor sites."""

import gzip
import json
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from examples import Example, Rng, make_example, pick
from kinds import Kind
from network import Recipe
from room_examples import labelled

from sgalign import Scene
from sgalign.aligner.objects.measure import CONTRADICTIONS
from sgalign.aligner.objects.stages import OBJECTS
from sgalign.synthetic.cutting import Excerpt

MIN_OBJECTS = 4
RELATIONS = {"overlap": 0.75, "strangers": 0.24}
SOURCES = {"rooms": 0.68, "parts": 0.2, "outdoors": 0.12}
LABELLINGS = {"labelled": 0.67, "nameless": 0.13, "misnamed": 0.05}
WITH_RELATIONS = 0.7


def object_examples(data: Path, rng: Rng) -> Iterator[Example]:
    rooms = _read_rooms(data)
    while True:
        kind = pick(rng, RELATIONS), pick(rng, SOURCES), pick(rng, LABELLINGS)
        related = kind[0] != "strangers"
        first, second = rng.choice(len(rooms), 2, replace=False)
        second = first if related else second
        scenes = [rooms[first][rng.integers(1, len(rooms[first]))], rooms[second][0]]
        if kind[1] == "outdoors":
            scenes = _sites(related, rng)
        elif kind[1] == "parts":
            scenes = [_part(scene, 1, 0.03, rng) for scene in scenes]
        if rng.random() > WITH_RELATIONS:
            scenes = [replace(scene, relations=()) for scene in scenes]
        shared = scenes[0].centres[np.isin(scenes[0].ids, scenes[1].ids)]
        if len(shared) >= 3 or not related:
            parts = [labelled(Excerpt.of(scene), kind[2], rng) for scene in scenes]
            yield make_example(kind[1], (str(first), str(second)), kind[0], parts, shared, 0.3, related, rng)


@cache
def _read_rooms(data: Path) -> list[list[Scene]]:
    """Per room, its reference and then its rescans, in one frame."""

    def scene(scan: dict) -> Scene:
        labels = dict(zip(scan["ids"], scan["labels"], strict=True))
        found = Scene.from_objects(scan["ids"], scan["centres"], labels, scan["relations"])
        return found.transformed(scan["T_room_from_scan"])

    listed = json.loads(gzip.decompress((data / "objects.json.gz").read_bytes()))
    rooms = ([scene(scan) for scan in room["scans"] if len(scan["ids"]) >= MIN_OBJECTS] for room in listed)
    return [room for room in rooms if len(room) > 1]


def _sites(related: bool, rng: Rng) -> list[Scene]:
    """Two maps of trees or furniture of a few kinds, scattered over nearly flat ground."""
    count, spacing_m = int(np.exp(rng.uniform(np.log(20), np.log(1500)))), np.exp(rng.uniform(0, 1.8))
    centres = rng.uniform(0, spacing_m * count**0.5, (count, 3)) * [1, rng.uniform(0.5, 1), 0]
    centres[:, 2] = rng.normal(0, rng.choice([0.02, 0.1, 0.4]), count)
    labels = dict(enumerate(map(str, rng.integers(rng.choice([1, 1, 3, 8]), size=count))))
    others = centres if related else rng.permuted(centres, axis=0)
    noise_m = rng.uniform(0.005, 0.07) * spacing_m
    sites = (Scene.from_objects(np.arange(count), places, labels) for places in (centres, others))
    return [_part(site, rng.uniform(0.6, 1), noise_m, rng) for site in sites]


def _part(scene: Scene, detected: float, noise_m: float, rng: Rng) -> Scene:
    """The objects on one side of a vertical plane, of which a share is detected."""
    along = scene.centres @ (rng.normal(size=3) * [1, 1, 0])
    rows = np.argsort(along)[: max(round(rng.uniform(0.4, 1) * len(along)), MIN_OBJECTS)]
    rows = rng.permutation(rows)[: max(round(detected * len(rows)), MIN_OBJECTS)]
    centres = scene.centres[rows] + rng.normal(0, noise_m, (len(rows), 3))
    return Scene.from_objects(np.array(scene.ids)[rows], centres, scene.labels, scene.relations)


FAMILIES = {object_examples: 1.0}

KIND = Kind(
    OBJECTS,
    FAMILIES,
    CONTRADICTIONS,
    20_000,
    Recipe((24, 12), 4, 3000, 128, 0.1, 0.05, True),
    Recipe((16, 8), 1, 4000, 1024, 0.02, 0.03, False),
)
