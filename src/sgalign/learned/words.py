"""Predicates, attributes and labels as numbers."""

import hashlib
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from sgalign.errors import InputError
from sgalign.labels import label_key

UNRELATED = "none"
"""3DSSG's predicate for two objects without a relation."""

SPARE_COLUMNS = 64  # two unknown words then seldom share one
LABEL_CODE_WIDTH = 256  # two different codes then have a cosine of 0 +- 0.06


def version_1_key(word: str) -> str:
    """`label_key`, but hyphens count. Weights that were trained on such keys, and hashes of them, keep to it."""
    return "-".join(map(label_key, unicodedata.normalize("NFKC", word).split("-")))


def word_key(hyphens_count: bool) -> Callable[[str], str]:
    return version_1_key if hyphens_count else label_key


def _digest(word: str, size: int) -> bytes:
    return hashlib.shake_128(word.encode(errors="replace")).digest(size)


@lru_cache(maxsize=4096)
def label_code(key: str) -> np.ndarray:
    """A fixed vector of signs. It is not learned, so a label that training never saw still matches itself."""
    bits = np.unpackbits(np.frombuffer(_digest(key, LABEL_CODE_WIDTH // 8), np.uint8))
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
        return {version_1_key(word): column for column, word in enumerate(self.words)}

    def counts(self, node_count: int, mentions: Iterable[tuple[int, str, int]]) -> np.ndarray:
        """(nodes, columns) from triples of a node's position, a word's key and how often it applies."""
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
    hyphens_count: bool = True
    """True of official checkpoints, and of ours whose header does not say."""
