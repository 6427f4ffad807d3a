"""W for new rows, with the H of an earlier result. Rows are independent, so each rank solves its own."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from mpinmf.arrays import Array, DenseOrSparse, Sparse, as_dense, column_squares, largest_in_rows, transposed
from mpinmf.data.job import Job, penalties_of
from mpinmf.data.problem import unit_for
from mpinmf.errors import InputError
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.kernels.csr import as_csr, as_scipy
from mpinmf.kernels.moments import gram, inner
from mpinmf.kernels.residual import precise_squared_error
from mpinmf.kernels.sparse_hals import SparseFactor, update_sparse
from mpinmf.linalg.matrix import CANCELLATION_LIMIT, local_matrix
from mpinmf.methods.multifrontal.sparse_factors import sweep_terms
from mpinmf.models.rules import best_rows, has_orthogonal_w
from mpinmf.options import MODEL_OPTIONS
from mpinmf.parallel.rows import even_bounds, rows_to_ranges
from mpinmf.result import Result
from mpinmf.runtime.timing import phase
from mpinmf.solvers.loop import HISTORY
from mpinmf.solvers.penalties import Moments, Penalties, Shift
from mpinmf.solvers.solve import Solution

_INHERITED = ("k", "loss", "missing", "dtype", "l1_w", "l1_h", "l2_w", "l2_h", "squared_l1_w", "squared_l1_h")

# Sparse sweeps end once no entry moves by this share of its row's largest.
_SETTLED = 1e-10
_SWEEPS, _MOST_ROUNDS = 10, 200


def options_of(model: Any) -> dict[str, Any]:
    """The options of a result that new rows are fitted with."""
    if (len(model.rows), len(model.columns)) != model.shape:
        raise InputError("transform needs a whole result, but this one holds only one rank's part.")
    if model.method == "transform":
        raise InputError("this is the result of a transform; use the result of the fit that it came from.")
    if model.options["model"] == "symmetric":
        raise InputError(
            "the symmetric model has no transform, since a new row would be a new column too. "
            "Fit all the rows together, or use --model kernel."
        )
    # A shift by the new rows' own minimum would not be the shift that H was fitted to.
    negatives = model.options["negatives"].replace("shift-nonzeros", "error")
    names = model.options.keys() & {"model", "transpose", "prepare", "unit_norm", *_INHERITED, *MODEL_OPTIONS}
    return {name: model.options[name] for name in names} | {"negatives": negatives}


def project_rows(job: Job, model: Any) -> Solution:
    """The exact minimiser W, given the root's `model`, whose H the solution repeats. Communicates."""
    comm, problem, k = job.comm, job.problem, job.options.k
    if job.options.model == "kernel":
        from mpinmf.models.kernel import project_in_feature_space

        return project_in_feature_space(job, model)
    m, n = problem.shape
    H_t, shift, unit_h = comm.broadcast(comm.on_root(lambda: in_solver_units(job, model)))
    job.units = (problem.unit / unit_h, unit_h)
    job.settings = job.settings._replace(penalties=Penalties(fixed=k))

    bounds, held = even_bounds(m, comm.size), np.arange(*problem.bounds[comm.rank : comm.rank + 2])
    with phase("distribute"):
        A = rows_to_ranges(comm, problem.take_local(), held, bounds)
    if issparse(H_t) and issparse(A):
        W, squares, error, settled = _solve_sparse(A, H_t, shift)
    else:
        job.require_memory(
            (3 * A.shape[0] + 2 * n + 4 * k) * k * 8, "transforming these rows", "Use more nodes."
        )
        W, squares, error, settled = _solve_dense(A, as_dense(H_t), shift, has_orthogonal_w(job.options))

    squares, error, *norms = comm.allreduce(np.array([squares, error, *column_squares(W)]))
    weights = np.sqrt(norms) * np.sqrt(column_squares(H_t))
    rows, columns = np.arange(*bounds[comm.rank : comm.rank + 2]), np.arange(n if comm.is_root else 0)
    parts = {}
    if job.options.model == "tri":
        H_t, parts = comm.broadcast(comm.on_root(lambda: (model.H.T, model.parts)))
        job.units = (job.units[0], 1.0)
    H_t = (csr_array(H_t) if issparse(W) else as_dense(H_t))[: len(columns)]
    converged = not comm.any(not settled)
    return Solution(
        W, H_t, rows, columns, weights, squares, error, converged, np.empty(0, HISTORY), parts=parts
    )


def in_solver_units(job: Job, model: Result) -> tuple[DenseOrSparse, Shift, float]:
    """H^T, the penalties' shifts, and the unit that H has been divided by."""
    W, H = model.factors
    if model.S is not None:
        H = model.S @ H
    if H.shape[1] != job.problem.shape[1]:
        raise InputError(
            f"the input has {job.problem.shape[1]} columns, but the result's H has {H.shape[1]}."
        )
    unit_h = unit_for(float(abs(H).max()), job.problem.dtype)
    unit_w = job.problem.unit / unit_h
    H_t = (transposed(H) / unit_h).astype(job.problem.dtype)
    penalties = penalties_of(job.options, model.options["fixed_components"]).rescaled(unit_w, unit_h)
    shift = Shift(*np.zeros((3, model.k)))
    if penalties:
        shift = penalties.shift(*(Moments(X.T @ X, X.sum(axis=0)) for X in (W / unit_w, H_t.astype(float))))
    return H_t, shift, unit_h


def _solve_dense(
    A: DenseOrSparse, H_t: Array, shift: Shift, single: bool
) -> tuple[DenseOrSparse, float, float, bool]:
    matrix, H_t = local_matrix(A if issparse(A) or A.flags.forc else A.copy()), aligned_copy(H_t)
    products, cross = gram(H_t.astype(np.float64, copy=False)), matrix.times(H_t)
    W = best_rows(shift.added_to(products), cross - shift.linear.astype(cross.dtype), single)
    with phase("finish"):
        squares, fitted = matrix.sum_and_squares[1], gram(W)
        # Signed components can nearly cancel, and then so does the expanded square.
        is_safe = products.min() >= 0
        expanded = float(squares - 2 * inner(W, cross) + np.vdot(fitted, products)) if is_safe else 0.0
        return W, squares, matrix.refined_error(expanded, W, H_t), True


def _solve_sparse(A: Sparse, H_t: Sparse, shift: Shift) -> tuple[DenseOrSparse, float, float, bool]:
    """Sparse rows and a sparse H give a sparse W, which HALS finds without an m x k array."""
    m, k = A.shape[0], H_t.shape[1]
    H_t = H_t.astype(np.float64)
    # Rows that meet the same components go side by side, which the kernel is fastest with.
    order = np.argsort(largest_in_rows(A @ H_t), kind="stable")
    products = (H_t.T @ H_t).tocsr()
    terms = sweep_terms(products, shift, np.zeros(k))
    inputs = (as_csr(A[order], np.float64), as_csr(H_t), as_csr(products), terms)
    W, settled = csr_array((m, k)), False
    with phase("update"):
        for _ in range(_MOST_ROUNDS):
            indptr, indices, values = as_csr(W)
            update = update_sparse(SparseFactor(indptr, indices, values, values), *inputs, _SWEEPS, 0.0)
            before, W = W, as_scipy(update.factor.csr, k)
            if (
                settled := not m
                or not (abs(W - before).max(axis=1) > _SETTLED * W.max(axis=1)).count_nonzero()
            ):
                break
    with phase("finish"):
        squares = float(np.square(A.data, dtype=np.float64).sum())
        error = squares - 2 * update.overlap + float((W.T @ W).multiply(products).sum())
        W = W[np.argsort(order)].astype(A.dtype)
        if error <= CANCELLATION_LIMIT * squares:
            error = precise_squared_error(A, W, H_t)
    return W, squares, error, settled
