"""Lists of entries: a row's id, a column's id and perhaps a value on each line."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array

from mpinmf.errors import InputError
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.tables.body import read_body, skipped
from mpinmf.io.formats.tables.cells import as_ids, is_identifier, is_plain_whole, is_text
from mpinmf.io.formats.tables.sample import Row, Sample, take_sample, usual_length
from mpinmf.io.naming import as_names
from mpinmf.runtime.optional import require

_NODE = "(?:node|vertex|protein)"
# Whether the list is a graph, and the headings of its two columns of ids.
_ID_HEADINGS = [
    (
        is_graph,
        [re.compile(rf"(?:{words})[ _.]?(?:node)?[ _.]?(?:id|idx|index)?", re.IGNORECASE) for words in pair],
    )
    for is_graph, *pair in (
        (True, f"source|src|from|{_NODE}_?[1a]", f"target|dst|dest|destination|to|{_NODE}_?[2b]"),
        (False, "i|row|user|doc(?:ument)?|cell", "j|col(?:umn)?|item|movie|product|word|term|gene|feature"),
    )
]
_VALUE_HEADING = re.compile("weight|value|count|rating|score", re.IGNORECASE)


class Heading(NamedTuple):
    is_graph: bool
    pair: list[int]


def known_heading(cells: list[str]) -> Heading | None:
    """Where the ids are, if the cells are words that head a list of entries."""
    # A longer header, or one that goes on to a third node, is a table's.
    if len(cells) > 8 or any(re.fullmatch(f"k|{_NODE}_?[3c]", cell, re.IGNORECASE) for cell in cells):
        return None
    for is_graph, patterns in _ID_HEADINGS:
        found = [[j for j, cell in enumerate(cells) if pattern.fullmatch(cell)] for pattern in patterns]
        if all(found):
            return Heading(is_graph, [columns[0] for columns in found])
    return None


def is_value_heading(cell: str) -> bool:
    return _VALUE_HEADING.fullmatch(cell) is not None


def read_triplets(path: Path, request: Request) -> Contents:
    return from_entries(take_sample(path, request.encoding, request.decimal), request, is_graph=False)


def read_edges(path: Path, request: Request) -> Contents:
    return from_entries(take_sample(path, request.encoding, request.decimal), request, is_graph=True)


def entry_rows(sample: Sample) -> list[Row]:
    """The sampled header, if any, and entries. A title above them is text of another width."""
    records = sample.records
    for i, row in enumerate(records[:10]):
        if known_heading(row.cells):
            return records[i:]
    width = usual_length([row._replace(cells=row.cells[: row.width]) for row in records])
    start = next(i for i, row in enumerate(records) if row.width == width or not is_text(row.cells[0]))
    return records[start:]


def has_header(rows: list[Row]) -> bool:
    top, below = rows[0].cells, rows[1:]
    if not top[0] or known_heading(top) or all(map(is_identifier, top[:2])):
        return True
    return bool(below) and any(
        is_text(cell) and not any(is_text(other) for row in below for other in row.cells[j : j + 1])
        for j, cell in enumerate(top)
    )


def from_entries(sample: Sample, request: Request, *, is_graph: bool) -> Contents:
    """Ids become names, in sorted order. Entries that repeat are summed."""
    rows = entry_rows(sample)
    is_headed = has_header(rows) if request.header is None else request.header
    width = max(row.width for row in rows[:2])
    pair, value = _columns(rows[0], width, is_headed)
    first_line = rows[0].last_line + 1 if is_headed else rows[0].first_line

    ids = [cell for row in rows[is_headed:] for j in pair for cell in row.cells[j : j + 1]]
    are_numbers = all(map(is_plain_whole, ids))
    for texts in ([], pair) if are_numbers else (pair,):
        body = read_body(sample, first_line, width, value, texts, request.decimal, has_comments=True)
        if all(body.frame[j].dtype.kind == "i" for j in pair):
            break
    sources, targets = (body.frame[j].to_numpy() for j in pair)
    if texts and "" in (ids := [*set(sources), *set(targets)]):
        line = next(
            row for row in sample.all_rows(first_line) if any(row.cells[j : j + 1] == [""] for j in pair)
        )
        raise InputError(f"line {line.first_line} has an empty id.")
    if texts and all(map(is_plain_whole, plain := as_ids(ids))):
        number = dict(zip(ids, map(int, plain), strict=True))
        sources, targets = (np.array([number[cell] for cell in side]) for side in (sources, targets))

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
    remarks += [
        "a header" if is_headed else "no header",
        f"values in column {value[0] + 1}" if value else "unweighted",
    ]
    remarks.append(
        "rows and columns are the same nodes" if is_square else "rows and columns have their own ids"
    )
    if sample.has_attributes:
        remarks.append("networkx's attribute 'weight', or else 1")
    remarks += skipped(sample.rows.index(rows[0]) + body.n_comments)
    if repeats := len(i) - matrix.nnz:
        remarks.append(f"{repeats:,} repeated entries summed")
    return Contents(matrix, ", ".join(remarks), as_names(row_ids), as_names(column_ids))


def _columns(top: Row, width: int, is_headed: bool) -> tuple[list[int], list[int]]:
    """The two columns of ids, and the column of values if there is one."""
    # pandas and R put their own row numbers first, under an empty heading.
    used = range(int(is_headed and not top.cells[0]), width)
    heading = known_heading(top.cells) if is_headed else None
    pair = heading.pair if heading else list(used[:2])
    rest = [j for j in used if j not in pair]
    named = [j for j in rest if j < len(top.cells) and is_value_heading(top.cells[j])]
    if len(pair) < 2 or len(named or rest) > 1:
        raise InputError(
            f"line {top.first_line} has {width} cells, but a list of entries has two ids and at most one "
            "value. Head the values' column 'weight', or for a table use --format table."
        )
    return pair, named or rest


def _name_the_same_nodes(row_ids: Any, column_ids: Any, is_graph: bool) -> bool:
    """Outside a graph, row 3 and column 3 have nothing in common, but a shared name is no accident."""
    shared = len(set(row_ids.tolist()) & set(column_ids.tolist()))
    if is_graph:
        return shared > 0
    if row_ids.dtype.kind == "i":
        return shared == len(row_ids) == len(column_ids)
    return 2 * shared >= min(len(row_ids), len(column_ids))
