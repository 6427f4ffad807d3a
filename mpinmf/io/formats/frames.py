"""pandas DataFrames."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from mpinmf.errors import InputError
from mpinmf.io.canonical import NUMERIC_KINDS
from mpinmf.io.dataset import Contents, Request
from mpinmf.io.formats.tables.body import Faults
from mpinmf.io.formats.tables.cells import MISSING, is_text
from mpinmf.io.formats.tables.columns import Columns, Loaded, from_columns, holds_ids
from mpinmf.io.formats.tables.entries import from_entries
from mpinmf.io.formats.tables.sample import sample_text
from mpinmf.io.formats.text import as_names


def from_frame(frame: Any, request: Request, title: str) -> Contents:
    """The numeric columns. The index names the rows or, where it only counts, the leading ids."""
    if request.kind in ("triplets", "edges"):
        sample = sample_text(frame.to_csv(index=False), separator=",")
        listed = from_entries(
            sample, replace(request, header=True, decimal="."), is_graph=request.kind == "edges"
        )
        return replace(listed, description=listed.description.replace("comma-separated", title, 1))
    headings, dtypes = as_names(frame.columns), list(frame.dtypes)
    index = None if _only_counts(frame.index) else as_names(frame.index)
    notes: list[str] = []

    def cells(j: int) -> list[str]:
        return as_names(frame.iloc[:, j])

    def holds_words(j: int) -> bool:
        return dtypes[j].kind not in NUMERIC_KINDS and not _has_numbers(frame.iloc[:, j])

    def has_names(j: int) -> bool:
        return j < len(headings) - 1 and (
            (not index and holds_words(j)) or holds_ids(columns, j, is_leading=True)
        )

    def fault(j: int) -> InputError:
        if holds_words(j):
            return InputError(f"column {headings[j]!r} holds text, but is wanted as numbers.")
        return InputError(
            f"column {headings[j]!r} holds numbers, but its type is {dtypes[j]}. Convert it with "
            "pandas.to_numeric, give it to --drop-columns, or name it with --labels or --row-names."
        )

    def load(numeric: list[int], words: list[int]) -> Loaded:
        faults: Faults = {j: partial(fault, j) for j in numeric if dtypes[j].kind not in NUMERIC_KINDS}
        numbers = frame if numeric == list(range(len(dtypes))) else frame.iloc[:, numeric]
        if faults:
            numbers = numbers.copy()
            numbers.isetitem([numeric.index(j) for j in faults], np.full((len(frame), len(faults)), np.nan))
        return _as_matrix(numbers, request, notes), cells, title, faults

    columns = Columns(headings, not _only_counts(frame.columns), cells, holds_words, has_names, load)
    return from_columns(columns, request, range(len(dtypes)), notes, index)


def _as_matrix(frame: Any, request: Request, notes: list[str]) -> Any:
    types = set(frame.dtypes)
    if all(isinstance(dtype, np.dtype) for dtype in types):
        return frame.to_numpy(np.result_type(*types))
    fills = np.array([dtype.fill_value for dtype in types if hasattr(dtype, "subtype")], object)
    has_gaps = any(isinstance(fill, float) and np.isnan(fill) for fill in fills)
    if len(fills) and all(
        isinstance(fill, int | float | np.number | np.bool_) and not abs(float(fill)) > 0 for fill in fills
    ):
        matrix = _stored(frame)
        if not has_gaps:
            return matrix
        # pandas 3 makes NaN of the zeros of any sparse matrix that it is given, and then stores no zero.
        if not request.nan_is_missing and matrix.data.all():
            notes.append("the sparse frame's unstored entries, which pandas shows as NaN, are read as zeros")
            return matrix
    return frame.to_numpy(np.float64, na_value=np.nan)


def _stored(frame: Any) -> Any:
    """Unlike pandas' `to_coo`, this takes dense columns among the sparse ones, and any fill value."""
    rows, values = [], []
    for _, column in frame.items():  # noqa: PERF102
        array = column.array
        if hasattr(array, "sp_values"):
            rows.append(array.sp_index.indices)
            values.append(array.sp_values)
        else:
            dense = column.to_numpy(np.float64, na_value=np.nan)
            rows.append(np.flatnonzero(dense))
            values.append(dense[rows[-1]])
    indptr = np.cumsum([0, *map(len, rows)])
    return csc_array((np.concatenate(values), np.concatenate(rows), indptr), shape=frame.shape).tocsr()


def _only_counts(index: Any) -> bool:
    return index.name is None and index.dtype.kind == "i" and np.array_equal(index, np.arange(len(index)))


def _has_numbers(column: Any) -> bool:
    """Whether most of a column that is not numeric by type is numeric by its contents."""
    cells = [cell for cell in as_names(column.dropna().iloc[:100]) if cell not in MISSING]
    return column.dtype.name != "category" and 2 * sum(map(is_text, cells)) < len(cells)
