"""Having pandas parse all the rows of a text file whose first lines have been sampled."""

import itertools
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np

from mpinmf.arrays import Array
from mpinmf.errors import InputError
from mpinmf.io.formats.tables.cells import MISSING, is_number, proven_decimal, settle_decimal, to_number
from mpinmf.io.formats.tables.sample import SEPARATORS, Row, Sample, without_comments
from mpinmf.runtime.optional import require

_NO_MARK = "\x01"


class Body(NamedTuple):
    """m rows: an m x n array of the numeric columns, a DataFrame of all, and how they were written."""

    numbers: Array
    frame: Any
    description: str
    n_comments: int
    faults: dict[int, Callable[[], InputError]]
    """For each numeric column that holds something else too, its first such cell. Those are NaN."""

    def checked(self) -> "Body":
        for fault in self.faults.values():
            raise fault()
        return self


def read_body(
    sample: Sample,
    first_line: int,
    width: int,
    numeric: list[int],
    texts: Collection[int],
    decimal: str | None,
    *,
    has_comments: bool = False,
) -> Body:
    """The rows from `first_line` on, which have `width` cells and perhaps empty ones after those.

    The `numeric` columns should hold numbers, and the `texts` stay as written. pandas infers the rest.
    """
    rows = [row for row in sample.rows if row.first_line >= first_line]
    mark = decimal or proven_decimal(row.cells[j] for row in rows for j in numeric if j < len(row.cells))
    # Where semicolons are usual, 1.234 often means 1234. Without a mark, pandas leaves it as text.
    assumed = mark or (_NO_MARK if sample.separator == ";" else ".")
    length = max([width, *(len(row.cells) for row in rows if not row.is_comment)]) + 1
    with sample.opened() as file:
        for _ in range(first_line - 1):
            file.readline()
        stream, n_comments = without_comments(file.read(), sample) if has_comments else (file, 0)
        frame = _parse(stream, sample.separator, assumed, length, texts)

    kinds = [dtype.kind for dtype in frame.dtypes]
    unparsed = {j: _texts(frame[j], assumed) for j in numeric if kinds[j] not in "iufb"}
    if unparsed and not mark:
        mark = settle_decimal([cell for cells in unparsed.values() for cell in cells])
        return read_body(sample, first_line, width, numeric, texts, mark, has_comments=has_comments)
    faults: dict[int, Callable[[], InputError]] = {}
    for j, cells in unparsed.items():
        values = {cell: to_number(cell, assumed) for cell in set(cells)}
        if faulty := {cell for cell, value in values.items() if value is None}:
            faults[j] = partial(_not_a_number, sample.all_rows(first_line), j, faulty, assumed)
            frame[length + j] = np.array([values[cell] for cell in cells], float)
        else:
            frame[j] = np.array([values[cell] for cell in cells])

    def records() -> Iterator[Row]:
        return (row for row in sample.all_rows(first_line) if not (has_comments and row.is_comment))

    frame = _without_blank_rows(frame, width, records)
    # pandas pads a short row, which would turn a cut file into missing values.
    if _is_empty(frame[width - 1]).any() or not all(_is_empty(frame[j]).all() for j in range(width, length)):
        _check_widths(records(), width)
    description = f"{SEPARATORS[sample.separator]}-separated{', decimal commas' if mark == ',' else ''}"
    numbers = frame.loc[:, _as_slice([j + length * (j in faults) for j in numeric])].to_numpy(np.float64)
    return Body(numbers, frame, description, n_comments, faults)


def skipped(n_lines: int) -> list[str]:
    """The remark for a description, if there is any to make."""
    return [f"{n_lines:,} title or comment line{'s' * (n_lines > 1)} skipped"] if n_lines else []


def _parse(stream: IO[Any], separator: str, decimal: str, length: int, texts: Collection[int]) -> Any:
    pandas = require("pandas", "reading a text table")
    with warnings.catch_warnings(action="ignore", category=pandas.errors.DtypeWarning):
        frame = pandas.read_csv(
            stream,
            sep=r"\s+" if separator == " " else separator,
            header=None,
            names=range(length),
            decimal=decimal,
            # In parts, a wide table has only a few rows in each, and is slow.
            low_memory=length < 1000,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=MISSING,
            # As bytes, a name such as NA is not taken for a missing value.
            converters=dict.fromkeys(texts, str.encode),
        )
    for j in texts:
        frame[j] = pandas.Series([cell.decode().strip() for cell in frame[j].tolist()], dtype=object)
    return frame


def _texts(column: Any, decimal: str) -> list[str]:
    """pandas parses a long file in parts, so a column of text can hold numbers that it has parsed."""
    cells = column.tolist()
    return [
        cell.strip() if isinstance(cell, str) else str(cell).removesuffix(".0").replace(".", decimal)
        for cell in cells
    ]


def _is_empty(column: Any) -> Array:
    return (column.isna() if column.dtype.kind in "iufb" else column.isna() | (column == "")).to_numpy()


def _without_blank_rows(frame: Any, width: int, records: Callable[[], Iterator[Row]]) -> Any:
    """Spreadsheets write a blank row as separators alone. A row of NA is data, and stays."""
    blank = _is_empty(frame[0])
    for j in range(1, width):
        if not blank.any():
            break
        blank = blank & _is_empty(frame[j])
    if not blank.any():
        return frame
    # pandas reads the two alike, so only the text tells.
    written = np.array([set(row.cells) <= MISSING for row in records()], dtype=bool)
    if not written.any():
        return frame[~blank]
    if len(written) != len(frame):
        raise InputError("it has both rows of empty cells and rows of NA. Remove those that are not data.")
    return frame


def _as_slice(columns: list[int]) -> Any:
    """pandas copies the columns of a list, but not those of a slice."""
    is_run = columns and columns == list(range(columns[0], columns[-1] + 1))
    return slice(columns[0], columns[-1]) if is_run else columns


def _check_widths(rows: Iterable[Row], width: int) -> None:
    for row in rows:
        if len(row.cells) < width or row.width > width:
            found = row.width if row.width > width else len(row.cells)
            start = " ".join(itertools.islice(row.cells, 4))[:60]
            raise InputError(
                f"line {row.first_line} ({start!r}) has {found} cells, but the others have {width}. "
                "The file is cut short, or that line is no part of the data."
            )


def _not_a_number(rows: Iterable[Row], j: int, faulty: set[str], decimal: str) -> InputError:
    line, cell = next((row.first_line, row.cells[j]) for row in rows if faulty & set(row.cells[j : j + 1]))
    hint = f"Leave a missing value empty, or write NA. If the column is no data, give --drop-columns {j + 1}."
    if is_number(cell):
        hint = f"The decimal mark elsewhere is {decimal!r} (--decimal)."
    elif j == 0:
        hint = "If this column holds names, use --name-column."
    return InputError(f"line {line}, column {j + 1} holds {cell[:60]!r}, which is not a number. {hint}")
