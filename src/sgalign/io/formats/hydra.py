"""Hydra's scene graphs in Spark-DSG's JSON, old and current. The object layer gives the nodes."""

from __future__ import annotations

from dataclasses import replace

import msgspec
import numpy as np

from sgalign.errors import InputError
from sgalign.io.fields import described, with_viewpoints
from sgalign.io.files import decode_json
from sgalign.io.loaded import Loaded
from sgalign.scene import Scene

OBJECT_LAYER = 2  # shared with the robot's own poses
AGENT_TYPE = "AgentNodeAttributes"
NO_CLASS = 2**32 - 1
NO_CLASS_NAME = "unknown"
EDGE_PREDICATE = "connected to"  # Spark-DSG's edges have no names

Triple = tuple[float | None, float | None, float | None]  # NaN is written as null


class _Box(msgspec.Struct):
    type: str | int = "INVALID"
    dimensions: Triple | None = None
    min: Triple | None = None  # the old format has the corners instead
    max: Triple | None = None


class _Matrix(msgspec.Struct):
    data: list[float] | None = None


class _Attributes(msgspec.Struct):
    position: Triple
    type: str = ""
    semantic_label: int = NO_CLASS
    bounding_box: _Box | None = None
    semantic_feature: _Matrix | list[float] | None = None
    mesh_connections: list[int] = []


class _Node(msgspec.Struct):
    id: int
    layer: int
    attributes: msgspec.Raw
    partition: int = 0


class _Edge(msgspec.Struct):
    source: int
    target: int


class _Metadata(msgspec.Struct):
    labelspaces: dict[str, list[tuple[int, str]]] = {}


class _Mesh(msgspec.Struct):
    points: list[Triple] = []


class _Graph(msgspec.Struct):
    nodes: list[_Node]
    edges: list[_Edge] = []
    metadata: _Metadata | None = None
    mesh: _Mesh | None = None


def read_hydra(content: bytes) -> Loaded:
    graph = decode_json(content, _Graph)
    layer = [(node, decode_json(node.attributes, _Attributes)) for node in graph.nodes if node.layer == OBJECT_LAYER]
    objects = [(node, attributes) for node, attributes in layer if attributes.type != AGENT_TYPE]
    if not objects:
        raise InputError("the scene graph has no objects; save it from a run with object segmentation on")
    labelspaces = graph.metadata.labelspaces if graph.metadata else {}
    class_names = {key: dict(pairs) for key, pairs in labelspaces.items()}
    labels = {
        node.id: _label(attributes.semantic_label, class_names.get(f"_l{node.layer}p{node.partition}", {}))
        for node, attributes in objects
    }
    links = {
        "relations": [(edge.source, edge.target, EDGE_PREDICATE) for edge in graph.edges],
        "features": {node.id: vector for node, attributes in objects if (vector := _feature(attributes))},
    }
    scene = Scene.from_objects(
        [node.id for node, _ in objects],
        np.array([attributes.position for _, attributes in objects], float),
        sizes=np.array([_size(attributes.bounding_box) for _, attributes in objects]),
    )
    if graph.mesh and graph.mesh.points:
        vertices = {node.id: attributes.mesh_connections for node, attributes in objects}
        scene = _on_mesh(scene, np.array(graph.mesh.points, float), vertices)
    path = np.array([attributes.position for _, attributes in layer if attributes.type == AGENT_TYPE], float)
    return Loaded(with_viewpoints(described(scene, labels, **links), path), "Hydra scene graph")


def _label(number: int, names: dict[int, str]) -> str:
    name = names.get(number, str(number))
    return "" if number == NO_CLASS or name == NO_CLASS_NAME else name


def _feature(attributes: _Attributes) -> list[float] | None:
    feature = attributes.semantic_feature
    return feature.data if isinstance(feature, _Matrix) else feature


def _size(box: _Box | None) -> np.ndarray:
    """The box's edge lengths; NaN where the object has none."""
    if box is not None and box.type != "INVALID":
        if box.dimensions:
            return np.array(box.dimensions, float)
        if box.min and box.max:
            return np.array(box.max, float) - np.array(box.min, float)
    return np.full(3, np.nan)


def _on_mesh(objects: Scene, points: np.ndarray, vertices: dict[int, list[int]]) -> Scene:
    """The objects on the graph's mesh. Each also keeps its own position as a point, in case it owns no vertex."""
    numbers = np.zeros(len(points), int)
    for number, node in enumerate(objects.ids, start=1):
        numbers[[vertex for vertex in vertices[node] if 0 <= vertex < len(points)]] = number
    own_numbers = np.arange(1, len(objects.ids) + 1)
    scene = Scene.from_points(np.vstack([points, objects.centres]), np.concatenate([numbers, own_numbers]))
    return replace(objects, points=scene.points, point_nodes=scene.point_nodes, dropped=objects.dropped + scene.dropped)
