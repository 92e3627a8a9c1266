"""A map aligned with itself: the poses under which it repeats, and how well wrong poses fit there.

Wrong poses on a lattice fit as its own self-alignments do, with the same jitter and gaps. So those are fitted with an
account like any pose, and that account stands for chance.
"""

from dataclasses import dataclass, replace

import numpy as np

from sgalign.aligner.affinity import label_codes, node_affinity
from sgalign.aligner.candidates import Suppression
from sgalign.aligner.objects.chance import surprises
from sgalign.aligner.objects.evidence import CORES, NOISES, Evidence
from sgalign.aligner.objects.growing import grown
from sgalign.aligner.objects.layout import CROWD, layout_of
from sgalign.aligner.objects.pairing import Pairing
from sgalign.aligner.objects.seeds import anchors_of, likely_seeds
from sgalign.geometry.rigid import scaling
from sgalign.scene import Scene
from sgalign.settings import Settings

QUICK, THOROUGH = (16, 3), (200, 10)  # seeds and self-alignments: for any map, and for one that seems to repeat
ANCHORS = 64  # a place that repeats does so nearly everywhere
REPEATING = 8.0  # the log ratio of a self-alignment that is no accident
REGULAR = 0.4  # the share of objects that repeats must reproduce to say anything of the noise
JITTER_MARGIN = 0.77  # half the step between two of the noises that are tried
FITTED = 3.0  # so many objects fit under any self-alignment that the search picks
SHRINKAGE = 2.0  # an object's neighbours count as so many self-alignments of its own
ROOM_OBJECTS, MOST_SHARED = 100, 0.85  # a furnished room has fewer objects, and a smaller share with a common label
FADINGS = np.array([0.97, 0.7, 0.4], np.float32)  # a wrong pose may fit less well than the best self-alignments


@dataclass(frozen=True, eq=False)
class Repeats:
    poses: np.ndarray
    """Each with its inverse; none in an ordinary place."""
    strength: float
    """The log ratio of the best self-alignment."""
    reproduced: np.ndarray
    """Per object, the share of self-alignments that put another in its place."""
    jitter: float
    """Their median shift. A wrong pose may fit as tightly as this, or less so."""
    trust: int
    """Of their account."""

    @property
    def is_regular(self) -> bool:
        return len(self.poses) > 0 and self.reproduced.mean() > REGULAR

    def enlarged(self, factor: float) -> "Repeats":
        return replace(self, poses=scaling(factor) @ self.poses @ scaling(1 / factor), jitter=factor * self.jitter)

    def log_ratios(self, evidence: Evidence) -> np.ndarray:
        """Per pose onto this map: of "another bay of such a place" against "unrelated objects"."""
        looser = min(self.jitter, CORES.max()) * JITTER_MARGIN < CORES
        gains = self.reproduced[evidence.pairs.partners] * (evidence.odds[self.trust, looser] - evidence.inside)
        ratios = np.log(1 + FADINGS[:, None, None, None] * gains) @ evidence.weights - evidence.for_free[looser]
        return ratios.max(axis=(0, 1)).clip(0)


def assumed_repeats(scene: Scene) -> Repeats | None:
    """For a room that holds many labels only once, without a search: the worst case, in which all else repeats."""
    labels = label_codes(scene)[0]
    shared = (np.bincount(labels)[labels] > 1) | (labels == 0)
    if len(labels) > ROOM_OBJECTS or shared.mean() > MOST_SHARED:
        return None
    return Repeats(np.empty((0, 4, 4)), 0.0, shared.astype(np.float32), 1.0, 0)


def repeats_of(scene: Scene) -> Repeats:
    """In the units of `layout_of(scene)`."""

    def make() -> Repeats:
        layout = layout_of(scene)
        pairing = Pairing(layout, layout, surprises(layout, layout, node_affinity(scene, scene, Settings()))[0])
        keypoints = np.arange(len(layout.crowds))
        seeds = likely_seeds(pairing, anchors_of(pairing, ANCHORS), lambda anchors: anchors[:, None] != keypoints)
        quick = _self_align(pairing, seeds, *QUICK)
        return _self_align(pairing, seeds, *THOROUGH) if quick.strength > REPEATING / 3 else quick

    return scene.derived("object repeats", make)


def _self_align(pairing: Pairing, seeds: np.ndarray, seed_count: int, pose_count: int) -> Repeats:
    layout, sites = pairing.own, pairing.own.sites
    poses = grown(pairing, seeds[:seed_count], pose_count)
    poses = np.vstack([np.eye(4)[None], poses, np.linalg.inv(poses)])
    poses = poses[Suppression(sites.centres[layout.samples]).pick(poses, -np.arange(len(poses)), len(poses))[1:]]
    if len(poses) == 0:
        return Repeats(poses, 0.0, np.zeros(len(sites.centres), np.float32), 1.0, 0)

    pairs = pairing.pairs(poses, layout.samples)
    unmoved = sites.keypoints[pairs.partners] == sites.keypoints[pairs.objects]
    pairs.partners[unmoved], pairs.inside[unmoved] = -1, 0
    evidence = Evidence(pairing, pairs)
    ratios = evidence.log_ratios.clip(0).sum(axis=-1) + 1e-3 * evidence.log_ratios.sum(axis=-1)
    ratios[..., NOISES.wild > 0] = -np.inf  # long tails would blur the jitter with the gaps
    share, trust, noise = (np.full(len(poses), index) for index in np.unravel_index(ratios.argmax(), ratios.shape))
    reproduced = _reproduced(evidence, evidence.found_again((share, trust, noise)))
    strengths = evidence.best - np.log(len(layout.crowds))  # the search had so many tries
    jitter = float(NOISES.across[noise[0]])
    return Repeats(poses[strengths > REPEATING], float(strengths.max()), reproduced, jitter, int(trust[0]))


def _reproduced(evidence: Evidence, hits: np.ndarray) -> np.ndarray:
    """An object has few self-alignments of its own, or none on a large map. Its neighbours and the whole map help."""
    layout, tried = evidence.pairing.own, hits + (1 - hits) * evidence.inside
    hits = hits * (1 - FITTED / (hits @ evidence.weights + 1e-6)).clip(0)[:, None]
    owners, crowds = layout.sites.keypoints, layout.keypoints.neighbours[:, :CROWD]
    hit, seen = (np.bincount(owners[layout.samples], each.sum(axis=0), len(crowds)) for each in (hits, tried))
    local = (hit[crowds].sum(axis=1) + hits.sum() / (tried.sum() + 1)) / (seen[crowds].sum(axis=1) + 1)
    return ((hit + SHRINKAGE * local) / (seen + SHRINKAGE))[owners].astype(np.float32)
