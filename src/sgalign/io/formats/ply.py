"""PLY clouds and meshes, in ASCII or either byte order."""

import codecs
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from sgalign.errors import InputError
from sgalign.io.fields import INSTANCE_NAMES, described, named
from sgalign.io.files import (
    Column,
    check_file,
    check_points,
    count_lines,
    cut_off,
    decode_json,
    foreign_parser,
    read_rows,
    reading,
)
from sgalign.io.formats.meshes import mesh_cloud
from sgalign.io.loaded import Choices, Loaded
from sgalign.scene import Scene

OBJECT_COMMENT = "comment sgalign object"  # opens a header line of our own, which holds an OurObject as JSON
OurObject = tuple[int, int, str]  # the number in objectId, the true id, and the label or its next part
MAX_HEADER_BYTES = 2**23  # besides those lines
TYPES = {
    **{"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"},
    **{"float": "f4", "double": "f8", "float16": "f2", "float32": "f4", "float64": "f8"},
    **{f"{sign}int{8 * size}": f"{sign or 'i'}{size}" for sign in ("", "u") for size in (1, 2, 4, 8)},
}
STRUCT_CODES = {kind: np.dtype(kind).char for kind in TYPES.values()} | {"i8": "q", "u8": "Q"}
BYTE_ORDERS = {"ascii": None, "binary_little_endian": "<", "binary_big_endian": ">"}
CORNER_LISTS = ("vertex_indices", "vertex_index")


class _Property(NamedTuple):
    name: str
    type: str
    length_type: str | None = None  # set for a list


class _Element(NamedTuple):
    name: str
    rows: int
    properties: list[_Property]


def read_ply(path: Path, choices: Choices, as_surface: bool = True) -> Loaded:
    tables, objects = _read(path, ("vertex", "face") if as_surface else ("vertex",))
    fields, faces = tables["vertex"], tables.get("face", {}) if as_surface else {}
    corners = next((faces[name] for name in CORNER_LISTS if name in faces and faces[name].ndim == 2), np.empty((0, 0)))
    fan = np.array([(0, corner - 1, corner) for corner in range(2, corners.shape[1])], int)
    with np.errstate(invalid="ignore"):
        triangles = corners[:, fan].reshape(-1, 3).astype(np.int64)
    # Replica's meshes, for one, give each face an object and each vertex none.
    on_faces = [] if named(fields, INSTANCE_NAMES) else named(faces, INSTANCE_NAMES)
    loaded = mesh_cloud(fields, triangles, {name: faces[name].repeat(len(fan)) for name in on_faces}, choices, "PLY")
    return replace(loaded, scene=_with_our_comments(loaded.scene, objects, choices))


def read_vertices(path: Path) -> dict[str, np.ndarray]:
    """Every per-vertex field, by name."""
    with reading(path):
        check_file(path)
        return _read(path, ("vertex",))[0]["vertex"]


def _read(path: Path, wanted: tuple[str, ...]) -> tuple[dict[str, dict[str, np.ndarray]], list[OurObject]]:
    with path.open("rb") as file:
        byte_order, elements, objects = _read_header(file)
        check_points(sum(element.rows for element in elements if element.name == "vertex"))
        names, tables = [element.name for element in elements], {}
        for position, element in enumerate(elements):
            if byte_order is None and not {*wanted} & {*names[position:]}:  # the rest need only be there
                if count_lines(file) < sum(rest.rows for rest in elements[position:] if rest.properties):
                    raise cut_off(f"it ends among its {element.name} rows")
                break
            tables[element.name] = _read_element(file, element, byte_order)
    return tables, objects


def _read_header(file: BinaryIO) -> tuple[str | None, list[_Element], list[OurObject]]:
    if file.readline(MAX_HEADER_BYTES).removeprefix(codecs.BOM_UTF8).strip().lower() != b"ply":
        raise InputError("does not start with the line 'ply', as every PLY file does; export it again")
    encoding, elements, comments, room = None, [], [], MAX_HEADER_BYTES
    while (line := file.readline(max(room, 0)).decode(errors="replace")).strip() != "end_header":
        if not line.endswith("\n"):
            raise cut_off("the PLY header has no end_header")
        if line.startswith(OBJECT_COMMENT):
            comments.append(line.removeprefix(OBJECT_COMMENT))
            continue
        room -= len(line)
        match line.split():
            case ["format", name, *_] if name in BYTE_ORDERS:
                encoding = name
            case ["element", name, count] if count.isdecimal():
                elements.append(_Element(name.lower(), int(count), []))
            case ["property", "list", length, kind, name] if elements and kind in TYPES and length in TYPES:
                elements[-1].properties.append(_Property(name, TYPES[kind], TYPES[length]))
            case ["property", kind, *words] if elements and words and kind in TYPES:
                elements[-1].properties.append(_Property(" ".join(words), TYPES[kind]))
            case ["format" | "element" | "property", *_]:
                raise InputError(f"the PLY header line {line.strip()[:80]!r} is not valid; export the file again")
    if encoding is None:
        raise InputError("the PLY header has no format line; export the file again")
    return BYTE_ORDERS[encoding], elements, decode_json(f"[{','.join(comments)}]".encode(), list[OurObject])


def _read_element(file: BinaryIO, element: _Element, byte_order: str | None) -> dict[str, np.ndarray]:
    """All rows in one call, if each list is as long in every row as in the first."""
    if element.rows == 0 or not element.properties:
        return {}
    start = file.tell()
    with foreign_parser():
        first = next(_rows(file, element, byte_order))
    file.seek(start)
    lengths = {f"length{position}": len(cell) for position, cell in enumerate(first) if isinstance(cell, tuple)}
    columns: list[Column] = []
    for position, prop in enumerate(element.properties):
        whole = "i8" if not byte_order and prop.name in CORNER_LISTS else None  # quicker to parse than doubles
        columns += [(f"length{position}", whole or prop.length_type, ())] if prop.length_type else []
        columns.append((str(position), whole or prop.type, np.shape(first[position])))
    with suppress(*[ValueError] if lengths else []):
        rows = read_rows(file, columns, element.rows, element.name, byte_order)
        if all((rows[name] == length).all() for name, length in lengths.items()):
            return {prop.name: rows[str(position)] for position, prop in enumerate(element.properties)}
    file.seek(start)
    with foreign_parser():
        return _read_uneven(list(_rows(file, element, byte_order)), element, byte_order)


def _rows(file: BinaryIO, element: _Element, byte_order: str | None) -> Iterator[list[Any]]:
    """One row at a time: a number for each plain property and a tuple for each list."""

    def take(kind: str, count: int) -> tuple[Any, ...]:
        if byte_order:
            layout = f"{byte_order}{count}{STRUCT_CODES[kind]}"
            return struct.unpack(layout, file.read(min(struct.calcsize(layout), MAX_HEADER_BYTES)))
        if len(values := tuple(int(w) if w.isdigit() else float(w) for w in islice(words, count))) < count:
            raise cut_off(f"a {element.name} row is too short")
        return values

    for _ in range(element.rows):
        words = iter(() if byte_order else next(filter(bytes.strip, file), b"").split())
        yield [
            take(p.type, int(*take(p.length_type, 1))) if p.length_type else take(p.type, 1)[0]
            for p in element.properties
        ]


def _read_uneven(rows: list[list[Any]], element: _Element, byte_order: str | None) -> dict[str, np.ndarray]:
    """A polygon becomes a row for each of its triangles. Other lists are left out."""
    for at in [position for position, prop in enumerate(element.properties) if prop.name in CORNER_LISTS]:
        rows = [[*r[:at], (r[at][0], *pair), *r[at + 1 :]] for r in rows for pair in pairwise(r[at][1:])]
    return {
        prop.name: np.array([row[at] for row in rows], "f8" if prop.type[0] == "f" and not byte_order else prop.type)
        for at, prop in enumerate(element.properties)
        if prop.length_type is None or prop.name in CORNER_LISTS
    }


def _with_our_comments(scene: Scene, objects: list[OurObject], choices: Choices) -> Scene:
    """PLY has no place for labels or 64-bit ids, so the files that we write carry them in comments."""
    true_ids = {number: node for number, node, _ in objects}
    if not objects or not set(scene.ids) <= true_ids.keys() or choices.instance_fields:
        return scene
    ids, labels = [true_ids[number] for number in scene.ids], dict.fromkeys(true_ids.values(), "")
    for _, node, part in objects:
        labels[node] += part
    if len(scene.points) == len(ids):  # written from a map without points
        return Scene.from_objects(ids, scene.centres, labels)
    return described(replace(scene, ids=tuple(ids)), labels)
