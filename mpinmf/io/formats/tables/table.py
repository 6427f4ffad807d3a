"""Text tables."""

import re

import numpy as np

from mpinmf.errors import InputError
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.tables.body import read_body
from mpinmf.io.formats.tables.cells import MISSING, are_years, as_floats, direction, holds_numbers, is_text
from mpinmf.io.formats.tables.columns import Columns, Loaded, from_columns, holds_ids
from mpinmf.io.formats.tables.layout import find_layout
from mpinmf.io.formats.tables.sample import Sample
from mpinmf.io.formats.text import as_names
from mpinmf.io.spreadsheet import unescaped


def from_table(sample: Sample, request: Request) -> Contents:
    header, rows, first_line, n_skipped, notes = find_layout(sample, request.header)
    cells, width = list(map(list, zip(*rows, strict=True))), len(rows[0])
    headings = list(map(unescaped, header or [""] * width))
    # A spreadsheet's table need not start in its first column.
    used = [j for j in range(width) if headings[j] or any(cells[j])]
    used = used if header else list(range(used[0], width))
    blank = set(range(width)).difference(used) if request.columns is request.drop_columns is None else set()

    def load(numeric: list[int], words: list[int]) -> Loaded:
        texts = set(range(width)).difference(numeric)
        body = read_body(sample, first_line, width, numeric, texts, request.decimal)
        for j in [*words, *blank]:
            for stray in (
                cell for cell in body.frame[j].tolist() if cell not in MISSING and not is_text(cell)
            ):
                raise InputError(
                    f"column {j + 1} starts with text or empty cells, but also holds {stray!r}. "
                    f"If it is no data, give --drop-columns {j + 1}."
                )
        about = f"{body.description} table, {'a' if header else 'no'} header{skipped(n_skipped)}"
        return body.numbers, lambda j: list(map(unescaped, as_names(body.frame[j]))), about, body.faults

    def holds_words(j: int) -> bool:
        """Text that starts with a digit may be a number with a unit, which must not be dropped."""
        filled = [cell for cell in cells[j] if cell not in MISSING]
        return bool(filled) and all(map(is_text, filled)) and not re.fullmatch(r"[-+.]*\d[^/:-]*", filled[0])

    def has_names(j: int) -> bool:
        if not holds_numbers(cells[j]) or j + 1 == width:
            return not holds_numbers(cells[j]) or bool(header and not headings[j])
        is_padded = any(re.fullmatch(r"0\d+", cell) for cell in cells[j]) and "".join(cells[j]).isdecimal()
        return is_padded or holds_ids(columns, j, True) or _is_axis(cells[j], cells[j + 1], request)

    columns = Columns(headings, bool(header), cells.__getitem__, holds_words, has_names, load)
    return from_columns(columns, request, used, notes)


def skipped(n_lines: int) -> str:
    return f", {n_lines:,} title or comment line{'s' * (n_lines > 1)} skipped" * bool(n_lines)


def _is_axis(cells: list[str], beside: list[str], request: Request) -> bool:
    """Whether a first column is in order, where `--columns` leaves it out. Otherwise that is a question."""
    way = direction(cells)
    # The fast axis of a large grid is in order too, beside one that has not yet moved.
    if len(cells) < 4 or not way or way == direction(beside) or (len(cells) >= 8 and len(set(beside)) == 1):
        return False
    steps, are_ids = np.diff(as_floats(cells)), len(cells) >= 8 and way > 0 and "".join(cells).isdecimal()
    # Steps such as a third are rounded when written.
    is_axis = np.allclose(steps, steps[0], rtol=0.02, atol=0) or are_years(cells) or are_ids
    if is_axis and request.columns is None:
        raise InputError(
            f"the first column ({', '.join(cells[:3])}, ...) could be names or data: its numbers are in "
            "order. Say which with --name-column or --no-name-column (name_column=True or False)."
        )
    return is_axis
