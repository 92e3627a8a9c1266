"""Partial, noisy scans of a scene, each in a frame and with ids of its own, and the truth about them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from sgalign.errors import InputError
from sgalign.geometry.rigid import inverse, random_pose
from sgalign.scene import Scene
from sgalign.synthetic.cameras import camera_sweep
from sgalign.synthetic.cutting import Excerpt, renumbered, sampled, sweeps
from sgalign.synthetic.degrading import add_noise
from sgalign.synthetic.rooms import Seed, make_room

NOISE_M = 0.01
COVERAGE = (0.25, 0.5)  # the share of a scene that one sweep sees
KEPT_SHARE = 0.6  # of the visible points, so that two views sample a surface differently
OVERLAP = (0.3, 0.9)
ATTEMPTS = 100


@dataclass(frozen=True, eq=False)
class View:
    scene: Scene
    T_view_from_scene: np.ndarray
    true_ids: Mapping[int, int]
    """For each of the view's ids, the id in the whole scene."""
    seen: np.ndarray
    """A mask over the whole scene's points, of the surface that the view covers."""

    def overlap(self, other: View) -> float:
        """The share of this view's surface that the other covers too."""
        return float(other.seen[self.seen].mean())

    def T_from(self, other: View) -> np.ndarray:
        """The true pose that takes the other view's coordinates to this one's."""
        return self.T_view_from_scene @ inverse(other.T_view_from_scene)


@dataclass(frozen=True, eq=False)
class Pair:
    src: Scene
    ref: Scene
    T_ref_from_src: np.ndarray
    matches: Mapping[int, int]
    """From source id to reference id, for each object that both hold."""
    overlap: float


def disguise(
    scene: Scene,
    seed: Seed,
    noise_m: float = 0.0,
    *,
    seen: np.ndarray | None = None,
    kept_share: float = 1.0,
    viewpoints: np.ndarray | None = None,
) -> View:
    """The scene, or its `seen` points, in a random frame, with noise, new ids and shuffled rows."""
    rng = np.random.default_rng(seed)
    T = random_pose(rng)
    shown, former = renumbered(scene, rng)
    new_ids = dict(zip(former, shown.ids, strict=True))
    seen = np.ones(len(scene.points), bool) if seen is None else seen
    excerpt = sampled(Excerpt.of(shown), seen, rng, kept_share) if scene.has_points else Excerpt.of(shown)
    shown = add_noise(excerpt, noise_m, rng).scene
    shown = replace(shown, viewpoints=scene.viewpoints if viewpoints is None else np.array(viewpoints, float, ndmin=2))
    return View(
        shown.transformed(T), T, {new_ids[node]: node for node in scene.ids if new_ids[node] in shown.index}, seen
    )


def partial_view(
    scene: Scene, seed: Seed, coverage: float | None = None, noise_m: float = NOISE_M, viewpoints: bool = False
) -> View:
    """What a camera sees of a z-up scene as it turns, until it has `coverage` of the points or has come full circle."""
    rng = np.random.default_rng(seed)
    coverage = rng.uniform(*COVERAGE) if coverage is None else coverage
    seen, positions = next(sweeps(scene.points, camera_sweep(scene.points, rng), coverage))
    return disguise(scene, rng, noise_m, seen=seen, kept_share=KEPT_SHARE, viewpoints=positions if viewpoints else None)


def overlapping_views(
    scene: Scene, seed: Seed, count: int, overlap: tuple[float, float] = OVERLAP, noise_m: float = NOISE_M
) -> list[View]:
    """Partial views that hang together: each shares at least `overlap[0]` of its surface with an earlier one.

    The second shares at most `overlap[1]` with the first.
    """
    rng = np.random.default_rng(seed)
    views = [partial_view(scene, rng, noise_m=noise_m)]
    for _ in range(ATTEMPTS * count):
        if len(views) >= count:
            return views
        view = partial_view(scene, rng, noise_m=noise_m)
        shares = [view.overlap(earlier) for earlier in views]
        if max(shares) >= overlap[0] and min(shares) <= overlap[1]:
            views.append(view)
    raise InputError(f"found no {count} views that overlap by {overlap[0]} to {overlap[1]}; widen that range")


def make_pair(
    seed: Seed, overlap: tuple[float, float] = OVERLAP, noise_m: float = NOISE_M, scene: Scene | None = None
) -> Pair:
    """Two overlapping views of a new room, or of `scene`."""
    rng = np.random.default_rng(seed)
    ref, src = overlapping_views(make_room(rng) if scene is None else scene, rng, 2, overlap, noise_m)
    in_ref = {true: shown for shown, true in ref.true_ids.items()}
    matches = {shown: in_ref[true] for shown, true in src.true_ids.items() if true in in_ref}
    return Pair(src.scene, ref.scene, ref.T_from(src), matches, src.overlap(ref))


def object_map(scene: Scene) -> Scene:
    """The same graph with one centre per object and no points."""
    return Scene.from_objects(scene.ids, scene.centres, scene.labels, scene.relations, attributes=scene.attributes)
