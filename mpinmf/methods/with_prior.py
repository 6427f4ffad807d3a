"""When the hierarchical prior applies, and a fit or a transform under it."""

from dataclasses import replace
from typing import Any

import numpy as np

from mpinmf.arrays import over
from mpinmf.data.job import Job
from mpinmf.errors import flag
from mpinmf.linalg.columns import vanishing
from mpinmf.methods.fitted_prior import FittedPrior, learned_prior, prior_of
from mpinmf.models.model import Model
from mpinmf.objectives.covariances import Covariances
from mpinmf.objectives.loss import Partner
from mpinmf.objectives.penalties import Shift
from mpinmf.objectives.prior import Belief, Gaussian, RowPosteriors, row_levels
from mpinmf.objectives.row_wise import RowWiseLoss
from mpinmf.runtime.timing import phase
from mpinmf.solvers.iterate import Iterate
from mpinmf.solvers.side import Side
from mpinmf.solvers.solve import Solution, amended, converge
from mpinmf.solvers.variational import VariationalIterate, descend, takes_prior

# The variances of surplus components decay as 1 / t, which lowers the objective but changes no prediction.
_LOOSENING = 10


def has_prior(job: Job, iterate: Iterate) -> bool:
    """Whether a fit does. What the user should know of that goes into the problem's notes. Communicates."""
    loss, options, notes = iterate.loss, job.options, job.problem.notes
    if not (isinstance(loss, RowWiseLoss) and loss.observed.has_gaps):
        return False
    wanted = options.prior == "auto" and loss.squared_norm > vanishing(loss.matrix.dtype)
    applies = wanted and iterate.w is not iterate.h and all(map(takes_prior, iterate.sides))
    if wanted and not applies:
        notes.append("this model or loss has no prior to restrain its values in the gaps")
    if applies and options.solver != options.default_solver:
        reason = f"the prior has a solver of its own; {flag('prior', 'none')} does without"
        notes.append(f"{flag('solver')} had no effect, since {reason}")
    for side, kind in zip(iterate.sides, ("row", "column"), strict=False):
        _note_unobserved(job, side, kind, applies)
    return applies


def solve_with_prior(job: Job, model: Model, plain: Iterate, stage: str) -> Solution:
    """From the `plain` iterate's start, which it takes over. Communicates."""
    is_drawn = job.options.named_start is not None and not model.draws_start
    with phase("start", whole=True):
        iterate = VariationalIterate(plain, job.options.seed, is_drawn)
    run = converge(iterate, job.settings._replace(tol=_LOOSENING * job.settings.tol), job.monitor, stage)
    with phase("finish", whole=True):
        # The prior may be that of a later step than the best factors. W then becomes what `transform` gives.
        iterate.step(0.0)
        iterate.w.minimise(iterate.h.view)
        run, prior = amended(iterate, run), learned_prior(iterate)
    solution = model.finish(job, iterate, run)
    return replace(solution, parts=solution.parts | prior.in_order(job.order_of(solution.weights)).parts())


def minimise_rows(job: Job, side: Side, partner: Partner, shift: Shift | None, fitted: Any) -> bool:
    """Solve for new rows, given the root's `fitted` result; returns whether they settled. Communicates.

    Where the fit had no prior, complete rows keep to the loss alone, whatever rows they come with.
    """
    comm, loss, found = job.comm, side.loss, None
    if not isinstance(loss, RowWiseLoss):
        return side.minimise(partner, shift)
    is_learned = comm.broadcast(fitted and "prior_mean" in fitted.parts)
    has_gaps = loss.observed.entries < np.prod(loss.matrix.shape)
    if job.options.prior == "auto" and takes_prior(side) and (is_learned or has_gaps):
        found, weights = comm.broadcast(comm.on_root(lambda: (prior_of(fitted), fitted.weights)))
    _note_unobserved(job, side, "row", found is not None)
    if found is None or not weights.any():
        return side.minimise(partner, shift)
    rows, belief = _in_solver_units(job, loss, partner, found, weights / job.problem.unit)
    X, settled = side.factor.values, True
    if shift is not None:
        belief = belief._replace(least=0 * belief.least)
    if not is_learned and loss.is_quadratic:
        descend(rows, side, partner, belief._replace(noise=0.0), shift)
    elif not is_learned:
        settled = side.minimise(partner, shift)
    plain = X.copy()
    X[:] = np.maximum(belief.prior.mean, belief.least)
    with phase("update"):
        settled &= descend(rows, side, partner, belief, shift, to_the_end=True)
    if not is_learned:
        is_complete = loss.observed.counts == loss.matrix.shape[1]
        X[is_complete] = plain[is_complete]
    side.measure()
    return not comm.any(not settled)


def _in_solver_units(
    job: Job, loss: RowWiseLoss, partner: Partner, prior: FittedPrior, weights: Any
) -> tuple[RowPosteriors, Belief]:
    on_h = np.sqrt(partner.moments.gram.diagonal())
    on_w, levels = over(weights, on_h), prior.column_levels * weights.max()
    # New rows without weights count as the fit's average entry did.
    weight = 1.0 if job.options.weights is None else prior.noise[1] / loss.observed.unit
    noise, mean = prior.noise[0] * weights.max() ** loss.power * weight, prior.mean * on_w
    # An empty component stays at its mean of zero under any variance.
    gaussian = Gaussian(mean, prior.covariance * np.outer(on_w, on_w) + np.diag(mean == 0)).widened()
    rows = RowPosteriors(loss, (row_levels(loss, levels, weight), levels) if len(levels) else None)
    if len(prior.column_precisions):
        rows.precisions[1] = prior.column_precisions
    columns = Covariances(prior.column_covariances, prior.column_axes).of(np.arange(len(on_h)), on_h)
    return rows, Belief(gaussian, noise, rows.spread(columns), prior.least * on_w)


def _note_unobserved(job: Job, side: Side, kind: str, with_prior: bool) -> None:
    """Communicates."""
    loss: Any = side.loss
    if count := sum(job.comm.allgather(int(np.count_nonzero(loss.observed.counts == 0)))):
        subject = f"1 {kind} has" if count == 1 else f"{count:,} {kind}s have"
        outcome = "got the prior's mean" if with_prior else "nothing to predict from"
        job.problem.notes.append(f"{subject} no observed entry, and so {outcome}")
