"""What every reader takes and gives."""

from dataclasses import dataclass, replace
from pathlib import Path

from sgalign.scene import Scene

Triple = tuple[float | None, float | None, float | None]  # as JSON holds it, with null for NaN

METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "us-ft": 1200 / 3937, "in": 0.0254}
IN_DEGREES = "its coordinates are longitude and latitude; project them to metres first, to UTM for one"


@dataclass(frozen=True)
class Choices:
    """The caller's word on what a file leaves open. Of several field names, the first that the file has is used."""

    instance_fields: tuple[str, ...] = ()
    label_fields: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    units: str | None = None


@dataclass(frozen=True)
class Loaded:
    scene: Scene
    format: str
    notes: tuple[str, ...] = ()
    """What the reader had to assume, or found missing."""
    units: str = "m"
    """The units of the file's coordinates. What `read` returns has been brought from these to metres."""
    files: tuple[Path, ...] = ()
    """Everything that was opened, such as the semseg beside a mesh."""


def in_metres(scene: Scene, units: str) -> Scene:
    if units == "m":
        return scene
    lengths = {name: getattr(scene, name) for name in ("points", "centres", "sizes", "viewpoints")}
    return replace(scene, **{name: xyz * METRES_PER_UNIT[units] for name, xyz in lengths.items() if xyz is not None})
