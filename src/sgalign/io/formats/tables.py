"""Tables of objects or of points: CSV, TSV and plain columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from sgalign.errors import InputError
from sgalign.io.fields import cloud, described, label_text, nameless_cloud
from sgalign.io.files import count_lines
from sgalign.io.formats.cells import SPACES, is_missing, is_number, number, rejoined, split_lines, whole_number
from sgalign.io.formats.table_layout import Layout, Row, find_layout, is_comment
from sgalign.io.loaded import Choices, Loaded
from sgalign.scene import MAX_OBJECTS, MAX_POINTS, Scene, check_count

CLOUD_SUFFIXES = (".xyz", ".xyzn", ".xyzrgb", ".pts")
SUMMARY_WORDS = {"total", "totals", "grand total", "sum", "average", "mean"}
LAYOUT_LINES = 200
MAX_LINE_CHARACTERS = 2**17  # room for a feature vector of 4,096 numbers
CHUNK_ROWS = 2 * MAX_OBJECTS  # so the first chunk is a whole list of objects, or shows that the table is none
# What tells a cloud from a list of objects.
FEWEST_CLOUD_ROWS = 500
WIDEST_CLOUD_SPACING = 0.12  # metres between neighbouring points; objects stand further apart
FEWEST_POINTS_PER_ID = 5
SPACING_SAMPLE = 50


@dataclass(frozen=True)
class _Chunk:
    layout: Layout
    lines: Sequence[int]
    columns: Sequence[Sequence[str]]

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        return np.stack([self._numbers(column) for column in columns], axis=1)

    def _numbers(self, column: int) -> np.ndarray:
        cells = self.columns[column]
        if self.layout.mark == ".":
            try:
                return np.array(cells, float)
            except ValueError:
                pass  # cell by cell, then: some are blank, grouped or wrong
        values = [number(cell, self.layout.mark) for cell in cells]
        if None in values:
            wanted = f"a number with a decimal {'point' if self.layout.mark == '.' else 'comma'}"
            raise self.fault(values.index(None), column, f"is not {wanted}; correct the cell or empty it")
        return np.array(values)

    def ids(self, column: int) -> list[int | None]:
        exact = {cell: whole_number(cell, self.layout.mark) for cell in set(self.columns[column])}
        return [exact[cell] for cell in self.columns[column]]

    def labels(self, column: int) -> list[str]:
        texts = {cell: _label(cell, self.layout.mark) for cell in set(self.columns[column])}
        return [texts[cell] for cell in self.columns[column]]

    def fault(self, row: int, column: int, complaint: str) -> InputError:
        cell = self.columns[column][row][:40]
        return InputError(f"line {self.lines[row]}, column {self.layout.names[column]}: {cell!r} {complaint}")


def read_table(path: Path, choices: Choices) -> Loaded:
    with path.open("rb") as raw:
        check_count(count_lines(raw) - LAYOUT_LINES, MAX_POINTS, "or more rows")
    with path.open(encoding="utf-8-sig") as file:
        lines = _lines(file)
        head = list(islice(lines, LAYOUT_LINES))
        layout = find_layout(head, choices)
        chunks = _chunks(split_lines(chain(head, lines), layout.delimiter, strict=True), layout)
        first = next(chunks, None)
        if first is None:
            raise InputError("has a header and no rows; export the table again")
        if path.suffix.lower() in CLOUD_SUFFIXES or _is_cloud(first):
            loaded = _cloud(chain([first], chunks), layout, choices)
        else:
            loaded = _objects(first)
    return replace(loaded, units=layout.units)


def _lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_LINE_CHARACTERS):
        if len(line) == MAX_LINE_CHARACTERS or "\0" in line:
            raise InputError("is not a table of UTF-8 text; save it as one (in a spreadsheet, 'CSV UTF-8')")
        yield line


def _chunks(rows: Iterator[Row], layout: Layout) -> Iterator[_Chunk]:
    width = len(layout.names)
    data = (
        (line, cells if len(cells) == width else _fitted(line, cells, layout))
        for line, cells in rows
        if line >= layout.first_line and not _is_remark(cells, layout)
    )
    while batch := list(islice(data, CHUNK_ROWS)):
        lines, table = zip(*batch, strict=True)
        yield _Chunk(layout, lines, list(zip(*table, strict=True)))


def _is_remark(cells: list[str], layout: Layout) -> bool:
    """A comment, a total, or the header again where two tables were joined. In a CSV, # may just start a label."""
    if cells[0].casefold() in SUMMARY_WORDS or (layout.has_header and tuple(cells) == layout.names):
        return True
    return is_comment(cells) and (layout.delimiter == SPACES or len(cells) != len(layout.names))


def _fitted(line: int, cells: list[str], layout: Layout) -> list[str]:
    """A row of another width than the table, brought to that width where that loses nothing."""
    width = len(layout.names)
    if layout.delimiter == SPACES:
        cells = rejoined(cells)
    if len(cells) == 1 and number(cells[0], layout.mark) is None:  # a footnote: counted among the dropped rows
        return [""] * width
    shifts_columns = layout.delimiter == SPACES and len(cells) != width and max(layout.centre) > 2
    if len(cells) <= max(layout.centre) or "".join(cells[width:]).strip() or shifts_columns:
        raise InputError(f"line {line} has {len(cells)} cells and the table has {width}; it is cut off or badly quoted")
    return (cells + [""] * width)[:width]


def _label(cell: str, mark: str) -> str:
    class_number = whole_number(cell, mark)
    if class_number is not None:
        return label_text(class_number)
    return "" if is_missing(cell) else cell.strip()


def _is_cloud(chunk: _Chunk) -> bool:
    layout, count = chunk.layout, len(chunk.lines)
    if layout.ids:
        ids = set(chunk.columns[layout.ids[0]])
        if count >= FEWEST_POINTS_PER_ID * len(ids):
            return True
    elif layout.label is None and count > MAX_OBJECTS:
        return True
    points = chunk.numbers(layout.centre)
    points = points[np.isfinite(points).all(axis=1)]
    if len(points) < FEWEST_CLOUD_ROWS:
        return False
    with np.errstate(over="ignore"):
        distances = (np.linalg.norm(points - point, axis=1) for point in points[:: len(points) // SPACING_SAMPLE])
        spacings = [row[row > 0].min(initial=np.inf) for row in distances]
    return bool(np.median(spacings) < WIDEST_CLOUD_SPACING)


def _objects(chunk: _Chunk) -> Loaded:
    layout = chunk.layout
    if len(chunk.lines) > MAX_OBJECTS:
        raise InputError(
            f"lists more objects than the limit of {MAX_OBJECTS:,}; split the map or, if it is a cloud, name it .xyz"
        )
    centres = chunk.numbers(layout.centre)
    ids, notes = _object_ids(chunk, np.isfinite(centres).all(axis=1))
    vectors = chunk.numbers(layout.features) if layout.features else np.full((len(ids), 1), np.nan)
    scene = Scene.from_objects(
        ids,
        centres,
        labels=None if layout.label is None else dict(zip(ids, chunk.labels(layout.label), strict=True)),
        sizes=chunk.numbers(layout.sizes) if layout.sizes else None,
        features={node: vector for node, vector in zip(ids, vectors, strict=True) if np.isfinite(vector).all()},
    )
    if not layout.has_header:
        roles = dict(zip(layout.centre, "xyz", strict=True)) | dict.fromkeys(layout.ids, "id") | {layout.label: "class"}
        columns = " ".join(roles.get(column, "(unused)") for column in range(len(layout.names)))
        notes.append(f"there is no header, so the columns are read as: {columns}")
    return Loaded(scene, "table of objects", tuple(notes))


def _object_ids(chunk: _Chunk, placed: np.ndarray) -> tuple[list[int], list[str]]:
    """The table's own ids where they are numbers, and otherwise the rows' positions."""
    positions = list(range(1, len(chunk.lines) + 1))
    if not chunk.layout.ids:
        return positions, []
    column = chunk.layout.ids[0]
    cells, ids = chunk.columns[column], chunk.ids(column)
    unread = [row for row, node in enumerate(ids) if node is None and placed[row]]
    if unread and not any(is_number(cell) for cell in cells):
        return positions, [
            f"{chunk.layout.names[column]} holds no numbers, so the objects are numbered from 1 in order"
        ]
    if unread:
        advice = "give each row a whole number, stored as text if it is long, or pass --instance-field none"
        raise chunk.fault(unread[0], column, f"is not an exact id; {advice}")
    taken = set(ids)
    spare = (node for node in range(2 * len(ids)) if node not in taken)  # for rows that are about to be dropped
    return [next(spare) if node is None else node for node in ids], []


def _cloud(chunks: Iterator[_Chunk], layout: Layout, choices: Choices) -> Loaded:
    points: list[np.ndarray] = []
    ids: dict[int, list[np.ndarray]] = {column: [] for column in layout.ids}
    codes: list[np.ndarray] = []
    vocabulary: dict[str, int] = {}
    for chunk in chunks:
        points.append(chunk.numbers(layout.centre))
        for column, parts in ids.items():
            parts.append(_point_ids(chunk, column))
        if layout.label is not None:
            codes.append(
                np.array([vocabulary.setdefault(text, len(vocabulary)) for text in chunk.labels(layout.label)])
            )
    xyz = np.concatenate(points)
    fields = {layout.names[column]: np.concatenate(parts) for column, parts in ids.items()}
    texts = list(vocabulary)
    has_names = not all(text.isdecimal() for text in texts if text)
    if layout.label is not None:
        name = layout.names[layout.label]
        # Names go through the choice of each object's class as their codes, which is far quicker.
        values = np.arange(len(texts)) if has_names else np.array([int(text or -1) for text in texts], np.int64)
        fields[name] = values[np.concatenate(codes)]
        choices = replace(choices, label_fields=(name,)) if has_names else choices
    if not (layout.has_header or choices.instance_fields):
        return nameless_cloud({} if has_names else fields, "table of points", xyz)
    loaded = cloud(fields, choices, "table of points", xyz)
    if not has_names:
        return loaded
    labels = {node: texts[int(code)] for node, code in loaded.scene.labels.items()}
    return replace(loaded, scene=described(loaded.scene, labels))


def _point_ids(chunk: _Chunk, column: int) -> np.ndarray:
    ids = chunk.ids(column)
    for row, node in enumerate(ids):
        if node is None and not is_missing(chunk.columns[column][row]):
            raise chunk.fault(row, column, "is not a whole number; name another column with --instance-field")
    return np.array([-1 if node is None else node for node in ids], np.int64)
