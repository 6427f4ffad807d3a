"""A small picture of the reordered matrix, which lets a result show it without holding A."""

import numpy as np

from mpinmf.arrays import Array, Sparse
from mpinmf.dissection.tree import Tree
from mpinmf.kernels.jit import kernel

_SIDE = 400


def sketch(A: Sparse, tree: Tree) -> Array:
    """(r, c) = (min(m, 400), min(n, 400)): the stored entries of the CSR matrix A (m, n) in each cell.

    Entry (i, j) of the reordered matrix lies in cell (i r // m, j c // n). The type is the smallest
    unsigned one that holds the counts.
    """
    counts = np.zeros([min(size, _SIDE) for size in A.shape], np.int64)
    _count(A.indptr, A.indices, _cells(tree.row_permutation), _cells(tree.column_permutation), counts)
    return counts.astype(np.min_scalar_type(counts.max(initial=0)))


def _cells(permutation: Array) -> Array:
    size, side = len(permutation), min(len(permutation), _SIDE)
    starts = -(-np.arange(side + 1) * size // max(side, 1))
    cell = np.empty(size, np.int16)
    cell[permutation] = np.repeat(np.arange(side, dtype=np.int16), np.diff(starts))
    return cell


@kernel
def _count(indptr: Array, indices: Array, row_cell: Array, column_cell: Array, counts: Array) -> None:
    for row in range(len(row_cell)):
        line = counts[row_cell[row]]
        for entry in range(indptr[row], indptr[row + 1]):
            line[column_cell[indices[entry]]] += 1
