"""From an iterate to finished factors: the code that every model, a leaf and refinement all run."""

from dataclasses import dataclass, field, replace
from math import sqrt
from typing import Any

import numpy as np

from mpinmf.arrays import Array, DenseOrSparse
from mpinmf.linalg.columns import vanishing
from mpinmf.linalg.matrix import Matrix
from mpinmf.objectives.frobenius import Frobenius
from mpinmf.objectives.loss import Loss
from mpinmf.objectives.penalties import Penalties
from mpinmf.runtime.timing import phase
from mpinmf.solvers.iterate import Iterate
from mpinmf.solvers.loop import HISTORY, Run, run_loop
from mpinmf.solvers.monitor import Fit, Monitor
from mpinmf.solvers.settings import Settings
from mpinmf.solvers.side import dense_side

_WARM_UP_ITERATIONS = 10


@dataclass(frozen=True)
class Solution:
    """This rank's `rows` of W and `columns` of H, normalised but unsorted. The rest is on every rank."""

    W: DenseOrSparse
    H_t: DenseOrSparse
    rows: Array
    columns: Array
    weights: Array
    """The norm of each component's term of W H."""
    squared_norm: float
    squared_error: float
    converged: bool
    history: Array
    figures: dict[str, float] = field(default_factory=dict)
    """What else a model or loss reports, in the data's own units."""
    parts: dict[str, DenseOrSparse] = field(default_factory=dict)
    """Other arrays, on the root at least: in the data's units, and in the result's order of components."""
    units: tuple[Any, Any] | None = None
    """What to multiply W and H by, if not by the job's units."""


def solve(
    matrix: Matrix, W: Array, H_t: Array, settings: Settings, monitor: Monitor, stage: str | None = None
) -> Solution:
    """Plain NMF from the start W, H^T, which is overwritten. Communicates."""
    loss = Frobenius(matrix)
    if not W.shape[1]:
        errors, history = (loss.squared_norm,) * 2, np.empty(0, HISTORY)
        return Solution(W, H_t, matrix.rows, matrix.T.rows, np.zeros(0), *errors, True, history)
    iterate = plain_iterate((loss, Frobenius(matrix.T, loss.squared_norm)), W, H_t, settings, monitor)
    return finish(iterate, converge(iterate, settings, monitor, stage))


def plain_iterate(
    losses: tuple[Loss, Loss], W: Array, H_t: Array, settings: Settings, monitor: Monitor
) -> Iterate:
    """Two non-negative factors, which take over the start. Communicates."""
    if settings.warm_up and losses[0].shares_gram and not monitor.checkpointer.resumes:
        # The components of a start are spread so thin that an L1 penalty would empty them at once.
        plain = Settings("hals", True, _WARM_UP_ITERATIONS, 0, Penalties(fixed=settings.penalties.fixed))
        with phase("start", whole=True):
            early = plain_iterate(losses, W, H_t, plain, monitor)
            converge(early, plain, Monitor(), None)
            W, H_t = (side.factor.values for side in early.sides)
            del early
    return Iterate(dense_side(losses[0], W, settings, False), dense_side(losses[1], H_t, settings, True))


def converge(iterate: Iterate, settings: Settings, monitor: Monitor, stage: str | None) -> Run:
    """Run the loop, and leave the best factors in the sides. Communicates."""
    if iterate.loss.squared_norm <= vanishing(iterate.loss.dtype):
        for side in iterate.sides:
            side.factor.values[:, side.held :] = 0
            side.measure()
        return Run(Fit(1, 1), True, np.empty(0, HISTORY))
    for side in iterate.sides:
        side.rule.tol = settings.tol
    run = run_loop(iterate, settings, monitor, stage)
    with phase("finish", whole=True):
        iterate.restore()
    return run


def amended(iterate: Iterate, run: Run) -> Run:
    """The run, once the factors have been given a last form, which counts as part of it. Communicates."""
    if not len(run.history):
        return run
    fit, history = iterate.evaluate(), run.history.copy()
    history["objective"][-1] = min(history["objective"][-1], fit.objective)
    history["relative_error"][-1] = sqrt(max(0.0, fit.squared_error))
    return replace(run, fit=fit, history=history)


def finish(iterate: Iterate, run: Run, w_is_unit: bool = False) -> Solution:
    """The one final normalisation; see `Penalties.normalisers`.

    The sides are left in that form. Communicates.
    """
    w, h, loss, penalties = iterate.w, iterate.h, iterate.loss, iterate.w.penalties
    with phase("finish", whole=True):
        squares = np.array([w.squares, h.squares])
        norms = np.sqrt(squares * (squares > vanishing(loss.dtype)))
        weights = norms[0] * norms[1]
        if penalties and not loss.shares_gram:
            # Multiplicative steps leave a trace of what the penalties have emptied. A divergence needs some.
            size = sqrt(loss.squared_norm) if loss.is_quadratic else weights.max()
            emptied = weights <= np.finfo(loss.dtype).eps * size
            emptied[: penalties.fixed] = False
            norms[:, emptied] = weights[emptied] = 0
        if h is w:
            w.factor.scale(np.where((weights > 0) | (np.arange(len(weights)) < w.held), 1.0, 0.0))
        elif not w.constraint.fixes_scale:
            for side, scales in zip(
                iterate.sides, penalties.normalisers(norms[0], norms[1], w_is_unit), strict=True
            ):
                side.constraint.scale(side.factor, scales)
        W, H_t, figures = w.factor.values, h.expanded(), {}
        error = loss.squared_error(W, H_t, run.fit.squared_error * loss.squared_norm)
        if not loss.is_quadratic:
            h.measure()
            may_vanish = bool(penalties) or w.constraint.is_exclusive or h.constraint.is_exclusive
            figures = loss.figures(W, h.view, may_vanish)
    history = run.history
    if iterate.scale != loss.trivial:
        # Restarts compare objectives, and each start may have had a scale of its own.
        history["objective"] *= iterate.scale / loss.trivial
    columns = h.loss.matrix.rows
    return Solution(
        W, H_t, w.rows, columns, weights, loss.squared_norm, error, run.converged, history, figures
    )
