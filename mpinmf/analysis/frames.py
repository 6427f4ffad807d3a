"""A result as labelled pandas DataFrames."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from mpinmf.analysis.components import (
    Leaders,
    component_label,
    leading_features,
    leading_rows,
    require_whole,
    table_of,
)
from mpinmf.analysis.units import in_units
from mpinmf.arrays import densified
from mpinmf.errors import InputError
from mpinmf.result import Result
from mpinmf.runtime.optional import require

if TYPE_CHECKING:
    from pandas import DataFrame


def to_frame(result: Result, factor: str = "W", units: str = "fitted") -> "DataFrame":
    """A dense copy of a factor, with the names of its rows and columns.

    Parameters
    ----------
    result : Result
    factor : {"W", "H", "S", "weights"}
        After a bootstrap also "W_lower", "W_upper", "H_lower" and "H_upper".
    units : {"fitted", "counts", "proportions"}
        With "counts", each component sums to 1 and W has the data's units. With "proportions", each row of W
        sums to 1 as well.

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
    table = table_of(in_units(result, units), factor)
    values = densified(table.matrix, factor, f"Use {factor}_sparse, top_features or top_rows.")
    return pandas.DataFrame(
        values,
        index=pandas.Index(table.rows, name=table.row_kind),
        columns=pandas.Index(table.columns, name=table.column_kind or None),
        copy=values is table.matrix,
    )


def top_features(result: Result, count: int = 10, by: str = "specificity") -> "DataFrame":
    """The features that set each component apart from the others.

    Parameters
    ----------
    result : Result
    count : int
        The most for each component. Zeros are left out.
    by : {"specificity", "size"}
        A feature's share of the component against its mean share of all components, or its magnitude.

    Returns
    -------
    DataFrame of up to k * count rows
        With the columns component (its name, or else its index), rank, feature and value. Ranks start at 1.

    Examples
    --------
    >>> import mpinmf
    >>> result = mpinmf.factorize("lowrank:30x20", 3)
    >>> mpinmf.top_features(result, 2).shape
    (6, 4)
    """
    require_whole(result)
    if by not in ("specificity", "size"):
        raise InputError(f'by must be "specificity" or "size", not {by!r}.')
    return _ranking(result, leading_features(result, count, by == "specificity"), "feature")


def match_components(result: Result, reference: Any) -> "DataFrame":
    """Pair the components, one to one, with the entries of a reference table that they are most like.

    Parameters
    ----------
    result : Result
    reference : path, DataFrame, Result or matrix of shape (r, n) or (n, r)
        Known components, such as a catalogue of signatures. Features are matched by name if both have names.

    Returns
    -------
    DataFrame of min(k, r) rows
        With the columns component, reference (each a name, or else an index), cosine and degrees.

    Examples
    --------
    >>> import mpinmf
    >>> result = mpinmf.factorize("lowrank:30x20", 3)
    >>> mpinmf.match_components(result, result.H[::-1]).reference.tolist()
    [2, 1, 0]
    """
    from mpinmf.analysis.matching import matches

    return require("pandas", "a DataFrame").DataFrame(matches(result, reference))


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
