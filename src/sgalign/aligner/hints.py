"""What the caller knows about the pose, checked. Lengths are in metres, and poses run between the scenes' frames."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from sgalign.errors import InputError
from sgalign.geometry.rigid import adjoint, inverse, make_pose, rotation_vectors, rotations_by
from sgalign.scene import Scene
from sgalign.settings import Prior

RIGID_TOLERANCE = 0.02  # a pose printed with two decimals is still a pose
PRIOR_DRAWS = 48  # starts within the prior's spread


@dataclass(frozen=True, eq=False)
class PoseBelief:
    """A prior. It stays in the caller's direction, since a wide spread does not survive being inverted."""

    T: np.ndarray
    covariance: np.ndarray
    inverted: bool = False
    """Whether the poses that go in and out run from the caller's reference to the caller's source."""

    @cached_property
    def draws(self) -> np.ndarray:
        """The mean, and then fixed samples."""
        variances, axes = np.linalg.eigh(self.covariance)
        twists = np.random.default_rng(0).normal(size=(PRIOR_DRAWS, 6)) * np.sqrt(variances.clip(0)) @ axes.T
        twists[0] = 0
        slips = np.tile(np.eye(4), (PRIOR_DRAWS, 1, 1))
        slips[:, :3, :3], slips[:, :3, 3] = rotations_by(twists[:, :3]), twists[:, 3:]
        return np.linalg.inv(self.T @ slips) if self.inverted else self.T @ slips

    def sigmas_off(self, poses: np.ndarray, centre: np.ndarray, error_m: float, error_rad: float) -> np.ndarray:
        """The Mahalanobis distances of poses that are themselves only so exact at the source's point `centre`."""
        if self.inverted:
            poses, centre = np.linalg.inv(poses), (self.draws[0] @ np.append(centre, 1))[:3]
        slips = inverse(self.T) @ poses
        rotations = slips[:, :3, :3] / np.cbrt(np.linalg.det(slips))[:, None, None]
        twists = np.hstack([rotation_vectors(rotations), slips[:, :3, 3]])
        error = adjoint(make_pose(translation=centre)) * np.repeat([error_rad, error_m], 3)
        return np.sqrt(
            np.abs(np.einsum("ij,ji->i", twists, np.linalg.solve(self.covariance + error @ error.T, twists.T)))
        )


@dataclass(frozen=True, eq=False)
class KnownMatch:
    nodes: tuple[int, int]
    """Its index in the source and in the reference."""
    centres: np.ndarray
    """(2, 3)"""
    radii_m: tuple[float, float]

    def swapped(self) -> "KnownMatch":
        return KnownMatch(self.nodes[::-1], self.centres[::-1], self.radii_m[::-1])


@dataclass(frozen=True, eq=False)
class Hints:
    initial: np.ndarray | None = None
    up: tuple[np.ndarray, np.ndarray] | None = None
    """Unit vectors: the source's, and the reference's."""
    prior: PoseBelief | None = None
    matches: tuple[KnownMatch, ...] = ()
    free_scale: bool = False

    @property
    def given(self) -> bool:
        return self.initial is not None or self.up is not None or self.confine or self.free_scale

    @property
    def confine(self) -> bool:
        """Whether they say where the source lies."""
        return self.prior is not None or bool(self.matches)

    def unconfined(self) -> "Hints":
        return replace(self, prior=None, matches=())

    def swapped(self) -> "Hints":
        return Hints(
            None if self.initial is None else inverse(self.initial),
            self.up and self.up[::-1],
            self.prior and replace(self.prior, inverted=not self.prior.inverted),
            tuple(match.swapped() for match in self.matches),
            self.free_scale,
        )


NO_HINTS = Hints()


def checked_hints(
    src: Scene,
    ref: Scene,
    initial: ArrayLike | None = None,
    up: ArrayLike | None = None,
    prior: Prior | None = None,
    matches: Iterable[tuple[int, int]] | None = None,
    scale: str = "fixed",
) -> Hints:
    if scale not in ("fixed", "free"):
        raise InputError(f"scale must be 'fixed' or 'free', not {scale!r}")
    return Hints(
        None if initial is None else checked_pose(initial, "initial", scale == "free"),
        None if up is None else _axes(up),
        None if prior is None else _belief(prior, scale == "free"),
        () if matches is None else _matches(src, ref, matches),
        scale == "free",
    )


def _finite(values: ArrayLike | None, shapes: tuple[tuple[int, ...], ...], rule: str) -> np.ndarray:
    try:
        array = np.array(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(rule) from error
    if array.shape not in shapes or not np.isfinite(array).all():
        raise InputError(rule)
    return array


def checked_pose(given: ArrayLike, name: str, free_scale: bool) -> np.ndarray:
    rule = f"{name} must be a rigid 4x4 T_ref_from_src: a rotation, a translation in the last column, and 0 0 0 1 below"
    T = _finite(given, ((4, 4),), rule)
    left, stretches, right = np.linalg.svd(T[:3, :3])
    scale = stretches.mean() if free_scale else 1.0
    pose = make_pose(scale * left @ right, T[:3, 3])
    if np.abs(pose - T).max() > RIGID_TOLERANCE * scale or np.linalg.det(pose) <= 0:
        raise InputError(rule)
    return pose


def _axes(up: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    rule = "up must be one direction (x, y, z) for both scenes, or two: the source's and the reference's"
    axes = np.broadcast_to(_finite(up, ((3,), (2, 3)), rule), (2, 3))
    lengths = np.linalg.norm(axes, axis=1)
    if not lengths.all():
        raise InputError(rule)
    return axes[0] / lengths[0], axes[1] / lengths[1]


def _belief(prior: Prior, free_scale: bool) -> PoseBelief:
    rule = (
        "a prior is Prior(T_ref_from_src, sigma_m, sigma_deg), each spread one number or three and none below 0, or "
        "Prior(T_ref_from_src, covariance=C) with a 6x6 covariance"
    )
    if not isinstance(prior, Prior) or (prior.covariance is not None and prior.sigma_m is not None):
        raise InputError(rule)
    T = checked_pose(prior.T_ref_from_src, "a prior's pose", free_scale)
    if prior.sigma_deg is None:
        covariance = _finite(prior.sigma_m if prior.covariance is None else prior.covariance, ((6, 6),), rule)
        slack = 1e-6 * np.abs(covariance).max()
        if np.abs(covariance - covariance.T).max() > slack or np.linalg.eigvalsh(covariance)[0] < -slack:
            raise InputError("a prior's covariance must be symmetric, with no negative eigenvalue")
        return PoseBelief(T, covariance)
    degrees, metres = (np.broadcast_to(_finite(s, ((), (3,)), rule), 3) for s in (prior.sigma_deg, prior.sigma_m))
    if min(*degrees, *metres) < 0:
        raise InputError(rule)
    return PoseBelief(T, np.diag(np.concatenate([np.radians(degrees), metres]) ** 2))


def _matches(src: Scene, ref: Scene, matches: Iterable[tuple[int, int]]) -> tuple[KnownMatch, ...]:
    try:
        pairs = dict.fromkeys((int(src_id), int(ref_id)) for src_id, ref_id in matches)
    except (TypeError, ValueError) as error:
        raise InputError("matches must be pairs of a source id and a reference id, such as [(7, 12)]") from error
    if len({src_id for src_id, _ in pairs}) < len(pairs):
        raise InputError("matches gives a source object more than one partner; keep one")
    known = []
    for src_id, ref_id in pairs:
        (i, here, mine), (j, there, theirs) = _object(src, src_id, "source"), _object(ref, ref_id, "reference")
        known.append(KnownMatch((i, j), np.array([here, there]), (mine, theirs)))
    return tuple(known)


def _object(scene: Scene, node_id: int, side: str) -> tuple[int, np.ndarray, float]:
    """Its index, its centre, and how far it reaches from there."""
    if node_id not in scene.index:
        raise InputError(f"matches names the object {node_id}, which the {side} does not have")
    node = scene.index[node_id]
    offsets = scene.points[scene.point_nodes == node] - scene.centres[node]
    box_m = 0.0 if scene.sizes is None else np.linalg.norm(np.nan_to_num(scene.sizes[node])) / 2
    return node, scene.centres[node], float(np.linalg.norm(offsets, axis=1).max(initial=box_m))
