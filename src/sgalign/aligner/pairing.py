"""What the aligner needs of a way to compare two scenes: on their points, or on their objects' centres."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sgalign.aligner.affinity import Affinity
from sgalign.aligner.calibration import Measurements
from sgalign.aligner.candidates import Candidate
from sgalign.aligner.hints import Hints
from sgalign.geometry.rigid import inverse, make_pose


class Pairing(ABC):
    """Two prepared scenes. Poses run between the scenes' own frames, in units of `unit_m`."""

    affinity: Affinity
    unit_m: float
    src_frame: np.ndarray
    ref_frame: np.ndarray
    """Each scene's T_own_from_scene."""
    apart: float
    """Poses that differ by less than this are one answer."""
    decisive: float
    """Log odds that most true pairs pass and hardly any wrong pose does. The search ends there."""
    node_model: str
    """The name of the model that reads `node_evidence`."""
    one_to_one: bool
    """Whether a reference node can match one source node only."""

    @cached_property
    @abstractmethod
    def swapped(self) -> "Pairing": ...

    @abstractmethod
    def src_is_larger(self) -> bool: ...

    @abstractmethod
    def landmarks(self) -> np.ndarray:
        """Points of the source on which poses are compared."""

    @abstractmethod
    def rounds(self, hints: Hints, effort: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of rough poses, each pose with a merit, the likeliest batches first."""

    @abstractmethod
    def polish(self, poses: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def examine(self, poses: np.ndarray) -> list[Candidate]: ...

    @abstractmethod
    def finish(self, T: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The most exact pose, and the information of a twist in the reference's axes about the source's origin."""

    @abstractmethod
    def node_evidence(self, T: np.ndarray) -> tuple[np.ndarray, Measurements]:
        """For each source node some reference nodes, (n_src, k), and measurements of those pairs, flattened."""

    def own_pose(self, T_ref_from_src: np.ndarray) -> np.ndarray:
        T = self.ref_frame @ T_ref_from_src @ inverse(self.src_frame)
        return make_pose(T[:3, :3], T[:3, 3] / self.unit_m)

    def scene_pose(self, T: np.ndarray) -> np.ndarray:
        return inverse(self.ref_frame) @ make_pose(T[:3, :3], T[:3, 3] * self.unit_m) @ self.src_frame

    def own_hints(self, hints: Hints) -> Hints:
        initial = None if hints.initial is None else self.own_pose(hints.initial)
        if hints.up is None:
            return Hints(initial)
        return Hints(initial, (self.src_frame[:3, :3] @ hints.up[0], self.ref_frame[:3, :3] @ hints.up[1]))
