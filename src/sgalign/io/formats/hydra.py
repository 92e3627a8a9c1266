"""Hydra's scene graphs in Spark-DSG's JSON, old and current. The object layer gives the nodes."""

from dataclasses import replace

import msgspec
import numpy as np

from sgalign.errors import InputError
from sgalign.io.fields import described, with_viewpoints
from sgalign.io.files import decode_json
from sgalign.io.loaded import Loaded, Triple
from sgalign.scene import Scene

OBJECT_LAYER = 2  # shared with the robot's own poses
AGENT_TYPE = "AgentNodeAttributes"
NO_CLASS = 2**32 - 1
NO_CLASS_NAME = "unknown"
EDGE_PREDICATE = "connected to"  # Spark-DSG's edges have no names


class _Box(msgspec.Struct):
    type: str | int = "INVALID"
    dimensions: Triple | None = None
    min: Triple | None = None  # the old format has the corners instead
    max: Triple | None = None
    world_P_center: Triple | None = None
    world_R_center: dict[str, float] | None = None


class _Matrix(msgspec.Struct):
    data: list[float] | None = None


class _Mesh(msgspec.Struct):
    points: list[Triple] = []


class _Attributes(msgspec.Struct):
    position: Triple
    type: str = ""
    semantic_label: int = NO_CLASS
    bounding_box: _Box | None = None
    semantic_feature: _Matrix | list[float] | None = None
    mesh_connections: list[int] = []
    mesh: _Mesh | None = None  # Khronos gives each object its own, in the frame of its box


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
    if any(mesh and mesh.points for mesh in (graph.mesh, *(attributes.mesh for _, attributes in objects))):
        scene = _on_mesh(scene, graph.mesh or _Mesh(), {node.id: attributes for node, attributes in objects})
    path = np.array([attributes.position for _, attributes in layer if attributes.type == AGENT_TYPE], float)
    return Loaded(with_viewpoints(described(scene, labels, **links), path), "Hydra scene graph")


def _label(number: int, names: dict[int, str]) -> str:
    name = names.get(number, str(number))
    return "" if number == NO_CLASS or name == NO_CLASS_NAME else name


def _feature(attributes: _Attributes) -> list[float] | None:
    feature = attributes.semantic_feature
    vector = feature.data if isinstance(feature, _Matrix) else feature
    return None if vector == [0] else vector  # Khronos's mark for no feature


def _size(box: _Box | None) -> np.ndarray:
    """The box's edge lengths; NaN where the object has none."""
    if box is None or box.type == "INVALID" or not (box.dimensions or (box.min and box.max)):
        return np.full(3, np.nan)
    return np.array(box.dimensions, float) if box.dimensions else np.array(box.max, float) - np.array(box.min, float)


def _own_points(attributes: _Attributes) -> np.ndarray:
    """The object's own mesh; or else its position, so that it has a point even if it owns no vertex of the graph's."""
    if not (attributes.mesh and attributes.mesh.points):
        return np.array([attributes.position], float)
    from scipy.spatial.transform import Rotation

    box = attributes.bounding_box or _Box()
    rotation = Rotation.from_quat([(box.world_R_center or {"w": 1}).get(part, 0) for part in "xyzw"])
    centre = np.array(box.world_P_center or attributes.position, float)
    return rotation.apply(np.array(attributes.mesh.points, float)) + centre


def _on_mesh(objects: Scene, mesh: _Mesh, attributes: dict[int, _Attributes]) -> Scene:
    numbers = np.zeros(len(mesh.points), int)
    for number, node in enumerate(objects.ids, start=1):
        numbers[[vertex for vertex in attributes[node].mesh_connections if 0 <= vertex < len(numbers)]] = number
    own = [_own_points(attributes[node]) for node in objects.ids]
    numbers = np.append(numbers, np.repeat(np.arange(1, len(own) + 1), list(map(len, own))))
    scene = Scene.from_points(np.vstack([np.array(mesh.points, float).reshape(-1, 3), *own]), numbers)
    nodes = np.array([*scene.ids, 0], np.int32)[scene.point_nodes] - 1
    return replace(objects, points=scene.points, point_nodes=nodes, dropped=objects.dropped + scene.dropped)
