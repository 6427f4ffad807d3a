"""A result as labelled pandas DataFrames."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from mpinmf.analysis.components import Leaders, leading_features, leading_rows, require_whole, table_of
from mpinmf.arrays import densified
from mpinmf.result import Result
from mpinmf.runtime.optional import require

if TYPE_CHECKING:
    from pandas import DataFrame


def to_frame(result: Result, factor: str = "W") -> "DataFrame":
    """A dense copy of `W`, `H`, `S` or the `weights`, with the names of its rows and columns."""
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
    """Each component's `count` largest features, in the columns component, rank, feature and value.

    Ranks start at 1 and go by magnitude, as H may be signed. Zeros are left out.
    """
    require_whole(result)
    return _ranking(leading_features(result, count), "feature")


def top_rows(result: Result, count: int = 10) -> "DataFrame":
    """As `top_features`, for the rows with most of each component: component, rank, row and value."""
    require_whole(result)
    return _ranking(leading_rows(result, count), "row")


def _ranking(components: Iterable[Leaders], kind: str) -> "DataFrame":
    records = [
        (component, rank, name, value)
        for component, leaders in enumerate(components)
        for rank, (name, value) in enumerate(zip(leaders.names, leaders.values.tolist(), strict=True), 1)
    ]
    return require("pandas", "a DataFrame").DataFrame(records, columns=["component", "rank", kind, "value"])
