"""The first lines of a text file: finding their separator, and splitting them into cells."""

import csv
import io
import itertools
import re
import statistics
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from mpinmf.errors import InputError
from mpinmf.io.dataset import Request
from mpinmf.io.formats.tables.cells import MISSING, is_number, is_text
from mpinmf.io.formats.text import not_text, open_text, read_whole

SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space"}
_SAMPLE_LINES, _SAMPLE_CHARACTERS, _LEAST_LINES = 120, 20_000, 8
# A spreadsheet's #N/A or #DIV/0! starts no comment.
_COMMENT = re.compile(r"^[ \t]*(?:#(?!N/A|[A-Z/0]+[!?])|%|//).*", re.MULTILINE)
# networkx ends each edge with a dictionary of its attributes.
_ATTRIBUTES = re.compile(r"\{(?:'.*)?\}$", re.MULTILINE)
_COLONS = re.compile(r"[^\t,;:]+(?:::[^\t,;:]+)+")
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

    opened: Callable[[], AbstractContextManager[IO[str]]]
    separator: str
    rows: list[Row]
    model: list[str]
    """The cells of a typical row of data."""
    has_attributes: bool = False
    """Whether it is networkx's edge list. Each dictionary is then read as its weight."""

    @property
    def records(self) -> list[Row]:
        return [row for row in self.rows if not row.is_comment]

    def all_rows(self, first_line: int) -> Iterator[Row]:
        """Slow, so only to explain what pandas found."""
        with self.opened() as file:
            for row in _split(file, self.separator):
                if row.first_line >= first_line:
                    yield row._replace(is_comment=row.is_comment and not _is_data(row.cells, self.model))


def sample_file(path: Path, request: Request) -> Sample:
    opened = partial(open_text, path, request.encoding)
    lines, plain = _first_lines(opened)
    if any("\0" in line for line in lines[:2]):
        raise not_text(path, request.encoding)
    # pandas' quick parser takes neither networkx's dictionaries nor MovieLens's separator.
    if plain and all(map(_ATTRIBUTES.search, plain)):
        text = _ATTRIBUTES.sub(_weight, read_whole(path, request.encoding))
        return replace(sample_text(text), has_attributes=True)
    if plain and all(map(_COLONS.fullmatch, plain[1:])) and "::" in plain[-1]:
        return sample_text(read_whole(path, request.encoding).replace("::", "\t"), request.decimal)
    return _sample(opened, lines, _separator(plain or lines, request.decimal))


def sample_text(text: str, decimal: str | None = None, separator: str | None = None) -> Sample:
    data = text.encode()

    def opened() -> IO[str]:
        return io.TextIOWrapper(io.BytesIO(data), "utf-8")

    lines, plain = _first_lines(opened)
    return _sample(opened, lines, separator or _separator(plain or lines, decimal))


def _first_lines(opened: Callable[[], AbstractContextManager[IO[str]]]) -> tuple[list[str], list[str]]:
    """All of them, and those that are neither blank nor comments."""
    lines, plain, n_characters = [], [], 0
    with opened() as file:
        for line in file:
            lines.append(line)
            if line.strip() and not _COMMENT.match(line):
                plain.append(line)
                n_characters += len(line)
            if len(plain) >= (_LEAST_LINES if n_characters > _SAMPLE_CHARACTERS else _SAMPLE_LINES):
                break
    return lines, plain


def _sample(
    opened: Callable[[], AbstractContextManager[IO[str]]], lines: list[str], separator: str
) -> Sample:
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
    sample = Sample(opened, separator, rows, model)
    if not sample.records:
        raise InputError("the file has only blank lines and comments.")
    return sample


def _weight(attributes: re.Match[str]) -> str:
    return weight[1] if (weight := _WEIGHT.search(attributes[0])) else "1"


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
    lines = [line[:1000] for line in lines if line.strip(f"{''.join(SEPARATORS)}\n")]
    lines = lines[len(lines) // 2 :][-9:]
    splitting: list[str] = []
    for separator in SEPARATORS:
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


def without_comments(text: str, sample: Sample) -> tuple[IO[bytes], int]:
    """The entries, and the number of comments. pandas's own `comment` would also cut an id such as C#."""
    n_comments = 0

    def kept(line: re.Match[str]) -> str:
        nonlocal n_comments
        is_data = _is_data(next(_split([line[0]], sample.separator)).cells, sample.model)
        n_comments += not is_data
        return line[0] if is_data else ""

    if any(sign in text for sign in "#%/"):
        text = _COMMENT.sub(kept, text)
    return io.BytesIO(text.encode()), n_comments
