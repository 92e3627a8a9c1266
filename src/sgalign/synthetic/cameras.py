"""A virtual pinhole camera. It looks along its z axis, with x to the right and y down, as 3RScan's does."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sgalign.geometry.rigid import make_pose

EYE_HEIGHT_M = 1.5
TURN_DEG = 12.0  # per frame, so 30 frames make a full turn
PITCH_DEG = (0.0, 35.0)  # people point a scanner level or downwards
STEP_M = 0.06  # how far the hand wanders between frames
STANDING_SHARE = (0.3, 0.7)  # of the scene's extent: the camera keeps away from the walls
EXTENT_PERCENTILES = (2, 98)  # a few stray points do not count as the scene's extent

CELL_RAD = 0.02  # of the finest depth buffer
BUFFER_LEVELS = 4  # each has cells twice as wide as the last
SPLAT_M = 0.08  # a point hides at least this much behind it, so that sparse surfaces do not leak
SLACK_M, SLACK_PER_M = 0.12, 0.07  # the depth that a slanted surface spans within one cell, growing with range


@dataclass(frozen=True)
class Intrinsics:
    """In pixels, but for the range."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    near_m: float = 0.0
    far_m: float = np.inf


HANDHELD = Intrinsics(640, 480, 525.0, 525.0, 320.0, 240.0, near_m=0.3, far_m=6.0)


def camera_sweep(
    points: np.ndarray, seed: int | np.random.Generator, frames: int = 30, start: np.ndarray | None = None
) -> np.ndarray:
    """(frames, 4, 4) T_scene_from_camera of someone who turns on the spot, at `start` or near the scene's middle."""
    rng = np.random.default_rng(seed)
    low, high = np.percentile(points[:: 1 + len(points) // 4096], EXTENT_PERCENTILES, axis=0)
    if start is None:
        start = low + (high - low) * rng.uniform(*STANDING_SHARE, 3)
        start[2] = low[2] + EYE_HEIGHT_M
    viewpoints = start + np.cumsum(rng.normal(0, STEP_M, (frames, 3)) * (1, 1, 0), axis=0)
    viewpoints[:, :2] = viewpoints[:, :2].clip(low[:2], high[:2])
    yaws = np.radians(rng.uniform(0, 360) + rng.choice([-TURN_DEG, TURN_DEG]) * np.arange(frames))
    pitches = np.radians(rng.uniform(*PITCH_DEG, frames))
    ahead = np.column_stack([np.cos(yaws) * np.cos(pitches), np.sin(yaws) * np.cos(pitches), -np.sin(pitches)])
    right = np.column_stack([np.sin(yaws), -np.cos(yaws), np.zeros(frames)])
    rotations = np.stack([right, np.cross(ahead, right), ahead], axis=2)
    return np.array([make_pose(rotation, viewpoint) for rotation, viewpoint in zip(rotations, viewpoints, strict=True)])


def visible(
    points: np.ndarray, T_scene_from_camera: np.ndarray, camera: Intrinsics = HANDHELD, occlusion: bool = True
) -> np.ndarray:
    """A mask of the points inside the camera's frustum; with `occlusion`, less those behind others."""
    R, viewpoint = T_scene_from_camera[:3, :3], T_scene_from_camera[:3, 3]
    x, y, depth = R.T @ points.T - (viewpoint @ R)[:, None]
    left, right = -camera.cx / camera.fx, (camera.width - camera.cx) / camera.fx
    top, bottom = -camera.cy / camera.fy, (camera.height - camera.cy) / camera.fy
    seen = (depth > camera.near_m) & (depth < camera.far_m)
    seen &= (x >= left * depth) & (x < right * depth) & (y >= top * depth) & (y < bottom * depth)
    if occlusion and seen.any():
        rows = np.flatnonzero(seen)
        depth = depth[rows]
        seen[rows] = _in_front(x[rows] / depth - left, y[rows] / depth - top, depth)
    return seen


def _in_front(across: np.ndarray, down: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """A depth test in which near points, being further apart in the image, write to coarser buffers."""
    columns, rows = (across / CELL_RAD).astype(int), (down / CELL_RAD).astype(int)
    levels = np.rint(np.log2(SPLAT_M / CELL_RAD / depth)).clip(0, BUFFER_LEVELS - 1)
    width, height = columns.max() + 1, rows.max() + 1
    nearest = depth
    for level in range(int(levels.min()), int(levels.max()) + 1):
        cells = (rows >> level) * width + (columns >> level)
        buffer = np.full(width * height, np.inf)
        writes = levels == level
        np.minimum.at(buffer, cells[writes], depth[writes])
        nearest = np.minimum(nearest, buffer[cells])
    return depth < nearest + SLACK_M + SLACK_PER_M * depth
