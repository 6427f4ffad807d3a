"""A result as labelled pandas DataFrames."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from mpinmf.analysis.components import (
    Leaders,
    component_label,
    leading_features,
    leading_rows,
    require_whole,
    table_of,
)
from mpinmf.arrays import densified
from mpinmf.result import Result
from mpinmf.runtime.optional import require

if TYPE_CHECKING:
    from pandas import DataFrame


def to_frame(result: Result, factor: str = "W") -> "DataFrame":
    """A dense copy of a factor, with the names of its rows and columns.

    Parameters
    ----------
    result : Result
    factor : {"W", "H", "S", "weights"}

    Returns
    -------
    DataFrame of shape (m, k), (k, n), (k, l) or (k, 1)
        Rows and features without names are numbered from 0.

    Examples
    --------
    >>> import mpinmf
    >>> result = mpinmf.factorize("lowrank:30x20", 3)
    >>> list(mpinmf.to_frame(result, "W").columns)
    ['component_0', 'component_1', 'component_2']
    """
    pandas = require("pandas", "a DataFrame")
    table = table_of(result, factor)
    values = densified(table.matrix, factor, f"Use {factor}_sparse, top_features or top_rows.")
    return pandas.DataFrame(
        values,
        index=pandas.Index(table.rows, name=table.row_kind),
        columns=pandas.Index(table.columns, name=table.column_kind or None),
        copy=values is table.matrix,
    )


def top_features(result: Result, count: int = 10) -> "DataFrame":
    """Each component's largest features.

    Parameters
    ----------
    result : Result
    count : int
        The most for each component. Zeros are left out.

    Returns
    -------
    DataFrame of up to k * count rows
        With the columns component (its name, or else its index), rank, feature and value. Ranks start at 1
        and go by magnitude, as H may be signed.

    Examples
    --------
    >>> import mpinmf
    >>> result = mpinmf.factorize("lowrank:30x20", 3)
    >>> mpinmf.top_features(result, 2).shape
    (6, 4)
    """
    require_whole(result)
    return _ranking(result, leading_features(result, count), "feature")


def top_rows(result: Result, count: int = 10) -> "DataFrame":
    """The rows that have most of each component.

    Parameters
    ----------
    result : Result
    count : int
        The most for each component. Zeros are left out.

    Returns
    -------
    DataFrame of up to k * count rows
        With the columns component (its name, or else its index), rank (from 1), row and value.

    Examples
    --------
    >>> import mpinmf
    >>> result = mpinmf.factorize("lowrank:30x20", 3)
    >>> mpinmf.top_rows(result, 2).shape
    (6, 4)
    """
    require_whole(result)
    return _ranking(result, leading_rows(result, count), "row")


def _ranking(result: Result, components: Iterable[Leaders], kind: str) -> "DataFrame":
    records = [
        (component_label(result, component), rank, name, value)
        for component, leaders in enumerate(components)
        for rank, (name, value) in enumerate(zip(leaders.names, leaders.values.tolist(), strict=True), 1)
    ]
    return require("pandas", "a DataFrame").DataFrame(records, columns=["component", "rank", kind, "value"])
