"""A scene graph: objects with labels and relations, with or without points."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from sgalign.errors import InputError

MAX_POINTS = 50_000_000
MAX_OBJECTS = 500_000
MAX_COORDINATE_M = 1e12  # far beyond any map projection; such values are "no data" markers or damage
RIGID_ROUNDING = 1e-3  # a pose read from text scales by less

Relation = tuple[int, int, str]
Derived = TypeVar("Derived")


@dataclass(frozen=True, eq=False, repr=False)
class Scene:
    """An immutable map in metres. Build one with `from_points`, `from_objects` or `sgalign.load`."""

    ids: tuple[int, ...]
    """The nodes. Every per-node array is in this order."""
    centres: np.ndarray
    points: np.ndarray
    """(N, 3) float64; no rows in an object-only map."""
    point_nodes: np.ndarray
    """Per point, its node's index in `ids`, or -1 where unlabelled."""
    labels: Mapping[int, str]
    relations: tuple[Relation, ...]
    """(subject id, object id, predicate)"""
    attributes: Mapping[int, tuple[str, ...]]
    sizes: np.ndarray | None = None
    """(n, 3) edge lengths of each object's box, in any order of axes."""
    features: np.ndarray | None = None
    """(n, d) vectors such as CLIP embeddings; a row of zeros where an object has none."""
    viewpoints: np.ndarray | None = None
    dropped: int = 0
    """Rows of the input left out because they were not finite."""
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        for array in (self.centres, self.points, self.point_nodes, self.sizes, self.features, self.viewpoints):
            if array is not None:
                array.flags.writeable = False

    @classmethod
    def from_points(
        cls,
        points: ArrayLike,
        instance_ids: ArrayLike | None = None,
        labels: Mapping[int, str] | None = None,
        relations: Iterable[Sequence[Any]] | None = None,
        attributes: Mapping[int, Iterable[str]] | None = None,
        viewpoints: ArrayLike | None = None,
        features: Mapping[int, ArrayLike] | None = None,
        unlabelled_id: int = 0,
    ) -> Scene:
        """A cloud with an instance id per point. Ids of `unlabelled_id` and below mean unlabelled."""
        xyz = _triples(points, "points", MAX_POINTS)
        given = np.full(len(xyz), unlabelled_id) if instance_ids is None else instance_ids
        instances = _ids(given, "instance_ids", len(xyz))
        usable = _usable_rows(xyz, "points")
        if not usable.all():
            xyz, instances = xyz[usable], instances[usable]
        ids, nodes, centres = _objects(xyz, instances, unlabelled_id)
        return cls(
            ids=ids,
            centres=centres,
            points=xyz,
            point_nodes=nodes,
            viewpoints=_viewpoints(viewpoints),
            dropped=len(usable) - len(xyz),
            **_graph(ids, labels, relations, attributes, features),
        )

    @classmethod
    def from_objects(
        cls,
        ids: ArrayLike,
        centres: ArrayLike,
        labels: Mapping[int, str] | None = None,
        relations: Iterable[Sequence[Any]] | None = None,
        sizes: ArrayLike | None = None,
        attributes: Mapping[int, Iterable[str]] | None = None,
        features: Mapping[int, ArrayLike] | None = None,
    ) -> Scene:
        """A map without points: one centre per object. Any distinct whole numbers serve as ids, 0 included."""
        xyz = _triples(centres, "centres", MAX_OBJECTS)
        numbers = _ids(ids, "ids", len(xyz))
        if len(set(numbers.tolist())) < len(numbers):
            values, counts = np.unique(numbers, return_counts=True)
            raise InputError(f"id {values[counts > 1][0]} names more than one object; give each object its own id")
        boxes = None if sizes is None else _triples(sizes, "sizes", MAX_OBJECTS)
        if boxes is not None and len(boxes) != len(xyz):
            raise InputError(f"sizes has {len(boxes)} rows for {len(xyz)} objects; give one row per object")
        usable = _usable_rows(xyz, "centres")
        kept = tuple(numbers[usable].tolist())
        return cls(
            ids=kept,
            centres=xyz[usable],
            points=np.empty((0, 3)),
            point_nodes=np.empty(0, np.int32),
            sizes=None if boxes is None else boxes[usable],
            dropped=len(xyz) - len(kept),
            **_graph(kept, labels, relations, attributes, features),
        )

    @property
    def has_points(self) -> bool:
        return len(self.points) > 0

    @property
    def vertices(self) -> np.ndarray:
        """The points; in a map without any, the centres."""
        return self.points if self.has_points else self.centres

    @property
    def vertex_nodes(self) -> np.ndarray:
        """As `point_nodes`, for `vertices`."""
        return self.point_nodes if self.has_points else np.arange(len(self.ids), dtype=np.int32)

    @property
    def unlabelled_id(self) -> int:
        """0, unless that would be taken for an object: then it is one less than the least id."""
        return min((1, *self.ids)) - 1

    @property
    def instance_ids(self) -> np.ndarray:
        """Per point, its object's id, or `unlabelled_id`."""
        marks = [self.unlabelled_id] if self.point_nodes.min(initial=0) < 0 else []
        numbers = [*self.ids, *marks]
        return _ids(numbers, "ids", len(numbers))[self.point_nodes]

    @cached_property
    def index(self) -> dict[int, int]:
        """Each id's position in `ids`."""
        return {node: position for position, node in enumerate(self.ids)}

    def transformed(self, T_new_from_old: ArrayLike) -> Scene:
        """The same scene in another frame. A similarity scales the boxes too."""
        T = np.asarray(T_new_from_old, float)
        given = {"centres": self.centres, "points": self.points, "viewpoints": self.viewpoints}
        placed = {name: xyz @ T[:3, :3].T + T[:3, 3] for name, xyz in given.items() if xyz is not None}
        if self.sizes is not None and abs((scale := np.linalg.norm(T[:3, 0])) - 1) > RIGID_ROUNDING:
            placed["sizes"] = scale * self.sizes
        return replace(self, **placed)

    def derived(self, key: Hashable, make: Callable[[], Derived]) -> Derived:
        """`make()`, computed once per scene and key."""
        if key not in self._cache:
            self._cache[key] = make()
        return self._cache[key]

    def __getstate__(self) -> dict[str, Any]:
        """What was derived is larger than the scene and quick to rebuild, so it does not travel to workers."""
        return self.__dict__ | {"_cache": {}}

    def __repr__(self) -> str:
        return f"Scene({len(self.ids)} objects, {len(self.points)} points, {len(self.relations)} relations)"


def check_count(count: int, limit: int, what: str) -> None:
    """Refuse input past one of the stated limits."""
    if count > limit:
        raise InputError(f"{count:,} {what} is past the limit of {limit:,}; thin the map or split it")


def _objects(
    xyz: np.ndarray, instances: np.ndarray, unlabelled_id: int
) -> tuple[tuple[int, ...], np.ndarray, np.ndarray]:
    """The ids, each point's index among them or -1, and the centres."""
    least, most = int(instances.min()), int(instances.max())
    if most <= unlabelled_id:
        return (), np.full(len(xyz), -1, np.int32), np.empty((0, 3))
    if least >= 0 and most < len(xyz):  # counting is ten times as quick as sorting
        present = np.bincount(instances.astype(np.int64, copy=False)) > 0
        found, slots = np.flatnonzero(present), (np.cumsum(present) - 1)[instances]
    else:
        found = np.unique(instances)
        slots = np.searchsorted(found, instances)
    skipped = int(np.count_nonzero(found <= unlabelled_id))
    check_count(len(found) - skipped, MAX_OBJECTS, "objects")
    centres = np.stack([np.bincount(slots, axis) for axis in xyz.T], axis=1) / np.bincount(slots)[:, None]
    return tuple(found[skipped:].tolist()), np.maximum(slots - skipped, -1).astype(np.int32), centres[skipped:]


def _numbers(values: object, name: str) -> np.ndarray:
    try:
        with np.errstate(invalid="ignore"):  # signalling NaNs in damaged files
            return np.array(values, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers ({error})") from error


def _triples(values: ArrayLike, name: str, limit: int) -> np.ndarray:
    if isinstance(values, np.ndarray) and values.ndim == 2:
        check_count(len(values), limit, name)  # before the copy
    array = _numbers(values, name)
    if array.size == 0:
        raise InputError(f"there are no {name}; give at least one row of x, y, z")
    if array.ndim != 2 or array.shape[1] != 3:
        raise InputError(f"{name} must have shape (n, 3), not {array.shape}")
    check_count(len(array), limit, name)
    return array


def _usable_rows(xyz: np.ndarray, name: str) -> np.ndarray:
    if xyz.min() > -MAX_COORDINATE_M and xyz.max() < MAX_COORDINATE_M:
        return np.ones(len(xyz), bool)
    usable = (np.abs(xyz) < MAX_COORDINATE_M).all(axis=1)
    if not usable.any():
        raise InputError(f"none of the {name} is finite; check how the map was exported")
    return usable


def _viewpoints(values: ArrayLike | None) -> np.ndarray | None:
    if values is None or _numbers(values, "viewpoints").size == 0:
        return None
    xyz = _triples(np.atleast_2d(values), "viewpoints", MAX_POINTS)
    return xyz[_usable_rows(xyz, "viewpoints")]


def _ids(values: ArrayLike, name: str, count: int) -> np.ndarray:
    """Whole numbers of up to 64 bits, exactly."""
    try:
        array = np.asarray(values)
        if array.dtype.kind == "f" and isinstance(values, list | tuple) and all(type(v) is int for v in values):
            array = np.array(values, np.uint64)  # numpy rounds a list that holds ints on both sides of 2**63
    except (ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a flat list of whole numbers of at most 64 bits") from error
    if array.shape not in ((count,), (count, 1)):
        raise InputError(f"{name} has shape {array.shape}; give one id for each of the {count} rows")
    if array.dtype.kind == "f" and (np.abs(array) < 2.0**63).all() and (array == np.round(array)).all():
        array = array.astype(np.int64)
    if array.dtype.kind not in "iu":
        raise InputError(f"{name} must be whole numbers of at most 64 bits")
    return array.reshape(count)


def _graph(
    ids: tuple[int, ...],
    labels: Mapping[int, str] | None,
    relations: Iterable[Sequence[Any]] | None,
    attributes: Mapping[int, Iterable[str]] | None,
    features: Mapping[int, ArrayLike] | None,
) -> dict[str, Any]:
    """The fields that describe the nodes, less whatever speaks of absent ones."""
    present = set(ids)

    def by_id(values: Mapping[int, Any] | None, name: str) -> dict[int, Any]:
        try:
            return {int(i): v for i, v in ({} if values is None else values).items() if int(i) in present}
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"{name} must be a dict keyed by object id") from error

    try:
        edges = [(int(s), int(o), str(p)) for s, o, p in (() if relations is None else relations)]
    except (TypeError, ValueError) as error:
        raise InputError("each relation must be (subject id, object id, predicate)") from error
    words = by_id(attributes, "attributes")
    return {
        "labels": {i: str(text) for i, text in by_id(labels, "labels").items() if text is not None and text != ""},
        "relations": tuple(edge for edge in edges if edge[0] in present and edge[1] in present),
        "attributes": {i: (w,) if isinstance(w, str) else tuple(map(str, w)) for i, w in words.items() if len(w)},
        "features": _feature_rows(ids, by_id(features, "features")),
    }


def _feature_rows(ids: tuple[int, ...], vectors: dict[int, ArrayLike]) -> np.ndarray | None:
    if not vectors:
        return None
    given = _numbers(list(vectors.values()), "features")
    if given.ndim != 2 or not np.isfinite(given).all():
        raise InputError("features must be finite vectors, all of one length")
    by_id = dict(zip(vectors, given, strict=True))
    return np.array([by_id.get(i, np.zeros(given.shape[1])) for i in ids], np.float32)
