"""Text tables: telling the title, the header and the names from the numbers."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mpinmf.arrays import Array
from mpinmf.errors import InputError
from mpinmf.io.cells import MISSING, are_years, is_counter, is_identifier, is_rising, is_text, is_whole
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.delimited import Row, Sample, read_body, take_sample, usual_length

# About as many cells are looked at to tell the columns of numbers.
_CELLS = 200
_TOTALS = {"total", "totals", "sum", "grand total"}


class Layout(NamedTuple):
    """The sampled rows of data, each cut or padded to the table's width, and the header above them."""

    header: list[str] | None
    body: list[list[str]]
    first_line: int
    n_skipped: int

    @property
    def width(self) -> int:
        return len(self.body[0])

    def column(self, j: int) -> list[str]:
        return [cells[j] for cells in self.body]


def read_table(path: Path, request: Request) -> Contents:
    sample = take_sample(path, request.encoding)
    return from_layout(sample, find_layout(sample, request.header), request)


def from_layout(sample: Sample, layout: Layout, request: Request) -> Contents:
    header, width = layout.header, layout.width
    headings = header or [str(j + 1) for j in range(width)]
    requested = request.fetch(headings, headings.index)
    # A spreadsheet's table need not start in its first column.
    used = [j for j in range(width) if (header and header[j]) or any(layout.column(j))]
    first = used[0]
    has_names = request.name_column
    if has_names is None:
        has_names = first not in requested.values() and _holds_names(layout, first)
    aside = {*requested.values(), *([first] if has_names else [])}
    suspects = (j for j, cell in enumerate(layout.body[0]) if cell in MISSING or is_text(cell))
    words = [j for j in suspects if j > first and j not in aside and _holds_words(layout.column(j))]
    unused = set(range(width)).difference(used) if header else ()
    texts = {*range(first), *aside, *words, *unused}
    numeric = [j for j in range(width) if j not in texts]
    if not numeric:
        raise InputError("no column holds numbers. For pairs of names, use --format edges.")
    if words and len(numeric) == 1 and request.name_column is None:
        raise InputError(
            "only one column holds numbers. If the lines are entries, give --format triplets or edges; "
            "if this is a table, give --name-column."
        )

    numbers, frame, spelling = read_body(sample, layout.first_line, width, numeric, texts, request.decimal)
    for j in texts - aside:
        if stray := next(
            (cell for cell in frame[j].tolist() if cell not in MISSING and not is_text(cell)), ""
        ):
            raise InputError(f"column {j + 1} starts with text or empty cells, but also holds {stray!r}.")
    row_names = frame[first].tolist() if has_names else None
    column_names = [header[j] for j in numeric] if header else None
    remarks = [f"{spelling} table", "a header" if header else "no header"]
    remarks.append("names in the first column" if has_names else "no name column")
    if layout.n_skipped:
        remarks.append(f"{layout.n_skipped} title or comment line{'s' * (layout.n_skipped > 1)} skipped")
    if words:
        remarks.append(f"text left out: column {', '.join(headings[j] for j in words)}")
    if row_names and _ends_in_total(numbers, row_names):
        remarks.append(f"the row {row_names.pop()} left out")
        numbers = numbers[:-1]
    if column_names and _ends_in_total(numbers.T, column_names):
        remarks.append(f"the column {column_names.pop()} left out")
        numbers = numbers[:, :-1]
    vectors = {name: frame[j].tolist()[: len(numbers)] for name, j in requested.items()}
    return Contents(numbers, ", ".join(remarks), row_names, column_names, vectors)


def find_layout(sample: Sample, has_header: bool | None) -> Layout:
    records = sample.records
    length = usual_length(records)
    full = [row.cells for row in records if len(row.cells) == length]
    last = full[len(full) > 1 :][-max(3, _CELLS // length) :]
    numeric = [j for j, cells in enumerate(zip(*last, strict=True)) if _holds_numbers(cells)]
    start = _first_row(sample, length, numeric)
    top, *below = sample.rows[start:]
    width = max(min(row.width, length) for row in [top, *below])
    body = [_fitted(row.cells, width) for row in below]
    cells = _fitted(top.cells, width)
    # R writes no heading above the names.
    is_short = (
        len(top.cells) == length - 1 and top.width == width - 1 and (0 not in numeric or is_text(cells[0]))
    )
    if top.is_comment:
        words = top.cells if top.cells[0].strip("#%") or len(top.cells) == length else top.cells[1:]
        cells = _fitted([words[0].lstrip("#% ") or words[0], *words[1:]], width)
    elif is_short and has_header is not False:
        cells = ["", *cells[:-1]]
    elif top.width > width:
        raise InputError(f"line {top.first_line} has {top.width} cells, but the lines below have {length}.")
    if has_header is None:
        has_header = (
            top.is_comment or is_short or _is_header(top, cells, body, [j for j in numeric if j < width])
        )
    if not has_header and not top.is_comment:
        return Layout(None, [cells, *body], top.first_line, start)
    if not body:
        raise InputError("there are no rows of numbers below the header.")
    return Layout(cells if has_header else None, body, top.last_line + 1, start)


def _fitted(cells: list[str], width: int) -> list[str]:
    return cells[:width] + [""] * (width - len(cells))


def _holds_numbers(cells: Sequence[str]) -> bool:
    if not any(map(is_text, cells)):
        return any(cells)
    filled = [cell for cell in cells if cell not in MISSING]
    return 2 * sum(map(is_text, filled)) <= len(filled)


def _holds_words(cells: list[str]) -> bool:
    """Text that starts with a digit may be a number with a unit, which must not be dropped."""
    filled = (cell for cell in cells if cell not in MISSING)
    first = next(filled, "0")
    return is_text(first) and not first.lstrip("-+.")[:1].isdigit() and all(map(is_text, filled))


def _first_row(sample: Sample, length: int, numeric: list[int]) -> int:
    """Where the header is, or else the first row of data. What lies above it is title or comment."""
    rows = sample.rows
    candidates: list[tuple[int, int, int]] = []
    for i, row in enumerate(rows):
        n_filled = sum(map(bool, row.cells))
        cells = [row.cells[j] for j in numeric[:_CELLS] if j < len(row.cells)]
        if row.is_comment:
            # numpy and QIIME write the header as a comment.
            words = row.cells[sample.separator == " " and not row.cells[0].strip("#%") :]
            if len(words) == length and not rows[min(i + 1, len(rows) - 1)].is_comment:
                candidates.append((0, i, i))
            continue
        has_text = any(map(is_text, cells))
        is_sparse = 2 * n_filled <= length or n_filled == 1 < length
        if numeric and not has_text and not (is_sparse and is_text(row.cells[0])):
            if not candidates or (candidates[-1][0] == 0 and not row.cells[0]):
                return i
            break
        if len(row.cells) >= length - 1 and (not is_sparse or length == 1):
            # Words split at spaces fit the width by chance, so there the lowest line wins.
            rank = (1, i) if sample.separator == " " else (n_filled, -i)
            candidates.append((*rank, i))
            if not numeric:
                break
    return max(candidates)[-1] if candidates else rows.index(sample.records[0])


def _is_header(top: Row, cells: list[str], body: list[list[str]], numeric: list[int]) -> bool:
    values = [cells[j] for j in numeric]
    if values and all(map(is_text, values[:_CELLS])):
        return True
    numbers = [cell for cell in values if cell and not is_text(cell)]
    corner, names = cells[0], [row[0] for row in body]
    if not body or not numeric:
        return any(map(is_text, values))
    if not numbers or set(numbers) <= MISSING:
        return any(map(is_text, values))
    is_distinct = len(set(numbers)) == len(numbers) and not MISSING & set(numbers)
    if is_identifier(corner) and is_distinct:
        return True
    if not corner and all(names) and all(cells[1:]) and is_distinct:
        if 0 not in numeric or is_counter(names) or is_counter(numbers) or are_years(numbers):
            return True
        if all(map(is_whole, names)) and len(set(names)) == len(names):
            raise _unclear(top, "its first cell is empty, but the rest are numbers")

    below = [[row[j] for j in numeric if not is_text(cells[j])] for row in body[:10]]
    stands_out = not any(map(is_rising, below))
    if len(numbers) > 1 and are_years(numbers) and not any(are_years(row[:1]) for row in below):
        return True
    if any(map(is_text, values)):
        if 2 * len(numbers) < len(values) or (is_counter(numbers) and is_text(corner) and len(numbers) > 1):
            return True
        raise _unclear(top, "it holds both text and numbers")
    fractions = [not is_whole(cell) for row in below for cell in row]
    is_unlike = is_distinct and all(map(is_whole, numbers)) and sum(fractions) > 0.9 * len(fractions)
    if is_counter(numbers) and len(numbers) > 1:
        if is_unlike or (numbers[0] == "0" and len(numbers) > 4 and stands_out):
            return True
        if stands_out and len(numbers) > (2 if numbers[0] == "0" or 0 not in numeric else 3):
            raise _unclear(top, "its numbers count the columns")
    if (is_unlike and len(numbers) > 2) or (len(numbers) > 5 and stands_out and is_rising(numbers)):
        raise _unclear(top, "its numbers are unlike those below")
    return False


def _unclear(top: Row, reason: str) -> InputError:
    return InputError(
        f"line {top.first_line} ({', '.join(top.cells[:6])[:80]}) could be a header or data: {reason}. "
        "Say which with --header or --no-header (header=True or False)."
    )


def _holds_names(layout: Layout, j: int) -> bool:
    cells = layout.column(j)
    if not _holds_numbers(cells) or (layout.header and not layout.header[j]):
        return True
    if layout.width == j + 1:
        return False
    if layout.header and (
        is_identifier(heading := layout.header[j]) or (heading == "X" and is_counter(cells))
    ):
        return True
    if not all(map(is_whole, cells)):
        return False
    if any(len(cell) > 1 and cell[0] == "0" for cell in cells):
        return True
    is_ordered = is_rising(cells) and not is_rising(layout.column(j + 1))
    if is_ordered and len(cells) >= (4 if is_counter(cells) or are_years(cells) else 8):
        raise InputError(
            f"the first column ({', '.join(cells[:3])}, ...) could be names or data: it holds rising whole "
            "numbers. Say which with --name-column or --no-name-column (name_column=True or False)."
        )
    return False


def _ends_in_total(numbers: Array, names: list[str]) -> bool:
    """Whether the last row is named as the sum of the others, and is."""
    if len(names) < 3 or names[-1].lower() not in _TOTALS:
        return False
    return np.allclose(np.nansum(numbers[:-1], axis=0), numbers[-1], rtol=1e-2)
