"""Methods that know nothing. A protocol on which they score well gives its answers away."""

from __future__ import annotations

import numpy as np

from sgalign.geometry.rigid import moved
from sgalign.labels import label_key
from sgalign.result import Alignment, mutual_best
from sgalign.scene import Scene


def position(src: Scene, ref: Scene) -> Alignment:
    """The identity pose, and each object's nearest centroid."""
    return nearest_centroids(src, ref, np.eye(4))


def label(src: Scene, ref: Scene) -> Alignment:
    """Objects with the same label score 1, all others 0."""
    src_labels, ref_labels = ([label_key(scene.labels.get(i, "")) for i in scene.ids] for scene in (src, ref))
    scores = np.array([[bool(a) and a == b for b in ref_labels] for a in src_labels], float)
    scores = scores.reshape(len(src.ids), len(ref.ids))
    return Alignment(src.ids, ref.ids, scores, mutual_best(src, ref, scores, floor=0.0))


def nearest_centroids(src: Scene, ref: Scene, T_ref_from_src: np.ndarray) -> Alignment:
    """What a pose alone says of the objects. It comes with no confidence, since nothing has checked it."""
    from scipy.spatial.distance import cdist

    scores = -cdist(moved(T_ref_from_src, src.centres), ref.centres)
    return Alignment(src.ids, ref.ids, scores, mutual_best(src, ref, scores), T_ref_from_src)
