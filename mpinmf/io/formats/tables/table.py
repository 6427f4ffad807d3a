"""Text tables: telling the columns of names, ids and text from those of numbers."""

import re
from pathlib import Path

import numpy as np

from mpinmf.errors import InputError
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.tables.body import read_body, skipped
from mpinmf.io.formats.tables.cells import (
    MISSING,
    are_years,
    as_floats,
    as_ids,
    holds_numbers,
    is_counter,
    is_identifier,
    is_monotone,
    is_rising,
    is_text,
    is_whole,
)
from mpinmf.io.formats.tables.columns import Columns, find_roles, is_key, is_plural, names_from, places_of
from mpinmf.io.formats.tables.layout import Layout, find_layout
from mpinmf.io.formats.tables.margins import without_totals
from mpinmf.io.formats.tables.sample import Sample, take_sample

_FOOTER = re.compile(r"[*#©]|(?:source|note)s?\b|.*: ", re.IGNORECASE)


def read_table(path: Path, request: Request) -> Contents:
    return from_table(take_sample(path, request.encoding, request.decimal), request)


def from_table(sample: Sample, request: Request) -> Contents:
    layout = find_layout(sample, request.header)
    header, width = layout.header, layout.width
    headings = header or [str(j + 1) for j in range(width)]
    requested = request.fetch(headings, headings.index)
    # A spreadsheet's table need not start in its first column.
    used = [j for j in range(width) if (header and header[j]) or any(layout.column(j))]
    first, kept = used[0], places_of(request.kept_columns, header or [])
    columns = Columns(
        headings, layout.column, lambda j: holds_numbers(layout.column(j)), lambda j: _holds_words(layout, j)
    )
    has_names = request.name_column
    if has_names is None:
        has_names = first not in {*requested.values(), *kept} and _holds_names(layout, columns, first)
    free = [j for j in used[1:] if j not in requested.values()]
    ids, keys, words, notes = find_roles(
        columns,
        free,
        kept,
        [first] if has_names else [],
        leading=bool(header) and has_names,
        later=bool(header) and request.name_column is not False,
    )
    aside = {*requested.values(), *ids, *keys}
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

    numbers, frame, spelling, _ = read_body(sample, layout.first_line, width, numeric, texts, request.decimal)
    for j in texts - aside:
        if stray := next(
            (cell for cell in frame[j].tolist() if cell not in MISSING and not is_text(cell)), ""
        ):
            raise InputError(f"column {j + 1} starts with text or empty cells, but also holds {stray!r}.")
    row_names = names_from([as_ids(frame[j].tolist()) for j in ids]) if has_names else None
    column_names = [header[j] for j in numeric] if header else None
    remarks = [f"{spelling} table", "a header" if header else "no header"]
    if layout.units:
        notes.append(f"a row of units skipped: {', '.join(filter(None, layout.units))[:60]}")
    if len(ids) > 1:
        remarks.append(f"names and ids in columns {columns.listed(ids)}")
    else:
        remarks.append("names in the first column" if has_names else "no name column")
    remarks += skipped(layout.n_skipped)
    while row_names and _FOOTER.match(row_names[-1]) and np.isnan(numbers[-1]).all():
        notes.append(f"a footer skipped: {row_names.pop()[:60]}")
        numbers = numbers[:-1]
    numbers, rows = without_totals(numbers, row_names, column_names, request, notes)
    vectors = {name: frame[j].tolist()[rows] for name, j in requested.items()}
    return Contents(numbers, ", ".join(remarks + notes), row_names, column_names, vectors, notes=tuple(notes))


def _holds_words(layout: Layout, j: int) -> bool:
    """Text that starts with a digit may be a number with a unit, which must not be dropped."""
    filled = (row[j] for row in layout.body if row[j] not in MISSING)
    first = next(filled, "0")
    return is_text(first) and not first.lstrip("-+.")[:1].isdigit() and all(map(is_text, filled))


def _holds_names(layout: Layout, columns: Columns, j: int) -> bool:
    cells = layout.column(j)
    if not holds_numbers(cells) or (layout.header and not layout.header[j]):
        return True
    if layout.width == j + 1:
        return False
    heading = layout.header[j] if layout.header else ""
    are_whole = all(map(is_whole, cells))
    are_counts = is_plural(heading) and len(set(cells)) < len(cells)
    if (is_identifier(heading) and not are_counts) or is_key(columns, j):
        return True
    if heading == "X" and is_counter(cells):
        return True
    if are_whole and any(len(cell) > 1 and cell[0] == "0" for cell in cells):
        return True
    if len(cells) < 4 or not is_monotone(cells):
        return False
    steps = np.diff(as_floats(cells))
    # Steps such as a third are rounded when written.
    is_even = len(steps) > 2 and np.allclose(steps, steps[0], rtol=0.02, atol=0)
    is_axis = is_even or are_years(cells) or (are_whole and len(cells) >= 8 and is_rising(cells))
    if is_axis and not is_rising(layout.column(j + 1)[:: 1 if is_rising(cells) else -1]):
        raise InputError(
            f"the first column ({', '.join(cells[:3])}, ...) could be names or data: its numbers are in "
            "order. Say which with --name-column or --no-name-column (name_column=True or False)."
        )
    return False
