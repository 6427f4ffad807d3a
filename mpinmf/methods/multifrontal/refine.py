"""The step that the paper lacks: improving the leaves' factors on the whole matrix."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import (
    Array,
    DenseOrSparse,
    Pair,
    Sparse,
    largest_in_rows,
    scale_columns,
    transposed,
)
from mpinmf.data.distribution import dense_factors_fit
from mpinmf.data.job import Job
from mpinmf.dissection.tree import Tree
from mpinmf.kernels.residual import precise_squared_error
from mpinmf.methods.global_method import solve_globally
from mpinmf.methods.multifrontal.costs import dense_iteration
from mpinmf.methods.multifrontal.sparse_factors import Refinement, SparseFrobenius
from mpinmf.models.model import Model
from mpinmf.parallel.rows import rows_to_root, scatter_rows
from mpinmf.parallel.split import SplitMatrix, split_rows
from mpinmf.runtime.timing import phase
from mpinmf.solvers.checkpointer import Values
from mpinmf.solvers.loop import HISTORY, joined_histories
from mpinmf.solvers.settings import Moves
from mpinmf.solvers.solve import Solution, converge, finish

SPARSE_ITERATIONS = "sparse_iterations"
"""The figure of a run that was handed to dense factors: how many iterations of refinement came before."""

# Spreading the matrix anew is not worth it unless dense factors are clearly faster.
_HANDOVER_RATIO = 1.15
_FIRST_STEP_ALLOWANCE = 2


def refine(job: Job, tree: Tree, start: Pair | None, max_iter: int, tol: float) -> Solution:
    """Run HALS from the root's `start`, with sparse factors for as long as that is faster. Communicates."""
    checkpointer, history = job.monitor.checkpointer, np.empty(0, HISTORY)
    moves = Moves.FROM_THE_START if job.settings.accelerate else Moves.NEVER
    settings = job.settings._replace(solver="hals", max_iter=max_iter, tol=tol, moves=moves, warm_up=False)
    if not checkpointer.has("handover"):
        solution, is_over = _while_sparse(replace(job, settings=settings), tree, start)
        if solution and is_over:
            return solution
        if solution:
            W, H_t = _on_root(job, (solution.W, solution.H_t), (solution.rows, solution.columns))
            start, history = (W, H_t) if job.comm.is_root else None, solution.history
        del solution
    history = checkpointer.settled("handover", lambda: {"history": history})["history"]
    job.problem.notes.append(
        f"the factors filled in, so refinement used dense ones from iteration {len(history) + 1}"
    )
    job = replace(job, settings=settings._replace(max_iter=max(1, max_iter - len(history))))
    dense = solve_globally(job, Model(job.options), start, "refine")[0]
    figures = dense.figures | {SPARSE_ITERATIONS: float(len(history))}
    return replace(dense, history=joined_histories(history, dense.history), figures=figures)


def _while_sparse(job: Job, tree: Tree, start: Pair | None) -> tuple[Solution | None, bool]:
    """Where sparse factors got to, if they were tried, and whether that is the end."""
    comm, problem, resumes = job.comm, job.problem, job.monitor.checkpointer.resumes
    (m, n), k = problem.shape, job.options.k
    with phase("distribute"):
        matrix = _split_along(job, tree, start)
        W, H_t = (csr_array((m, k)), csr_array((n, k))) if resumes and comm.is_root else start or (None, None)
        own = csr_array(scatter_rows(comm, W, matrix.rows)), csr_array(scatter_rows(comm, H_t, matrix.T.rows))
    dense_seconds = (
        _HANDOVER_RATIO * dense_iteration(m + n, problem.stored, k) if dense_factors_fit(job) else inf
    )

    def precise(*factors: Sparse) -> float:
        W, H_t = _on_root(job, [X.astype(problem.dtype) for X in factors], (matrix.rows, matrix.T.rows))
        return comm.broadcast(comm.on_root(lambda: precise_squared_error(problem.local, W, H_t)))

    losses = SparseFrobenius(matrix, precise), SparseFrobenius(matrix.T, precise)
    iterate = Refinement(losses, own, (m, n, problem.stored), job.settings, dense_seconds)
    del own
    # The first step thins a start out, so only a start that is far too full skips it.
    if not resumes and iterate.seconds > _FIRST_STEP_ALLOWANCE * dense_seconds:
        return None, False
    run = converge(iterate, job.settings, job.monitor, "refine")
    is_over = run.converged or len(run.history) >= job.settings.max_iter or comm.any(job.monitor.halted)
    solution = finish(iterate, run)
    W, H_t = (scale_columns(X, np.ones(k)).astype(problem.dtype) for X in (solution.W, solution.H_t))
    return replace(solution, W=W, H_t=H_t), is_over


def _split_along(job: Job, tree: Tree, start: Pair | None) -> SplitMatrix:
    """Rows (under row dissection, columns) stay with their leaf, and a rank gets neighbouring leaves."""
    by_columns = tree.ordering == "row"

    def order() -> Values:
        if start is None:
            return {}
        rows, columns = refinement_orders(tree, *start)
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


def _on_root(job: Job, factors: Sequence[DenseOrSparse], held: Sequence[Array]) -> list[Sparse]:
    with phase("gather"):
        return [rows_to_root(job.comm, *side) for side in zip(factors, held, job.problem.shape, strict=True)]
