"""The Point Cloud Library's PCD, through pypcd4."""

from __future__ import annotations

import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from sgalign.errors import InputError, require
from sgalign.io.fields import cloud
from sgalign.io.files import check_unpacked, cut_off, foreign_parser
from sgalign.io.loaded import Choices, Loaded
from sgalign.scene import MAX_POINTS, check_count

MAX_HEADER_BYTES = 2**16
MAX_VALUES_PER_POINT = 4096  # PCL's widest descriptors have about 2,000


def read_pcd(path: Path, choices: Choices) -> Loaded:
    pypcd4 = require("pypcd4", "formats")
    with path.open("rb") as file, foreign_parser():
        count = _checked_count(file, path.stat().st_size)
        file.seek(0)
        rows = np.atleast_1d(pypcd4.PointCloud.from_fileobj(file).pc_data)
    if len(rows) < count:
        raise cut_off(f"its header lists {count:,} points, and {len(rows):,} follow")
    return cloud({name: rows[name] for name in rows.dtype.names or ()}, choices, "PCD")


def _checked_count(file: BinaryIO, size_bytes: int) -> int:
    """The number of points, once the header is known to claim no more than the file can hold."""
    header: dict[bytes, list[bytes]] = {}
    while b"DATA" not in header and (line := file.readline(MAX_HEADER_BYTES - file.tell())):
        key, *values = line.split() or [b""]
        header[key.upper()] = values
    for key in (b"FIELDS", b"SIZE", b"TYPE", b"COUNT", b"POINTS", b"DATA"):
        if not header.get(key):
            raise InputError(f"the PCD header has no {key.decode()} line; export it again as PCD 0.7")
    count, repeats = int(header[b"POINTS"][0]), [int(value) for value in header[b"COUNT"]]
    check_count(count, MAX_POINTS, "points")
    check_count(sum(map(abs, repeats)), MAX_VALUES_PER_POINT, "values per point")
    if count <= 0:
        raise InputError("there are no points; export the cloud again")
    data_bytes = count * sum(int(size) * repeat for size, repeat in zip(header[b"SIZE"], repeats, strict=True))
    if header[b"DATA"][0] == b"ascii":
        stored_bytes = count * sum(repeats)
    elif header[b"DATA"][0] == b"binary":
        stored_bytes = data_bytes
    else:
        stored_bytes, unpacked_bytes = struct.unpack("<II", file.read(8))
        if unpacked_bytes != data_bytes:
            raise ValueError("its packed data is not of the size that its header lists")
        check_unpacked(unpacked_bytes, size_bytes)
    if stored_bytes > size_bytes - file.tell():
        raise cut_off(f"its header lists {count:,} points, and fewer follow")
    return count
