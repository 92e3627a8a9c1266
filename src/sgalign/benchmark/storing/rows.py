"""The outcome of one case, and the description of a figure that is pooled from such outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec

from sgalign.benchmark.metrics.nodes import HITS_AT

Tally = tuple[float, float]
"""A total and a count. A figure over many rows is the sum of their totals over the sum of their counts."""
Status = Literal["answered", "refused", "crashed", "missing"]


class Anchor(msgspec.Struct, frozen=True, array_like=True):
    """How one source object was ranked."""

    src_id: int
    label: str
    points: int
    rank: int | None
    """Of its best right partner, counted from 1."""
    chosen_id: int | None
    """The reference's object that came first."""
    chosen_label: str


class Row(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    """The case. Two runs on one benchmark are paired by name and condition."""
    condition: str
    room: str
    scan: str
    overlap: float | None
    status: Status
    reason: str | None
    """The method's reason for refusing, or the error that it raised."""
    tallies: dict[str, Tally]
    anchors: tuple[Anchor, ...] = ()
    trained_on: bool = False
    """Whether the weights were trained, or chosen, on this room."""

    def value(self, key: str) -> float | None:
        """This case's own figure for a Metric's key, such as "mrr" or "rmse_m"; None where it has none."""
        total, count = self.tallies.get(key, (0, 0))
        return total / count if count else None


@dataclass(frozen=True)
class Metric:
    key: str
    """Its name in the tallies and in summary.json, where a dot means nesting."""
    title: str
    digits: int = 3
    higher_is_better: bool = True
    needs: str | None = None
    """The figure does not apply to a method unless one of its rows has this tally."""
    median_of: str | None = None
    """In place of pooling, the median of this tally. A row whose count is 0 ranks as infinitely bad."""
    room_mean_of: str | None = None
    """In place of pooling over all rows, the mean over the rooms of this tally, pooled in each."""


def ranking_tallies(anchors: Sequence[Anchor]) -> dict[str, Tally]:
    ranks = [anchor.rank for anchor in anchors if anchor.rank is not None]
    hits: dict[str, Tally] = {f"hits.{k}": (sum(rank <= k for rank in ranks), len(anchors)) for k in HITS_AT}
    return {"mrr": (sum(1 / rank for rank in ranks), len(anchors)), **hits}


def detection_tallies(name: str, hits: int, false_alarms: int, misses: int) -> dict[str, Tally]:
    """What pools into `name`.precision, `name`.recall and `name`.f1."""
    return {
        f"{name}.precision": (hits, hits + false_alarms),
        f"{name}.recall": (hits, hits + misses),
        f"{name}.f1": (2 * hits, 2 * hits + false_alarms + misses),
    }


def detection_metrics(name: str, title: str = "", needs: str | None = None) -> tuple[Metric, ...]:
    words = {"precision": "precision", "recall": "recall", "f1": "F1"}
    return tuple(
        Metric(f"{name}.{key}", f"{title} {word}" if title else word.capitalize(), needs=needs)
        for key, word in words.items()
    )
