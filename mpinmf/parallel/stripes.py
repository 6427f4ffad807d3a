"""A matrix that is held twice, by rows and by columns."""

import numpy as np

from mpinmf.arrays import Array, DenseOrSparse
from mpinmf.kernels.csr import as_csr, as_scipy
from mpinmf.kernels.transpose import transpose
from mpinmf.linalg.matrix import Matrix, local_matrix
from mpinmf.parallel.axes import NodeAxis, dense_axis
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.grid import GridMatrix
from mpinmf.parallel.rows import columns_to_ranges, count_indices, even_bounds, shift_rows, weighted_bounds
from mpinmf.runtime.timing import phase

# What updating a row costs beside its entries, in entries.
_ROW_COST = 8
_SAMPLED_ENTRIES = 1 << 18


def _sampled_counts(indices: Array, n: int) -> Array:
    """About how often each column occurs, since the others wait while a root that has all of A counts."""
    step = len(indices) // _SAMPLED_ENTRIES | 1
    return step * count_indices(indices[::step], n)


class Stripes:
    """Whole rows of A on a p x 1 grid and whole columns on a 1 x p grid, for updates that need them whole.

    Each rank has a range of either, with about its share of the entries of `pieces`. Rank r has their rows
    bounds[r]:bounds[r + 1]. Every method communicates.
    """

    def __init__(self, comm: Communicator, pieces: list[DenseOrSparse], bounds: Array) -> None:
        self._comm, self._given = comm, bounds
        (height, n), sparse = (
            pieces[0].shape,
            [local for local in pieces if not isinstance(local, np.ndarray)],
        )
        if comm.size == 1 or len(sparse) < len(pieces):
            self._rows, self._columns = even_bounds(bounds[-1], comm.size), even_bounds(n, comm.size)
            return
        with phase("distribute"):
            lengths = sum((np.diff(local.indptr) for local in sparse), np.full(height, _ROW_COST))
            self._rows = weighted_bounds(comm, lengths, comm.size)
            counts = comm.allreduce(
                np.sum([_sampled_counts(each.indices, n) for each in sparse], 0), "distribute"
            )
            self._columns = weighted_bounds(Communicator(), counts + _ROW_COST, comm.size)

    def cut(self, local: DenseOrSparse) -> tuple[DenseOrSparse, DenseOrSparse]:
        """This rank's rows of the matrix that `local` is part of, and its rows of the transpose."""
        with phase("distribute"):
            across = shift_rows(self._comm, local, self._given, self._rows)
            down = columns_to_ranges(self._comm, across, self._columns)
            if isinstance(down, np.ndarray):
                return across, down.T
            return across, as_scipy(transpose(as_csr(down), down.shape[1]), down.shape[0])

    def matrix(self, blocks: tuple[DenseOrSparse, DenseOrSparse]) -> Matrix:
        """The matrix that was `cut` into these. On both of its sides, `whole` gives all of a factor."""
        comm, stored = self._comm, sum(self._comm.allgather(blocks[0].size))
        sides, both = [], (self._rows, self._columns)
        for block, (own, other) in zip(blocks, (both, both[::-1]), strict=True):
            alone = dense_axis(Communicator(), np.arange(*own[comm.rank : comm.rank + 2]))
            axis, shape = NodeAxis(comm, np.arange(other[-1]), other), (int(own[-1]), int(other[-1]))
            sides.append(GridMatrix(comm, local_matrix(block), alone, axis, shape, stored, (comm.size, 1)))
        sides[0].T, sides[1].T = sides[1], sides[0]
        return sides[0]
