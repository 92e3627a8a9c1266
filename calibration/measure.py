"""Run the aligner's search on examples, and keep its measurements with the right answers."""

from dataclasses import dataclass

import numpy as np
from examples import Example

from sgalign import Settings
from sgalign.aligner.affinity import node_affinity
from sgalign.aligner.candidates import Candidate
from sgalign.aligner.clouds.pairing import CloudPairing
from sgalign.aligner.hints import Hints
from sgalign.aligner.objects.pairing import ObjectPairing
from sgalign.aligner.search import search
from sgalign.aligner.suitability import pair_up
from sgalign.geometry.rigid import rmse_m

RIGHT_CLOUD_M, RIGHT_OBJECTS_M = 0.2, 0.3  # the benchmark's limit, and a wider one since centres shift


@dataclass(frozen=True, eq=False)
class Record:
    rooms: tuple[str, str]
    kind: tuple[str, str, str]
    candidates: list[Candidate]
    errors: np.ndarray
    """Per candidate, in units of the limit: below 1 it is right."""
    node_evidence: dict[str, np.ndarray] | None
    node_truth: np.ndarray | None


def measure(example: Example) -> Record | None:
    settings = Settings()
    pairing = pair_up(example.src, example.ref, node_affinity(example.src, example.ref, settings), settings)
    if not isinstance(pairing, CloudPairing if example.src.has_points else ObjectPairing):
        return None
    candidates = search(pairing, Hints(), settings.effort)
    if not candidates:
        return None
    poses = [candidate.T for candidate in candidates]
    limit_m = RIGHT_CLOUD_M if example.src.has_points else RIGHT_OBJECTS_M
    truth = example.T_ref_from_src
    errors = np.array([np.inf if truth is None else rmse_m(T, truth, example.shared) / limit_m for T in poses])
    if example.same is None or example.same.size == 0 or not (errors < 1).any():
        return Record(example.rooms, example.kind, candidates, errors, None, None)
    columns, evidence = pairing.node_evidence(pairing.own_pose(poses[errors.argmin()]))
    evidence = {name: values.astype(np.float32) for name, values in evidence.items()}
    return Record(
        example.rooms,
        example.kind,
        candidates,
        errors,
        evidence,
        np.take_along_axis(example.same, columns, axis=1).ravel(),
    )
