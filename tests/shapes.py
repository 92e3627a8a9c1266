"""Scenes built from boxes, for cases that a furnished room does not give."""

import numpy as np

from sgalign import Scene
from sgalign.geometry.rigid import rmse_m

POINTS_PER_M2 = 500


def rectangle(rng, corner, u, v):
    count = round(POINTS_PER_M2 * np.linalg.norm(np.cross(u, v)))
    return np.asarray(corner) + rng.random((count, 2)) @ np.array([u, v], float)


def box(rng, corner, size, top=True):
    """Four sides, and the top."""
    corner, (x, y, z) = np.asarray(corner, float), np.diag(size).astype(float)
    faces = [(corner, x, z), (corner + y, x, z), (corner, y, z), (corner + x, y, z)] + [(corner + z, x, y)] * top
    return np.vstack([rectangle(rng, *face) for face in faces])


def chair(rng, x, y):
    return np.vstack([box(rng, (x, y, 0), (0.45, 0.45, 0.45)), box(rng, (x, y, 0.45), (0.45, 0.08, 0.45))])


def half_room(rng):
    """(label, points) of two walls and their furniture. With a copy turned by half they close a room."""
    return [
        ("wall", rectangle(rng, (-3, -2, 0), (6, 0, 0), (0, 0, 2.5))),
        ("wall", rectangle(rng, (-3, -2, 0), (0, 4, 0), (0, 0, 2.5))),
        ("cabinet", box(rng, (-2.9, -1.9, 0), (1.2, 0.5, 1.8))),
        ("desk", box(rng, (0.5, -1.9, 0), (1.6, 0.7, 0.75))),
        ("chair", chair(rng, 1, -1)),
    ]


def scene_of(parts):
    """From (label, points) pairs."""
    ids = np.repeat(np.arange(len(parts)) + 1, [len(points) for _, points in parts])
    labels = {number: label for number, (label, _) in enumerate(parts, 1)}
    return Scene.from_points(np.vstack([points for _, points in parts]), ids, labels)


def forest(rng, count, spacing_m=4.0):
    centres = rng.uniform(0, spacing_m * count**0.5, (count, 3))
    centres[:, 2] = np.sin(centres[:, 0] / 20) + rng.normal(0, 0.1, count)
    return objects_at(centres, "tree")


def objects_at(centres, label):
    return Scene.from_objects(np.arange(len(centres)), centres, dict.fromkeys(range(len(centres)), label))


def objects_where(scene, keep):
    return Scene.from_objects(np.array(scene.ids)[keep], scene.centres[keep], scene.labels, scene.relations)


def error_m(found, T_ref_from_src, src):
    """Infinite where there is no pose."""
    if found.T_ref_from_src is None:
        return np.inf
    return rmse_m(found.T_ref_from_src, T_ref_from_src, src.points if src.has_points else src.centres)
