"""Pairs of scans with known changes: 3RScan's recorded ones, and made-up ones in real and generated rooms."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sgalign import Scene
from sgalign.io.datasets.rscan import read_rooms
from sgalign.synthetic import camera_sweep, degrading, make_rescan
from sgalign.synthetic.cutting import Excerpt, sampled, sweeps
from sgalign.tasks.changes.candidates import fixtures

sys.path.append(str(Path(__file__).parent.parent / "benchmarks"))
from tasks_data import cloud_rooms, object_rooms

Rng = np.random.Generator
RECORDED, REVERSED = "recorded", "recorded, backwards"
RIPPLE_M, RIPPLES_PER_M = 0.012, 7.0
NUDGES_M = (0.04, 0.25)
LEAST_MOVE_M = 0.03  # a made-up move that is shorter counts as none


@dataclass(frozen=True, eq=False)
class Example:
    """Both scans use the same ids."""

    family: str
    room: int
    before: Scene
    after: Scene
    moved: frozenset[int]
    gone: frozenset[int]
    """Removed or added."""
    unknown: frozenset[int] = frozenset()
    """They changed shape, or the record is silent on them."""
    labelled: "Example | None" = None
    """The same with its true labels, if it has lost them."""

    def is_move(self, old: int, new: int) -> bool:
        """Outside the record, identical chairs may have changed places: no scan tells them apart."""
        if self.labelled:
            return self.labelled.is_move(old, new)
        if old == new or self.family in (RECORDED, REVERSED):
            return old == new and old in self.moved
        return {old, new} <= self.moved | self.gone and self.before.labels.get(old) == self.after.labels.get(new)

    def is_gone(self, node: int) -> bool:
        """Or moved out of sight."""
        return node in self.gone or (node in self.moved and (node in self.before.index) != (node in self.after.index))

    def relabelled(self, foreign: bool) -> "Example":
        """With labels that the model has not seen, or none."""
        before, after = (
            replace(scene, labels={i: f"{text}?" for i, text in scene.labels.items() if foreign}, attributes={})
            for scene in (self.before, self.after)
        )
        return replace(self, family=self.family + ", no known labels", before=before, after=after, labelled=self)


def centre_examples(data: Path, rng: Rng) -> Iterator[Example]:
    records = {rescan.scan: rescan for room in read_rooms(data / "3rscan") for rescan in room.rescans}
    for room, (reference, *rescans) in enumerate(object_rooms(data)):
        for scan in rescans:
            record, added = records[scan.name], set(scan.scene.ids) - set(reference.scene.ids)
            gone, unknown = frozenset(record.removed), frozenset({*record.nonrigid, *added})
            example = Example(RECORDED, room, reference.scene, scan.scene, scan.moved, gone, unknown)
            made_up = _rearranged(room, scan.scene, rng)
            yield from (example, replace(example, before=scan.scene, after=reference.scene, family=REVERSED), made_up)
            if rng.random() < 0.5:
                yield (example, made_up)[rng.integers(2)].relabelled(foreign=rng.random() < 0.6)


def _rearranged(room: int, scene: Scene, rng: Rng) -> Example:
    """A real room's objects as a good detector would map them twice; in a third of the pairs nothing changes."""
    ids, noise_m = np.array(scene.ids), np.exp(rng.uniform(np.log(0.002), np.log(0.06)))
    share = (rng.random() > 1 / 3) * rng.uniform(0.05, 0.35)
    fate = np.where(fixtures(scene), np.inf, rng.random(len(ids)) / (share + 1e-9))
    moves, removed, added = fate < 0.4, (fate >= 0.4) & (fate < 0.7), (fate >= 0.7) & (fate < 1)
    steps = rng.normal(size=(len(ids), 3)) * np.where(rng.random((len(ids), 1)) < 0.8, [1, 1, 0], [1, 1, 0.4])
    steps *= (np.exp(rng.normal(-0.3, 0.7, len(ids))) * moves / np.linalg.norm(steps, axis=1))[:, None]

    unevenness = np.exp(rng.normal(0, rng.choice([0, 0, 0.6]), (len(ids), 1)))  # as where objects are partly seen

    def mapped(centres: np.ndarray, absent: np.ndarray) -> Scene:
        along = centres[:, :2] @ rng.normal(size=2)
        seen = along <= np.quantile(along, 1 if rng.random() < 0.65 else rng.uniform(0.5, 1))
        seen &= ~absent & (rng.random(len(ids)) > noise_m * rng.uniform(-1, 1))  # a noisy detector also misses things
        seen[0] = True
        part = Excerpt.of(Scene.from_objects(ids[seen], centres[seen], scene.labels))
        bent = degrading.add_drift(part, rng.uniform(0, noise_m), rng).scene.centres
        return part.with_vertices(bent + noise_m * (rng.normal(size=centres.shape) * unevenness)[seen]).scene

    scans = mapped(scene.centres, added), mapped(scene.centres + steps, removed)
    return Example("rearranged", room, *scans, frozenset(ids[moves].tolist()), frozenset(ids[removed | added].tolist()))


def surface_examples(data: Path, rng: Rng, count: int) -> Iterator[Example]:
    """3RScan's own rescans are left for testing."""
    rooms = [scans[0] for scans in cloud_rooms(data)]
    for number in range(count):
        changing = rng.random() > 0.25
        if number % 2:
            moves, added, removed = changing * rng.integers(1, (4, 3, 3))
            rescan = make_rescan(rng, None, rng.uniform(100, 600), moved=moves, added=added, removed=removed)
            gone = frozenset((*rescan.added, *rescan.removed))
            example = Example("generated", number, rescan.before, rescan.after, frozenset(rescan.moved), gone)
        else:
            room = number // 2 % len(rooms)
            example = Example("real", room, rooms[room], rooms[room], frozenset(), frozenset())
        example = _disturbed(example, rng) if changing and rng.random() < (0.4 if number % 2 else 1) else example
        example = replace(example, before=_scanned(example.before, rng), after=_scanned(example.after, rng))
        yield example.relabelled(foreign=False) if rng.random() < 0.25 else example


def _disturbed(example: Example, rng: Rng) -> Example:
    """Some small objects pushed, of which some only a little, and some taken away."""
    scene, whole = example.after, Excerpt.of(example.after)
    pushed = degrading.move_objects(whole, 0.1, rng).scene.points - scene.points
    lengths_m = (
        np.bincount(scene.point_nodes + 1, np.linalg.norm(pushed, axis=1))[1:] / np.bincount(scene.point_nodes + 1)[1:]
    )
    for row in np.flatnonzero((lengths_m > 0) & (rng.random(len(lengths_m)) < 0.5)):
        members = scene.point_nodes == row
        step, lengths_m[row] = pushed[members].mean(axis=0), np.exp(rng.uniform(*np.log(NUDGES_M)))
        pushed[members] = step * lengths_m[row] / np.linalg.norm(step)
    after = degrading.remove_objects(whole.with_vertices(scene.points + pushed), 0.08, rng).scene
    moved = {node for node, length_m in zip(scene.ids, lengths_m, strict=True) if length_m > LEAST_MOVE_M}
    gone = example.gone | (set(scene.ids) - set(after.ids))
    return replace(example, after=after, moved=example.moved | moved, gone=gone)


def _scanned(scene: Scene, rng: Rng) -> Scene:
    """Whole, or as a few sweeps see it; thinned, noisy, holed, bent and with objects missed or cut in two."""
    part, seen, viewpoints = Excerpt.of(scene), np.ones(len(scene.points), bool), None
    if rng.random() < 0.5:
        views = [next(sweeps(scene.points, camera_sweep(scene.points, rng), 0.6)) for _ in range(rng.integers(1, 3))]
        seen = np.any([mask for mask, _ in views], axis=0)
        viewpoints = np.vstack([positions for _, positions in views]) if rng.random() < 0.4 else None
    ripples = np.sin(scene.points @ rng.normal(0, RIPPLES_PER_M, (3, 6)) + rng.uniform(0, 2 * np.pi, 6))
    roughness = max(rng.uniform(-0.5, 1), 0)  # two real scans differ in their holes and in the shape of small things
    seen &= ripples[:, 3:].sum(axis=1) < 3 - 2.2 * roughness
    part = part.with_vertices(scene.points + RIPPLE_M * roughness * ripples[:, :3])
    part = sampled(part, seen, rng, rng.uniform(0.4, 0.8))
    part = degrading.add_noise(degrading.add_drift(part, rng.uniform(0, 0.02), rng), rng.uniform(0, 0.015), rng)
    for flaw in (degrading.miss_objects, degrading.merge_objects):
        part = flaw(part, 0.05 * (rng.random() < 0.2), rng)
    return replace(part.scene, viewpoints=viewpoints)
