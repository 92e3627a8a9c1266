"""Pairs of clouds from every kind of place: rooms, real drives, and generated places under several sensors."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import combinations
from pathlib import Path

import numpy as np
import real_maps
from examples import Example, Rng, make_example, pick
from kinds import Kind
from network import Recipe
from real_maps import lidar_scan
from records import Record
from room_examples import generated_rooms, labelled, near, real_rooms, whole_rooms

from sgalign import Scene
from sgalign.aligner.clouds.measure import CONTRADICTIONS, SUPPORTS
from sgalign.aligner.clouds.stages import CLOUDS
from sgalign.geometry.rigid import make_pose, moved
from sgalign.synthetic import degrading, places, sensors
from sgalign.synthetic.cutting import Excerpt
from sgalign.synthetic.solids import Form, Place

STRANGERS, APART_BELOW = 0.2, 0.02
REPEATING = ("corridors", "halls")
LIDAR_LIMIT_M = 1.3
Viewer = Callable[[], Scene]
"""Gives another scan of its place at each call."""


def real_drives(data: Path, rng: Rng) -> Iterator[Example]:
    """Each pair is reshaped, thinned or cropped a little, so that the few streets count for more."""
    drives = real_maps.drives(data)
    while drives:
        drive = other = pick(rng, {drive: min(len(rows), 200) + 10 for drive, rows in drives.items()})
        row = drives[drive][pick(rng, dict(enumerate(drives[drive][:, 2] + 5)))]
        T, numbers, relation = make_pose(), row[1::-1], "overlap"
        T[:3] = row[3:].reshape(3, 4)
        reshapings = [np.diag([*rng.choice([-1, 1], 2) * np.exp(rng.uniform(-0.15, 0.15, 2)), 1, 1])] * 2
        if rng.random() < 1.5 * STRANGERS and len(drives) > 1:
            other = pick(rng, {each: min(len(rows), 50) for each, rows in drives.items() if each != drive})
            T, numbers, relation = make_pose(), (row[1], rng.choice(drives[other][:, 0])), "strangers"
        kept = pick(rng, {1: 0.4, 2: 0.4, 5: 0.2})
        scans = lidar_scan(drive, int(numbers[0]))[::kept], lidar_scan(other, int(numbers[1]))[::kept]
        scans = [moved(S @ P, scan) for S, P, scan in zip(reshapings, (T, make_pose()), scans, strict=True)]
        parts = [Excerpt.of(Scene.from_points(scan)) for scan in scans]
        yield make_example(
            "real drives", (drive.name, other.name), relation, parts, scans[0][::200], LIDAR_LIMIT_M, False, rng
        )
    yield from _generated("streets", data, rng)


def _thinned(scene: Scene, voxel_m: float) -> Scene:
    cells = np.floor(scene.points / voxel_m).astype(np.int64)
    rows = np.unique(cells @ np.array([1 << 40, 1 << 20, 1]), return_index=True)[1]
    return Scene.from_points(scene.points[rows], scene.instance_ids[rows], scene.labels)


def _outdoors(place: Place, rng: Rng, stretch: int) -> Viewer:
    """A spinning LiDAR's single scan, a map fused from several, or a flight over a part of the place."""
    beams, low_deg, high_deg = [(16, -15, 15), (32, -30, 10), (64, -25, 3), (64, -22, 22)][rng.integers(4)]
    range_m, styles = (
        rng.uniform(40, 100),
        pick(rng, {("scan",): 0.55, ("scan", "map"): 0.2, ("map",): 0.1, ("flight",): 0.15}),
    )
    first = rng.integers(len(place.walk) - stretch)

    def view() -> Scene:
        stop, style = first + rng.integers(stretch), rng.choice(styles)
        if style == "flight":
            width_m, above = rng.uniform(35, 80), place.walk[stop] + (0, 0, 400)
            rays = _downwards(width_m / 400, int(width_m**2 * rng.uniform(1.5, 5)), rng)
            return place.scan(above, rays, 500, rng)
        if style == "scan":
            return place.scan(
                place.walk[stop],
                sensors.spinning_lidar(beams, low_deg, high_deg, 40_000 // max(beams, 32)),
                range_m,
                rng,
            )
        stops = place.walk[max(stop - 20, 0) : stop + 20 : 8]
        return _thinned(
            place.scan(stops, sensors.spinning_lidar(beams, low_deg, high_deg, 12_000 // beams), range_m * 0.7, rng),
            0.3,
        )

    return view


def _downwards(field_rad: float, count: int, rng: Rng) -> np.ndarray:
    rays = np.column_stack([rng.uniform(-field_rad / 2, field_rad / 2, (count, 2)), -np.ones(count)])
    return rays / np.linalg.norm(rays, axis=1, keepdims=True)


def _from_around(place: Place, size_m: float, rng: Rng, distance: float = 3.0) -> Viewer:
    """A depth camera looks at a thing, alone or among others on a table; or its whole model is sampled."""
    table, heading = Place(), rng.normal(size=3) * (1, 1, 0.3)
    table.include(place, np.eye(4))
    table.add("table", Form.BOX, (0, 0, -0.45 * size_m), np.multiply(size_m, (5, 4, 0.2)))
    for x, y in rng.uniform(-2, 2, (6, 2)) * size_m:
        table.add(
            "thing",
            Form(rng.integers(3)),
            (x, y, -0.2 * size_m),
            rng.uniform(0.2, 0.7, 3) * size_m * (np.hypot(x, y) > size_m) + 1e-3,
        )
    styles = pick(rng, {("alone",): 0.3, ("alone", "alone", "model"): 0.5, ("alone", "table"): 0.2})

    def view() -> Scene:
        style, outwards = rng.choice(styles), heading / np.linalg.norm(heading) + rng.normal(0, 0.6, 3)
        if style == "model":
            return place.model(int(np.exp(rng.uniform(8.5, 10.8))), rng)
        outwards[2] = abs(outwards[2])
        viewpoint, wide = distance * size_m * outwards / np.linalg.norm(outwards), style == "table"
        rays = sensors.depth_camera(
            -viewpoint, 65 if wide else 96 / distance, 240 if wide else round(rng.integers(110, 260) * 3 / distance)
        )
        return (table if wide else place).scan(viewpoint, rays, 10 * size_m, rng)

    return view


def _along(place: Place, design: int, rng: Rng) -> Viewer:
    """Stretches of a walk through a place that repeats, by a hand-held scanner or from one stop."""
    plan, length_m = np.random.default_rng([design, 1]), np.ptp(place.walk[:, 0])
    range_m, steps = length_m * plan.uniform(0.09, 0.16), int(plan.choice([1, 8, 15, 22, 28]))
    stops, first, spread = 1 + steps // 4, rng.integers(25), plan.choice([35, 48])
    rays = int(np.exp(plan.uniform(9.9, 10.9))) // stops

    def view() -> Scene:
        start = first + rng.integers(spread)
        viewpoints = place.walk[np.linspace(start, start + steps - 1, stops).astype(int)] + rng.normal(
            0, 0.1, (stops, 3)
        )
        return place.scan(viewpoints, sensors.all_round(stops * rays, rng).reshape(stops, -1, 3), range_m, rng)

    return view


def _generated(family: str, data: Path, rng: Rng) -> Iterator[Example]:
    """Two places of one kind, or of one design, and a few scans of each."""
    design, seed = int(rng.integers(2**32)), int(rng.integers(2**32))
    make, view, limit_m, noise_m, labelled_share = {
        "streets": (places.make_street, partial(_outdoors, stretch=70), 1.2, 0.03, 0.15),
        "forests": (places.make_forest, partial(_outdoors, stretch=50), 1.2, 0.04, 0.1),
        "figures": (places.make_figure, partial(_from_around, size_m=0.2), 0.008, 0.0007, 0.0),
        "machines": (places.make_machine, partial(_from_around, size_m=8.0), 0.3, 0.02, 0.1),
        "craft": (places.make_craft, partial(_from_around, size_m=8.0, distance=2.0), 0.3, 0.012, 0.05),
        "halls": (partial(places.make_hall, design=design), partial(_along, design=design), 0.35, 0.015, 0.45),
        "corridors": (partial(places.make_repeating, design=design), partial(_along, design=design), 0.35, 0.015, 0.45),
    }[family]
    viewers = [view(make(rng), rng=np.random.default_rng(seed)) for _ in range(2)]  # one sensor for both places
    scans, stranger = [viewers[0]() for _ in range(5)], cache(viewers[1])
    for a, b in rng.permutation(list(combinations(range(5), 2))):
        relation = "strangers" if rng.random() < STRANGERS * (1.8 if family in REPEATING else 1) else "overlap"
        pair = scans[a], stranger() if relation == "strangers" else scans[b]
        if min(len(scan.points) for scan in pair) < 500:
            continue
        probe = pair[0].points[:: len(pair[0].points) // 300]
        if relation == "overlap" and near(probe, pair[1].points[::3], limit_m / 2).mean() < APART_BELOW:
            relation = "apart"
        labelling = (
            pick(rng, {"labelled": 3, "nameless": 1, "predicted": 1}) if rng.random() < labelled_share else "bare"
        )
        sigma_m, drift_m = noise_m * rng.uniform(0.1, 1.2), noise_m * rng.choice([0, 0, 1.5])
        parts = [labelled(Excerpt.of(scan), labelling, rng) for scan in pair]
        parts = [
            degrading.add_noise(degrading.add_drift(part, drift_m, rng) if drift_m else part, sigma_m, rng)
            for part in parts
        ]
        yield make_example(
            family,
            (f"{family} {seed}",) * 2,
            relation,
            parts,
            probe,
            limit_m,
            relation == "overlap",
            rng,
            family in REPEATING,
        )


FAMILIES = {
    real_rooms: 0.5,
    whole_rooms: 0.07,
    generated_rooms: 0.06,
    real_drives: 0.06,
    **{
        partial(_generated, family): share
        for family, share in {
            "streets": 0.07,
            "forests": 0.035,
            "figures": 0.045,
            "machines": 0.1,
            "craft": 0.06,
            "corridors": 0.11,
            "halls": 0.07,
        }.items()
    },
}
"""Each source of examples, with its share."""


def emphasis(record: Record) -> int:
    """Real rooms count twice, or generated ones would teach that a smooth, plain overlap is never to be trusted.

    Their overlaps without labels count twice again: those have only their shape to go by, and are the least certain.
    With labels hardly any overlap is in doubt, and so caution costs little: pairs that share nothing count four times.
    So they do where the place repeats, as along a corridor most pairs of stretches are such.
    """
    overlap, labelled = record.relation == "overlap", record.values[0, record.names.index("labelled")] > 0
    if record.family == "real rooms":
        return 2 * (2 if overlap and not labelled else 4 if labelled and not overlap else 1)
    return 4 if record.family in REPEATING and not overlap else 1


POSE_RECIPE = Recipe(
    (64, 32), 4, 5000, 256, 0.25, 0.27, True, SUPPORTS, ("repeats", "single_stops", "labelled", "coarseness")
)
NODE_RECIPE = Recipe((24, 8), 1, 4000, 1024, 0.02, 0.03, False)
KIND = Kind(CLOUDS, FAMILIES, CONTRADICTIONS, 32_000, POSE_RECIPE, NODE_RECIPE, emphasis)
