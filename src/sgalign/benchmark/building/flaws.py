"""Flawed graphs: the paper's five kinds of semantic noise, split and merged segments, and real predictions.

The points stay as they are, so a flawed pair overlaps exactly as its clean one does.
"""

from dataclasses import replace

import numpy as np

from sgalign.benchmark.conditions import MISLABELLED_SHARES
from sgalign.benchmark.metrics.poses import surface_tree
from sgalign.errors import InputError
from sgalign.scene import Scene
from sgalign.synthetic import degrading
from sgalign.synthetic.cutting import Excerpt

NOISY_SHARE = (0.15, 0.40)
ON_MESH_M = 0.1  # a predicted cloud is fused from the same depth frames, so it lies about this near the mesh
MAJORITY = 0.5
FLAWS: dict[str, tuple[degrading.Degradation, ...]] = {
    "relations-removed": (degrading.miss_relations,),
    "objects-removed": (degrading.miss_objects,),
    "both-removed": (degrading.miss_objects, degrading.miss_relations),
    "objects-mislabelled": (degrading.mislabel_objects,),
    "both-mislabelled": (degrading.mislabel_objects, degrading.mislabel_relations),
    "split": (degrading.split_objects,),
    "merged": (degrading.merge_objects,),
}


def flawed(excerpt: Excerpt, condition: str, rng: np.random.Generator) -> Excerpt:
    if condition in MISLABELLED_SHARES:
        return degrading.mislabel_objects(excerpt, MISLABELLED_SHARES[condition], rng)
    for flaw in FLAWS[condition]:
        excerpt = flaw(excerpt, rng.uniform(*NOISY_SHARE), rng)
    return excerpt


def predicted_excerpt(predicted: Scene, whole: Excerpt, T_room_from_scan: np.ndarray) -> Excerpt:
    """A second segmentation of a whole scan. A segment is the annotated object that most of its points lie on.

    A rescan's segmentation may be in the rescan's own frame or, as SceneGraphFusion can leave it, in the room's.
    """
    if not predicted.has_points:
        raise InputError("the predicted scene has no points, so its segments cannot be identified")
    annotated = whole.scene
    placings = [predicted, predicted.transformed(np.linalg.inv(T_room_from_scan))]
    mesh = surface_tree(annotated.points)
    fits = {scene: mesh.query(scene.points) for scene in placings}
    scene = min(fits, key=lambda placing: np.median(fits[placing][0]))
    distances_m, vertices = fits[scene]
    if np.median(distances_m) > ON_MESH_M:
        raise InputError("the predicted cloud does not lie on the scan; give it in the scan's frame, in metres")
    owners = np.where(distances_m <= ON_MESH_M, annotated.point_nodes[vertices], -1)
    identities = {}
    for row, node in enumerate(scene.ids):
        votes = np.bincount(owners[scene.point_nodes == row] + 1)
        owner = int(votes.argmax()) - 1
        is_known = owner >= 0 and votes.max() >= MAJORITY * votes.sum()
        identities[node] = frozenset([annotated.ids[owner]] if is_known else [])
    return replace(whole, scene=scene, identities=identities, rows=vertices)
