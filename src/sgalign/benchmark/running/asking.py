"""Putting pairs to a method. Whatever goes wrong inside it is that pair's failure, and the run goes on."""

import time
from collections.abc import Sequence

from sgalign.benchmark.storing.predictions import Answer
from sgalign.errors import MissingExtraError
from sgalign.learned import MissingVocabularyError
from sgalign.methods.plugins import BatchMethod
from sgalign.parallel import Overtime, time_limit
from sgalign.scene import Scene

MAX_ERROR_LENGTH = 300


def ask(method: BatchMethod, pairs: Sequence[tuple[Scene, Scene]], limit_s: float | None) -> list[Answer]:
    """The pairs share their time evenly. Where they fail together, each is asked for again alone."""
    start = time.perf_counter()
    try:
        with time_limit(limit_s and limit_s * len(pairs)):
            answers = method(pairs) if pairs else []
        seconds = time.perf_counter() - start
        return [Answer.of(found, seconds / len(pairs)) for found in answers]
    except (MissingExtraError, MissingVocabularyError):  # the installation is at fault, not the method
        raise
    except (Exception, SystemExit, Overtime) as error:
        message = f"{type(error).__name__}: {error}"[:MAX_ERROR_LENGTH]
    if len(pairs) > 1:
        return [answer for pair in pairs for answer in ask(method, [pair], limit_s)]
    return [Answer.failed(*pairs[0], message.encode(errors="replace").decode())]
