"""Summaries of a dense or CSR matrix, at the cost of its stored entries."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import Array, DenseOrSparse, Sparse, as_dense, over
from mpinmf.errors import InputError


def top_entries(matrix: DenseOrSparse, count: int, specific: bool = False) -> Iterator[tuple[Array, Array]]:
    """For each row, the columns and values of up to `count` non-zeros, the largest in magnitude first.

    With `specific`, they go by their lift: their share of their row over their column's mean share in all
    rows. An even share is added to both, or columns with next to nothing would lead. Of equal ones, the
    earlier column comes first.
    """
    if count < 1:
        raise InputError(f"the count must be at least 1, not {count}.")
    even, usual = 0.0, None
    if specific and np.count_nonzero(totals := abs(matrix).sum(axis=1, dtype=float)) > 1:
        usual = over(1 / np.count_nonzero(totals), totals) @ abs(matrix)
        even = 1 / np.count_nonzero(usual)
    for row in range(matrix.shape[0]):
        if isinstance(matrix, np.ndarray):
            values, columns = matrix[row], None
        else:
            stored = slice(*matrix.indptr[row : row + 2])
            values, columns = matrix.data[stored], matrix.indices[stored]
        # Selecting from an array that is mostly zeros is slow.
        kept = np.flatnonzero(np.abs(values) > 0)
        sizes, found = np.abs(values[kept]), kept if columns is None else columns[kept]
        if usual is not None:
            sizes = (sizes / totals[row] + even) / (usual[found] + even)
        order = np.flatnonzero(sizes >= (np.partition(sizes, -count)[-count] if len(kept) > count else 0))
        order = order[np.lexsort((found[order], -sizes[order]))[:count]]
        yield found[order], values[kept[order]]


def even_groups(order: Array, most: int) -> Array:
    """The group of each index, when `order` is cut into at most `most` runs of equal length."""
    group = np.empty(len(order), np.int64)
    group[order] = np.arange(len(order)) * min(most, len(order)) // len(order)
    return group


def group_means(matrix: DenseOrSparse, row_groups: Array, column_groups: Array) -> Array:
    """(row groups, column groups): the mean of each block. Groups are numbered from 0, with no gaps."""
    rows, columns = (_averaging(groups, matrix.dtype) for groups in (row_groups, column_groups))
    return as_dense(rows @ matrix @ columns.T)


def _averaging(groups: Array, dtype: np.dtype) -> Sparse:
    shares = (1 / np.bincount(groups)).astype(dtype)
    return csr_array((shares[groups], (groups, np.arange(len(groups)))))
