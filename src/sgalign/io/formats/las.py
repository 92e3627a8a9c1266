"""LAS and LAZ, through laspy."""

from __future__ import annotations

import re
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from sgalign.errors import InputError, require
from sgalign.io.fields import FIELD_NAMES, cloud, named
from sgalign.io.files import cut_off, foreign_parser
from sgalign.io.loaded import METRES_PER_UNIT, Choices, Loaded
from sgalign.scene import MAX_POINTS, check_count

CHUNK_BYTES = 2**25
# In the public header block: the offset to the points, the number of variable-length records, the point format.
LAYOUT = struct.Struct("<96xIIB")
RECORD_HEADER_BYTES = 54
COMPRESSED_BIT = 0x80
# LASzip's record ends with a type, a size and a version for each item of a point. An item is packed in layers.
ITEMS_OFFSET, ITEM = 34, struct.Struct("<HH2x")
LAYERS_BY_ITEM = {10: 9, 11: 1, 12: 2, 13: 1}  # the point, its colour, colour with infrared, its wave packet
EXTRA_BYTES_ITEM = 14  # a layer for each byte
# GeoTIFF keys, and EPSG's codes for units of length.
MODEL_KEY, HORIZONTAL_UNIT_KEY, VERTICAL_UNIT_KEY = 1024, 3076, 4099
GEOGRAPHIC_MODEL = 2
UNITS_BY_CODE = {9001: "m", 9002: "ft", 9003: "us-ft"}
WKT_UNIT_FACTOR = re.compile(r'UNIT\[\s*"[^"]*"\s*,\s*(\d+\.?\d*)')


def read_las(path: Path, choices: Choices) -> Loaded:
    laspy = require("laspy", "formats")
    size_bytes = path.stat().st_size
    with path.open("rb") as file, foreign_parser():
        _check_counts(file, size_bytes)
        reader = laspy.open(file, closefd=False, laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False)
        header = reader.header
        check_count(header.point_count, MAX_POINTS, "points")
        stored_bytes = 0 if header.are_points_compressed else header.point_count * header.point_format.size
        if header.offset_to_point_data + stored_bytes > size_bytes:
            raise cut_off(f"its header lists {header.point_count:,} points, and fewer follow")
        if header.point_count == 0:
            raise InputError("there are no points; export the cloud again")
        if header.are_points_compressed:
            _check_chunks(path, header)
        units, height_units = _units(header)
        dimensions = list(header.point_format.dimension_names)
        wanted = named(dimensions, (*FIELD_NAMES, *choices.instance_fields, *choices.label_fields))
        parts: dict[str, list[np.ndarray]] = {name: [] for name in ("x", "y", "z", *wanted)}
        with np.errstate(all="ignore"):  # a damaged scale overflows; such points are dropped
            for chunk in reader.chunk_iterator(1 + CHUNK_BYTES // header.point_format.size):
                for name, arrays in parts.items():
                    arrays.append(np.array(chunk[name]))
    fields = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    fields |= _without_no_data(fields, header)
    points = np.stack([fields.pop(axis) for axis in "xyz"], axis=1)
    if len(points) < header.point_count:
        raise cut_off(f"its header lists {header.point_count:,} points, and {len(points):,} follow")
    points[:, 2] *= METRES_PER_UNIT[height_units] / METRES_PER_UNIT[units]
    # Unread dimensions are still offered by name when the caller asks for a field that does not exist.
    unread = {name: np.empty(0) for name in dimensions if name not in ("X", "Y", "Z")}
    return replace(cloud(unread | fields, choices, "LAS", points), units=units)


def _without_no_data(fields: dict[str, np.ndarray], header: Any) -> dict[str, np.ndarray]:
    """The extra dimensions that declare a value for "no data", with -1 in its place."""
    declared = (extra for record in header.vlrs.get("ExtraBytesVlr") for extra in record.extra_bytes_structs)
    marks = {extra.format_name(): extra.no_data[0] for extra in declared if extra.no_data is not None}
    return {
        name: np.where(values == marks[name], np.int8(-1), values)
        for name, values in fields.items()
        if name in marks and marks[name] > 0 and values.dtype != np.uint64  # those have no type in common with -1
    }


def _check_counts(file: BinaryIO, size_bytes: int) -> None:
    """laspy loops over, and lazrs allocates for, whatever counts a file claims."""
    points_offset, record_count, point_format = LAYOUT.unpack(file.read(LAYOUT.size))
    if not record_count * RECORD_HEADER_BYTES <= points_offset <= size_bytes:
        raise cut_off("its header lists more than it holds")
    if point_format & COMPRESSED_BIT:
        file.seek(points_offset)
        (table_offset,) = struct.unpack("<q", file.read(8))
        if table_offset == -1:  # a writer that could not seek back puts the offset last
            file.seek(size_bytes - 8)
            (table_offset,) = struct.unpack("<q", file.read(8))
        if not points_offset < table_offset <= size_bytes - 8:
            raise cut_off("its table of chunks is missing")
        file.seek(table_offset)
        (chunk_count,) = struct.unpack("<4xI", file.read(8))
        if chunk_count > min(size_bytes, MAX_POINTS):
            raise ValueError(f"it claims {chunk_count:,} chunks")
    file.seek(0)


def _check_chunks(path: Path, header: Any) -> None:
    """lazrs allocates what a chunk's layers claim, and ends the whole process if that fails."""
    lazrs = require("lazrs", "formats")
    description = header.vlrs.get("LasZipVlr")[0].record_data
    packing, point_bytes = lazrs.LazVlr(description), header.point_format.size
    if packing.item_size() != point_bytes:
        raise ValueError("its packed points are not of the size that its header lists")
    items = ITEM.iter_unpack(description[ITEMS_OFFSET:])
    layers = sum(size if kind == EXTRA_BYTES_ITEM else LAYERS_BY_ITEM.get(kind, 0) for kind, size in items)
    if layers == 0:  # the point formats before 6 are packed without layers
        return
    with path.open("rb") as file:
        file.seek(header.offset_to_point_data)
        chunks = lazrs.read_chunk_table(file, packing)
        start, remaining = header.offset_to_point_data + 8, header.point_count
        for point_count, chunk_bytes in chunks:
            if remaining <= 0:
                break
            file.seek(start + point_bytes + 4)  # past the first point, which is stored whole, and the point count
            layer_bytes = sum(struct.unpack(f"<{layers}I", file.read(4 * layers)))
            start += chunk_bytes
            if file.tell() + layer_bytes != start or start > path.stat().st_size:
                raise ValueError("a chunk is not of the size that its table lists")
            remaining -= point_count
    if remaining > 0:
        raise cut_off(f"its header lists {header.point_count:,} points, and fewer follow")


def _units(header: Any) -> tuple[str, str]:
    """The horizontal and vertical units that the coordinate system spells out; metres where it names none."""
    keys = {key.id: key.value_offset for vlr in header.vlrs.get("GeoKeyDirectoryVlr") for key in vlr.geo_keys}
    wkt = "".join(vlr.string for vlr in header.vlrs.get("WktCoordinateSystemVlr"))
    if keys.get(MODEL_KEY) == GEOGRAPHIC_MODEL or ("GEOGC" in wkt and "PROJC" not in wkt):
        raise InputError("its coordinates are longitude and latitude; project them to metres first, to UTM for one")
    flat_wkt, _, height_wkt = wkt.partition("VERT")
    units = UNITS_BY_CODE.get(keys.get(HORIZONTAL_UNIT_KEY, 0)) or _wkt_units(flat_wkt) or "m"
    return units, UNITS_BY_CODE.get(keys.get(VERTICAL_UNIT_KEY, 0)) or _wkt_units(height_wkt) or units


def _wkt_units(wkt: str) -> str | None:
    """The last unit in a system's text is that of its own axes."""
    factors = [float(factor) for factor in WKT_UNIT_FACTOR.findall(wkt)[-1:]]
    return next((name for name, metres in METRES_PER_UNIT.items() for f in factors if abs(f - metres) < 1e-8), None)
