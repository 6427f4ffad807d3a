"""A matrix that is held twice, by rows and by columns."""

import numpy as np

from mpinmf.arrays import Array, DenseOrSparse
from mpinmf.linalg.matrix import Matrix, local_matrix
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.grid import AxisCommunicator, GridMatrix
from mpinmf.parallel.layout import Partition
from mpinmf.parallel.rows import count_indices, move_rows
from mpinmf.runtime.timing import phase


class Stripes:
    """Whole rows of A on a p x 1 grid and whole columns on a 1 x p grid, for updates that need them whole.

    Each rank has a range of either, with about its share of the entries of `pieces`. Rank r has their rows
    bounds[r]:bounds[r + 1]. Every method communicates.
    """

    def __init__(self, comm: Communicator, pieces: list[DenseOrSparse], bounds: Array) -> None:
        self._comm, self._held = comm, np.arange(bounds[comm.rank], bounds[comm.rank + 1])
        m, n = int(bounds[-1]), pieces[0].shape[1]
        row_counts, column_counts = np.ones(len(self._held), np.int64), np.ones(n, np.int64)
        for local in pieces:
            if comm.size > 1 and not isinstance(local, np.ndarray):
                row_counts += np.diff(local.indptr)
                column_counts += count_indices(local.indices, n)
        counts = np.concatenate(comm.allgather(row_counts)), comm.allreduce(column_counts, "distribute")
        shares = (np.cumsum(side) * comm.size // (side.sum() + 1) for side in counts)
        self._partitions = [
            Partition(1, comm.size, np.arange(count), np.searchsorted(share, np.arange(comm.size + 1)))
            for count, share in zip((m, n), shares, strict=True)
        ]

    def cut(self, local: DenseOrSparse) -> tuple[DenseOrSparse, DenseOrSparse]:
        """This rank's rows of the matrix that `local` is part of, and its rows of the transpose."""
        comm, (rows, columns) = self._comm, self._partitions
        with phase("distribute"):
            across = move_rows(comm, local, self._held, lambda rank: rows.owned(0, rank))
            down = move_rows(
                comm, local, self._held, lambda _: rows.order, lambda rank: columns.owned(0, rank)
            )
            if comm.size > 1 and isinstance(local, np.ndarray):
                across, down = across.copy(), down.copy()  # a view would keep all of `local` alive
            return across, down.T if isinstance(down, np.ndarray) else down.T.tocsr()

    def matrix(self, blocks: tuple[DenseOrSparse, DenseOrSparse]) -> Matrix:
        """The matrix that was `cut` into these. On both of its sides, `whole` gives all of a factor."""
        comm, stored = self._comm, sum(self._comm.allgather(blocks[0].size))
        sides = []
        for block, (own, other) in zip(blocks, (self._partitions, self._partitions[::-1]), strict=True):
            alone = AxisCommunicator(
                Communicator(), Partition(comm.size, 1, own.order, own.bounds), comm.rank
            )
            shape = (len(own.order), len(other.order))
            sides.append(
                GridMatrix(comm, local_matrix(block), alone, AxisCommunicator(comm, other, 0), shape, stored)
            )
        sides[0].T, sides[1].T = sides[1], sides[0]
        return sides[0]
