"""Working out, from a table's first lines, where its data starts and what each column is."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from sgalign.errors import InputError
from sgalign.io.fields import INSTANCE_NAMES, LABEL_NAMES, chosen, named, plain_name
from sgalign.io.formats.cells import COMMENT_MARKS, SPACES, Row, TableLayout, any_number, number, rejoined, split_rows
from sgalign.io.loaded import IN_DEGREES, METRES_PER_UNIT, Choices

DELIMITERS = ("\t", ";", ",", "|", SPACES)  # the comma comes late, since it may be a decimal mark
AXIS_PATTERNS = "{} c{} center{} centre{} centroid{} pos{} position{} {}center {}centre {}pos"
HEIGHTS = ("z", "elevation", "elev", "altitude", "alt")
CENTRE_NAMES = (
    *(tuple(pattern.format(axis) for axis in "xyz") for pattern in AXIS_PATTERNS.split()),
    *(("easting", "northing", height) for height in (*HEIGHTS, "height")),
    *(("x", "y", height) for height in HEIGHTS),
)
SIZE_NAMES = (
    *(tuple(prefix + axis for axis in "xyz") for prefix in ("size", "extent", "dim", "d", "s")),
    *(("length", "width", "height"), ("width", "depth", "height")),
)
FEATURE_NAME = re.compile(r"(f|feat|feature|emb|embedding|clip)\d+")
UNIT_SUFFIX = re.compile(r"(?i)[\s_(\[/]{1,3}(m|cm|mm|ft|in)[)\]]?$")
EARLIEST_TIMESTAMP = 1e8  # seconds since 1970; no map projection reaches 100,000 km
FEWEST_TELLING_ROWS = 100  # so many values that all lie within 1 are normals, colours or intensities
NAME_THEM = "add a header, or name the columns as in --columns id,score,x,y,z"


def find_layout(lines: list[str], choices: Choices, xyz_first: bool) -> TableLayout:
    """`xyz_first` says that the file's format puts the coordinates before any other fractions."""
    tables = {delimiter: split_rows(lines, delimiter) for delimiter in DELIMITERS}
    counts = {delimiter: sum(_count_numbers(cells) for _, cells in rows) for delimiter, rows in tables.items()}
    best = [delimiter for delimiter in DELIMITERS if counts[delimiter] == max(counts.values())]
    layout = next(filter(None, (_from_header(tables[delimiter], delimiter) for delimiter in best)), None)
    layout = layout or _from_values(tables[best[0]], best[0], choices.columns, xyz_first)
    if choices.instance_fields:
        ids = tuple(layout.names.index(name) for name in [chosen(layout.names, choices.instance_fields)] if name)
        layout = replace(layout, ids=ids, label=() if layout.label == ids else layout.label)
    if choices.label_fields:
        label = tuple(layout.names.index(name) for name in [chosen(layout.names, choices.label_fields)] if name)
        ids = layout.ids if choices.instance_fields else tuple(i for i in layout.ids if i not in label)
        layout = replace(layout, ids=ids, label=label)
    rows = [cells for line, cells in tables[layout.delimiter] if line >= layout.first_line]
    lengths = [cells[column] for cells in rows for column in (*layout.centre, *layout.sizes) if column < len(cells)]
    return replace(layout, mark=_decimal_mark([c for c in lengths if any_number(c) is not None], layout.delimiter))


def _count_numbers(cells: list[str]) -> int:
    return sum(any_number(cell) is not None for cell in cells)


def _decimal_mark(cells: list[str], delimiter: str) -> str:
    """Point or comma, by the cells that can be read in only one way. 1,234 alone could be either."""
    points, commas = (sum(number(cell, other) is None for cell in cells) for other in ",.")
    if (with_comma := next((cell for cell in cells if "," in cell), None)) is None or points > commas:
        return "."
    if commas or delimiter == ";":  # spreadsheets turn to the semicolon where the comma is the decimal mark
        return ","
    raise InputError(f"the comma in {with_comma!r} may mark decimals or thousands; save with decimal points")


def _from_header(rows: list[Row], delimiter: str) -> TableLayout | None:
    """The header is the last row above the numbers that names x and y. Under it may stand units, or a count."""
    layout = None
    for line, cells in rows:
        if layout is not None:
            if _count_numbers(cells) >= 2:
                break
            unit, *others = {plain_name(cell) for column, cell in enumerate(cells) if column in layout.centre} or {""}
            if unit in METRES_PER_UNIT and not others:
                return replace(layout, first_line=line + 1, units=unit)
            if len(cells) == 1 and cells[0].isdecimal():
                return replace(layout, first_line=line + 1)
        names = [cells[0].lstrip("#/ "), *cells[1:]]
        if delimiter == SPACES:  # a unit such as `(m)` goes back to its column
            names = [name.replace("\0", " ") for name in re.split(r"\0(?![(\[])", "\0".join(filter(None, names)))]
        layout = _from_names(names, delimiter, line + 1) or layout
    return layout


def _from_names(names: list[str], delimiter: str, first_line: int) -> TableLayout | None:
    plain = [plain_name(UNIT_SUFFIX.sub("", name)) for name in names]

    def columns(options: tuple[tuple[str, ...], ...]) -> tuple[int, ...]:
        found = next((option for option in options if set(option) <= set(plain)), ())
        if repeated := [name for name in found if plain.count(name) > 1]:
            raise InputError(f"more than one column is named {repeated[0]}; rename or remove one")
        return tuple(map(plain.index, found))

    some_z = any(re.search(r"(?i)(?<![a-z])z(?![a-z])", name) for name in names)  # which flattening would lose
    if not (centre := columns(CENTRE_NAMES) or (() if some_z else columns(tuple(xyz[:2] for xyz in CENTRE_NAMES)))):
        return None
    sizes = columns(SIZE_NAMES)
    units = {found[1].lower() for column in (*centre, *sizes) if (found := UNIT_SUFFIX.search(names[column]))}
    if len(units) > 1:
        raise InputError(f"its header mixes the units {' and '.join(sorted(units))}; give all lengths in one unit")
    ids = tuple(map(names.index, named(names, (*INSTANCE_NAMES, "id", "nodeid"))))
    label = tuple(map(names.index, named(names, (*LABEL_NAMES, "description"))[:1]))
    features = tuple(column for column, name in enumerate(plain) if FEATURE_NAME.fullmatch(name))
    layout = TableLayout(
        delimiter, first_line, tuple(names), centre, ids=ids, label=label, sizes=sizes, features=features
    )
    return replace(layout, units=min(units, default=None))


def _from_values(rows: list[Row], delimiter: str, given: tuple[str, ...], xyz_first: bool) -> TableLayout:
    rows = [(line, cells) for line, cells in rows if not cells[0].startswith(COMMENT_MARKS) or cells[0] == "#N/A"]
    spoken = [(line, rejoined(cells) if delimiter == SPACES else cells) for line, cells in rows]
    numeric = [(line, cells) for line, cells in spoken if _count_numbers(cells) >= 2]
    if not numeric or 2 * len(numeric) < len(spoken):
        raise InputError("has no rows with coordinates; a table needs the columns x, y and z, or x and y")
    width = Counter(len(cells) for _, cells in numeric).most_common(1)[0][0]
    first_line = next(line for line, cells in numeric if len(cells) >= min(width, 3))
    if given:
        if len(given) != width or not (layout := _from_names(list(given), delimiter, first_line)):
            raise InputError(f"has {width} columns; give --columns {width} names, with x and y among them")
        return layout
    for line, cells in rows:  # guessing by position would misread columns that are named in some other order
        if line < first_line and named(cells, ("lat", "latitude")):
            raise InputError(IN_DEGREES)
        if line < first_line and len(cells) == width and sum(map(bool, cells)) >= min(width, 3) > _count_numbers(cells):
            raise InputError(f"line {line} names no x, y and z (it has {', '.join(cells)[:200]}); {NAME_THEM}")
    cells_by_column = zip(*(cells for _, cells in numeric if len(cells) == width), strict=True)
    columns = [[any_number(c) for c in cells if str(number(c, ".")) != "nan"] for cells in cells_by_column]
    texts = [column for column, cells in enumerate(columns) if cells and 2 * cells.count(None) >= len(cells)]
    values = {c: np.array([v for v in cells if v is not None]) for c, cells in enumerate(columns) if cells}
    values = {column: found for column, found in values.items() if column not in texts}
    whole = [column for column, found in values.items() if (found == found.round()).all()]
    centre = _coordinates(values, whole, xyz_first)
    others = [column for column in (*texts, *values) if column not in centre]
    numbers = [column for column in whole if column in others and (column < centre[0] or len(others) <= 2)]
    ids = tuple(column for column in numbers if len(set(values[column])) == len(values[column]) > 1)[:1]
    label = tuple(column for column in (*texts, *numbers) if column not in ids)[:1]
    return TableLayout(delimiter, first_line, tuple(map(str, range(1, width + 1))), centre, True, ids=ids, label=label)


def _coordinates(values: dict[int, np.ndarray], whole: list[int], xyz_first: bool) -> tuple[int, ...]:
    """The adjacent columns that start at the first with fractions, unless others could as well be meant."""
    lengths = [column for column, found in values.items() if found.min() < EARLIEST_TIMESTAMP or column in whole]
    fractional = [column for column in lengths if column not in whole]
    runs = [run for start in lengths if set(run := tuple(range(start, start + min(len(lengths), 3)))) <= set(lengths)]
    centre = next((run for run in runs if run[0] in fractional), runs[0] if runs else ())
    if len(centre) < 2 or not (xyz_first or centre[0] in fractional or (len(runs) == 1 and len(fractional) < 2)):
        raise InputError(f"has no header, and its values do not show which columns are x, y and z; {NAME_THEM}")
    first, after = values[centre[0]], centre[-1] + 1
    like_scores = first.min() >= 0 and first.max() <= 1
    leads_a_cloud = centre[0] == 0 and len(first) >= FEWEST_TELLING_ROWS and not like_scores
    if after in fractional:
        is_clear = leads_a_cloud and np.abs(values[after]).max() <= 1
    else:
        is_clear = not (like_scores and centre[0] > 0 and after in lengths)
    if not (xyz_first or is_clear):
        raise InputError(f"has no header, and x may be column {centre[0] + 1} or a later one; {NAME_THEM}")
    return centre
