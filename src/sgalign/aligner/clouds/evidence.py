"""The measurements from which a pose between two clouds is judged. Areas are counts of surfels."""

from dataclasses import dataclass

import numpy as np

from sgalign.aligner.calibration import models
from sgalign.aligner.candidates import Candidate, make_candidates
from sgalign.aligner.clouds import outcomes as o
from sgalign.aligner.clouds.prepared import MAX_ROOM_AREA, Cloud
from sgalign.geometry.icp import SYSTEM_SHAPE, symmetric

SOLID_AREA = 8.0  # an object counts half when it shows this much
FEW = 3.0  # surfels; under the logarithm, counts below this are all alike
MIN_STRETCH = 1.0  # below this, all shared planes pass within a voxel of one point: a corner, which every room has
BARE_DETAIL, BARE_CAUTION = 0.4, 1.5  # with less detail per plain surfel, log odds fall: empty rooms are much alike
MIN_GRIP = 2.0  # surfels that must face the easiest direction to slide in
NOISE_GRIP = 0.04  # per surfel and squared roughness: twice what noise alone gives a bare floor and wall


@dataclass(frozen=True, eq=False)
class Survey:
    """One cloud put into the other under several poses; see `outcomes.survey`. The first axis is the pose."""

    counts: np.ndarray
    sums: np.ndarray
    record: np.ndarray
    partners: np.ndarray
    system: np.ndarray


def survey(own: Cloud, other: Cloud, poses: np.ndarray) -> Survey:
    n, unlabelled = len(poses), len(other.areas) - 1
    found = Survey(
        counts=np.zeros((n, 2, len(o.OUTCOMES))),
        sums=np.zeros((n, o.SUM_COLUMNS)),
        record=np.zeros((n, len(own.areas), o.NODE_COLUMNS)),
        partners=np.full((n, len(own.areas)), unlabelled),
        system=np.zeros((n, *SYSTEM_SHAPE)),
    )
    scratch = np.empty(len(own.salience), np.int64)
    for h, T in enumerate(poses):
        parts = found.counts[h], found.sums[h], found.record[h], found.partners[h], found.system[h]
        o.survey(own.surface, other.surface, other.seen, unlabelled, T, *parts, scratch)
    return found


def examine(src: Cloud, ref: Cloud, agreement: np.ndarray, poses: np.ndarray) -> list[Candidate]:
    """`agreement` is Affinity.kind with a row and a column of zeros for the unlabelled points."""
    there, back = survey(src, ref, poses), survey(ref, src, np.linalg.inv(poses))
    evidence = _surface_evidence(there, back) | _grip(there)
    mine = _object_counts(there, back, src.areas, ref.areas, agreement)
    theirs = _object_counts(back, there, ref.areas, src.areas, agreement.T)
    evidence |= {name: np.log1p(mine[name] + theirs[name]) for name in mine}
    evidence["voxel"] = np.full(len(poses), np.log(src.voxel_m))
    evidence["sparseness"] = np.full(len(poses), max(src.sparseness, ref.sparseness))
    evidence["smaller_area"] = np.full(len(poses), np.log(len(src.salience)))
    evidence["larger_area"] = np.full(len(poses), np.log(len(ref.salience)))
    counts = (there.counts + back.counts).sum(axis=1)
    misfit = counts[:, o.OFFSET : o.BEHIND].sum(axis=1) / np.maximum(counts[:, : o.BEHIND].sum(axis=1), 1)
    log_odds = models()["cloud_pose"].log_odds(evidence)
    log_odds -= np.log(max(len(ref.salience) / MAX_ROOM_AREA, 1))  # a building offers more places to fit by chance
    log_odds -= BARE_CAUTION * (evidence["detail_fitting"] - evidence["plain_fitting"] < np.log(BARE_DETAIL))
    support = counts[:, : o.OFFSET].sum(axis=1)
    grip_from_noise = NOISE_GRIP * np.exp(2 * evidence["roughness"]) * support / 2
    pinned = np.expm1(evidence["slide_grip"]) > MIN_GRIP + grip_from_noise
    pinned &= np.expm1(evidence["stretch_share"]) > MIN_STRETCH
    return make_candidates(poses, evidence, log_odds=log_odds, support=support, misfit=misfit, pinned=pinned)


def _surface_evidence(there: Survey, back: Survey) -> dict[str, np.ndarray]:
    counts, sums = there.counts + back.counts, there.sums + back.sums
    logs = np.log(counts + FEW)
    evidence = {
        f"{surface}_{name}": logs[:, s, k]
        for s, surface in enumerate(("plain", "detail"))
        for k, name in enumerate(o.OUTCOMES[: o.UNSEEN])
    }
    plain, detail = (counts[:, :, : o.OFFSET].sum(axis=2) + 1).T
    noise = [s.sums[:, o.ROUGHNESS] / (s.counts[:, 0, : o.OFFSET].sum(axis=1) + 1) for s in (there, back)]
    in_the_open = [s.counts[:, :, o.EXPOSED : o.BEHIND].sum(axis=(1, 2)) + FEW for s in (there, back)]
    return evidence | {
        "plain_fitting": np.log(plain),
        "detail_fitting": np.log(detail),
        "clutter_fitting": np.log(sums[:, o.CLUTTER] + FEW),
        "open_lesser": np.log(np.minimum(*in_the_open)),
        "open_greater": np.log(np.maximum(*in_the_open)),
        "back_to_back": sums[:, o.BACK_TO_BACK] / plain,
        "plain_bend": np.log(sums[:, o.BEND] / plain + 1e-3),
        "detail_bend": np.log(sums[:, o.DETAIL_BEND] / detail + 1e-3),
        "plainness_gap": np.log(sums[:, o.PLAINNESS_GAP] / (plain + detail) + 1e-2),
        "roughness_gap": np.log(sums[:, o.ROUGHNESS_GAP] / (plain + detail) + 1e-2),
        "noise_gap": np.log(np.abs(noise[0] - noise[1]) + 1e-2),
        "roughness": np.log(sums[:, o.ROUGHNESS] / plain + 1e-2),
    }


def _grip(there: Survey) -> dict[str, np.ndarray]:
    """How much surface resists the easiest slide, the easiest turn, and a stretch."""
    H = symmetric(there.system)
    slide = np.linalg.eigvalsh(H[:, 3:6, 3:6]).clip(1e-3)
    # What resists a turn or a stretch once the scan may also slide. A bare corner fits any other, and any stretch.
    others = [0, 1, 2, 6]
    coupling = H[:, 3:6][:, :, others]
    left = H[:, others][:, :, others] - coupling.transpose(0, 2, 1) @ np.linalg.solve(
        H[:, 3:6, 3:6] + np.eye(3), coupling
    )
    turn, stretch = np.linalg.eigvalsh(left[:, :3, :3]).clip(0), left[:, 3, 3].clip(0)
    return {
        "slide_grip": np.log1p(slide[:, 0]),
        "second_slide_grip": np.log1p(slide[:, 1]),
        "turn_grip": np.log1p(turn[:, 0]),
        "stretch_grip": np.log1p(stretch / 100),
        "stretch_share": np.log1p(stretch / slide.sum(axis=1)),
        "loosest_share": np.log(slide[:, 0] / slide.sum(axis=1) + 1e-3),
    }


def _object_counts(
    own: Survey, other: Survey, areas: np.ndarray, their_areas: np.ndarray, agreement: np.ndarray
) -> dict[str, np.ndarray]:
    """Soft counts over one side's objects. Each object is one witness, however large."""
    record, partners, nodes = own.record[:, :-1], own.partners[:, :-1], np.arange(len(areas) - 1)
    fitting, on_partner, detail_on_partner, on_unlabelled, contradicted, askew, _ = record.transpose(2, 0, 1)
    mutual = np.take_along_axis(other.partners, partners, axis=1) == nodes
    judged = fitting + contradicted + askew + 1e-6
    solid = on_partner / (on_partner + SOLID_AREA) * on_partner / (judged - on_unlabelled)
    detailed = detail_on_partner / (on_partner + 1e-6)
    alike = agreement[nodes, partners]
    same, different = np.maximum(alike, 0) * solid, np.maximum(-alike, 0) * solid
    whole = on_partner / np.maximum(np.maximum(areas[:-1], their_areas[partners]), 1)
    counts = {
        "area_on_partner": on_partner * mutual,
        "area_on_shared_partner": on_partner * ~mutual,
        "area_on_others": fitting - on_partner - on_unlabelled,
        "detail_on_partner": detail_on_partner * mutual,
        "paired_objects": solid * mutual,
        "clean_objects": solid**3 * detailed,
        "whole_objects": whole**2 * solid * detailed,
        "contradicted_objects": contradicted / (contradicted + SOLID_AREA) * contradicted / judged,
        "torn_objects": np.minimum(fitting, contradicted + askew) / (judged + SOLID_AREA),
        "same_plain": same * (1 - detailed),
        "same_detailed": same * detailed**2,
        "different_plain": different * (1 - detailed),
        "different_detailed": different * detailed**2,
    }
    return dict(zip(counts, np.array(list(counts.values())).sum(axis=2), strict=True))
