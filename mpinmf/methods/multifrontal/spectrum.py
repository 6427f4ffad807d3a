"""A leaf's leading singular subspace: what its components could gain, and where they should start.

The leading singular values of a mesh or a graph lie close together, so single vectors mean little, and
NNDSVD makes components that each cover the whole leaf. The subspace has a basis of localised vectors, though,
which pivoting finds (Damle, Lin and Ying, 2015), and which are nearly the components that NMF ends with.
"""

from math import acosh, log

import numpy as np

from mpinmf.arrays import Array, Pair, Sparse, column_squares, row_squares
from mpinmf.kernels.buffers import aligned_empty
from mpinmf.kernels.elementwise import fill_uniform
from mpinmf.kernels.jit import kernel
from mpinmf.kernels.moments import gram
from mpinmf.linalg.columns import stream_key
from mpinmf.linalg.matrix import Matrix, SparseMatrix
from mpinmf.solvers.start import random_start

_OVERSAMPLING = 6
_MOST_DEGREE = 6
# How far a filter may lift one direction above another, before rounding would turn the weaker.
_MOST_LIFT = 1e4
# Directions with less of the largest squared singular value are too uncertain to start from.
_FAINTEST = 1e-8
_CANDIDATES_PER_COMPONENT = 16
# Equal singular values, and equal rows, are told apart by tilts of this size and not by rounding.
_TILT = 0.01
# The share of a random start that is added, which multiplicative updates need to move their zeros.
_BACKGROUND = 0.01


def estimate_gains(front: Sparse, count: int, leaf: int) -> Array:
    """What each of a leaf's first `count` components would gain, at best: its squared singular values.

    They are the Ritz values after one power step from a random block, which takes three products.
    """
    matrix = SparseMatrix(front.astype(np.float64, copy=False))
    block = matrix.T.times(matrix.times(_random_block(matrix.T, count, stream_key("gains", leaf))))
    whitener = _whitener(matrix, block)
    return np.linalg.eigvalsh(whitener.T @ gram(matrix.times(block)) @ whitener)[::-1]


def localised_start(matrix: Matrix, k: int, key: int) -> Pair:
    """This rank's rows of W and H^T, for a float64 matrix and k > 0. Communicates.

    A column of W is the positive part of one row's projection on the subspace, and H is W^T A.
    """
    basis = _leading_subspace(matrix, k, stream_key(key, "subspace"))
    localised = np.maximum(basis @ _far_apart(matrix, basis, stream_key(key, "rows")).T, 0)
    fits = matrix.T.times(localised)
    own, fitted = matrix.allreduce(np.array([column_squares(localised), column_squares(fits)]))
    found = fitted > 0
    W, H_t = random_start(matrix, k, key)
    # Both factors get half of the scale. Components beyond the data's rank stay wholly random.
    scale = np.divide(fitted, own**3, out=np.zeros(len(own)), where=found) ** 0.25
    inverse = np.divide(1, own * scale, out=np.zeros(len(own)), where=found)
    for factor, part, weights in ((W, localised, scale), (H_t, fits, inverse)):
        factor[:, : len(found)] *= np.where(found, _BACKGROUND, 1)
        factor[:, : len(found)] += part * weights
    return W, H_t


def _random_block(matrix: Matrix, count: int, key: int) -> Array:
    block = aligned_empty((len(matrix.rows), count), np.float64)
    fill_uniform(block, matrix.rows, key)
    block -= 0.5
    return block


def _whitener(matrix: Matrix, block: Array) -> Array:
    """What makes the block orthonormal from the right. Directions that it lacks stay short. Communicates."""
    metric = matrix.allreduce(gram(block))
    ridge = 1e-13 * metric.trace() + np.finfo(float).tiny
    return np.linalg.inv(np.linalg.cholesky(metric + ridge * np.eye(len(metric)))).T


def _leading_subspace(matrix: Matrix, k: int, key: int) -> Array:
    """Up to k orthonormal columns, by Chebyshev-filtered subspace iteration. Communicates."""
    transposed, count = matrix.T, min(k + _OVERSAMPLING, *matrix.shape)
    block = matrix.times(transposed.times(matrix.times(_random_block(transposed, count, key))))
    block = block @ _whitener(matrix, block)
    image = transposed.times(block)
    low, high = np.linalg.eigvalsh(matrix.allreduce(gram(image)))[[0, -1]]
    low = max(low, _FAINTEST * high)
    # The polynomial in A A^T stays within 1 up to `low`, and grows as fast as any can beyond that.
    degree = min(_MOST_DEGREE, int(log(_MOST_LIFT) / acosh(2 * high / low))) if low > 0 else 0
    if degree:
        before, block = block, matrix.times(image) * (2 / low) - block
        for _ in range(degree - 1):
            ahead = matrix.times(transposed.times(block))
            ahead *= 2 / low
            ahead -= block
            ahead *= 2
            ahead -= before
            before, block = block, ahead
    else:
        block = matrix.times(image)
    block = block @ _whitener(matrix, block)
    tilt = np.linspace(1 + _TILT, 1 - _TILT, count)
    squares, axes = np.linalg.eigh(matrix.allreduce(gram(transposed.times(block))) * np.outer(tilt, tilt))
    return block @ axes[:, -k:][:, squares[-k:] >= _FAINTEST * squares[-1]]


def _far_apart(matrix: Matrix, basis: Array, key: int) -> Array:
    """As many of the basis's rows as it has columns, as far from dependent as a greedy choice makes them.

    The choice is among a sample that favours long rows, which every rank holds. Communicates.
    """
    luck = 0.5 + _random_block(matrix, 1, key)
    priority = row_squares(basis) / luck[:, 0]
    everyone = matrix.concatenate(priority)
    cut = max(0, len(everyone) - _CANDIDATES_PER_COMPONENT * basis.shape[1])
    own = priority >= np.partition(everyone, cut)[cut]
    candidates = matrix.concatenate(basis[own] * (1 + _TILT * luck[own]))
    return candidates[_pivots(candidates.T.copy())]


@kernel
def _pivots(columns: Array) -> Array:
    """The columns that Gram-Schmidt takes if it always takes the longest that is left. It spoils them."""
    k, count = columns.shape
    chosen, unit = np.empty(k, np.int64), np.empty(k)
    squares, along = np.zeros(count), np.zeros(count)
    unit[:] = 0
    for step in range(k):
        squares[:] = 0
        for i in range(k):
            for j in range(count):
                columns[i, j] -= unit[i] * along[j]
                squares[j] += columns[i, j] ** 2
        chosen[step] = longest = squares.argmax()
        along[:] = 0
        for i in range(k):
            unit[i] = columns[i, longest] / np.sqrt(squares[longest]) if squares[longest] else 0.0
            for j in range(count):
                along[j] += unit[i] * columns[i, j]
    return chosen
