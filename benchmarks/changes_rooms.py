"""Change detection against 3RScan.json, on real clouds; and on generated rescans (synthetic).

python benchmarks/changes_rooms.py [--generated 5]

calibration/changes.py measures the real rescans as object maps, in rooms left out of its fit.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import click
import numpy as np
from tasks_data import data_option

from sgalign import changes, load
from sgalign.cli.common import print_table
from sgalign.geometry.rigid import inverse, rmse_m
from sgalign.io.datasets.rscan import read_rooms
from sgalign.synthetic import disguise, make_rescan, partial_view

NOISE_M = 0.01
HALF = 0.5


class Scores:
    def __init__(self) -> None:
        self._counts: defaultdict[str, Counter] = defaultdict(Counter)

    def add(self, name: str, said: Iterable, true: Iterable) -> None:
        said, true = set(said), set(true)
        self._counts[name].update(hits=len(said & true), said=len(said), true=len(true))

    def show(self, title: str) -> None:
        rows = []
        for name, count in self._counts.items():
            hits, said, true = count["hits"], count["said"], count["true"]
            shares = (hits / max(said, 1), hits / max(true, 1), 2 * hits / max(said + true, 1))
            rows.append((name, true, *(f"{share:.2f}" for share in shares)))
        print_table(("change", "true", "precision", "recall", "F1"), rows, title)


def real_clouds(root: Path) -> None:
    for room in read_rooms(root):
        for rescan in (rescan for rescan in room.rescans if (root / rescan.scan).exists()):
            before, after = load(root / room.reference), load(root / rescan.scan)
            found = changes(before, after)
            true = {move.reference_id: move.T_rescan_from_reference for move in rescan.moved}
            print(f"{rescan.scan[:8]}: recorded as moved {sorted(true)}, removed {list(rescan.removed)}")
            for move in found.moved:
                points = before.points[before.instance_ids == move.before_id]
                recorded = true.get(move.before_id, inverse(rescan.T_reference_from_rescan))
                error_m = rmse_m(move.T_after_from_before, recorded, points)
                what = f"{move.before_id} -> {move.after_id} ({before.labels[move.before_id]})"
                print(f"  moved {what} by {move.distance_m:.2f} m, {error_m:.2f} m from the recorded motion")
            print(f"  removed {found.removed}, added {found.added}, unseen {found.unseen}")


def generated(count: int, whole: bool) -> None:
    """In half a room, a change counts as true whether or not the camera saw it."""
    rng, scores = np.random.default_rng(0), Scores()
    for _ in range(count):
        rescan = make_rescan(rng, added=2, removed=2)
        view = disguise(rescan.after, rng, NOISE_M) if whole else partial_view(rescan.after, rng, HALF)
        found = changes(rescan.before, view.scene)
        moves = [(move.before_id, view.true_ids[move.after_id]) for move in found.moved]
        scores.add("moved", moves, [(node, node) for node in rescan.moved])
        scores.add("moved, equal objects not told apart", [new for _, new in moves], rescan.moved)
        scores.add("removed", found.removed, rescan.removed)
        scores.add("added", map(view.true_ids.get, found.added), rescan.added)
    scores.show(f"{count} synthetic rescans of {'the whole' if whole else 'half the'} room")


@click.command()
@data_option
@click.option("--generated", "count", default=30)
def main(data: Path | None, count: int) -> None:
    if data is not None:
        real_clouds(data / "3rscan")
    for whole in (True, False):
        generated(count, whole)


if __name__ == "__main__":
    main()
