"""Naming components by the entries of a reference table that they are most like."""

import sys
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from mpinmf.analysis.components import component_label, profiles, require_whole
from mpinmf.arrays import Array, as_dense, over
from mpinmf.data.alignment import Axis
from mpinmf.data.companions import Companions
from mpinmf.errors import InputError, flag
from mpinmf.result import Result


class Match(NamedTuple):
    component: str | int
    reference: str | int
    cosine: float
    degrees: float


def matches(result: Result, reference: Any) -> list[Match]:
    """The one-to-one pairing with the largest sum of cosines, in the components' order."""
    require_whole(result)
    companions = Companions(Axis(None), Axis(result.shape[1], result.column_names))
    try:
        table, names = companions.fixed(reference, sys.maxsize, signed=True)
    except InputError as error:
        raise InputError(str(error).replace(flag("fixed_h"), "the reference")) from error
    own, table = as_dense(profiles(result)).astype(float), as_dense(table)
    for position, step in enumerate((result.options.get("prepare") or "").split(",")):
        if step in ("unit-columns", "tfidf", "variable-columns"):
            # A reference has the columns at their own scales, and has those that the fit was not shown.
            weights = as_dense(result.parts[f"{position}-{step}"]).ravel()
            own, table = over(own, weights), table * (weights > 0)
    cosines = (_unit_rows(own) @ _unit_rows(table).T).clip(-1, 1)
    return [
        Match(
            component_label(result, i),
            names[j] if names else j,
            float(cosines[i, j]),
            float(np.degrees(np.arccos(cosines[i, j]))),
        )
        for i, j in np.transpose(linear_sum_assignment(cosines, maximize=True)).tolist()
    ]


def _unit_rows(X: Array) -> Array:
    X = over(X, abs(X).max(axis=1, keepdims=True))
    return over(X, np.linalg.norm(X, axis=1, keepdims=True))
