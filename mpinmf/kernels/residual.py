"""||A - W H||^2 for sparse A, in double-double arithmetic.

Without visiting A's zeros the error can only be had as ||A||^2 - 2 <A, W H> + <W^T W, H H^T>, which
cancels near an exact fit. With 32 digits in each term the difference is still right.
"""

import numpy as np

from mpinmf.arrays import Array, Sparse
from mpinmf.kernels.csr import Csr, as_csr
from mpinmf.kernels.jit import inlined, kernel
from mpinmf.kernels.simd import product_rounding


@inlined
def _add_product(high: float, low: float, left: float, right: float) -> tuple[float, float]:
    """(high + low) + left * right, as a new pair."""
    term = left * right
    total = high + term
    taken = total - high
    low += (high - (total - taken)) + (term - taken) + product_rounding(left, right)
    return total + low, low - ((total + low) - total)


@kernel
def _row_of_product(left: Csr, row: int, right: Csr, out: Array) -> None:
    """Add a row of left @ right to `out`, which holds a (high, low) pair per column."""
    indptr, indices, data = left
    right_indptr, right_indices, right_data = right
    for entry in range(indptr[row], indptr[row + 1]):
        for other in range(right_indptr[indices[entry]], right_indptr[indices[entry] + 1]):
            j = right_indices[other]
            out[j, 0], out[j, 1] = _add_product(out[j, 0], out[j, 1], data[entry], right_data[other])


@kernel
def _squared_error(A_t: Csr, W: Csr, W_t: Csr, H: Csr, H_t: Csr, k: int) -> float:
    high = low = 0.0
    for value in A_t[2]:
        high, low = _add_product(high, low, value, value)
    cross = np.zeros((k, 2))
    for column in range(len(A_t[0]) - 1):
        cross[:] = 0
        _row_of_product(A_t, column, W, cross)
        for entry in range(H_t[0][column], H_t[0][column + 1]):
            for half in range(2):
                high, low = _add_product(high, low, -2 * H_t[2][entry], cross[H_t[1][entry], half])
    gram_w, gram_h = np.zeros((k, 2)), np.zeros((k, 2))
    for component in range(k):
        gram_w[:] = 0
        gram_h[:] = 0
        _row_of_product(W_t, component, W, gram_w)
        _row_of_product(H, component, H_t, gram_h)
        for j in range(k):
            high, low = _add_product(high, low, gram_w[j, 0], gram_h[j, 0])
            high, low = _add_product(high, low, gram_w[j, 0], gram_h[j, 1])
            high, low = _add_product(high, low, gram_w[j, 1], gram_h[j, 0])
    return high + low


def precise_squared_error(A: Sparse, W: Sparse, H_t: Sparse) -> float:
    """||A - W @ H_t.T||^2, right to about 1e-30 ||A||^2. W is m x k and H_t is n x k."""
    operands = (as_csr(matrix, np.float64) for matrix in (A.T, W, W.T, H_t.T, H_t))
    return max(0.0, float(_squared_error(*operands, W.shape[1])))
