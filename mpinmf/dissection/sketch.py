"""A small picture of the reordered matrix, which lets a result show it without holding A."""

import numpy as np
from numba import uint32, uint64

from mpinmf.arrays import Array, Sparse
from mpinmf.dissection.tree import Tree
from mpinmf.kernels.csr import as_csr
from mpinmf.kernels.jit import kernel
from mpinmf.parallel.comm import Communicator

_SIDE = 400


def sketch(comm: Communicator, local: Sparse, first: int, tree: Tree) -> Array:
    """(r, c) = (min(m, 400), min(n, 400)): the stored entries of A (m, n) in each cell. Communicates.

    `local` has the rows from `first` on. Entry (i, j) of the reordered matrix lies in cell
    (i r // m, j c // n). The type is the smallest unsigned one that holds the counts.
    """
    rows, columns = (_cells(*side, tree.parent, tree.leaf_nodes, min(side[2], _SIDE)) for side in tree.sides)
    counts = np.zeros([min(side[2], _SIDE) for side in tree.sides], np.int64)
    _count(*as_csr(local)[:2], rows[first : first + local.shape[0]], columns, counts)
    if tree.front_nnz.sum() < 2**31:
        counts = counts.astype(np.int32)
    counts = comm.allreduce(counts)
    return counts.astype(np.min_scalar_type(counts.max(initial=0)))


@kernel
def _cells(offsets: Array, indices: Array, size: int, parent: Array, leaf_nodes: Array, side: int) -> Array:
    """The cell of each line in the order of `Tree.row_permutation`, by a counting sort on its node."""
    empty = len(parent)
    node, places = np.full(size, empty, np.int32), np.zeros(empty + 1, np.int64)
    for leaf, holder in enumerate(leaf_nodes):
        fresh = 0
        for place in range(uint64(offsets[leaf]), uint64(offsets[leaf + 1])):
            lowest = node[uint32(indices[place])]
            if lowest == empty:
                lowest, fresh = holder, fresh + 1
            else:
                places[lowest] -= 1
                while lowest < holder:
                    lowest = parent[lowest]
                places[lowest] += 1
            node[uint32(indices[place])] = lowest
        places[holder] += fresh
    end = 0
    for index in range(empty + 1):
        places[index], end = end, end + places[index]
    cell, scale = np.empty(size, np.int16), side / max(size, 1)
    for line in range(size):
        # The offset is less than the gap between two fractions, and keeps whole numbers from rounding down.
        cell[line] = (places[uint32(node[line])] + 0.5 / side) * scale
        places[uint32(node[line])] += 1
    return cell


@kernel
def _count(indptr: Array, indices: Array, row_cell: Array, column_cell: Array, counts: Array) -> None:
    for row in range(len(row_cell)):
        line = counts[row_cell[row]]
        for entry in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            line[uint32(column_cell[uint32(indices[entry])])] += 1
