"""Working out, from a table's first lines, where its data starts and what each column is."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, replace

from sgalign.errors import InputError
from sgalign.io.fields import INSTANCE_NAMES, LABEL_NAMES, chosen, named, plain_name
from sgalign.io.formats.cells import (
    DELIMITERS,
    SPACES,
    decimal_mark,
    is_missing,
    is_number,
    rejoined,
    split_lines,
    whole_number,
)
from sgalign.io.loaded import METRES_PER_UNIT, Choices

AXIS_PATTERNS = (
    "{}",
    "c{}",
    "center{}",
    "centre{}",
    "centroid{}",
    "pos{}",
    "position{}",
    "{}center",
    "{}centre",
    "{}pos",
)
CENTRE_NAMES = (
    *(tuple(pattern.format(axis) for axis in "xyz") for pattern in AXIS_PATTERNS),
    *(("easting", "northing", height) for height in ("elevation", "height", "altitude", "z")),
)
SIZE_NAMES = (
    *(tuple(prefix + axis for axis in "xyz") for prefix in ("size", "extent", "dim", "d", "s")),
    ("length", "width", "height"),
    ("width", "depth", "height"),
)
ID_NAMES = (*INSTANCE_NAMES, "id", "nodeid")
FEATURE_NAME = re.compile(r"(f|feat|feature|emb|embedding|clip)\d+")
UNIT_SUFFIX = re.compile(r"(?i)[\s_(\[/]{1,3}(m|cm|mm|ft|in)[)\]]?$")
COMMENT_MARK = re.compile(r"^(#+|//+)\s*")
MOST_LEADING_NUMBERS = 2  # an id and a class
TIMESTAMP = re.compile(r"\d{9,}[.,]\d+")  # seconds since 1970; no map projection reaches 100,000 km

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Layout:
    """Columns are given by position."""

    delimiter: str
    first_line: int
    names: tuple[str, ...]
    """The header's cells, or else the columns' numbers from 1."""
    has_header: bool
    centre: tuple[int, ...]
    mark: str = "."
    ids: tuple[int, ...] = ()
    """Every column that could hold the ids, likeliest first."""
    label: int | None = None
    sizes: tuple[int, ...] = ()
    features: tuple[int, ...] = ()
    units: str = "m"


def find_layout(lines: list[str], choices: Choices) -> Layout:
    tables = {delimiter: list(split_lines(lines, delimiter)) for delimiter in DELIMITERS}
    headed = (_from_header(rows, delimiter) for delimiter, rows in tables.items())
    bare = (_from_values(rows, delimiter) for delimiter, rows in tables.items())
    layout = next(filter(None, headed), None) or next(filter(None, bare), None)
    if layout is None:
        raise InputError("has no rows with three coordinates; a table needs the columns x, y and z")
    if choices.instance_fields:
        ids = _positions(layout, chosen(layout.names, choices.instance_fields))
        layout = replace(layout, ids=ids, label=None if layout.label in ids else layout.label)
    if choices.label_fields:
        label = _positions(layout, chosen(layout.names, choices.label_fields))
        ids = layout.ids if choices.instance_fields else tuple(i for i in layout.ids if i not in label)
        layout = replace(layout, ids=ids, label=label[0] if label else None)
    rows = [cells for line, cells in tables[layout.delimiter] if line >= layout.first_line]
    lengths = [cells[column] for cells in rows for column in (*layout.centre, *layout.sizes) if column < len(cells)]
    return replace(layout, mark=decimal_mark(lengths, layout.delimiter))


def _positions(layout: Layout, name: str | None) -> tuple[int, ...]:
    return () if name is None else (layout.names.index(name),)


def _from_header(rows: list[Row], delimiter: str) -> Layout | None:
    """The header is the last row above the numbers that names x, y and z. Rows above it are titles."""
    layout = None
    for line, cells in rows:
        if layout is not None and sum(map(is_number, cells)) >= 3:
            break
        if layout is not None and (units := _units_row(cells, layout)):
            return replace(layout, first_line=line + 1, units=units)
        cells = [COMMENT_MARK.sub("", cells[0].strip()), *(cell.strip() for cell in cells[1:])]
        layout = _headed_layout(_spaced_names(cells) if delimiter == SPACES else cells, delimiter, line) or layout
    return layout


def _units_row(cells: list[str], layout: Layout) -> str | None:
    """The unit in a row such as `,,mm,mm,mm` under the header."""
    units = {plain_name(cells[column]) if column < len(cells) else "" for column in layout.centre}
    return units.pop() if len(units) == 1 and units <= METRES_PER_UNIT.keys() else None


def _spaced_names(words: list[str]) -> list[str]:
    """A header split at spaces, with a unit such as `(m)` given back to its column."""
    return re.split(r"\0(?![(\[])", "\0".join(filter(None, words)))


def _headed_layout(cells: list[str], delimiter: str, line: int) -> Layout | None:
    names = [cell.replace("\0", " ") for cell in cells]
    bare_names = [UNIT_SUFFIX.sub("", name) for name in names]
    plain_names = [plain_name(name) for name in bare_names]

    def triple(options: tuple[tuple[str, ...], ...]) -> tuple[int, ...]:
        found = next((option for option in options if set(option) <= set(plain_names)), ())
        if repeated := [name for name in found if plain_names.count(name) > 1]:
            raise InputError(f"line {line} names more than one column {repeated[0]}; rename or remove one")
        return tuple(map(plain_names.index, found))

    if not (centre := triple(CENTRE_NAMES)):
        return None
    sizes = triple(SIZE_NAMES)
    units = {found[1].lower() for column in (*centre, *sizes) if (found := UNIT_SUFFIX.search(names[column]))}
    if len(units) > 1:
        raise InputError(f"line {line} mixes the units {' and '.join(sorted(units))}; give all lengths in one unit")
    return Layout(
        delimiter,
        first_line=line + 1,
        names=tuple(names),
        has_header=True,
        centre=centre,
        ids=tuple(map(names.index, named(names, ID_NAMES))),
        label=next(map(names.index, named(names, (*LABEL_NAMES, "description"))), None),
        sizes=sizes,
        features=tuple(column for column, name in enumerate(plain_names) if FEATURE_NAME.fullmatch(name)),
        units=units.pop() if units else "m",
    )


def _from_values(rows: list[Row], delimiter: str) -> Layout | None:
    """Without a header, the coordinates are the first three columns in a row that have fractions."""
    spoken = [
        (line, rejoined(cells) if delimiter == SPACES else cells) for line, cells in rows if not is_comment(cells)
    ]
    numeric = [(line, cells) for line, cells in spoken if sum(map(is_number, cells)) >= 3]
    if not numeric or 2 * len(numeric) < len(spoken):
        return None
    width = Counter(len(cells) for _, cells in numeric).most_common(1)[0][0]
    full = [(line, cells) for line, cells in numeric if len(cells) == width]
    # A first row with a gap or a typo in it is still data, not a title.
    damaged = [line for line, cells in spoken if len(cells) == width and sum(map(is_number, cells)) >= 2]
    first_line = min(numeric[0][0], *damaged)
    columns = [[cells[column] for _, cells in full if not is_missing(cells[column])] for column in range(width)]
    _refuse_unknown_header([row for row in rows if row[0] < first_line], width)
    is_numeric = [2 * sum(map(is_number, column)) > len(column) for column in columns]
    is_whole = [all(_is_whole(cell) for cell in column) for column in columns]
    is_time = [all(map(TIMESTAMP.fullmatch, column)) for column in columns]
    starts = [start for start in range(width - 2) if all(is_numeric[start : start + 3])]
    starts = [start for start in starts if not is_time[start]] or starts
    if not starts:
        return None
    all_whole_start = starts[-1] if len(starts) <= 1 + MOST_LEADING_NUMBERS else starts[0]
    start = next((start for start in starts if not is_whole[start]), all_whole_start)
    others = [column for column in range(width) if columns[column] and not start <= column < start + 3]
    texts = [column for column in others if not is_numeric[column]]
    numbers = [column for column in others if is_whole[column] and (column < start or len(others) <= 2)]
    ids = [column for column in numbers if len(set(columns[column])) == len(columns[column]) > 1][:1]
    label = next((column for column in (*texts, *numbers) if column not in ids), None)
    names = tuple(str(column + 1) for column in range(width))
    return Layout(delimiter, first_line, names, False, (start, start + 1, start + 2), ids=tuple(ids), label=label)


def is_comment(cells: list[str]) -> bool:
    """A remark, or a row that was commented out. A spreadsheet's #N/A is neither."""
    return cells[0].startswith(("#", "//")) and not is_missing(cells[0])


def _is_whole(cell: str) -> bool:
    return whole_number(cell, "," if "," in cell else ".") is not None


def _refuse_unknown_header(rows_above: list[Row], width: int) -> None:
    """Guessing by position would misread columns that the user has named in some other order."""
    for line, cells in reversed(rows_above):
        names = [cell.strip() for cell in cells if cell.strip()]
        if len(cells) == width and len(names) >= 3 and not is_comment(cells) and not any(map(is_number, names)):
            shown = ", ".join(names)[:200]
            raise InputError(f"line {line} names no x, y and z (it has {shown}); give the coordinates those names")
