"""pandas DataFrames, and Parquet files through them."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mpinmf.errors import InputError
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.tables.cells import MISSING, is_text
from mpinmf.io.formats.tables.columns import Columns, find_roles, names_from, places_of
from mpinmf.io.formats.tables.margins import without_totals
from mpinmf.io.naming import as_names
from mpinmf.runtime.optional import require


def read_parquet(path: Path, request: Request) -> Contents:
    require("pyarrow", "reading Parquet")
    return from_frame(require("pandas", "reading Parquet").read_parquet(path), request, "Parquet")


def from_frame(frame: Any, request: Request, title: str) -> Contents:
    """The numeric columns. The index names the rows or, where it only counts, a first column of ids."""
    pandas = require("pandas", "reading a DataFrame")
    headings, dtypes = as_names(frame.columns), list(frame.dtypes)
    requested = request.fetch(headings, headings.index)
    kept = places_of(request.kept_columns, headings)
    row_names = None if _only_counts(frame.index) else as_names(frame.index)

    def holds_numbers(j: int) -> bool:
        return dtypes[j].kind in "biufc" or _has_numbers(frame.iloc[:, j])

    columns = Columns(headings, partial(_cells, frame), holds_numbers, lambda j: not holds_numbers(j))
    free = [j for j in range(len(dtypes)) if j not in requested.values()]
    has_names = request.name_column
    if has_names is None:
        has_names = not row_names and 0 in free[:-1] and 0 not in kept and columns.holds_words(0)
    ids, seeks = [0] if has_names else [], request.name_column is not False
    free = [j for j in free if j not in ids]
    ids, keys, words, notes = find_roles(columns, free, kept, ids, leading=seeks, later=seeks)
    remarks = [title]
    if ids:
        index = [row_names] if row_names and not request.name_column else []
        row_names = names_from([*index, *map(columns.cells, ids)])
        remarks.append(f"{'ids' if index else 'names'} in column {columns.listed(ids)}")
    aside = {*requested.values(), *ids, *keys, *words}
    numeric = [j for j in range(len(dtypes)) if j not in aside]
    for j in (j for j in numeric if dtypes[j].kind not in "biufc"):
        if not holds_numbers(j):
            raise InputError(f"column {headings[j]!r} holds text, but was fitted as numbers.")
        raise InputError(
            f"column {headings[j]!r} holds numbers, but its type is {dtypes[j]}. Convert it with "
            "pandas.to_numeric, drop it, or name it with --labels or --row-names."
        )
    if not numeric:
        raise InputError("no column holds numbers.")

    numbers, types = frame.iloc[:, numeric] if aside else frame, {dtypes[j] for j in numeric}
    if all(isinstance(dtype, pandas.SparseDtype) and dtype.fill_value == 0 for dtype in types):
        matrix = numbers.sparse.to_coo()
    elif all(isinstance(dtype, np.dtype) for dtype in types):
        matrix = numbers.to_numpy(np.result_type(*types))
    else:
        matrix = numbers.to_numpy(np.float64, na_value=np.nan)
    column_names = None if _only_counts(frame.columns) else [headings[j] for j in numeric]
    rows = slice(None)
    if isinstance(matrix, np.ndarray):
        matrix, rows = without_totals(matrix, row_names, column_names, request, notes)
    vectors = {name: frame.iloc[rows, j] for name, j in requested.items()}
    return Contents(matrix, ", ".join(remarks + notes), row_names, column_names, vectors, notes=tuple(notes))


def _cells(frame: Any, j: int) -> list[str]:
    return as_names(frame.iloc[:, j])


def _only_counts(index: Any) -> bool:
    return index.name is None and index.dtype.kind == "i" and np.array_equal(index, np.arange(len(index)))


def _has_numbers(column: Any) -> bool:
    """Whether most of a column that is not numeric by type is numeric by its contents."""
    cells = [cell for cell in as_names(column.dropna().iloc[:100]) if cell not in MISSING]
    return column.dtype.name != "category" and 2 * sum(map(is_text, cells)) < len(cells)
