"""New work for dead components: the rows that are fitted worst."""

from typing import Protocol

import numpy as np

from mpinmf.arrays import Array, column_squares
from mpinmf.kernels.moments import gram
from mpinmf.solvers.matrix import Matrix
from mpinmf.solvers.ranking import descending


class _Spread(Protocol):
    rows: Array

    def concatenate(self, array: Array) -> Array: ...


def largest_rows(matrix: _Spread, gains: Array, count: int) -> Array:
    """The numbers of the `count` rows, over all ranks, whose gains are largest and positive. Communicates."""
    own = descending(gains, matrix.rows)[:count]
    own = own[gains[own] > 0]
    rows = matrix.concatenate(matrix.rows[own])
    return rows[descending(matrix.concatenate(gains[own]), rows)[:count]]


def revive_components(A: Matrix, A_t: Matrix, W: Array, H_t: Array, dead: Array) -> None:
    """Let each dead component take up what one row of A has beyond W H. In place; communicates."""
    W[:, dead], H_t[:, dead] = 0, 0
    squares = A.row_squares()
    gradient = W @ A.total(gram(H_t)).astype(W.dtype) - 2 * A.times(H_t)
    residuals = squares + np.einsum("ij,ij->i", W, gradient, dtype=np.float64)
    residuals[residuals < 64 * np.finfo(W.dtype).eps * squares] = 0
    worst = largest_rows(A, residuals, len(dead))
    if not len(worst):
        return
    chosen = (A.rows[:, None] == worst).astype(W.dtype)
    missing = np.maximum(A_t.times(chosen) - H_t @ A.total(W.T @ chosen), 0)
    # Both factors get half of the scale, as at the start.
    balance = np.sqrt(np.sqrt(A.total(column_squares(missing))))
    W[:, dead[: len(worst)]] = chosen * balance
    H_t[:, dead[: len(worst)]] = missing / np.where(balance > 0, balance, 1)
