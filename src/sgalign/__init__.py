"""Align 3D scene graphs: which objects are the same, and how the two maps fit together."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sgalign.errors import InputError, SgalignError
    from sgalign.io import load, save
    from sgalign.methods import align
    from sgalign.result import Alignment, Hypothesis, Match
    from sgalign.scene import Scene
    from sgalign.settings import Prior, Settings
    from sgalign.tasks.changes import Changes, changes
    from sgalign.tasks.locate import Atlas, locate
    from sgalign.tasks.mosaic import Mosaic, mosaic

__all__ = [
    "Alignment",
    "Atlas",
    "Changes",
    "Hypothesis",
    "InputError",
    "Match",
    "Mosaic",
    "Prior",
    "Scene",
    "Settings",
    "SgalignError",
    "align",
    "changes",
    "load",
    "locate",
    "mosaic",
    "save",
]

# Names load on first use, so that `sgalign --help` pays for neither numpy nor numba.
_NAMES_BY_MODULE = {
    "errors": ("InputError", "SgalignError"),
    "io": ("load", "save"),
    "methods": ("align",),
    "result": ("Alignment", "Hypothesis", "Match"),
    "scene": ("Scene",),
    "settings": ("Prior", "Settings"),
    "tasks": ("Atlas", "Changes", "Mosaic", "changes", "locate", "mosaic"),
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"sgalign.{module}"), name)
    raise AttributeError(f"module 'sgalign' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
