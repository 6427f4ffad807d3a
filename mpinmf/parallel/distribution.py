"""From ranges of rows to the blocks of a process grid."""

from math import prod

import numpy as np

from mpinmf.arrays import Array, DenseOrSparse, Sparse
from mpinmf.kernels.blocks import cut_blocks
from mpinmf.kernels.csr import as_csr, as_scipy
from mpinmf.parallel.axes import HALO_COST, AxisCommunicator, HaloAxis, NodeAxis, dense_axis
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.layout import Grid, choose_grid, deal, traffic
from mpinmf.parallel.rows import columns_to_ranges, count_indices, even_bounds, shift_rows, weighted_bounds

Placed = tuple[DenseOrSparse, AxisCommunicator, AxisCommunicator, Grid]
"""A rank's block, the axes of its rows and its columns, and the grid."""

# How many entries a product gets through while one row of the factor is sent.
_SPARSE_ENTRIES_PER_ROW, _DENSE_ENTRIES_PER_ROW = 8, 25
# How far the fullest range of rows may be above the mean before the rows are moved.
_MOST_IMBALANCE = 1.05


def _lines(comm: Communicator, grid: Grid) -> tuple[int, int, Communicator, Communicator]:
    """This rank's place, its grid row and its grid column. An idle rank is alone, outside the grid."""
    i, j = divmod(comm.rank, grid[1]) if comm.rank < prod(grid) else (comm.rank, comm.rank)
    return i, j, comm.split(i), comm.split(j)


def place_dense(comm: Communicator, local: Array, bounds: Array, grid: Grid | None) -> Placed:
    """Consecutive rows and columns. Communicates."""
    m, n = int(bounds[-1]), local.shape[1]
    grid = grid or choose_grid(m, n, comm.size, m * n / _DENSE_ENTRIES_PER_ROW)
    if bounds[1] == m and comm.broadcast(local.flags.f_contiguous and not local.flags.c_contiguous):
        # The root's columns are what it can send without a copy.
        flipped = local.T if comm.is_root else np.empty((0, m), local.dtype)
        block, right, left, _ = place_dense(comm, flipped, np.array([0] + [n] * comm.size), grid[::-1])
        return block.T, left, right, grid
    i, j, across, down = _lines(comm, grid)
    owned = np.pad(even_bounds(m, prod(grid)), (0, comm.size - prod(grid)), "edge")
    block = shift_rows(comm, local, bounds, owned)
    del local
    if comm.rank >= prod(grid):
        nothing = dense_axis(across, np.arange(0))
        return np.empty((0, 0), block.dtype), nothing, nothing, grid
    offsets, cuts = owned[i * grid[1] : (i + 1) * grid[1] + 1], even_bounds(n, grid[1])
    left = NodeAxis(across, np.arange(offsets[0], offsets[-1]), offsets - offsets[0])
    return columns_to_ranges(across, block, cuts), left, dense_axis(down, np.arange(*cuts[j : j + 2])), grid


def place_sparse(comm: Communicator, local: Sparse, bounds: Array, grid: Grid | None) -> Placed:
    """Ranges of rows where few ranks meet each column, as in a mesh, and otherwise a deal. Communicates."""
    m, n = int(bounds[-1]), local.shape[1]
    sizes = np.array(comm.allgather(local.nnz)) + np.diff(bounds)
    if sizes.max() > _MOST_IMBALANCE * sizes.mean():
        bounds, given = weighted_bounds(comm, np.diff(local.indptr) + 1, comm.size), bounds
        local = shift_rows(comm, local, given, bounds)
    rows, own_counts = np.arange(*bounds[comm.rank : comm.rank + 2]), count_indices(local.indices, n)
    counts = comm.allreduce(own_counts, "distribute")
    ghosts = sum(comm.allgather(np.count_nonzero(own_counts))) - np.count_nonzero(counts)

    by_rows, given_grid = (comm.size, 1), grid
    grid = grid or choose_grid(m, n, comm.size, counts.sum() / _SPARSE_ENTRIES_PER_ROW)
    is_local = given_grid in (None, by_rows) and HALO_COST * ghosts < traffic(m, n, grid) / 2
    if is_local or (grid == by_rows and np.diff(bounds).max() <= _MOST_IMBALANCE * m / comm.size):
        grid, columns = by_rows, np.arange(n)
    else:
        local, rows, columns = _dealt(comm, local, rows, counts, grid)
    _, _, across, down = _lines(comm, grid)
    indptr, indices, data = as_csr(local)
    del local
    left, right = dense_axis(across, rows), dense_axis(down, columns)
    if across.size > 1 and _is_sparse(across, needed := np.flatnonzero(np.diff(indptr)), len(rows)):
        left = HaloAxis(across, rows, needed)
        indptr = np.append(indptr[left.kept], indptr[-1])
    if down.size > 1 and _is_sparse(down, needed := _distinct(indices, len(columns)), len(columns)):
        right = HaloAxis(down, columns, needed)
        places = np.empty(len(columns), np.int32)
        places[right.kept] = np.arange(right.height)
        indices = places[indices]
    return as_scipy((indptr, indices, data), right.height), left, right, grid


def _distinct(indices: Array, count: int) -> Array:
    seen = np.zeros(count, bool)
    seen[indices] = True
    return np.flatnonzero(seen)


def _is_sparse(line: Communicator, needed: Array, count: int) -> bool:
    """Whether sending only the rows that each rank needs beats the dense collectives. Communicates."""
    return HALO_COST * (sum(line.allgather(len(needed))) - count) < (line.size - 1) * count


def _dealt(
    comm: Communicator, local: Sparse, rows: Array, column_counts: Array, grid: Grid
) -> tuple[Sparse, Array, Array]:
    """This rank's block, and the numbers of its rows and columns. Each rank deals a range of both."""
    first, last = even_bounds(len(column_counts), comm.size)[comm.rank : comm.rank + 2]
    row_groups = deal(np.diff(local.indptr), grid[0], comm.rank)
    column_groups = comm.allgatherv(deal(column_counts[first:last], grid[1], comm.size + comm.rank))
    heights = np.bincount(row_groups, minlength=grid[0])
    counts = np.pad(np.repeat(heights, grid[1]), (0, comm.size - prod(grid)))
    by_group = np.split(rows[np.argsort(row_groups, kind="stable")], heights.cumsum()[:-1])
    rows = comm.alltoallv(np.concatenate([np.tile(group, grid[1]) for group in by_group]), counts)[0]
    block = comm.alltoallv(cut_blocks(as_csr(local), row_groups, column_groups, grid), counts)[0]
    columns = np.flatnonzero(column_groups == (comm.rank % grid[1] if comm.rank < prod(grid) else -1))
    return as_scipy(block, len(columns)), rows, columns
