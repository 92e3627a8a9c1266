"""The table of methods by name, and `align`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from numpy.typing import ArrayLike

from sgalign.errors import InputError
from sgalign.result import Alignment
from sgalign.scene import Scene
from sgalign.settings import Settings

Method = Callable[[Scene, Scene], Alignment]


def align(
    src: Scene,
    ref: Scene,
    method: str | Method = "geometric",
    *,
    initial: ArrayLike | None = None,
    up: ArrayLike | None = None,
    settings: Settings | None = None,
    weights: str | Path | None = None,
) -> Alignment:
    """Say which objects of two scenes are the same, and find the pose that takes `src` onto `ref`."""
    from sgalign.matching.geometric import align_geometric

    if method != "geometric":
        raise InputError(f"there is no method {method!r}")
    return align_geometric(src, ref, settings or Settings(), initial=initial, up=up)
