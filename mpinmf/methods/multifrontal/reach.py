"""A cheap sign of small separators: how fast the neighbourhood of a row grows."""

from collections.abc import Iterator

import numpy as np

from mpinmf.arrays import Sparse
from mpinmf.dissection.density import find_dense_lines
from mpinmf.kernels.coarsening import reached_bits
from mpinmf.kernels.csr import as_csr, take_rows
from mpinmf.parallel.comm import Communicator

_SEEDS = 7


def reached_shares(comm: Communicator, local: Sparse, first: int) -> Iterator[float]:
    """The share of the rows within 1, 2, 3, ... steps of a typical row, where a step is a shared column.

    `local` has the rows of A from `first` on, and each step communicates. Dense lines are not stepped
    through, since they cost the factors little, unless they touch so much that they join most components.
    """
    matrix = indptr, indices, _ = as_csr(local)
    sizes = np.array(comm.allgather((local.nnz, np.count_nonzero(np.diff(indptr)))))
    nonzeros, rows = sizes.sum(axis=0)
    shut_rows, shut_columns = (
        lines.numbers[lines.degrees <= 0.4 * lines.most] for lines in find_dense_lines(comm, local, first)
    )
    shut_rows = shut_rows[(shut_rows >= first) & (shut_rows < first + local.shape[0])] - first

    # The seeds are the rows of evenly spaced non-zeros, and each has a bit of its own.
    entries = nonzeros * (2 * np.arange(_SEEDS) + 1) // (2 * _SEEDS) - sizes[: comm.rank, 0].sum()
    own = np.flatnonzero((entries >= 0) & (entries < local.nnz))
    reached, bits = np.zeros(local.shape[0], np.uint8), 1 << np.arange(_SEEDS, dtype=np.uint8)
    np.bitwise_or.at(reached, np.searchsorted(indptr, entries[own], side="right") - 1, bits[own])
    found = np.flatnonzero(reached)
    while True:
        touched, (offsets, columns, _) = np.zeros(local.shape[1], np.uint8), take_rows(matrix, found)
        np.bitwise_or.at(touched, columns, np.repeat(reached[found], np.diff(offsets)))
        columns = np.flatnonzero(touched.astype(bool))
        columns, marks = comm.allgatherv(np.column_stack((columns, touched[columns]))).T
        np.bitwise_or.at(touched, columns, marks.astype(np.uint8))
        touched[shut_columns] = 0
        reached = reached_bits(indptr, indices, touched)
        reached[shut_rows] = 0
        found = np.flatnonzero(reached.astype(bool))
        yield float(np.median(comm.allreduce(np.count_nonzero(reached[found, None] & bits, axis=0))) / rows)
