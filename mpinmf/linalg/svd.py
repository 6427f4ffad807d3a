"""Leading singular vectors by randomized subspace iteration (Halko, Martinsson and Tropp, 2011)."""

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.buffers import aligned_empty
from mpinmf.kernels.dense_product import dense_product
from mpinmf.kernels.elementwise import fill_uniform
from mpinmf.kernels.moments import gram
from mpinmf.linalg.matrix import Matrix

_TILT = 0.02
_RUN_ENTRIES = 1 << 17


def _principal_axes(matrix: Matrix, block: Array) -> tuple[Array, Array]:
    """The singular values of a tall block, descending, and its right singular vectors.

    They come from the Gram matrix, so values that its rounding hides are returned as zero.
    """
    squares, axes = np.linalg.eigh(matrix.allreduce(gram(block)))
    squares[squares <= 16 * np.finfo(block.dtype).eps * squares[-1]] = 0
    return np.sqrt(squares[::-1]), axes[:, ::-1]


def _over(axes: Array, values: Array) -> Array:
    return axes / np.where(values > 0, values, np.inf)


def _mixed(block: Array, weights: Array) -> Array:
    """block @ weights, in the block's place. BLAS would leave its threads spinning beside the kernels'."""
    weights, step = np.ascontiguousarray(weights, block.dtype), max(256, _RUN_ENTRIES // len(weights))
    for top in range(0, len(block), step):
        dense_product(block[top : top + step].copy(), weights, block[top : top + step])
    return block


def _spread_out(matrix: Matrix, block: Array) -> Array:
    """A basis that is orthonormal but for what rounding hides, which is enough between two products."""
    squares = matrix.allreduce(gram(block))
    limits = np.finfo(np.float64)
    squares.flat[:: len(squares) + 1] += 256 * limits.eps * squares.trace() + limits.tiny
    return _mixed(block, np.linalg.inv(np.linalg.cholesky(squares)).T)


def orthonormal(matrix: Matrix, block: Array) -> Array:
    """Turn a block into the nearest orthonormal basis, which rounding cannot turn as it can the axes."""
    values, axes = _principal_axes(matrix, block)
    return _mixed(block, _over(axes, values) @ axes.T)


def leading_singular(matrix: Matrix, count: int, key: int, rounds: int) -> tuple[Array, Array, Array]:
    """This rank's rows of U, the `count` singular values, and its rows of V. Communicates.

    It takes 2 * `rounds` products. Values beyond the matrix's rank are zero, as are their vectors.
    All is in float64, since between close values the axes would magnify float32's rounding, and with it
    what differs between rank counts.
    """
    transposed = matrix.T
    right = aligned_empty((len(transposed.rows), count), np.float64)
    fill_uniform(right, transposed.rows, key)
    right -= 0.5
    left = matrix.times(right)
    for _ in range(rounds - 1):
        transposed.matmul(_spread_out(matrix, left), right)
        matrix.matmul(_spread_out(transposed, right), left)
    transposed.matmul(orthonormal(matrix, left), right)
    # Equal singular values have no axes of their own. A slight tilt, and a rule for signs, pick them.
    right *= 1 + _TILT - 2 * _TILT / max(1, count - 1) * np.arange(count)
    values, axes = _principal_axes(matrix, right)
    axes = axes * np.where(np.sqrt(np.arange(2, count + 2)) @ axes < 0, -1, 1)
    return _mixed(left, axes), values, _mixed(right, _over(axes, values))
