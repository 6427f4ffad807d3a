"""A matrix on a 2D process grid, as in MPI-FAUN: A never moves, and factors pass along the grid's lines."""

from functools import cached_property

import numpy as np

from mpinmf.arrays import Array, DenseOrSparse
from mpinmf.kernels.buffers import aligned_empty
from mpinmf.linalg.matrix import Matrix, local_matrix
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.layout import Layout, Partition
from mpinmf.parallel.rows import count_indices, move_rows
from mpinmf.runtime.timing import phase


class AxisCommunicator:
    """The ranks that share one block of a factor, and this rank's buffer for that block."""

    def __init__(self, comm: Communicator, partition: Partition, group: int) -> None:
        self.owned = partition.owned(group, comm.rank)
        self._comm, self._offsets = comm, partition.offsets(group)
        self._buffer = np.empty((0, 0))

    def block_like(self, share: Array) -> Array:
        """An array for the whole block, of which `share` is this rank's part."""
        shape = (int(self._offsets[-1]), share.shape[1])
        if self._comm.size == 1:
            return share
        if self._buffer.shape != shape or self._buffer.dtype != share.dtype:
            self._buffer = aligned_empty(shape, share.dtype)
        return self._buffer

    def gather(self, share: Array) -> Array:
        block = self.block_like(share)
        self._comm.allgather_rows(share, block, self._offsets)
        return block

    def reduce(self, block: Array, share: Array) -> None:
        self._comm.reduce_scatter_rows(block, share, self._offsets)


class GridMatrix(Matrix):
    """This rank's block of A, and the collectives that make it act as the whole."""

    def __init__(
        self,
        comm: Communicator,
        block: Matrix,
        left: AxisCommunicator,
        right: AxisCommunicator,
        shape: tuple[int, int],
        stored: int,
    ) -> None:
        self._comm, self.block, self._left, self._right = comm, block, left, right
        self.shape, self.stored, self.rows = shape, stored, left.owned
        self.dtype, self.is_sparse = block.dtype, block.is_sparse

    @cached_property
    def T(self) -> Matrix:
        return GridMatrix(self._comm, self.block.T, self._right, self._left, self.shape[::-1], self.stored)

    def matmul(self, factor: Array, out: Array) -> None:
        partial = self._left.block_like(out)
        self.block.matmul(self._right.gather(factor), partial)
        self._left.reduce(partial, out)

    @cached_property
    def sum_and_squares(self) -> Array:
        return self.allreduce(self.block.sum_and_squares)

    def row_squares(self) -> Array:
        out = np.empty((len(self.rows), 1))
        partial = self._left.block_like(out)
        partial[:, 0] = self.block.row_squares()
        self._left.reduce(partial, out)
        return out[:, 0]

    def squared_error(self, W: Array, H_t: Array) -> float:
        own = self.block.squared_error(self._left.gather(W), self._right.gather(H_t))
        return float(self.allreduce(np.array([own]))[0])

    def whole(self, factor: Array) -> Array:
        return self._right.gather(factor)

    def allreduce(self, array: Array, name: str = "") -> Array:
        return self._comm.allreduce(array, name)

    def concatenate(self, array: Array) -> Array:
        return np.concatenate(self._comm.allgather(array))


def distribute(comm: Communicator, local: DenseOrSparse, bounds: Array, grid: tuple[int, int]) -> Matrix:
    """Spread a matrix over a grid. Rank r has its rows bounds[r]:bounds[r + 1] as `local`. Communicates."""
    if comm.size == 1:
        return local_matrix(local)
    shape = (int(bounds[-1]), local.shape[1])
    with phase("distribute"):
        if isinstance(local, np.ndarray):
            layout, stored = Layout.for_dense(shape, grid), shape[0] * shape[1]
        else:
            row_counts = np.concatenate(comm.allgather(np.diff(local.indptr)))
            column_counts = comm.allreduce(count_indices(local.indices, shape[1]), "distribute")
            layout, stored = Layout.for_sparse(row_counts, column_counts, grid), int(column_counts.sum())
        block = move_rows(
            comm,
            local,
            np.arange(bounds[comm.rank], bounds[comm.rank + 1]),
            lambda rank: layout.rows.block(layout.place(rank)[0]),
            lambda rank: layout.columns.block(layout.place(rank)[1]),
        )
        if isinstance(block, np.ndarray) and (
            (block.size < local.size and np.may_share_memory(block, local)) or not block.flags.forc
        ):
            block = block.copy(order="K")  # a view would keep all of `local` alive
        i, j = layout.place(comm.rank)
        left, right = (
            AxisCommunicator(comm.split(i), layout.rows, i),
            AxisCommunicator(comm.split(j), layout.columns, j),
        )
        return GridMatrix(comm, local_matrix(block), left, right, shape, stored)
