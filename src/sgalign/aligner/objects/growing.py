"""A pose from a seed, "this keypoint is that one", grown outwards.

Neighbours at the same distance on both sides may correspond. One such pair fixes an axis through the seed, a second
the turn about that axis, and the others that then coincide are the support.
"""

from collections.abc import Callable

import numpy as np

from sgalign.aligner.objects.chance import Surprise
from sgalign.aligner.objects.layout import NEIGHBOURS, Constellation, warped
from sgalign.aligner.objects.pairing import STEP, Pairing
from sgalign.geometry.compiled import helper, lean_kernel
from sgalign.geometry.icp import RIGID
from sgalign.geometry.vectors import Vector, add, dot, join_frames, row, scaled, sub, tangents, unit

SRC_NEIGHBOURS = 12  # fewer than the reference's, which is the fuller map
AXES_PER_SEED = 6  # the most promising; one of them is nearly always a true pair
TOLERANCE = 2.5  # by which a distance may differ between the maps
MISMATCH = 0.3  # added to the surprise, it keeps a pair with different labels in play
OBJECTS_PER_STEP = 300  # more would not make a rough pose better
NO_UP = np.zeros((2, 3))
CANDIDATE = np.dtype([("src", np.int32), ("ref", np.int32), ("weight", float), ("promise", float)])
"""Two neighbours that may correspond; the promise is that of the axis through them."""
PROJECTED = np.dtype([("src", np.int32), *((name, float) for name in ("x", "y", "u", "v", "rise", "weight"))])
"""A candidate seen along an axis: at (x, y) in the source, at (u, v) in the reference, and `rise` apart along it."""


def grown(
    pairing: Pairing,
    seeds: np.ndarray,
    count: int,
    *,
    trusted: bool = True,
    up: np.ndarray = NO_UP,
    warp: np.ndarray | None = None,
    admits: Callable[[np.ndarray], np.ndarray] | None = None,
    damping: np.ndarray = RIGID,
) -> np.ndarray:
    """Poses from the `count` best supported of (n, 2) seeds. Unless looks are `trusted`, only places give support."""
    own, surprise = pairing.own.keypoints, pairing.surprise
    weights = surprise._replace(table=np.log1p(surprise.table + MISMATCH) if trusted else np.ones_like(surprise.table))
    poses, supports = seed_poses(
        own if warp is None else warped(own, warp), pairing.other.keypoints, weights, seeds, up
    )
    kept = np.flatnonzero(supports)
    kept = kept if admits is None else kept[admits(poses[kept])]
    best = kept[np.argsort(-supports[kept], kind="stable")[:count]]
    poses, objects = poses[best] if warp is None else poses[best] @ warp, pairing.own.sites.buckets.rows
    return pairing.refined(poses, objects, own.centres[seeds[best, 0]], _outward_steps(pairing), damping)


def _outward_steps(pairing: Pairing) -> np.ndarray:
    """A seed's pose holds only near the seed, so the radius doubles until it spans the source."""
    sites, steps = pairing.own.sites, list[tuple[float, ...]]()
    radius, held = 3 * sites.reach, 3 * SRC_NEIGHBOURS
    while radius < sites.buckets.width * max(sites.buckets.shape) / 2 or not steps:
        steps.append((2, 2, 0, radius, 1 + min(held, len(sites.centres)) // OBJECTS_PER_STEP))
        radius, held = 2 * radius, 4 * held
    stride = 1 + len(sites.centres) // OBJECTS_PER_STEP
    return np.array(steps + [(median, median, 0, np.inf, stride) for median in (1.6, 1.2)], STEP)


def seed_poses(
    src: Constellation, ref: Constellation, weights: Surprise, seeds: np.ndarray, up: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each seed's best pose, and its support: 0 where there is none. Given each map's `up`, that is the only axis."""
    poses, supports, most = np.empty((len(seeds), 4, 4)), np.zeros(len(seeds)), SRC_NEIGHBOURS * NEIGHBOURS
    _seed_poses(src, ref, weights, seeds, up, np.empty(most, CANDIDATE), np.empty(most, PROJECTED), poses, supports)
    return poses, supports


@helper
def _weight(src: Constellation, ref: Constellation, weights: Surprise, i: int, j: int) -> float:
    return weights.table[weights.rows[src.objects[i]], weights.columns[ref.objects[j]]]


@helper
def _list_candidates(
    src: Constellation, ref: Constellation, weights: Surprise, i: int, j: int, listed: np.ndarray
) -> int:
    count = 0
    for a in range(min(SRC_NEIGHBOURS, src.neighbours.shape[1])):
        distance = src.distances[i, a]
        for b in range(ref.neighbours.shape[1]):
            slack = (ref.distances[j, b] - distance) / TOLERANCE
            if slack > 1:
                break
            if slack > -1:
                pair, count = listed[count], count + 1
                pair["src"], pair["ref"] = src.neighbours[i, a], ref.neighbours[j, b]
                pair["weight"] = _weight(src, ref, weights, pair["src"], pair["ref"])
                pair["promise"] = pair["weight"] * (1 - slack * slack) * distance / (distance + 2 * TOLERANCE)
    return count


@helper
def _best_turn(projected: np.ndarray, count: int) -> tuple[float, float, float]:
    """The support, cosine and sine of the turn that brings most candidates together. A source keypoint counts once."""
    best = (0.0, 1.0, 0.0)
    for k in range(count):
        lead = projected[k]
        cos, sin = lead["x"] * lead["u"] + lead["y"] * lead["v"], lead["x"] * lead["v"] - lead["y"] * lead["u"]
        norm = np.sqrt(cos * cos + sin * sin)
        if norm < TOLERANCE * TOLERANCE / 4:
            continue
        cos, sin, support, counted = cos / norm, sin / norm, 0.0, -1
        for other in range(count):
            pair = projected[other]
            du, dv = cos * pair["x"] - sin * pair["y"] - pair["u"], sin * pair["x"] + cos * pair["y"] - pair["v"]
            misfit = (du * du + dv * dv + pair["rise"] * pair["rise"]) / (2 * TOLERANCE * TOLERANCE)
            if misfit < 1 and pair["src"] != counted:
                support, counted = support + pair["weight"] * (1 - misfit) / (1 + 3 * misfit), pair["src"]
        best = (support, cos, sin) if support > best[0] else best
    return best


@helper
def _coordinates(point: Vector, axis: Vector, x_axis: Vector, y_axis: Vector) -> Vector:
    return dot(point, x_axis), dot(point, y_axis), dot(point, axis)


@lean_kernel
def _seed_poses(
    src: Constellation,
    ref: Constellation,
    weights: Surprise,
    seeds: np.ndarray,
    up: np.ndarray,
    listed: np.ndarray,
    projected: np.ndarray,
    poses: np.ndarray,
    supports: np.ndarray,
) -> None:
    upright = dot(row(up, 0), row(up, 0)) > 0
    for s in range(len(seeds)):
        i, j = seeds[s, 0], seeds[s, 1]
        here, there, count = row(src.centres, i), row(ref.centres, j), _list_candidates(src, ref, weights, i, j, listed)
        for _ in range(min(1 if upright else AXES_PER_SEED, count)):
            base = 0
            for k in range(count):
                base = k if listed[k]["promise"] > listed[base]["promise"] else base
            if listed[base]["promise"] <= 0:
                break
            listed[base]["promise"] = 0.0
            src_axis = row(up, 0) if upright else unit(sub(row(src.centres, listed[base]["src"]), here))
            ref_axis = row(up, 1) if upright else unit(sub(row(ref.centres, listed[base]["ref"]), there))
            (src_x, src_y), (ref_x, ref_y), level = tangents(src_axis), tangents(ref_axis), 0
            for k in range(count):
                x, y, z = _coordinates(sub(row(src.centres, listed[k]["src"]), here), src_axis, src_x, src_y)
                u, v, w = _coordinates(sub(row(ref.centres, listed[k]["ref"]), there), ref_axis, ref_x, ref_y)
                if abs(z - w) < TOLERANCE and abs(np.sqrt(x * x + y * y) - np.sqrt(u * u + v * v)) < TOLERANCE:
                    pair, level = projected[level], level + 1
                    pair["x"], pair["y"], pair["u"], pair["v"], pair["rise"] = x, y, u, v, z - w
                    pair["src"], pair["weight"] = listed[k]["src"], listed[k]["weight"]
            support, cos, sin = _best_turn(projected, level)
            if support > 0 and support + _weight(src, ref, weights, i, j) > supports[s]:
                supports[s] = support + _weight(src, ref, weights, i, j)
                join_frames(
                    poses[s], here, src_axis, src_x, there, ref_axis, add(scaled(ref_x, cos), scaled(ref_y, sin))
                )
