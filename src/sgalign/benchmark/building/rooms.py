"""One room's cases under every condition. This is what a worker of `prepare` does."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations, islice, permutations, product
from pathlib import Path

import numpy as np

from sgalign.benchmark import conditions
from sgalign.benchmark.building.built import Built, Spare, make_case, place
from sgalign.benchmark.building.flaws import flawed, predicted_excerpt
from sgalign.benchmark.building.scans import Scan, ScannedRoom
from sgalign.benchmark.building.subscans import barely_overlapping, frame_masks, pushed_into, subscan_masks
from sgalign.benchmark.building.truth import Revisit, Shown, shared_points, truth_about
from sgalign.benchmark.recipe import Recipe
from sgalign.benchmark.storing.cases import MIN_NODE_POINTS, MosaicCase, PairCase
from sgalign.benchmark.storing.prepared import SCENES, WHOLE_SCANS, content_name, store_scene
from sgalign.scene import Scene
from sgalign.synthetic.cutting import Excerpt, far_from, renumbered, sampled
from sgalign.synthetic.degrading import add_noise
from sgalign.synthetic.views import KEPT_SHARE, NOISE_M

OVERLAP = (0.1, 0.9)
LOW_OVERLAP = (0.02, 0.1)
RESAMPLED_SHARE = (0.55, 0.65)  # around the usual share, so that no count of points recurs from pair to pair
GAP_M = 0.25  # between two sub-scans that have nothing in common: more than any pose that counts as right is off by
LEAST_SHARE_OF_SCAN = 0.1  # half of the smallest sub-scan; with less, saying no would be too easy


@dataclass(frozen=True)
class _Cut:
    """A scan and its sub-scans."""

    scan: Scan
    whole: Excerpt
    stored_as: str
    parts: list[Shown]


def build_room(read: Callable[[], ScannedRoom], recipe: Recipe, folder: Path) -> Built:
    """Write a room's scenes under `folder`, and give its cases."""
    return _Builder(read(), recipe, folder).build()


class _Builder:
    def __init__(self, room: ScannedRoom, recipe: Recipe, folder: Path) -> None:
        self.room, self.recipe, self.folder = room, recipe, folder
        self.built = Built(skipped=room.skipped)

    def build(self) -> Built:
        cuts = {scan.name: self._cut(scan, scan.cloud) for scan in self.room.scans if scan.cloud is not None}
        reference = next((scan for scan in self.room.scans if scan.name == self.room.name), None)
        for scan in self.room.scans:
            if scan.name in cuts:
                self._within_scan(cuts[scan.name])
            if scan.rescan is None or not self._wants(*conditions.ACROSS_SCANS):
                continue
            if reference is None or scan.rescan.T_reference_from_rescan is None:
                lacking = "its reference scan is absent" if reference is None else "it has no true transform"
                self.built.skipped[f"{scan.name} (changed scenes)"] = lacking
            else:
                self._across_scans(scan, reference, cuts)
        return self.built

    def _cut(self, scan: Scan, cloud: Scene) -> _Cut:
        if scan.track is None:
            self.built.virtual_sweeps.append(scan.name)
        rng, whole = self.recipe.rng(scan.name, "cut"), Excerpt.of(cloud, MIN_NODE_POINTS)
        stored_as = store_scene(self.folder / WHOLE_SCANS, Scene.from_points(cloud.points))
        masks = subscan_masks(cloud.points, scan.track, self.recipe.strict, rng)
        views = [self._sensed(whole, seen, rng) for seen in masks]
        return _Cut(
            scan, whole, stored_as, [self._show(view, scan, stored_as, rng) for view in views if view.scene.ids]
        )

    def _within_scan(self, cut: _Cut) -> None:
        scan, parts = cut.scan, cut.parts
        candidates = combinations(range(len(parts)), 2)
        paired = [(i, j) for i, j in candidates if OVERLAP[0] <= _overlap(parts[i], parts[j]) <= OVERLAP[1]]
        if not paired:
            self.built.skipped[scan.name] = (
                f"no two of its {len(parts)} sub-scans overlap by 10-90%; is it a room, in metres, with z up?"
            )
        for condition in self.recipe.conditions:
            if condition == conditions.SUBSCANS and self._wants(*conditions.APART):
                self._for_overlap_check(cut, [(parts[i], parts[j]) for i, j in paired])
            elif variants := self._variants(cut, condition):
                self._add(condition, scan, ((variants[i], variants[j]) for i, j in paired))
        if self._wants(conditions.SAME_ROOM):
            self.built.cases += islice(self._apart(cut), len(paired))
        if self._wants(conditions.LOW_OVERLAP):
            self._add(conditions.LOW_OVERLAP, scan, islice(self._barely_overlapping(cut), len(paired)))
        if self._wants(conditions.FRAME):
            self._add(conditions.FRAME, scan, product(self._frames(cut), [self._show_whole(cut)]))
        if self._wants(conditions.OWN_SCAN):
            self._add(conditions.OWN_SCAN, scan, product(parts, [self._show_whole(cut)]))
        if self._wants(conditions.MOSAIC) and paired:
            names = tuple(part.name for part in parts)
            poses = tuple(np.linalg.inv(part.T_view_from_scan).tolist() for part in parts)
            name = content_name("".join(names).encode())
            self.built.cases.append(
                MosaicCase(name, conditions.MOSAIC, self.room.name, scan.name, names, poses, cut.stored_as)
            )

    def _for_overlap_check(self, cut: _Cut, pairs: list[tuple[Shown, Shown]]) -> None:
        """No scene stands in two pairs, or the list alone would tell which pairs overlap."""
        rng, spare_rng = (self.recipe.rng(cut.scan.name, name) for name in (conditions.SUBSCANS, conditions.OTHER_ROOM))
        for pair in pairs:
            src, ref = (self._resampled(cut, part.view.seen, rng) for part in pair)
            truth = truth_about(src, ref)
            case = make_case(conditions.SUBSCANS, self.room.name, cut.scan.name, src.name, ref.name, truth)
            self.built.cases.append(case)
            if self._wants(conditions.OTHER_ROOM):
                src, ref = (self._resampled(cut, part.view.seen, spare_rng) for part in pair)
                self.built.spares[case.name] = Spare(src.name, ref.name, len(ref.view.rows))

    def _apart(self, cut: _Cut) -> Iterator[PairCase]:
        """Few sub-scans miss each other by themselves, so one side is pushed away from the other.

        Those that keep the most of their size come first. Which side is the source, is drawn.
        """
        points, rng = cut.whole.scene.points, self.recipe.rng(cut.scan.name, conditions.SAME_ROOM)
        clear = {part.name: far_from(points, part.view.seen, GAP_M) for part in cut.parts}
        rests = [
            (kept.view.seen, pushed_into(points, other.view.seen, clear[kept.name]), other.view.seen)
            for kept, other in permutations(cut.parts, 2)
        ]
        for masks in sorted(rests, key=lambda masks: (-masks[1].sum() / masks[2].sum(), -masks[1][masks[2]].mean())):
            if masks[1].mean() >= LEAST_SHARE_OF_SCAN:
                src, ref = (self._resampled(cut, masks[side], rng).name for side in rng.permutation(2))
                yield make_case(conditions.SAME_ROOM, self.room.name, cut.scan.name, src, ref, None)

    def _barely_overlapping(self, cut: _Cut) -> Iterator[tuple[Shown, Shown]]:
        rng = self.recipe.rng(cut.scan.name, conditions.LOW_OVERLAP)
        for src, other in combinations(cut.parts, 2):
            if (other.view.seen & ~src.view.seen).mean() >= LEAST_SHARE_OF_SCAN:
                overlap = rng.uniform(*LOW_OVERLAP)
                seen = barely_overlapping(cut.whole.scene.points, src.view.seen, other.view.seen, overlap)
                if LOW_OVERLAP[0] <= seen[src.view.rows].mean() < LOW_OVERLAP[1]:
                    yield src, self._show_part(cut, seen, rng)

    def _frames(self, cut: _Cut) -> list[Shown]:
        rng = self.recipe.rng(cut.scan.name, conditions.FRAME)
        masks = frame_masks(cut.whole.scene.points, cut.scan.track, self.recipe.strict, rng)
        return [self._show_part(cut, seen, rng) for seen in masks]

    def _resampled(self, cut: _Cut, seen: np.ndarray, rng: np.random.Generator) -> Shown:
        return self._show_part(cut, seen, rng, rng.uniform(*RESAMPLED_SHARE))

    def _variants(self, cut: _Cut, condition: str) -> list[Shown]:
        """The sub-scans as a condition has them; none for a condition that pairs other things."""
        scan, rng = cut.scan, self.recipe.rng(cut.scan.name, condition)
        views = []
        if condition == conditions.SUBSCANS:
            return cut.parts
        if condition in conditions.SENSOR_NOISES_M:
            noise_m = conditions.SENSOR_NOISES_M[condition]
            views = [self._sensed(cut.whole, part.view.seen, rng, noise_m=noise_m) for part in cut.parts]
        if condition in conditions.NOISES or condition in conditions.MISLABELLED_SHARES:
            views = [flawed(part.view, condition, rng) for part in cut.parts]
        if condition == conditions.PREDICTED and scan.predicted is not None:
            with self.room.skipping(f"{scan.name} ({condition})"):
                whole = predicted_excerpt(scan.predicted, cut.whole, scan.T_room_from_scan)
                views = [self._sensed(whole, part.view.seen, rng) for part in cut.parts]
        return [self._show(view, scan, cut.stored_as, rng) for view in views]

    def _across_scans(self, scan: Scan, reference: Scan, cuts: dict[str, _Cut]) -> None:
        revisit = Revisit.of(scan, reference, self.room.ambiguity)
        if self._wants(conditions.OBJECTS) and scan.objects is not None and reference.objects is not None:
            rng = self.recipe.rng(scan.name, conditions.OBJECTS)
            src = self._show(Excerpt.of(scan.objects), scan, None, rng)
            ref = self._show(Excerpt.of(reference.objects), reference, None, rng)
            self._add(conditions.OBJECTS, scan, [(src, ref)], revisit)
        if scan.name not in cuts or reference.name not in cuts:
            return
        after, before = cuts[scan.name], cuts[reference.name]
        if self._wants(conditions.RESCAN_PART_TO_PART):
            pairs = product(after.parts, before.parts)
            chosen = [pair for pair in pairs if OVERLAP[0] <= _overlap(*pair, revisit) <= OVERLAP[1]]
            self._add(conditions.RESCAN_PART_TO_PART, scan, chosen, revisit)
        if self._wants(conditions.RESCAN_PART_TO_WHOLE, conditions.RESCAN):
            whole = self._show_whole(before)
            chosen = [(part, whole) for part in after.parts if _overlap(part, whole, revisit) >= OVERLAP[0]]
            self._add(conditions.RESCAN_PART_TO_WHOLE, scan, chosen, revisit)
            self._add(conditions.RESCAN, scan, [(self._show_whole(after), whole)], revisit)

    def _add(
        self, condition: str, scan: Scan, pairs: Iterable[tuple[Shown, Shown]], revisit: Revisit | None = None
    ) -> None:
        for src, ref in pairs if self._wants(condition) else ():
            if (truth := truth_about(src, ref, revisit)) is not None:
                self.built.cases.append(make_case(condition, self.room.name, scan.name, src.name, ref.name, truth))

    def _show_whole(self, cut: _Cut) -> Shown:
        return self._show_part(cut, cut.whole.seen, self.recipe.rng(cut.scan.name, "whole"))

    def _show_part(self, cut: _Cut, seen: np.ndarray, rng: np.random.Generator, share: float = KEPT_SHARE) -> Shown:
        return self._show(self._sensed(cut.whole, seen, rng, share), cut.scan, cut.stored_as, rng)

    def _show(self, view: Excerpt, scan: Scan, whole: str | None, rng: np.random.Generator) -> Shown:
        scene, former = renumbered(view.scene, rng)
        identities = {node: view.identities[old] for node, old in zip(scene.ids, former, strict=True)}
        T_view_from_scan = place(scene, rng) if self.recipe.strict else scan.T_room_from_scan
        name = store_scene(self.folder / SCENES, scene.transformed(T_view_from_scan))
        return Shown(name, replace(view, scene=scene, identities=identities), T_view_from_scan, whole)

    def _sensed(
        self,
        whole: Excerpt,
        seen: np.ndarray,
        rng: np.random.Generator,
        kept_share: float = KEPT_SHARE,
        noise_m: float | None = None,
    ) -> Excerpt:
        """The paper's protocol takes every point, and adds no noise unless a condition asks for it."""
        part = sampled(whole, seen, rng, kept_share if self.recipe.strict else 1.0)
        return add_noise(part, noise_m or NOISE_M, rng) if noise_m or self.recipe.strict else part

    def _wants(self, *names: str) -> bool:
        return any(name in self.recipe.conditions for name in names)


def _overlap(src: Shown, ref: Shown, revisit: Revisit | None = None) -> float:
    return float(shared_points(src.view, ref.view, revisit).mean())
