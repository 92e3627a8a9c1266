"""A rotation-invariant description of the surface around a point.

It is a spin image (Johnson and Hebert, 1999): a histogram of the neighbours by their distance from the normal's
line and their height along it, kept apart for surfaces that face the same way and for those that stand across.
"""

from __future__ import annotations

import numpy as np

from sgalign.geometry.compiled import lean_kernel

RINGS = 5
LAYERS = 9
FACINGS = 2


def spin_images(points: np.ndarray, normals: np.ndarray, rows: np.ndarray, radius: float) -> np.ndarray:
    """A unit vector for each of `rows`, as (rows, LAYERS, RINGS * FACINGS).

    Normals may have either sign: turning one over reverses the layers of its image, and changes nothing else.
    """
    along = np.ptp(points, axis=0).argmax()
    order = np.argsort(points[:, along], kind="stable")
    slabs = np.searchsorted(points[order, along], points[rows, along, None] + [-radius, radius])
    images = np.zeros((len(rows), LAYERS, RINGS, FACINGS), np.float32)
    _accumulate(points[order] / radius, normals[order], np.argsort(order)[rows], slabs, images)
    images = np.sqrt(images.reshape(len(rows), LAYERS, -1))  # or the point's own plane would drown the rest
    return images / np.sqrt((images**2).sum(axis=(1, 2), keepdims=True))


def similarities(images: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The cosine between each image and each of the others, whichever way up fits better."""
    flat = others.reshape(len(others), -1).T
    return np.maximum(images.reshape(len(images), -1) @ flat, images[:, ::-1].reshape(len(images), -1) @ flat)


@lean_kernel
def _accumulate(
    points: np.ndarray, normals: np.ndarray, rows: np.ndarray, slabs: np.ndarray, images: np.ndarray
) -> None:
    """In units of the radius. Each neighbour is shared between the nearest bins, so that noise shifts little."""
    for k in range(len(rows)):
        i = rows[k]
        for j in range(slabs[k, 0], slabs[k, 1]):
            x, y, z = points[j, 0] - points[i, 0], points[j, 1] - points[i, 1], points[j, 2] - points[i, 2]
            squared = x * x + y * y + z * z
            if squared >= 1:
                continue
            height = x * normals[i, 0] + y * normals[i, 1] + z * normals[i, 2]
            cosine = normals[j, 0] * normals[i, 0] + normals[j, 1] * normals[i, 1] + normals[j, 2] * normals[i, 2]
            layer_at = (height + 1) / 2 * (LAYERS - 1)
            ring_at = np.sqrt(abs(squared - height * height)) * (RINGS - 1)
            layer, ring = min(int(layer_at), LAYERS - 2), min(int(ring_at), RINGS - 2)
            parallel = min(cosine * cosine, 1.0)
            for up in range(2):
                for out in range(2):
                    share = abs((1 - up - layer_at + layer) * (1 - out - ring_at + ring))
                    images[k, layer + up, ring + out, 0] += share * parallel
                    images[k, layer + up, ring + out, 1] += share * (1 - parallel)
