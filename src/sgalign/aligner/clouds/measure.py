"""Measure: what speaks for and against a pose between two clouds. Areas are counts of surfels.

Most values are shares of the inliers, so that they mean the same in a cloud of any size.
"""

import numpy as np

from sgalign.aligner.clouds.bounds import trespass
from sgalign.aligner.clouds.outcomes import Outcome
from sgalign.aligner.clouds.prepared import Cloud
from sgalign.aligner.clouds.propose import padded
from sgalign.aligner.clouds.repeats import novelty_of, repeats_of
from sgalign.aligner.clouds.tally import CLASSES, SUMS, Tally, tally
from sgalign.aligner.level import Level
from sgalign.aligner.score import Measurements
from sgalign.geometry.icp import SHIFT, STRETCH, hessian

SOLID_AREA = 8.0  # an object counts half when it shows this much
FEW = 3.0  # surfels; under the logarithm, counts below this are all alike
MIN_STIFFNESS = 0.45  # surfels that must face the easiest direction to slide in
NOISE_STIFFNESS = 0.1  # per surfel and squared roughness: about what noise alone gives a bare floor and wall
INLIERS, EXPOSED = slice(Outcome.LOOSE + 1), slice(Outcome.EXPOSED, Outcome.FLOATING + 1)
SHAPES = slice(3)  # the classes that add up to a whole surfel
_SHARES = [f"{kind}_{outcome.name.lower()}" for outcome in list(Outcome)[:-1] for kind in CLASSES]

CONTRADICTIONS = (
    *(f"{kind}_{outcome}" for kind in CLASSES for outcome in ("offset", "crossing", "exposed", "floating")),
    *(
        "src_left",
        "odd_miss_runs",
        "exposed_runs",
        "askew_runs",
        "exposed_lesser",
        "exposed_greater",
        "exposed_objects",
        "torn_objects",
    ),
    *("ripple", "mean_offset", "plain_bend", "detail_bend", "plainness_gap", "roughness_gap", "noise_gap"),
    *("different_plain", "different_detailed", "off_prior", "out_of_bounds_lesser", "out_of_bounds_greater"),
)
"""The measurements that must never raise the odds."""
SUPPORTS = (
    *(f"{kind}_{what}" for kind in CLASSES[1:] for what in ("inliers", "tight")),
    *("clutter", "novel_runs", "odd_runs", "src_covered", "ref_covered", "slide_stiffness", "stretch_stiffness"),
    *("paired_objects", "clean_objects", "whole_objects", "same_detailed", "place_known", "turn_known"),
)
"""And those that must never lower them."""


def measure(level: Level[Cloud], poses: np.ndarray) -> Measurements:
    src, ref, repeats = level.src, level.ref, repeats_of(level.ref)
    inverses = np.linalg.inv(poses)
    there, back = tally(src, novelty_of(src, ref), ref, poses), tally(ref, repeats.novelty, src, inverses)
    found = _surfaces(there, back, len(src), len(ref))
    mine, theirs = trespass(src.bounds, ref.bounds, poses), trespass(ref.bounds, src.bounds, inverses)
    shares = np.log(np.array([*np.minimum(mine, theirs), *np.maximum(mine, theirs)]) + 0.003)
    found |= dict(
        zip(
            ("out_of_bounds_lesser", "on_bounds_lesser", "out_of_bounds_greater", "on_bounds_greater"),
            shares,
            strict=True,
        )
    )
    found |= _stiffness(there, np.exp(found["roughness"]))
    agreement = padded(level.affinity.kind)
    own = _objects(there.nodes, back.nodes, src.areas, ref.areas, agreement)
    other = _objects(back.nodes, there.nodes, ref.areas, src.areas, agreement.T)
    found |= {name: np.log1p(own[name] + other[name]) for name in own}

    stops = src.seen.single_stop + ref.seen.single_stop
    sensor_gaps = np.linalg.norm(
        poses[:, :3, :3] @ src.seen.viewpoints[1] + poses[:, :3, 3] - ref.seen.viewpoints[1], axis=1
    )
    sparseness = [np.mean(1 / cloud.counts) for cloud in (src, ref)]
    context = {
        "single_stops": stops,
        "coarseness": np.log2(level.resolution_m / (level.first or level).resolution_m),
        "src_hidden": np.log(src.seen.hidden + 0.03),
        "ref_hidden": np.log(ref.seen.hidden + 0.03),
        "sparser": max(sparseness),
        "denser": min(sparseness),
        "smaller_area": np.log(len(src)),
        "larger_area": np.log(len(ref)),
        "repeated_share": repeats.share,
        "self_misfit": np.log(repeats.misfit),
        "repeats": np.log1p(len(repeats.poses)),
        "labelled": min(1 - cloud.areas[-1] / len(cloud) for cloud in (src, ref)),
    }
    # Two LiDAR scans from one spot share their rings and shadows, whatever the place.
    found["one_sensor_spot"] = (stops == 2) / (1 + (sensor_gaps / 4) ** 2)
    return found | dict(
        zip(context, np.repeat(np.array([*context.values()])[:, None], len(poses), axis=1), strict=True)
    )


def _surfaces(there: Tally, back: Tally, src_area: int, ref_area: int) -> dict[str, np.ndarray]:
    counts, sums = there.counts + back.counts, {name: there.sums[name] + back.sums[name] for name in SUMS.names or ()}
    inliers = counts[:, INLIERS].sum(axis=1) + FEW
    shares = np.log((counts[:, :-1] + 1) / inliers[:, None]).reshape(len(counts), -1)
    plain, detail = inliers[:, 0], inliers[:, 1] + inliers[:, 2]
    own_inliers = [side.counts[:, INLIERS, SHAPES].sum(axis=(1, 2)) + FEW for side in (there, back)]
    exposed = [(side.counts[:, EXPOSED, SHAPES].sum(axis=(1, 2)) + 1) / (plain + detail) for side in (there, back)]
    noise = [side.sums["roughness"] / (side.counts[:, INLIERS, 0].sum(axis=1) + 1) for side in (there, back)]
    ratios = {
        "src_covered": own_inliers[0] / src_area,
        "src_left": 1.05 - np.minimum(own_inliers[0] / src_area, 1),
        "ref_covered": own_inliers[1] / ref_area,
        "clutter": sums["clutter"] + FEW,
        "novel_runs": sums["novel_runs"] + 0.3,
        "odd_runs": sums["odd_runs"] + 0.03,
        "odd_miss_runs": sums["odd_miss_runs"] + 0.03,
        "ripple": sums["ripple"] / detail + 0.01,
        "mean_offset": sums["detail_offset"] / detail + 0.01,
        "exposed_runs": (sums["exposed_runs"] + 0.3) / (plain + detail),
        "askew_runs": (sums["askew_runs"] + 0.3) / (plain + detail),
        "exposed_lesser": np.minimum(*exposed),
        "exposed_greater": np.maximum(*exposed),
        "plain_back_to_back": sums["plain_back_to_back"] / plain + 0.03,
        "detail_back_to_back": sums["detail_back_to_back"] / detail + 0.03,
        "plain_bend": sums["plain_bend"] / plain + 1e-3,
        "detail_bend": sums["detail_bend"] / detail + 1e-3,
        "plainness_gap": sums["plainness_gap"] / (plain + detail) + 0.01,
        "roughness_gap": sums["roughness_gap"] / (plain + detail) + 0.01,
        "noise_gap": np.abs(noise[0] - noise[1]) + 0.01,
        "roughness": sums["roughness"] / plain + 0.01,
    } | {f"{kind}_inliers": inliers[:, k] for k, kind in enumerate(CLASSES)}
    return dict(zip(_SHARES, shares.T, strict=True)) | dict(zip(ratios, np.log([*ratios.values()]), strict=True))


def _stiffness(there: Tally, roughness: np.ndarray) -> dict[str, np.ndarray]:
    """How much surface resists the easiest slide, the easiest turn, and a stretch."""
    H = hessian(there.systems)
    slide = np.linalg.eigvalsh(H[:, SHIFT, SHIFT]).clip(1e-3)
    area = slide.sum(axis=1)
    # What resists a turn or a stretch once the scan may also slide. A bare corner fits any other, and any stretch.
    left = H - H[:, :, SHIFT] @ np.linalg.solve(H[:, SHIFT, SHIFT] + np.eye(3), H[:, SHIFT])
    turn, stretch = np.linalg.eigvalsh(left[:, :3, :3]).clip(0), left[:, STRETCH, STRETCH].clip(0)
    return {
        "slide_stiffness": np.log1p(slide[:, 0]),
        "loosest_share": np.log(slide[:, 0] / area + 1e-3),
        "second_share": np.log(slide[:, 1] / area + 1e-3),
        "turn_stiffness": np.log1p(turn[:, 0] / area),
        "stretch_stiffness": np.log1p(stretch / area),
        "constraint": np.log(
            (np.minimum(slide[:, 0], turn[:, 0] / 10) + 0.1) / (MIN_STIFFNESS + NOISE_STIFFNESS * roughness**2 * area)
        ),
    }


def _objects(
    own: np.ndarray, other: np.ndarray, areas: np.ndarray, their_areas: np.ndarray, agreement: np.ndarray
) -> dict[str, np.ndarray]:
    """Soft counts over one side's objects. Each object counts once, however large."""
    own, nodes = own[:, :-1], np.arange(len(areas) - 1)
    partners, inliers, on_partner, exposed = own["partner"], own["inliers"], own["on_partner"], own["exposed"]
    mutual = np.take_along_axis(other["partner"], partners, axis=1) == nodes
    judged = inliers + exposed + own["askew"] + 1e-6
    solid = on_partner / (on_partner + SOLID_AREA) * on_partner / (judged - own["on_unlabelled"])
    detailed = own["detail_on_partner"] / (on_partner + 1e-6)
    alike = agreement[nodes, partners]
    same, different = np.maximum(alike, 0) * solid, np.maximum(-alike, 0) * solid
    whole = on_partner / np.maximum(np.maximum(areas[:-1], their_areas[partners]), 1)
    total = inliers.sum(axis=1, keepdims=True) / 100 + 1
    counts = {
        "on_partner": on_partner * mutual / total,
        "on_shared_partner": on_partner * ~mutual / total,
        "on_others": (inliers - on_partner - own["on_unlabelled"]) / total,
        "paired_objects": solid * mutual,
        "clean_objects": solid**3 * detailed,
        "whole_objects": whole**2 * solid * detailed,
        "exposed_objects": exposed / (exposed + SOLID_AREA) * exposed / judged,
        "torn_objects": np.minimum(inliers, exposed + own["askew"]) / (judged + SOLID_AREA),
        "same_plain": same * (1 - detailed),
        "same_detailed": same * detailed**2,
        "different_plain": different * (1 - detailed),
        "different_detailed": different * detailed**2,
    }
    return dict(zip(counts, np.array(list(counts.values())).sum(axis=2), strict=True))
