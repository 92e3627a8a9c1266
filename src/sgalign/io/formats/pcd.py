"""The Point Cloud Library's PCD: ASCII, binary, or compressed with LZF."""

import struct
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from sgalign.errors import InputError, require
from sgalign.io.fields import cloud, with_viewpoints
from sgalign.io.files import Column, check_points, check_unpacked, cut_off, foreign_parser, read_rows
from sgalign.io.loaded import Choices, Loaded

MAX_HEADER_BYTES = 2**16
COUNTS = range(4097)  # of values in a field: padding may have none, and PCL's widest descriptors about 2,000
TYPES = {"f4", "f8", *(f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8))}


def read_pcd(path: Path, choices: Choices) -> Loaded:
    with path.open("rb") as file:
        header = _read_header(file)
        count, columns = int(header["POINTS"][0]), _columns(header)
        check_points(count)
        if (encoding := header["DATA"][0].lower()) == "binary_compressed":
            rows = _read_packed_rows(file, columns, count, path.stat().st_size)
        elif encoding in ("ascii", "binary"):
            rows = read_rows(file, columns, count, "point", "<" if encoding == "binary" else None)
        else:
            raise InputError(f"{encoding[:40]!r} is no encoding of PCD; export it as ascii or binary")
    loaded = cloud({name: rows[str(position)] for position, name in enumerate(header["FIELDS"])}, choices, "PCD")
    # Writers fill in the identity when they know no better, as for a fused map. It is believed only of a range image.
    pose = np.array(header.get("VIEWPOINT", []), float)
    is_known = np.delete(pose, np.s_[3:4]).any() or header.get("HEIGHT", ["1"]) != ["1"]
    return replace(loaded, scene=with_viewpoints(loaded.scene, pose[:3])) if is_known else loaded


def _read_header(file: BinaryIO) -> dict[str, list[str]]:
    header: dict[str, list[str]] = {}
    while "DATA" not in header and (line := file.readline(MAX_HEADER_BYTES - file.tell())):
        key, *values = line.decode("utf-8-sig", errors="replace").split() or [""]
        header[key.upper()] = values
    for key in ("FIELDS", "SIZE", "TYPE", "POINTS", "DATA"):
        if not header.get(key):
            raise InputError(f"the PCD header has no {key} line; export the cloud again")
    return header


def _columns(header: dict[str, list[str]]) -> list[Column]:
    """Named by position, since padding gives several fields the name `_`."""
    repeats = [int(value) for value in header.get("COUNT", ["1"] * len(header["FIELDS"]))]
    types = [kind.lower() + size for kind, size in zip(header["TYPE"], header["SIZE"], strict=False)]
    if not (len(header["FIELDS"]) == len(repeats) == len(types) and {*repeats} <= {*COUNTS} and {*types} <= TYPES):
        raise InputError("the PCD header's FIELDS, SIZE, TYPE and COUNT do not agree; export the cloud again")
    return [(str(at), kind, () if repeats[at] == 1 else (repeats[at],)) for at, kind in enumerate(types)]


def _read_packed_rows(file: BinaryIO, columns: list[Column], count: int, size_bytes: int) -> np.ndarray:
    """Packed data holds one whole field after another."""
    lzf = require("lzf", "formats")
    with foreign_parser():
        packed_bytes, unpacked_bytes = struct.unpack("<II", file.read(8))
        if packed_bytes > size_bytes - file.tell() or unpacked_bytes != count * np.dtype(columns).itemsize:
            raise cut_off(f"its header lists {count:,} points, and its packed data is of another size")
        check_unpacked(unpacked_bytes, size_bytes)
        content = lzf.decompress(file.read(packed_bytes), unpacked_bytes)
        return np.frombuffer(content, [(name, f"<{kind}", (count, *shape)) for name, kind, shape in columns])[0]
