"""Rounds of proposing, measuring and scoring, until one pose is decisive or the budget is spent."""

from collections.abc import Iterable, Iterator

import numpy as np

from sgalign.aligner.candidates import Candidate, Ranking, Suppression
from sgalign.aligner.level import ROUGH, Level
from sgalign.aligner.stages import Proposals, Stages
from sgalign.scene import Scene
from sgalign.settings import Settings

EXAMINED = 3  # of the first proposals; twice as many of any later ones, and where the place repeats
DECISIVE = 0.97  # most true pairs pass this chance, and hardly any wrong pose does
# From these chances a pose needs no closer look. That tells bays apart, but of a noisy scan it shows only the noise.
SETTLED, SETTLED_AMONG_REPEATS = 0.6, 0.9
PROMISING = 0.02  # the chance that some candidate is right, from which a closer look pays
MAX_HOPS = 4  # per round: from the best pose to a better one of its repeats, and so on
CARRIED = 10  # candidates that go on to the next level


def search(stages: Stages, src: Scene, ref: Scene, levels: Iterable[Level], settings: Settings) -> Iterator[Ranking]:
    """The candidates of the prepared levels; and again after each next level, which has the last word on them."""
    found = Ranking([], stages)
    for level in levels:
        if (found := _search_level(stages, level, found, settings.effort)).is_sure(DECISIVE):
            break
    yield found
    while found:
        repeating = len(stages.repeats(found.best.level)) > 0
        if found.is_sure(SETTLED_AMONG_REPEATS if repeating else SETTLED):
            return
        promising = repeating or found.chances.sum() > PROMISING
        if (following := stages.next_level(src, ref, found.best.level, settings, promising)) is None:
            return
        level, poses = following, np.array([candidate.T_ref_from_src for candidate in found.candidates[:CARRIED]])
        carried = Ranking([], stages).joined_by(examine(stages, level, level.own_poses(poses)))
        yield (found := _search_level(stages, level, carried, settings.effort))


def _search_level(stages: Stages, level: Level, found: Ranking, effort: float) -> Ranking:
    suppression, repeats, hopped = Suppression(level.samples), stages.repeats(level), list[Candidate]()
    for poses, merits in _proposals(stages, level, effort * level.effort, bool(found)):
        chosen = suppression.pick(poses, merits, EXAMINED * (2 if found or len(repeats) else 1))
        found = found.joined_by(examine(stages, level, poses[chosen]))
        for _ in range(MAX_HOPS if len(repeats) else 0):
            if not found or found.best in hopped or found.best.level is not level:
                break
            hopped.append(found.best)
            rivals = repeats @ found.best.T
            chosen = suppression.pick(rivals, np.zeros(len(rivals)), len(rivals))
            found = found.joined_by(examine(stages, level, rivals[chosen]))
        if found.is_sure(DECISIVE):
            break
    return found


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
