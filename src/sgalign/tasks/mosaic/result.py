"""`mosaic`, and what it returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sgalign.errors import InputError
from sgalign.io.atomic import write_file
from sgalign.methods import DEFAULT, Method
from sgalign.parallel import Executor
from sgalign.result import json_id
from sgalign.scene import Scene
from sgalign.settings import Settings
from sgalign.tasks.mosaic.graph_files import g2o_text, tum_text
from sgalign.tasks.mosaic.joining import Joined, Joiner
from sgalign.tasks.mosaic.links import Link, Linker, Refusal, Setup
from sgalign.tasks.mosaic.merging import MergedObject, merge_objects, merged_scene
from sgalign.tasks.odometry import Waypoint, path_through
from sgalign.tasks.scenes import checked_scene, checked_scenes

VERSION = 1  # of the JSON
WORTH_WORKERS_POINTS = 400_000  # with less, aligning is over before new processes have started
WORTH_WORKERS_SCENES = 300


@dataclass(frozen=True, eq=False, repr=False)
class Mosaic:
    poses: list[np.ndarray]
    """Per scene, the 4x4 into the frame of its component, which is that of the component's first scene."""
    components: list[list[int]]
    """Scene indices, the largest component first. A scene that fits nowhere stands alone."""
    links: tuple[Link, ...]
    """The pairwise alignments that hold the components together."""
    rejected: tuple[Link, ...]
    """Those that `align` accepted, but that broke a loop or could not be verified."""
    refusals: dict[int, Refusal]
    """For each scene that stands alone, the pair that came closest to joining it, and why it did not."""
    scenes: tuple[Scene, ...]
    _setup: Setup
    _joined: Joined

    def __repr__(self) -> str:
        return f"Mosaic({len(self.scenes)} scenes, {len(self.components)} components, {len(self.links)} links)"

    def extended(self, scene: Scene, pose: ArrayLike | None = None, up: ArrayLike | None = None) -> Mosaic:
        """This mosaic with one more scene. No pair is aligned again.

        If the mosaic has odometry, give the scene's `pose` in that frame. Its `up` is by default the last scene's.
        """
        scenes, setup = (*self.scenes, checked_scene(scene, "scene")), self._setup
        if (pose is None) == bool(setup.path) or (up is not None and setup.up is None):
            raise InputError("give a pose if, and only if, the mosaic was made with odometry; and up only if with up")
        if pose is not None:
            setup = replace(setup, path=[*setup.path, Waypoint.of(scene, pose, setup.path[-1])])
        if setup.up is not None:
            setup = replace(setup, up=np.vstack([setup.up, _directions(setup.up[-1] if up is None else up, 1)]))
        with Executor(1) as executor:
            return _built(Linker(scenes, setup, executor), self._joined)

    @cached_property
    def objects(self) -> tuple[tuple[MergedObject, ...], ...]:
        """Per component, its objects, each with the sightings that it was merged from."""
        matches: list[dict] = [{} for _ in self.components]
        for link in self.links:
            if link.matches:
                matches[self._component_of[link.src]][link.src, link.ref] = link.matches
        return tuple(
            merge_objects(self.scenes, self._poses_in(number), matches[number], self._setup.settings)
            for number in range(len(self.components))
        )

    def merged(self, component: int = 0) -> Scene:
        """One component as one cloud and one graph, with the ids of `objects[component]`."""
        return merged_scene(self.scenes, self._poses_in(component), self.objects[component])

    def save_graph(self, path: str | Path) -> None:
        """Write the pose graph as F.g2o, or the poses alone as F.tum. A scene's index is its key or its time."""
        if (suffix := Path(path).suffix.lower()) not in (".g2o", ".tum"):
            raise InputError(f"{path}: a pose graph is written as .g2o, and its poses as .tum; end the name with one")
        write_file(path, g2o_text(self.poses, self.links) if suffix == ".g2o" else tum_text(self.poses))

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
    up: ArrayLike | None = None,
    odometry: ArrayLike | None = None,
    settings: Settings | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Callable[[int], None] | None = None,
) -> Mosaic:
    """Find which scenes overlap, and a pose for each in the frame that it shares with them.

    `up` is the vertical: one direction for all scenes, or one for each. `odometry` is a 4x4 per scene, in the order in
    which they were made, that takes it into one drifting frame. It guides the aligner, and joins nothing by itself.

    Pairs are aligned on `workers` processes (by default all cores, once there is enough work) or on the Dask
    `cluster` at that address. The result is the same either way. `progress` is told how many pairs have been aligned.
    """
    fragments = checked_scenes(scenes, "scenes")
    path = [] if odometry is None else path_through(fragments, odometry)
    setup = Setup(method, settings or Settings(), None if up is None else _directions(up, len(fragments)), path)
    points = sum(len(scene.points) for scene in fragments)
    if workers is None and points < WORTH_WORKERS_POINTS and len(fragments) < WORTH_WORKERS_SCENES:
        workers = 1
    with Executor(workers, cluster) as executor:
        return _built(Linker(fragments, setup, executor, progress), Joined())


def _built(linker: Linker, earlier: Joined) -> Mosaic:
    joined = Joiner(linker, earlier).run()
    components = [list(group) for group in sorted(joined.groups, key=len, reverse=True)]
    kept = {link.pair for link in joined.kept}
    rejected = tuple(link for link in joined.links if not link.weak and link.pair not in kept)
    closest_last = sorted(filter(None, reversed(joined.tried.values())), key=lambda refusal: refusal.confidence)
    closest = {end: refusal for refusal in closest_last for end in (refusal.src, refusal.ref)}
    refusals = {first: closest[first] for first, *others in joined.groups if not others and first in closest}
    scenes = tuple(linker.scenes)
    return Mosaic(list(joined.poses), components, tuple(joined.kept), rejected, refusals, scenes, linker.setup, joined)


def _directions(up: ArrayLike, count: int) -> np.ndarray:
    rule = "up must be one direction (x, y, z) for all scenes, or one for each"
    try:
        axes = np.broadcast_to(np.array(up, float, ndmin=1), (count, 3))
    except (TypeError, ValueError) as error:
        raise InputError(rule) from error
    lengths = np.linalg.norm(axes, axis=1, keepdims=True)
    if np.shape(up)[-1:] != (3,) or not (np.isfinite(lengths) & (lengths > 0)).all():
        raise InputError(rule)
    return axes / lengths


def _link_json(link: Link) -> dict[str, Any]:
    return {
        "src": link.src,
        "ref": link.ref,
        "confidence": link.confidence,
        "T_ref_from_src": link.T_ref_from_src.tolist(),
        "information": None if link.information is None else link.information.tolist(),
    }


def _object_json(thing: MergedObject) -> dict[str, Any]:
    sources = [{"scene": index, "id": json_id(node)} for index, node in thing.sources]
    return {"id": thing.id, "label": thing.label, "centre": thing.centre.tolist(), "sources": sources}
