"""Lists of entries: a row's id, a column's id and perhaps a value on each line."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import coo_array

from mpinmf.errors import InputError
from mpinmf.io.cells import is_identifier, is_text, is_whole
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.delimited import Row, Sample, read_body, take_sample, usual_length
from mpinmf.io.naming import as_names
from mpinmf.optional import require

_EDGE_HEADER = re.compile(
    r"(?i:(?:source|src|from)\w* (?:target|dst|dest|to)\w*|u v|([a-z]{2,})_?[1a] \1_?[2b])"
)
_TRIPLET_HEADER = re.compile(
    r"(?i:i j|(?:row|user|doc|cell)[a-z_]* (?:col|item|movie|product|word|term|gene|feature)[a-z_]*)"
)


def format_by_header(cells: list[str]) -> str | None:
    """`edges` or `triplets`, if the first two cells are words that head such a list."""
    pair = " ".join(cells[:2])
    return (
        "edges" if _EDGE_HEADER.fullmatch(pair) else "triplets" if _TRIPLET_HEADER.fullmatch(pair) else None
    )


def read_triplets(path: Path, request: Request) -> Contents:
    return from_entries(take_sample(path, request.encoding), request, is_graph=False)


def read_edges(path: Path, request: Request) -> Contents:
    return from_entries(take_sample(path, request.encoding), request, is_graph=True)


def entry_rows(sample: Sample) -> list[Row]:
    """The sampled header, if any, and entries. A title above them is text of another width."""
    records = sample.records
    width = usual_length([row._replace(cells=row.cells[: row.width]) for row in records])
    start = next(i for i, row in enumerate(records) if row.width == width or not is_text(row.cells[0]))
    return records[start:]


def has_header(rows: list[Row]) -> bool:
    top, below = rows[0].cells, rows[1:]
    if not top[0] or format_by_header(top) or all(map(is_identifier, top[:2])):
        return True
    return bool(below) and any(
        is_text(cell) and not any(is_text(other) for row in below for other in row.cells[j : j + 1])
        for j, cell in enumerate(top)
    )


def from_entries(sample: Sample, request: Request, *, is_graph: bool) -> Contents:
    """Ids become names, in sorted order. Entries that repeat are summed."""
    rows = entry_rows(sample)
    is_headed = has_header(rows) if request.header is None else request.header
    # pandas and R put their own row numbers first, under an empty heading.
    skip = int(is_headed and not rows[0].cells[0])
    width = max(row.width for row in rows[:2])
    if width - skip not in (2, 3):
        raise InputError(
            f"line {rows[0].first_line} has {width} cells; expected two ids and perhaps a value."
        )
    first_line = rows[0].last_line + 1 if is_headed else rows[0].first_line
    pair, value = [skip, skip + 1], list(range(skip + 2, width))

    # As numbers, 007 and 7 would be one id.
    ids = [cell for row in rows[is_headed:] for cell in row.cells[skip : skip + 2]]
    are_numbers = all(is_whole(cell) and str(int(cell)) == cell for cell in ids)
    for texts in ([], pair) if are_numbers else (pair,):
        body = read_body(sample, first_line, width, value, texts, request.decimal, has_comments=True)
        if all(body.frame[j].dtype.kind == "i" for j in pair):
            break
    sources, targets = (body.frame[j].to_numpy() for j in pair)
    if texts and "" in (ids := [*set(sources), *set(targets)]):
        raise InputError("a line has an empty id.")
    if texts and all(is_whole(cell) and str(int(cell)) == cell for cell in ids):
        sources, targets = sources.astype(np.int64), targets.astype(np.int64)

    pandas = require("pandas", "reading a list of entries")
    (i, row_ids), (j, column_ids) = (pandas.factorize(side, sort=True) for side in (sources, targets))
    is_square = _name_the_same_nodes(row_ids, column_ids, is_graph)
    if is_square:
        nodes = np.union1d(row_ids, column_ids)
        i, j = nodes.searchsorted(row_ids)[i], nodes.searchsorted(column_ids)[j]
        row_ids = column_ids = nodes
    values = body.numbers[:, 0] if value else np.ones(len(i))
    matrix = coo_array((values, (i, j)), shape=(len(row_ids), len(column_ids))).tocsr()

    remarks = [f"{body.description} {'edge list' if is_graph else 'triplets'}"]
    remarks += ["a header" if is_headed else "no header", "weighted" if value else "unweighted"]
    remarks.append(
        "rows and columns are the same nodes" if is_square else "rows and columns have their own ids"
    )
    if repeats := len(i) - matrix.nnz:
        remarks.append(f"{repeats:,} repeated entries summed")
    return Contents(matrix, ", ".join(remarks), as_names(row_ids), as_names(column_ids))


def _name_the_same_nodes(row_ids: Any, column_ids: Any, is_graph: bool) -> bool:
    """Outside a graph, row 3 and column 3 have nothing in common, but a shared name is no accident."""
    shared = len(set(row_ids.tolist()) & set(column_ids.tolist()))
    if is_graph:
        return shared > 0
    if row_ids.dtype.kind == "i":
        return shared == len(row_ids) == len(column_ids)
    return 2 * shared >= min(len(row_ids), len(column_ids))
