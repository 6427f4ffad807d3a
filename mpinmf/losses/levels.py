"""The rank-one fit of data with gaps, which the priors draw towards and the start fills the gaps with."""

import math
from typing import NamedTuple

import numpy as np

from mpinmf.arrays import Array
from mpinmf.linalg.matrix import Matrix, local_matrix
from mpinmf.losses.observed import Observed

_ROUNDS = 2


class Levels(NamedTuple):
    """The two vectors of a rank-one fit. Complete data has zeros."""

    own: Array
    """For this rank's rows."""
    other: Array
    """For all columns."""


def levels_given(observed: Observed, other: Array) -> Levels:
    """Each row's observed sum over the sum that `other` leads to expect."""
    sums = np.asarray(observed.weighted.sum(axis=1, dtype=float))
    expected = (observed.base + observed.doubt) * other.sum() + observed.offsets @ other
    return Levels(np.divide(sums, expected, out=np.zeros_like(sums), where=expected > 0), other)


def fit_levels(rows: Observed, columns: Observed) -> tuple[Levels, Levels]:
    """As the rows and as the columns see them. Communicates."""
    m, n = rows.matrix.shape
    if not rows.has_gaps:
        own, other = (np.zeros(len(side.matrix.rows)) for side in (rows, columns))
        return Levels(own, np.zeros(n)), Levels(other, np.zeros(m))
    whole = np.ones(m)
    for _ in range(_ROUNDS):
        of_columns = levels_given(columns, whole)
        of_rows = levels_given(rows, _whole(rows.matrix, of_columns.own))
        whole = _whole(columns.matrix, of_rows.own)
    return of_rows, of_columns._replace(other=whole)


def _whole(matrix: Matrix, own: Array) -> Array:
    return matrix.whole(own[:, None].astype(matrix.dtype))[:, 0].astype(float)


class Filled(Matrix):
    """The weighted data, with the weight that each entry lacks given to the rank-one fit. It is never formed.

    It serves a start, which would otherwise take the pattern of the gaps for components.
    """

    def __init__(self, *sides: tuple[Observed, Levels]) -> None:
        self._sides, (self._observed, self._levels) = sides, sides[0]
        self._data = data = self._observed.matrix
        self.shape, self.dtype, self.rows = data.shape, data.dtype, data.rows
        self.stored, self.is_sparse = data.stored, data.is_sparse
        self._listed = local_matrix(self._observed.offsets)

    @property
    def T(self) -> Matrix:
        return Filled(*self._sides[::-1])

    def matmul(self, factor: Array, out: Array) -> None:
        self._data.matmul(factor, out)
        scaled = self._data.whole(factor) * self._levels.other[:, None].astype(factor.dtype)
        lacking = (1 - self._observed.base) * scaled.sum(axis=0, dtype=float) - self._listed.times(scaled)
        out += self._levels.own[:, None] * lacking

    @property
    def sum_and_squares(self) -> Array:
        """As estimated from the observed entries."""
        return self._data.sum_and_squares * (math.prod(self.shape) / self._observed.total_weight)

    def row_squares(self) -> Array:
        raise NotImplementedError

    def squared_error(self, W: Array, H_t: Array) -> float:
        raise NotImplementedError

    def allreduce(self, array: Array, name: str = "") -> Array:
        return self._data.allreduce(array, name)

    def concatenate(self, array: Array) -> Array:
        return self._data.concatenate(array)
