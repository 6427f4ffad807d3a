"""Sorting by computed values, with the same outcome at any rank count."""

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
