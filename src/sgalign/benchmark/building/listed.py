"""Pairs that come with their pose: the user's own list, or another benchmark's."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from sgalign.benchmark import conditions
from sgalign.benchmark.building.built import Built, Source, make_case, place
from sgalign.benchmark.metrics.poses import REGISTERED_RMSE_M, surface_tree
from sgalign.benchmark.recipe import Recipe
from sgalign.benchmark.storing.cases import Truth
from sgalign.benchmark.storing.prepared import SCENES, store_scene
from sgalign.errors import InputError, SgalignError
from sgalign.geometry.rigid import moved
from sgalign.io import load
from sgalign.io.files import check_file, reading
from sgalign.io.poses import read_pose
from sgalign.methods.plugins import checked_pose
from sgalign.scene import Scene
from sgalign.synthetic.cutting import renumbered

COLUMNS = ("src", "ref", "pose", "matches", "room")
NO_OVERLAP = "none"
MAX_LIST_BYTES = 2**28
SHARED_TOLERANCES = 0.25  # points are shared within this much of the tolerance (5 cm in a room),
SHARED_SPACINGS = 2  # or within so many of the reference's own spacings
SPACING_PROBES = 500
SCENES_AT_HAND = 8


@dataclass(frozen=True, eq=False)
class ListedPair:
    name: str
    """Where it is listed, for messages."""
    condition: str
    room: str
    src: Path
    ref: Path
    T_ref_from_src: np.ndarray | None
    matches: tuple[tuple[int, int], ...] = ()
    information: np.ndarray | None = None


def listed_source(kind: str, protocol: str, pairs: Sequence[ListedPair], recipe: Recipe) -> Source:
    by_room: dict[str, list[ListedPair]] = {}
    for pair in pairs:
        by_room.setdefault(pair.room, []).append(pair)
    # Among pairs that may not overlap, which files recur together would tell which do.
    shared_files = all(pair.T_ref_from_src is not None for pair in pairs)
    rooms = [partial(_build, listed, recipe, protocol == "strict", shared_files) for listed in by_room.values()]
    return Source(kind, protocol, rooms)


def read_list(path: Path) -> list[ListedPair]:
    """A CSV file with the COLUMNS, of which the first three are required. Paths start at the list's folder."""
    with reading(path):
        check_file(path, MAX_LIST_BYTES)
        lines = path.read_text("utf-8-sig").splitlines(keepends=True)
        delimiter = max(",;\t", key=next(filter(str.strip, lines), "").count)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        rows = [(reader.line_num, cells) for row in reader if any(cells := [cell.strip() for cell in row])]
        header = [name.lower() for name in rows[0][1]] if rows else []
        named = [name for name in header if name]
        if not set(COLUMNS[:3]) <= set(named) <= set(COLUMNS) or len(set(named)) < len(named):
            raise InputError("is no list of pairs: its first line must name src, ref, pose, and at most matches, room")
        if len(rows) == 1:
            raise InputError("lists no pair; give a line for each")
    pairs: dict[tuple[Path, Path], ListedPair] = {}
    for number, cells in rows[1:]:
        with reading(f"{path}, line {number}"):
            row = dict(zip(header, cells, strict=False))
            if any(cells[len(header) :]) or row.get(""):
                raise InputError("has more cells than the first line; put spaces between the numbers of one cell")
            pair = _listed_pair(f"line {number}", row, path.absolute().parent)
            if (earlier := pairs.setdefault((pair.src, pair.ref), pair)) is not pair:
                raise InputError(f"repeats the pair of {earlier.name}; keep one of the two")
    return list(pairs.values())


def _listed_pair(name: str, row: dict[str, str], folder: Path) -> ListedPair:
    if not all(row.get(column) for column in COLUMNS[:3]):
        raise InputError(f"needs src, ref and pose; for scenes with nothing in common, the pose is '{NO_OVERLAP}'")
    src, ref = folder / row["src"], folder / row["ref"]
    for scene in (src, ref):
        if not scene.exists():
            raise InputError(f"there is no {scene}; paths start at the list's folder")
    try:
        matches = tuple((int(a), int(b)) for a, b in (match.split(":") for match in row.get("matches", "").split()))
    except ValueError as error:
        raise InputError("write matches as source id:reference id, with spaces between, such as 3:7 4:12") from error
    room = row.get("room") or Path(row["src"]).parent.as_posix()
    if row["pose"].lower() == NO_OVERLAP:
        return ListedPair(name, conditions.LISTED_APART, room, src, ref, None)
    return ListedPair(name, conditions.LISTED, room, src, ref, _pose(row["pose"], folder), matches)


def _pose(cell: str, folder: Path) -> np.ndarray:
    if len(cell.split()) in (12, 16):
        return checked_pose(np.reshape([*cell.split(), *"0001"][:16], (4, 4)))
    if len(cell.split()) > 4 or not (folder / cell).is_file():
        raise InputError(f"the pose must be 12 or 16 numbers row by row, a file that holds them, or '{NO_OVERLAP}'")
    return read_pose(folder / cell)


@dataclass(frozen=True, eq=False)
class _Stored:
    name: str
    T_stored_from_file: np.ndarray
    ids: dict[int, int]
    """From the file's to the stored ones."""


def _build(pairs: Sequence[ListedPair], recipe: Recipe, disguised: bool, shared_files: bool, folder: Path) -> Built:
    built, read = Built(), lru_cache(SCENES_AT_HAND)(load)
    tolerance_m = recipe.tolerance_m or REGISTERED_RMSE_M

    @lru_cache(None)
    def store(path: Path, use: str) -> _Stored:
        rng = recipe.rng(read(path).vertices[:SPACING_PROBES].tobytes().hex(), use)
        scene, former = renumbered(read(path), rng)
        T = place(scene, rng) if disguised else np.eye(4)
        return _Stored(store_scene(folder / SCENES, scene.transformed(T)), T, dict(zip(former, scene.ids, strict=True)))

    @lru_cache(1)
    def surface(path: Path, as_points: bool) -> tuple[KDTree, float]:
        """A scene, and how near to it a point must lie to be shared."""
        tree = surface_tree(read(path).points if as_points else read(path).centres)
        if not as_points:
            return tree, tolerance_m
        gaps_m = tree.query(tree.data[:: 1 + tree.n // SPACING_PROBES], [2])[0]
        return tree, max(SHARED_TOLERANCES * tolerance_m, SHARED_SPACINGS * float(np.median(gaps_m)))

    for pair in pairs:
        try:
            src, ref = (store(path, "" if shared_files else pair.name) for path in (pair.src, pair.ref))
            truth = None
            if pair.T_ref_from_src is not None:
                scene = read(pair.src)
                as_points = scene.has_points and read(pair.ref).has_points
                shared = _shared(pair, scene, as_points, *surface(pair.ref, as_points))
                truth = _truth(pair, src, ref, scene, shared, recipe.tolerance_m)
            built.cases.append(make_case(pair.condition, pair.room, pair.src.name, src.name, ref.name, truth))
        except SgalignError as error:
            built.skipped[pair.name] = str(error)
    return built


def _shared(pair: ListedPair, src: Scene, as_points: bool, ref: KDTree, reach_m: float) -> np.ndarray:
    """A mask of the source's vertices that the reference covers too. Beside an object map, whole objects count."""
    assert pair.T_ref_from_src is not None
    placed = moved(pair.T_ref_from_src, src.points if as_points else src.centres)
    near = np.isfinite(ref.query(placed, distance_upper_bound=reach_m)[0])
    if not as_points:
        near |= np.isin(src.ids, [node for node, _ in pair.matches])
    shared = near if as_points else np.append(near, False)[src.vertex_nodes]
    if shared.any():
        return shared
    if pair.information is None:
        raise InputError("the two do not meet under the pose; it must take the source's coordinates to the reference's")
    return ~shared  # a published pair counts, whatever its pose is worth


def _truth(
    pair: ListedPair, src: _Stored, ref: _Stored, scene: Scene, shared: np.ndarray, tolerance_m: float | None
) -> Truth:
    assert pair.T_ref_from_src is not None
    partners: dict[int, tuple[int, ...]] = {}
    for ours, theirs in pair.matches:
        if ours not in src.ids or theirs not in ref.ids:
            raise InputError(f"the match {ours}:{theirs} names an object that its scene lacks")
        partners[src.ids[ours]] = (*partners.get(src.ids[ours], ()), ref.ids[theirs])
    if not scene.has_points:  # the stored centres are in the order of their new ids
        shared = shared[np.argsort([src.ids[node] for node in scene.ids])]
    return Truth(
        pose=(ref.T_stored_from_file @ pair.T_ref_from_src @ np.linalg.inv(src.T_stored_from_file)).tolist(),
        partners=partners,
        anchors=tuple(sorted(partners)),
        shared_bits=np.packbits(shared).tobytes(),
        overlap=float(shared.mean()),
        tolerance_m=tolerance_m,
        information=None if pair.information is None else pair.information.tolist(),
    )
