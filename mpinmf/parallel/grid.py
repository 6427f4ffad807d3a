"""From ranges of rows to the blocks of a process grid."""

from math import prod
from typing import Any

import numpy as np

from mpinmf.arrays import Array, DenseOrSparse, Sparse
from mpinmf.kernels.blocks import cut_blocks
from mpinmf.kernels.csr import as_csr, as_scipy
from mpinmf.linalg.matrix import Matrix, local_matrix
from mpinmf.parallel.axes import HALO_COST, AxisCommunicator, HaloAxis, NodeAxis, dense_axis
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.grid_matrix import GridMatrix
from mpinmf.parallel.layout import MOST_IMBALANCE, Grid, choose_grid, partition, partition_together, traffic
from mpinmf.parallel.rows import columns_to_ranges, count_indices, even_bounds, shift_rows, weighted_bounds
from mpinmf.parallel.shared import is_worth_sharing
from mpinmf.parallel.stripes import Stripes
from mpinmf.runtime.timing import phase

_Placed = tuple[DenseOrSparse, AxisCommunicator, AxisCommunicator, Grid]
"""A rank's block, the axes of its rows and its columns, and the grid."""

# How many entries a product gets through while one row of the factor is sent.
_SPARSE_ENTRIES_PER_ROW, _DENSE_ENTRIES_PER_ROW = 8, 25
_USUAL_PRODUCTS = 100


def distribute(
    comm: Communicator, local: DenseOrSparse, bounds: Array, grid: Grid | None = None, width: int = 0
) -> Matrix:
    """Spread a matrix over `grid`, or else as suits it and factors of that `width`. Communicates.

    Rank r has its rows bounds[r]:bounds[r + 1] as `local`.
    """
    if comm.size == 1:
        return local_matrix(local)
    shape, is_dense = (int(bounds[-1]), local.shape[1]), isinstance(local, np.ndarray)
    # In a list, so that the rows can be freed as soon as they have been sent.
    given: list[Any] = [local]
    del local
    with phase("distribute"):
        if not is_dense:
            return _distribute_sparse(comm, given, bounds, grid, width)
        block, left, right, grid = _place_dense(comm, given.pop(), bounds, grid, width)
        return GridMatrix(comm, local_matrix(block), left, right, shape, prod(shape), grid)


def grid_of(matrix: Matrix) -> Grid:
    """The grid that `distribute` used."""
    return getattr(matrix, "grid", (1, 1))


def _lines(comm: Communicator, grid: Grid) -> tuple[int, int, Communicator, Communicator]:
    """This rank's place, its grid row and its grid column. An idle rank is alone, outside the grid."""
    i, j = divmod(comm.rank, grid[1]) if comm.rank < prod(grid) else (comm.rank, comm.rank)
    return i, j, comm.split(i), comm.split(j)


def _dense_grid(m: int, n: int, ranks: int, width: int) -> Grid:
    """Ranges of rows can stay where they are. Another grid must repay packing and sending every entry."""
    grid = choose_grid(m, n, ranks, m * n / _DENSE_ENTRIES_PER_ROW)
    saved = _USUAL_PRODUCTS * width * (traffic(m, n, (ranks, 1)) - traffic(m, n, grid))
    return (ranks, 1) if width and saved < 2 * m * n else grid


def _place_dense(comm: Communicator, local: Array, bounds: Array, asked: Grid | None, width: int) -> _Placed:
    """Consecutive rows and columns. Communicates."""
    m, n = int(bounds[-1]), local.shape[1]
    if bounds[1] == m and comm.broadcast(local.flags.f_contiguous and not local.flags.c_contiguous):
        # The root's columns are what it can send without a copy.
        flipped = local.T if comm.is_root else np.empty((0, m), local.dtype)
        block, right, left, grid = _place_dense(
            comm, flipped, np.array([0] + [n] * comm.size), asked and asked[::-1], width
        )
        return block.T, left, right, grid[::-1]
    grid = asked or _dense_grid(m, n, comm.size, width)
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


def _distribute_sparse(
    comm: Communicator, given: list[Sparse], bounds: Array, asked: Grid | None, width: int
) -> Matrix:
    """Ranges of rows if few ranks meet each column, as in a mesh; else stripes on a node, or 2D blocks."""
    m, n = int(bounds[-1]), given[0].shape[1]
    sizes = np.array(comm.allgather(given[0].nnz)) + np.diff(bounds)
    if sizes.max() > MOST_IMBALANCE * sizes.mean():
        bounds, before = weighted_bounds(comm, np.diff(given[0].indptr) + 1, comm.size), bounds
        given.append(shift_rows(comm, given.pop(), before, bounds))
    rows, own_counts = np.arange(*bounds[comm.rank : comm.rank + 2]), count_indices(given[0].indices, n)
    counts = comm.allreduce(own_counts, "distribute")
    ghosts = sum(comm.allgather(np.count_nonzero(own_counts))) - np.count_nonzero(counts)

    by_rows, stored = (comm.size, 1), int(counts.sum())
    grid = asked or choose_grid(m, n, comm.size, stored / _SPARSE_ENTRIES_PER_ROW)
    # A 2D partition is better balanced, and may need only some rows too, so ranges must win clearly.
    is_local = asked in (None, by_rows) and HALO_COST * ghosts < traffic(m, n, grid) / 2
    # In shared memory, stripes write each factor once and have no partial sums.
    stripes_pay = not (asked or is_local) and traffic(m, n, grid) > m + n
    if stripes_pay and is_worth_sharing(
        comm, min(m, n) * width * given[0].dtype.itemsize, (m + n) * width * 8
    ):
        stripes = Stripes(comm, given, bounds, counts)
        return stripes.matrix(stripes.cut(given.pop()))
    if is_local or (grid == by_rows and np.diff(bounds).max() <= MOST_IMBALANCE * m / comm.size):
        grid, columns = by_rows, np.arange(n)
    else:
        block, rows, columns = _dealt(comm, given.pop(), rows, counts, grid)
        given.append(block)
        del block
    compact, left, right, _ = _place_sparse(comm, given.pop(), rows, columns, grid)
    return GridMatrix(comm, local_matrix(compact), left, right, (m, n), stored, grid)


def _place_sparse(comm: Communicator, local: Sparse, rows: Array, columns: Array, grid: Grid) -> _Placed:
    """Leave out of a block the rows or columns that it need not be sent, where that pays. Communicates."""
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
    """This rank's block, and the numbers of its rows and columns. Each rank partitions a range of both."""
    row_groups = partition(np.diff(local.indptr), grid[0], comm.rank)
    column_groups = partition_together(comm, column_counts, grid[1])
    heights = np.bincount(row_groups, minlength=grid[0])
    counts = np.pad(np.repeat(heights, grid[1]), (0, comm.size - prod(grid)))
    by_group = np.split(rows[np.argsort(row_groups, kind="stable")], heights.cumsum()[:-1])
    rows = comm.alltoallv(np.concatenate([np.tile(group, grid[1]) for group in by_group]), counts)[0]
    block = comm.alltoallv(cut_blocks(as_csr(local), row_groups, column_groups, grid), counts)[0]
    columns = np.flatnonzero(column_groups == (comm.rank % grid[1] if comm.rank < prod(grid) else -1))
    return as_scipy(block, len(columns)), rows, columns
