"""W for new rows, with the components of an earlier result.

Rows are independent, so each rank solves its own.
"""

import os
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from mpinmf.arrays import Array, DenseOrSparse, as_dense, column_squares, transposed
from mpinmf.data.batches import blocks_of, of_all_blocks
from mpinmf.data.distribution import loss_of_rows
from mpinmf.data.job import Job, penalties_of
from mpinmf.data.problem import unit_for
from mpinmf.errors import InputError
from mpinmf.kernels.buffers import aligned_copy, aligned_empty
from mpinmf.kernels.moments import gram
from mpinmf.methods.multifrontal.sparse_transform import solve_sparse_rows
from mpinmf.methods.with_prior import minimise_rows
from mpinmf.models.combinations import require
from mpinmf.models.model import Model, Need, NewRows
from mpinmf.objectives.loss import Partner
from mpinmf.objectives.penalties import Moments, Penalties, Shift
from mpinmf.options import MODEL_OPTIONS, PENALTY_OPTIONS, Options
from mpinmf.result import Result
from mpinmf.runtime.timing import phase
from mpinmf.solvers.loop import HISTORY
from mpinmf.solvers.pruning import prune
from mpinmf.solvers.side import dense_side
from mpinmf.solvers.solve import Solution

_INHERITED = {
    "k",
    "batch_size",
    "model",
    "loss",
    "beta",
    "missing",
    "prior",
    "dtype",
    "transpose",
    "prepare",
    "unit_norm",
    "sum_to_one",
    "prune",
}


def options_of(fitted: Any) -> dict[str, Any]:
    """The options of a result that new rows are fitted with."""
    if (len(fitted.rows), len(fitted.columns)) != fitted.shape:
        raise InputError("transform needs a whole result, but this one holds only one rank's part.")
    if fitted.method == "transform":
        raise InputError("this is the result of a transform; use the result of the fit that it came from.")
    names = fitted.options.keys() & {*_INHERITED, *PENALTY_OPTIONS, *MODEL_OPTIONS} - {"neighbors"}
    # A shift by the new rows' own minimum would not be the shift that H was fitted to.
    negatives = fitted.options["negatives"].replace("shift-nonzeros", "error")
    options = {name: fitted.options[name] for name in names} | {"negatives": negatives}
    source = fitted.options.get("batch_key")
    if source not in (None, "given") and not os.path.isfile(source):  # noqa: PTH113
        # The name of a column, which new rows have too. A file or a sequence was of the fit's own rows.
        options["batch_key"] = source
    require(Options.of(**options), "there is no transform: it", Need.NEW_ROWS)
    return options


def transform_rows(job: Job, model: Model, fitted: Any) -> tuple[Job, Solution]:
    """The exact minimiser W, given the root's `fitted` result, whose H the solution repeats. Communicates.

    Also returns the job as it was solved.
    """
    comm, k, is_sparse = job.comm, job.options.k, False
    job = replace(job, settings=job.settings._replace(penalties=Penalties(fixed=k)))
    if (posed := model.new_rows(job, fitted)) is not None:
        job, H_t = posed.job, posed.partner.values
    else:
        H_t, unit_h = comm.broadcast(comm.on_root(lambda: _components(job, fitted)))
        job = replace(job, units=(job.problem.unit / unit_h, unit_h))
        is_sparse = issparse(H_t) and job.problem.is_sparse and not job.options.has_own_loss
        is_sparse &= not job.options.prune
    shift = comm.broadcast(comm.on_root(lambda: _shift(job, fitted, posed.partner.moments if posed else H_t)))
    if is_sparse:
        W, rows, squared_norm, error, settled = solve_sparse_rows(job, H_t, shift)
        weights, figures = np.sqrt(comm.allreduce(column_squares(W))) * np.sqrt(column_squares(H_t)), {}
    else:
        need = (5 * job.problem.shape[0] / comm.size + 2 * H_t.shape[0] + 4 * k) * k * 8
        job.require_memory(need, "transforming these rows", "Use more nodes.")
        _, loss, partner = posed or _as_they_are(job, model, aligned_copy(as_dense(H_t)))
        loss.recall(comm.broadcast(fitted and fitted.figures))
        start = aligned_empty((len(loss.matrix.rows), k), loss.dtype)
        start[:] = 0
        settings = job.settings._replace(penalties=Penalties())
        side = dense_side(loss, start, settings, False, model.w_constraint(), may_extrapolate=False)
        settled, pruned, shift = True, {}, shift and shift.times(loss.strength)
        if job.options.prune:
            pruned = prune(side, partner, shift)
        else:
            settled = minimise_rows(job, side, partner, shift, fitted)
        with phase("finish", whole=True):
            W, rows, squared_norm = side.factor.values, side.rows, loss.squared_norm
            misfit = side.misfit
            error = loss.squared_error(W, partner.values, misfit.squared_error if misfit else 0.0)
            figures = loss.figures(W, partner, shift is not None or side.constraint.is_exclusive) | pruned
            weights = np.sqrt(side.squares) * np.sqrt(partner.moments.gram.diagonal().clip(0))
    parts, units = {}, job.units
    if posed or model.form.h_rows:
        H_t, parts, own = comm.broadcast(comm.on_root(lambda: (fitted.H.T, fitted.parts, fitted.figures)))
        units, figures = (units[0], 1.0), own if posed else figures
    columns, history = np.arange(H_t.shape[0] if comm.is_root else 0), np.empty(0, HISTORY)
    W = W.astype(job.problem.dtype, copy=False)
    H_t = (csr_array(H_t) if is_sparse else as_dense(H_t))[: len(columns)].astype(W.dtype, copy=False)
    return job, Solution(
        W, H_t, rows, columns, weights, squared_norm, error, settled, history, figures, parts, units
    )


def transform_in_blocks(job: Job, model: Model, fitted: Any) -> tuple[Job, Solution]:
    """`transform_rows` for a matrix that stays in its file. Communicates."""
    comm, problem, k, fitted = job.comm, job.problem, job.options.k, job.comm.broadcast(fitted)
    rows = np.arange(*problem.bounds[comm.rank :][:2])
    W, sums, figures = np.empty((len(rows), k), problem.dtype), [], []
    with comm.agreeing():
        for own, batch in blocks_of(job):
            solved, found = transform_rows(batch, model, fitted)
            W[own], unit = as_dense(found.W), (found.units or solved.units)[0]
            totals = np.r_[found.squared_norm, found.squared_error, not found.converged, found.weights**2]
            sums.append((totals, unit))
            figures.append((len(found.rows), found.figures))
    totals, units = zip(*(each for some in comm.allgather(sums) for each in some), strict=True)
    norm, error, unsettled, *squares = np.sum(totals, axis=0)
    H_t = as_dense(fitted.H).T[: None if comm.is_root else 0].astype(W.dtype)
    job = replace(job, settings=job.settings._replace(penalties=Penalties(fixed=k)), units=(units[0], 1.0))
    facts = np.sqrt(squares), norm, error, not unsettled, np.empty(0, HISTORY), of_all_blocks(comm, figures)
    return job, Solution(W, H_t, rows, np.arange(len(H_t)), *facts)


def _components(job: Job, fitted: Result) -> tuple[DenseOrSparse, float]:
    """H^T in the solver's units, and the unit that it has been divided by."""
    H, n = fitted.factors[1] if fitted.S is None else fitted.S @ fitted.factors[1], job.problem.shape[1]
    if H.shape[1] != n:
        raise InputError(f"the input has {n} columns, but the result's H has {H.shape[1]}.")
    unit = job.problem.unit if job.options.sum_to_one else unit_for(float(abs(H).max()), job.problem.dtype)
    return (transposed(H) / unit).astype(job.problem.dtype), unit


def _as_they_are(job: Job, model: Model, H_t: Array) -> NewRows:
    """Communicates."""
    loss, wide = loss_of_rows(job), H_t.astype(np.float64, copy=False)
    loss.is_wide = model.form.signed_h
    return NewRows(job, loss, Partner(H_t, Moments(gram(wide), wide.sum(axis=0)), model.form.signed_h))


def _shift(job: Job, fitted: Result, components: Any) -> Shift | None:
    """The penalties as the fit's last update of W saw them. `components` is H^T, or its moments."""
    if not (penalties := penalties_of(job.options, fitted.options["fixed_components"])):
        return None
    W = fitted.factors[0].astype(float) / job.units[0]
    if not isinstance(components, Moments):
        X = components.astype(float)
        components = Moments(X.T @ X, abs(X).sum(axis=0), abs(X).T @ abs(X))
    return penalties.rescaled(*job.units).shift(Moments(W.T @ W, W.sum(axis=0)), components)
