"""Text tables."""

from pathlib import Path

import numpy as np

from mpinmf.errors import InputError
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.tables.body import read_body, skipped
from mpinmf.io.formats.tables.cells import (
    MISSING,
    are_years,
    as_floats,
    holds_numbers,
    is_counter,
    is_identifier,
    is_monotone,
    is_rising,
    is_text,
    is_whole,
    names_one,
)
from mpinmf.io.formats.tables.columns import Columns, Loaded, from_columns, holds_ids
from mpinmf.io.formats.tables.layout import Layout, find_layout
from mpinmf.io.formats.tables.sample import Sample, sample_file
from mpinmf.io.formats.text import as_names
from mpinmf.io.spreadsheet import unescaped


def read_table(path: Path, request: Request) -> Contents:
    return from_table(sample_file(path, request), request)


def from_table(sample: Sample, request: Request) -> Contents:
    layout = find_layout(sample, request.header)
    header, width = layout.header, layout.width
    headings = list(map(unescaped, header or [""] * width))
    # A spreadsheet's table need not start in its first column.
    used = [j for j in range(width) if headings[j] or any(layout.column(j))]
    notes = [f"a row of units skipped: {', '.join(filter(None, layout.units))[:60]}"] if layout.units else []
    if about_genes := _featurecounts_annotation(layout, request):
        notes.append("annotation left out (featureCounts' own): column Chr, Start, End, Strand, Length")
    used = used if header else list(range(used[0], width))
    is_told = request.columns is not None or request.drop_columns is not None
    blank = set() if is_told else set(range(width)).difference(used)
    used = [j for j in used if j not in about_genes]

    def load(numeric: list[int], words: list[int]) -> Loaded:
        texts = set(range(width)).difference(numeric)
        body = read_body(sample, layout.first_line, width, numeric, texts, request.decimal)
        for j in [*words, *blank]:
            if stray := next(
                (cell for cell in body.frame[j].tolist() if holds_numbers([cell]) and cell not in MISSING), ""
            ):
                raise InputError(
                    f"column {j + 1} starts with text or empty cells, but also holds {stray!r}. "
                    f"If it is no data, give --drop-columns {j + 1}."
                )
        remarks = [
            f"{body.description} table",
            "a header" if header else "no header",
            *skipped(layout.n_skipped),
        ]
        return Loaded(
            body.numbers,
            lambda j: list(map(unescaped, as_names(body.frame[j]))),
            ", ".join(remarks),
            body.faults,
        )

    columns = Columns(headings, bool(header), layout.column, lambda j: _holds_words(layout, j), load)
    return from_columns(columns, request, used, lambda j: _holds_names(layout, columns, j, request), notes)


def _featurecounts_annotation(layout: Layout, request: Request) -> range:
    """A length is much like a count, so the format's own five columns are known as a whole."""
    headings = [heading.lower() for heading in (layout.header or [])[:7]]
    for j in (1, 2) if request.columns is None else ():
        is_headed = headings[j : j + 5] == ["chr", "start", "end", "strand", "length"]
        if is_headed and not "".join(layout.column(j + 3)).strip("+-.;'"):
            return range(j, j + 5)
    return range(0)


def _holds_words(layout: Layout, j: int) -> bool:
    """Text that starts with a digit may be a number with a unit, which must not be dropped."""
    filled = (row[j] for row in layout.body if row[j] not in MISSING)
    first = next(filled, "0")
    return is_text(first) and not first.lstrip("-+.")[:1].isdigit() and all(map(is_text, filled))


def _holds_names(layout: Layout, columns: Columns, j: int, request: Request) -> bool:
    cells, heading = layout.column(j), columns.headings[j]
    if not holds_numbers(cells) or (layout.header and not heading):
        return True
    if layout.width == j + 1:
        return False
    are_whole, are_distinct = all(map(is_whole, cells)), len(set(cells)) == len(cells)
    if (
        names_one(heading)
        or (is_identifier(heading) and are_distinct)
        or holds_ids(columns, j, is_leading=False)
    ):
        return True
    if (heading == "X" and is_counter(cells)) or (
        are_whole and any(cell[0] == "0" and cell[1:] for cell in cells)
    ):
        return True
    # The fast axis of a large grid is in order too, beside one that has not yet moved.
    if len(cells) < 4 or not is_monotone(cells) or (len(cells) >= 8 and len(set(layout.column(j + 1))) == 1):
        return False
    steps = np.diff(as_floats(cells))
    # Steps such as a third are rounded when written.
    is_even = np.allclose(steps, steps[0], rtol=0.02, atol=0)
    is_axis = is_even or are_years(cells) or (are_whole and len(cells) >= 8 and is_rising(cells))
    is_axis = is_axis and not is_rising(layout.column(j + 1)[:: 1 if is_rising(cells) else -1])
    if is_axis and request.columns is None:
        raise InputError(
            f"the first column ({', '.join(cells[:3])}, ...) could be names or data: its numbers are in "
            "order. Say which with --name-column or --no-name-column (name_column=True or False)."
        )
    return is_axis
