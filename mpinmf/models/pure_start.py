"""The purest rows as a start: those that span the largest simplex, or the widest cone.

Both are sought among the leading singular directions, by successive projection (Araujo et al., 2001) and then
by the exchanges of N-FINDR (Winter, 1999). A simplex suits mixtures of shares, where a dark row may be pure,
and a cone suits rows of any size. The set that fits the data better is taken.
"""

from typing import NamedTuple

import numpy as np

from mpinmf.arrays import Array, over, row_squares
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.kernels.pivoting import solve_by_pivoting
from mpinmf.linalg.columns import stream_key
from mpinmf.linalg.matrix import Matrix
from mpinmf.linalg.ranking import largest_rows
from mpinmf.linalg.svd import leading_singular
from mpinmf.models.clusters import matched
from mpinmf.solvers.start import OVERSAMPLING, random_start

_SVD_ROUNDS = 3
# A squared length below this share of the longest is rounding.
_FAINT = 1e-12


class Subspace(NamedTuple):
    """A is close to points @ axes.T. Both have this rank's rows, in float64."""

    points: Array
    axes: Array
    mean_squares: Array
    """Of the rows along each axis, descending."""
    beyond: Array
    """The same along the next three directions, or 0 where there are none."""


def leading_subspace(matrix: Matrix, k: int, key: int) -> Subspace:
    """Of k dimensions, or of the matrix's rank if that is less. Communicates."""
    count = min(k + OVERSAMPLING, *matrix.shape)
    _, values, V = leading_singular(matrix, count, stream_key(key, "svd"), _SVD_ROUNDS)
    size = np.count_nonzero(values[:k] ** 2 > _FAINT * values[0] ** 2)
    axes = np.ascontiguousarray(V[:, :size])
    points = matrix.times(axes) if size else np.empty((len(matrix.rows), 0))
    squares = np.append(values, np.zeros(3)) ** 2 / matrix.shape[0]
    return Subspace(points, axes, squares[:size], squares[size : size + 3])


def pure_start(matrix: Matrix, k: int, key: int, known: Array | None = None) -> tuple[Array, Array]:
    """H^T, whose columns are rows of the matrix, and the best W for it. Communicates.

    The `known` columns come first, in place of those most like them. Those beyond the rank are random.
    """
    W, H_t = random_start(matrix, k, key)
    points = leading_subspace(matrix, k, key).points
    if points.shape[1]:
        rows = _purest(matrix, points)
        H_t[:, : len(rows)] = matrix.T.times(aligned_copy(matrix.rows[:, None] == rows, matrix.dtype))
    if known is not None:
        H_t = matched(matrix.T, H_t, known)
        H_t[:, : known.shape[1]] = known
    W[:] = best_w(matrix, H_t)
    return W, H_t


def best_w(matrix: Matrix, H_t: Array) -> Array:
    """By non-negative least squares, in float64. Communicates."""
    H_t = H_t.astype(np.float64, copy=False)
    return _best_shares(matrix.inner_products(H_t, H_t), matrix.times(H_t))


def _purest(matrix: Matrix, points: Array) -> Array:
    mean = matrix.allreduce(points.sum(axis=0)) / matrix.shape[0]
    squares, axes = np.linalg.eigh(matrix.inner_products(points - mean, points - mean))
    level = np.sqrt(squares[-1] / matrix.shape[0] + _FAINT * mean @ mean)
    in_simplex = np.column_stack(((points - mean) @ axes[:, 1:], np.full(len(points), level)))
    # A row's place along the first axis is its size. The direction of a far smaller one is mostly noise.
    in_cone = over(points, np.maximum(abs(points[:, :1]), abs(mean[0]) / 100))
    simplex, cone = (_vertices(matrix, each) for each in (in_simplex, in_cone))
    on_simplex, on_cone = (_explained(matrix, points, rows) for rows in (simplex, cone))
    return cone if on_cone > on_simplex * (1 + 1e-9) else simplex


def _best_shares(gram: Array, cross: Array) -> Array:
    W = np.zeros(cross.shape)
    solve_by_pivoting(W, gram + np.diag(gram.diagonal() == 0), np.ascontiguousarray(cross))
    return W


def _row(matrix: Matrix, points: Array, number: int) -> Array:
    return matrix.allreduce(points[matrix.rows == number].sum(axis=0))


def _explained(matrix: Matrix, points: Array, rows: Array) -> float:
    basis = matrix.allreduce((rows[:, None] == matrix.rows) @ points)
    cross = points @ basis.T
    return float(matrix.allreduce(np.array([np.vdot(_best_shares(basis @ basis.T, cross), cross)]))[0])


def _vertices(matrix: Matrix, points: Array) -> Array:
    """The numbers of rows whose determinant no single exchange enlarges."""
    rest, faint = points.copy(), 0.0
    rows: list[int] = []
    for _ in range(points.shape[1]):
        lengths = row_squares(rest)
        if not len(found := largest_rows(matrix, lengths * (lengths > faint), 1)):
            return np.array(rows)
        rows.append(found[0])
        row = _row(matrix, rest, found[0])
        rest -= np.outer(rest @ row, row / (row @ row))
        faint = faint or _FAINT * float(row @ row)
    # Putting a row in the place of vertex j multiplies the determinant by its coordinate j.
    coordinates = points @ np.linalg.inv([_row(matrix, points, number) for number in rows])
    for _ in range(4 * len(rows)):
        gains = abs(coordinates).max(axis=1)
        if not len(found := largest_rows(matrix, gains * (gains > 1 + 1e-6), 1)):
            break
        row = _row(matrix, coordinates, found[0])
        j = int(abs(row).round(9).argmax())
        coordinates -= np.outer(coordinates[:, j], (row - (np.arange(len(row)) == j)) / row[j])
        rows[j] = found[0]
    return np.array(rows)
