"""Methods that know nothing. A protocol on which they score well gives its answers away."""

import zlib

import numpy as np

from sgalign.geometry.rigid import moved
from sgalign.labels import label_key
from sgalign.result import Alignment, mutual_best
from sgalign.scene import Scene

THINNEST_M = 0.05  # added to a box's sides, so that the noise across a flat thing does not count


def position(src: Scene, ref: Scene) -> Alignment:
    """The identity pose, and each object's nearest centroid."""
    return nearest_centroids(src, ref, np.eye(4))


def random(src: Scene, ref: Scene) -> Alignment:
    """Random scores, the same each time for the same two scenes."""
    rng = np.random.default_rng(zlib.crc32(src.centres.tobytes() + ref.centres.tobytes()))
    return _ranked(src, ref, rng.random((len(src.ids), len(ref.ids))))


def label(src: Scene, ref: Scene) -> Alignment:
    """Objects with the same label score 1, all others 0."""
    return _ranked(src, ref, _same_label(src, ref))


def label_box(src: Scene, ref: Scene) -> Alignment:
    """The same label first, and then the likeness of the boxes' sides. It knows nothing of where objects are."""
    ours, theirs = (np.log(_box_sides_m(scene) + THINNEST_M) for scene in (src, ref))
    return _ranked(src, ref, _same_label(src, ref) + 1 / (2 + np.abs(ours[:, None] - theirs).sum(axis=2)))


def _ranked(src: Scene, ref: Scene, scores: np.ndarray) -> Alignment:
    return Alignment(src.ids, ref.ids, scores, mutual_best(src, ref, scores, floor=0.0))


def _same_label(src: Scene, ref: Scene) -> np.ndarray:
    ours, theirs = ([label_key(scene.labels.get(i, "")) for i in scene.ids] for scene in (src, ref))
    return np.array([[bool(a) and a == b for b in theirs] for a in ours], float).reshape(len(ours), len(theirs))


def _box_sides_m(scene: Scene) -> np.ndarray:
    """Along each object's principal axes, shortest first."""
    sides_m = np.zeros((len(scene.ids), 3)) if scene.sizes is None else np.abs(np.nan_to_num(scene.sizes))
    for row in range(len(scene.ids)) if scene.has_points else ():
        points = scene.points[scene.point_nodes == row] - scene.centres[row]
        sides_m[row] = np.ptp(points @ np.linalg.eigh(points.T @ points)[1], axis=0)
    return np.sort(sides_m, axis=1)


def nearest_centroids(src: Scene, ref: Scene, T_ref_from_src: np.ndarray) -> Alignment:
    """What a pose alone says of the objects. It comes with no confidence, since nothing has checked it."""
    from scipy.spatial.distance import cdist

    scores = -cdist(moved(T_ref_from_src, src.centres), ref.centres)
    return Alignment(src.ids, ref.ids, scores, mutual_best(src, ref, scores), T_ref_from_src)
