"""Predicates, attributes and labels as numbers."""

from __future__ import annotations

import hashlib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from sgalign.errors import InputError

UNRELATED = "none"
"""3DSSG's predicate for two objects without a relation."""

SPARE_COLUMNS = 64  # two unknown words then seldom share one
LABEL_CODE_WIDTH = 256  # two different codes then have a cosine of 0 +- 0.06


def fold(word: str) -> str:
    """Case and spacing never matter. Stored vocabularies and hashes depend on this, so it must not change."""
    return "".join(unicodedata.normalize("NFKC", word).casefold().replace("_", " ").split())


def _digest(word: str, size: int) -> bytes:
    return hashlib.shake_128(word.encode(errors="replace")).digest(size)


@lru_cache(maxsize=4096)
def label_code(label: str) -> np.ndarray:
    """A fixed vector of signs. It is not learned, so a label that training never saw still matches itself."""
    bits = np.unpackbits(np.frombuffer(_digest(fold(label), LABEL_CODE_WIDTH // 8), np.uint8))
    return 2 * bits.astype(np.int8) - 1


@dataclass(frozen=True)
class Vocabulary:
    """The columns of a table of word counts."""

    words: tuple[str, ...]
    spare: int = 0
    """Further columns, which unknown words share by their hash. With none, unknown words are left out."""

    def __post_init__(self) -> None:
        if not 0 <= self.spare <= SPARE_COLUMNS:
            raise InputError(f"a vocabulary has at most {SPARE_COLUMNS} spare columns, not {self.spare}")

    def __len__(self) -> int:
        return len(self.words) + self.spare

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {fold(word): column for column, word in enumerate(self.words)}

    def counts(self, node_count: int, mentions: Iterable[tuple[int, str, int]]) -> np.ndarray:
        """(nodes, columns) from triples of a node's position, a folded word and how often it applies."""
        table = np.zeros((node_count, len(self)), np.float32)
        for node, word, times in mentions:
            if word in self._columns:
                table[node, self._columns[word]] += times
            elif self.spare:
                table[node, len(self.words) + int.from_bytes(_digest(word, 4)) % self.spare] += times
        return table


@dataclass(frozen=True)
class Vocabularies:
    relations: Vocabulary
    attributes: Vocabulary
