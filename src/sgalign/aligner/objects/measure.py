"""Measure: what the verifier reads of a pose between two object maps. Each map is laid on the other in turn."""

import numpy as np

from sgalign.aligner.objects.chance import box_fit
from sgalign.aligner.objects.evidence import NOISES, SHARES, TRUSTS, Evidence
from sgalign.aligner.objects.ground import tilt_sigmas
from sgalign.aligner.objects.levels import ObjectLevel
from sgalign.aligner.objects.pairing import Pairing, Pairs
from sgalign.aligner.objects.repeats import Repeats
from sgalign.aligner.score import Measurements

CONTRADICTIONS = (
    "missing",
    "missing_share",
    "missing_back",
    "missing_share_back",
    "different_labels",
    "stretch",
    "mirroring",
    "tilt",
    "off_prior",
)
SUPPORT = (
    "beyond_chance",
    "beyond_chance_back",
    "beyond_repeats",
    "beyond_repeats_back",
    "distinctness",
    "distinctness_back",
)
MAX_MEASURED = 400  # objects: enough for any verdict, and a city then looks like the maps of the fit
DECISIVE_RATIO = 8.0  # the log ratio from which more of the same adds little
MIN_PAIRED = 2.5  # three objects fix a pose
MIN_BREADTH = 1.0  # paired objects closer than this to one line leave a turn open
LOOSE = 4.0  # the shift at which a pair has half a say on scale and handedness


def measure(level: ObjectLevel, poses: np.ndarray) -> Measurements:
    if len(poses) > 1 and len(level.ref.sites.centres) > MAX_MEASURED:  # each pose then needs objects of its own
        singly = [measure(level, T[None]) for T in poses]
        return {name: np.concatenate([each[name] for each in singly]) for name in singly[0]}
    there, back = overlap(level.pairings[0], poses), overlap(level.pairings[1], np.linalg.inv(poses))
    sizes = np.log([len(level.src.crowds), len(level.ref.crowds)])
    paired = there.found_again(there.account) * there.weights
    paired_back = back.found_again(back.account) * back.weights
    measured = _fit(there, paired, level.ref_repeats, sizes.sum())
    measured |= {f"{name}_back": each for name, each in _fit(back, paired_back, level.src_repeats, sizes.sum()).items()}
    share, trust, noise = there.account
    measured |= {
        "share": SHARES[share],
        "trust": TRUSTS[trust],
        "noise": np.log(NOISES.across[noise]),
        "unsure_heights": np.log(NOISES.through[noise] / NOISES.across[noise]),
        "wild": NOISES.wild[noise],
        "without_looks": _squashed(there.log_ratios[:, -1].max(axis=(0, 1))),
        "with_sure_looks": _squashed(there.log_ratios[:, 0].max(axis=(0, 1))),
        "tilt": np.log1p(tilt_sigmas(level, poses)),
        "with_duplicates": np.log1p((paired / there.weights).sum(axis=1)),
    }
    constants = {
        "smaller_size": sizes[0],
        "larger_size": sizes[1],
        "spacing": np.log(level.src.sites.reach),
        "spacing_back": np.log(level.ref.sites.reach),
    }
    measured |= {name: np.full(len(poses), value) for name, value in constants.items()}
    return measured | _looks(level, there.pairs, paired) | _shape(level, poses, there, paired)


def overlap(pairing: Pairing, poses: np.ndarray) -> Evidence:
    """Of a large map, only objects that land near the other are kept, and an even spread of those."""
    pairs = pairing.pairs(poses, pairing.own.sites.buckets.rows)
    if len(pairs.objects) > MAX_MEASURED:
        near = np.union1d(np.flatnonzero((pairs.partners >= 0).any(axis=0)), 0)
        near = near[:: 1 + len(near) // MAX_MEASURED]
        pairs = Pairs(pairs.objects[near], *(each[:, near] for each in pairs[1:]))
    return Evidence(pairing, pairs)


def _fit(evidence: Evidence, paired: np.ndarray, repeats: Repeats, searched: float) -> dict[str, np.ndarray]:
    """`searched` is the log of the number of seeds, of which some fit by luck."""
    count, missing = paired.sum(axis=1), ((evidence.weights - paired) * evidence.inside).sum(axis=1)
    reproduced, expected = repeats.reproduced[evidence.pairs.partners], count + missing + 1
    distinct = evidence.best - repeats.log_ratios(evidence)
    usual = (reproduced * evidence.inside) @ evidence.weights / expected
    return {
        "beyond_chance": _squashed(evidence.best - searched),
        "beyond_repeats": _squashed(distinct - searched),
        "distinctness": np.sqrt(distinct.clip(0) / expected),
        "paired": np.log1p(count),
        "paired_share": count / len(evidence.pairing.own.crowds),
        "missing": np.log1p(missing),
        "missing_share": missing / expected,
        "novel": np.log1p((paired * (1 - reproduced) ** 4).sum(axis=1)),
        "reproduced": usual,
        "fuller_than_repeats": np.arcsinh((count / expected - usual) * np.sqrt(expected)),
        "tighter_than_repeats": np.log(repeats.jitter / NOISES.across[evidence.account[2]]),
        "repeating": np.full(len(count), _squashed(np.array(repeats.strength))),
    }


def _looks(level: ObjectLevel, pairs: Pairs, paired: np.ndarray) -> dict[str, np.ndarray]:
    """Of the paired objects: their labels, their boxes, and their attributes and relations."""
    affinity, count = level.affinity, paired.sum(axis=1) + 1
    if affinity.is_small:
        kind, context = affinity.kind[pairs.objects, pairs.partners], affinity.context[pairs.objects, pairs.partners]
    else:
        kind, context = (each(pairs.objects, pairs.partners.T).T for each in (affinity.kinds, affinity.contexts))
    return {
        "same_labels": np.log1p((paired * kind.clip(0)).sum(axis=1)),
        "different_labels": np.log1p((paired * (-kind).clip(0)).sum(axis=1)),
        "context": (paired * context).sum(axis=1) / count,
        "boxes": (paired * box_fit(level.src, level.ref, pairs.objects, pairs.partners)).sum(axis=1) / count,
        "with_boxes": np.full(len(paired), float(level.src.has_boxes and level.ref.has_boxes)),
    }


def _shape(level: ObjectLevel, poses: np.ndarray, evidence: Evidence, paired: np.ndarray) -> dict[str, np.ndarray]:
    """How well the paired objects fix the pose, and whether their shifts follow a pattern that no rigid pose has."""
    objects, partners, gaps = evidence.pairs[:3]
    placed = level.src.sites.centres[objects] @ poses[:, :3, :3].transpose(0, 2, 1)
    count = paired.sum(axis=1) + 1e-6
    middles, spreads, axes = _principal_axes(placed, paired)
    breadth, errors = np.sqrt(spreads[:, 1]), NOISES.through[evidence.account[2]] / np.sqrt(count + 1)
    # A turn about the overlap's long axis is the least sure, and moves a map by how far it lies from that axis.
    outlying = (
        level.samples @ poses[:, :3, :3].transpose(0, 2, 1) - middles[:, None],
        level.ref.sites.centres[level.ref.samples] - (middles + poses[:, :3, 3])[:, None],
    )
    mine, theirs = (
        1 + (np.square(offsets @ axes).mean(axis=1) / (spreads[:, [1, 1, 2]] + 1)).sum(axis=1) for offsets in outlying
    )
    uncertainties = np.log(errors * np.sqrt([mine, theirs]))

    alike = evidence.pairing.surprise.of(objects, partners).clip(max=1)
    loosely = evidence.weights * alike * (partners >= 0) / (1 + ((gaps * gaps).sum(axis=2) / LOOSE**2) ** 2)
    middles, spreads, axes = _principal_axes(placed, loosely)
    mine, shifts = (placed - middles[:, None]) @ axes, gaps @ axes
    slopes = (loosely[:, None] @ (mine * shifts))[:, 0] / (loosely.sum(axis=1, keepdims=True) + 1e-9)
    stretch = np.abs(slopes[:, 1:].sum(axis=1)) / (spreads[:, 1:].sum(axis=1) + 1)
    return {
        "breadth": np.log1p(breadth),
        "thickness": np.log1p(spreads[:, 0]),
        "uncertainty": uncertainties[0],
        "uncertainty_back": uncertainties[1],
        "stretch": np.log1p(stretch * level.radius),
        "mirroring": -slopes[:, 0] / (spreads[:, 0] + 1),
        "constraint": np.minimum(np.log(breadth / MIN_BREADTH + 0.1), count - MIN_PAIRED).clip(max=1),
    }


def _principal_axes(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per pose: the weighted mean, the variances from the least up, and their axes as columns."""
    shares = (weights / (weights.sum(axis=1, keepdims=True) + 1e-9))[:, None]
    means = shares @ points
    variances, axes = np.linalg.eigh((points - means).transpose(0, 2, 1) * shares @ (points - means))
    return means[:, 0], variances.clip(0), axes


def _squashed(log_ratio: np.ndarray) -> np.ndarray:
    """Linear near zero and logarithmic far from it."""
    return np.arcsinh(log_ratio / DECISIVE_RATIO)
