"""The step that the paper lacks: improving the leaves' factors on the whole matrix."""

from dataclasses import replace
from math import inf

import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import (
    Array,
    DenseOrSparse,
    Sparse,
    column_squares,
    largest_in_rows,
    scale_columns,
    transposed,
)
from mpinmf.data.job import Job
from mpinmf.dissection.tree import Tree
from mpinmf.kernels.residual import precise_squared_error
from mpinmf.linalg.matrix import CANCELLATION_LIMIT
from mpinmf.methods.global_method import dense_factors_fit, solve_globally
from mpinmf.methods.multifrontal.costs import dense_iteration
from mpinmf.methods.multifrontal.sparse_factors import SparseFactors
from mpinmf.parallel.rows import rows_to_root, scatter_rows
from mpinmf.parallel.split import SplitMatrix, split_rows
from mpinmf.runtime.timing import phase
from mpinmf.solvers.loop import HISTORY, Run, iterate, joined_histories
from mpinmf.solvers.settings import Moves, Settings
from mpinmf.solvers.solve import Solution
from mpinmf.solvers.state import Values

SPARSE_ITERATIONS = "sparse_iterations"
"""The figure of a run that was handed to dense factors: how many iterations of refinement came before."""

# Spreading the matrix anew is not worth it unless dense factors are clearly faster.
_HANDOVER_RATIO = 1.15
_FIRST_STEP_ALLOWANCE = 2


def refine(job: Job, tree: Tree, max_iter: int, tol: float) -> Solution:
    """Run HALS from the job's start, with sparse factors for as long as that is faster. Communicates."""
    checkpointer = job.monitor.checkpointer
    settings = job.settings._replace(
        solver="hals",
        max_iter=max_iter,
        tol=tol,
        moves=Moves.FROM_THE_START if job.settings.accelerate else Moves.NEVER,
        warm_up=False,
    )
    outcome = np.empty(0, HISTORY) if checkpointer.has("handover") else _while_sparse(job, tree, settings)
    if isinstance(outcome, Solution):
        return outcome
    history = checkpointer.settled("handover", lambda: {"history": outcome})["history"]
    job.settings = settings._replace(max_iter=max_iter - len(history))
    job.problem.notes.append(
        f"the factors filled in, so refinement used dense ones from iteration {len(history) + 1}"
    )
    dense = solve_globally(job, "refine")
    figures = dense.figures | {SPARSE_ITERATIONS: float(len(history))}
    return replace(dense, history=joined_histories(history, dense.history), figures=figures)


def _while_sparse(job: Job, tree: Tree, settings: Settings) -> Solution | Array:
    """The solution; or, if dense factors should go on from the job's start, the history so far."""
    comm, problem, resumes = job.comm, job.problem, job.monitor.checkpointer.resumes
    (m, n), k = problem.shape, job.options.k
    with phase("distribute"):
        matrix = _split_along(job, tree)
    W, H_t = (csr_array((m, k)), csr_array((n, k))) if resumes and comm.is_root else job.start or (None, None)
    with phase("distribute"):
        start = (
            csr_array(scatter_rows(comm, W, matrix.rows)),
            csr_array(scatter_rows(comm, H_t, matrix.T.rows)),
        )
    del W, H_t
    dense_seconds = (
        _HANDOVER_RATIO * dense_iteration(m + n, problem.stored, k) if dense_factors_fit(job) else inf
    )
    factors = SparseFactors(
        matrix, start, (m, n, problem.stored), settings.accelerate, settings.penalties, dense_seconds
    )
    del start
    # The first step thins a start out, so only a start that is far too full skips it.
    if not resumes and factors.seconds > _FIRST_STEP_ALLOWANCE * dense_seconds:
        return np.empty(0, HISTORY)
    job.start = None
    run = iterate(factors, settings, job.monitor, "refine")
    with phase("finish"):
        solution = _finish(job, matrix, factors, run)
    is_over = run.converged or len(run.history) == settings.max_iter
    if is_over or not factors.gives_up() or comm.any(job.monitor.halted):
        return solution
    W, H_t = _on_root(job, solution)
    job.start = (W, H_t) if comm.is_root else None
    return run.history


def _split_along(job: Job, tree: Tree) -> SplitMatrix:
    """Rows (under row dissection, columns) stay with their leaf, and a rank gets neighbouring leaves."""
    by_columns = tree.ordering == "row"

    def order() -> Values:
        if job.start is None:
            return {}
        rows, columns = refinement_orders(tree, *job.start)
        return {"rows": rows, "columns": columns}

    found = job.monitor.checkpointer.settled("order", order)
    A = orders = None
    if job.comm.is_root:
        A, orders = job.problem.local, (found["rows"], found["columns"])
        if by_columns:
            A, orders = transposed(A), orders[::-1]
    matrix = split_rows(job.comm, A, orders)
    return matrix.T if by_columns else matrix


def refinement_orders(tree: Tree, W: DenseOrSparse, H_t: DenseOrSparse) -> tuple[Array, Array]:
    """Rows, and columns, by tree node and then by their largest component, as the sparse kernel likes."""
    return np.lexsort((largest_in_rows(W), tree.row_node)), np.lexsort(
        (largest_in_rows(H_t), tree.column_node)
    )


def _finish(job: Job, matrix: SplitMatrix, factors: SparseFactors, run: Run) -> Solution:
    best, dtype = factors.best, job.problem.dtype
    norms = np.sqrt(matrix.allreduce(np.array([column_squares(X) for X in best])))
    scales = job.settings.penalties.normalisers(*norms)
    W, H_t = (scale_columns(X, scale).astype(dtype) for X, scale in zip(best, scales, strict=True))
    squared_error = run.fit.squared_error * factors.squared_norm
    solution = Solution(
        W,
        H_t,
        matrix.rows,
        matrix.T.rows,
        norms[0] * norms[1],
        factors.squared_norm,
        squared_error,
        run.converged,
        run.history,
    )
    if run.fit.squared_error > CANCELLATION_LIMIT:
        return solution
    W, H_t = _on_root(job, solution)
    precise = job.comm.on_root(lambda: precise_squared_error(job.problem.local, W, H_t))
    return replace(solution, squared_error=job.comm.broadcast(precise))


def _on_root(job: Job, solution: Solution) -> list[Sparse]:
    sides = zip((solution.W, solution.H_t), (solution.rows, solution.columns), job.problem.shape, strict=True)
    with phase("gather"):
        return [rows_to_root(job.comm, *side) for side in sides]
