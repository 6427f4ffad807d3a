"""Leading singular vectors by randomized subspace iteration (Halko, Martinsson and Tropp, 2011)."""

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.buffers import aligned_empty
from mpinmf.kernels.elementwise import fill_uniform
from mpinmf.kernels.moments import gram
from mpinmf.solvers.matrix import Matrix

_TILT = 0.02


def _principal_axes(matrix: Matrix, block: Array) -> tuple[Array, Array]:
    """The singular values of a tall block, descending, and its right singular vectors.

    They come from the Gram matrix, so values that its rounding hides are returned as zero.
    """
    squares, axes = np.linalg.eigh(matrix.total(gram(block)))
    squares[squares <= 16 * np.finfo(block.dtype).eps * squares[-1]] = 0
    return np.sqrt(squares[::-1]), axes[:, ::-1]


def _over(axes: Array, values: Array) -> Array:
    return np.divide(axes, values, out=np.zeros_like(axes), where=values > 0)


def orthonormal(matrix: Matrix, block: Array) -> Array:
    """The orthonormal basis nearest to a block, which rounding cannot turn as it can the axes."""
    values, axes = _principal_axes(matrix, block)
    return block @ (_over(axes, values) @ axes.T).astype(block.dtype)


def leading_singular(matrix: Matrix, count: int, key: int, rounds: int) -> tuple[Array, Array, Array]:
    """This rank's rows of U, the `count` singular values, and its rows of V. Communicates.

    It takes 2 * `rounds` products. Values beyond the matrix's rank are zero, as are their vectors.
    """
    transposed = matrix.T
    right = aligned_empty((len(transposed.rows), count), matrix.dtype)
    fill_uniform(right, transposed.rows, key)
    right -= 0.5
    for done in range(rounds):
        left = orthonormal(matrix, matrix.times(orthonormal(transposed, right) if done else right))
        right = transposed.times(left)
    # Equal singular values have no axes of their own. A slight tilt, and a rule for signs, pick them.
    right *= np.linspace(1 + _TILT, 1 - _TILT, count, dtype=matrix.dtype)
    values, axes = _principal_axes(matrix, right)
    axes = axes * np.where(np.sqrt(np.arange(2, count + 2)) @ axes < 0, -1, 1)
    return left @ axes.astype(matrix.dtype), values, right @ _over(axes, values).astype(matrix.dtype)
