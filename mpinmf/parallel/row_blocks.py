"""A matrix in blocks of whole rows, for a right factor that every rank has whole."""

from functools import cached_property

import numpy as np

from mpinmf.arrays import Array
from mpinmf.linalg.matrix import Matrix
from mpinmf.parallel.comm import Communicator


class RowBlocks(Matrix):
    """Rank r's `block` is the rows bounds[r]:bounds[r + 1]. A product communicates nothing."""

    def __init__(self, comm: Communicator, block: Matrix, bounds: Array) -> None:
        """Communicates."""
        self._comm, self.block, self.rows = comm, block, np.arange(*bounds[comm.rank : comm.rank + 2])
        self.shape, self.stored = (int(bounds[-1]), block.shape[1]), sum(comm.allgather(block.stored))
        self.dtype, self.is_sparse = block.dtype, block.is_sparse

    @property
    def T(self) -> Matrix:
        raise NotImplementedError("no rank has whole columns")

    def matmul(self, factor: Array, out: Array) -> None:
        self.block.matmul(factor, out)

    @cached_property
    def sum_and_squares(self) -> Array:
        return self.allreduce(self.block.sum_and_squares)

    def row_squares(self) -> Array:
        return self.block.row_squares()

    def squared_error(self, W: Array, H_t: Array) -> float:
        return float(self.allreduce(np.array([self.block.squared_error(W, H_t)]))[0])

    def allreduce(self, array: Array, name: str = "") -> Array:
        return self._comm.allreduce(array, name)

    def concatenate(self, array: Array) -> Array:
        return self._comm.allgatherv(array)
