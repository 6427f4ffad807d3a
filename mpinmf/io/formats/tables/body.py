"""Having pandas parse all the rows of a text file whose first lines have been sampled."""

import warnings
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np

from mpinmf.arrays import Array
from mpinmf.errors import InputError
from mpinmf.io.formats.tables.cells import MISSING, decimal_marks, is_number, to_number
from mpinmf.io.formats.tables.sample import SEPARATORS, Row, Sample
from mpinmf.runtime.optional import require

Faults = dict[int, Callable[[], InputError]]
"""What is wrong with each column that should hold numbers and does not. Such cells are NaN."""


class Body(NamedTuple):
    """m rows: an m x n array of the numeric columns, a DataFrame of all, and how they were written."""

    numbers: Array
    frame: Any
    description: str
    faults: Faults

    def checked(self) -> "Body":
        for fault in self.faults.values():
            raise fault()
        return self


def read_body(
    sample: Sample, first_line: int, width: int, numeric: list[int], texts: Collection[int], mark: str | None
) -> Body:
    """The rows from `first_line` on, of `width` cells. The `texts` stay as written. `mark` is decimal."""
    rows = [row.cells for row in sample.rows if row.first_line >= first_line]
    mark = mark or _proven(cells[j] for cells in rows for j in numeric if j < len(cells))
    # Where semicolons are usual, 1.234 often means 1234. With a mark that no text has, it stays text.
    assumed = mark or ("\x01" if sample.separator == ";" else ".")
    length = max([width, *map(len, rows)]) + 1
    with sample.opened() as file:
        for _ in range(first_line - 1):
            file.readline()
        frame = _parse(file, sample.separator, assumed, length, texts)
    kinds = [dtype.kind for dtype in frame.dtypes]
    unparsed = {j: _texts(frame[j], assumed) for j in numeric if kinds[j] not in "iufb"}
    if unparsed and not mark:
        every = [cell for cells in unparsed.values() for cell in cells]
        if not (mark := _proven(every)) and (cell := next(filter(decimal_marks, every), "")):
            raise InputError(
                f"{cell} could be {to_number(cell, '.'):g} or {to_number(cell, ','):g}, and no other number "
                "tells. Give the decimal mark with --decimal . or --decimal ,"
            )
        return read_body(sample, first_line, width, numeric, texts, mark or ".")
    faults: Faults = {}
    for j, cells in unparsed.items():
        values = {cell: to_number(cell, assumed) for cell in set(cells)}
        if faulty := {cell for cell, value in values.items() if value is None}:
            faults[j] = partial(_not_a_number, sample.all_rows(first_line), j, faulty, assumed)
        # A faulty column may yet turn out to be names, so it keeps its text too.
        frame[j + length * bool(faulty)] = np.array([values[cell] for cell in cells], float)

    # pandas pads a short row, which would turn a cut file into missing values.
    ends = frame.loc[:, width - 1 : length - 1]
    if ((ends.isna() | ends.eq("")).to_numpy() != (ends.columns >= width)).any():
        are_missing = [_checked_width(row, width) for row in sample.all_rows(first_line)]
        # Spreadsheets write a blank row as separators alone. A row of NA, which pandas reads alike, is data.
        if len(are_missing) < len(frame):
            if any(are_missing):
                raise InputError("it has both blank rows and rows of NA. Remove those that are not data.")
            frame = frame[~(frame.isna() | frame.eq("")).all(axis=1)]
    description = f"{SEPARATORS[sample.separator]}-separated{', decimal commas' * (mark == ',')}"
    places = [j + length * (j in faults) for j in numeric]
    # pandas copies the columns of a list, but not those of a slice.
    is_run = places and places == list(range(places[0], places[-1] + 1))
    numbers = frame.loc[:, slice(places[0], places[-1]) if is_run else places].to_numpy(np.float64)
    return Body(numbers, frame, description, faults)


def _proven(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first number that can be read in only one way."""
    return next((marks[0] for marks in map(decimal_marks, cells) if len(marks) == 1), None)


def _parse(stream: IO[Any], separator: str, decimal: str, length: int, texts: Collection[int]) -> Any:
    pandas = require("pandas", "reading a text table")
    with warnings.catch_warnings(action="ignore", category=pandas.errors.DtypeWarning):
        frame = pandas.read_csv(
            stream,
            sep=r"\s+" if separator == " " else separator,
            names=range(length),
            decimal=decimal,
            low_memory=length < 1000,  # In parts, a wide table has only a few rows in each, and is slow.
            skipinitialspace=True,
            keep_default_na=False,
            na_values=MISSING,
            converters=dict.fromkeys(texts, str.encode),  # As bytes, a name such as NA is not missing.
        )
    for j in texts:
        frame[j] = pandas.Series([cell.decode().strip() for cell in frame[j].tolist()], dtype=object)
    return frame


def _texts(column: Any, mark: str) -> list[str]:
    """pandas parses a long file in parts, so a column of text can hold numbers that it has parsed."""
    cells = column.tolist()
    return [c.strip() if isinstance(c, str) else str(c).removesuffix(".0").replace(".", mark) for c in cells]


def _checked_width(row: Row, width: int) -> bool:
    """Whether the row holds only marks for missing values."""
    if len(row.cells) < width or row.width > width:
        raise InputError(
            f"line {row.first_line} ({' '.join(row.cells[:4])[:60]!r}) has {row.width} cells, but the others "
            f"have {width}. The file is cut short, or that line is no part of the data."
        )
    return MISSING.issuperset(row.cells)


def _not_a_number(rows: Iterable[Row], j: int, faulty: set[str], decimal: str) -> InputError:
    line, cell = next((row.first_line, row.cells[j]) for row in rows if faulty & set(row.cells[j : j + 1]))
    hint = f"Leave a missing value empty, or write NA. If the column is no data, give --drop-columns {j + 1}"
    hint += ", or --name-column for names." if j == 0 else "."
    hint = f"The decimal mark elsewhere is {decimal!r} (--decimal)." if is_number(cell) else hint
    return InputError(f"line {line}, column {j + 1} holds {cell[:60]!r}, which is not a number. {hint}")
