"""Lines of cells: finding the separator from a file's first lines, and having pandas parse the rest."""

import csv
import io
import itertools
import re
import statistics
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from mpinmf.arrays import Array
from mpinmf.errors import InputError
from mpinmf.io.cells import MISSING, is_number, proven_decimal, settle_decimal, to_number
from mpinmf.io.text import open_text
from mpinmf.optional import require

_SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space"}
_SAMPLE_LINES, _SAMPLE_CHARACTERS, _LEAST_LINES = 120, 20_000, 8
# A spreadsheet's #N/A or #DIV/0! starts no comment.
_COMMENT = re.compile(r"^[ \t]*(?:#(?!N/A|[A-Z/0]+[!?])|%|//).*", re.MULTILINE)
_NO_MARK = "\x01"


class Row(NamedTuple):
    """The stripped cells of a record that is not blank, and the numbers of the lines that it lies on."""

    cells: list[str]
    first_line: int
    last_line: int

    @property
    def is_comment(self) -> bool:
        return _COMMENT.match(self.cells[0]) is not None

    @property
    def width(self) -> int:
        """Up to the last cell that holds something."""
        return next(j for j in range(len(self.cells), 0, -1) if self.cells[j - 1])


@dataclass(frozen=True)
class Sample:
    """A file's first rows."""

    path: Path
    encoding: str | None
    separator: str
    rows: list[Row]

    @property
    def records(self) -> list[Row]:
        return [row for row in self.rows if not row.is_comment]

    def all_rows(self, first_line: int) -> Iterator[Row]:
        """Slow, so only to explain what pandas found."""
        with open_text(self.path, self.encoding) as file:
            yield from (row for row in _split(file, self.separator) if row.first_line >= first_line)


class Body(NamedTuple):
    """m rows: an m x n array of the numeric columns, a DataFrame of all, and how they were written."""

    numbers: Array
    frame: Any
    description: str


def take_sample(path: Path, encoding: str | None) -> Sample:
    lines: list[str] = []
    n_lines = n_characters = 0
    with open_text(path, encoding) as file:
        for line in file:
            lines.append(line)
            if line.strip() and not _COMMENT.match(line):
                n_lines, n_characters = n_lines + 1, n_characters + len(line)
            if n_lines >= (_LEAST_LINES if n_characters > _SAMPLE_CHARACTERS else _SAMPLE_LINES):
                break
    if any("\0" in line for line in lines[:2]):
        raise InputError("it holds zero bytes. If it is text, give its --encoding, such as utf-16-le.")
    separator = _separator([line for line in lines if line.strip() and not _COMMENT.match(line)])
    sample = Sample(path, encoding, separator, list(_split(lines, separator)))
    if not sample.records:
        raise InputError("the file has only blank lines and comments.")
    return sample


def _separator(lines: list[str]) -> str:
    """The first that splits most lines and bares a number. Spaces, which names hold too, come last."""
    lines = [line[:1000] for line in lines if line.strip(f"{''.join(_SEPARATORS)}\n")]
    lines = lines[len(lines) // 2 :][-9:]
    splitting: list[str] = []
    for separator in _SEPARATORS:
        rows = [row.cells for row in _split(lines, separator) if len(row.cells) > 1]
        if rows and 2 * len(rows) >= len(lines):
            # A line that merely ends in a tab is not split by it.
            if any(is_number(cell) for cells in rows for cell in cells[1:]):
                return splitting[0] if separator == " " and splitting else separator
            if any(any(cells[1:]) for cells in rows):
                splitting.append(separator)
    return splitting[0] if splitting else "\t"


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    # A quote in a comment must not swallow the lines below.
    lines = (line.replace('"', "") if line[:1] in "#%" else line for line in lines)
    reader, previous = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    for cells in reader:
        if any(cells := [cell.strip() for cell in cells]):
            yield Row(cells, previous + 1, reader.line_num)
        previous = reader.line_num


def usual_length(rows: list[Row]) -> int:
    """The commonest number of cells, with ties going to the later rows, which are no title or header."""
    return statistics.mode(len(row.cells) for row in reversed(rows[len(rows) // 3 :]))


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

    The `numeric` columns must hold numbers, and the `texts` stay as written. pandas infers the rest.
    """
    rows = [row for row in sample.rows if row.first_line >= first_line]
    mark = decimal or proven_decimal(row.cells[j] for row in rows for j in numeric if j < len(row.cells))
    # Where semicolons are usual, 1.234 often means 1234. Without a mark, pandas leaves it as text.
    assumed = mark or (_NO_MARK if sample.separator == ";" else ".")
    length = max([width, *(len(row.cells) for row in rows if not row.is_comment)]) + 1
    with open_text(sample.path, sample.encoding) as file:
        for _ in range(first_line - 1):
            file.readline()
        stream = _without_comments(file.read()) if has_comments else file
        frame = _parse(stream, sample.separator, assumed, length, texts)

    kinds = [dtype.kind for dtype in frame.dtypes]
    unparsed = {j: _texts(frame[j], assumed) for j in numeric if kinds[j] not in "iufb"}
    if unparsed and not mark:
        mark = settle_decimal([cell for cells in unparsed.values() for cell in cells])
        return read_body(sample, first_line, width, numeric, texts, mark, has_comments=has_comments)
    for j, cells in unparsed.items():
        values = {cell: to_number(cell, assumed) for cell in set(cells)}
        if faulty := {cell for cell, value in values.items() if value is None}:
            raise _not_a_number(sample.all_rows(first_line), j, faulty, assumed)
        frame[j] = np.array([values[cell] for cell in cells])

    def records() -> Iterator[Row]:
        return (row for row in sample.all_rows(first_line) if not (has_comments and row.is_comment))

    frame = _without_blank_rows(frame, width, records)
    # pandas pads a short row, which would turn a cut file into missing values.
    if _is_empty(frame[width - 1]).any() or not all(_is_empty(frame[j]).all() for j in range(width, length)):
        _check_widths(records(), width)
    description = f"{_SEPARATORS[sample.separator]}-separated{', decimal commas' if mark == ',' else ''}"
    return Body(frame.iloc[:, _as_slice(numeric)].to_numpy(np.float64), frame, description)


def _without_comments(text: str) -> IO[bytes]:
    """pandas's own `comment` would also cut an id such as C#."""
    return io.BytesIO((_COMMENT.sub("", text) if any(sign in text for sign in "#%/") else text).encode())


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
    return (
        slice(columns[0], columns[-1] + 1) if columns and columns[-1] - columns[0] < len(columns) else columns
    )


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
    hint = "Leave a missing value empty, or write NA."
    if is_number(cell):
        hint = f"The decimal mark elsewhere is {decimal!r} (--decimal)."
    elif j == 0:
        hint = "If this column holds names, use --name-column."
    return InputError(f"line {line}, column {j + 1} holds {cell[:60]!r}, which is not a number. {hint}")
