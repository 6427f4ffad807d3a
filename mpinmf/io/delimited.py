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
from mpinmf.io.cells import MISSING, is_number, is_text, proven_decimal, settle_decimal, to_number
from mpinmf.io.text import open_text
from mpinmf.optional import require

_SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space"}
_SAMPLE_LINES, _SAMPLE_CHARACTERS, _LEAST_LINES = 120, 20_000, 8
# A spreadsheet's #N/A or #DIV/0! starts no comment.
_COMMENT = re.compile(r"^[ \t]*(?:#(?!N/A|[A-Z/0]+[!?])|%|//).*", re.MULTILINE)
_NO_MARK = "\x01"
# networkx ends each edge with a dictionary of its attributes.
_ATTRIBUTES = re.compile(r"\{(?:'.*)?\}$", re.MULTILINE)
_WEIGHT = re.compile(r"'weight': (?:np\.\w+\()?([^,)}]+)")


class Row(NamedTuple):
    """The stripped cells of a record that is not blank, and the numbers of the lines that it lies on."""

    cells: list[str]
    first_line: int
    last_line: int
    is_comment: bool
    is_quoted: bool
    """Whether its numbers too are in quotes that nothing in them calls for."""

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
    has_attributes: bool
    """Whether it is networkx's edge list. Each dictionary is then read as its weight."""
    model: list[str]
    """The cells of a typical row of data."""

    @property
    def records(self) -> list[Row]:
        return [row for row in self.rows if not row.is_comment]

    def all_rows(self, first_line: int) -> Iterator[Row]:
        """Slow, so only to explain what pandas found."""
        with open_text(self.path, self.encoding) as file:
            lines = map(_with_weights, file) if self.has_attributes else file
            for row in _split(lines, self.separator):
                if row.first_line >= first_line:
                    yield row._replace(is_comment=row.is_comment and not _is_data(row.cells, self.model))


class Body(NamedTuple):
    """m rows: an m x n array of the numeric columns, a DataFrame of all, and how they were written."""

    numbers: Array
    frame: Any
    description: str
    n_comments: int


def take_sample(path: Path, encoding: str | None, decimal: str | None = None) -> Sample:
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
    filled = [line for line in lines if line.strip()]
    plain = [line for line in filled if not _COMMENT.match(line)]
    if has_attributes := bool(plain) and all(map(_ATTRIBUTES.search, plain)):
        lines, plain = list(map(_with_weights, lines)), list(map(_with_weights, plain))
    separator = _separator(plain or filled, decimal)
    rows = list(_split(lines, separator))
    records = [row for row in rows if not row.is_comment]
    # Where every name starts with a comment's mark, at most the header is without one.
    models = [row.cells for row in (records if len(records) > 1 else rows)]
    model = max(reversed(models[len(models) // 2 :]), key=lambda cells: sum(map(bool, cells)), default=[])
    has_marked_names = any(_COMMENT.match(cell) for row in records for cell in row.cells[1:2])
    for i, row in enumerate(rows):
        if row.is_comment and _is_data(row.cells, model):
            # Above the data, a line of words alone may be a remark or a header of the same width.
            is_inside = bool(records) and row.first_line > records[0].first_line
            if is_inside or has_marked_names or any(map(is_number, row.cells[1:])):
                rows[i] = row._replace(is_comment=False)
    sample = Sample(path, encoding, separator, rows, has_attributes, model)
    if not sample.records:
        raise InputError("the file has only blank lines and comments.")
    return sample


def _with_weights(text: str) -> str:
    return _ATTRIBUTES.sub(lambda found: weight[1] if (weight := _WEIGHT.search(found[0])) else "1", text)


def _is_data(cells: list[str], model: list[str]) -> bool:
    """Whether a line that starts like a comment is a row whose name does, such as `#py` or `% fat`."""
    name = cells[0].lstrip("#%/")
    if len(cells) != len(model) or not name or is_number(model[0]):
        return False
    pairs = [pair for pair in zip(cells[1:], model[1:], strict=True) if MISSING.isdisjoint(pair)]
    is_alike = bool(pairs) and all(is_text(cell) == is_text(other) for cell, other in pairs)
    return is_alike and (name[0] != " " or any(map(is_number, cells[1:])))


def _separator(lines: list[str], decimal: str | None) -> str:
    """The first that splits most lines and bares a number. Spaces, which names hold too, come last."""
    lines = [line[:1000] for line in lines if line.strip(f"{''.join(_SEPARATORS)}\n")]
    lines = lines[len(lines) // 2 :][-9:]
    splitting: list[str] = []
    for separator in _SEPARATORS:
        rows = [row.cells for row in _split(lines, separator) if len(row.cells) > 1]
        if separator == "," and _has_decimal_commas(lines, decimal):
            continue
        if separator in ";|" and all(_ends_in_commas(cells[-1]) for cells in rows):
            continue
        if rows and 2 * len(rows) >= len(lines):
            # A line that merely ends in a tab is not split by it.
            if any(is_number(cell) for cells in rows for cell in cells[1:]):
                return splitting[0] if separator == " " and splitting else separator
            if any(any(cells[1:]) for cells in rows):
                splitting.append(separator)
    return splitting[0] if splitting else "\t"


def _ends_in_commas(cell: str) -> bool:
    """Whether a cell is the end of a name such as `gi|1000|ref`, with comma-separated numbers after it."""
    return not is_number(cell) and any(map(is_number, cell.split(",")[1:]))


def _has_decimal_commas(lines: list[str], decimal: str | None) -> bool:
    """Whether spaces split the lines into numbers. One number after a word may be `Site 1,5`."""
    for row in _split(lines, " "):
        # A long line is cut, perhaps inside a number.
        cells = row.cells[:20]
        values = cells[is_text(cells[0]) :]
        are_numbers = all(cell in MISSING or (is_number(cell) and cell[-1] != ",") for cell in values)
        if not are_numbers or len(values) < (1 if decimal == "," and len(cells) > 1 else 2):
            return False
    return True


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    # A quote in a comment must not swallow the lines below.
    lines = (line.replace('"', "") if line[:1] in "#%" and line.count('"') % 2 else line for line in lines)
    lines, written = itertools.tee(lines)
    reader, previous = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    for cells in reader:
        text = "".join(itertools.islice(written, reader.line_num - previous))
        if any(cells := [cell.strip() for cell in cells]):
            is_quoted = '"' in text and all(
                f'"{cell}"' in text and separator not in cell for cell in cells[1:50] if cell
            )
            yield Row(cells, previous + 1, reader.line_num, bool(_COMMENT.match(cells[0])), is_quoted)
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
        stream, n_comments = _without_comments(file.read(), sample) if has_comments else (file, 0)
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
    return Body(frame.iloc[:, _as_slice(numeric)].to_numpy(np.float64), frame, description, n_comments)


def skipped(n_lines: int) -> list[str]:
    """The remark for a description, if there is any to make."""
    return [f"{n_lines:,} title or comment line{'s' * (n_lines > 1)} skipped"] if n_lines else []


def _without_comments(text: str, sample: Sample) -> tuple[IO[bytes], int]:
    """The entries, and the number of comments. pandas's own `comment` would also cut an id such as C#."""
    n_comments = 0

    def kept(line: re.Match[str]) -> str:
        nonlocal n_comments
        is_data = _is_data(next(_split([line[0]], sample.separator)).cells, sample.model)
        n_comments += not is_data
        return line[0] if is_data else ""

    if sample.has_attributes:
        text = _with_weights(text)
    if any(sign in text for sign in "#%/"):
        text = _COMMENT.sub(kept, text)
    return io.BytesIO(text.encode()), n_comments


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
