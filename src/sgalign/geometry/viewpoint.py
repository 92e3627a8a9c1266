"""Where the sensor of a scan stood, from its surfels. All lengths are in voxels."""

import numpy as np

RAW_SPREAD = 1.15  # of the logarithm of the points per surfel; partly filled voxels alone give less
RAW_EXPLAINED = 0.2  # the share of that variance which a single stop must explain
SENSOR_HEIGHT = 1.5  # above the densest ground
STAND_BACK, STEPS = 4.2, 4  # radii of its cross-section from a scan that faces one way; rounds to find that way
BALANCED = 0.11  # with a shorter mean normal the surfaces face each other, and the sensor was between them
UNSURE_SIDE = 3.0  # a spot this near to a surfel's plane hardly says which side of it is the front


def single_stop(points: np.ndarray, normals: np.ndarray, counts: np.ndarray) -> np.ndarray | None:
    """The sensor's position, if this is a raw scan from one spot: its points then thin out with the solid angle."""
    density = np.log(counts)
    if density.std() < RAW_SPREAD:
        return None
    foot, up = np.average(points, axis=0, weights=counts**2), np.linalg.eigh(normals.T * counts @ normals)[1][:, -1]
    stop = foot + np.copysign(SENSOR_HEIGHT, (points.mean(axis=0) - foot) @ up) * up
    rays = points - stop
    ranges = np.sqrt(np.einsum("ij,ij->i", rays, rays) + 1)
    solid_angles = (np.abs(np.einsum("ij,ij->i", rays, normals)) / ranges + 0.02) / ranges**2
    return stop if np.var(density - np.log(solid_angles)) < (1 - RAW_EXPLAINED) * density.var() else None


def facing_spot(points: np.ndarray, normals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A spot that the surfaces face: the middle of a closed room, and further out the more one-sided a scan is."""
    spot = middle = points.mean(axis=0, dtype=float)
    offsets, levels = points - middle, np.einsum("ij,ij->i", points, normals)
    radius = np.sqrt(np.abs(np.linalg.eigvalsh(offsets.T @ offsets)[:2]).sum() / len(points))
    for _ in range(STEPS):
        sides = np.tanh((normals @ spot - levels) / UNSURE_SIDE) * weights
        facing = sides @ normals / (np.abs(sides).sum() + 1e-9)
        spot = middle + STAND_BACK * radius * facing * (1 - BALANCED / max(np.sqrt(facing @ facing), BALANCED))
    return spot
