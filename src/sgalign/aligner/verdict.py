"""How likely each examined pose is, whether the best can be trusted, and if not, why."""

from dataclasses import dataclass

import numpy as np

from sgalign.aligner.calibration import shares
from sgalign.aligner.candidates import Candidate

TWIN_MISFIT_RATIO, TWIN_MISFIT_MARGIN = 1.25, 0.005  # about what noise alone does to the misfit of equal poses
TWIN_SLACK = 1.5  # objects or surfels: one that is missing proves nothing
TWIN_SUPPORT = (0.4, 0.9)  # of the best pose's support: what a twin needs when the fit is clean, and when it is noisy
TWIN_LOG_ODDS = 2.0  # a twin must be this convincing on its own to count in full
TWIN_WEIGHT = 1.5  # above 1, so that an even choice between two poses is a refusal
RIVAL_DISCOUNT = 1.5  # any other rival owes some of its fit to what it shares with the best pose
SLIDING_CHANCE = 0.05  # a pose that can slide is right only by luck

NOTHING_FOUND = "no arrangement that could fix a pose appears in both scenes; objects along one line cannot"
SLIDES = (
    "the scenes overlap too little, or not at all: at most they share a floor and a wall, a bare corner or a line of "
    "objects, and those fit in many ways"
)
AMBIGUOUS = "several poses fit about equally well: the place is symmetric, or repeats itself"
UNRELATED = "the scenes overlap too little, or not at all: no pose fits clearly better than unrelated places do"


@dataclass(frozen=True, eq=False)
class Verdict:
    chances: np.ndarray
    """Per candidate. What is left of 1 is the chance that none is right."""
    reason: str | None

    @property
    def confidence(self) -> float:
        return float(self.chances[0]) if len(self.chances) else 0.0


def decide(candidates: list[Candidate], min_confidence: float) -> Verdict:
    """On distinct candidates, best first."""
    if not candidates:
        return Verdict(np.empty(0), NOTHING_FOUND)
    best, *rivals = candidates
    chances = shares(np.array([best.log_odds, *(_log_odds_beside(best, rival) for rival in rivals)]))
    if not best.pinned:
        chances *= SLIDING_CHANCE
    if chances[0] >= min_confidence:
        return Verdict(chances, None)
    if not best.pinned:
        return Verdict(chances, SLIDES)
    if chances[0] > 0.5:
        return Verdict(chances, f"a pose is likely, but not as sure as the min_confidence of {min_confidence:g} asks")
    return Verdict(chances, AMBIGUOUS if chances.sum() > 0.5 else UNRELATED)


def _log_odds_beside(best: Candidate, rival: Candidate) -> float:
    """A twin, which leaves hardly more unexplained than the best pose, is as likely as it whatever their scores.

    More overlap alone is no proof: a row of equal chairs overlaps most when it is shifted to the wrong place. But the
    noisier the best fit, the less its misfit says, and the closer a twin must come in support too.
    """
    least_support = min(TWIN_SUPPORT[0] + 2 * best.misfit, TWIN_SUPPORT[1]) * best.support
    most_misfit = TWIN_MISFIT_RATIO * best.misfit + TWIN_MISFIT_MARGIN + TWIN_SLACK / max(best.support, 1)
    if rival.misfit > most_misfit or rival.support < least_support:
        return rival.log_odds - RIVAL_DISCOUNT
    return max(rival.log_odds, best.log_odds + np.log(TWIN_WEIGHT) - np.logaddexp(0, TWIN_LOG_ODDS - rival.log_odds))
