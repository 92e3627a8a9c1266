"""Shortens scenes' names without losing what tells them apart."""

import re
from collections import Counter
from collections.abc import Sequence

SHORT_NAME_LETTERS = 22  # about half a phone's width
PIECE = re.compile(r"[^\W_]{1,8}|.", re.DOTALL)  # a name is cut between words, or inside one as long as a hash


def without_shared_folders(names: Sequence[str]) -> list[str]:
    paths = [str(name).rstrip("/").split("/") for name in names]
    while all(len(path) > 1 and path[0] == paths[0][0] for path in paths):
        paths = [path[1:] for path in paths]
    return ["/".join(path) for path in paths]


def shortened(names: Sequence[str], max_letters: int = SHORT_NAME_LETTERS) -> list[str]:
    """Of a long name, the pieces at which it parts from another name, and as many around those as fit."""
    starts = Counter(name[:length] for name in names for length in range(len(name) + 1))
    short = []
    for name in names:
        forks = [i for i in range(len(name)) if starts[name[:i]] > starts[name[: i + 1]]] or [len(name) - 1]
        pieces = list(PIECE.finditer(name))
        distances = {p: min(max(p.start() - fork, fork - p.end() + 1, 0) for fork in forks) for p in pieces}
        letters, dropped = 0, set()
        for piece in sorted(pieces, key=distances.__getitem__):
            letters += len(piece[0])
            if letters > max_letters and distances[piece]:
                dropped.add(piece)
        short.append(re.sub(r"[-_./ ]*…[-_./ …]*", "…", "".join("…" if p in dropped else p[0] for p in pieces)))
    return short
