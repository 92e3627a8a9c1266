"""A cheap description of a scene: the set of small patterns in it, each hashed to a 64-bit word.

No word depends on the ids or, but for rounding, on the frame. Each is local, so a part of a scene has a subset of
the scene's words.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable
from itertools import combinations

import numpy as np
from scipy.spatial import cKDTree

from sgalign.labels import plain_word
from sgalign.scene import Scene
from sgalign.tasks.surfaces import hashed, local_planes, one_per_cell

VERSION = 1  # raise it with any change to the words, so that stored ones are made afresh

NEIGHBOURS = 12  # of an object, for the words about two objects
CLOSEST = 5  # for those about three
PAIR_STEP_M = 0.4  # several times the shift of a centre between two scans
TRIANGLE_STEP_M = 0.2
SHAPE_STEP, ROUGH_SHAPE_STEP = 0.2, 0.5  # of the logarithm of an object's spread
LEAST_SPREAD_M = 0.03  # sensor noise

FINE_M, PATCH_M, PATCH_POINTS = 0.04, 0.2, 20
MOST_PATCHES = 20_000
FLAT = 0.12  # the most that a patch's variance along its normal may be, as a share of the next smallest
PARALLEL = 0.99  # cosine
GAP_M, GAP_STEP_M = (0.08, 2.5), 0.025  # from the depth of a door frame to the height of a room
FACING_M = 0.6  # how far sideways two patches may lie and still face each other
GAP_COUNTS = (2, 4, 8, 16, 32, 64)

NO_WORDS = np.empty(0, np.uint64)
_STAGGER = np.array([[0.0], [0.5]])  # two grids half a step apart: close values share a cell in at least one


def words(scene: Scene, kind: str) -> np.ndarray:
    """The distinct words of one of `KINDS`, sorted."""
    return scene.derived(("words", kind), lambda: np.unique(KINDS[kind](scene)))


def useful_kinds(scene: Scene) -> list[str]:
    """Gaps cost ten times as much as the rest, and add nothing where there are labels."""
    return [kind for kind in KINDS if kind != "gaps" or not scene.labels]


def label_codes(scene: Scene) -> np.ndarray:
    """Per node, a number for its label whatever the case and spacing; 0 where it has none."""

    def encode() -> np.ndarray:
        folded = (plain_word(scene.labels.get(node, "")).replace(" ", "") for node in scene.ids)
        return np.array([zlib.crc32(label.encode(errors="replace")) for label in folded], np.int64)

    return scene.derived("label codes", encode)


def _labels(scene: Scene) -> np.ndarray:
    """A first chair, a second chair, a first table..."""
    codes = np.sort(label_codes(scene))
    codes = codes[codes != 0]
    return hashed(codes, np.arange(len(codes)) - np.searchsorted(codes, codes))


def _label_pairs(scene: Scene) -> np.ndarray:
    return _pairs(scene, label_codes(scene)) if scene.labels else NO_WORDS


def _shapes(scene: Scene) -> np.ndarray:
    if not scene.has_points:
        return NO_WORDS
    return hashed(2 * _STAGGER, *np.floor(_log_spreads(scene)[:, None] / SHAPE_STEP + _STAGGER))


def _shape_pairs(scene: Scene) -> np.ndarray:
    if not scene.has_points:
        return NO_WORDS
    return _pairs(scene, hashed(*np.floor(_log_spreads(scene)[1:] / ROUGH_SHAPE_STEP)).view(np.int64))


def _triangles(scene: Scene) -> np.ndarray:
    """The sides of the triangles that each object makes with its closest neighbours."""
    if len(scene.ids) < 3:
        return NO_WORDS
    nearest = _neighbours(scene)[1][:, : CLOSEST + 1]
    corners = scene.centres[nearest[:, [(0, *others) for others in combinations(range(1, nearest.shape[1]), 2)]]]
    sides_m = np.sort(np.linalg.norm(corners - np.roll(corners, 1, axis=2), axis=3).reshape(-1, 3))
    return hashed(2 * _STAGGER, *np.floor(sides_m.T[:, None] / TRIANGLE_STEP_M + _STAGGER))


def _gaps(scene: Scene) -> np.ndarray:
    """The distances between parallel surfaces, such as a table's height, and how common each is."""
    if len(scene.points) < PATCH_POINTS:
        return NO_WORDS
    points = scene.points[one_per_cell(scene.points, FINE_M)]
    seeds = points[one_per_cell(points, PATCH_M)[:MOST_PATCHES]]
    centres, normals, variances = local_planes(
        points[cKDTree(points).query(seeds, min(PATCH_POINTS, len(points)))[1].reshape(len(seeds), -1)]
    )
    flat = variances[:, 0] < FLAT * variances[:, 1]
    centres, normals = centres[flat], normals[flat]
    first, second = cKDTree(centres).query_pairs(GAP_M[1], output_type="ndarray").T
    cosines = np.einsum("ij,ij->i", normals[first], normals[second])
    first, second, cosines = (values[np.abs(cosines) > PARALLEL] for values in (first, second, cosines))
    across = (normals[first] + np.sign(cosines)[:, None] * normals[second]) / 2
    offsets = centres[first] - centres[second]
    gaps_m = np.abs(np.einsum("ij,ij->i", offsets, across))
    facing = (gaps_m > GAP_M[0]) & ((offsets**2).sum(axis=1) - gaps_m**2 < FACING_M**2)
    steps, counts = np.unique(np.floor(gaps_m[facing] / GAP_STEP_M), return_counts=True)
    return np.concatenate([hashed(steps[counts >= least], least) for least in GAP_COUNTS])


KINDS: dict[str, Callable[[Scene], np.ndarray]] = {
    "labels": _labels,
    "label_pairs": _label_pairs,
    "shapes": _shapes,
    "shape_pairs": _shape_pairs,
    "triangles": _triangles,
    "gaps": _gaps,
}


def _pairs(scene: Scene, codes: np.ndarray) -> np.ndarray:
    """An object of one sort at some distance from one of another."""
    if len(scene.ids) < 2:
        return NO_WORDS
    distances_m, nearest = _neighbours(scene)
    own, other = codes[:, None], codes[nearest[:, 1:]]
    steps = np.floor(distances_m[:, 1:].ravel() / PAIR_STEP_M + _STAGGER)
    return hashed(np.minimum(own, other).ravel(), np.maximum(own, other).ravel(), 2 * _STAGGER, steps)


def _neighbours(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """Per object, the distances to itself and its nearest others, and their rows."""
    return cKDTree(scene.centres).query(scene.centres, min(NEIGHBOURS + 1, len(scene.ids)))


def _log_spreads(scene: Scene) -> np.ndarray:
    """(3, n) the logarithm of each object's standard deviation along its principal axes, least first."""
    labelled = scene.point_nodes >= 0
    nodes, count = scene.point_nodes[labelled], len(scene.ids)
    offsets = (scene.points[labelled] - scene.centres[nodes]).T
    sums = np.array([[np.bincount(nodes, a * b, count) for a in offsets] for b in offsets])
    variances = np.linalg.eigvalsh((sums / np.maximum(np.bincount(nodes, minlength=count), 1)).T)
    return np.log(np.abs(variances) + LEAST_SPREAD_M**2).T / 2
