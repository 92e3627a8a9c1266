"""Match nodes: which objects of two registered maps are the same, those that moved included."""

import numpy as np

from sgalign.aligner.level import Level
from sgalign.aligner.nodes import SHORTLIST, label_trust
from sgalign.aligner.objects.chance import Noise, box_fit, crowd_density, likeness, shift_density, surprises, trusting
from sgalign.aligner.objects.evidence import NOISES
from sgalign.aligner.objects.layout import Layout
from sgalign.aligner.objects.measure import overlap
from sgalign.aligner.objects.neighbours import nearest_neighbours
from sgalign.aligner.objects.pairing import Pairing
from sgalign.aligner.score import Measurements
from sgalign.geometry.rigid import inverse, moved

CARRIED_SHARE, CARRIED = 0.1, Noise(12.0, 12.0, 0.0)  # of objects: moved across the room
CAUTIOUS, EAGER = 3.0, 100.0  # prior odds that an object has a counterpart at all; the model weighs both views
BALANCING_STEPS = 6
NEAREST = 5  # on large maps, the only objects that may be a counterpart
FAR = 2.0  # median shifts


def measure_nodes(level: Level[Layout], T: np.ndarray) -> tuple[np.ndarray, Measurements]:
    src, ref, affinity, rows = level.src, level.ref, level.affinity, np.arange(level.affinity.shape[0])
    there, back = surprises(src, ref, affinity)
    evidence = overlap(Pairing(src, ref, there), T[None])
    noise = NOISES.at(evidence.account[2][0])
    in_place, (tried, (partners,), (shifts,), _, (inside,)) = evidence.found_again(evidence.account)[0], evidence.pairs
    trust = label_trust(in_place, affinity.kinds(tried, partners[:, None])[:, 0])
    expected = (in_place + (1 - in_place) * inside).sum() + 1
    mine = evidence.pairing.pairs(T[None], rows)
    theirs = Pairing(ref, src, back).pairs(inverse(T)[None], np.arange(affinity.shape[1]))

    if affinity.is_small:
        columns, kind, context = np.arange(affinity.shape[1])[None], affinity.kind, affinity.context
    else:
        columns = _nearest(ref)[mine.partners[0]]
        kind, context = affinity.kinds(rows, columns), affinity.contexts(rows, columns)
    boxes = box_fit(src, ref, rows[:, None], columns)
    alike = likeness(kind, context, boxes) / there.usual[there.rows, None]
    gaps = np.square(moved(T, src.sites.centres)[:, None] - ref.sites.centres[columns], dtype=np.float32)
    across, through = gaps[..., 0] + gaps[..., 1], gaps[..., 2]
    stayed, carried = (shift_density(each, across, through, 0) for each in (noise, CARRIED))
    by_place = ((1 - CARRIED_SHARE) * stayed + CARRIED_SHARE * carried) / crowd_density(ref, columns, noise)
    odds = by_place * trusting(alike, trust**0.5)  # `trust` is about pairs of labels, and its root about one

    count = min(SHORTLIST, odds.shape[1])
    listed = rows[:, None], np.argpartition(odds, -count, axis=1)[:, -count:]
    columns = listed[1] if affinity.is_small else columns[listed]
    odds, kind, across, through = odds[listed].astype(float), kind[listed], across[listed], through[listed]
    per_pair = {
        "cautious_belief": _balanced(CAUTIOUS * odds, columns),
        "eager_belief": _balanced(EAGER * odds, columns),
        "odds": np.log(odds + 1e-6),
        "distance": np.log1p(across + through) / 2,
        "sigmas": np.log1p(across / noise.across**2 + through / noise.through**2) / 2,
        "rise": np.log1p(through) / 2,
        "surprise": np.log(alike[listed]),
        "same": trust * kind.clip(0),
        "different": trust * (-kind).clip(0),
        "context": trust * context[listed],
        "boxes": boxes[listed],
        "inside": np.minimum(mine.inside[0, :, None], theirs.inside[0, columns]),
    }
    far = (shifts**2 / np.square([noise.across, noise.across, noise.through])).sum(axis=1) > FAR**2
    per_map = {
        "in_place": in_place.sum() / expected,
        "far_share": in_place @ far / (in_place.sum() + 1),
        "overlap": np.log(expected),
        "variety": np.log(in_place @ there.of(tried, partners) / (in_place.sum() + 1) + 1),
        "wild": noise.wild,
        "with_boxes": boxes.any(),
    }
    measured = {name: each.ravel() for name, each in per_pair.items()}
    return columns, measured | {name: np.full(columns.size, value, np.float32) for name, value in per_map.items()}


def _nearest(layout: Layout) -> np.ndarray:
    """Each object, and then its nearest neighbours."""
    by_x = np.argsort(layout.sites.centres[:, 0])
    neighbours = by_x[nearest_neighbours(layout.sites.centres[by_x], NEAREST - 1)[0]]
    return np.column_stack([by_x, neighbours])[np.argsort(by_x)]


def _balanced(odds: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Log odds of each pair when every object has at most one partner, by belief propagation."""
    from_column = np.ones(columns.shape)
    for _ in range(BALANCING_STEPS):
        claims = odds * from_column
        from_row = odds / (1 + (claims.sum(axis=1, keepdims=True) - claims))
        from_column = 1 / (1 + (np.bincount(columns.ravel(), from_row.ravel())[columns] - from_row))
    return np.log(from_row * from_column + 1e-6)
