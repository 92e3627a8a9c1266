"""Which objects of two registered clouds lie on each other, and which have moved away. Lengths are in voxels."""

import numpy as np

from sgalign.geometry.compiled import lean_kernel
from sgalign.geometry.rigid import inverse, moved
from sgalign.geometry.surface import MAX_NEIGHBOURS, Surface, nearest, neighbours
from sgalign.geometry.vectors import dot, place, row, sub, turn
from sgalign.matching.affinity import Affinity
from sgalign.matching.calibration import Measurements
from sgalign.matching.clouds import outcomes
from sgalign.matching.clouds.evidence import survey
from sgalign.matching.clouds.prepared import Cloud
from sgalign.matching.nodes import shortlist

ON, NEAR = 0.6, 1.0  # widths of the kernels for lying on a surfel, and for continuing its surface


def contact_evidence(src: Cloud, ref: Cloud, affinity: Affinity, T: np.ndarray) -> tuple[np.ndarray, Measurements]:
    on, near = np.zeros((2, len(src.areas), len(ref.areas)), np.float32)
    _touch(src.surface, ref.surface, T, on, near, np.empty(MAX_NEIGHBOURS, np.int64))
    src_covered, ref_covered = on.sum(axis=1)[:-1] + 1, on.sum(axis=0)[:-1] + 1
    on, near = on[:-1, :-1], near[:-1, :-1]
    src_held, ref_held = on.max(axis=1), on.max(axis=0)
    trust = _label_trust(on, affinity.kind)
    centres = moved(T, src.centres)
    distances = np.sqrt(sum((centres[:, None, k] - ref.centres[:, k]).astype(np.float32) ** 2 for k in range(3)))
    columns = shortlist(10 * np.log1p(near) + trust * affinity.kind - np.log1p(distances) / 2)

    i, j = np.repeat(np.arange(len(columns)), columns.shape[1]), columns.ravel()
    shared, kind = on[i, j], affinity.kind[i, j]
    src_area, ref_area = src.areas[i] + 1.0, ref.areas[j] + 1.0
    src_share, ref_share = shared / src_covered[i], shared / ref_covered[j]
    # The share of each that lies on some other object instead.
    src_taken = (src_held[i] - shared) / (src_area / 8 + src_covered[i])
    ref_taken = (ref_held[j] - shared) / (ref_area / 8 + ref_covered[j])
    free = (1 - src_taken) * (1 - ref_taken)
    vacated = _vacated(src, ref, T)[i], _vacated(ref, src, inverse(T))[j]
    gap = distances[i, j] / (src.extents[i, 0] + ref.extents[j, 0] + 1)
    shape_gap = np.abs(np.log((src.extents[i] + 0.3) / (ref.extents[j] + 0.3))).sum(axis=1)
    same, different, touching = trust * np.maximum(kind, 0), trust * np.maximum(-kind, 0), near[i, j] > 0.05
    alike = np.maximum(affinity.kind, 0)
    rarity = 1 / np.maximum(alike.sum(axis=1)[i] * alike.sum(axis=0)[j], 1)
    return columns, {
        "on": np.log(shared + 0.05),
        "near": np.log(near[i, j] + 0.05),
        "on_of_near": shared / (near[i, j] + 0.5),
        "lesser_share": np.minimum(src_share, ref_share),
        "greater_share": np.maximum(src_share, ref_share),
        "lesser_taken": np.minimum(src_taken, ref_taken),
        "greater_taken": np.maximum(src_taken, ref_taken),
        "touching_and_free": touching * free,
        "smaller_area": np.log(np.minimum(src_area, ref_area)),
        "larger_area": np.log(np.maximum(src_area, ref_area)),
        "gap": np.log(gap + 0.2),
        "shape_gap": shape_gap,
        "skew": np.abs(np.einsum("ij,ij->i", src.thinnest[i] @ T[:3, :3].T, ref.thinnest[j])),
        "both_vacated": np.sqrt(vacated[0] * vacated[1]) * free,
        "vacated_and_alike": np.sqrt(vacated[0] * vacated[1]) * free * np.exp(-shape_gap) * (1 - different),
        "same": same,
        "same_and_free": same * free,
        "same_and_touching": same * touching,
        "same_and_rare": same * rarity * free,
        "same_and_vacated": same * np.maximum(*vacated) * free,
        "different": different,
        "surely_different": different**4,
        "context": trust * affinity.context[i, j],
    }


def _label_trust(on: np.ndarray, kind: np.ndarray) -> float:
    """The share of the objects that plainly coincide whose labels agree: this pair's own label noise."""
    rows, best = np.arange(len(on)), on.argmax(axis=1)
    plain = on[rows, best] / (on[rows, best] + 10) * (on.argmax(axis=0)[best] == rows)
    agreement = kind[rows, best]
    return float((plain @ np.maximum(agreement, 0) + 0.5) / (plain @ np.abs(agreement) + 0.6))


def _vacated(own: Cloud, other: Cloud, T: np.ndarray) -> np.ndarray:
    """Per node, the share of it whose place the other scan shows to be empty or different."""
    record = survey(own, other, T[None]).record[0, :-1]
    return (record[:, outcomes.CONTRADICTED] + record[:, outcomes.ASKEW] / 2) / (own.areas[:-1] + 3)


@lean_kernel
def _touch(src: Surface, ref: Surface, T: np.ndarray, on: np.ndarray, near: np.ndarray, found: np.ndarray) -> None:
    for i in range(len(src.points)):
        point, normal = place(T, row(src.points, i)), turn(T, row(src.normals, i))
        if nearest(ref, point) < 0:
            continue
        for k in range(neighbours(ref, point, 1, found)):
            j = found[k]
            gap = sub(row(ref.points, j), point)
            facing, squared = dot(normal, row(ref.normals, j)) ** 2, dot(gap, gap)
            on[src.nodes[i], ref.nodes[j]] += facing / (1 + (squared / ON**2) ** 2) ** 2
            near[src.nodes[i], ref.nodes[j]] += facing / (1 + (squared / NEAR**2) ** 2) / 4
