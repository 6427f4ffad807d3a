"""The mini-batch method: the model is fitted to a sample, H goes on learning online, and W is solved last.

A rank solves those rows of a batch that it holds, and every rank has all of H.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from mpinmf.arrays import Array, as_dense
from mpinmf.data.batches import Shuffle, batch_job, blocks_of, of_all_blocks, own_part, spread_evenly
from mpinmf.data.distribution import distribute_job, loss_of_rows
from mpinmf.data.job import Job
from mpinmf.data.problem import Problem, in_units
from mpinmf.errors import InputError, flag
from mpinmf.linalg.columns import vanishing
from mpinmf.linalg.ranking import descending
from mpinmf.methods.global_method import first_iterate
from mpinmf.models.model import Model
from mpinmf.objectives.constraints import NonNegative
from mpinmf.objectives.loss import Loss
from mpinmf.parallel.rows import even_bounds
from mpinmf.runtime.slots import State, nested, slots
from mpinmf.runtime.timing import phase
from mpinmf.solvers.loop import HISTORY
from mpinmf.solvers.monitor import Monitor
from mpinmf.solvers.online import Online, for_share, moments_of
from mpinmf.solvers.pruning import prune
from mpinmf.solvers.settings import Moves
from mpinmf.solvers.side import Side
from mpinmf.solvers.solve import Solution, converge
from mpinmf.solvers.start import lift_zeros

STAGE = "mini-batch"
# The start's sample is a batch, or more where rows are short: sparse data needs many for each component.
_SAMPLED_PER_COMPONENT, _SAMPLED_ENTRIES = 200, 1 << 20
_START_ITERATIONS, _START_TOL = 15, 1e-3
# A sample lacks some columns, and a multiplicative update could never raise them from zero.
_LIFT = 0.03


@dataclass
class Stream:
    """What one call leaves for the next, when each brings only some of the rows."""

    seen: int = 0
    """How many rows a given start was learned from."""
    unit: float | None = None
    online: Online | None = None

    def adopt(self, problem: Problem) -> None:
        """Put the next rows in the unit of the first."""
        self.unit = self.unit or problem.unit
        if self.unit != problem.unit:
            problem.local, problem.unit = in_units(problem.local[:], self.unit / problem.unit), self.unit


class _Tally:
    """Sums over some rows."""

    def __init__(self, k: int) -> None:
        self.totals, self.moments = np.zeros(4), np.zeros((k + 1, k))
        """The rows, their loss, squared error and squared norm; and `moments_of` their W."""

    def add(self, online: Online, w: Side, precisely: bool = False) -> None:
        W, loss, H = w.factor.values, w.loss, online.h.view
        value, error = w.measure(H) or (0.0, 0.0)
        if precisely:
            error = loss.squared_error(W, H.values, error)
            value = error / 2 if loss.is_quadratic else value
        self.totals += (len(W), *online.in_units(loss) * np.array([value, error, loss.squared_norm]))
        self.moments += moments_of(W)

    def join(self, job: Job, other: "_Tally") -> None:
        """Add every rank's `other`. Communicates."""
        self.totals += job.comm.allreduce(other.totals)
        self.moments += job.comm.allreduce(other.moments)

    def entry(self, job: Job, online: Online, iteration: int) -> tuple[int, float, float, float]:
        rows, loss, error, norm = self.totals
        trivial = norm / 2 if job.options.loss == "frobenius" else None
        objective = online.objective(loss, rows, self.moments, trivial)
        return iteration, job.monitor.seconds, math.sqrt(max(error, 0) / (norm or 1)), objective


class _Passes:
    """Where the learning has got to, between two batches. The history has the mean fit of each pass."""

    def __init__(self, job: Job, online: Online) -> None:
        self._job, self._online, self.tally = job, online, _Tally(job.options.k)
        self.history, self.converged, self._batch = np.empty(0, HISTORY), False, 0

    def state(self) -> State:
        own = slots(self, history="history", converged="converged", batch="_batch")
        own |= slots(self.tally, totals="totals", moments="moments")
        return nested(stopping=own, factors=self._online.state())

    def run(self, W: Array | None) -> None:
        """To the end, keeping this rank's rows of each batch's W in `W`. Communicates."""
        job, online, options = self._job, self._online, self._job.options
        comm, monitor, checkpointer = job.comm, job.monitor, job.monitor.checkpointer
        if checkpointer.resumes:
            checkpointer.resume(self.state())
            self.history = np.array(self.history, HISTORY)
            self.converged &= not checkpointer.has_lower_tol
            online.h.measure()
        while not self.converged and len(self.history) < options.max_iter:
            first_step = online.steps - self._batch
            batches = Shuffle(job.problem.shape[0], options.batch_size or 1, options.seed, first_step)
            if not self._batch:
                self.tally = _Tally(options.k)
            for batch in range(self._batch, len(batches)):
                self._step(batches[batch], W)
                self._batch = (batch + 1) % len(batches)
                if not self._batch:
                    self._record(len(batches))
                is_called = monitor.active and comm.any(monitor.halted or checkpointer.due)
                if is_called and checkpointer.pause(self._saved(), len(self.history)):
                    return
        checkpointer.finish(self._saved(), len(self.history))

    def _saved(self) -> State:
        return self.state() if self._job.comm.is_root else {}

    def _step(self, rows: Array, W: Array | None) -> None:
        job, online, own = self._job, self._online, own_part(self._job, rows)
        tally, k = _Tally(job.options.k), job.options.k
        with job.comm.agreeing():
            solved, worst = self._solve(own, tally) if len(own) else (None, [])
        if solved and W is not None:
            W[own] = solved[0].factor.values
        self.tally.join(job, tally)
        online.learn(solved, len(rows), job.options.forget_factor, job.comm.allreduce)
        if worst := [each for some in job.comm.allgather(worst) for each in some]:
            losses, candidates = np.array([loss for loss, _ in worst]), np.vstack([row for _, row in worst])
            chosen = descending(losses)[:k]
            online.replace(online.worth(job.problem.shape[0]), losses[chosen], candidates[chosen])

    def _solve(self, own: Array, tally: _Tally) -> tuple[tuple[Side, Loss], list[tuple[float, Array]]]:
        """These rows' W and their columns' loss; and, with their losses, any that may replace a component."""
        online, batch, k = self._online, batch_job(self._job, own), self._job.options.k
        A, least, worst = batch.problem.local, online.worth(self._job.problem.shape[0]).min(), []
        of_rows, of_columns = distribute_job(batch, k).losses
        tally.add(online, w := online.fit_rows(of_rows))
        if tally.totals[1] > least:
            losses = online.in_units(of_rows) * of_rows.row_losses(w.factor.values, online.h.view)
            large = np.flatnonzero(losses > least)
            worst = [(losses[i], as_dense(A[[i]])) for i in large[descending(losses[large])[:k]]]
        return (w, of_columns), worst

    def _record(self, batches: int) -> None:
        """Each batch is an iteration of H, so a pass must gain `tol` for each."""
        job, before = self._job, self.history["objective"].min(initial=math.inf)
        *_, error, objective = entry = self.tally.entry(job, self._online, len(self.history) + 1)
        self.history = np.append(self.history, np.array([entry], HISTORY))
        least_gain = batches * job.options.tol * min(objective, abs(1 - objective))
        self.converged = bool(job.options.tol and before - objective <= least_gain)
        job.monitor.report(STAGE, len(self.history), job.options.max_iter, error)


def solve_in_batches(job: Job, model: Model, stream: Stream | None) -> Solution:
    """With a `stream`, H goes on from it and is left in it, and W is as each batch had it. Communicates."""
    (m, n), k, problem = job.problem.shape, job.options.k, job.problem
    spread_evenly(job)
    first, last = problem.bounds[job.comm.rank :][:2]
    need = (2 * (last - first) + 10 * n) * k * problem.dtype.itemsize
    job.require_memory(need, f"holding the factors of a {m} x {n} matrix at k = {k}", "Use more nodes.")
    job = replace(job, options=replace(job.options, grid=None))
    if job.options.missing and job.options.prior == "auto":
        raise InputError(
            "the prior for values in gaps is learned from all the rows together, so it cannot "
            f"go with {flag('batch_size')}. {flag('prior', 'none')} does without, and may predict wildly."
        )
    with phase("start", whole=True):
        online = (stream and stream.online) or _started(job, model, stream.seen if stream else 0)
    passes, W = _Passes(job, online), np.empty((last - first, k), problem.dtype)
    online.penalise(job.settings.penalties, m)
    passes.run(W if stream else None)
    if stream:
        stream.online = online
        return _finished(job, model, online, W, passes.tally, passes, {})
    with phase("finish", whole=True):
        tally, figures = _solve_rows(job, online, W)
        entry = np.array([tally.entry(job, online, max(1, len(passes.history)))], HISTORY)
        passes.history = np.append(passes.history[:-1], entry)
        return _finished(job, model, online, W, tally, passes, figures)


def _started(job: Job, model: Model, seen: int) -> Online:
    """Every rank fits the same sample. A given start is kept as it is. Communicates."""
    options, m, givens = job.options, job.problem.shape[0], job.comm.broadcast(job.givens)
    size = min(_SAMPLED_PER_COMPONENT * options.k, _SAMPLED_ENTRIES * m // max(1, job.problem.stored))
    # The same sample at any seed gives restarts one scale for their objectives.
    rows = Shuffle(m, max(options.batch_size or 1, 2 * options.k, size), "sample")[0]
    penalties = for_share(job.settings.penalties, len(rows) / m)
    settings = job.settings._replace(
        max_iter=_START_ITERATIONS, tol=_START_TOL, penalties=penalties, moves=Moves.NEVER
    )
    sample = batch_job(job, own_part(job, rows), gathered=True)
    sample = replace(sample, settings=settings, monitor=Monitor(), givens=givens)
    iterate = first_iterate(sample, model, givens.start and (givens.start[0][rows], givens.start[1]))[0]
    w, h = iterate.w, iterate.h
    if not (h.loss.shares_gram or type(h.constraint) is NonNegative):
        raise InputError(
            f"with this loss, {flag('batch_size')} needs multiplicative updates of H, which cannot keep "
            "this model's constraint on it."
        )
    if givens.start is None:
        converge(iterate, settings, sample.monitor, None)
    if not h.loss.shares_gram:
        lift_zeros(h.loss.matrix, h.factor.values[:, h.held :], _LIFT, options.seed, "lift")
    # The ranks' libraries may round differently.
    h.factor.assign(job.comm.broadcast(h.factor.values))
    h.measure()
    if givens.start is not None:
        w.minimise(h.view)
    return Online(iterate, max(seen, len(rows)))


def _solve_rows(job: Job, online: Online, W: Array) -> tuple[_Tally, dict[str, float]]:
    """Fill in this rank's rows of the best W for the last H. Communicates."""
    own, tally, figures = _Tally(W.shape[1]), _Tally(W.shape[1]), []
    with job.comm.agreeing():
        for rows, batch in blocks_of(job):
            w, H = online.fit_rows(loss_of_rows(batch), exactly=True), online.h.view
            pruned = prune(w, H, online.shift(w.loss)) if job.options.prune else {}
            W[rows], may_vanish = w.factor.values, bool(online.h.penalties) or w.constraint.is_exclusive
            own.add(online, w, precisely=True)
            figures.append((len(w.rows), w.loss.figures(w.factor.values, H, may_vanish) | pruned))
    tally.join(job, own)
    return tally, of_all_blocks(job.comm, figures)


def _finished(
    job: Job,
    model: Model,
    online: Online,
    W: Array,
    tally: _Tally,
    passes: _Passes,
    figures: dict[str, float],
) -> Solution:
    comm, squares = job.comm, np.array([tally.moments.diagonal(), online.h.squares])
    norms = np.sqrt(squares * (squares > vanishing(W.dtype)))
    scales = job.settings.penalties.normalisers(norms[0], norms[1], model.form.unit_norm == "W")
    if model.w_constraint().fixes_scale:
        scales = np.ones(len(norms[0])), np.ones(len(norms[0]))
    rows = np.arange(*job.problem.bounds[comm.rank :][:2])
    columns = np.arange(*even_bounds(job.problem.shape[1], comm.size)[comm.rank :][:2])
    W *= scales[0]
    H_t = (online.h.factor.values[columns] * scales[1]).astype(W.dtype)
    error, norm = tally.totals[2:]
    weights = norms[0] * norms[1]
    return Solution(W, H_t, rows, columns, weights, norm, error, passes.converged, passes.history, figures)
