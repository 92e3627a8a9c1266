"""How remarkable it is for two objects to coincide, given how they look and how crowded the place is."""

import math
from typing import Any, NamedTuple

import numpy as np

from sgalign.aligner.affinity import Affinity
from sgalign.aligner.objects.layout import CROWD, Layout

CAUCHY_MEDIAN_SQUARED = 5.1  # of the length of a shift in three dimensions, in squared scales
SIGMA_PER_MEDIAN = 0.57  # of the Gaussian that has the same peak along one axis
UNLIKE = 0.02  # how alike two objects with different labels still are
CONTEXT_WEIGHT = 0.5  # enough to order the objects of one label
THINNEST_EDGE = 1.0  # shorter edges are noise
BOX_SCALE = 0.25  # how far the logs of two boxes' edges differ where a detector saw one object twice
DOUBTFUL_BOX = 0.05  # how alike two quite different boxes still are


class Noise(NamedTuple):
    """How a centre shifts between two maps. The fields are numbers, or arrays for several kinds of noise at once."""

    across: Any
    through: Any
    """Its median, across the map and through the map's thinnest axis."""
    wild: Any
    """1 for Cauchy's distribution, as in real rooms with half-seen objects; 0 for Student's t with 3 degrees."""

    def at(self, index: Any) -> "Noise":
        return Noise(self.across[index], self.through[index], self.wild[index])


class Surprise(NamedTuple):
    """How much more alike two objects are than the first and a random partner; 1 where nothing is known."""

    table: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    """Each object's place in the table: one of its own, or on large maps that of its label."""
    usual: np.ndarray
    """Per row, the mean `likeness` by which it was divided."""

    def of(self, own: Any, other: Any) -> np.ndarray:
        return self.table[self.rows[own], self.columns[other]]


def surprises(src: Layout, ref: Layout, affinity: Affinity) -> tuple[Surprise, Surprise]:
    """From the source to the reference, and back."""
    if affinity.is_small:
        rows, columns = (np.arange(count) for count in affinity.shape)
        table = likeness(affinity.kind, affinity.context, box_fit(src, ref, rows[:, None], columns))
    else:
        rows, columns, kind = affinity.classes()
        table = likeness(kind, 0.0, 0.0)

    def towards(table: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> Surprise:
        usual = table @ np.bincount(columns) / len(columns)
        return Surprise(np.ascontiguousarray(table / usual[:, None], np.float32), rows, columns, usual)

    return towards(table, rows, columns), towards(table.T, columns, rows)


def likeness(kind: np.ndarray, context: Any, boxes: Any) -> np.ndarray:
    return (kind + (1 + UNLIKE)) * np.exp(CONTEXT_WEIGHT * context) * (boxes + DOUBTFUL_BOX)


def box_fit(src: Layout, ref: Layout, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """From 1 for equal boxes towards 0; middling where one is unknown. It is 0 throughout where a map has none."""
    if not (src.has_boxes and ref.has_boxes):
        return np.zeros(np.broadcast(rows, columns).shape, np.float32)
    mine, theirs = (np.log(boxes + THINNEST_EDGE).T.astype(np.float32) for boxes in (src.sites.boxes, ref.sites.boxes))
    squared = sum((a[rows] - b[columns]) ** 2 for a, b in zip(mine, theirs, strict=True)) / BOX_SCALE**2
    return (1 + np.where(np.isnan(squared), 3, squared)) ** -1.5


def trusting(surprise: Any, trust: Any) -> Any:
    """The surprise when only that share of the objects look as they did."""
    return trust * surprise + (1 - trust)


def shift_density(noise: Noise, across: Any, through: Any, slack: Any) -> Any:
    """Of a shift with these squared lengths across the map and through it. `slack` adds to the squared medians."""
    sharpness = 1 + (CAUCHY_MEDIAN_SQUARED - 1) * noise.wild
    narrow, shallow = sharpness / (noise.across**2 + slack), sharpness / (noise.through**2 + slack)
    fit = 1 / (1 + across * narrow + through * shallow)
    return (
        (4 - 3 * noise.wild)
        / math.pi**2
        * narrow
        * np.sqrt(shallow)
        * fit
        * fit
        * (noise.wild + (1 - noise.wild) * fit)
    )


def crowd_density(layout: Layout, objects: Any, noise: Noise) -> np.ndarray:
    """Objects per unit volume around some objects. On a plane or along a line, chance hits are that much likelier."""
    least, middle, most = (axis[layout.sites.keypoints[objects]] for axis in layout.crowds.T.astype(np.float32))
    across, through = (SIGMA_PER_MEDIAN * noise.across) ** 2, (SIGMA_PER_MEDIAN * noise.through) ** 2
    volume = np.sqrt(math.tau**3 * (least + through)) * np.sqrt((middle + across) * (most + across))
    return min(CROWD, len(layout.crowds) - 1) / volume
