"""The rays of common sensors, as unit vectors for `Place.scan`."""

import numpy as np
from numpy.typing import ArrayLike


def spinning_lidar(beams: int = 32, low_deg: float = -25.0, high_deg: float = 5.0, steps: int = 900) -> np.ndarray:
    rise, bearing = np.meshgrid(np.radians(np.linspace(low_deg, high_deg, beams)), np.linspace(0, 2 * np.pi, steps))
    return np.stack([np.cos(rise) * np.cos(bearing), np.cos(rise) * np.sin(bearing), np.sin(rise)], -1).reshape(-1, 3)


def depth_camera(ahead: ArrayLike, field_deg: float = 60.0, width: int = 160) -> np.ndarray:
    """With 4 by 3 pixels, looking along any direction."""
    ahead = np.asarray(ahead, float) / np.linalg.norm(ahead)
    right = np.cross(ahead, (1e-3, 0, 1))
    right /= np.linalg.norm(right)
    x, y = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-0.75, 0.75, width * 3 // 4))
    across = x.reshape(-1, 1) * right + y.reshape(-1, 1) * np.cross(ahead, right)
    rays = ahead + np.tan(np.radians(field_deg) / 2) * across
    return rays / np.linalg.norm(rays, axis=1, keepdims=True)


def all_round(count: int, rng: np.random.Generator) -> np.ndarray:
    """In every direction and with no pattern, as a hand-held scanner gathers them."""
    rays = rng.normal(size=(count, 3))
    return rays / np.linalg.norm(rays, axis=1, keepdims=True)
