"""Bringing entries that lie on any rank to the ranks that are to hold their rows."""

import numpy as np
from scipy.sparse import coo_array, csr_array

from mpinmf.arrays import Array, DenseOrSparse, Sparse
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.rows import columns_to_ranges, count_indices, even_bounds


def balanced_bounds(counts: Array, parts: int) -> Array:
    """Like `even_bounds`, for items with these counts. No range is empty, if there are items enough."""
    ends, least = np.cumsum(counts + 1), even_bounds(len(counts), parts).clip(max=np.arange(parts + 1))
    bounds = ends.searchsorted(even_bounds(int(ends[-1]), parts), "right")
    return least + np.maximum.accumulate(bounds - least).clip(max=len(counts) - least[-1])


def send_to_rows(comm: Communicator, fields: list[Array], bounds: Array) -> list[Array]:
    """The entries whose first field is in this rank's range, in the order of the ranks. Communicates.

    `fields` is emptied as they are sent, so that no more than one of them exists twice.
    """
    ranks = np.arange(comm.size, dtype=np.min_scalar_type(comm.size))
    owners = np.repeat(ranks, np.diff(bounds))[fields[0]]
    counts = count_indices(owners, comm.size)
    # Files are often sorted, and then their entries are in the order of their owners already.
    order = slice(None) if (owners[:-1] <= owners[1:]).all() else np.argsort(owners, kind="stable")
    return [comm.alltoallv(fields.pop(0)[order], counts)[0] for _ in range(len(fields))]


def rows_from_entries(
    comm: Communicator, entries: list[Array], shape: tuple[int, int], bounds: Array | None = None
) -> coo_array:
    """This rank's range of rows, from all ranks' rows, columns and values. Communicates.

    `entries` is emptied. Without `bounds`, the ranges have about equal numbers of entries.
    """
    if bounds is None:
        bounds = balanced_bounds(comm.allreduce(count_indices(entries[0], shape[0]), "read"), comm.size)
    rows, columns, values = send_to_rows(comm, entries, bounds)
    first, last = bounds[comm.rank : comm.rank + 2].tolist()
    rows -= first
    return coo_array((values, (rows, columns)), shape=(last - first, shape[1]))


def rows_of_transpose(
    comm: Communicator, local: DenseOrSparse, bounds: Array | None = None
) -> Array | Sparse:
    """This rank's range of rows of A^T, where the ranks' pieces follow one another in A. Communicates."""
    if isinstance(local, np.ndarray):
        return columns_to_ranges(
            comm, local, even_bounds(local.shape[1], comm.size) if bounds is None else bounds
        ).T
    if bounds is None:
        bounds = balanced_bounds(
            comm.allreduce(count_indices(local.indices, local.shape[1]), "read"), comm.size
        )
    local = columns_to_ranges(comm, local, bounds)
    return csr_array(local.T)
