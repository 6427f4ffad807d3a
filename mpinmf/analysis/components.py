"""A result's components by name: what the tables, plots, report and exports all start from.

Component j is column j of W, with row j of H, or of S H in a tri-factorization. Whatever has no name is
called by its index, from 0.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mpinmf.analysis.entries import top_entries
from mpinmf.arrays import Array, DenseOrSparse, as_dense
from mpinmf.errors import InputError
from mpinmf.result import Result


class Table(NamedTuple):
    """A matrix with the names of its rows and columns."""

    matrix: DenseOrSparse
    rows: Sequence[str | int]
    columns: Sequence[str | int]
    row_kind: str
    column_kind: str


class Leaders(NamedTuple):
    """The rows or features that count most in one component, in that order."""

    indices: Array
    names: list[str | int]
    values: Array


def tables(result: Result) -> dict[str, Table]:
    """W, H, S where there is one, the weights as a column, and the ends of any intervals, as W_lower."""
    W, H = result.factors
    components = result.component_names
    found = {"W": Table(W, row_names(result), components, "row", "component")}
    if result.S is None:
        found["H"] = Table(H, components, feature_names(result), "component", "feature")
    else:
        inner = [f"feature_component_{j}" for j in range(H.shape[0])]
        found["S"] = Table(result.S, components, inner, "component", "feature_component")
        found["H"] = Table(H, inner, feature_names(result), "feature_component", "feature")
    found["weights"] = Table(result.weights[:, None], components, ["weight"], "component", "")
    bounds = [
        f"{name}_{end}" for name in "WH" for end in ("lower", "upper") if f"{name}_{end}" in result.parts
    ]
    return found | {name: found[name[0]]._replace(matrix=result.parts[name]) for name in bounds}


def component_label(result: Result, component: int) -> str | int:
    """Its name if it has one of its own, and otherwise its index."""
    given = result.fixed_names or []
    return given[component] if component < len(given) else component


def component_title(result: Result, component: int, word: str = "component") -> str:
    """Its name, or such as "component 3"."""
    label = component_label(result, component)
    return label if isinstance(label, str) else f"{word} {label}"


def table_of(result: Result, factor: str) -> Table:
    """One of `tables`, or an InputError that lists them."""
    known = tables(result)
    if factor not in known:
        raise InputError(f"this result has {', '.join(known)}, but no {factor!r}.")
    return known[factor]


def row_names(result: Result) -> Sequence[str | int]:
    """Of the rows of W that this rank has."""
    return result.rows if result.row_names is None else result.row_names


def feature_names(result: Result) -> Sequence[str | int]:
    """Of the columns of H that this rank has."""
    return result.columns if result.column_names is None else result.column_names


def feature_kind(result: Result) -> str:
    """What a column of H stands for."""
    if result.options.get("model") in ("kernel", "symmetric"):
        return "sample"
    return "feature" if result.image_shape is None else "band"


def profiles(result: Result) -> DenseOrSparse:
    """(k, n): what one unit of each component adds to a row."""
    H = result.factors[1]
    return H if result.S is None else result.S @ H


def profile(result: Result, component: int) -> Array:
    """(n,): one row of `profiles`."""
    H = result.factors[1]
    return as_dense(H[[component]])[0] if result.S is None else result.S[component] @ H


def leading_features(result: Result, count: int, specific: bool = True) -> Iterator[Leaders]:
    """One for each component: the features that set it apart from the others, or else its largest."""
    return _leaders(profiles(result), feature_names(result), count, specific)


def leading_rows(result: Result, count: int) -> Iterator[Leaders]:
    """One for each component."""
    W = result.factors[0]
    return _leaders(W.T if isinstance(W, np.ndarray) else W.T.tocsr(), row_names(result), count)


def heaviest(result: Result, count: int) -> list[int]:
    """Up to `count` components. They are not always stored by weight: fixed ones come first."""
    return np.argsort(-result.weights, kind="stable")[:count].tolist()


def require_whole(result: Result) -> None:
    """Raise InputError on a rank that has only part of the factors."""
    if (len(result.rows), len(result.columns)) != tuple(result.shape):
        raise InputError('this rank has only part of the factors. Use gather="all", or "root" and rank 0.')


def _leaders(
    matrix: DenseOrSparse, names: Sequence[str | int], count: int, specific: bool = False
) -> Iterator[Leaders]:
    found = top_entries(matrix, count, specific)
    return (Leaders(at, [names[i] for i in at.tolist()], values) for at, values in found)
