"""Telling a table, a list of entries, docword and GCT apart by their first lines."""

from pathlib import Path

from mpinmf.errors import InputError
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.docword import is_docword, read_docword
from mpinmf.io.formats.gct import from_gct, is_gct
from mpinmf.io.formats.matrix_market.reader import read_matrix_market
from mpinmf.io.formats.tables.cells import could_name, is_text, is_whole
from mpinmf.io.formats.tables.entries import (
    entry_rows,
    from_entries,
    has_header,
    is_value_heading,
    known_heading,
)
from mpinmf.io.formats.tables.sample import Sample, take_sample
from mpinmf.io.formats.tables.table import from_table

# Two columns of whole numbers this long are no table worth factorizing.
_MANY_PAIRS = 100


def read_text(path: Path, request: Request) -> Contents:
    sample = take_sample(path, request.encoding, request.decimal)
    if sample.rows[0].cells[0].lower().startswith("%%matrixmarket"):
        return read_matrix_market(path, request)
    if is_gct(sample):
        return from_gct(sample, request)
    if is_docword(sample):
        return read_docword(path, request)
    kind = _kind(sample, request) if request.name_column is None else "table"
    if kind == "table":
        return from_table(sample, request)
    return from_entries(sample, request, is_graph=kind == "edges")


def _kind(sample: Sample, request: Request) -> str:
    if sample.has_attributes:
        return "edges"
    rows = entry_rows(sample)
    top, width = rows[0].cells, max(row.width for row in rows)
    if request.header is not False and (heading := known_heading(top)):
        ids = [cell for row in rows[1:] for j in heading.pair for cell in row.cells[j : j + 1] if cell]
        if could_name(ids):
            return "edges" if heading.is_graph else "triplets"
    if width not in (2, 3) or min(len(row.cells) for row in rows) < width:
        return "table"
    is_headed = has_header(rows) if request.header is None else request.header
    first, second = ([row.cells[j] for row in rows[is_headed:]] for j in (0, 1))
    if not first or not top[0] or not all(is_whole(cell) or is_text(cell) for cell in first + second):
        return "table"
    if all(map(is_text, second)) and not any(is_text(cell) for row in rows[1:] for cell in row.cells[2:]):
        return "edges" if width == 2 else "triplets"
    repeats = len(set(first)) < len(first)
    if is_headed:
        if not (repeats and (all(map(is_text, first)) or is_value_heading(top[width - 1]))):
            return "table"
    elif all(map(is_text, first)) and not repeats:
        return "table"
    elif width == 2 and len(first) >= _MANY_PAIRS and len({*first, *second}) < 2 * len(first):
        return "edges"
    raise InputError(
        f"its {width} columns could be a table, or a list of entries ({' '.join(top[:width])[:60]}). "
        "Say which with --format table, triplets (rows and columns differ) or edges (a graph)."
    )
