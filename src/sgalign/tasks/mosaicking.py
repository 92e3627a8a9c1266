"""Any number of fragments, in any order and frame, as one map per place."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from sgalign.errors import InputError
from sgalign.methods import DEFAULT, Method
from sgalign.parallel import Executor
from sgalign.result import json_id
from sgalign.scene import Scene
from sgalign.settings import Settings
from sgalign.tasks.joining import Joiner
from sgalign.tasks.links import Link, Linker, Refusal
from sgalign.tasks.merging import MergedObject, merge_objects, merged_scene

VERSION = 1  # of the JSON
WORTH_WORKERS_POINTS = 400_000  # with less, aligning is over before new processes have started
WORTH_WORKERS_SCENES = 300


@dataclass(frozen=True, eq=False)
class Mosaic:
    poses: list[np.ndarray]
    """Per scene, the 4x4 into the frame of its component, which is that of the component's first scene."""
    components: list[list[int]]
    """Scene indices, the largest component first. A scene that fits nowhere stands alone."""
    links: tuple[Link, ...]
    """The pairwise alignments that hold the components together."""
    rejected: tuple[Link, ...]
    """Those that broke a cycle, or did not stand up to a second look."""
    refusals: dict[int, Refusal]
    """For each scene that stands alone, the first of its pairs that gave no pose, with the reason."""
    scenes: tuple[Scene, ...] = field(repr=False)
    settings: Settings = field(repr=False)

    @cached_property
    def objects(self) -> tuple[tuple[MergedObject, ...], ...]:
        """Per component, its objects, each with the sightings that it was merged from."""
        matches: list[dict] = [{} for _ in self.components]
        for link in self.links:
            if link.matches:
                matches[self._component_of[link.src]][link.src, link.ref] = link.matches
        return tuple(
            merge_objects(self.scenes, self._poses_in(number), matches[number], self.settings)
            for number in range(len(self.components))
        )

    def merged(self, component: int = 0) -> Scene:
        """One component as one cloud and one graph, with the ids of `objects[component]`."""
        return merged_scene(self.scenes, self._poses_in(component), self.objects[component])

    def to_json(self, names: Sequence[str] | None = None) -> dict[str, Any]:
        """What `sgalign mosaic` writes to mosaic.json."""
        return {
            "version": VERSION,
            "scenes": list(names or map(str, range(len(self.scenes)))),
            "poses": [T.tolist() for T in self.poses],
            "component_of_scene": [self._component_of[index] for index in range(len(self.scenes))],
            "components": self.components,
            "links": [_link_json(link) for link in self.links],
            "rejected": [_link_json(link) for link in self.rejected],
            "refusals": [{"scene": index, **asdict(refusal)} for index, refusal in self.refusals.items()],
            "objects": [[_object_json(thing) for thing in things] for things in self.objects],
        }

    @cached_property
    def _component_of(self) -> dict[int, int]:
        return {index: number for number, members in enumerate(self.components) for index in members}

    def _poses_in(self, component: int) -> dict[int, np.ndarray]:
        return {index: self.poses[index] for index in self.components[component]}


def mosaic(
    scenes: Iterable[Scene],
    method: str | Method = DEFAULT,
    *,
    settings: Settings | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Callable[[int], None] | None = None,
) -> Mosaic:
    """Find which scenes overlap, and a pose for each in the frame that it shares with them.

    Pairs are aligned on `workers` processes (by default all cores, once there is enough work) or on the Dask
    `cluster` at that address. The result is the same either way. `progress` is told how many pairs have been aligned.
    """
    fragments, settings = checked_scenes(scenes, "scenes"), settings or Settings()
    points = sum(len(scene.points) for scene in fragments)
    if workers is None and points < WORTH_WORKERS_POINTS and len(fragments) < WORTH_WORKERS_SCENES:
        workers = 1
    with Executor(workers, cluster) as executor:
        linker = Linker(fragments, method, settings, executor, progress)
        poses, groups, links, rejected = Joiner(linker).run()
    poses.flags.writeable = False
    components = [list(group) for group in sorted(groups, key=len, reverse=True)]
    first_refusals = {end: refusal for refusal in reversed(linker.refusals) for end in (refusal.src, refusal.ref)}
    refusals = {first: first_refusals[first] for first, *others in groups if not others and first in first_refusals}
    return Mosaic(list(poses), components, tuple(links), tuple(rejected), refusals, fragments, settings)


def checked_scenes(scenes: Iterable[Scene], name: str) -> tuple[Scene, ...]:
    if not isinstance(scenes, Iterable) or not (given := tuple(scenes)):
        raise InputError(f"{name} must be a list of at least one Scene")
    for index, scene in enumerate(given):
        if not isinstance(scene, Scene):
            raise InputError(f"{name}[{index}] is a {type(scene).__name__}, not a Scene; use sgalign.load")
    return given


def _link_json(link: Link) -> dict[str, Any]:
    return {
        "src": link.src,
        "ref": link.ref,
        "confidence": link.confidence,
        "T_ref_from_src": link.T_ref_from_src.tolist(),
    }


def _object_json(thing: MergedObject) -> dict[str, Any]:
    sources = [{"scene": index, "id": json_id(node)} for index, node in thing.sources]
    return {"id": thing.id, "label": thing.label, "centre": thing.centre.tolist(), "sources": sources}
