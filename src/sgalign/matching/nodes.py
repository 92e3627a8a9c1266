"""From the evidence about pairs of nodes to rankings and hard matches."""

from dataclasses import dataclass

import numpy as np

from sgalign.matching.affinity import Affinity
from sgalign.matching.calibration import models, sigmoid
from sgalign.matching.pairing import Pairing
from sgalign.result import Match
from sgalign.scene import Scene

SHORTLIST = 10  # reference nodes per source node that are measured in full
MIN_POSE_WEIGHT = 0.25  # a ranking assumes that the scenes overlap, and then even a doubtful pose is worth something
MAX_POSE_WEIGHT = 0.999  # the rest orders the nodes that are not on the shortlist


@dataclass(frozen=True, eq=False)
class NodeBeliefs:
    """Given that a pose is right: each source node's shortlist, and the chance that each entry is the same object."""

    columns: np.ndarray
    chances: np.ndarray
    one_to_one: bool


def shortlist(merit: np.ndarray) -> np.ndarray:
    """Per row, the columns with the most merit, in no order."""
    count = min(SHORTLIST, merit.shape[1])
    return np.argpartition(merit, -count, axis=1)[:, -count:]


def node_beliefs(pairing: Pairing, T_ref_from_src: np.ndarray) -> NodeBeliefs | None:
    if pairing.affinity.kind.size == 0:
        return None
    columns, evidence = pairing.node_evidence(pairing.own_pose(T_ref_from_src))
    chances = sigmoid(models()[pairing.node_model].log_odds(evidence))
    return NodeBeliefs(columns, chances.reshape(columns.shape), pairing.one_to_one)


def node_scores(affinity: Affinity, beliefs: NodeBeliefs | None = None, confidence: float = 0.0) -> np.ndarray:
    """What the pose says of each pair of nodes, mixed with what their affinity alone says."""
    scores = np.exp(2 * affinity.kind + affinity.context, dtype=float)
    scores /= scores.sum(axis=1, keepdims=True) + 1
    if beliefs is not None:
        weight = min(max(confidence, MIN_POSE_WEIGHT), MAX_POSE_WEIGHT)
        scores *= 1 - weight
        scores[np.arange(len(scores))[:, None], beliefs.columns] += weight * beliefs.chances
    return scores


def hard_matches(src: Scene, ref: Scene, beliefs: NodeBeliefs | None, confidence: float) -> tuple[Match, ...]:
    """The pairs that are likelier the same object than not, surest first; at most one for a source node."""
    if beliefs is None:
        return ()
    rows, slots = np.nonzero(beliefs.chances > 0.5)
    likely = zip(
        beliefs.chances[rows, slots].tolist(), rows.tolist(), beliefs.columns[rows, slots].tolist(), strict=True
    )
    matches: dict[int, Match] = {}
    taken = set()
    for chance, i, j in sorted(likely, reverse=True):
        if i not in matches and not (beliefs.one_to_one and j in taken):
            matches[i] = Match(src.ids[i], ref.ids[j], chance * confidence)
            taken.add(j)
    return tuple(matches.values())
