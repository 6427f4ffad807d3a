"""The change of variables that gives a Gram matrix a unit diagonal.

With u = x * norms, the objective x @ gram @ x / 2 - c @ x is u @ unit @ u / 2 - (c / norms) @ u.
Step sizes and thresholds on u are pure numbers, whatever the scale of the data or of a component.
"""

import numpy as np
from numpy.typing import DTypeLike

from mpinmf.arrays import Array


def unit_diagonal(gram: Array) -> tuple[Array, Array]:
    """The k x k matrix `unit` and the k `norms`."""
    norms = np.sqrt(gram.diagonal())
    unit = gram / norms / norms[:, None]
    np.fill_diagonal(unit, 1)
    return unit, norms


def least_trusted_eigenvalue(dtype: DTypeLike) -> float:
    """Below this, an eigenvalue of `unit` is too close to the rounding of the data to divide by."""
    return float(np.finfo(np.dtype(dtype)).eps) ** (2 / 3)
