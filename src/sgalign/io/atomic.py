"""Outputs appear whole or not at all, and never in place of an input."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from sgalign.errors import InputError


@contextmanager
def writing(path: str | Path) -> Iterator[BinaryIO]:
    """A binary file that takes the name `path` only once it is complete."""
    target = Path(os.path.realpath(path))  # a link stays a link
    partial = target.parent / f".{secrets.token_hex(8)}.partial"
    try:
        if Path(path).exists() and not target.is_file():
            raise InputError(f"{path}: is a folder, a device or a pipe; give a file's name")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror or error})") from error


def write_file(path: str | Path, content: bytes | str) -> None:
    with writing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def protect_inputs(outputs: Iterable[str | Path | None], inputs: Iterable[str | Path]) -> None:
    """Refuse, before any work, an output that is an input or an existing file inside an input folder."""
    sources = [Path(path) for path in inputs if Path(path).exists()]
    for output in (Path(path) for path in outputs if path is not None and Path(path).exists()):
        holders = [output, *output.resolve().parents]
        if any(holder.samefile(source) for source in sources for holder in holders):
            raise InputError(f"{output}: writing here would overwrite an input; choose another name")
