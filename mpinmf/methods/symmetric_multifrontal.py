"""Symmetric NMF with sparse factors.

For any a, ||A - W H||^2 + a ||W - H^T||^2 differs by a constant from ||A + a I - W H||^2 + a ||W||^2 + a
||H||^2. So the coupled two-factor form (Kuang, Yun and Park, 2015) is plain NMF with L2 penalties, and where
its factors agree they are a stationary point of ||A - W W^T||^2.
"""

from dataclasses import replace
from math import exp, sqrt
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.special import xlogy

from mpinmf.arrays import Array, Sparse, column_squares, over, row_squares, scale_columns
from mpinmf.data.job import Job
from mpinmf.dissection.tree import Tree
from mpinmf.methods.multifrontal.method import solve_multifrontal
from mpinmf.models.symmetric import Symmetric
from mpinmf.parallel.rows import even_bounds, rows_to_ranges
from mpinmf.runtime.timing import phase
from mpinmf.solvers.solve import Solution

# Of a typical row's sum, which bounds the eigenvalues that would pull the factors apart. More slows the fit.
_COUPLING = 0.6
_SCALING_STEPS = 10


def solve_symmetric(job: Job, model: Symmetric) -> tuple[Solution, Tree]:
    """Communicates."""
    comm, problem, m = job.comm, job.problem, job.problem.shape[0]
    bounds = even_bounds(m, comm.size)
    rows, held = (
        np.arange(*bounds[comm.rank : comm.rank + 2]),
        np.arange(*problem.bounds[comm.rank : comm.rank + 2]),
    )
    with phase("distribute"):
        A = rows_to_ranges(comm, csr_array(problem.take_local()), held, bounds)
    degrees, squares, first = A.sum(axis=1, dtype=float), row_squares(A), int(bounds[comm.rank])
    trace = A.diagonal(first).sum(dtype=float) if len(rows) else 0.0
    logarithms, squared_norm, trace = comm.allreduce(
        np.array([xlogy(squares, degrees).sum(), squares.sum(), trace])
    )
    # A geometric mean, which a few dense rows do not sway; rounded, so that the order of sums cannot either.
    a = float(np.float32(_COUPLING * exp(logarithms / squared_norm))) if squared_norm else 0.0
    growth = 1 + a * (2 * trace + a * m) / (squared_norm or 1)

    def unshifted(objective: Any) -> Any:
        return np.maximum(0, 1 - (1 - objective) * growth)

    job.monitor.error_of = lambda fit: sqrt(unshifted(fit.objective))
    solution, tree = solve_multifrontal(_coupled(job, A, bounds, a))
    with phase("finish", whole=True):
        W, H_t = (
            csr_array(rows_to_ranges(comm, X, own, bounds))
            for X, own in ((solution.W, solution.rows), (solution.H_t, solution.columns))
        )
        whole = model.alike_for_copies(comm.allgatherv((W + H_t) * W.dtype.type(0.5)))
        wide = whole.astype(np.float64, copy=False)
        overlaps = comm.allreduce(np.asarray((A @ wide).multiply(wide[rows]).sum(axis=0)))
        products, weights = (wide.T @ wide).power(2), np.ones(job.options.k)
        # Where the two factors still differed, their mean has the wrong size.
        for _ in range(0 if job.settings.penalties else _SCALING_STEPS):
            weights *= over(overlaps, products @ weights)
        whole = scale_columns(whole, np.sqrt(weights))
        W, error = whole[rows], squared_norm - weights @ (2 * overlaps - products @ weights)
    history = solution.history.copy()
    history["objective"] = unshifted(history["objective"])
    history["relative_error"] = np.sqrt(history["objective"])
    history["relative_error"][-1:] = sqrt(max(0.0, error) / (squared_norm or 1))
    found = Solution(
        W, W, rows, rows, column_squares(whole), squared_norm, error, solution.converged, history
    )
    return replace(found, figures=solution.figures), tree


def _coupled(job: Job, A: Sparse, bounds: Array, a: float) -> Job:
    """The job of plain NMF."""
    shifted = csr_array(
        A + eye_array(*A.shape, k=int(bounds[job.comm.rank]), dtype=A.dtype) * A.dtype.type(a)
    )
    shifted.eliminate_zeros()
    problem = replace(job.problem, local=shifted, bounds=bounds, stored=sum(job.comm.allgather(shifted.nnz)))
    penalties = job.settings.penalties
    each = replace(penalties.own, l2=penalties.own.l2 + a, counts=True)
    return replace(
        job,
        problem=problem,
        settings=job.settings._replace(penalties=replace(penalties, own=each, other=each)),
    )
