"""Splitting lines into cells, and reading numbers as people and spreadsheets write them."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from sgalign.errors import InputError

SPACES = " "
DELIMITERS = ("\t", ";", ",", "|", SPACES)  # the comma comes late, since it may be a decimal mark
NO_VALUE = {"", "-", "--", "?", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "#div/0!", "#value!", "#num!"}

_WORD = re.compile(r'"[^"]*"|\S+')
# A true minus sign, and the spaces and apostrophes that group digits or mark a cell as text.
_TIDY = str.maketrans({"\u2212": "-"} | dict.fromkeys("\u00a0\u202f\u2009'\u2019"))
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?([1-9]\d{{0,2}}([{group} ]\d{{3}})+|\d*)([{mark}]\d*)?([eE][+-]?\d+)?|[+-]?(?i:inf(inity)?)"
    )
    for mark, group in (".,", ",.")
}


def split_lines(lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and cells. Rows with nothing in them are left out.

    `strict` refuses a stray quote, which would otherwise swallow the rows after it.
    """
    if delimiter == SPACES:
        rows = ((number, _words(line)) for number, line in enumerate(lines, start=1))
    else:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
        rows = ((reader.line_num, cells) for cells in reader)
    return ((number, cells) for number, cells in rows if "".join(cells).strip())


def _words(line: str) -> list[str]:
    return [word.strip('"') for word in _WORD.findall(line)] if '"' in line else line.split()


def rejoined(words: list[str]) -> list[str]:
    """Cells split at spaces, with the words of a label such as `coffee table` put together again."""
    cells = []
    for numeric, run in groupby(words, key=lambda word: is_number(word) or word.casefold() == "nan"):
        run_words = list(run)
        cells += run_words if numeric else [" ".join(run_words)]
    return cells


def number(cell: str, mark: str) -> float | None:
    """The cell's value given the decimal mark: NaN for a missing one, None for text."""
    text = cell.strip().translate(_TIDY)
    if text.casefold() in NO_VALUE:
        return math.nan
    if not _NUMBERS[mark].fullmatch(text):
        return None
    try:
        return float(text.replace(" ", "").replace("," if mark == "." else ".", "").replace(mark, "."))
    except ValueError:  # a lone mark, sign or exponent
        return None


def is_number(cell: str) -> bool:
    return not is_missing(cell) and any(number(cell, mark) is not None for mark in ".,")


def is_missing(cell: str) -> bool:
    return cell.strip().casefold() in NO_VALUE


def whole_number(cell: str, mark: str) -> int | None:
    """The exact value of "7", "7.0" or "7e0"; None for anything else, or if digits may have been lost."""
    try:
        return int(cell)
    except ValueError:
        value = number(cell, mark)
        return int(value) if value is not None and value.is_integer() and abs(value) < 1e15 else None


def decimal_mark(cells: list[str], delimiter: str) -> str:
    """Point or comma, by the cells that can be read in only one way. 1,234 alone could be either."""
    with_comma = [cell for cell in cells if "," in cell and is_number(cell)]
    if not with_comma:
        return "."
    telling = [cell for cell in cells if is_number(cell) and None in (number(cell, "."), number(cell, ","))]
    if telling:
        points = sum(number(cell, ",") is None for cell in telling)
        return "." if 2 * points > len(telling) else ","
    if delimiter == ";":  # spreadsheets turn to the semicolon where the comma is the decimal mark
        return ","
    raise InputError(f"the comma in {with_comma[0]!r} may mark decimals or thousands; save with decimal points")
