"""The factors in the units that a field reads them in."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import diags_array

from mpinmf.analysis.components import profiles, require_whole
from mpinmf.arrays import Array, DenseOrSparse, over
from mpinmf.errors import InputError
from mpinmf.result import Result

UNITS = ("fitted", "counts", "proportions")


def in_units(result: Result, units: str) -> Result:
    """The same components, with W and H rescaled, and their intervals too."""
    if units not in UNITS:
        raise InputError(f"the units must be one of {', '.join(UNITS)}, not {units!r}.")
    if units == "fitted" or (units == "proportions" and result.options.get("sum_to_one")):
        return result
    require_whole(result)
    totals = np.asarray(abs(profiles(result)).sum(axis=1, dtype=float))
    sizes = result.factors[0] @ totals if units == "proportions" else np.ones(result.shape[0])

    def of_w(W: DenseOrSparse) -> DenseOrSparse:
        return _times_rows(_times_rows(W.T, totals).T, over(1, sizes))

    def of_h(H: DenseOrSparse) -> DenseOrSparse:
        return _times_rows(H, over(1, totals))

    (W, H), parts = result.factors, dict(result.parts)
    changes: dict[str, Any] = {"W_lower": of_w, "W_upper": of_w}
    changes |= {"H_lower": of_h, "H_upper": of_h} if result.S is None else {"S": of_h}
    parts |= {name: change(parts[name]) for name, change in changes.items() if name in parts}
    return replace(result, factors=(of_w(W), of_h(H) if result.S is None else H), parts=parts)


def _times_rows(X: Any, scales: Array) -> DenseOrSparse:
    scaled = (
        X * scales[:, None] if isinstance(X, np.ndarray) else (diags_array(scales) @ X).asformat(X.format)
    )
    return scaled.astype(X.dtype, copy=False)
