"""Giving each row the one component that fits it best, under a squared error."""

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.jit import share, threaded


@threaded
def _assign(part: int, parts: int, X: Array, linear: Array, roots: Array, held: int, slack: float) -> None:
    for i in range(*share(part, parts, len(X))):
        own, best, is_free = min(i, len(roots) - 1), 0.0, True
        for j in range(held):
            is_free &= X[i, j] == 0
        for j in range(held, X.shape[1]):
            best, X[i, j] = max(best, -linear[i, j] * roots[own, j]), 0
        for j in range(held, X.shape[1] if is_free and best else 0):
            if -linear[i, j] * roots[own, j] >= slack * best:
                X[i, j] = -linear[i, j] * roots[own, j] ** 2
                break


def assign_alone(X: Array, linear: Array, roots: Array, held: int, slack: float) -> None:
    """Set each row of X (m x k) to the least of linear x + (x / root)^2 / 2 over one component's x >= 0.

    `roots` has a row for each of X's, or one for all. Of gains whose roots are within the share `slack` of
    the best, the first wins. A row that has one of the first `held` components gets no other.
    """
    linear, roots = (
        np.ascontiguousarray(linear, X.dtype),
        np.ascontiguousarray(np.atleast_2d(roots), np.float64),
    )
    _assign(16 * X.size, X, linear, roots, held, slack)
