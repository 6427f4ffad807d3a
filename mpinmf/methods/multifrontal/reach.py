"""A cheap sign of small separators: how fast the neighbourhood of a row grows."""

from collections.abc import Iterator

import numpy as np

from mpinmf.arrays import Array, Sparse
from mpinmf.dissection.separator import are_dense
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.rows import count_indices

_SEEDS = 7


def _is_open(degrees: Array, mean: float, most: int) -> Array:
    return (~are_dense(degrees, mean, most) | (degrees > 0.4 * most))[:, None]


def reached_shares(comm: Communicator, local: Sparse) -> Iterator[float]:
    """The share of the rows within 1, 2, 3, ... steps of a typical row, where a step is a shared column.

    Each rank has consecutive rows of A as `local`, and each step communicates. Dense lines are not stepped
    through, since they cost the factors little, unless they touch so much that they join most components.
    """
    lengths = np.diff(local.indptr)
    heights = comm.allreduce(count_indices(local.indices, local.shape[1]))
    sizes = np.array(comm.allgather((local.nnz, np.count_nonzero(lengths))))
    (nonzeros, rows), columns = sizes.sum(axis=0), np.count_nonzero(heights)
    open_rows = _is_open(lengths, nonzeros / rows, int(columns))
    open_columns = _is_open(heights, nonzeros / columns, rows)

    # The seeds are the rows of evenly spaced non-zeros.
    entries = nonzeros * (2 * np.arange(_SEEDS) + 1) // (2 * _SEEDS) - sizes[: comm.rank, 0].sum()
    own = np.flatnonzero((entries >= 0) & (entries < local.nnz))
    reached = np.zeros((len(lengths), _SEEDS), bool)
    reached[np.searchsorted(local.indptr, entries[own], side="right") - 1, own] = True
    while True:
        touched = comm.allreduce(local.T @ reached.astype(local.dtype)) > 0
        reached = (local @ (touched & open_columns).astype(local.dtype) > 0) & open_rows
        yield float(np.median(comm.allreduce(reached.sum(axis=0))) / rows)
