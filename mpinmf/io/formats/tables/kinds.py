"""Telling a list of entries from a table by its first lines."""

import numpy as np

from mpinmf.errors import InputError
from mpinmf.io.dataset import Request
from mpinmf.io.formats.registry import COUNT_WORDS
from mpinmf.io.formats.tables.cells import could_name, holds_numbers, is_text, is_whole, names_one
from mpinmf.io.formats.tables.columns import could_be_entries
from mpinmf.io.formats.tables.entries import VALUE_HEADING, entry_rows, has_header, known_heading
from mpinmf.io.formats.tables.evidence import FEW
from mpinmf.io.formats.tables.sample import Sample
from mpinmf.io.formats.tables.selection import selection

# Two columns of whole numbers this long are no table worth factorizing.
_MANY_PAIRS = 100


def kind_of_list(sample: Sample, request: Request) -> str | None:
    """Either "edges" or "triplets", or None for a table, which all its numbers may yet call in doubt."""
    if sample.has_attributes:
        return "edges"
    rows = entry_rows(sample)
    top, width = rows[0].cells, max(row.width for row in rows)
    heading = request.header is not False and known_heading(top)
    if not heading and (request.columns is not None or width > 4 + FEW):
        return None
    is_headed = has_header(rows) if request.header is None else request.header
    top = (top + [""] * width)[:width]
    chosen, dropped = selection(request, top)
    if heading and dropped.isdisjoint(heading.pair) and {*heading.pair} <= {*(chosen or heading.pair)}:
        ids = [cell for row in rows[1:] for j in heading.pair for cell in row.cells[j : j + 1] if cell]
        if could_name(ids):
            return "edges" if heading.is_graph else "triplets"
    body, used = [row.cells for row in rows[is_headed:]], [j for j in range(width) if j not in dropped]
    if chosen or not top[0] or not 2 <= len(used) <= 2 + FEW or min(map(len, body), default=0) < width:
        return None
    first, second, *further = ([cells[j] for cells in body] for j in used)
    if not all(is_whole(cell) or is_text(cell) for cell in first + second):
        return None
    repeats, n_values = len(set(first)) < len(first), sum(map(holds_numbers, further))
    is_key = len(set(zip(first, second, strict=True))) >= 0.98 * len(body)
    if all(map(is_text, second)):
        if not further and max(" ".join(side).count(" ") for side in (first, second)) > 5 * len(body):
            raise InputError(f"it holds sentences. If they are ids, give --format edges. {COUNT_WORDS}")
        are_ids = repeats or not set(first).isdisjoint(second)
        if not further or (are_ids and len(further) == n_values == 1):
            return "triplets" if further else "edges"
        is_doubtful = (are_ids and n_values < 2) or (not is_headed and (are_ids or len(further) == 1))
    elif is_headed:
        is_marked = VALUE_HEADING.fullmatch(top[used[-1]]) or all(names_one(top[j]) for j in used[:2])
        is_doubtful = repeats and len(further) < 2 and (all(map(is_text, first)) or bool(is_marked))
    elif all(map(is_text, first)):
        is_doubtful = repeats and (is_key or len(further) < 2)
    elif not further and is_key and len(body) >= _MANY_PAIRS and len({*first, *second}) < 2 * len(body):
        return "edges"
    else:
        has_counts = rows[0] != sample.records[0] and not is_text(sample.records[0].cells[0])
        is_doubtful = has_counts or _are_like_entries(first, second, further, is_key)
    if is_doubtful:
        raise could_be_entries(f"its lines are like {' '.join(body[0][:width])[:60]!r}")
    return None


def _are_like_entries(first: list[str], second: list[str], further: list[list[str]], is_key: bool) -> bool:
    """Whether lines of numbers under no header are. Three columns of counts are alike, and no key."""
    if not further or not all(map(is_whole, first + second)):
        return len(further) < 2
    rows, columns = np.array([first, second], np.int64)
    if len(rows) >= 8 and is_key and (np.diff(rows) >= 0).all() and len(set(first)) < len(first):
        return True
    if len(further) > 1 or not all(map(is_whole, further[0])):
        return len(further) == 1
    values = np.array(further[0], np.int64)
    means = [side.mean() for side in (rows, columns, values)]
    are_alike = max(means) <= 3 * min(means) + 1 and values.min() < values.max()
    are_spread = len({*first, *second}) < max(rows.max(), columns.max()) / 2
    return not (are_alike and (not is_key or not values.all() or are_spread))
