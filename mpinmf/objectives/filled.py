"""Data with gaps as a start sees it. Zeros in the gaps would pass for components."""

import math
from typing import NamedTuple

import numpy as np

from mpinmf.arrays import Array, over
from mpinmf.linalg.matrix import Matrix, local_matrix
from mpinmf.objectives.observed import Observed

_ROUNDS = 2


class Baseline(NamedTuple):
    """The two factors of a fit, which are vectors if its rank is one."""

    own: Array
    """For this rank's rows."""
    other: Array
    """For all columns."""


def filled(rows: Observed, columns: Observed, signed: bool) -> Matrix:
    """Filled from a rank-one fit of the observed entries, or if `signed` from the columns' means.

    Communicates.
    """
    of_rows = Baseline(np.ones(len(rows.matrix.rows)), np.empty(0))
    for _ in range(1 if signed else _ROUNDS):
        of_columns = _given(columns, of_rows.own)
        fitted = _given(rows, of_columns.own)
        of_rows = fitted._replace(own=of_rows.own) if signed else fitted
    return Filled((rows, of_rows), (columns, of_columns._replace(other=_whole(columns.matrix, of_rows.own))))


def _given(observed: Observed, of_columns: Array) -> Baseline:
    """Each row's observed sum over the sum that the columns' values lead to expect."""
    other, sums = _whole(observed.matrix, of_columns), np.asarray(observed.weighted.sum(axis=1, dtype=float))
    expected = observed.base * other.sum() + observed.offsets @ other
    return Baseline(over(sums, expected * (expected > 1e-12 * abs(other.sum()))), other)


def _whole(matrix: Matrix, own: Array) -> Array:
    return matrix.whole(own[:, None].astype(matrix.dtype))[:, 0].astype(float)


class Filled(Matrix):
    """The weighted data, with the weight that each entry lacks given to a fit.

    It is never formed.
    """

    def __init__(self, *sides: tuple[Observed, Baseline]) -> None:
        self._sides, (self._observed, baseline) = sides, sides[0]
        self._own, self._other = (X[:, None] if X.ndim == 1 else X for X in baseline)
        self._data = data = self._observed.matrix
        self.shape, self.dtype, self.rows = data.shape, data.dtype, data.rows
        self.stored, self.is_sparse = data.stored, data.is_sparse
        self._listed = local_matrix(self._observed.offsets)

    @property
    def T(self) -> Matrix:
        return Filled(*self._sides[::-1])

    def by(self, W: Array, H_t: Array) -> "Filled":
        """The same data, filled from this rank's rows of these factors. Communicates."""
        (rows, _), (columns, _) = self._sides
        of_rows = Baseline(W, rows.matrix.whole(H_t).astype(float))
        return Filled((rows, of_rows), (columns, Baseline(H_t, columns.matrix.whole(W).astype(float))))

    def matmul(self, factor: Array, out: Array) -> None:
        self._data.matmul(factor, out)
        whole = self._data.whole(factor)
        for own, other in zip(self._own.T, self._other.T, strict=True):
            scaled = whole * other[:, None].astype(factor.dtype)
            lacking = (1 - self._observed.base) * scaled.sum(axis=0, dtype=float) - self._listed.times(scaled)
            out += own[:, None] * lacking

    @property
    def sum_and_squares(self) -> Array:
        """As estimated from the observed entries."""
        return self._data.sum_and_squares * (math.prod(self.shape) / self._observed.total_weight)

    def row_squares(self) -> Array:
        observed, listed = self._observed, self._observed.offsets.tocoo()
        fit = np.einsum("ij,ij->i", self._own[listed.row], self._other[listed.col])
        if observed.base:
            unlisted, added = self._data.row_squares(), fit**2
        else:
            unlisted = ((self._own @ (self._other.T @ self._other)) * self._own).sum(axis=1)
            data = observed.weighted[listed.coords] if listed.nnz else 0
            added = (data + (1 - listed.data) * fit) ** 2 - fit**2
        return (unlisted + np.bincount(listed.row, added, len(self.rows))).clip(0)

    def squared_error(self, W: Array, H_t: Array) -> float:
        """By expanding the square, which is precise enough for a start."""
        products = np.vdot(self.inner_products(W, W), self.T.inner_products(H_t, H_t))
        rest = self.row_squares().sum() - 2 * np.vdot(W, self.times(H_t))
        return max(0.0, float(self.allreduce(np.array([rest]))[0] + products))

    def allreduce(self, array: Array, name: str = "") -> Array:
        return self._data.allreduce(array, name)

    def concatenate(self, array: Array) -> Array:
        return self._data.concatenate(array)
