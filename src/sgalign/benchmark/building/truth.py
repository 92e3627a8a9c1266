"""Working out the truth about two views."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from sgalign.benchmark.building.scans import Scan
from sgalign.benchmark.storing.cases import Matrix, TrueChanges, Truth
from sgalign.geometry.rigid import inverse, moved
from sgalign.io.datasets.rscan import RescanRecord
from sgalign.synthetic.cutting import Excerpt

SAME_SURFACE_M = 0.05  # two scans of one surface agree about this well
TURNS_BY_SYMMETRY = {1: 2, 2: 4, 3: 360}  # 3RScan.json's codes for oblong, square and round; the last to a degree


@dataclass(frozen=True)
class Shown:
    """A view as the benchmark stores it: under a name, with new ids, and perhaps in a new frame."""

    name: str
    view: Excerpt
    """With the new ids, but still in its scan's frame."""
    T_view_from_scan: np.ndarray
    whole: str | None
    """The name of the stored scan that it was cut from."""


@dataclass(frozen=True)
class Revisit:
    """How a rescan, which gives a pair its source, relates to the reference scan."""

    rescan: RescanRecord
    T_reference_from_rescan: np.ndarray
    ambiguity: tuple[frozenset[int], ...]
    counterparts: np.ndarray
    """For each of the rescan's points, the reference's point at that place, or -1."""

    @classmethod
    def of(cls, scan: Scan, reference: Scan, ambiguity: tuple[frozenset[int], ...]) -> Revisit:
        assert scan.rescan is not None
        rows = np.empty(0, int)
        if scan.cloud is not None and reference.cloud is not None:
            placed = moved(scan.T_room_from_scan, scan.cloud.points)
            distances_m, rows = KDTree(reference.cloud.points).query(placed, distance_upper_bound=SAME_SURFACE_M)
            rows[np.isinf(distances_m)] = -1
        return cls(scan.rescan, scan.T_room_from_scan, ambiguity, rows)

    def in_reference(self, objects: frozenset[int]) -> frozenset[int]:
        """The reference's ids of some of the rescan's objects."""
        renamed = {move.rescan_id: move.reference_id for move in self.rescan.moved}
        return frozenset(renamed.get(node, node) for node in objects)

    def alike(self, objects: frozenset[int]) -> frozenset[int]:
        return objects.union(*(group for group in self.ambiguity if group & objects))


def shared_points(src: Excerpt, ref: Excerpt, revisit: Revisit | None = None) -> np.ndarray:
    """A mask of the source's points that the reference covers too."""
    if revisit is None:
        return ref.seen[src.rows]
    counterparts = revisit.counterparts[src.rows]
    return (counterparts >= 0) & ref.seen[counterparts]


def truth_about(src: Shown, ref: Shown, revisit: Revisit | None = None) -> Truth | None:
    """None where the two have nothing in common to measure a pose on."""
    scene = src.view.scene
    partners, present = _partners(src.view, ref.view, revisit)
    change = None if revisit is None else _change(src, ref, revisit)
    altered = set() if change is None else {*change.moved, *change.nonrigid}
    if scene.has_points:
        shared = shared_points(src.view, ref.view, revisit)
        touching = {scene.ids[row] for row in np.unique(scene.point_nodes[shared]) if row >= 0}
    else:
        touching = present - altered or present
        shared = np.array([node in touching for node in scene.ids])
    if not shared.any():
        return None
    T_between_scans = np.eye(4) if revisit is None else revisit.T_reference_from_rescan
    return Truth(
        pose=(ref.T_view_from_scan @ T_between_scans @ np.linalg.inv(src.T_view_from_scan)).tolist(),
        partners=partners,
        anchors=tuple(sorted(present & (touching | altered))),
        shared_bits=np.packbits(shared).tobytes(),
        overlap=float(shared.mean()),
        whole=ref.whole,
        whole_pose=None if ref.whole is None else ref.T_view_from_scan.tolist(),
        change=change,
    )


def _partners(src: Excerpt, ref: Excerpt, revisit: Revisit | None) -> tuple[dict[int, tuple[int, ...]], set[int]]:
    """The right answers for each source node, and the nodes whose own object, not just its like, is among them."""
    partners, present = {}, set()
    for node in src.scene.ids:
        own = accepted = src.identities[node]
        if revisit is not None:
            own = revisit.in_reference(own)
            accepted = revisit.alike(own)
        if found := tuple(other for other in ref.scene.ids if ref.identities[other] & accepted):
            partners[node] = found
        if any(ref.identities[other] & own for other in found):
            present.add(node)
    return partners, present


def _change(src: Shown, ref: Shown, revisit: Revisit) -> TrueChanges:
    def nodes(view: Excerpt, objects: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(node for node in view.scene.ids if not view.identities[node].isdisjoint(objects))

    motions: dict[int, Matrix | None] = {}
    symmetries: dict[int, int] = {}
    for move in revisit.rescan.moved:
        T, own = move.T_rescan_from_reference, nodes(src.view, (move.rescan_id,))
        motion = None if T is None else (src.T_view_from_scan @ T @ inverse(ref.T_view_from_scan)).tolist()
        motions.update(dict.fromkeys(own, motion))
        if move.symmetry in TURNS_BY_SYMMETRY:
            symmetries.update(dict.fromkeys(own, TURNS_BY_SYMMETRY[move.symmetry]))
    nonrigid, removed = nodes(src.view, revisit.rescan.nonrigid), nodes(ref.view, revisit.rescan.removed)
    up = tuple(ref.T_view_from_scan[:3, 2].tolist()) if symmetries else None
    return TrueChanges(motions, nonrigid, removed, symmetries, up)
