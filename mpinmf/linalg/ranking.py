"""Sorting by computed values, with the same outcome at any rank count."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mpinmf.arrays import Array

# Values that are closer than this, relatively, may differ only by rounding.
_TIE = {"float64": 1e-11, "float32": 1e-6}


def descending(values: Array, names: Array | None = None, dtype: DTypeLike = np.float64) -> Array:
    """The order of `values`, largest first. Those that agree to rounding go by `names`, or by position.

    Pattern matrices are full of exact ties, which the order of a sum would otherwise decide. `dtype` is the
    precision that the values were computed in.
    """
    order = np.argsort(-values, kind="stable")
    ranked = values[order]
    groups = np.cumsum(-np.diff(ranked, prepend=ranked[:1]) > _TIE[np.dtype(dtype).name] * abs(ranked))
    return order[np.lexsort((order if names is None else names[order], groups))]


def first_largest(scores: Array) -> Array:
    """Each row's largest non-negative score, or the first of those that agree with it to rounding."""
    return (scores >= tie_slack(scores.dtype) * scores.max(axis=1, keepdims=True)).argmax(axis=1)


def tie_slack(dtype: np.dtype) -> float:
    """The share of a score from which another may differ from it by rounding alone."""
    return 1 - 64 * float(np.finfo(dtype).eps) ** (1 if dtype == np.float32 else 0.8)


def largest_rows(matrix: Any, values: Array, count: int) -> Array:
    """The numbers of up to `count` of a `Matrix`'s rows whose values are largest and positive.

    Communicates.
    """
    own = np.flatnonzero(values > 0)
    if len(own) > count:
        own = own[values[own] >= 0.999 * np.partition(values[own], -count)[-count]]
    own = own[descending(values[own], matrix.rows[own])[:count]]
    rows = matrix.concatenate(matrix.rows[own])
    return rows[descending(matrix.concatenate(values[own]), rows)[:count]]
