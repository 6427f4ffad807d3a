"""Telling a list of entries from a table by its first lines."""

import numpy as np

from mpinmf.errors import InputError
from mpinmf.io.dataset import Request
from mpinmf.io.formats.registry import COUNT_WORDS
from mpinmf.io.formats.tables.cells import as_floats, could_name, holds_numbers, is_identifier, is_text
from mpinmf.io.formats.tables.columns import could_be_entries
from mpinmf.io.formats.tables.entries import entry_rows, has_attributes, has_header, known_heading
from mpinmf.io.formats.tables.evidence import FEW, are_entries
from mpinmf.io.formats.tables.sample import Sample
from mpinmf.io.formats.tables.selection import selection


def kind_of(sample: Sample, request: Request) -> str:
    """One of "edges", "triplets" and "table", which all its numbers may yet call in doubt."""
    if has_attributes(sample):
        return "edges"
    rows = entry_rows(sample)
    top, width = rows[0].cells, max(row.width for row in rows)
    heading = request.header is not False and known_heading(top)
    if not heading and (request.columns is not None or width > 4 + FEW):
        return "table"
    is_headed = has_header(rows) if request.header is None else request.header
    chosen, dropped = selection(request, top := (top + [""] * width)[:width])
    body, used = [row.cells for row in rows[is_headed:]], [j for j in range(width) if j not in dropped]
    ids = [cell for j in (heading.pair if heading else used[:2]) for row in body for cell in row[j : j + 1]]
    if heading and {*heading.pair} <= {*(chosen or used)} and could_name(ids):
        return "edges" if heading.is_graph else "triplets"
    is_full = min(map(len, body), default=0) >= width and could_name(ids)
    if chosen or not top[0] or not 2 <= len(used) <= 2 + FEW or not is_full:
        return "table"
    first, second, *further = columns = [[cells[j] for cells in body] for j in used]
    repeats, n_values = len(set(first)) < len(first), sum(map(holds_numbers, further))
    is_key = (n_pairs := len(set(zip(first, second, strict=True)))) >= 0.98 * len(body)
    if all(map(is_text, second)):
        if not further and max(" ".join(side).count(" ") for side in (first, second)) > 5 * len(body):
            raise InputError(f"it holds sentences. If they are ids, give --format edges. {COUNT_WORDS}")
        are_ids = repeats or not set(first).isdisjoint(second)
        if not further or (are_ids and len(further) == n_values == 1):
            return "triplets" if further else "edges"
        is_doubtful = (are_ids and n_values < 2) or (not is_headed and (are_ids or len(further) == 1))
    elif any(map(is_text, first + second)) or all(is_identifier(top[j]) for j in used[:2]):
        is_doubtful = repeats and (len(further) < 2 or (is_key and not is_headed))
    else:
        has_counts = rows[0] != sample.records[0] and not is_text(sample.records[0].cells[0])
        numbers = np.column_stack(list(map(as_floats, columns)))
        is_doubtful = not is_headed and (has_counts or are_entries(numbers, is_bare=True))
        # Two bare columns this long that are like ids are no table worth factorizing.
        if is_doubtful and not further and 100 <= len(body) == n_pairs:
            return "edges"
        is_doubtful |= not is_headed and is_key and len(body) >= 100 and len(further) < 2
    if is_doubtful:
        raise could_be_entries(f"its lines are like {' '.join(body[0][:width])[:60]!r}")
    return "table"
