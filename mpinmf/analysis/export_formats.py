"""Writers of tables, Matrix Market, .npz and .mat files. Each takes an open binary file last."""

import codecs
import csv
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import scipy.io
import scipy.sparse

from mpinmf.analysis.components import Table
from mpinmf.analysis.text import encodable, spreadsheet_cell
from mpinmf.arrays import as_dense
from mpinmf.errors import InputError
from mpinmf.result import Result

_ENTRIES_AT_A_TIME = 2**18
_MOST_MATLAB_BYTES = 2**31


def given_names(result: Result) -> dict[str, list[str]]:
    """`row_names`, `column_names` and `component_names`, where the inputs had them."""
    names = {"row_names": result.row_names, "column_names": result.column_names}
    names["component_names"] = result.component_names if result.fixed_names else None
    return {kind: [encodable(name) for name in each] for kind, each in names.items() if each is not None}


def write_delimited(table: Table, stream: BinaryIO, *, delimiter: str) -> None:
    """A header, and then a name and its numbers on each line. Only a few rows are dense at a time."""
    header = [table.row_kind, *map(spreadsheet_cell, table.columns)]
    names = [spreadsheet_cell(name) for name in table.rows]
    lines = ([name, *values] for name, values in zip(names, _rows(table), strict=True))
    _write_lines(chain([header], lines), chain(header, names), stream, delimiter)


def write_names(names: list[str], stream: BinaryIO) -> None:
    """A table of one column, with no header."""
    _write_lines(([spreadsheet_cell(name)] for name in names), names, stream, ",")


def write_matrix_market(table: Table, stream: BinaryIO) -> None:
    # Left to itself, scipy would store half of a square factor that happens to be symmetric.
    scipy.io.mmwrite(stream, table.matrix, field="real", symmetry="general")


def write_npz(result: Result, tables: dict[str, Table], stream: BinaryIO) -> None:
    """Without pickles. A sparse W is W_data, W_indices, W_indptr and W_shape."""
    arrays: dict[str, Any] = {kind: np.array(names, str) for kind, names in given_names(result).items()}
    for name, value in variables(result, tables).items():
        if scipy.sparse.issparse(value):
            arrays |= {
                f"{name}_{part}": getattr(value, part) for part in ("data", "indices", "indptr", "shape")
            }
        else:
            arrays[name] = value
    np.savez(stream, **arrays)


def write_mat(result: Result, tables: dict[str, Table], stream: BinaryIO) -> None:
    """Version 5, with names as cell arrays."""
    arrays: dict[str, Any] = {kind: np.array(names, object) for kind, names in given_names(result).items()}
    for name, value in variables(result, tables).items():
        is_sparse = scipy.sparse.issparse(value)
        if (12 * value.nnz if is_sparse else np.asarray(value).nbytes) >= _MOST_MATLAB_BYTES:
            raise InputError(
                f"{name} is above the 2 GiB that a .mat variable holds. Read the result with MATLAB's h5read."
            )
        # MATLAB's sparse matrices are double.
        arrays[name] = value.astype(np.float64) if is_sparse else value
    scipy.io.savemat(stream, arrays, oned_as="column")


def variables(result: Result, tables: dict[str, Table]) -> dict[str, Any]:
    """The numbers that a format of several arrays holds, by name."""
    found: dict[str, Any] = {name: table.matrix for name, table in tables.items()}
    found |= {"weights": result.weights, "relative_error": result.relative_error}
    return found if result.image_shape is None else found | {"image_shape": np.array(result.image_shape)}


def _rows(table: Table) -> Iterator[list[float]]:
    m, n = table.matrix.shape
    step = max(1, _ENTRIES_AT_A_TIME // n)
    for start in range(0, m, step):
        yield from as_dense(table.matrix[start : start + step]).tolist()


def _write_lines(lines: Iterable[list[Any]], texts: Iterable[str], stream: BinaryIO, delimiter: str) -> None:
    # Excel takes a file for UTF-8 only if it is marked, and some other readers stumble on the mark.
    encoding = "utf-8" if all(text.isascii() for text in texts) else "utf-8-sig"
    output = codecs.getwriter(encoding)(stream)
    csv.writer(output, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(
        lines
    )
