"""Giving a job's matrix away to where its loss needs it: blocks on a grid, or whole rows and columns."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import Array, DenseOrSparse, Sparse, as_dense
from mpinmf.data.job import Job
from mpinmf.data.losses import row_wise_loss, suits_tiles, tamed
from mpinmf.data.missing import Weights
from mpinmf.errors import InputError
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.linalg.matrix import Matrix, local_matrix
from mpinmf.objectives.filled import filled
from mpinmf.objectives.frobenius import Frobenius
from mpinmf.objectives.loss import Loss
from mpinmf.objectives.observed import Observed
from mpinmf.parallel.grid import distribute, grid_of
from mpinmf.parallel.layout import choose_grid
from mpinmf.parallel.row_blocks import RowBlocks
from mpinmf.parallel.rows import even_bounds, rows_to_ranges, scatter_rows
from mpinmf.parallel.square import SymmetricMatrix
from mpinmf.parallel.stripes import Stripes
from mpinmf.runtime.timing import phase
from mpinmf.solvers.start import OVERSAMPLING


class Distributed(NamedTuple):
    """A matrix that is ready to be fitted."""

    losses: tuple[Loss, Loss]
    """Of the rows, and of the columns."""
    matrix: Matrix
    """What a start is drawn from: the entries times their weights, with any gaps filled."""
    unweighted: Callable[[], Matrix]
    """The entries themselves, with zeros in any gaps. It communicates."""
    grid: tuple[int, int]


def grid_for(job: Job) -> tuple[int, int]:
    """The grid that was asked for, or the one with the least traffic."""
    grid, ranks = job.options.grid, job.comm.size
    if grid is not None and grid[0] * grid[1] != ranks:
        raise InputError(
            f"--grid {grid[0]}x{grid[1]} needs {grid[0] * grid[1]} ranks, but there are {ranks}."
        )
    return grid or choose_grid(*job.problem.shape, ranks)


def distribute_job(job: Job, width: int, is_symmetric: bool = False, signed: bool = False) -> Distributed:
    """Refuses unless factors of that `width` will fit. The job's matrix is given away. Communicates."""
    grid, comm, problem = grid_for(job), job.comm, job.problem

    def squared(matrix: Matrix) -> Matrix:
        return SymmetricMatrix(comm, matrix) if is_symmetric else matrix

    if not job.options.has_own_loss:
        _require_for_grid(job, grid, width)
        spread = distribute(comm, problem.take_local(), problem.bounds, job.options.grid, width)
        matrix, grid = squared(spread), grid_of(spread)
        loss = Frobenius(matrix)
        return Distributed((loss, Frobenius(matrix.T, loss.squared_norm)), matrix, lambda: matrix, grid)

    is_tiled = suits_tiles(job)
    _require_for_rows(job, width, is_tiled)
    A, offsets, figures = _weighted(job, is_tiled)
    stripes = Stripes(comm, [A, offsets], problem.bounds)
    values, lists = stripes.cut(A), stripes.cut(offsets)
    del A, offsets
    weighted = values if figures[0] else (lists[0] * values[0], lists[1] * values[1])
    matrix = stripes.matrix(weighted)
    rows, columns = (
        Observed(whole, values[i], weighted[i], lists[i], *figures)
        for i, whole in enumerate((matrix, matrix.T))
    )
    of_rows = row_wise_loss(job, rows._replace(matrix=squared(matrix)))
    losses = of_rows, of_rows if is_symmetric else row_wise_loss(job, columns, of_rows)
    if blocks := tamed(of_rows, columns):
        matrix = stripes.matrix(blocks)
        rows = rows._replace(matrix=matrix, weighted=blocks[0])
        columns = columns._replace(matrix=matrix.T, weighted=blocks[1])
    start = filled(rows, columns, signed) if rows.has_gaps else matrix
    return Distributed(losses, squared(start), lambda: stripes.matrix(values), (comm.size, 1))


def loss_of_rows(job: Job) -> Loss:
    """Of an even share of whole rows, for a partner that every rank has whole. Communicates."""
    comm, problem = job.comm, job.problem
    held, bounds = (
        np.arange(*problem.bounds[comm.rank : comm.rank + 2]),
        even_bounds(problem.shape[0], comm.size),
    )

    def redistributed(local: Any) -> Any:
        with phase("distribute"):
            rows = rows_to_ranges(comm, local, held, bounds)
        return rows.copy() if isinstance(rows, np.ndarray) and not rows.flags.forc else rows

    if not job.options.has_own_loss:
        return Frobenius(RowBlocks(comm, local_matrix(redistributed(problem.take_local())), bounds))
    A, offsets, figures = _weighted(job)
    A, offsets = redistributed(A), redistributed(offsets)
    weighted = A if figures[0] else offsets * A
    observed = Observed(RowBlocks(comm, local_matrix(weighted), bounds), A, weighted, offsets, *figures)
    return row_wise_loss(job, observed)


def from_root(job: Job, whole: Any, own: Array) -> Array:
    """This rank's rows of a tall array that the root has, as a new dense factor. Communicates."""
    return aligned_copy(as_dense(scatter_rows(job.comm, whole, own)), job.problem.dtype)


def dense_factors_fit(job: Job) -> bool:
    """Communicates."""
    try:
        _require_for_grid(job, choose_grid(*job.problem.shape, job.comm.size), job.options.k)
    except InputError:
        return False
    return True


def _weighted(
    job: Job, is_tiled: bool = False
) -> tuple[DenseOrSparse, Sparse, tuple[int, float, float, float]]:
    """This rank's rows, their offsets, and the last four fields of `Observed`. Communicates."""
    comm, problem = job.comm, job.problem
    A = problem.take_local()
    weights = problem.take_weights() or Weights(1, csr_array(A.shape))
    base, offsets, unit = weights.base, weights.offsets, 1.0
    if not base:
        unit = max(comm.allgather(float(offsets.data.max(initial=0)))) or 1.0
        offsets = csr_array((offsets.data / unit, offsets.indices, offsets.indptr), offsets.shape)
    offsets = offsets.astype(problem.dtype)
    offsets.eliminate_zeros()
    if is_tiled:
        A = as_dense(A)
    elif not base or job.options.loss == "kl":
        A = csr_array(A)
    own = np.array([offsets.nnz, offsets.data.sum(dtype=float)])
    entries, total = comm.allreduce(own) * (1 - 2 * base, 1) + base * math.prod(problem.shape)
    return A, offsets, (base, total, entries, unit)


def _factor_bytes(job: Job, k: int, own_rows: float, gathered_rows: float) -> float:
    """The more of what the iterations take, which hold so many rows of k numbers, and what the start does.

    Whatever the data's precision, the start's SVD and the exact error are computed in float64.
    """
    (m, n), size, ranks = job.problem.shape, job.problem.dtype.itemsize, job.comm.size
    both, longer = (m + n) / ranks, max(m, n) / ranks
    iterations = (own_rows + gathered_rows) * k * size + (size < 8) * (both + longer) * k * 8
    start = ((both + gathered_rows) * (k + OVERSAMPLING) + 2 * longer * k) * 8 + both * k * size
    return max(iterations, start)


def _require_for_grid(job: Job, grid: tuple[int, int], k: int) -> None:
    problem, ranks = job.problem, job.comm.size
    (m, n), size = problem.shape, problem.dtype.itemsize
    # Each factor, its cross product, and its unextrapolated and best copies; ADMM's multiplier; the
    # embedding that a variant starts from. Then the grid's blocks.
    arrays = 4 + (job.options.solver == "admm") + 5 * (job.options.model != "nmf")
    blocks = (m / grid[0] if grid[1] > 1 else 0) + (n / grid[1] if grid[0] > 1 else 0)
    factors = _factor_bytes(job, k, arrays * (m + n) / ranks, blocks)
    copies = (ranks > 1) + problem.is_sparse
    need = factors + 5 * 8 * k * k + copies * problem.stored * (size + 4 * problem.is_sparse) / ranks
    can_dissect = problem.is_sparse and job.options.model in ("nmf", "symmetric")
    advice = "Use more ranks on more nodes, a smaller k or --dtype float32"
    advice += "; sparse data can also try --method multifrontal." if can_dissect else "."
    job.require_memory(need, f"solving a {m} x {n} matrix with dense factors at k = {job.options.k}", advice)


def _require_for_rows(job: Job, k: int, is_tiled: bool) -> None:
    problem, ranks = job.problem, job.comm.size
    (m, n), size = problem.shape, problem.dtype.itemsize
    listed = sum(job.comm.allgather(problem.weights.offsets.nnz if problem.weights else 0))
    # Each factor with two copies and its terms, the partner and a row's tile; the entries, both ways.
    factors = _factor_bytes(job, k, 5 * (m + n) / ranks + max(m, n), (m + n) * (ranks > 1))
    # Dense data is made sparse by way of 64-bit coordinates, and sums over entries are in float64.
    per_entry = 24 if problem.is_sparse else 24 + size
    # Tiles need the rows and the columns dense, and their sums are in float64.
    entries = m * n * (8 + size * (2 + problem.is_sparse)) if is_tiled else problem.stored * per_entry
    need = factors + 3 * 8 * k * k + (entries + 4 * listed * (size + 4)) / ranks
    advice = "Use more nodes with fewer ranks on each, a smaller k or --dtype float32."
    job.require_memory(need, f"solving a {m} x {n} matrix by whole rows at k = {job.options.k}", advice)
