"""Finding the dense rows and columns of a matrix that is spread by rows."""

from typing import NamedTuple

import numpy as np

from mpinmf.arrays import Array, Sparse
from mpinmf.kernels.coarsening import count_columns
from mpinmf.kernels.csr import as_csr
from mpinmf.parallel.comm import Communicator

DENSE_FACTOR = 10


class Lines(NamedTuple):
    """Some rows, or some columns: their numbers, their non-zeros, and how many they could have at most."""

    numbers: Array
    degrees: Array
    most: int


def are_dense(degrees: Array, mean: float, most: int) -> Array:
    """Which rows are dense, given their non-zeros, the mean of those and the number of columns."""
    return degrees > max(DENSE_FACTOR * mean, most**0.5)


def find_dense_lines(comm: Communicator, local: Sparse, first: int) -> tuple[Lines, Lines]:
    """The dense rows and columns, on every rank. `local` has the rows from `first` on. Communicates."""
    indptr, indices, _ = as_csr(local)
    lengths, heights = np.diff(indptr), np.zeros(local.shape[1], np.int32)
    own = local.nnz, np.count_nonzero(lengths), count_columns(indices, heights), lengths.max(initial=0)
    figures = np.array(comm.allgather(own))
    (nonzeros, rows, tallest), longest = figures[:, :3].sum(axis=0), figures[:, 3].max()
    # Bounds usually rule them out, without the sum of n counts over the ranks.
    if longest * rows <= DENSE_FACTOR * nonzeros and not are_dense(tallest, nonzeros / len(heights), rows):
        return (Lines(np.empty(0, int), np.empty(0, int), 0),) * 2
    heights = comm.allreduce(heights)
    columns = int(np.count_nonzero(heights))
    long = np.flatnonzero(are_dense(lengths, nonzeros / rows, columns))
    tall = np.flatnonzero(are_dense(heights, nonzeros / columns, rows))
    numbers, degrees = comm.allgatherv(np.column_stack((first + long, lengths[long]))).T
    return Lines(numbers, degrees, columns), Lines(tall, heights[tall], int(rows))


def without_lines(local: Sparse, first: int, rows: Array, columns: Array) -> Sparse:
    """The rows that begin at number `first`, without the entries of those rows and columns."""
    if not len(rows) + len(columns):
        return local
    in_rows = np.isin(first + np.arange(local.shape[0]), rows)
    rest = local.copy()
    rest.data[np.repeat(in_rows, np.diff(local.indptr)) | np.isin(local.indices, columns)] = 0
    rest.eliminate_zeros()
    return rest
