"""PLY clouds and meshes, in ASCII or either byte order."""

from __future__ import annotations

import codecs
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from sgalign.errors import InputError
from sgalign.io.fields import INSTANCE_NAMES, cloud, described, named
from sgalign.io.files import check_file, count_lines, cut_off, decode_json, reading
from sgalign.io.formats.rows import Column, read_binary_rows, read_text_rows
from sgalign.io.loaded import Choices, Loaded
from sgalign.scene import MAX_POINTS, Scene, check_count

OBJECT_COMMENT = "comment sgalign object"
"""Opens a header line of our own: `[the number in objectId, the true id, the label]`."""
MAX_HEADER_BYTES = 2**23  # room for such a line for every object
TYPES = {
    **{"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"},
    **{"float": "f4", "double": "f8", "float16": "f2", "float32": "f4", "float64": "f8"},
    **{f"{sign}int{8 * size}": f"{sign or 'i'}{size}" for sign in ("", "u") for size in (1, 2, 4, 8)},
}
BYTE_ORDERS = {"ascii": None, "binary_little_endian": "<", "binary_big_endian": ">"}
CORNER_LISTS = ("vertex_indices", "vertex_index")
FEWEST_CORNERS = 3


@dataclass(frozen=True)
class _Property:
    name: str
    type: str
    length_type: str | None = None
    """Set for a list."""


@dataclass(frozen=True)
class _Element:
    name: str
    count: int
    properties: list[_Property] = field(default_factory=list)


@dataclass(frozen=True)
class _Header:
    byte_order: str | None
    """None for ASCII."""
    elements: list[_Element]
    objects: list[tuple[int, int, str]]


def read_ply(path: Path, choices: Choices) -> Loaded:
    fields, header = _read(path)
    loaded = cloud(fields, choices, "PLY")
    return replace(loaded, scene=_with_our_comments(loaded.scene, header.objects, choices))


def read_vertices(path: Path) -> dict[str, np.ndarray]:
    """Every per-vertex field, by name."""
    with reading(path):
        check_file(path)
        return _read(path)[0]


def _read(path: Path) -> tuple[dict[str, np.ndarray], _Header]:
    with path.open("rb") as file:
        header = _read_header(file)
        names = [element.name for element in header.elements]
        if "vertex" not in names:
            raise InputError("the PLY header lists no vertices; export the cloud again")
        vertex = header.elements[names.index("vertex")]
        check_count(vertex.count, MAX_POINTS, "points")
        if vertex.count == 0:
            raise InputError("there are no points; export the cloud again")
        _check_length(file, path.stat().st_size, header)
        wanted = {"vertex", "face"} if _ids_are_on_faces(header) else {"vertex"}
        last = max(position for position, name in enumerate(names) if name in wanted)
        tables = {element.name: _read_element(file, element, header) for element in header.elements[: last + 1]}
    fields = tables["vertex"]
    return (fields | _face_ids(tables["face"], vertex.count) if "face" in wanted else fields), header


def _read_header(file: BinaryIO) -> _Header:
    if file.readline(MAX_HEADER_BYTES).removeprefix(codecs.BOM_UTF8).strip().lower() != b"ply":
        raise InputError("does not start with the line 'ply', as every PLY file does; export it again")
    encoding, elements, objects = None, [], []
    while (line := file.readline(MAX_HEADER_BYTES - file.tell()).decode(errors="replace")).strip() != "end_header":
        if not line.endswith("\n"):
            raise cut_off("the PLY header has no end_header")
        match line.split():
            case ["format", name, *_] if name in BYTE_ORDERS:
                encoding = name
            case ["element", name, count] if count.isdecimal():
                elements.append(_Element(name.lower(), int(count)))
            case ["property", "list", length, kind, name] if elements and kind in TYPES and length in TYPES:
                elements[-1].properties.append(_Property(name, TYPES[kind], TYPES[length]))
            case ["property", kind, *words] if elements and words and kind in TYPES:
                elements[-1].properties.append(_Property(" ".join(words), TYPES[kind]))
            case ["comment", *_] if line.startswith(OBJECT_COMMENT):
                objects.append(decode_json(line.removeprefix(OBJECT_COMMENT).encode(), tuple[int, int, str]))
            case ["format" | "element" | "property", *_]:
                raise InputError(f"the PLY header line {line.strip()[:80]!r} is not valid; export the file again")
    if encoding is None:
        raise InputError("the PLY header has no format line; export the file again")
    return _Header(BYTE_ORDERS[encoding], elements, objects)


def _check_length(file: BinaryIO, size_bytes: int, header: _Header) -> None:
    """Refuse a file with less in it than its header lists, before any memory is set aside on the header's word."""
    start = file.tell()
    if header.byte_order is None:
        needed = sum(element.count for element in header.elements if element.properties)
        present = count_lines(file)
        file.seek(start)
    else:
        needed = sum(element.count * sum(map(_fewest_bytes, element.properties)) for element in header.elements)
        present = size_bytes - start
    if present < needed:
        promised = " and ".join(f"{element.count:,} {element.name}" for element in header.elements if element.count)
        raise cut_off(f"its header lists {promised} rows, and fewer follow")


def _fewest_bytes(prop: _Property) -> int:
    item_bytes = np.dtype(prop.type).itemsize
    if prop.length_type is None:
        return item_bytes
    return np.dtype(prop.length_type).itemsize + (FEWEST_CORNERS * item_bytes if prop.name in CORNER_LISTS else 0)


def _read_element(file: BinaryIO, element: _Element, header: _Header) -> dict[str, np.ndarray]:
    """All rows in one call, which needs each list to be as long in every row as in the first."""
    if element.count == 0 or not element.properties:
        return {}
    lengths = _first_list_lengths(file, element, header.byte_order)
    columns: list[Column] = []
    for position, prop in enumerate(element.properties):
        if prop.length_type is not None:
            columns.append((f"length{position}", prop.length_type, ()))
        columns.append((str(position), prop.type, (lengths[position],) if position in lengths else ()))
    if header.byte_order is None:
        rows = read_text_rows(file, columns, element.count, element.name)
    else:
        rows = read_binary_rows(file, columns, element.count, element.name, header.byte_order)
    if any((rows[f"length{position}"] != length).any() for position, length in lengths.items()):
        raise InputError(f"its {element.name} rows hold lists of varying length; export points or triangles only")
    return {prop.name: rows[str(position)] for position, prop in enumerate(element.properties)}


def _first_list_lengths(file: BinaryIO, element: _Element, byte_order: str | None) -> dict[int, int]:
    """By position among the properties, the length of each list in the row that comes next."""
    start = file.tell()
    row = file.readline(MAX_HEADER_BYTES).split() if byte_order is None else file.read(2**16)
    file.seek(start)
    lengths, offset = {}, 0
    for position, prop in enumerate(element.properties):
        items = 1
        if prop.length_type is not None:
            if isinstance(row, list):
                items, offset = int(b"".join(row[offset : offset + 1])), offset + 1
            else:
                length = np.frombuffer(row, f"{byte_order}{prop.length_type}", 1, offset)
                items, offset = int(length[0]), offset + length.itemsize
            if not 0 <= items <= len(row):
                raise ValueError(f"a list claims {items} items")
            lengths[position] = items
        offset += items * (1 if byte_order is None else np.dtype(prop.type).itemsize)
    return lengths


def _ids_are_on_faces(header: _Header) -> bool:
    """Replica's meshes, for one, give each face an object and each vertex none."""
    names = {element.name: [prop.name for prop in element.properties] for element in header.elements if element.count}
    return not named(names["vertex"], INSTANCE_NAMES) and bool(named(names.get("face", []), INSTANCE_NAMES))


def _face_ids(faces: dict[str, np.ndarray], vertex_count: int) -> dict[str, np.ndarray]:
    corners = next((faces[name] for name in CORNER_LISTS if name in faces), np.empty(0))
    if corners.ndim != 2 or not ((corners >= 0) & (corners < vertex_count)).all():
        raise ValueError("its faces name vertices that it lacks")
    fields = {}
    for name in named(faces, INSTANCE_NAMES):
        fields[name] = np.zeros(vertex_count, faces[name].dtype)
        fields[name][corners.astype(np.int64)] = faces[name][:, None]
    return fields


def _with_our_comments(scene: Scene, objects: list[tuple[int, int, str]], choices: Choices) -> Scene:
    """PLY has no place for labels or 64-bit ids, so the files that we write carry them in comments."""
    true_ids = {number: node for number, node, _ in objects}
    if not objects or not set(scene.ids) <= true_ids.keys() or choices.instance_fields:
        return scene
    ids, labels = [true_ids[number] for number in scene.ids], {node: label for _, node, label in objects}
    if len(scene.points) == len(ids):  # written from a map without points
        return Scene.from_objects(ids, scene.centres, labels)
    return described(replace(scene, ids=tuple(ids)), labels)
