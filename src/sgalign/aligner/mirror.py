"""A map from a left-handed frame fits its own floor and walls, and much of its furniture, under a wrong pose."""

import numpy as np

from sgalign.aligner.affinity import Affinity
from sgalign.aligner.candidates import Candidate
from sgalign.aligner.hints import Hints
from sgalign.aligner.search import search
from sgalign.aligner.suitability import pair_up
from sgalign.scene import Scene
from sgalign.settings import Settings

MIRRORED = "one map seems to be a mirror image of the other, as from a left-handed frame; negate one of its axes"
BETTER_LOG_ODDS, BETTER_SUPPORT = 1.0, 1.2  # a flat or symmetric map fits as well mirrored, but no better
QUICK_EFFORT = 0.1  # what is really a mirror image is found at once


def fits_better_mirrored(src: Scene, ref: Scene, affinity: Affinity, best: Candidate, settings: Settings) -> bool:
    pairing = pair_up(src.transformed(np.diag([-1.0, 1.0, 1.0, 1.0])), ref, affinity, settings)
    return not isinstance(pairing, str) and any(
        mirrored.log_odds > best.log_odds + BETTER_LOG_ODDS and mirrored.support > BETTER_SUPPORT * best.support
        for mirrored in search(pairing, Hints(), QUICK_EFFORT)
    )
