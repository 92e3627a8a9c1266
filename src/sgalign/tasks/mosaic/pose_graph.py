"""How well links agree with a set of poses, and the poses that agree with them best."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.linalg import inv
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve

from sgalign.aligner.resolution import centre_noise_m_for
from sgalign.geometry.rigid import adjoint, make_pose, rotation_vectors, rotations_by
from sgalign.scene import Scene
from sgalign.tasks.mosaic.links import Link, Setup
from sgalign.tasks.scenes import own_voxel_m, probes

TOLERANCE_VOXELS = 3.0  # two poses of a cloud agree within this: 20 cm in a room, as registration recall has it
TOLERANCE_NOISES = 4.0  # the same for a map without points, in units of `centre_noise_m`
FLOOR_SHARE = 0.05  # of the tolerance: no link is believed to be more precise, since scans are not quite rigid
UNSTATED_SHARE = 0.2  # the precision of a link whose method states none
ITERATIONS = 25
SETTLED = 1e-3  # of the tolerance
TILT_RAD = 1e-5  # the spread of a link about the horizontal axes, where the caller says which way is up


class PoseGraph:
    """The geometry of the fragments. Poses are (n, 4, 4) arrays that take each fragment into its component's frame."""

    def __init__(self, scenes: Sequence[Scene], setup: Setup) -> None:
        self.probes = np.array([probes(scene) for scene in scenes])
        self.centres = self.probes.mean(axis=1)
        self.radii_m = np.sqrt(self.probes.var(axis=1).sum(axis=1))
        self.tolerances_m = np.array(
            [
                TOLERANCE_VOXELS * own_voxel_m(scene, setup.settings)
                if scene.has_points
                else TOLERANCE_NOISES * centre_noise_m_for([scene], setup.settings)
                for scene in scenes
            ]
        )
        self._up = setup.up

    def tolerance_m(self, links: Sequence[Link]) -> np.ndarray:
        return self.tolerances_m[ends(links)].max(axis=0)

    def misfit_m(self, links: Sequence[Link], T_ref_from_src: np.ndarray) -> np.ndarray:
        """How far each link puts the smaller of its fragments from where the given relative pose does."""
        src, ref = ends(links)
        measured = np.array([link.T_ref_from_src for link in links]).reshape(-1, 4, 4)
        forward = _rms_m(measured - T_ref_from_src, self.probes[src])
        backward = _rms_m(inv(measured) - inv(T_ref_from_src), self.probes[ref])
        return np.minimum(forward, backward)

    def agree(self, links: Sequence[Link], T_ref_from_src: np.ndarray) -> np.ndarray:
        return self.misfit_m(links, T_ref_from_src) < self.tolerance_m(links)

    def optimised(
        self, links: Sequence[Link], poses: np.ndarray, fixed: Sequence[int]
    ) -> tuple[np.ndarray, list[Link]]:
        """The best poses, and the links that agree with them, each with the information that it had in that optimum.

        `fixed` holds one fragment of each connected component.
        """
        while links:
            poses, weighted = self._descend(links, poses, fixed)
            agreeing = self.agree(links, relative(links, poses))
            if agreeing.all() or _pieces(list(compress(links, agreeing)), len(poses)) > len(fixed):
                return poses, weighted
            links = list(compress(links, agreeing))
        return poses, []

    def _descend(self, links: Sequence[Link], poses: np.ndarray, fixed: Sequence[int]) -> tuple[np.ndarray, list[Link]]:
        """Gauss-Newton under a Cauchy loss, which starts wide enough to close long loops and narrows to the tolerance.

        Each fragment turns about its own centre, so map coordinates cost no precision.
        """
        free = np.repeat(~np.isin(np.arange(len(poses)), fixed), 6)
        src, ref = ends(links)
        shifts = np.array([make_pose(translation=centre) for centre in self.centres])
        measured = inv(shifts[ref]) @ np.array([link.T_ref_from_src for link in links]) @ shifts[src]
        information = np.array([self._information(link, shifts[link.src]) for link in links])
        narrowest_m = self.tolerance_m(links)
        width_m = self.misfit_m(links, relative(links, poses))
        for _ in range(ITERATIONS):
            kernel_m = np.maximum(width_m, narrowest_m)
            weights = 1 / (1 + (self.misfit_m(links, relative(links, poses)) / kernel_m) ** 2)
            centred = poses @ shifts
            weighted = information * weights[:, None, None]
            steps = _step(src, ref, measured, weighted, centred, free)
            poses = centred @ _exp(steps) @ inv(shifts)
            steps_m = np.maximum(np.abs(steps[:, :3]).max(axis=1) * self.radii_m, np.abs(steps[:, 3:]).max(axis=1))
            if (steps_m < SETTLED * self.tolerances_m).all() and (width_m <= narrowest_m).all():
                break
            width_m = width_m / 2
        to_centre = np.array([adjoint(T) for T in inv(shifts[src])])
        at_origins = to_centre.transpose(0, 2, 1) @ weighted @ to_centre
        return poses, [
            replace(link, information=(each + each.T) / 2) for link, each in zip(links, at_origins, strict=True)
        ]

    def _information(self, link: Link, shift: np.ndarray) -> np.ndarray:
        """About the source's centre, and no greater than the floor on precision allows."""
        tolerance_m = max(self.tolerances_m[link.src], self.tolerances_m[link.ref])
        scales = np.repeat([tolerance_m / max(self.radii_m[link.src], tolerance_m), tolerance_m], 3)
        if link.information is None:
            information = np.diag((UNSTATED_SHARE * scales) ** -2)
        else:
            stated = scales[:, None] * (adjoint(shift).T @ link.information @ adjoint(shift)) * scales
            values, axes = np.linalg.eigh(stated)
            values = 1 / (1 / np.maximum(values, 1) + FLOOR_SHARE**2)  # a link is good to the tolerance at least
            information = (axes * values) @ axes.T / np.outer(scales, scales)
        if self._up is not None:
            information[:3, :3] += (np.eye(3) - np.outer(self._up[link.src], self._up[link.src])) / TILT_RAD**2
        return information


def ends(links: Sequence[Link]) -> np.ndarray:
    """(2, n) the sources and the references."""
    return np.array([(link.src, link.ref) for link in links], int).reshape(-1, 2).T


def relative(links: Sequence[Link], poses: np.ndarray) -> np.ndarray:
    """Each link's T_ref_from_src as the poses would have it."""
    src, ref = ends(links)
    return inv(poses[ref]) @ poses[src]


def adjacency(src: np.ndarray, ref: np.ndarray, values: np.ndarray, count: int) -> sparse.csr_array:
    return sparse.csr_array((values, (src.astype(np.int32), ref.astype(np.int32))), (count, count))


def _pieces(links: Sequence[Link], count: int) -> int:
    src, ref = ends(links)
    return connected_components(adjacency(src, ref, np.ones(len(links)), count), directed=False)[0]


def _rms_m(differences: np.ndarray, points: np.ndarray) -> np.ndarray:
    offsets = points @ differences[:, :3, :3].transpose(0, 2, 1) + differences[:, None, :3, 3]
    return np.sqrt((offsets**2).sum(axis=2).mean(axis=1))


def _exp(twists: np.ndarray) -> np.ndarray:
    poses = np.tile(np.eye(4), (len(twists), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = rotations_by(twists[:, :3]), twists[:, 3:]
    return poses


def _step(
    src: np.ndarray, ref: np.ndarray, measured: np.ndarray, information: np.ndarray, poses: np.ndarray, free: np.ndarray
) -> np.ndarray:
    """(n, 6) twists, to apply on the right, that minimise the linearised error."""
    T_ref_from_src = inv(poses[ref]) @ poses[src]
    errors = inv(measured) @ T_ref_from_src
    residuals = np.hstack([rotation_vectors(errors[:, :3, :3]), errors[:, :3, 3]]).ravel()
    by_ref = -np.array([adjoint(T) for T in inv(T_ref_from_src)])
    rows = np.arange(len(src) + 1)

    def blocks(values: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
        return sparse.bsr_array((values, columns, rows), (6 * len(src), 6 * width)).tocsr()

    by_src = np.tile(np.eye(6), (len(src), 1, 1))
    jacobian = (blocks(by_src, src, len(poses)) + blocks(by_ref, ref, len(poses)))[:, free]
    weighted = jacobian.T @ blocks(information, rows[:-1], len(src))
    twists = np.zeros(len(free))
    twists[free] = -spsolve((weighted @ jacobian).tocsc(), weighted @ residuals)
    return twists.reshape(-1, 6)
