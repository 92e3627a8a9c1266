"""The aligner's own search on examples: its measurements, kept with the right answers."""

from dataclasses import dataclass

import numpy as np
from examples import Example

from sgalign import Settings
from sgalign.aligner.affinity import node_affinity
from sgalign.aligner.hints import checked_hints
from sgalign.aligner.score import Measurements
from sgalign.aligner.stages import Stages
from sgalign.aligner.weighing import Weighed, rankings

NODE_PAIRS = 300  # kept of one example


@dataclass(frozen=True, eq=False)
class Record:
    """Alternatives of which at most one is right: the poses of one level. Or pairs of nodes, each on its own."""

    family: str
    places: tuple[str, str]
    relation: str
    names: tuple[str, ...]
    values: np.ndarray
    """(alternatives, names)"""
    errors: np.ndarray
    """Below 1 where right."""


def records_of(example: Example, stages: Stages) -> tuple[list[Record], list[Record]]:
    """For the pose model, and for the node model."""
    src, ref, settings = example.src, example.ref, Settings()
    hints = checked_hints(src, ref, **example.hints)
    if stages.obstacle(src, ref, hints, settings):
        return [], []
    steps, swapped = rankings(stages, src, ref, node_affinity(src, ref, settings, hints.matches), hints, settings)
    poses, nodes = [], []
    for found in filter(None, steps):
        weighed = Weighed(found.candidates, swapped)
        errors = np.array([example.error(T) for T in weighed.poses])
        values = {name: np.array([c.measured(name) for c in found.candidates]) for name in found.best.batch}
        poses.append(_record(example, values, errors))
    if poses and example.same is not None and errors.min() < 1:
        columns, values = stages.measure_nodes(*weighed.placement(weighed.candidates[errors.argmin()]))
        different = ~np.take_along_axis(example.same, columns, axis=1).ravel()
        nodes.append(
            _record(example, {name: each[:NODE_PAIRS] for name, each in values.items()}, 2.0 * different[:NODE_PAIRS])
        )
    return poses, nodes


def _record(example: Example, values: Measurements, errors: np.ndarray) -> Record:
    table = np.array(list(values.values()), np.float32).T
    return Record(example.family, example.places, example.relation, tuple(values), table, errors)
