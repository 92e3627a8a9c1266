"""From poses and their chances to rankings and hard matches."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from sgalign.aligner.affinity import Affinity, blocks
from sgalign.aligner.hints import KnownMatch
from sgalign.aligner.level import Level
from sgalign.aligner.score import sigmoid
from sgalign.aligner.stages import Stages
from sgalign.result import LazyScores, Match
from sgalign.scene import Scene

SHORTLIST = 10  # reference nodes per source node that are measured in full
ROWS_AT_ONCE = 64
PRIOR_TRUST = 0.9
MAX_POSES, MIN_POSE_SHARE = 3, 0.2  # rival poses have a say too, if they are at least this likely beside the best
MIN_POSE_WEIGHT = 0.25  # a ranking assumes that the scenes overlap, and then even a doubtful pose is worth something
MAX_POSE_WEIGHT = 0.999  # the rest orders the nodes that are not on the shortlist


@dataclass(frozen=True, eq=False)
class NodeBeliefs:
    """Listed pairs of nodes, by source node. All others have no chance."""

    rows: np.ndarray
    columns: np.ndarray
    same: np.ndarray
    """The chance that the two are one object, if one of the poses is right."""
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
    n_src, n_ref = placements[0][0].affinity.shape
    if n_src == 0 or n_ref == 0:
        return NodeBeliefs(np.empty(0, int), np.empty(0, int), np.empty(0), 0.0, stages.one_to_one)
    heard = np.flatnonzero(chances >= MIN_POSE_SHARE * chances[0])[:MAX_POSES]
    weights = chances[heard] + np.finfo(float).tiny
    cells, same = [], []
    for index, weight in zip(heard, weights / weights.sum(), strict=True):
        columns, measurements = stages.measure_nodes(*placements[index])
        cells.append((n_ref * np.arange(n_src)[:, None] + columns).ravel())
        same.append(weight * sigmoid(stages.node_model.log_odds(measurements)))
    listed, places = np.unique(np.concatenate(cells), return_inverse=True)
    summed = np.bincount(places, np.concatenate(same))
    return NodeBeliefs(listed // n_ref, listed % n_ref, summed, float(weights.sum()), stages.one_to_one)


def node_scores(affinity: Affinity, beliefs: NodeBeliefs | None = None) -> np.ndarray | LazyScores:
    """What the poses say of each pair of nodes, mixed with what their affinity alone says."""
    if affinity.is_small:
        return _all_scores(affinity, beliefs)
    return LazyScores(partial(_all_scores, affinity, beliefs), partial(_best_columns, affinity, beliefs))


def _all_scores(affinity: Affinity, beliefs: NodeBeliefs | None) -> np.ndarray:
    weight = 0.0 if beliefs is None else min(max(beliefs.placed, MIN_POSE_WEIGHT), MAX_POSE_WEIGHT)
    scores = np.empty(affinity.shape, np.float32)
    for rows in blocks(*affinity.shape):
        odds = np.exp(2 * affinity.kinds(rows) + affinity.contexts(rows))
        scores[rows] = odds * ((1 - weight) / (odds.sum(axis=1, keepdims=True) + 1))
    if beliefs is not None:
        scores[beliefs.rows, beliefs.columns] += weight * beliefs.same
    return scores


def _best_columns(affinity: Affinity, beliefs: NodeBeliefs | None) -> np.ndarray:
    """Per source node, its likeliest few reference nodes in order: by the poses, or without any by its label."""
    if beliefs is None:
        mine, theirs, alike = affinity.classes()
        return np.array([np.argsort(-row[theirs], kind="stable")[:SHORTLIST].copy() for row in alike])[mine]
    counts = np.bincount(beliefs.rows)
    ranked = beliefs.columns[np.lexsort((-beliefs.same, beliefs.rows))]
    return ranked[(counts.cumsum() - counts)[:, None] + np.arange(counts.min())]


def hard_matches(
    src: Scene, ref: Scene, beliefs: NodeBeliefs | None, known: tuple[KnownMatch, ...]
) -> tuple[Match, ...]:
    """The known pairs, then those that are likelier the same object than not; at most one for a source node."""
    matches = {i: Match(src.ids[i], ref.ids[j], 1.0) for i, j in (match.nodes for match in known)}
    if beliefs is None:
        return tuple(matches.values())
    likely = zip(
        *(each[beliefs.same > 0.5].tolist() for each in (beliefs.same, beliefs.rows, beliefs.columns)), strict=True
    )
    taken = {match.nodes[1] for match in known}
    for chance, i, j in sorted(likely, reverse=True):
        if i not in matches and not (beliefs.one_to_one and j in taken):
            matches[i] = Match(src.ids[i], ref.ids[j], min(chance * beliefs.placed, 1.0))
            taken.add(j)
    return tuple(matches.values())
