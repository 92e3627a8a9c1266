"""Many rooms joined by wide openings, in a row or in a ring."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sgalign.errors import InputError
from sgalign.geometry.rigid import make_pose
from sgalign.scene import Scene
from sgalign.synthetic.cameras import EYE_HEIGHT_M, Intrinsics, camera_sweep, visible
from sgalign.synthetic.plans import HEIGHT_M, Plan, rectangle
from sgalign.synthetic.rooms import Seed, furnished
from sgalign.synthetic.scanning import POINTS_PER_M2, scan
from sgalign.synthetic.views import KEPT_SHARE, NOISE_M, View, disguise

SIDE_M = (4.6, 6.2)  # leaves wall for furniture beside an opening
WALL_M = 0.25
WALL_TOWARDS = {(0, -1): 0, (1, 0): 1, (0, 1): 2, (-1, 0): 3}  # the order of `rectangle`
WALKER = Intrinsics(640, 640, 400.0, 400.0, 320.0, 320.0, near_m=0.3, far_m=4.0)
WALKER_FRAME_STEP = 3  # its lens is wide, so a third of a sweep's frames see all round
WALKER_REACH_M = 6.5  # to the far corners of its frustum, with the wander of a sweep


@dataclass(frozen=True, eq=False)
class Building:
    scene: Scene
    rooms: tuple[Scene, ...]
    """Each room alone, in the building's frame and with the building's ids."""
    route: np.ndarray
    """(n, 3) viewpoints at the middle of each room in turn. In a ring, the first comes again at the end."""


def make_building(seed: Seed, rooms: int, loop: bool = False, points_per_m2: float = POINTS_PER_M2) -> Building:
    """A row of rooms or, with `loop`, a ring of them around a courtyard."""
    if rooms < 1 or (loop and (rooms < 4 or rooms % 2)):
        raise InputError(f"{rooms} rooms make no building; a row needs at least 1, and a ring an even number from 4")
    rng = np.random.default_rng(seed)
    cells = _ring(rooms) if loop else np.column_stack([np.arange(rooms), np.zeros(rooms, int)])
    sides_m = rng.uniform(*SIDE_M, (cells.max() + 1, 2))  # the width of each column, and the depth of each row
    middles = np.cumsum(sides_m + WALL_M, axis=0) - sides_m / 2
    height_m = rng.uniform(*HEIGHT_M)

    scenes: list[Scene] = []
    for index, cell in enumerate(cells):
        neighbours = [cells[other % rooms] for other in (index - 1, index + 1) if loop or 0 <= other < rooms]
        openings = tuple(WALL_TOWARDS[tuple(other - cell)] for other in neighbours)
        plan = Plan(rectangle(sides_m[cell, (0, 1)]), height_m, openings)
        room = scan(furnished(plan, None, rng), rng, points_per_m2)
        room = room.transformed(make_pose(translation=np.append(middles[cell, (0, 1)], 0)))
        scenes.append(_joined([room], shift=max(scenes[-1].ids) if scenes else 0))
    route = np.column_stack([middles[cells, (0, 1)], np.full(rooms, EYE_HEIGHT_M)])
    return Building(_joined(scenes), tuple(scenes), np.vstack([route, route[:1]]) if loop else route)


def walk_views(building: Building, seed: Seed, step_m: float = 1.8, noise_m: float = NOISE_M) -> list[View]:
    """A look all round at every `step_m` along the route, in order. Each view overlaps the next."""
    rng = np.random.default_rng(seed)
    points, route = building.scene.points, building.route
    walked_m = np.append(0, np.linalg.norm(np.diff(route, axis=0), axis=1).cumsum())
    views = []
    for distance_m in np.arange(0, max(walked_m[-1], step_m), step_m):
        viewpoint = np.array([np.interp(distance_m, walked_m, axis) for axis in route.T])
        near = np.flatnonzero(np.hypot(points[:, 0] - viewpoint[0], points[:, 1] - viewpoint[1]) < WALKER_REACH_M)
        around, seen = points[near], np.zeros(len(points), bool)
        for T_scene_from_camera in camera_sweep(around, rng, start=viewpoint)[::WALKER_FRAME_STEP]:
            seen[near[visible(around, T_scene_from_camera, WALKER)]] = True
        views.append(disguise(building.scene, rng, noise_m, seen=seen, kept_share=KEPT_SHARE))
    return views


def _ring(rooms: int) -> np.ndarray:
    """The cells on the rim of a grid that is as near square as can be, in walking order."""
    across = rooms // 4
    along = rooms // 2 - across
    return np.cumsum(np.repeat([(1, 0), (0, 1), (-1, 0), (0, -1)], [along, across, along, across], axis=0), axis=0)


def _joined(scenes: list[Scene], shift: int = 0) -> Scene:
    """Scenes with distinct ids as one, with `shift` added to every id."""
    return Scene.from_points(
        np.concatenate([scene.points for scene in scenes]),
        np.concatenate([scene.instance_ids for scene in scenes]) + shift,
        labels={node + shift: label for scene in scenes for node, label in scene.labels.items()},
        relations=[(a + shift, b + shift, name) for scene in scenes for a, b, name in scene.relations],
        attributes={node + shift: words for scene in scenes for node, words in scene.attributes.items()},
    )
