"""The global method: dense factors for the whole matrix, on a 2D grid of the ranks."""

from typing import Any

import numpy as np

from mpinmf.arrays import Array, Pair, as_dense
from mpinmf.data.job import Job
from mpinmf.errors import InputError
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.linalg.matrix import Matrix
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.grid import distribute
from mpinmf.parallel.layout import choose_grid
from mpinmf.parallel.rows import scatter_rows
from mpinmf.runtime.timing import phase
from mpinmf.solvers.solve import Solution, solve
from mpinmf.solvers.start import STARTS, stream_key


def grid_for(job: Job) -> tuple[int, int]:
    """The grid that was asked for, or the one with the least traffic."""
    grid, ranks = job.options.grid, job.comm.size
    if grid is not None and grid[0] * grid[1] != ranks:
        raise InputError(
            f"--grid {grid[0]}x{grid[1]} needs {grid[0] * grid[1]} ranks, but there are {ranks}."
        )
    return grid or choose_grid(*job.problem.shape, ranks)


def spread(job: Job, k: int | None = None) -> Matrix:
    """Give the job's matrix away to its grid, if factors of width `k` will fit. Communicates."""
    grid = grid_for(job)
    _require_memory(job, grid, k)
    return distribute(job.comm, job.problem.take_local(), job.problem.bounds, grid)


def solve_globally(job: Job, stage: str = "global") -> Solution:
    """Communicates. The job's matrix and start are given away, so that no rank keeps them whole."""
    matrix = spread(job)
    with phase("start"):
        W, H_t = start_factors(job, matrix)
    return solve(matrix, W, H_t, job.settings, job.monitor, stage)


def start_factors(job: Job, matrix: Matrix) -> Pair:
    """This rank's rows of the W and H^T that the options ask to start from. Communicates."""
    comm, k, name = job.comm, job.options.k, job.options.named_start
    columns = matrix.T.rows
    if job.monitor.checkpointer.resumes:
        job.start, name = None, "random"
    given = comm.broadcast(job.start is not None)
    if given:
        (W, H_t), job.start = job.start or (None, None), None
        W, H_t = _from_root(comm, W, matrix.rows, matrix), _from_root(comm, H_t, columns, matrix)
    else:
        assert name is not None
        W, H_t = STARTS["nndsvd" if name == "auto" else name](matrix, k, stream_key(job.options.seed))
    if n_fixed := job.settings.penalties.fixed:
        known = _from_root(comm, job.fixed, columns, matrix)
        if not given:
            # Keep each term of W H as large as it was drawn.
            drawn, actual = (
                matrix.allreduce(part.sum(axis=0, dtype=float)) for part in (H_t[:, :n_fixed], known)
            )
            W[:, :n_fixed] *= np.divide(drawn, actual, out=np.zeros(n_fixed), where=actual > 0)
        H_t[:, :n_fixed] = known
    return W, H_t


def _from_root(comm: Communicator, whole: Any, own: Array, matrix: Matrix) -> Array:
    """This rank's rows of a tall array that the root has, as a new dense factor."""
    return aligned_copy(as_dense(scatter_rows(comm, whole, own)), matrix.dtype)


def dense_factors_fit(job: Job) -> bool:
    """Communicates."""
    try:
        _require_memory(job, choose_grid(*job.problem.shape, job.comm.size))
    except InputError:
        return False
    return True


def _require_memory(job: Job, grid: tuple[int, int], k: int | None = None) -> None:
    problem, k, ranks = job.problem, k or job.options.k, job.comm.size
    (m, n), size = problem.shape, problem.dtype.itemsize
    # Each factor, its cross product, and its unextrapolated and best copies; ADMM's multiplier; the
    # embedding that a variant starts from. Then the grid's blocks.
    arrays = 4 + (job.options.solver == "admm") + 5 * (job.options.model != "nmf")
    rows = (
        arrays * (m + n) / ranks + (m / grid[0] if grid[1] > 1 else 0) + (n / grid[1] if grid[0] > 1 else 0)
    )
    copies = (ranks > 1) + problem.is_sparse
    need = rows * k * size + 5 * 8 * k * k + copies * problem.stored * (size + 4 * problem.is_sparse) / ranks
    can_dissect = problem.is_sparse and job.options.model == "nmf"
    advice = "Use more ranks on more nodes, a smaller k or --dtype float32"
    advice += "; sparse data can also try --method multifrontal." if can_dissect else "."
    job.require_memory(need, f"solving a {m} x {n} matrix with dense factors at k = {job.options.k}", advice)
