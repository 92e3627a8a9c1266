"""Whether the best pose can be trusted, and if not, why."""

from dataclasses import dataclass

import numpy as np

from sgalign.matching.calibration import shares, sigmoid
from sgalign.matching.candidates import Candidate

# A rival is a twin of the best pose when it leaves hardly more unexplained: more overlap alone is no proof, since a
# row of equal chairs overlaps most when it is shifted to the wrong place.
TWIN_MISFIT_RATIO, TWIN_MISFIT_MARGIN = 1.25, 0.005
LOOSE_CONFIDENCE = 0.05  # a pose that can slide is right only by luck


@dataclass(frozen=True)
class Verdict:
    confidence: float
    reason: str | None


def decide(candidates: list[Candidate], min_confidence: float) -> Verdict:
    """On distinct candidates, best first."""
    if not candidates:
        return Verdict(0.0, "no arrangement of surfaces or objects appears in both scenes")
    best, *rivals = candidates
    log_odds = np.array([candidate.log_odds for candidate in candidates])
    alone, confidence = float(sigmoid(log_odds[0])), float(shares(log_odds)[0])
    twins = [r.log_odds for r in rivals if r.misfit <= TWIN_MISFIT_RATIO * best.misfit + TWIN_MISFIT_MARGIN]
    confidence = min(confidence, alone / (1 + 2 * float(sigmoid(np.array(twins)).sum())))
    if not best.pinned:
        confidence = min(confidence, LOOSE_CONFIDENCE)
    if confidence >= min_confidence:
        return Verdict(confidence, None)
    if not best.pinned:
        return Verdict(
            confidence, "what the scenes share leaves the pose free to slide or turn, like a bare floor and wall"
        )
    if alone >= min_confidence:
        return Verdict(confidence, "several poses fit about equally well: the place is symmetric or repeats itself")
    return Verdict(
        confidence, "no pose fits better than unrelated places do: the scenes overlap too little, or not at all"
    )
