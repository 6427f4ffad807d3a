"""A matrix on a 2D process grid, as in MPI-FAUN: A never moves, and factors pass along the grid's lines."""

from functools import cached_property

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.moments import gram
from mpinmf.linalg.matrix import CANCELLATION_LIMIT, Matrix
from mpinmf.parallel.axes import AxisCommunicator
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.layout import Grid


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
        grid: Grid,
    ) -> None:
        self.grid = grid
        """The grid's rows and columns. Ranks beyond them hold and own nothing."""
        self._comm, self.block, self._left, self._right = comm, block, left, right
        self.shape, self.stored, self.rows = shape, stored, left.owned
        self.dtype, self.is_sparse = block.dtype, block.is_sparse

    @cached_property
    def T(self) -> Matrix:
        sides = self._right, self._left
        return GridMatrix(self._comm, self.block.T, *sides, self.shape[::-1], self.stored, self.grid[::-1])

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
        left, right = self._left.gather(W), self._right.gather(H_t)
        own = self.block.squared_error(left, right)
        if not self.is_sparse:
            return self.allreduce(np.array([own])).item()
        # Blocks may leave out rows and columns where A is zero. There the error is W H itself.
        left, right = gram(left), gram(right)
        error = self.allreduce(np.array([own - np.vdot(left, right)])).item()
        error += float(np.vdot(*self.allreduce(np.array([gram(W), gram(H_t)]))))
        if error > CANCELLATION_LIMIT * self.sum_and_squares[1]:
            return error
        rows, columns = self._left.omitted_gram(W), self._right.omitted_gram(H_t)
        return self.allreduce(
            np.array([own + np.vdot(left, columns) + np.vdot(rows, right + columns)])
        ).item()

    def whole(self, factor: Array) -> Array:
        return self._right.gather(factor)

    def allreduce(self, array: Array, name: str = "") -> Array:
        return self._comm.allreduce(array, name)

    def concatenate(self, array: Array) -> Array:
        return self._comm.allgatherv(array)
