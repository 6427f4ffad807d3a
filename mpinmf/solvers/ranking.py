"""Sorting by computed values, with the same outcome at any rank count."""

import numpy as np

from mpinmf.arrays import Array

_BITS = 36


def descending(values: Array, names: Array | None = None) -> Array:
    """The order of `values`, largest first. Those that agree to rounding go by `names`, or by position.

    Pattern matrices are full of exact ties, which the order of a sum would otherwise decide.
    """
    mantissa, exponent = np.frexp(values)
    rounded = np.ldexp(np.round(np.ldexp(mantissa, _BITS)), exponent - _BITS)
    return np.argsort(-rounded, kind="stable") if names is None else np.lexsort((names, -rounded))
