"""A scene's fingerprint: the set of small patterns in it, each hashed to 64 bits.

No pattern depends on the ids or, but for rounding, on the frame. Each is local, so a part of a scene has a subset of
the scene's hashes. Fingerprints can be compared only if they were taken at one resolution.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.spatial import cKDTree

from sgalign.aligner.clouds.prepared import cloud_of
from sgalign.scene import Scene
from sgalign.settings import Settings
from sgalign.tasks.cells import hashed, one_per_cell
from sgalign.tasks.scenes import Resolution, label_hashes, own_voxel_m

VERSION = 2  # raise it with any change to the patterns, so that stored fingerprints are taken afresh

NEIGHBOURS = 12  # of an object, for the patterns of two objects
CLOSEST = 5  # for those of three
PAIR_STEP_NOISES, TRIANGLE_STEP_NOISES = 4.0, 2.0  # several times the shift of a centre between two scans
SHAPE_STEP, ROUGH_SHAPE_STEP = 0.2, 0.5  # of the logarithm of an object's spread
LEAST_SPREAD_VOXELS = 0.4  # sensor noise

# Lengths of the gaps between parallel surfaces are in voxels.
PATCH, MOST_PATCHES = 2.5, 20_000
FLAT = 0.2  # the most that a patch's neighbours may lie off its plane
PARALLEL = 0.99  # cosine
GAPS, GAP_STEP = (1.0, 31.0), 0.3  # in a room, from the depth of a door frame to the height of the ceiling
FACING = 7.5  # how far sideways two patches may lie and still face each other
GAP_COUNTS = (2, 4, 8, 16, 32, 64)
MOST_COARSENING = 4.0  # a cloud that needs voxels so many times larger than the others' is no part of the same place

NOTHING = np.empty(0, np.uint64)
_STAGGER = np.array([[0.0], [0.5]])  # two grids half a step apart: close values share a cell in at least one


def fingerprint(scene: Scene, kind: str, resolution: Resolution) -> np.ndarray:
    """The distinct hashes of one of `KINDS`, sorted."""
    return scene.derived(("fingerprint", kind, resolution), lambda: np.unique(KINDS[kind](scene, resolution)))


def useful_kinds(scene: Scene) -> list[str]:
    """Gaps cost ten times as much as the rest, and add nothing where there are labels."""
    return [kind for kind in KINDS if kind != "gaps" or (scene.has_points and not scene.labels)]


def _labels(scene: Scene, _: Resolution) -> np.ndarray:
    """A first chair, a second chair, a first table..."""
    codes = np.sort(label_hashes(scene))
    codes = codes[codes != 0]
    return hashed(codes, np.arange(len(codes)) - np.searchsorted(codes, codes))


def _label_pairs(scene: Scene, resolution: Resolution) -> np.ndarray:
    return _pairs(scene, label_hashes(scene), resolution) if scene.labels else NOTHING


def _shapes(scene: Scene, resolution: Resolution) -> np.ndarray:
    if not (scene.has_points and resolution.voxel_m):
        return NOTHING
    return hashed(2 * _STAGGER, *np.floor(_log_spreads(scene, resolution)[:, None] / SHAPE_STEP + _STAGGER))


def _shape_pairs(scene: Scene, resolution: Resolution) -> np.ndarray:
    if not (scene.has_points and resolution.voxel_m):
        return NOTHING
    codes = hashed(*np.floor(_log_spreads(scene, resolution)[1:] / ROUGH_SHAPE_STEP)).view(np.int64)
    return _pairs(scene, codes, resolution)


def _triangles(scene: Scene, resolution: Resolution) -> np.ndarray:
    """The sides of the triangles that each object makes with its closest neighbours."""
    if len(scene.ids) < 3 or not resolution.centre_noise_m:
        return NOTHING
    nearest = _neighbours(scene)[1][:, : CLOSEST + 1]
    corners = scene.centres[nearest[:, [(0, *others) for others in combinations(range(1, nearest.shape[1]), 2)]]]
    sides_m = np.sort(np.linalg.norm(corners - np.roll(corners, 1, axis=2), axis=3).reshape(-1, 3))
    step_m = TRIANGLE_STEP_NOISES * resolution.centre_noise_m
    return hashed(2 * _STAGGER, *np.floor(sides_m.T[:, None] / step_m + _STAGGER))


def _gaps(scene: Scene, resolution: Resolution) -> np.ndarray:
    """The distances between parallel surfaces, such as a table's height, and how common each is."""
    if not scene.has_points or own_voxel_m(scene, Settings()) > MOST_COARSENING * resolution.voxel_m:
        return NOTHING
    surface = cloud_of(replace(scene), resolution.voxel_m).surface  # of a copy, which is not kept
    flat = np.flatnonzero(surface.roughness < FLAT)
    flat = flat[one_per_cell(surface.points[flat], PATCH)[:MOST_PATCHES]]
    centres, normals = surface.points[flat], surface.normals[flat]
    first, second = cKDTree(centres).query_pairs(GAPS[1], output_type="ndarray").T
    cosines = np.einsum("ij,ij->i", normals[first], normals[second])
    first, second, cosines = (values[np.abs(cosines) > PARALLEL] for values in (first, second, cosines))
    across = (normals[first] + np.sign(cosines)[:, None] * normals[second]) / 2
    offsets = centres[first] - centres[second]
    gaps = np.abs(np.einsum("ij,ij->i", offsets, across))
    facing = (gaps > GAPS[0]) & ((offsets**2).sum(axis=1) - gaps**2 < FACING**2)
    steps, counts = np.unique(np.floor(gaps[facing] / GAP_STEP), return_counts=True)
    return np.concatenate([hashed(steps[counts >= least], least) for least in GAP_COUNTS])


KINDS: dict[str, Callable[[Scene, Resolution], np.ndarray]] = {
    "labels": _labels,
    "label_pairs": _label_pairs,
    "shapes": _shapes,
    "shape_pairs": _shape_pairs,
    "triangles": _triangles,
    "gaps": _gaps,
}


def _pairs(scene: Scene, codes: np.ndarray, resolution: Resolution) -> np.ndarray:
    """An object of one sort at some distance from one of another."""
    if len(scene.ids) < 2 or not resolution.centre_noise_m:
        return NOTHING
    distances_m, nearest = _neighbours(scene)
    own, other = codes[:, None], codes[nearest[:, 1:]]
    steps = np.floor(distances_m[:, 1:].ravel() / (PAIR_STEP_NOISES * resolution.centre_noise_m) + _STAGGER)
    return hashed(np.minimum(own, other).ravel(), np.maximum(own, other).ravel(), 2 * _STAGGER, steps)


def _neighbours(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """Per object, the distances to itself and its nearest others, and their rows."""
    return cKDTree(scene.centres).query(scene.centres, min(NEIGHBOURS + 1, len(scene.ids)))


def _log_spreads(scene: Scene, resolution: Resolution) -> np.ndarray:
    """(3, n) the logarithm of each object's standard deviation along its principal axes, least first."""
    labelled = scene.point_nodes >= 0
    nodes, count = scene.point_nodes[labelled], len(scene.ids)
    offsets = (scene.points[labelled] - scene.centres[nodes]).T / resolution.voxel_m
    sums = np.array([[np.bincount(nodes, a * b, count) for a in offsets] for b in offsets])
    variances = np.linalg.eigvalsh((sums / np.maximum(np.bincount(nodes, minlength=count), 1)).T)
    return np.log(np.abs(variances) + LEAST_SPREAD_VOXELS**2).T / 2
