"""The step that the paper lacks: improving the leaves' factors on the whole matrix."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import Array, DenseOrSparse, Pair, Sparse
from mpinmf.data.distribution import dense_factors_fit
from mpinmf.data.job import Job
from mpinmf.dissection.tree import Tree
from mpinmf.kernels.residual import precise_squared_error
from mpinmf.kernels.sparse_tiles import Tiles
from mpinmf.methods.global_method import solve_globally
from mpinmf.methods.multifrontal.costs import dense_iteration, leaf_update
from mpinmf.methods.multifrontal.refinement import Refinement
from mpinmf.methods.multifrontal.splitting import split_fronts
from mpinmf.models.model import Model
from mpinmf.parallel.assemble import Pieces
from mpinmf.parallel.rows import rows_to_root
from mpinmf.runtime.timing import phase
from mpinmf.solvers.loop import HISTORY, joined_histories
from mpinmf.solvers.settings import Moves
from mpinmf.solvers.solve import Solution, converge, finish

SPARSE_ITERATIONS = "sparse_iterations"
"""The figure of a run that was handed to dense factors: how many iterations of refinement came before."""

# Spreading the matrix anew is not worth it unless dense factors are clearly faster.
_HANDOVER_RATIO = 1.15


def refine(job: Job, tree: Tree, fronts: dict[int, Sparse], start: list[Pieces], entries: Array) -> Solution:
    """Run HALS with sparse factors for as long as that is faster. Communicates.

    It empties this rank's `fronts`, and `start`, which has its pieces of W and of H^T. `entries` (2, leaves)
    are how many of those each leaf has.
    """
    checkpointer, history, given = job.monitor.checkpointer, np.empty(0, HISTORY), None
    moves = Moves.FROM_THE_START if job.settings.accelerate else Moves.NEVER
    settings = job.settings._replace(solver="hals", moves=moves, warm_up=False)
    if not checkpointer.has("handover"):
        solution, is_over = _while_sparse(replace(job, settings=settings), tree, fronts, start, entries)
        if is_over:
            return solution
        W, H_t = _on_root(job, (solution.W, solution.H_t), (solution.rows, solution.columns))
        given, history = (W, H_t) if job.comm.is_root else None, solution.history
        del solution
    fronts.clear()
    history = checkpointer.settled("handover", lambda: {"history": history})["history"]
    return _while_dense(replace(job, settings=settings), given, history)


def _while_dense(job: Job, start: Pair | None, history: Array) -> Solution:
    job.problem.notes.append(
        f"the factors filled in, so refinement used dense ones from iteration {len(history) + 1}"
    )
    job = replace(job, settings=job.settings._replace(max_iter=max(1, job.settings.max_iter - len(history))))
    dense = solve_globally(job, Model(job.options), start, "refine")[0]
    figures = dense.figures | {SPARSE_ITERATIONS: float(len(history))}
    return replace(dense, history=joined_histories(history, dense.history), figures=figures)


def _while_sparse(
    job: Job, tree: Tree, fronts: dict[int, Sparse], start: list[Pieces], entries: Array
) -> tuple[Solution, bool]:
    """Where sparse factors got to, and whether that is the end."""
    comm, problem, (m, n), k = job.comm, job.problem, job.problem.shape, job.options.k
    with phase("distribute"):
        lines = np.diff([tree.row_offsets, tree.column_offsets])
        matrices, numberings = split_fronts(comm, tree, fronts, leaf_update(lines, tree.front_nnz, entries))
        W, H_t = (numbering.tiles(comm, start.pop(0), k) for numbering in numberings)
        del numberings

    def as_rows(*factors: Tiles) -> list[Sparse]:
        sides = zip(matrices, factors, strict=True)
        return [A.as_rows(X, k).astype(problem.dtype, copy=False) for A, X in sides]

    def precise(*factors: Tiles) -> float:
        W, H_t = _on_root(job, as_rows(*factors), [A.rows for A in matrices])
        A = comm.gatherv(problem.local)
        return comm.broadcast(comm.on_root(lambda: precise_squared_error(A, W, H_t)))

    dense_seconds = (
        _HANDOVER_RATIO * dense_iteration(m + n, problem.stored, k) if dense_factors_fit(job) else inf
    )
    iterate = Refinement(matrices, (W, H_t), (m, n, problem.stored, k), job.settings, precise, dense_seconds)
    del W, H_t
    run = converge(iterate, job.settings, job.monitor, "refine")
    is_over = run.converged or len(run.history) >= job.settings.max_iter or comm.any(job.monitor.halted)
    solution = finish(iterate, run)
    del iterate
    with phase("finish"):
        W_rows, H_rows = as_rows(solution.W, solution.H_t)  # type: ignore[arg-type]
        for X in (W_rows, H_rows):
            X.eliminate_zeros()
    return replace(solution, W=W_rows, H_t=H_rows), is_over


def _on_root(job: Job, factors: Sequence[DenseOrSparse], held: Sequence[Array]) -> list[Sparse]:
    with phase("gather"):
        return [
            csr_array(rows_to_root(job.comm, *side))
            for side in zip(factors, held, job.problem.shape, strict=True)
        ]
