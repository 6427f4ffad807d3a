"""Where the data of a text table starts: telling its title, header and units from its numbers."""

import re
from typing import NamedTuple

from mpinmf.errors import InputError
from mpinmf.io.formats.tables.cells import (
    MISSING,
    are_units,
    are_years,
    as_floats,
    holds_numbers,
    is_counter,
    is_identifier,
    is_monotone,
    is_rising,
    is_text,
    is_whole,
)
from mpinmf.io.formats.tables.sample import Row, Sample, usual_length

# About as many cells are looked at to tell the columns of numbers.
_CELLS = 200


class Layout(NamedTuple):
    """The sampled rows of data, each cut or padded to the table's width, and the header above them."""

    header: list[str] | None
    body: list[list[str]]
    first_line: int
    n_skipped: int
    units: list[str] | None = None
    """The row of units between the header and the data."""

    @property
    def width(self) -> int:
        return len(self.body[0])

    def column(self, j: int) -> list[str]:
        return [cells[j] for cells in self.body]


def find_layout(sample: Sample, has_header: bool | None) -> Layout:
    records = sample.records
    length = usual_length(records)
    full = [row.cells for row in records if len(row.cells) == length]
    last = full[len(full) > 1 :][-max(3, _CELLS // length) :]
    numeric = [j for j, cells in enumerate(zip(*last, strict=True)) if holds_numbers(cells)]
    start = _first_row(sample, length, numeric)
    top, *below = sample.rows[start:]
    width = max(min(row.width, length) for row in [top, *below])
    body = [_fitted(row.cells, width) for row in below]
    cells = _fitted(top.cells, width)
    # R writes no heading above the names.
    is_quoted = top.is_quoted and not all(row.is_quoted for row in below)
    is_numbered = len(body) > 1 and is_counter([row[0] for row in body])
    is_short = (
        len(top.cells) == length - 1
        and top.width == width - 1
        and (0 not in numeric or is_text(cells[0]) or is_quoted or is_numbered or bool(has_header))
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
            top.is_comment
            or is_short
            or is_quoted
            or _is_header(top, cells, body, [j for j in numeric if j < width])
        )
    if not has_header and not top.is_comment:
        return Layout(None, [cells, *body], top.first_line, start)
    n_below, units = 0, None
    if has_header:
        cells, n_below = _joined_levels(cells, body)
        if len(body) > n_below + 1 and _gives_units(below[n_below], body[n_below], numeric):
            n_below, units = n_below + 1, body[n_below]
    if len(body) == n_below:
        raise InputError("there are no rows of numbers below the header.")
    first_line = [top, *below][n_below].last_line + 1
    return Layout(cells if has_header else None, body[n_below:], first_line, start, units)


def _gives_units(row: Row, cells: list[str], numeric: list[int]) -> bool:
    """Whether the row below the header does. Other words there may be a second header, or mean "missing"."""
    words = [cell for j in numeric[:_CELLS] for cell in cells[j : j + 1] if cell not in MISSING]
    if are_units(cells, numeric):
        return True
    if len(words) > 1 and all(map(is_text, words)):
        raise InputError(
            f"line {row.first_line} ({', '.join(row.cells[:6])[:80]}) is below the header, but holds no "
            "numbers. If it gives units, write `units` as its name, or put them in brackets where rows have "
            "no names. If it is no part of the data, delete it. Leave a missing value empty, or write NA."
        )
    return False


def _joined_levels(header: list[str], body: list[list[str]]) -> tuple[list[str], int]:
    """A header whose repeats the rows below it tell apart, as one row, and how many rows that took."""
    n = 0
    while n + 1 < len(body) and len(set(filled := list(filter(None, header[1:])))) < len(filled):
        corner, *level = body[n]
        level = [cell for cell, above in zip(level, header[1:], strict=True) if above]
        is_unnamed = not corner and all(row[0] for row in body[-2:])
        are_labels = all(map(is_text, level)) or all(are_years([cell]) for cell in level)
        if not all(level) or not (is_unnamed or are_labels):
            break
        header = [header[0], *(f"{a} {b}".strip() for a, b in zip(header[1:], body[n][1:], strict=True))]
        n += 1
    # pandas gives the index's name a row of its own.
    if n and not any(body[n][1:]):
        return [body[n][0], *header[1:]], n + 1
    return header, n


def _fitted(cells: list[str], width: int) -> list[str]:
    return cells[:width] + [""] * (width - len(cells))


def _first_row(sample: Sample, length: int, numeric: list[int]) -> int:
    """Where the header is, or else the first row of data. What lies above it is title or comment."""
    rows = sample.rows
    candidates: list[tuple[int, ...]] = []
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
        is_title = is_sparse and (is_text(next(filter(None, row.cells))) or row.width == 1 < length - 1)
        if numeric and not has_text and not is_title:
            if not candidates or (candidates[-1][0] == 0 and not row.cells[0]):
                return _first_of_data(rows, i, numeric)
            break
        if candidates and candidates[-1][-1] == i - 1 and _is_below_header(rows[i - 1], row, numeric):
            continue
        if len(row.cells) >= length - 1 and (not is_sparse or length == 1):
            # Words split at spaces fit the width by chance, so there the lowest line wins.
            rank = (
                (1, i)
                if sample.separator == " "
                else (1 + (2 * sum(map(is_text, cells)) > len(cells)), n_filled, -i)
            )
            candidates.append((*rank, i))
            if not numeric:
                break
    return max(candidates)[-1] if candidates else rows.index(sample.records[0])


def _is_below_header(above: Row, row: Row, numeric: list[int]) -> bool:
    """Whether units, or marks for missing values, follow a heading for each column of numbers."""
    headings, words = ([cell for j in numeric[:_CELLS] for cell in r.cells[j : j + 1]] for r in (above, row))
    if len(headings) != len(words) or not all(headings):
        return False
    are_marks = len(words) > 1 and (len(set(words)) == 1 or all(word[:1] in "([" for word in words))
    return are_marks or are_units(row.cells, numeric)


def _first_of_data(rows: list[Row], i: int, numeric: list[int]) -> int:
    """With no header between, the rows just above row i that hold a few numbers are data, not titles."""
    corner, *rest = rows[i].cells
    if not corner or is_identifier(corner) or (len(rest) > 1 and are_years(rest)):
        return i
    while i and not (above := rows[i - 1]).is_comment and len(above.cells) == len(rows[i].cells):
        cells = [above.cells[j] for j in numeric if j < len(above.cells)]
        if above.last_line + 1 < rows[i].first_line or any(map(is_text, cells)) or not any(cells):
            break
        i -= 1
    return i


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
    if is_identifier(corner.lstrip("#% ") or corner) and is_distinct:
        return True
    if not corner and all(names) and all(cells[1:]) and 0 not in numeric:
        return True
    if not corner and all(names) and all(cells[1:]) and is_distinct:
        if is_counter(names) or is_counter(numbers) or are_years(numbers):
            return True
        if all(map(is_whole, names)) and len(set(names)) == len(names):
            raise _unclear(top, "its first cell is empty, but the rest are numbers")

    below = [[row[j] for j in numeric if not is_text(cells[j])] for row in body[:10]]
    stands_out = not any(map(is_rising, below))
    if len(numbers) > 1 and are_years(numbers) and not any(are_years(row[:1]) for row in below):
        return True
    if any(map(is_text, values)):
        is_axis = (is_counter(numbers) and len(numbers) > 1) or (len(numbers) > 5 and is_monotone(numbers))
        if 2 * len(numbers) < len(values) or (is_axis and is_text(corner)):
            return True
        raise _unclear(top, "it holds both text and numbers")
    fractions = [not is_whole(cell) for row in below for cell in row]
    is_unlike = is_distinct and all(map(is_whole, numbers)) and sum(fractions) > 0.9 * len(fractions)
    if is_counter(numbers) and len(numbers) > 1:
        if is_unlike or (numbers[0] == "0" and len(numbers) > 4 and stands_out):
            return True
        if stands_out and len(numbers) > (2 if numbers[0] == "0" or 0 not in numeric else 3):
            raise _unclear(top, "its numbers count the columns")
    if is_unlike and len(numbers) > 2:
        raise _unclear(top, "its numbers are unlike those below")
    if is_distinct and len(numbers) > 1:
        is_named = 0 not in numeric and not _is_numbered_like(corner, names)
        is_ordered = len(numbers) > (2 if is_named else 5) and is_monotone(numbers)
        if is_ordered and 2 * sum(map(is_monotone, below)) <= len(below):
            raise _unclear(top, "its numbers are in order, and those below are not")
        if len(body) > 1 and _lies_far(numbers, [row[j] for row in body for j in numeric[:_CELLS]]):
            raise _unclear(top, "its numbers lie far outside those below")
        if is_named and len(names) > 1 and _is_unlike_names(corner, names):
            raise _unclear(top, "its first cell is unlike the names below")
    return False


def _lies_far(numbers: list[str], below: list[str]) -> bool:
    """Whether half the numbers are further from the range of those below than that range is wide."""
    values, others = as_floats(numbers[:_CELLS]), as_floats(below)
    low, high = min(others, default=0), max(others, default=0)
    n_far = sum(not 2 * low - high <= value <= 2 * high - low for value in values)
    return low < high and 2 * n_far >= len(values) > 0


def _is_numbered_like(corner: str, names: list[str]) -> bool:
    """Whether the corner is to some name as s0 is to s1."""
    return re.sub(r"\d+", "0", corner) in {re.sub(r"\d+", "0", name) for name in names}


def _is_unlike_names(corner: str, names: list[str]) -> bool:
    """Whether a word lacks what all the names have: a digit, a capital, or a single letter."""
    traits = (r"\d", r"[A-Z]", r"^.$")
    return corner[:1].isalpha() and any(
        not re.search(trait, corner) and all(re.search(trait, name) for name in names) for trait in traits
    )


def _unclear(top: Row, reason: str) -> InputError:
    return InputError(
        f"line {top.first_line} ({', '.join(top.cells[:6])[:80]}) could be a header or data: {reason}. "
        "Say which with --header or --no-header (header=True or False)."
    )
