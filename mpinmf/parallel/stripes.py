"""A matrix that is held twice, by rows and by columns."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mpinmf.arrays import Array, DenseOrSparse
from mpinmf.kernels.blocks import places_in_groups
from mpinmf.kernels.csr import as_csr, as_scipy
from mpinmf.kernels.transpose import transpose
from mpinmf.linalg.matrix import Matrix, local_matrix
from mpinmf.parallel.axes import AxisCommunicator, DealtAxis, NodeAxis, dense_axis
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.grid_matrix import GridMatrix
from mpinmf.parallel.layout import MOST_IMBALANCE, partition_together
from mpinmf.parallel.rows import (
    columns_to_ranges,
    count_indices,
    even_bounds,
    send_columns,
    send_rows,
    shift_rows,
    weighted_bounds,
)
from mpinmf.runtime.timing import phase

_SAMPLED_ENTRIES = 1 << 18


def _sampled_counts(indices: Array, n: int) -> Array:
    """About how often each column occurs, since the others wait while a root that has all of A counts."""
    step = len(indices) // _SAMPLED_ENTRIES | 1
    return step * count_indices(indices[::step], n)


class _Side(NamedTuple):
    """Ranges of rows or columns; and each one's rank, if ranges could not even out numbers and entries."""

    bounds: Array
    owners: Array | None = None

    def axis(self, comm: Communicator) -> AxisCommunicator:
        if self.owners is None:
            return NodeAxis(comm, np.arange(self.bounds[-1]), self.bounds)
        return DealtAxis(comm, self.owners)


def _balanced(comm: Communicator, counts: Array) -> _Side:
    """For all rows or columns, with these numbers of entries. Communicates."""
    bounds = weighted_bounds(Communicator(), counts + 1, comm.size)
    are_even = np.diff(bounds).max() <= MOST_IMBALANCE * len(counts) / comm.size
    return _Side(bounds, None if are_even else partition_together(comm, counts, comm.size))


class _StripedMatrix(GridMatrix):
    """From the arguments of a `GridMatrix` for either side.

    The sides do not refer to each other, since a cycle would keep A and the shared memory after the fit.
    """

    def __init__(self, own: tuple[Any, ...], transposed: tuple[Any, ...]) -> None:
        super().__init__(*own)
        self._turned = transposed, own

    @cached_property
    def T(self) -> Matrix:
        return _StripedMatrix(*self._turned)


class Stripes:
    """Whole rows of A on a p x 1 grid and whole columns on a 1 x p grid.

    Each rank has its share of either, and about its share of the entries of `pieces`, of which each column
    has `counts` if those are known. Rank r has their rows bounds[r]:bounds[r + 1]. Every method communicates.
    """

    def __init__(
        self, comm: Communicator, pieces: Sequence[DenseOrSparse], bounds: Array, counts: Array | None = None
    ) -> None:
        self._comm, self._given, n = comm, bounds, pieces[0].shape[1]
        sparse = [local for local in pieces if not isinstance(local, np.ndarray)]
        if comm.size == 1 or len(sparse) < len(pieces):
            self._rows, self._columns = (_Side(even_bounds(count, comm.size)) for count in (bounds[-1], n))
            return
        with phase("distribute"):
            if counts is None:
                counts = comm.allreduce(
                    np.sum([_sampled_counts(A.indices, n) for A in sparse], 0), "distribute"
                )
            lengths = comm.allgatherv(np.sum([np.diff(A.indptr) for A in sparse], 0))
            self._rows, self._columns = _balanced(comm, lengths), _balanced(comm, counts)

    def cut(self, local: DenseOrSparse) -> tuple[DenseOrSparse, DenseOrSparse]:
        """This rank's rows of the matrix that `local` is part of, and its rows of the transpose."""
        comm, (bounds, owners), columns = self._comm, self._rows, self._columns
        with phase("distribute"):
            across = shift_rows(comm, local, self._given, bounds)
            del local
            if owners is not None:
                across = send_rows(comm, across, owners[bounds[comm.rank] : bounds[comm.rank + 1]])
            if columns.owners is None:
                down = columns_to_ranges(comm, across, columns.bounds)
            else:
                down = send_columns(comm, across, columns.owners)
            if isinstance(down, np.ndarray):
                return across, down.T
            if owners is not None:
                places, sizes = places_in_groups(owners, comm.size)
                down = down[places + (sizes.cumsum() - sizes)[owners]]
            return across, as_scipy(transpose(as_csr(down), down.shape[1]), down.shape[0])

    def matrix(self, blocks: tuple[DenseOrSparse, DenseOrSparse]) -> Matrix:
        """The matrix that was `cut` into these. On both of its sides, `whole` gives all of a factor."""
        comm, stored = self._comm, sum(self._comm.allgather(blocks[0].size))
        sides, axes = [], [side.axis(comm) for side in (self._rows, self._columns)]
        for block, (own, other) in zip(blocks, (axes, axes[::-1]), strict=True):
            alone, shape = dense_axis(Communicator(), own.owned), (own.height, other.height)
            sides.append((comm, local_matrix(block), alone, other, shape, stored, (comm.size, 1)))
        return _StripedMatrix(*sides)
