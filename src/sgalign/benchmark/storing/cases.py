"""What a benchmark is made of. Scenes go by name, and nothing in here is ever shown to a method."""

import msgspec
import numpy as np

Matrix = list[list[float]]

MIN_NODE_POINTS = 50  # the paper's bar: a smaller object is no node


class TrueChanges(msgspec.Struct, frozen=True, omit_defaults=True):
    """What happened between the reference scan (before) and the rescan (after), in the ids of the pair."""

    moved: dict[int, Matrix | None]
    """By the rescan's id: the object's own motion, from the reference's frame to the rescan's, where recorded."""
    nonrigid: tuple[int, ...]
    """The rescan's ids of objects that changed shape."""
    removed: tuple[int, ...]
    """The reference's ids."""
    symmetries: dict[int, int] = {}
    """By the rescan's id: how many turns about the vertical leave a moved object looking the same."""
    up: tuple[float, float, float] | None = None
    """The vertical in the reference's frame, where there are symmetries."""


class Truth(msgspec.Struct, frozen=True, omit_defaults=True):
    """The answer for two scenes that overlap."""

    pose: Matrix
    partners: dict[int, tuple[int, ...]]
    """For each source object that the reference also has, the reference ids that count as right."""
    anchors: tuple[int, ...]
    """The source ids whose ranking is scored. Each has partners."""
    shared_bits: bytes
    """A bit for each source point (each centre, in a map without points): is it a true correspondence?"""
    overlap: float
    """The share of those bits that are set."""
    whole: str | None = None
    """The scan that the reference was cut from."""
    whole_pose: Matrix | None = None
    """From that scan's frame to the reference's."""
    change: TrueChanges | None = None
    tolerance_m: float | None = None
    """The RMSE below which a pose is right, where that is not the paper's."""
    information: Matrix | None = None
    """The pair's 6x6 matrix in 3DMatch's `gt.info`, whose test then decides."""

    @property
    def T_ref_from_src(self) -> np.ndarray:
        return np.array(self.pose)

    def shared(self, src_points: np.ndarray) -> np.ndarray:
        """Those of the source's points that the reference also covers."""
        return src_points[np.unpackbits(np.frombuffer(self.shared_bits, np.uint8), count=len(src_points)).view(bool)]


class PairCase(msgspec.Struct, frozen=True, tag="pair"):
    name: str
    condition: str
    room: str
    """All scans of one room share it. Intervals resample by it, and training splits on it."""
    scan: str
    """The scan that the source was cut from."""
    src: str
    ref: str
    truth: Truth | None
    """None for scenes with nothing in common, where any pose is wrong."""


class MosaicCase(msgspec.Struct, frozen=True, tag="mosaic"):
    """All the sub-scans of one scan."""

    name: str
    condition: str
    room: str
    scan: str
    fragments: tuple[str, ...]
    poses: tuple[Matrix, ...]
    """From each fragment's frame to the scan's."""
    whole: str


Case = PairCase | MosaicCase
