"""The cells of a text table: Arrow splits them, and numbers are read as people and spreadsheets write them."""

import csv
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sgalign.errors import InputError

SPACES = " "
COMMENT_MARKS = ("#", "//")
NO_VALUE = {"", "-", "--", "?", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "#div/0!", "#value!", "#num!"}
TOTALS = r"(grand )?totals?$|sum$|average$|mean$"
EXACT_DIGITS = 1e15  # what a spreadsheet keeps of a number

# A true minus sign, and the spaces and quotes that group digits or mark a cell as text.
_TIDY = str.maketrans({"\u2212": "-"} | dict.fromkeys("\u00a0\u202f\u2009'\u2019\""))
_NUMBER = r"[+-]?((?=[{0}]?\d)([1-9]\d{{0,2}}([{1} ]\d{{3}})+|\d*)([{0}]\d*)?(e[+-]?\d+)?|inf(inity)?)"
_NUMBERS = {mark: re.compile(_NUMBER.format(mark, group)) for mark, group in (".,", ",.")}

Row = tuple[int, list[str]]


def number(cell: str, mark: str) -> float | None:
    """The cell's value given the decimal mark: NaN for a missing one, None for text."""
    text = cell.strip().translate(_TIDY).casefold()
    if not _NUMBERS[mark].fullmatch(text):
        return math.nan if text in NO_VALUE else None
    return float(text.replace(" ", "").replace("," if mark == "." else ".", "").replace(mark, "."))


def any_number(cell: str) -> float | None:
    """The value under either decimal mark; None for text and for a missing one."""
    return next((value for mark in ".," if (value := number(cell, mark)) is not None and value == value), None)


def whole_number(cell: str, mark: str) -> int | None:
    """The exact value of "7", "7.0" or "7e0"; None for anything else, or if digits may have been lost."""
    if cell.removeprefix("-").isdecimal():
        return int(cell)
    value = number(cell, mark)
    return int(value) if value is not None and value.is_integer() and abs(value) < EXACT_DIGITS else None


def split_rows(lines: Iterable[str], delimiter: str, strict: bool = False) -> list[Row]:
    """Each row's line number and cells, less empty rows. `strict` refuses a stray quote."""
    lines = (" ".join(line.split()) for line in lines) if delimiter == SPACES else lines
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    return [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader if "".join(cells).strip()]


def rejoined(words: list[str]) -> list[str]:
    """Cells split at spaces, with the words of a label such as `coffee table` put together again."""
    runs = groupby(words, key=lambda word: any_number(word) is not None or word.casefold() == "nan")
    return [cell for numeric, run in runs for cell in (run if numeric else [" ".join(run)])]


@dataclass(frozen=True)
class TableLayout:
    """Where a table's data starts, and by position what its columns are."""

    delimiter: str
    first_line: int
    names: tuple[str, ...]
    centre: tuple[int, ...]
    guessed: bool = False
    """The columns have no names but their numbers from 1."""
    mark: str = "."
    ids: tuple[int, ...] = ()
    """Every column that could hold the ids, likeliest first."""
    label: tuple[int, ...] = ()
    sizes: tuple[int, ...] = ()
    features: tuple[int, ...] = ()
    units: str | None = None


class Cells:
    """The columns that a layout uses, as text, less comments, totals, empty rows and the header's repeats."""

    def __init__(self, content: bytes, layout: TableLayout) -> None:
        self.layout = layout
        used = sorted({0, *layout.centre, *layout.ids, *layout.label, *layout.sizes, *layout.features})
        table, lines = _split(content, layout, used)
        columns = {column: pc.utf8_trim_whitespace(table[str(column)]) for column in used}
        remark = f"(?i)^({TOTALS}|#|//)" if layout.delimiter == SPACES else f"(?i)^({TOTALS})"
        kept = sum(pc.binary_length(cells).to_numpy() for cells in columns.values()) > 0
        kept &= ~pc.match_substring_regex(columns[0], remark).to_numpy()
        if not layout.guessed:
            kept &= pc.not_equal(columns[layout.centre[0]], layout.names[layout.centre[0]]).to_numpy()
        rows = np.flatnonzero(kept)[np.argsort(lines[kept], kind="stable")]
        self.lines = lines[rows]
        self._columns = columns if np.array_equal(self.lines, lines) else {c: columns[c].take(rows) for c in used}

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        return np.stack([self._numbers(column) for column in columns], axis=1)

    def _numbers(self, column: int) -> np.ndarray:
        cells, mark = self._columns[column], self.layout.mark
        if mark == ",":
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "\0"), ",", ".")
        try:
            blank = pc.equal(cells, "")
            return (pc.if_else(blank, "nan", cells) if pc.any(blank).as_py() else cells).cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:  # some are grouped, marked as missing, or wrong
            values, codes = self.distinct(column, number)
        wanted = f"a number with a decimal {'point' if mark == '.' else 'comma'}"
        wrong = np.array([value is None for value in values])
        self.refuse(wrong[codes], column, f"is not {wanted}; correct the cell or empty it")
        return np.array(values)[codes]

    def distinct(self, column: int, meaning: Callable[[str, str], Any]) -> tuple[list[Any], np.ndarray]:
        """`meaning(cell, decimal mark)` of each distinct cell, and per row its index in that list."""
        coded = self._columns[column].dictionary_encode().combine_chunks()
        return [meaning(cell, self.layout.mark) for cell in coded.dictionary.to_pylist()], coded.indices.to_numpy()

    def refuse(self, wrong: np.ndarray, column: int, complaint: str) -> None:
        for row in np.flatnonzero(wrong)[:1]:
            cell = self._columns[column][row].as_py()[:40]
            raise InputError(f"line {self.lines[row]}, column {self.layout.names[column]}: {cell!r} {complaint}")


def _split(content: bytes, layout: TableLayout, used: list[int]) -> tuple[pa.Table, np.ndarray]:
    """The rows, and the line of each. Those of another width than the table come last."""
    if layout.delimiter == SPACES:  # Arrow takes every space for a separator
        content = content.replace(b"\t", b" ")
        while b"  " in content:
            content = content.replace(b"  ", b" ")
        content = content.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")
    odd: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        odd[row.number] = row.text
        return "skip"

    names, above = list(map(str, range(len(layout.names)))), layout.first_line - 1
    schema = pa.schema((str(column), pa.string()) for column in used)
    table = pyarrow.csv.read_csv(
        pa.py_buffer(content),
        pyarrow.csv.ReadOptions(use_threads=False, column_names=names, skip_rows=above),
        pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=schema, include_columns=schema.names),
    )
    lines = layout.first_line + np.arange(len(table) + len(odd))
    # Arrow lets a stray quote swallow the rows after it.
    if b'"' in content and above + len(lines) <= content.rstrip().count(b"\n"):
        split_rows(content.decode().split("\n")[above:], layout.delimiter, strict=True)
    fitted = [_fitted(line, row, layout) for line, row in odd.items()]
    mended = pa.table({str(column): [cells[column] for cells in fitted] for column in used}, schema)
    odd_lines = np.array(list(odd), int)
    return pa.concat_tables([table, mended]), np.append(np.delete(lines, odd_lines - layout.first_line), odd_lines)


def _fitted(line: int, row: str, layout: TableLayout) -> list[str]:
    """A row of another width than the table, brought to that width where that loses nothing."""
    width, spaced = len(layout.names), layout.delimiter == SPACES
    cells = [cell for _, cells in split_rows([row], layout.delimiter) for cell in cells]
    cells = rejoined(cells) if spaced and len(cells) != width else cells
    if not cells or cells[0].startswith(COMMENT_MARKS) or re.match(TOTALS, cells[0].casefold()):
        return [""] * width
    if len(cells) == 1 and number(cells[0], layout.mark) is None:  # a footnote: counted among the dropped rows
        return ["nan"] * width
    shifts_columns = spaced and len(cells) != width and min(layout.centre) > 0
    if len(cells) <= max(layout.centre) or "".join(cells[width:]) or shifts_columns:
        raise InputError(f"line {line} has {len(cells)} cells and the table has {width}; it is cut off or badly quoted")
    return (cells + [""] * width)[:width]
