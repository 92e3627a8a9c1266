"""A folder of generated files that can be made again without harm to anything that a user put or changed there."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sgalign.errors import InputError
from sgalign.io.atomic import write_file

LEDGER = ".sgalign-generated"
"""The SHA-256 of every file that was ever generated into the folder, one a line."""


@contextmanager
def regenerating(out: Path) -> Iterator[Path]:
    """A scratch folder whose files are copied to `out` at the end: all of them, or none if one is in the way."""
    ledger = (out / LEDGER).read_bytes() if (out / LEDGER).exists() else b""
    write_file(out / LEDGER, ledger)  # a folder that cannot be written is named before the work
    with TemporaryDirectory(prefix="sgalign-") as scratch:
        yield Path(scratch)
        files = {
            out / path.relative_to(scratch): path.read_bytes() for path in Path(scratch).rglob("*") if path.is_file()
        }
    known = set(ledger.split())
    fresh = set(map(_digest, files.values())) - known
    for target in sorted(files):
        is_ours = target.is_file() and _digest(target.read_bytes()) in known | fresh
        if target.is_symlink() or (target.exists() and not is_ours):
            raise InputError(f"{target}: is yours, and would be overwritten; move it, or choose another --out")
    write_file(out / LEDGER, ledger + b"".join(b"\n" + digest for digest in sorted(fresh)))
    for target, content in files.items():
        write_file(target, content)


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
