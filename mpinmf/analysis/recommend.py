"""For each row, the columns with the largest predictions among those that it has not seen."""

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from mpinmf.analysis.components import require_whole
from mpinmf.arrays import Array, as_dense
from mpinmf.data.alignment import Axis
from mpinmf.data.companions import Companions
from mpinmf.data.missing import Weights, leave_out
from mpinmf.errors import InputError
from mpinmf.io.lookup import Lookup
from mpinmf.options import READING_OPTIONS
from mpinmf.result import Result
from mpinmf.runtime.optional import require

if TYPE_CHECKING:
    from pandas import DataFrame

_BLOCK_ENTRIES = 1 << 20


def recommend(result: Result, data: Any, count: int = 10, rows: Any = None) -> "DataFrame":
    """Each row's largest predictions among the columns that it has not seen. W H is never formed whole.

    Parameters
    ----------
    result : Result
        Of a fit, or of a transform.
    data : matrix, DataFrame, path or None
        What was fitted. A row has seen its observed entries or, if the fit had no `missing`, its non-zeros.
        A boolean mask gives them outright, and None leaves nothing out.
    count : int
        The most for each row.
    rows : array-like of int or str, optional
        Indices or names. By default, all rows.

    Returns
    -------
    DataFrame of up to len(rows) * count rows
        With the columns row, rank (from 1), column and value. Rows and columns are names, or else indices.

    Examples
    --------
    >>> import mpinmf
    >>> ratings = [[5, 4, float("nan")], [5, 4, 1], [float("nan"), 4, 1]]
    >>> result = mpinmf.factorize(ratings, 1, missing="nan")
    >>> mpinmf.recommend(result, ratings)[["row", "column"]].to_numpy().tolist()
    [[0, 2], [2, 0]]
    """
    require_whole(result)
    pandas, (m, n) = require("pandas", "a DataFrame"), result.shape
    if result.options.get("model") == "kernel":
        raise InputError("the kernel model approximates in feature space, so it predicts no entries.")
    if not isinstance(count, Integral) or count < 1:
        raise InputError(f"count must be a whole number of at least 1, not {count!r}.")
    chosen = np.arange(m) if rows is None else Lookup(result.rows, result.row_names, "row").positions(rows)
    chosen, seen, (W, H) = chosen.ravel(), _seen(result, data), result.factors
    H, step = H if result.S is None else result.S @ H, max(1, _BLOCK_ENTRIES // n)
    found = []
    for first in range(0, len(chosen) or 1, step):
        block = chosen[first : first + step]
        values = as_dense(W[block] @ H)
        values[(seen.offsets[block] != 0).toarray() != bool(seen.base)] = -np.inf
        columns = _largest(values, min(int(count), n))
        values = np.take_along_axis(values, columns, axis=1)
        at = np.nonzero(values > -np.inf)
        found.append((block[at[0]], at[1] + 1, columns[at], values[at]))
    row, rank, column, value = map(np.concatenate, zip(*found, strict=True))
    row, column = _named(row, result.row_names), _named(column, result.column_names)
    return pandas.DataFrame({"row": row, "rank": rank, "column": column, "value": value})


def _seen(result: Result, data: Any) -> Weights:
    if data is None:
        return Weights(0, csr_array(result.shape))
    if np.ma.isMaskedArray(data):
        data = np.ma.filled(data.astype(float), np.nan)
    rows, columns = map(Axis, result.shape, (result.row_names, result.column_names))
    reading = {name: result.options.get(name) for name in READING_OPTIONS}
    matrix, missing = Companions(rows, columns, reading).data(data), result.options.get("missing")
    if missing is None or matrix.dtype == bool:
        return Weights(0, csr_array(matrix != 0))
    return leave_out(matrix, missing, None)[1]


def _largest(values: Array, count: int) -> Array:
    """The columns of each row's largest values, the largest first."""
    columns = np.sort(np.argpartition(values, -count, axis=1)[:, -count:], axis=1)
    order = np.argsort(-np.take_along_axis(values, columns, axis=1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1)


def _named(indices: Array, names: list[str] | None) -> Array:
    return indices if names is None else np.array(names, object)[indices]
