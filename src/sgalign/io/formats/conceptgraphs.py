"""ConceptGraphs' object JSON, with its edge JSON where that lies beside it."""

import json
from pathlib import Path

import msgspec
import numpy as np

from sgalign.io.fields import label_text
from sgalign.io.files import read_json
from sgalign.io.loaded import Loaded, Triple
from sgalign.scene import Relation, Scene

OBJECTS_PREFIX, EDGES_PREFIX = "obj_json", "edge_json"


class _Object(msgspec.Struct):
    bbox_center: Triple
    id: int | str | None = None
    object_tag: str | None = None
    bbox_extent: Triple = (None, None, None)
    clip_ft: list[float] | None = None


class _Edge(msgspec.Struct):
    object_1_id: int | str
    object_2_id: int | str
    relationship: str


def read_conceptgraphs(path: Path, content: bytes) -> Loaded:
    # Python's json writes NaN for an empty box, and only Python's json reads that back.
    entries = msgspec.convert(json.loads(content), dict[str, _Object] | list[_Object], strict=False)
    objects = list(entries.values()) if isinstance(entries, dict) else entries
    given = [entry.id for entry in objects]
    ids = [int(node) for node in given if node is not None and str(node).isdecimal()]
    notes = []
    if len(set(ids)) < len(objects):
        ids = list(range(1, len(objects) + 1))
        notes.append("its ids are not distinct whole numbers, so the objects are numbered from 1 in the file's order")
    scene = Scene.from_objects(
        ids,
        np.array([entry.bbox_center for entry in objects], float),
        labels={node: label_text(entry.object_tag or "") for node, entry in zip(ids, objects, strict=True)},
        relations=_relations(path, {str(old): node for old, node in zip(given, ids, strict=True)}),
        sizes=np.array([entry.bbox_extent for entry in objects], float) if objects else None,
        features={node: entry.clip_ft for node, entry in zip(ids, objects, strict=True) if entry.clip_ft},
    )
    return Loaded(scene, "ConceptGraphs objects", tuple(notes))


def _relations(objects_file: Path, ids: dict[str, int]) -> list[Relation]:
    path = objects_file.with_name(objects_file.name.replace(OBJECTS_PREFIX, EDGES_PREFIX, 1))
    if path == objects_file or not path.is_file():
        return []
    edges = [
        (str(e.object_1_id), str(e.object_2_id), e.relationship) for e in read_json(path, dict[str, _Edge]).values()
    ]
    return [(ids[first], ids[second], name) for first, second, name in edges if first in ids and second in ids]
