"""Turns a furnished layout into a scene graph with points on every surface that a scanner could reach."""

from __future__ import annotations

from itertools import permutations

import numpy as np

from sgalign.geometry.rigid import inverse, moved
from sgalign.scene import Relation, Scene
from sgalign.synthetic.catalogue import LYING
from sgalign.synthetic.furnishing import FLOOR_ID, Furnishing, Item

POINTS_PER_M2 = 400.0  # a point every 5 cm
LEAST_AREA_M2 = 0.35  # meshes are finer where there is detail, so small things get the points of this much surface
FACING_DOWN = -0.7  # a hand-held scanner misses surfaces whose normal dips further than this
CLEARANCE_M = np.array([0.03, 0.09])  # a surface is hidden if a wall or a solid lies at either distance before it
CLOSE_M = 0.4  # the gap within which two objects are "close by"
CLEARLY_MORE = 1.15  # the ratio from which one object is "bigger than" or "higher than" another


def scan(furnishing: Furnishing, rng: np.random.Generator, points_per_m2: float) -> Scene:
    plan = furnishing.plan
    walls = {FLOOR_ID + 1 + wall: plan.wall_triangles(wall) for wall in range(len(plan.outline))}
    meshes = {FLOOR_ID: plan.floor_triangles()} | walls
    meshes |= {
        node: moved(item.T_room_from_item, item.model.shape.triangles) for node, item in furnishing.items.items()
    }
    points, normals, instance_ids = _sample(meshes, rng, points_per_m2)
    exposed = _exposed(furnishing, points, normals)

    labels = {FLOOR_ID: "floor"} | dict.fromkeys(walls, "wall")
    attributes: dict[int, tuple[str, ...]] = {FLOOR_ID: ("flat", "wooden")} | dict.fromkeys(walls, ("flat", "white"))
    for node, item in furnishing.items.items():
        labels[node], attributes[node] = item.model.label, item.model.attributes
    relations = [(wall, FLOOR_ID, "attached to") for wall in walls] + _relations(furnishing.items)
    return Scene.from_points(points[exposed], instance_ids[exposed], labels, relations, attributes)


def _sample(
    meshes: dict[int, np.ndarray], rng: np.random.Generator, points_per_m2: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points spread evenly over each mesh, with their normals and instance ids."""
    triangles = np.concatenate(list(meshes.values()))
    owners = np.repeat(list(meshes), [len(mesh) for mesh in meshes.values()])
    edges = triangles[:, 1:] - triangles[:, :1]
    normals = np.cross(edges[:, 0], edges[:, 1])
    areas_m2 = np.linalg.norm(normals, axis=1) / 2
    normals /= np.maximum(2 * areas_m2, np.finfo(float).tiny)[:, None]
    areas_m2[normals[:, 2] < FACING_DOWN] = 0
    boost = np.maximum(1, LEAST_AREA_M2 / np.bincount(owners, areas_m2)[owners])
    faces = np.repeat(np.arange(len(triangles)), rng.poisson(areas_m2 * boost * points_per_m2))
    weights = rng.random((len(faces), 2))
    weights = np.where(weights[:, :1] + weights[:, 1:] > 1, 1 - weights, weights)
    return triangles[faces, 0] + np.einsum("ne,nex->nx", weights, edges[faces]), normals[faces], owners[faces]


def _exposed(furnishing: Furnishing, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Which points have open air in front of them."""
    exposed = furnishing.plan.contains((points + CLEARANCE_M[-1] * normals)[:, :2])
    x, y = np.ascontiguousarray(points.T[:2])
    for item in furnishing.items.values():
        if not len(solids := item.model.shape.solids):
            continue
        low, high = item.bounds[0] - CLEARANCE_M[-1], item.bounds[1] + CLEARANCE_M[-1]
        near = np.flatnonzero((x > low[0]) & (x < high[0]) & (y > low[1]) & (y < high[1]))
        probes = points[near] + CLEARANCE_M[:, None, None] * normals[near]
        local = np.ascontiguousarray(moved(inverse(item.T_room_from_item), probes).transpose(2, 0, 1))
        for start, end in solids[..., None, None]:
            exposed[near[((local > start) & (local < end)).all(axis=0).any(axis=0)]] = False
    return exposed


def _relations(items: dict[int, Item]) -> list[Relation]:
    """Support, nearness and comparisons, under 3DSSG's names."""
    relations = []
    for node, item in items.items():
        resting = "lying on" if item.model.label in LYING else "standing on"
        hangs = item.support != FLOOR_ID and item.support not in items
        relations.append((node, item.support, "hanging on" if hangs else resting))
    for (a, first), (b, second) in permutations(items.items(), 2):
        relations += [(a, b, predicate) for predicate in _compared(first, second)]
    return relations


def _compared(first: Item, second: Item) -> list[str]:
    predicates = ["same as"] if first.model is second.model else []
    if first.support != second.support:
        return predicates
    (low, high), (other_low, other_high) = first.bounds, second.bounds
    if any(max(low[axis] - other_high[axis], other_low[axis] - high[axis]) > CLOSE_M for axis in range(3)):
        return predicates
    volume = first.model.size_m.prod() / second.model.size_m.prod()
    height = high[2] / other_high[2]
    holding = {
        "close by": True,
        "bigger than": volume > CLEARLY_MORE,
        "smaller than": volume < 1 / CLEARLY_MORE,
        "higher than": height > CLEARLY_MORE,
        "lower than": height < 1 / CLEARLY_MORE,
    }
    return predicates + [predicate for predicate, holds in holding.items() if holds]
