"""Fitting and transforming under the Kullback-Leibler loss, or with entries left out or weighted."""

import math
from typing import Any

import numpy as np

from mpinmf.arrays import Array, DenseOrSparse, as_dense, column_squares
from mpinmf.data.job import Job
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.kernels.elementwise import fill_uniform
from mpinmf.kernels.row_tile import Steps, Terms
from mpinmf.linalg.matrix import Matrix
from mpinmf.linalg.ranking import descending
from mpinmf.losses.factors import LossFactors, penalty_terms
from mpinmf.losses.levels import Filled, fit_levels, levels_given
from mpinmf.losses.loss import LOSSES, Loss, Partner, Summary
from mpinmf.losses.observed import observe
from mpinmf.losses.prior import Prior
from mpinmf.methods.global_method import grid_for, start_factors
from mpinmf.methods.transform import in_solver_units
from mpinmf.result import Result
from mpinmf.runtime.timing import phase
from mpinmf.solvers.dense_factors import vanishing
from mpinmf.solvers.loop import HISTORY, iterate
from mpinmf.solvers.penalties import Moments, Penalties, Shift
from mpinmf.solvers.solve import Solution
from mpinmf.solvers.start import stream_key

# The zeros of a given start become this share of its mean entry. A multiplicative step could not move them,
# and no step could fit an entry whose row and column are both zero.
_LIFT, _MULTIPLICATIVE_LIFT = 1e-9, 1e-3
# New rows are swept until they move by less than this many roundings.
_SETTLED_ROUNDINGS = {"float32": 4, "float64": 1e4}
_MOST_SWEEPS = 5000
# Under the divergence a part of the prior is taken by its tangent, which has to follow the rows.
_MOST_TANGENTS = 30


def solve_with_loss(job: Job) -> Solution:
    """Communicates. The job's matrix and start are given away."""
    grid_for(job)
    _require_memory(job)
    sides = observe(job)
    rows, columns = losses = list(map(LOSSES[job.options.loss], sides, fit_levels(*sides)))
    matrix, penalties = rows.observed.matrix, job.settings.penalties
    with phase("start"):
        W, H_t = _start(job, rows, columns)
    converged, history, variance = True, np.empty(0, HISTORY), None
    if rows.squared_norm <= vanishing(matrix.dtype):
        W[:], H_t[:, penalties.fixed :] = 0, 0
    else:
        factors = LossFactors(losses, W, H_t, job.settings, _strength(job, rows))
        if rows.observed.has_gaps and job.options.named_start and not job.monitor.checkpointer.resumes:
            # Until a step has found the noise, all of the data counts as such. A first step without
            # the prior would leave values in the gaps that take hundreds of steps to undo.
            factors.variance = 2 * rows.trivial / rows.observed.total_weight
        run = iterate(factors, job.settings, job.monitor, "global")
        (W, H_t), converged, history, variance = factors.best, run.converged, run.history, factors.variance
        # Restarts compare objectives, and each start may have had a scale of its own.
        history["objective"] *= factors.scale / rows.trivial
        del factors
    with phase("finish"):
        norms = np.sqrt(matrix.allreduce(np.array([column_squares(W), column_squares(H_t)])))
        norms[norms**2 <= vanishing(matrix.dtype)] = 0
        if penalties:
            # Multiplicative steps leave a trace of a component that the penalties have emptied.
            emptied = norms.prod(axis=0) <= np.finfo(matrix.dtype).eps * math.sqrt(rows.squared_norm)
            norms[:, emptied & (np.arange(len(emptied)) >= penalties.fixed)] = 0
        for factor, scale in zip((W, H_t), penalties.normalisers(*norms), strict=True):
            factor[:] *= scale
        partner, weights = Partner(matrix.whole(H_t), columns.summarise(H_t)), norms[0] * norms[1]
        error, figures = _errors(job, rows, W, partner)
        parts: dict[str, DenseOrSparse] = {}
        if variance is not None:
            summary, fixed = rows.summarise(W), penalties.fixed
            pulls = rows.pulls(variance, W, summary, rows.for_prior(partner))
            # In the units of the data, and the order of the result's components.
            order = np.append(np.arange(fixed), fixed + descending(weights[fixed:], dtype=matrix.dtype))
            parts["prior"] = pulls[:, order] / job.problem.unit ** (2 - rows.power)
            levels = rows.levels.other * job.problem.unit
            parts["levels"] = np.append(levels, summary.centre[order] * job.units[0])[None]
    held = (matrix.rows, matrix.T.rows)
    return Solution(W, H_t, *held, weights, rows.squared_norm, error, converged, history, figures, parts)


def project_with_loss(job: Job, model: Any) -> Solution:
    """The best W, given the root's `model`, whose H the solution repeats. Communicates."""
    comm, k = job.comm, job.options.k
    _require_memory(job)
    H_t, shift, unit_h = comm.broadcast(comm.on_root(lambda: in_solver_units(job, model)))
    job.units = (job.problem.unit / unit_h, unit_h)
    job.settings = job.settings._replace(penalties=Penalties(fixed=k))
    observed = observe(job)[0]
    matrix, H_t = observed.matrix, aligned_copy(as_dense(H_t))
    wide = H_t.astype(float)
    levels, centre = comm.broadcast(comm.on_root(lambda: _levels_of(job, model, wide)))
    loss = LOSSES[job.options.loss](observed, levels_given(observed, levels))
    along = levels @ wide / (levels @ levels or 1)
    spread = column_squares(wide - np.outer(levels, along))
    partner = Partner(H_t, Summary(Moments(wide.T @ wide, wide.sum(axis=0)), along, spread, np.zeros(k)))

    # Equal shares of the fit, at any scale: the first multiplicative step finds the right one.
    sums = partner.summary.moments.sums
    W = aligned_copy(np.tile(1 / np.where(sums > 0, sums, np.inf), (len(matrix.rows), 1)), matrix.dtype)
    penalties, precision = penalty_terms(shift, _strength(job, loss)), float(np.finfo(W.dtype).eps)
    steps = Steps(3, _MOST_SWEEPS, _SETTLED_ROUNDINGS[W.dtype.name] * precision)
    pulls = comm.broadcast(comm.on_root(lambda: _pulls_of(model, job.problem.unit, loss)))
    partner = loss.for_prior(partner) if pulls is not None else partner

    def with_priors() -> Terms:
        if pulls is None and not observed.has_gaps:
            return penalties
        return loss.with_priors(penalties, W, centre, partner, pulls)

    for _ in range(_MOST_TANGENTS if pulls is not None and loss.power == 1 else 1):
        loss.update(W, W, partner, with_priors(), steps, False)
        before = W.copy()
        loss.update(W, W, partner, with_priors(), Steps(sweeps=1), False)
        moving = abs(W - before) @ sums > math.sqrt(precision) * (W @ sums)
        if settled := not comm.any(bool(moving.any())):
            break
    with phase("finish"):
        error, figures = _errors(job, loss, W, partner)
        weights = np.sqrt(matrix.allreduce(column_squares(W))) * np.sqrt(column_squares(H_t))
    columns, history = np.arange(len(H_t) if comm.is_root else 0), np.empty(0, HISTORY)
    return Solution(
        W, H_t[columns], matrix.rows, columns, weights, loss.squared_norm, error, settled, history, figures
    )


def _levels_of(job: Job, model: Result, H_t: Array) -> tuple[Array, Array]:
    """The levels of the model's columns and the `Summary.centre` of its W, in the solver's units.

    A fit to complete data has none saved, but its mean row and its rows' totals give them.
    """
    if "levels" in model.parts:
        levels, centre = np.split(as_dense(model.parts["levels"]).ravel(), [len(H_t)])
        return levels / job.problem.unit, centre / job.units[0]
    W = model.factors[0].astype(float) / job.units[0]
    totals = W @ H_t.sum(axis=0)
    own = totals / (totals.mean() or 1)
    return H_t @ W.mean(axis=0), own @ W / (own @ own or 1)


def _pulls_of(model: Result, unit: float, loss: Loss) -> Array | None:
    """The model's `Loss.pulls`, in the solver's units.

    A fit to complete data had none, but its error and its components' sizes give them for left-out entries.
    """
    if "prior" in model.parts:
        return as_dense(model.parts["prior"]) * unit ** (2 - loss.power)
    largest = float(model.weights.max())
    if not (loss.observed.has_gaps and largest and model.relative_error < 1):
        return None
    W, H = (factor.astype(float) for factor in model.factors)
    own = float(abs(H).max())
    W, H = W * (own / largest), H / own
    squares, entries = float((as_dense(W.T @ W) * as_dense(H @ H.T)).sum()), math.prod(model.shape)
    noise = squares * model.relative_error**2 / (1 - model.relative_error**2) / entries
    span = (squares / float(W.sum(axis=0) @ H.sum(axis=1)) * largest / unit) ** (2 - loss.power)
    sizes = np.tile((model.weights / largest) ** 2, (2, 1))
    return Prior(model.shape, entries, 1).pulls(noise, sizes) / span


def _strength(job: Job, loss: Loss) -> float:
    """The job's penalties suit a loss with the square of the data's unit, and the weights as given."""
    return job.problem.unit ** (2 - loss.power) / loss.observed.unit


def _errors(job: Job, loss: Loss, W: Array, partner: Partner) -> tuple[float, dict[str, float]]:
    """The squared error in the solver's units, and the figures to report. Communicates."""
    error = job.comm.allreduce(np.array([loss.observed.squared_error(W, partner.factor)])).item()
    if job.options.loss != "kl":
        return error, {}
    losses = loss.update(
        W, W, partner, penalty_terms(Shift(*np.zeros((3, W.shape[1]))), 0), Steps(), True
    ).losses
    divergence = max(0.0, job.comm.allreduce(losses.sum(keepdims=True)).item())
    return error, {"divergence": divergence * job.problem.unit * loss.observed.unit}


def _start(job: Job, loss: Loss, columns: Loss) -> tuple[Array, Array]:
    matrix, fixed, has_gaps = loss.observed.matrix, job.settings.penalties.fixed, loss.observed.has_gaps
    sides = ((side.observed, side.levels) for side in (loss, columns))
    W, H_t = start_factors(job, Filled(*sides) if has_gaps else matrix)
    if job.options.named_start is None:
        share = _MULTIPLICATIVE_LIFT if job.settings.solver == "mu" else _LIFT
        for name, side, factor in (("W", matrix, W), ("H", matrix.T, H_t[:, fixed:])):
            _lift_zeros(side, factor, share, stream_key(job.options.seed, "lift", name))
    elif loss.observed.total_weight and not has_gaps:
        # The start was drawn for the data times its weights.
        W *= float(math.prod(matrix.shape) / loss.observed.total_weight)
    return W, H_t


def _lift_zeros(matrix: Matrix, factor: Array, share: float, key: int) -> None:
    total = matrix.allreduce(np.array([factor.sum(dtype=float)]))[0]
    mean = total / (matrix.shape[0] * factor.shape[1]) if total else 1.0
    lifts = np.empty(factor.shape, factor.dtype)
    fill_uniform(lifts, matrix.rows, key)
    np.multiply(lifts, float(share * mean), out=factor, where=factor == 0)


def _require_memory(job: Job) -> None:
    problem, k, ranks = job.problem, job.options.k, job.comm.size
    (m, n), size = problem.shape, problem.dtype.itemsize
    listed = sum(job.comm.allgather(problem.weights.offsets.nnz if problem.weights else 0))
    # Each factor with two copies and its terms, the partner and a row's tile; the entries, both ways.
    rows = 5 * (m + n) / ranks + (m + n) * (ranks > 1) + max(m, n)
    need = rows * k * size + 3 * 8 * k * k + (2 * problem.stored + 4 * listed) * (size + 4) / ranks
    advice = "Use more nodes with fewer ranks on each, a smaller k or --dtype float32."
    job.require_memory(need, f"solving a {m} x {n} matrix by whole rows at k = {k}", advice)
