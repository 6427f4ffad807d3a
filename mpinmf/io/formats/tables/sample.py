"""The first lines of a text file: finding their separator, and splitting them into cells."""

import csv
import io
import itertools
import re
import statistics
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, NamedTuple

from mpinmf.errors import InputError
from mpinmf.io.dataset import Request
from mpinmf.io.formats.tables.cells import MISSING, is_number, is_text
from mpinmf.io.formats.text import not_text, open_text, read_whole

SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space"}
# A spreadsheet's #N/A or #DIV/0! starts no comment.
COMMENT = re.compile(r"^[ \t]*(?:#(?!N/A|[A-Z/0]+[!?])|%|//).*", re.MULTILINE)
_LINES, _CHARACTERS, _LEAST_LINES = 120, 20_000, 8
Opener = Callable[[], AbstractContextManager[IO[str]]]


class Row(NamedTuple):
    """A record that is not blank. It `is_quoted` if its numbers too are, though nothing calls for that."""

    cells: list[str]
    first_line: int
    last_line: int
    is_comment: bool
    is_quoted: bool

    @property
    def width(self) -> int:
        """Up to the last cell that holds something."""
        return next(j for j in range(len(self.cells), 0, -1) if self.cells[j - 1])


class Sample(NamedTuple):
    """A file's first `rows`, the `records` among them that are no comments, and a `model` row of data."""

    opened: Opener
    separator: str
    rows: list[Row]
    records: list[Row]
    model: list[str]

    def all_rows(self, first_line: int) -> Iterator[Row]:
        """Slow, so only to explain what pandas found."""
        with self.opened() as file:
            yield from (row for row in split(file, self.separator) if row.first_line >= first_line)


def sample_file(path: Path, request: Request) -> Sample:
    sample = _sample(lambda: open_text(path, request.encoding), request.decimal, None)
    if "\0" in "".join(sample.rows[0].cells):
        raise not_text(path, request.encoding)
    # pandas' quick parser does not take MovieLens's separator.
    lines = [sample.separator.join(row.cells) for row in sample.records[-9:]]
    if all(re.fullmatch("[^\t,;:]+(?:::[^\t,;:]+)+", line) for line in lines[len(lines) > 1 :]):
        return sample_text(read_whole(path, request.encoding).replace("::", "\t"), request.decimal)
    return sample


def sample_text(text: str, decimal: str | None = None, separator: str | None = None) -> Sample:
    data = text.encode()
    return _sample(lambda: io.TextIOWrapper(io.BytesIO(data), "utf-8"), decimal, separator)


def _sample(opened: Opener, decimal: str | None, separator: str | None) -> Sample:
    lines, plain = [], []
    with opened() as file:
        for line in file:
            lines.append(line)
            plain += [line] * bool(line.strip() and not COMMENT.match(line))
            if len(plain) >= (_LEAST_LINES if sum(map(len, plain)) > _CHARACTERS else _LINES):
                break
    separator = separator or _separator(plain or lines, decimal)
    rows = list(split(lines, separator))
    records = [row for row in rows if not row.is_comment]
    # Where every name starts with a comment's mark, at most the header is without one.
    models = [row.cells for row in (records if len(records) > 1 else rows)]
    model = max(reversed(models[len(models) // 2 :]), key=lambda cells: sum(map(bool, cells)), default=[])
    has_marked_names = any(COMMENT.match(cell) for row in records for cell in row.cells[1:2])
    for i, row in enumerate(rows):
        # Above the data, a line of words alone may be a remark or a header of the same width.
        may_be_data = has_marked_names or (records and row.first_line > records[0].first_line)
        if row.is_comment and is_like(row.cells, model) and (may_be_data or any(map(is_number, row.cells))):
            rows[i] = row._replace(is_comment=False)
    if not (records := [row for row in rows if not row.is_comment]):
        raise InputError("the file has only blank lines and comments.")
    return Sample(opened, separator, rows, records, model)


def is_like(cells: list[str], model: list[str]) -> bool:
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
    lines, splitting = lines[len(lines) // 2 :][-9:], ""
    # Commas are decimal if spaces split the lines into numbers. One number after a word may be `Site 1,5`.
    spaced = [row.cells[is_text(row.cells[0]) : 20] for row in split(lines, " ")]
    are_decimal = all(len(cells) > (decimal != ",") for cells in spaced) and all(
        cell in MISSING or (is_number(cell) and cell[-1] != ",") for cells in spaced for cell in cells
    )
    for separator in SEPARATORS:
        rows = [row.cells for row in split(lines, separator) if len(row.cells) > 1]
        # A name such as gi|1000|ref has its comma-separated numbers in its last cell.
        is_in_names = separator in ";|" and all(
            not is_number(cells[-1]) and any(map(is_number, cells[-1].split(",")[1:])) for cells in rows
        )
        if 2 * len(rows) < len(lines) or is_in_names or (separator == "," and are_decimal):
            continue
        if any(is_number(cell) for cells in rows for cell in cells[1:]):
            return (separator == " " and splitting) or separator
        # A line that merely ends in a tab is not split by it.
        splitting = splitting or separator * any(any(cells[1:]) for cells in rows)
    return splitting or "\t"


def split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    # A quote in a comment must not swallow the lines below.
    lines = (line.replace('"', "") if line[:1] in "#%" and line.count('"') % 2 else line for line in lines)
    lines, written = itertools.tee(lines)
    reader, previous = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    for cells in reader:
        text = "".join(itertools.islice(written, reader.line_num - previous))
        if any(cells := [cell.strip() for cell in cells]):
            quoted = (f'"{cell}"' in text and separator not in cell for cell in cells[1:50] if cell)
            is_quoted = '"' in text and all(quoted)
            yield Row(cells, previous + 1, reader.line_num, bool(COMMENT.match(cells[0])), is_quoted)
        previous = reader.line_num


def usual(lengths: list[int]) -> int:
    """The commonest, with ties going to the later rows, which are no title or header."""
    return statistics.mode(reversed(lengths[len(lengths) // 3 :]))
