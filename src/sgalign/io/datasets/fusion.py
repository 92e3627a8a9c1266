"""SceneGraphFusion's output: segments in `inseg.ply`, their classes and relations in `predictions.json`."""

import math
from dataclasses import replace
from pathlib import Path

import msgspec

from sgalign.errors import InputError
from sgalign.io.fields import cloud, described
from sgalign.io.files import read_json, reading
from sgalign.io.formats.ply import read_vertices
from sgalign.io.loaded import Choices, Loaded

CLOUD_NAME, GRAPH_NAME = "inseg.ply", "predictions.json"
SEGMENT_FIELD = "label"
NO_RELATION = "none"
NEGLIGIBLE_PROBABILITY = 1e-5  # beside a float32 that rounds to 1, the rest add up to less

Scores = dict[str, float | None]
"""The logarithm of each name's probability."""


class _Prediction(msgspec.Struct):
    nodes: dict[int, str | Scores]
    edges: dict[str, str | list[str] | Scores] = {}


def read_fusion(path: Path, choices: Choices) -> Loaded:
    """From the output folder, or from either of the two files."""
    folder = path if path.is_dir() else path.parent
    cloud_file, graph_file = folder / CLOUD_NAME, path if path.suffix.lower() == ".json" else folder / GRAPH_NAME
    if not cloud_file.is_file():
        raise InputError(f"SceneGraphFusion's predictions hold no positions; put their {CLOUD_NAME} beside them")
    with reading(cloud_file):
        choices = replace(choices, instance_fields=(*choices.instance_fields, SEGMENT_FIELD))
        loaded = cloud(read_vertices(cloud_file), choices, "SceneGraphFusion prediction")
    if not graph_file.is_file():
        return replace(loaded, notes=(*loaded.notes, f"{GRAPH_NAME} is missing, so the segments have no labels"))
    with reading(graph_file):
        by_scan, scan = read_json(graph_file, dict[str, _Prediction]), folder.absolute().name
        if (prediction := by_scan.get(next(iter(by_scan)) if len(by_scan) == 1 else scan)) is None:
            raise InputError(f"holds {len(by_scan)} scans and none is {scan}; name the folder after its scan")
        labels = {node: name for node, value in prediction.nodes.items() for name in _chosen(value)}
        relations = [
            (*pair.split("_"), name)
            for pair, value in prediction.edges.items()
            for name in _chosen(value)
            if name != NO_RELATION
        ]
        return replace(loaded, scene=described(loaded.scene, labels, relations=relations))


def _chosen(value: str | list[str] | Scores) -> list[str]:
    """The names that a prediction settles on."""
    if not isinstance(value, dict):
        return [value] if isinstance(value, str) else value
    scores = {name: score for name, score in value.items() if score is not None}
    # The writer puts 0 for log(0) as well as for log(1). It means certainty only where the others have nothing.
    unsure = {name: score for name, score in scores.items() if score < 0}
    if sum(map(math.exp, unsure.values())) > NEGLIGIBLE_PROBABILITY:
        return [max(unsure, key=unsure.__getitem__)]
    return list(certain) if len(certain := scores.keys() - unsure.keys()) == 1 else []
