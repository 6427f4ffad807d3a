"""A symmetric matrix on any grid, whose two factors are spread alike."""

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.buffers import aligned_empty
from mpinmf.linalg.matrix import Matrix
from mpinmf.parallel.comm import Communicator
from mpinmf.runtime.timing import phase


class SymmetricMatrix(Matrix):
    """The grid gives row i and column i to different ranks. This sends a factor's rows across as needed."""

    def __init__(self, comm: Communicator, matrix: Matrix) -> None:
        """Communicates."""
        self._comm, self._matrix, self.rows = comm, matrix, matrix.rows
        self.shape, self.stored = matrix.shape, matrix.stored
        self.dtype, self.is_sparse = matrix.dtype, matrix.is_sparse
        if comm.size > 1:
            self._columns = matrix.T.rows
            self._sent = _shared(self.rows, comm.allgather(self._columns))
            self._received = _shared(self._columns, comm.allgather(self.rows))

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

    def allreduce(self, array: Array, name: str = "") -> Array:
        return self._matrix.allreduce(array, name)

    def concatenate(self, array: Array) -> Array:
        return self._matrix.concatenate(array)

    def _by_columns(self, factor: Array) -> Array:
        if self._comm.size == 1:
            return factor
        moved, me = aligned_empty((len(self._columns), factor.shape[1]), factor.dtype), self._comm.rank
        with phase("exchange"):
            buffers = {rank: factor[positions] for rank, positions in self._sent.items()}
            if me in buffers:
                moved[self._received[me]] = buffers.pop(me)
            sources = [rank for rank in self._received if rank != me]
            for rank, rows in zip(sources, self._comm.neighbor_exchange(buffers, sources), strict=True):
                moved[self._received[rank]] = rows
        return moved


def _shared(own: Array, by_rank: list[Array]) -> dict[int, Array]:
    """For each rank that has some of the ascending numbers `own`, where in `own` they are."""
    found = (np.flatnonzero(np.isin(own, theirs)) for theirs in by_rank)
    return {rank: positions for rank, positions in enumerate(found) if len(positions)}
