"""Telling one method from another, so that a run's folder never passes for the results of a different one."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from sgalign.benchmark.storing.prepared import content_name, file_hash

Function = Callable[..., Any]
_PLAIN = (str, int, float, PurePath, type(None))


def name_of(function: str | Function) -> str:
    if isinstance(function, str):
        return function
    if isinstance(function, partial):
        return name_of(function.func)
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


def code_hash(function: Function) -> str:
    """Of a function's text, the file that holds it, and the numbers, words and paths that are bound to it."""
    if isinstance(function, partial):
        bound = _plain_values(dict(enumerate(function.args)) | function.keywords)
        return content_name(f"{code_hash(function.func)}{bound}".encode())
    function = inspect.unwrap(function)
    parts = [_plain_values(getattr(getattr(function, "__self__", function), "__dict__", {}))]
    if inspect.isfunction(function):
        defaults = {name: each.default for name, each in inspect.signature(function).parameters.items()}
        parts.append(_plain_values({**defaults, **inspect.getclosurevars(function).nonlocals}))
    definitions: list[Any] = [function] if inspect.isroutine(function) else [type(function), type(function).__call__]
    for code in definitions:
        with suppress(TypeError, OSError):  # compiled code has no text, and a notebook's cell no file
            parts.append(inspect.getsource(code))
            parts.append(content_name(Path(inspect.getfile(code)).read_bytes()))
    return content_name(ascii(parts).encode())


def files_hash(files: list[Path]) -> str:
    return content_name("".join(map(file_hash, files)).encode())


def _plain_values(values: dict[Any, Any]) -> str:
    """Other objects are left out, since they do not print the same when a run is resumed."""
    return ascii({name: value for name, value in values.items() if _is_plain(value)})


def _is_plain(value: object) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, tuple) else isinstance(value, _PLAIN)
