"""Lists of entries: a row's id, a column's id and perhaps a value on each line."""

import re
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array

from mpinmf.errors import InputError
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.tables.body import read_body
from mpinmf.io.formats.tables.cells import (
    as_ids,
    is_counter,
    is_identifier,
    is_plain_whole,
    is_text,
)
from mpinmf.io.formats.tables.sample import COMMENT, Row, Sample, is_like, sample_text, split, usual
from mpinmf.io.formats.tables.selection import selection
from mpinmf.io.formats.tables.table import skipped
from mpinmf.io.formats.text import as_names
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
_VALUE = re.compile("weight|value|count|rating|score", re.IGNORECASE)
# Seconds or milliseconds since 1970, from 1995 to 2033.
_TIME = re.compile(r"(?:[89]|1\d)\d{8}(?:\d{3})?")
# networkx ends each edge with a dictionary of its attributes.
_ATTRIBUTES = re.compile(r"\{(?:'.*)?\}$", re.MULTILINE)
_WEIGHT = re.compile(r"'weight': (?:np\.\w+\()?([^,)}]+)")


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


def has_attributes(sample: Sample) -> bool:
    return all(_ATTRIBUTES.search(" ".join(row.cells)) for row in sample.records)


def _plain(sample: Sample) -> tuple[Sample, int]:
    """Without comments, and their number. pandas's own `comment` would also cut an id such as C#."""
    with sample.opened() as file:
        text, n_comments = file.read(), 0
    if not any(sign in text for sign in "#%/{"):
        return sample, 0
    remarks = [row.cells for row in sample.rows if row.is_comment]

    def kept(line: re.Match[str]) -> str:
        nonlocal n_comments
        cells = next(split([line[0]], sample.separator)).cells
        is_data = cells not in remarks and is_like(cells, sample.model)
        n_comments += not is_data
        return line[0] if is_data else ""

    text = COMMENT.sub(kept, text)
    if has_attributes(sample):
        return sample_text(_ATTRIBUTES.sub(lambda at: (_WEIGHT.findall(at[0]) or ["1"])[0], text)), n_comments
    return sample_text(text, separator=sample.separator), n_comments


def entry_rows(sample: Sample) -> list[Row]:
    """The sampled header, if any, and entries. Titles and counts above them have another width."""
    records = sample.records
    width = usual([row.width for row in records])
    for i, row in enumerate(records[:10]):
        # R writes no heading above the rows' names.
        names = [below.cells[0] for below in records[i + 1 :]]
        if (
            row.width == width - 1
            and names
            and (is_counter(names) or (row.is_quoted and len({*names}) == len(names)))
            and (row.is_quoted or all(map(is_text, row.cells)))
        ):
            return [row._replace(cells=["", *row.cells]), *records[i + 1 :]]
        if known_heading(row.cells):
            return records[i:]
    return next(
        records[i:] for i, row in enumerate(records) if row.width == width or not _is_above(row, width)
    )


def _is_above(row: Row, width: int) -> bool:
    words = " ".join(row.cells).split()
    return is_text(row.cells[0]) or (row.width != width and row.width <= 3 and all(map(str.isdecimal, words)))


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
    is_networkx = has_attributes(sample)
    sample, n_comments = _plain(sample)
    rows = entry_rows(sample)
    is_headed = has_header(rows) if request.header is None else request.header
    width = max(row.width for row in rows[:2])
    pair, value, further = _columns(rows, width, is_headed, request)
    first_line = rows[0].last_line + 1 if is_headed else rows[0].first_line

    ids = [cell for row in rows[is_headed:] for j in pair for cell in row.cells[j : j + 1]]
    are_numbers = all(map(is_plain_whole, ids))
    for texts in ([], pair) if are_numbers else (pair,):
        body = read_body(sample, first_line, width, value, texts, request.decimal).checked()
        if all(body.frame[j].dtype.kind == "i" for j in pair):
            break
    sources, targets = (body.frame[j].to_numpy() for j in pair)
    values = body.numbers[:, 0] if value else np.ones(len(sources))
    notes = [f"further columns left out: {', '.join(str(j + 1) for j in further)}"] if further else []
    # The first line may give the numbers of rows, columns and entries, or of nodes and edges.
    if not texts and not is_headed and _gives_sizes(sources, targets, values if value else targets):
        sources, targets, values = sources[1:], targets[1:], values[1:]
        notes.append(f"a line of sizes skipped: {' '.join(rows[0].cells[:width])}")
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
    matrix = coo_array((values, (i, j)), shape=(len(row_ids), len(column_ids))).tocsr()

    remarks = [f"{body.description} {'edge list' if is_graph else 'triplets'}"]
    remarks += [
        "a header" if is_headed else "no header",
        f"values in column {value[0] + 1}" if value else "unweighted",
    ]
    remarks.append(
        "rows and columns are the same nodes" if is_square else "rows and columns have their own ids"
    )
    if is_networkx:
        remarks.append("networkx's attribute 'weight', or else 1")
    remarks[-1] += skipped(sum(row.first_line < rows[0].first_line for row in sample.rows) + n_comments)
    if repeats := len(i) - matrix.nnz:
        remarks.append(f"{repeats:,} repeated entries summed")
    return Contents(
        matrix, ", ".join(remarks + notes), as_names(row_ids), as_names(column_ids), notes=tuple(notes)
    )


def _gives_sizes(sources: Any, targets: Any, last: Any) -> bool:
    """Whether the first line ends in the number of the others, after bounds on their ids."""
    n = len(last) - 1
    bound = sources[0] if last is targets else targets[0]
    return n > 2 and last[0] == n and sources[0] >= sources[1:].max() and bound >= targets[1:].max()


def _columns(
    rows: list[Row], width: int, is_headed: bool, request: Request
) -> tuple[list[int], list[int], list[int]]:
    """The two columns of ids, the column of values if there is one, and those left out unasked."""
    headings = (rows[0].cells * is_headed + [""] * width)[:width]
    chosen, dropped = selection(request, headings)
    # pandas and R put their own row numbers first, under an empty heading.
    used = [j for j in range(int(is_headed and not headings[0]), width) if j not in dropped]
    heading = known_heading(headings)
    pair = (
        chosen[:2] if chosen else heading.pair if heading and dropped.isdisjoint(heading.pair) else used[:2]
    )
    if len(pair) < 2 or (chosen and len(chosen) > 3):
        raise InputError(
            "a list of entries needs two columns of ids, and at most one of values. See --columns."
        )
    if chosen:
        return pair, chosen[2:], []
    rest = [j for j in used if j not in pair]
    cells = {j: [cell for row in rows[is_headed:] for cell in row.cells[j : j + 1]] for j in rest}
    values = [j for j in rest if _VALUE.fullmatch(headings[j])] or [
        j for j in rest if not all(is_text(cell) or _TIME.fullmatch(cell) for cell in cells[j])
    ]
    if is_headed and len(values) > 1:
        raise InputError(
            f"the entries' values could be {' or '.join(headings[j] for j in values[:5])}. "
            f"Give the two ids and the value, as in "
            f"--columns {pair[0] + 1},{pair[1] + 1},{values[0] + 1}, or --format table."
        )
    return pair, values[:1], [j for j in rest if j not in values[:1]]


def _name_the_same_nodes(row_ids: Any, column_ids: Any, is_graph: bool) -> bool:
    """Outside a graph, row 3 and column 3 have nothing in common, but a shared name is no accident."""
    shared = len(set(row_ids.tolist()) & set(column_ids.tolist()))
    if is_graph:
        return shared > 0
    if row_ids.dtype.kind == "i":
        return shared == len(row_ids) == len(column_ids)
    return 2 * shared >= min(len(row_ids), len(column_ids))
