"""A symmetric matrix on any grid, whose two factors are spread alike."""

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.blocks import put_rows
from mpinmf.kernels.buffers import aligned_empty
from mpinmf.linalg.matrix import Matrix
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.grid import grid_of
from mpinmf.parallel.rows import even_bounds, fetch_rows, rows_to_ranges
from mpinmf.runtime.timing import phase


class SymmetricMatrix(Matrix):
    """The grid gives row i and column i to different ranks. This sends a factor's rows across as needed."""

    def __init__(self, comm: Communicator, matrix: Matrix) -> None:
        """Communicates."""
        self._comm, self._matrix, self.rows, self.grid = comm, matrix, matrix.rows, grid_of(matrix)
        self.shape, self.stored = matrix.shape, matrix.stored
        self.dtype, self.is_sparse = matrix.dtype, matrix.is_sparse
        if comm.size > 1:
            columns, bounds = matrix.T.rows, even_bounds(self.shape[0], comm.size)
            directory = rows_to_ranges(comm, np.full(len(columns), comm.rank), columns, bounds)
            owners = np.asarray(fetch_rows(comm, directory, bounds, self.rows))
            self._sent = np.argsort(owners, kind="stable")
            self._exchange = comm.neighborhood(np.bincount(owners, minlength=comm.size))
            self._places = columns.searchsorted(
                self._exchange.alltoallv(self.rows[self._sent].astype(np.int64))
            )

    @property
    def T(self) -> Matrix:
        return self

    def matmul(self, factor: Array, out: Array) -> None:
        self._matrix.matmul(self._by_columns(factor), out)

    @property
    def sum_and_squares(self) -> Array:
        return self._matrix.sum_and_squares

    def row_squares(self) -> Array:
        return self._matrix.row_squares()

    def squared_error(self, W: Array, H_t: Array) -> float:
        return self._matrix.squared_error(W, self._by_columns(H_t))

    def whole(self, factor: Array) -> Array:
        return self._matrix.whole(self._by_columns(factor))

    def allreduce(self, array: Array, name: str = "") -> Array:
        return self._matrix.allreduce(array, name)

    def concatenate(self, array: Array) -> Array:
        return self._matrix.concatenate(array)

    def _by_columns(self, factor: Array) -> Array:
        if self._comm.size == 1:
            return factor
        moved = aligned_empty((len(self._places), factor.shape[1]), factor.dtype)
        with phase("exchange"):
            put_rows(self._exchange.alltoallv(factor.take(self._sent, axis=0)), self._places, moved, False)
        return moved
