"""The one exception family. Each message is a single line: the cause, then the fix."""

from importlib import import_module
from types import ModuleType


class SgalignError(Exception):
    """Anything that sgalign refuses to do."""


class InputError(SgalignError, ValueError):
    """A file, array or setting that cannot be used."""


class MissingExtraError(SgalignError, ImportError):
    """A feature whose optional dependency is not installed."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{module} cannot be imported ({error}); in a clone of sgalign, run: pip install '.[{extra}]'"
        ) from error
