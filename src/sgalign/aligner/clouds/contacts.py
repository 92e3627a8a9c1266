"""Which objects of two registered clouds lie on each other, and which have moved away. Lengths are in voxels."""

import numpy as np

from sgalign.aligner.clouds.measure import SOLID_AREA
from sgalign.aligner.clouds.outcomes import CONTRADICTION, classify
from sgalign.aligner.clouds.prepared import Cloud
from sgalign.aligner.level import Level
from sgalign.aligner.nodes import label_trust, shortlist, squared_distances
from sgalign.aligner.score import Measurements
from sgalign.geometry.compiled import lean_kernel
from sgalign.geometry.rigid import inverse, moved, scale_of
from sgalign.geometry.surface import MAX_NEIGHBOURS, Surface, nearest, neighbours
from sgalign.geometry.vectors import dot, place, row, sub, turn, unit

ON, NEAR = 0.6, 1.0  # widths of the kernels for lying on a surfel, and for continuing its surface
GRAZE = 0.05  # the least contact that counts as touching
THINNEST = 0.3  # extents below this are noise


def measure_nodes(level: Level[Cloud], T: np.ndarray) -> tuple[np.ndarray, Measurements]:
    src, ref, affinity = level.src, level.ref, level.affinity
    on, near = np.zeros((2, len(src.areas), len(ref.areas)), np.float32)
    _touch(src.surface, ref.surface, T, on, near, np.empty(MAX_NEIGHBOURS, np.int64))
    src_covered, ref_covered = on.sum(axis=1)[:-1] + 1, on.sum(axis=0)[:-1] + 1
    on, near, centres = on[:-1, :-1], near[:-1, :-1], moved(T, src.shapes.centres)
    src_held, ref_held, favourite = on.max(axis=1), on.max(axis=0), on.argmax(axis=1)
    coinciding = src_held / (src_held + SOLID_AREA) * (src_held == ref_held[favourite])
    trust = label_trust(coinciding, affinity.kind[np.arange(len(on)), favourite])

    def promise(rows: slice) -> np.ndarray:
        """Contact first, then kind, then nearness."""
        nearness = -np.log1p(squared_distances(centres[rows], ref.shapes.centres)) / 4
        return 10 * np.log1p(near[rows]) + trust * affinity.kind[rows] + nearness

    columns, _ = shortlist(promise, len(centres))
    i, j = np.repeat(np.arange(len(columns)), columns.shape[1]), columns.ravel()
    shared = on[i, j]
    areas = np.array([src.areas[i], ref.areas[j]]) + 1.0
    covered = np.array([src_covered[i], ref_covered[j]])
    taken = (np.array([src_held[i], ref_held[j]]) - shared) / (covered + areas / SOLID_AREA)  # by some other object
    free = (1 - taken).prod(axis=0)
    vacated = np.array([_vacated(src, ref, T)[i], _vacated(ref, src, inverse(T))[j]])
    swapped_places = np.sqrt(vacated.prod(axis=0)) * free
    gap = np.linalg.norm(centres[i] - ref.shapes.centres[j], axis=1) / (
        src.shapes.extents[i, 0] + ref.shapes.extents[j, 0] + 1
    )
    shape_gap = np.abs(np.log((src.shapes.extents[i] + THINNEST) / (ref.shapes.extents[j] + THINNEST))).sum(axis=1)
    same, different = trust * np.maximum(affinity.kind[i, j], 0), trust * np.maximum(-affinity.kind[i, j], 0)
    alike = affinity.kind > 0
    rarity = 1 / np.maximum(alike.sum(axis=1)[i] * alike.sum(axis=0)[j], 1)
    return columns, {
        "on": np.log(shared + GRAZE),
        "near": np.log(near[i, j] + GRAZE),
        "on_of_near": shared / (near[i, j] + 0.5),
        "lesser_share": shared / covered.max(axis=0),
        "greater_share": shared / covered.min(axis=0),
        "lesser_cover": np.sqrt(shared / areas.max(axis=0)),
        "lesser_taken": taken.min(axis=0),
        "greater_taken": taken.max(axis=0),
        "smaller_area": np.log(areas.min(axis=0)),
        "larger_area": np.log(areas.max(axis=0)),
        "gap": np.log(gap + 0.2),
        "shape_gap": shape_gap,
        "parallel": np.abs(np.einsum("ij,ij->i", src.shapes.thinnest[i] @ T[:3, :3].T, ref.shapes.thinnest[j]))
        / scale_of(T),
        "both_vacated": swapped_places,
        "one_vacated": vacated.max(axis=0),
        "same": same,
        "same_and_rare": same * rarity * free,
        "different": different,
        "context": trust * affinity.context[i, j],
    }


def _vacated(own: Cloud, other: Cloud, T: np.ndarray) -> np.ndarray:
    """Per node, the share of it whose place the other scan shows to be empty or different."""
    outcomes = classify(own, other, T)[0]
    return np.bincount(own.surface.nodes, CONTRADICTION[outcomes], len(own.areas))[:-1] / (
        own.areas[:-1] + SOLID_AREA / 2
    )


@lean_kernel
def _touch(src: Surface, ref: Surface, T: np.ndarray, on: np.ndarray, near: np.ndarray, found: np.ndarray) -> None:
    for i in range(len(src.points)):
        point, normal = place(T, row(src.points, i)), unit(turn(T, row(src.normals, i)))
        if nearest(ref, point) < 0:
            continue
        for k in range(neighbours(ref, point, 1, found)):
            j = found[k]
            gap = sub(row(ref.points, j), point)
            facing, squared = dot(normal, row(ref.normals, j)) ** 2, dot(gap, gap)
            on[src.nodes[i], ref.nodes[j]] += facing / (1 + (squared / ON**2) ** 2) ** 2
            near[src.nodes[i], ref.nodes[j]] += facing / (1 + (squared / NEAR**2) ** 2) / 4
