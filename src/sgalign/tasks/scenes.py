"""What the tasks ask of the scenes that they are given: their size, their resolution and their labels."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sgalign.aligner.resolution import centre_noise_m_for, voxel_m_for
from sgalign.errors import InputError
from sgalign.labels import label_key
from sgalign.scene import Scene
from sgalign.settings import Settings

TYPICAL_OF = 16  # scenes: enough for a median
STEPS_PER_OCTAVE = 2
PROBES = 16  # points that stand for a scene
STRAY_RADII = 4.0  # points further out than this many median radii are not the scene


class Resolution(NamedTuple):
    """The lengths from which all others in a task derive. Each is 0 where no scene has points, or objects."""

    voxel_m: float
    centre_noise_m: float

    @classmethod
    def of(cls, scenes: Sequence[Scene], settings: Settings) -> Resolution:
        """That of the typical scene, so that one in other units, or a scrap, does not set it for all."""

        def sample(among: list[Scene]) -> list[Scene]:
            return among[:: 1 + (len(among) - 1) // TYPICAL_OF] if among else []

        voxels_m = [own_voxel_m(scene, settings) for scene in sample([s for s in scenes if s.has_points])]
        noises_m = [centre_noise_m_for([scene], settings) for scene in sample([s for s in scenes if s.ids])]
        return cls(float(np.median(voxels_m or 0)), float(np.median(noises_m or 0)))

    def rounded(self) -> Resolution:
        """To one of a few values, so that collections of like places can share their fingerprints."""
        return Resolution(*(m and 2 ** (round(STEPS_PER_OCTAVE * math.log2(m)) / STEPS_PER_OCTAVE) for m in self))


def own_voxel_m(scene: Scene, settings: Settings) -> float:
    """Found on a copy, since thousands of scenes cannot all keep what the aligner prepares."""
    return settings.voxel_m or scene.derived("own voxel", lambda: voxel_m_for([replace(scene)], settings))


def checked_scene(scene: Scene, name: str) -> Scene:
    if not isinstance(scene, Scene):
        raise InputError(f"{name} is a {type(scene).__name__}, not a Scene; use sgalign.load")
    return scene


def checked_scenes(scenes: Iterable[Scene], name: str, least: int = 1) -> tuple[Scene, ...]:
    if not isinstance(scenes, Iterable) or len(given := tuple(scenes)) < least:
        raise InputError(f"{name} must be a list of at least one Scene")
    return tuple(checked_scene(scene, f"{name}[{index}]") for index, scene in enumerate(given))


def probes(scene: Scene) -> np.ndarray:
    """A few points, from the middle of the scene to its edge."""

    def pick() -> np.ndarray:
        points = scene.vertices[:: 1 + len(scene.vertices) // PROBES**3]
        distances_m = np.linalg.norm(points - np.median(points, axis=0), axis=1)
        outwards = np.argsort(distances_m)[: np.count_nonzero(distances_m <= STRAY_RADII * np.median(distances_m))]
        return points[outwards[np.linspace(0, len(outwards) - 1, PROBES).astype(int)]]

    return scene.derived("probes", pick)


def label_hashes(scene: Scene) -> np.ndarray:
    """Per node, a number for its label's key, the same in every scene; 0 where it has none."""

    def encode() -> np.ndarray:
        codes = {label: zlib.crc32(label_key(label).encode()) for label in {"", *scene.labels.values()}}
        return np.array([codes[scene.labels.get(node, "")] for node in scene.ids], np.int64)

    return scene.derived("label hashes", encode)
