"""Placed fragments as one scene graph, in which an object seen several times is one node."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import cKDTree

from sgalign.geometry.rigid import moved
from sgalign.result import Match
from sgalign.scene import Scene
from sgalign.settings import Settings
from sgalign.tasks.cells import hashed, one_per_cell
from sgalign.tasks.scenes import Resolution, label_hashes

CELL_VOXELS = 1.5  # wide enough that two samplings of one surface fill the same cells
ALIKE_OVERLAP = 0.15  # of the smaller one's cells: enough for two sightings that agree on what the object is
UNALIKE_OVERLAP = 0.5  # of both: needed where they do not, so that a picture does not merge with its wall
INSIDE_OVERLAP = 0.75  # of the smaller one: it may be a piece of the larger
ALIKE_NOISES, UNALIKE_NOISES = 5.0, 1.5  # the same two limits for centres, in units of `centre_noise_m`

Source = tuple[int, int]
Scenes = Mapping[int, Scene] | Sequence[Scene]


@dataclass(frozen=True, eq=False, repr=False)
class MergedObject:
    id: int
    label: str | None
    """The one that most of its sightings have."""
    centre: np.ndarray
    sources: tuple[Source, ...]
    """(scene index, id in that scene) of each sighting."""

    def __repr__(self) -> str:
        return f"MergedObject({self.id}, {self.label!r}, {len(self.sources)} sightings)"


@dataclass(frozen=True)
class _Sightings:
    """Every node of every fragment, in the common frame."""

    sources: list[Source]
    centres: np.ndarray
    labels: np.ndarray
    point_counts: np.ndarray


def merge_objects(
    scenes: Scenes,
    poses: Mapping[int, np.ndarray],
    matches: Mapping[tuple[int, int], Iterable[Match]],
    settings: Settings,
) -> tuple[MergedObject, ...]:
    """Group the sightings that fill the same space, numbering the groups from 1.

    Equal labels, or one of the `matches` between two fragments, lower the overlap needed. Two objects that a
    fragment tells apart stay apart, unless more fragments see them as one.
    """
    seen = _sightings(scenes, poses)
    if not seen.sources:
        return ()
    row = {source: position for position, source in enumerate(seen.sources)}
    matched = {
        frozenset((row[src, match.src_id], row[ref, match.ref_id]))
        for (src, ref), found in matches.items()
        for match in found
    }
    voxel_m, noise_m = Resolution.of([scenes[index] for index in poses], settings)
    candidates = [_by_centre(seen, noise_m)]
    if voxel_m:
        candidates.append(_by_surface(scenes, poses, CELL_VOXELS * voxel_m))
    first, second, if_alike, if_unalike = (np.concatenate(column) for column in zip(*candidates, strict=True))
    alike = (seen.labels[first] == seen.labels[second]) & (seen.labels[first] != 0)
    alike |= np.array([frozenset(pair) in matched for pair in zip(first.tolist(), second.tolist(), strict=True)], bool)
    enough = np.flatnonzero(np.where(alike, if_alike, if_unalike) >= 1)
    enough = enough[np.lexsort((-if_unalike[enough], ~alike[enough]))]
    groups = _grouped(seen.sources, zip(first[enough].tolist(), second[enough].tolist(), strict=True))
    inside = alike & (if_alike >= INSIDE_OVERLAP / ALIKE_OVERLAP)
    groups = _rejoined(groups, seen.sources, zip(first[inside].tolist(), second[inside].tolist(), strict=True))
    return tuple(_merged_object(number, rows, seen, scenes) for number, rows in enumerate(groups, 1))


def merged_scene(scenes: Scenes, poses: Mapping[int, np.ndarray], objects: Sequence[MergedObject]) -> Scene:
    """One cloud and graph, with the fragments' points in the order of `poses`.

    Among clouds, a map without points gives one point per object.
    """
    merged_id = {source: thing.id for thing in objects for source in thing.sources}
    ids = tuple(thing.id for thing in objects)
    labels = {thing.id: thing.label for thing in objects if thing.label is not None}
    relations = {(merged_id[i, a], merged_id[i, b], name) for i in poses for a, b, name in scenes[i].relations}
    attributes = {}
    for thing in objects:
        if said := sorted({word for i, node in thing.sources for word in scenes[i].attributes.get(node, ())}):
            attributes[thing.id] = tuple(said)

    points, nodes = [np.empty((0, 3))], [np.empty(0, np.int32)]
    if any(scenes[index].has_points for index in poses):
        for index, T in poses.items():
            scene = scenes[index]
            merged_nodes = np.array([*(merged_id[index, node] - 1 for node in scene.ids), -1], np.int32)
            points.append(moved(T, scene.vertices))
            nodes.append(merged_nodes[scene.vertex_nodes])
    viewpoints = [
        moved(T, seen_from) for index, T in poses.items() if (seen_from := scenes[index].viewpoints) is not None
    ]
    return Scene(
        ids=ids,
        centres=np.array([thing.centre for thing in objects]).reshape(-1, 3),
        points=np.concatenate(points),
        point_nodes=np.concatenate(nodes),
        labels=labels,
        relations=tuple(sorted(relation for relation in relations if relation[0] != relation[1])),
        attributes=attributes,
        sizes=_mean_rows(scenes, objects, "sizes"),
        features=_mean_rows(scenes, objects, "features"),
        viewpoints=np.concatenate(viewpoints) if len(viewpoints) == len(poses) else None,
    )


def _sightings(scenes: Scenes, poses: Mapping[int, np.ndarray]) -> _Sightings:
    return _Sightings(
        sources=[(index, node) for index in poses for node in scenes[index].ids],
        centres=np.concatenate([moved(T, scenes[index].centres) for index, T in poses.items()]),
        labels=np.concatenate([label_hashes(scenes[index]) for index in poses]),
        point_counts=np.concatenate(
            [np.bincount(scenes[i].point_nodes + 1, minlength=len(scenes[i].ids) + 1)[1:] for i in poses]
        ),
    )


Candidates = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Pairs of sightings, then their closeness as a multiple of what is needed if they are alike, and if they are not."""


def _by_surface(scenes: Scenes, poses: Mapping[int, np.ndarray], cell_m: float) -> Candidates:
    rows, keys, start = [], [], 0
    for index, T in poses.items():
        scene = scenes[index]
        points = moved(T, scene.points)
        kept = one_per_cell(points, cell_m, apart=scene.point_nodes)
        kept = kept[scene.point_nodes[kept] >= 0]
        rows.append(start + scene.point_nodes[kept])
        keys.append(hashed(*np.floor(points[kept].T / cell_m)))
        start += len(scene.ids)
    names, columns = np.unique(np.concatenate(keys), return_inverse=True)
    fills = sparse.csr_array((np.ones(len(columns)), (np.concatenate(rows), columns)), (start, len(names)))
    sizes, shared = fills.sum(axis=1), sparse.triu(fills @ fills.T, 1).tocoo()
    mine, theirs = sizes[shared.row], sizes[shared.col]
    of_smaller, of_both = shared.data / np.minimum(mine, theirs), shared.data / np.sqrt(mine * theirs)
    return shared.row, shared.col, of_smaller / ALIKE_OVERLAP, of_both / UNALIKE_OVERLAP


def _by_centre(seen: _Sightings, noise_m: float) -> Candidates:
    """For the pairs in which at least one has no points."""
    bare = seen.point_counts == 0
    pairs = cKDTree(seen.centres).query_pairs(ALIKE_NOISES * noise_m if bare.any() else 0, output_type="ndarray")
    first, second = pairs[bare[pairs].any(axis=1)].T
    noises = np.linalg.norm(seen.centres[first] - seen.centres[second], axis=1) / noise_m + np.finfo(float).eps
    return first, second, ALIKE_NOISES / noises, UNALIKE_NOISES / noises


def _grouped(sources: list[Source], pairs: Iterable[tuple[int, int]]) -> list[list[int]]:
    """Join each pair in turn, unless that would put two objects of one fragment together."""
    groups = [{index: row} for row, (index, _) in enumerate(sources)]
    for first, second in pairs:
        smaller, larger = sorted((groups[first], groups[second]), key=len)
        if smaller is not larger and larger.keys().isdisjoint(smaller):
            larger |= smaller
            for row in smaller.values():
                groups[row] = larger
    return [sorted(group.values()) for row, group in enumerate(groups) if row == min(group.values())]


def _rejoined(groups: list[list[int]], sources: list[Source], pairs: Iterable[tuple[int, int]]) -> list[list[int]]:
    """Join two groups where more fragments saw one object across both than saw two."""
    group_of = {row: number for number, rows in enumerate(groups) for row in rows}
    fragments = [{sources[row][0] for row in rows} for rows in groups]
    across = defaultdict(set)
    for pair in pairs:
        for whole, piece in (pair, pair[::-1]):
            if sources[whole][0] not in fragments[group_of[piece]]:
                across[group_of[whole], group_of[piece]].add(sources[whole][0])
    joined = DisjointSet(range(len(groups)))
    for (one, other), fragments_across in across.items():
        if len(fragments_across) > len(fragments[one] & fragments[other]) > 0:
            joined.merge(one, other)
    return sorted(sorted(row for number in numbers for row in groups[number]) for numbers in joined.subsets())


def _merged_object(number: int, rows: list[int], seen: _Sightings, scenes: Scenes) -> MergedObject:
    sources = tuple(seen.sources[row] for row in rows)
    votes = Counter(scenes[index].labels[node] for index, node in sources if node in scenes[index].labels)
    weights = np.maximum(seen.point_counts[rows], 1)
    label = votes.most_common(1)[0][0] if votes else None
    return MergedObject(number, label, weights @ seen.centres[rows] / weights.sum(), sources)


def _mean_rows(scenes: Scenes, objects: Sequence[MergedObject], name: str) -> np.ndarray | None:
    """Each object's mean size or feature vector, provided that all its fragments have them, of one length."""
    tables = {index: getattr(scenes[index], name) for thing in objects for index, _ in thing.sources}
    if any(table is None for table in tables.values()) or len({table.shape[1] for table in tables.values()}) != 1:
        return None
    if name == "sizes":  # their axes come in any order
        tables = {index: np.sort(table) for index, table in tables.items()}
    return np.array(
        [np.mean([tables[i][scenes[i].index[node]] for i, node in thing.sources], axis=0) for thing in objects]
    )
