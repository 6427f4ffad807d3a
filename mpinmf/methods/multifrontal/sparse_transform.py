"""Sparse rows and a sparse H give a sparse W, which HALS finds without an m x k array."""

import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import Array, Sparse, largest_in_rows
from mpinmf.data.job import Job
from mpinmf.kernels.csr import as_csr, as_scipy
from mpinmf.kernels.residual import precise_squared_error
from mpinmf.kernels.sparse_hals import update_sparse
from mpinmf.kernels.sparse_tiles import as_tiles, no_tiles, take_tile_rows, tiled_matrix
from mpinmf.linalg.matrix import CANCELLATION_LIMIT
from mpinmf.methods.multifrontal.sparse_factors import sweep_terms
from mpinmf.objectives.penalties import Shift
from mpinmf.parallel.rows import even_bounds, rows_to_ranges
from mpinmf.runtime.timing import phase

# Sweeps end once no entry moves by this share of its row's largest.
_SETTLED = 1e-10
_SWEEPS, _MOST_ROUNDS = 10, 200


def solve_sparse_rows(job: Job, H_t: Sparse, shift: Shift | None) -> tuple[Sparse, Array, float, float, bool]:
    """This rank's rows of W and their numbers, ||A||^2, the squared error, and whether all rows settled.

    Every rank has `H_t`. The job's matrix is given away. Communicates.
    """
    comm, problem = job.comm, job.problem
    bounds, held = (
        even_bounds(problem.shape[0], comm.size),
        np.arange(*problem.bounds[comm.rank : comm.rank + 2]),
    )
    with phase("distribute"):
        A = rows_to_ranges(comm, problem.take_local(), held, bounds)
    W, *figures, settled = _solve(A, H_t, shift)
    squares, error = comm.allreduce(np.array(figures))
    return W, np.arange(*bounds[comm.rank : comm.rank + 2]), squares, error, not comm.any(not settled)


def _solve(A: Sparse, H_t: Sparse, shift: Shift | None) -> tuple[Sparse, float, float, bool]:
    m, k = A.shape[0], H_t.shape[1]
    H_t = H_t.astype(np.float64)
    # Rows that meet the same components go side by side, which the kernel is fastest with.
    order = np.argsort(largest_in_rows(A @ H_t), kind="stable")
    products = (H_t.T @ H_t).tocsr()
    terms = sweep_terms(products.diagonal(), shift, 0.0)
    matrix = tiled_matrix(as_csr(A[order], np.float64), A.shape[1])
    inputs = matrix, (as_tiles(as_csr(H_t), k), no_tiles(0)), as_csr(products), terms
    W, tiles, sizes, settled = csr_array((m, k)), no_tiles(len(matrix.offsets) - 1), None, False
    with phase("update"):
        for _ in range(_MOST_ROUNDS):
            update = update_sparse((tiles, tiles), *inputs, _SWEEPS, 0.0, sizes)
            tiles, sizes = update.plain, update.sizes
            before, W = W, as_scipy(take_tile_rows(*tiles, np.arange(m)), k)
            if (
                settled := not m
                or not (abs(W - before).max(axis=1) > _SETTLED * W.max(axis=1)).count_nonzero()
            ):
                break
    with phase("finish"):
        squares = float(np.square(A.data, dtype=np.float64).sum())
        error = squares - 2 * update.figures.sum() + float((W.T @ W).multiply(products).sum())
        W = W[np.argsort(order)].astype(A.dtype)
        if error <= CANCELLATION_LIMIT * squares:
            error = precise_squared_error(A, W, H_t)
    return W, squares, error, settled
