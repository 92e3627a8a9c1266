"""The rows of numbers that follow the header of a PLY or a PCD."""

import os
import warnings
from itertools import islice
from typing import BinaryIO

import numpy as np

from sgalign.io.files import cut_off, read_records

Column = tuple[str, str, tuple[int, ...]]
"""A name, a numpy type such as "f4", and the shape of one row's value."""


def read_binary_rows(file: BinaryIO, columns: list[Column], count: int, what: str, byte_order: str) -> np.ndarray:
    dtype = np.dtype([(name, byte_order + kind, shape) for name, kind, shape in columns])
    if count * dtype.itemsize > os.fstat(file.fileno()).st_size - file.tell():
        raise cut_off(f"its header lists {count:,} {what} rows, and fewer follow")
    return read_records(file, dtype, count)


def read_text_rows(file: BinaryIO, columns: list[Column], count: int, what: str) -> np.ndarray:
    """Text may hold more digits than its declared type, and "7.0" for an int, so all that fits is read as double."""
    dtype = np.dtype([(name, kind if kind in ("i8", "u8") else "f8", shape) for name, kind, shape in columns])
    lines = islice((line for line in file if not line.isspace()), count)
    try:
        with warnings.catch_warnings(action="ignore"):  # numpy warns of no rows; they are counted below
            rows = np.loadtxt(lines, dtype, comments=None, ndmin=1, encoding="latin-1")
    except ValueError as error:
        raise ValueError(f"in the {what} rows, {str(error).split(';')[0]}") from error
    if len(rows) < count:
        raise cut_off(f"its header lists {count:,} {what} rows, and {len(rows):,} follow")
    for name, kind, _ in columns:
        if kind in ("u2", "u4"):
            rows[name][rows[name] == np.iinfo(kind).max] = -1  # as `whole_numbers` reads the binary form
    return rows
