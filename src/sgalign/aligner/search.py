"""Rounds of proposing, measuring and scoring, until one pose is decisive or the budget is spent."""

from collections.abc import Iterable, Iterator

import numpy as np

from sgalign.aligner.candidates import Candidate, Suppression, distinct
from sgalign.aligner.level import ROUGH, Level
from sgalign.aligner.score import shares
from sgalign.aligner.stages import Proposals, Stages
from sgalign.geometry.rigid import angle_deg
from sgalign.scene import Scene
from sgalign.settings import Settings

EXAMINED_PER_ROUND = 3  # the best proposal and two rivals; where the place repeats, twice as many
DECISIVE = 0.97  # most true pairs pass this chance, and hardly any wrong pose does
SETTLED = 0.6  # a closer look is for doubtful poses: the model has met few others there, and underrates them
SETTLED_AMONG_BAYS = 0.93
RIVAL_SHARE = 0.2  # a second pose with this much of the best one's chance makes the choice a toss
PLAIN_SHIFT_DEG, SLIDE = 10.0, 8.0  # a plain shift by fewer units than this is a slide along a wall, and no repeat
PROMISING = 0.02  # the chance that some candidate is right, from which a closer look pays
MAX_HOPS = 4  # per round: from the best pose to a better one of its repeats, and so on
MAX_CANDIDATES, CARRIED = 24, 10  # that are kept, and that go on to the next level


def search(
    stages: Stages, src: Scene, ref: Scene, levels: Iterable[Level], settings: Settings
) -> Iterator[list[Candidate]]:
    """The distinct candidates, best first; and again after each next level, which has the last word on them."""
    found: list[Candidate] = []
    for level in levels:
        if is_decisive(found := _search_level(stages, level, found, settings.effort)):
            break
    yield found
    while found and not _is_settled(found, repeats := stages.repeats(found[0].level)):
        promising = chances(found).sum() > PROMISING or len(repeats) > 0
        if (following := stages.next_level(src, ref, found[0].level, settings, promising)) is None:
            return
        level = following
        carried = level.own_poses(np.array([candidate.T_ref_from_src for candidate in found[:CARRIED]]))
        yield (found := _search_level(stages, level, distinct(examine(stages, level, carried)), settings.effort))


def _search_level(stages: Stages, level: Level, found: list[Candidate], effort: float) -> list[Candidate]:
    suppression, repeats, hopped = Suppression(level.samples), stages.repeats(level), list[Candidate]()
    count = round(EXAMINED_PER_ROUND * (2 if len(repeats) else max(level.effort, 1)))
    for poses, merits in _proposals(stages, level, effort * level.effort, bool(found)):
        chosen = suppression.pick(poses, merits, count)
        found = distinct(found + examine(stages, level, poses[chosen]))
        for _ in range(MAX_HOPS if len(repeats) else 0):
            if not found or found[0] in hopped or found[0].level is not level:
                break
            hopped.append(found[0])
            rivals = repeats @ found[0].T
            chosen = suppression.pick(rivals, np.zeros(len(rivals)), len(rivals))
            found = distinct(found + examine(stages, level, rivals[chosen]))[:MAX_CANDIDATES]
        if is_decisive(found):
            break
    return found


def _is_settled(found: list[Candidate], repeats: np.ndarray) -> bool:
    """Whether no closer look is needed. The oddities that tell one bay from the next may show only there."""
    has_bays = any(angle_deg(S) < PLAIN_SHIFT_DEG and np.linalg.norm(S[:3, 3]) > SLIDE for S in repeats)
    return is_decisive(found, SETTLED_AMONG_BAYS if has_bays else SETTLED) and not is_contested(chances(found))


def is_contested(chances: np.ndarray) -> bool:
    return len(chances) > 1 and chances[1] > RIVAL_SHARE * chances[0]


def is_decisive(found: list[Candidate], least: float = DECISIVE) -> bool:
    return bool(found) and found[0].measured("constraint") > 0 and chances(found)[0] > least


def chances(found: list[Candidate]) -> np.ndarray:
    """What is left of 1 is the chance that none is right."""
    return shares(np.array([candidate.log_odds for candidate in found]))


def examine(stages: Stages, level: Level, rough: np.ndarray) -> list[Candidate]:
    """Refine, measure and score those poses that the hints admit."""
    rough = rough[level.admits(rough, ROUGH)]
    poses = stages.refine(level, level.set_upright(rough), None, False) if len(rough) else rough
    return scored(stages, level, poses[level.admits(poses)])


def scored(stages: Stages, level: Level, poses: np.ndarray) -> list[Candidate]:
    if len(poses) == 0:
        return []
    measurements = {**stages.measure(level, poses), **level.measure_hints(poses)}
    log_odds = stages.pose_model.log_odds(measurements).tolist()
    return [Candidate(level, T, log_odds[index], measurements, index) for index, T in enumerate(poses)]


def _proposals(stages: Stages, level: Level, effort: float, carried: bool) -> Iterator[Proposals]:
    """Carried poses get their turn first, as an empty batch; the caller's guesses lead the search's first batch."""
    if carried:
        yield np.empty((0, 4, 4)), np.empty(0)
    own, guesses = stages.propose(level, effort, None) if effort else iter(()), level.guesses()
    if len(guesses):
        guesses = stages.refine(level, level.set_upright(guesses), None, False)
        best = guesses[Suppression(level.samples).pick(guesses, stages.merits(level, guesses).sum(axis=1), 2)]
        poses, merits = next(own, (np.empty((0, 4, 4)), np.empty(0)))
        yield np.vstack([best, poses]), np.append(np.full(len(best), merits.max(initial=0) + 1), merits)
    yield from own
