"""LAS and LAZ, through laspy."""

import math
import struct
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from sgalign.errors import InputError, require
from sgalign.io.fields import FIELD_NAMES, cloud, named
from sgalign.io.files import check_points, cut_off, foreign_parser
from sgalign.io.loaded import IN_DEGREES, METRES_PER_UNIT, Choices, Loaded
from sgalign.scene import MAX_POINTS

CHUNK_BYTES = 2**25
# In the public header block: the offset to the points, the number of variable-length records, the point format.
LAYOUT = struct.Struct("<96xIIB")
RECORD_HEADER_BYTES = 54
COMPRESSED_BIT = 0x80
# LASzip's record ends with a type, a size and a version for each item of a point. An item is packed in layers.
ITEMS_OFFSET, ITEM = 34, struct.Struct("<HH2x")
LAYERS_BY_ITEM = {10: 9, 11: 1, 12: 2, 13: 1}  # the point, its colour, colour with infrared, its wave packet
EXTRA_BYTES_ITEM = 14  # a layer for each byte
# GeoTIFF's keys that laspy leaves unread, and EPSG's codes for units of length.
MODEL_KEY, HORIZONTAL_UNIT_KEY, VERTICAL_SYSTEM_KEY, VERTICAL_UNIT_KEY = 1024, 3076, 4096, 4099
PROJECTED_MODEL, GEOGRAPHIC_MODEL = 1, 2
METRES_BY_CODE = {9001: 1.0, 9002: METRES_PER_UNIT["ft"], 9003: METRES_PER_UNIT["us-ft"]}


def read_las(path: Path, choices: Choices) -> Loaded:
    laspy = require("laspy", "formats")
    size_bytes = path.stat().st_size
    with path.open("rb") as file, foreign_parser():
        _check_counts(file, size_bytes)
        reader = laspy.open(file, closefd=False, laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False)
        header = reader.header
        check_points(header.point_count)
        if header.are_points_compressed:
            _check_chunks(path, header)
        if header.start_of_first_evlr + header.number_of_evlrs * RECORD_HEADER_BYTES > size_bytes:
            raise cut_off("its last records, which may name its units, are missing")
        header.read_evlrs(file)
        unit_m, height_unit_m = _units_m(header, choices.units)
        dimensions = list(header.point_format.dimension_names)
        wanted = named(dimensions, (*FIELD_NAMES, *choices.instance_fields, *choices.label_fields))
        parts: dict[str, list[np.ndarray]] = {name: [] for name in ("x", "y", "z", *wanted)}
        with np.errstate(all="ignore"):  # a damaged scale overflows; such points are dropped
            for chunk in reader.chunk_iterator(1 + CHUNK_BYTES // header.point_format.size):
                for name, arrays in parts.items():
                    arrays.append(np.array(chunk[name]))
    fields = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    for extra in (extra for record in header.vlrs.get("ExtraBytesVlr") for extra in record.extra_bytes_structs):
        values, mark = fields.get(extra.format_name()), 0 if extra.no_data is None else extra.no_data[0]
        if values is not None and mark > 0 and values.dtype != np.uint64:  # that has no exact type with room for -1
            fields[extra.format_name()] = np.where(values == mark, -1 if values.dtype == np.int64 else np.nan, values)
    points = np.stack([fields.pop(axis) for axis in "xyz"], axis=1)
    if len(points) < header.point_count:
        raise cut_off(f"its header lists {header.point_count:,} points, and {len(points):,} follow")
    known = (name for name, metres in METRES_PER_UNIT.items() if math.isclose(metres, unit_m, rel_tol=1e-7))
    units = choices.units or next(known, None)  # `read` converts from a unit that has a name
    points *= np.array([unit_m, unit_m, height_unit_m]) / (unit_m if units else 1)
    # Unread dimensions are still offered by name when the caller asks for a field that does not exist.
    unread = {name: np.empty(0) for name in dimensions if name not in ("X", "Y", "Z")}
    return replace(cloud(unread | fields, choices, "LAS", points), units=units or "m")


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


def _units_m(header: Any, given: str | None) -> tuple[float, float]:
    """The metres in a horizontal and in a vertical unit. Units given against the file's hold for both."""
    records = [record for record in (*header.vlrs, *(header.evlrs or ())) if record.user_id == "LASF_Projection"]
    if not records:
        return 1.0, 1.0
    pyproj = require("pyproj", "formats")
    keys = {key.id: key.value_offset for record in records for key in getattr(record, "geo_keys", ())}
    try:
        crs = header.parse_crs()
        # A projection of the file's own comes back as the geographic system under it; the keys have its units.
        crs = None if crs and crs.is_geographic and keys.get(MODEL_KEY) == PROJECTED_MODEL else crs
        axes = crs.axis_info if crs else []
        nested = "".join(getattr(record, "string", "") for record in records).partition("VERTCS[")[2]
        if len(axes) < 3 and nested:  # libLAS puts the vertical system inside the other, where PROJ skips it
            axes = [*axes, *pyproj.CRS.from_wkt(f"VERT_CS[{nested}").axis_info]
    except pyproj.exceptions.CRSError as error:
        if not given:
            raise InputError("its coordinate system cannot be understood; give its units with --units") from error
        crs, axes = None, []
    if crs.is_geographic if crs else keys.get(MODEL_KEY) == GEOGRAPHIC_MODEL:
        raise InputError(IN_DEGREES)
    with suppress(pyproj.exceptions.CRSError):  # the key may be absent, or hold the code of a datum
        axes = [*axes, *pyproj.CRS.from_epsg(keys.get(VERTICAL_SYSTEM_KEY, 0)).axis_info]
    axes = [axis for axis in axes if axis.unit_conversion_factor != 1 or "foot" not in axis.unit_name.lower()]
    flat, up = ([a.unit_conversion_factor for a in axes if (a.direction == "up") == is_up] for is_up in (False, True))
    unit_m = METRES_BY_CODE.get(keys.get(HORIZONTAL_UNIT_KEY, 0)) or next(iter(flat), 1.0)
    if given and not math.isclose(METRES_PER_UNIT[given], unit_m, rel_tol=1e-5):  # the two feet count as one
        return 1.0, 1.0
    return unit_m, METRES_BY_CODE.get(keys.get(VERTICAL_UNIT_KEY, 0)) or next(iter(up), unit_m)
