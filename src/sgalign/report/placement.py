"""Chooses how scenes stand in a view. Maps come in any frame; a view has z up and the floor at zero."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial import KDTree

from sgalign.geometry.rigid import make_pose, moved
from sgalign.report.layers import FLOOR_WORDS, SAMPLE_POINTS, Layer, plane_normal

Placements = dict[int, np.ndarray]
"""T_view_from_scene for each layer in a view, by the layer's position."""

Z = np.array([0.0, 0.0, 1.0])
NORMAL_NEIGHBOURS = 12
SAME_DIRECTION = np.cos(np.radians(12))  # normals of one noisy plane lie this close together
ACROSS = np.sin(np.radians(15))  # and those of a plane at a right angle, this close to perpendicular
CANDIDATE_NORMALS = 200
MIN_THICKNESS = 0.002  # as a share of the size: flatter than this is noise
GROUND_SLABS = 50  # the height is cut into this many, to find the lowest that is not just strays
# Most maps have z up, so another direction must be this many times thinner to be taken instead.
Z_PREFERENCE_SURFACES = 4.0  # z is a candidate only where surfaces face along it, which is rarely chance
Z_PREFERENCE_OBJECTS = 1.5
TOP_HEAVY_COST = 1.1  # settles the sign: places thin out upwards
UNDER_FLOOR_COST = 10.0  # times the share of the scene that would lie under its floor
DEPTH_COST = 0.5  # a pane is wide, so a view across the short side is worth some tall things in front
HEADINGS_RAD = np.radians(np.arange(0, 180, 1.5))
GAP_SHARE = 0.25  # between scenes that stand side by side, as a share of their size
GRID_ASPECT = 2.0  # a pane is about twice as wide as it is high


def upright(layers: Sequence[Layer], poses: Mapping[int, np.ndarray]) -> Placements:
    """Layers that `poses` bring into one frame, turned together so that they stand on their floor."""
    step = max(1, sum(len(layers[i].bulk) for i in poses) // SAMPLE_POINTS)
    cloud = np.concatenate([moved(T, layers[i].bulk[::step]) for i, T in poses.items()])
    floor = np.concatenate([moved(T, layers[i].sample_of(layers[i].labelled(FLOOR_WORDS))) for i, T in poses.items()])
    middle = cloud.mean(axis=0)
    has_surfaces = all(layers[i].scene.has_points for i in poses)
    size_m = np.ptp(cloud, axis=0).max() or 1.0
    shape = (cloud - middle) / size_m
    up = _up(shape, (floor - middle) / size_m, has_surfaces)
    rotation = _squared_up(shape, up)
    ground_m = np.median((floor - middle) @ up) if len(floor) else _lowest_level((cloud - middle) @ up)
    T_view_from_shared = make_pose(rotation, -rotation @ (middle + ground_m * up))
    return {i: T_view_from_shared @ T for i, T in poses.items()}


def side_by_side(layers: Sequence[Layer], placements: Placements) -> Placements:
    """The same attitudes, with the layers slid along the floor into rows."""
    clouds = {i: moved(T, layers[i].bulk) for i, T in placements.items()}
    sizes = np.array([np.ptp(cloud, axis=0) for cloud in clouds.values()])
    gap_m = GAP_SHARE * (np.median(sizes[:, :2].mean(axis=1)) or max(layers[i].size_m for i in placements))
    row_depth_m = sizes[:, 1:].sum(axis=1).max() + gap_m  # seen at a slant, a scene hides about its height of floor
    rows = max(1, round(np.sqrt(len(clouds) * (sizes[:, 0].mean() + gap_m) / (GRID_ASPECT * row_depth_m))))
    columns = math.ceil(len(clouds) / rows)
    apart, left_m = {}, 0.0
    for position, (i, cloud) in enumerate(clouds.items()):
        row, column = divmod(position, columns)
        left_m = left_m if column else 0.0
        low, high = cloud.min(axis=0), cloud.max(axis=0)
        shift = np.array([left_m - low[0], -row * row_depth_m - (low[1] + high[1]) / 2, 0.0])
        apart[i] = make_pose(translation=shift) @ placements[i]
        left_m += high[0] - low[0] + gap_m
    return apart


def _lowest_level(heights: np.ndarray) -> float:
    """The height of the lowest slab that holds its even share of the points."""
    slabs = np.floor(GROUND_SLABS * (heights - heights.min()) / (np.ptp(heights) or 1.0)).astype(int)
    counts = np.bincount(slabs)
    return float(np.median(heights[slabs == np.argmax(counts >= counts.mean())]))


def _up(cloud: np.ndarray, floor: np.ndarray, has_surfaces: bool) -> np.ndarray:
    """The likeliest up of a centred cloud of size 1: off its floor if that is labelled, else across its thin side."""
    if len(cloud) <= len(Z):
        return Z
    normal = plane_normal(floor) if has_surfaces else None
    if normal is not None:
        return normal if floor.mean(axis=0) @ normal < 0 else -normal
    if has_surfaces and len(cloud) > CANDIDATE_NORMALS:
        axes = _surface_directions(cloud)
    else:
        axes = np.array([Z, *np.linalg.eigh(np.cov(cloud.T))[1].T])
    axes[np.abs(axes @ Z) > SAME_DIRECTION] = Z
    axes = np.concatenate([axes, -axes])
    heights = cloud @ axes.T
    costs = heights.std(axis=0) + MIN_THICKNESS
    costs[axes @ Z == 1] /= Z_PREFERENCE_SURFACES if has_surfaces else Z_PREFERENCE_OBJECTS
    costs[(heights**3).sum(axis=0) < 0] *= TOP_HEAVY_COST
    if len(floor):
        costs *= 1 + UNDER_FLOOR_COST * (heights < floor.mean(axis=0) @ axes.T).mean(axis=0)
    return axes[costs.argmin()]


def _surface_directions(cloud: np.ndarray) -> np.ndarray:
    """Three rows: the commonest normal, the commonest one at a right angle to it, and the direction left over."""
    _, neighbours = KDTree(cloud).query(cloud, NORMAL_NEIGHBOURS)
    patches = cloud[neighbours] - cloud[neighbours].mean(axis=1, keepdims=True)
    normals = np.linalg.eigh(patches.swapaxes(1, 2) @ patches)[1][:, :, 0]
    first = _commonest(normals)
    across = normals[np.abs(normals @ first) < ACROSS]
    if len(across) == 0:
        return first[None]
    second = _commonest(across)
    third = np.cross(first, second)
    return np.array([first, second, third / np.linalg.norm(third)])


def _commonest(normals: np.ndarray) -> np.ndarray:
    candidates = normals[:: max(1, len(normals) // CANDIDATE_NORMALS)]
    agree = np.abs(candidates @ normals.T) > SAME_DIRECTION
    alike = normals[agree[agree.sum(axis=1).argmax()]]
    return np.linalg.eigh(alike.T @ alike)[1][:, -1]


def _squared_up(cloud: np.ndarray, up: np.ndarray) -> np.ndarray:
    """The rotation that takes `up` to z, lays the floor plan along the axes and puts the tall things at the back."""
    north = np.cross(up, np.eye(3)[np.abs(up).argmin()])
    north /= np.linalg.norm(north)
    headings = np.outer(np.cos(HEADINGS_RAD), np.cross(north, up)) + np.outer(np.sin(HEADINGS_RAD), north)
    widths = np.ptp(cloud @ headings.T, axis=0)
    along = headings[np.argmin(widths + np.roll(widths, len(widths) // 2))]
    backs = np.array([along, -along, np.cross(up, along), np.cross(along, up)])
    depths = cloud @ backs.T
    spreads = depths.std(axis=0) + MIN_THICKNESS
    rise = (cloud @ up) @ (depths / spreads) / len(cloud)
    back = backs[np.argmax(rise - DEPTH_COST * spreads)]
    return np.array([np.cross(back, up), back, up])
