"""From poses and their chances to rankings and hard matches."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sgalign.aligner.affinity import Affinity
from sgalign.aligner.hints import KnownMatch
from sgalign.aligner.level import Level
from sgalign.aligner.score import sigmoid
from sgalign.aligner.stages import Stages
from sgalign.result import Match
from sgalign.scene import Scene

SHORTLIST = 10  # reference nodes per source node that are measured in full
ROWS_AT_ONCE = 64
PRIOR_TRUST = 0.9
MAX_POSES, MIN_POSE_SHARE = 4, 0.1  # rival poses have a say too, if they are at least this likely beside the best
MIN_POSE_WEIGHT = 0.25  # a ranking assumes that the scenes overlap, and then even a doubtful pose is worth something
MAX_POSE_WEIGHT = 0.999  # the rest orders the nodes that are not on the shortlist


@dataclass(frozen=True, eq=False)
class NodeBeliefs:
    same: np.ndarray
    """(n_src, n_ref): the chance that two nodes are one object, if one of the poses is right."""
    placed: float
    """The chance that one of them is."""
    one_to_one: bool


def shortlist(merit: Callable[[slice], np.ndarray], n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Per row, the columns with the most merit, in no order, and those merits. Rows are asked for a few at a time."""
    columns, merits = [], []
    for start in range(0, n_rows, ROWS_AT_ONCE):
        block = merit(slice(start, start + ROWS_AT_ONCE))
        count = min(SHORTLIST, block.shape[1])
        columns.append(np.argpartition(block, -count, axis=1)[:, -count:].copy())
        merits.append(block[np.arange(len(block))[:, None], columns[-1]])
    return np.concatenate(columns), np.concatenate(merits)


def label_trust(coinciding: np.ndarray, agreement: np.ndarray) -> float:
    """This pair's own label noise: the share of plainly coinciding objects whose labels agree, with a mild prior."""
    return float((coinciding @ np.maximum(agreement, 0) + PRIOR_TRUST) / (coinciding @ np.abs(agreement) + 1))


def squared_distances(src: np.ndarray, ref: np.ndarray) -> np.ndarray:
    """Between all rows of the one and all of the other."""
    src, ref = src.astype(np.float32), ref.astype(np.float32)
    squared = np.zeros((len(src), len(ref)), np.float32)
    for axis in range(3):
        squared += (src[:, None, axis] - ref[:, axis]) ** 2
    return squared


def node_beliefs(stages: Stages, placements: list[tuple[Level, np.ndarray]], chances: np.ndarray) -> NodeBeliefs:
    """From poses, best first, each with its level."""
    same = np.zeros(placements[0][0].affinity.kind.shape, np.float32)
    if same.size == 0:
        return NodeBeliefs(same, 0.0, stages.one_to_one)
    heard = np.flatnonzero(chances >= MIN_POSE_SHARE * chances[0])[:MAX_POSES]
    weights = chances[heard] + np.finfo(float).tiny
    for index, weight in zip(heard, weights / weights.sum(), strict=True):
        columns, measurements = stages.measure_nodes(*placements[index])
        under_pose = sigmoid(stages.node_model.log_odds(measurements)).reshape(columns.shape)
        same[np.arange(len(same))[:, None], columns] += weight * under_pose
    return NodeBeliefs(same, float(weights.sum()), stages.one_to_one)


def node_scores(affinity: Affinity, beliefs: NodeBeliefs | None = None) -> np.ndarray:
    """What the poses say of each pair of nodes, mixed with what their affinity alone says."""
    scores = 2 * affinity.kind
    scores += affinity.context
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=1, keepdims=True) + 1
    if beliefs is not None:
        weight = min(max(beliefs.placed, MIN_POSE_WEIGHT), MAX_POSE_WEIGHT)
        scores *= 1 - weight
        scores += weight * beliefs.same
    return scores


def hard_matches(
    src: Scene, ref: Scene, beliefs: NodeBeliefs | None, known: tuple[KnownMatch, ...]
) -> tuple[Match, ...]:
    """The known pairs, then those that are likelier the same object than not; at most one for a source node."""
    matches = {i: Match(src.ids[i], ref.ids[j], 1.0) for i, j in (match.nodes for match in known)}
    if beliefs is None:
        return tuple(matches.values())
    rows, columns = np.nonzero(beliefs.same > 0.5)
    likely = zip(beliefs.same[rows, columns].tolist(), rows.tolist(), columns.tolist(), strict=True)
    taken = {match.nodes[1] for match in known}
    for chance, i, j in sorted(likely, reverse=True):
        if i not in matches and not (beliefs.one_to_one and j in taken):
            matches[i] = Match(src.ids[i], ref.ids[j], min(chance * beliefs.placed, 1.0))
            taken.add(j)
    return tuple(matches.values())
