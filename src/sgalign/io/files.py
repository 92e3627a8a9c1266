"""Opening users' files: the size limits, and one line of explanation for whatever goes wrong."""

import codecs
import csv
import math
import os
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from pathlib import Path
from typing import IO, Any, BinaryIO

import msgspec
import numpy as np

from sgalign.errors import InputError, MissingExtraError, SgalignError
from sgalign.scene import MAX_POINTS, check_count

MAX_FILE_BYTES = 8 * 10**9  # 160 bytes for each point of the largest cloud
MAX_JSON_BYTES = 2 * 10**9  # JSON is held in memory whole
MAX_PACKING_RATIO = 100  # measured coordinates shrink about threefold in a zip; a bomb shrinks a thousandfold
HARMLESS_BYTES = 10**8  # an archive that unpacks to less is read however well it is packed
READ_BLOCK_BYTES = 2**24

Column = tuple[str, str, tuple[int, ...]]  # a name, a numpy type such as "f4", and the shape of one row's value

# What the standard library, numpy and msgspec raise for content that is not what its format promises.
_DAMAGE = (ValueError, EOFError, OverflowError, RuntimeError, msgspec.DecodeError, zipfile.BadZipFile, zlib.error)
_opened: ContextVar[list[Path]] = ContextVar("opened")


class FileError(InputError):
    """An InputError whose message already names the file."""


@contextmanager
def reading(path: str | Path) -> Iterator[None]:
    """Turn any failure to read `path` into an InputError that names it."""
    try:
        yield
    except FileError:
        raise
    except InputError as error:
        raise FileError(f"{path}: {error}") from error
    except MissingExtraError as error:
        raise MissingExtraError(f"{path}: {error}") from error
    except FileNotFoundError as error:
        raise FileError(f"{path}: no such file or folder; check the path") from error
    except OSError as error:
        raise FileError(f"{path}: cannot be read ({error.strerror or error})") from error
    except UnicodeDecodeError as error:
        raise FileError(f"{path}: is not UTF-8 text; save it as UTF-8 (in a spreadsheet, 'CSV UTF-8')") from error
    except csv.Error as error:
        raise FileError(f"{path}: has a quote that is misplaced or never closed ({error}); correct it") from error
    except msgspec.ValidationError as error:
        raise FileError(f"{path}: does not follow its format ({error}); export it again") from error
    except MemoryError as error:
        raise FileError(f"{path}: does not fit in the memory at hand; thin the map or split it") from error
    except _DAMAGE as error:
        cause = " ".join(str(error).split("; use `")[0].split())[:200] or type(error).__name__
        raise FileError(f"{path}: is damaged or cut off ({cause}); copy or export it again") from error


@contextmanager
def foreign_parser() -> Iterator[None]:
    """Around another library's parser: however it fails, Rust's panics included, the file is at fault."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (SgalignError, OSError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        raise ValueError(str(error)) from error


@contextmanager
def recording_files() -> Iterator[list[Path]]:
    """Collects every file opened inside the block: a scan's mesh brings others in that the user never named."""
    opened: list[Path] = []
    token = _opened.set(opened)
    try:
        yield opened
    finally:
        _opened.reset(token)


def check_file(path: Path, limit_bytes: int | None = MAX_FILE_BYTES) -> None:
    """Refuse what is missing, empty or too large, and pipes and devices, which may never end."""
    size = path.stat().st_size
    _opened.get([]).append(path)
    if not path.is_file():
        raise InputError("is not a regular file; save the data to a file first")
    if size == 0:
        raise InputError("the file is empty; copy or export it again")
    check_count(size, limit_bytes or size, "bytes")


def check_points(count: int) -> None:
    if count <= 0:
        raise InputError("there are no points; copy or export it again")
    check_count(count, MAX_POINTS, "points")


def cut_off(what: str) -> InputError:
    return InputError(f"the file is cut off: {what}; copy or export it again")


def count_lines(file: IO[bytes]) -> int:
    """From here to the end, as fast as the disk gives them."""
    return 1 + sum(block.count(b"\n") for block in iter(lambda: file.read(READ_BLOCK_BYTES), b""))


def json_bytes(path: Path) -> bytes:
    check_file(path, MAX_JSON_BYTES)
    return path.read_bytes().removeprefix(codecs.BOM_UTF8)


def decode_json(content: bytes | msgspec.Raw, schema: Any) -> Any:
    """Decode leniently enough that "7" serves as 7: several of the formats write ids as strings."""
    return msgspec.json.decode(content, type=schema, strict=False)


def read_json(path: str | Path, schema: Any = Any) -> Any:
    with reading(path):
        return decode_json(json_bytes(Path(path)), schema)


class _Versioned(msgspec.Struct):
    version: int | None = None


def decode_versioned(content: bytes, schema: Any, what: str, newest: int) -> Any:
    """JSON of our own. A later release's is refused as such, whatever else has changed in it."""
    if (version := decode_json(content, _Versioned).version or newest) > newest:
        raise InputError(f"is {what} of version {version}, and this release reads {newest}; upgrade sgalign")
    return decode_json(content, schema)


def read_versioned(path: Path, schema: Any, what: str, newest: int) -> Any:
    with reading(path):
        return decode_versioned(json_bytes(path), schema, what, newest)


def read_json_lines(path: Path, schema: Any) -> Iterator[Any]:
    with reading(path), path.open("rb") as lines:
        yield from map(msgspec.json.Decoder(schema).decode, lines)


def read_rows(file: BinaryIO, columns: list[Column], count: int, what: str, byte_order: str | None) -> np.ndarray:
    """The rows that follow the header of a PLY or a PCD. Without a byte order they are text."""
    if byte_order:
        dtype = np.dtype([(name, byte_order + kind, shape) for name, kind, shape in columns])
        rows = np.fromfile(file, dtype, min(count, os.fstat(file.fileno()).st_size // max(dtype.itemsize, 1)))
    else:  # text may hold more digits than its declared type, and "7.0" for an int, so all that fits is read as double
        dtype = np.dtype([(name, kind if kind in ("i8", "u8") else "f8", shape) for name, kind, shape in columns])
        with foreign_parser():
            rows = np.loadtxt(islice(filter(bytes.strip, file), count), dtype, comments=None, ndmin=1)
        for name, kind, _ in columns:
            if kind in ("u2", "u4"):
                rows[name][rows[name] == np.iinfo(kind).max] = np.nan  # as `whole_numbers` reads the binary form
    if len(rows) < count:
        raise cut_off(f"its header lists {count:,} {what} rows, and {len(rows):,} follow")
    return rows


def read_array(file: IO[bytes], size_bytes: int) -> np.ndarray:
    """One .npy stream of `size_bytes`. Its header is believed only as far as that size bears it out."""
    major, _ = np.lib.format.read_magic(file)
    read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    with foreign_parser():
        shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError("holds pickled Python objects, which could run code; save plain arrays of numbers or text")
    check_count(max(shape, default=0), MAX_POINTS, "rows")
    if math.prod(shape) * dtype.itemsize > size_bytes - file.tell():
        raise cut_off(f"its header promises an array of shape {shape}")
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def check_archive(archive: zipfile.ZipFile, size_bytes: int) -> None:
    """Refuse a zip that would unpack to more than it can honestly hold."""
    members = archive.infolist()
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise InputError("is packed in a way that numpy does not write; save it with numpy.savez")
    check_unpacked(sum(member.file_size for member in members), size_bytes)


def check_unpacked(unpacked: int, size_bytes: int) -> None:
    check_count(unpacked, max(MAX_FILE_BYTES, size_bytes), "bytes once unpacked")
    if unpacked > max(HARMLESS_BYTES, MAX_PACKING_RATIO * size_bytes):
        raise InputError(f"unpacks from {size_bytes:,} to {unpacked:,} bytes, as no real map does; check its source")


def archive_arrays(archive: zipfile.ZipFile) -> dict[str, np.ndarray]:
    members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    return {m.filename.removesuffix(".npy"): read_array(archive.open(m), m.file_size) for m in members}


def store_array(archive: zipfile.ZipFile, name: str, array: np.ndarray) -> None:
    """The member carries no date, so the same arrays always give the same bytes."""
    with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
        np.lib.format.write_array(member, np.ascontiguousarray(array), allow_pickle=False)


def read_arrays(path: str | Path) -> dict[str, np.ndarray]:
    """The arrays of an .npz file, by name."""
    with reading(path):
        check_file(Path(path), None)
        with zipfile.ZipFile(path) as archive:
            check_archive(archive, Path(path).stat().st_size)
            return archive_arrays(archive)
