"""Alternating row updates of two dense factors under a `Loss`."""

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.kernels.elementwise import copy
from mpinmf.kernels.row_tile import Steps, Terms
from mpinmf.losses.loss import Loss, Misfit, Partner
from mpinmf.runtime.timing import phase
from mpinmf.solvers.dense_factors import vanishing
from mpinmf.solvers.loop import Fit, Iterate
from mpinmf.solvers.penalties import Penalties, Shift
from mpinmf.solvers.reinitialise import worst_fitted_rows
from mpinmf.solvers.settings import Settings
from mpinmf.solvers.state import State, nested, slots

_NOISE = {"float32": 5e-8, "float64": 1e-14}
# Steps after a row's first need no new gather. A multiplicative step sets the row's scale and moves all its
# components at once; on text, sweeps that follow one end at a lower divergence than sweeps alone.
_ACCELERATED = {
    "mu": Steps(multiplicative=2),
    "newton": Steps(multiplicative=1, sweeps=1),
    "hals": Steps(sweeps=3),
}
# Multiplicative steps take long to raise an entry from near zero, so their gains can dwindle far from any
# minimum. Once they have, sweeps follow them. That is judged one iteration before the loop would stop.
_AFTER_A_STALL, _STALL_WINDOW = Steps(multiplicative=1, sweeps=1), 4


def penalty_terms(shift: Shift, strength: float) -> Terms:
    """The penalties of one update, once multiplied by `strength`."""
    return Terms(
        strength * shift.linear[None], strength * shift.diagonal[None], strength**0.5 * shift.coupling
    )


class _Side:
    """One tall factor, whose first `held` components stand still."""

    def __init__(self, loss: Loss, start: Array, penalties: Penalties, held: int, extrapolates: bool) -> None:
        self.loss, self.matrix, self.penalties, self.held = loss, loss.observed.matrix, penalties, held
        self.factor, self.best = start, aligned_copy(start)
        self.unextrapolated = aligned_copy(start) if extrapolates else start
        self.summary = loss.summarise(start)

    def state(self) -> State:
        state = slots(self, self.matrix.rows, current="factor", best="best")
        if self.unextrapolated is not self.factor:
            state |= slots(self, self.matrix.rows, unextrapolated="unextrapolated")
        return state

    def partner(self, other: "_Side") -> Partner:
        """Communicates."""
        partner = Partner(self.matrix.whole(other.factor), other.summary)
        return self.loss.for_prior(partner) if self.loss.observed.has_gaps else partner

    def update(
        self, partner: Partner, steps: Steps, strength: float, variance: float | None, measure: bool
    ) -> Misfit:
        """Communicates."""
        shift = Shift(*np.zeros((3, self.factor.shape[1])))
        if self.penalties:
            shift = self.penalties.shift(self.summary.moments, partner.summary.moments)
        terms, steps = penalty_terms(shift, strength), steps._replace(held=self.held)
        if self.loss.observed.has_gaps:
            pulls = self.loss.pulls(variance, self.factor, self.summary, partner) if variance else None
            terms = self.loss.with_priors(terms, self.factor, self.summary.centre, partner, pulls)
        misfit = self.loss.update(self.factor, self.unextrapolated, partner, terms, steps, measure)
        self.summary = self.loss.summarise(self.factor)
        return misfit

    def become(self, factor: Array) -> None:
        copy(factor, self.factor)
        self.summary = self.loss.summarise(self.factor)


class LossFactors(Iterate):
    """W and H^T as dense arrays of this rank's rows. They are overwritten.

    `losses` are those of the rows and of the columns. `strength` takes the penalties into the losses' units.
    """

    def __init__(self, losses: list[Loss], W: Array, H_t: Array, settings: Settings, strength: float) -> None:
        self.extrapolates, self.noise = settings.accelerate, _NOISE[W.dtype.name]
        self._strength, self.scale, self._started = strength, losses[0].trivial, False
        self.variance: float | None = None
        """The data's noise, from the first step on. Without it there is no prior."""
        self._tol, self._stalled = settings.tol, False
        self._recent: list[float] | None = None
        self._steps = _ACCELERATED[settings.solver]
        if not settings.accelerate:
            self._steps = Steps(multiplicative=1) if settings.solver == "mu" else Steps(sweeps=1)
        penalties = settings.penalties
        self._w = _Side(losses[0], W, penalties, 0, self.extrapolates)
        self._h = _Side(losses[1], H_t, penalties.swapped, penalties.fixed, self.extrapolates)

    @property
    def best(self) -> tuple[Array, Array]:
        """The pair that was last kept."""
        return self._w.best, self._h.best

    def state(self) -> State:
        sides = nested(left=self._w.state(), right=self._h.state())
        own = slots(
            self,
            scale="scale",
            started="_started",
            variance="variance",
            recent="_recent",
            stalled="_stalled",
        )
        return sides | own

    def resumed(self) -> None:
        for side in (self._w, self._h):
            side.summary = side.loss.summarise(side.factor)

    def step(self, momentum: float) -> Fit:
        w, h = self._w, self._h
        steps = _AFTER_A_STALL if self._stalled else self._steps
        steps = steps._replace(momentum=float(momentum) if self.extrapolates else -1.0)
        w.update(w.partner(h), steps, self._strength, self.variance, measure=False)
        partner = h.partner(w)
        misfit = h.update(partner, steps, self._strength, self.variance, measure=True)
        loss, squared_error = w.matrix.allreduce(
            np.array([misfit.losses.sum(), misfit.squared_error]), "allreduce"
        )
        penalty = self._strength * w.penalties.value(w.summary.moments, h.summary.moments)
        objective = loss + penalty + w.loss.doubt(w.summary, h.summary)
        # A run that was saved without the prior goes on without it, since its objectives must compare.
        has_prior = self.variance is not None if self._started else w.loss.observed.has_gaps
        if has_prior:
            weight, sizes = w.loss.observed.mean_weight, h.loss.sizes(h.factor, h.summary, partner)
            self.variance, objective = h.loss.prior.settle(objective / weight, sizes)
            objective *= weight
        if not self._started and (has_prior or w.loss.power == 1) and objective > self.scale:
            # A divergence or a prior has no upper bound, but the stopping rule needs an objective below 1.
            self.scale = 2 * objective
        self._started = True
        if self._tol and not steps.sweeps:
            self._watch_for_stall(objective / self.scale)
        return Fit(objective / self.scale, squared_error / w.loss.squared_norm)

    def retreat(self) -> None:
        for side in (self._w, self._h):
            side.become(side.unextrapolated)

    def keep(self) -> None:
        for side in (self._w, self._h):
            copy(side.factor, side.best)

    def restore(self) -> None:
        for side in (self._w, self._h):
            side.become(side.best)

    def count_dead(self) -> int:
        return len(self._dead())

    def move(self, least_gain: float | None) -> bool:
        """Only dead components move. A badly fitted row becomes their row of H, for W to take up."""
        w, h, dead = self._w, self._h, self._dead()
        if not len(dead):
            return False
        with phase("move", whole=True):
            losses = w.update(w.partner(h), Steps(), self._strength, None, measure=True).losses
            seeds = worst_fitted_rows(
                w.matrix, np.where(losses > 10 * self.noise * self.scale, losses, 0), len(dead)
            )
            if not len(seeds):
                return False
            rows = h.matrix.times((w.matrix.rows[:, None] == seeds).astype(w.factor.dtype))
            totals = w.matrix.allreduce(rows.sum(axis=0, dtype=float))
            dead, size = dead[: len(seeds)], h.summary.moments.sums.max()
            w.factor[:, dead] = 0
            h.factor[:, dead] = rows * np.divide(
                size or totals**0.5, totals, out=totals * 0, where=totals > 0
            )
            for side in (w, h):
                side.summary = side.loss.summarise(side.factor)
        return True

    def on_any_rank(self, flag: bool) -> bool:
        return bool(self._w.matrix.allreduce(np.array([float(flag)]))[0])

    def _watch_for_stall(self, objective: float) -> None:
        before = self._recent or []
        lowest = min([objective, *before])
        self._recent = [*before[1 - _STALL_WINDOW :], lowest]
        least_gain = (_STALL_WINDOW + 1) * self._tol * min(lowest, 1 - lowest)
        self._stalled = len(before) == _STALL_WINDOW and bool(before[0] - lowest <= least_gain)

    def _dead(self) -> Array:
        squares = np.minimum(*(side.summary.moments.gram.diagonal() for side in (self._w, self._h)))
        return self._h.held + np.flatnonzero(squares[self._h.held :] <= vanishing(self._w.factor.dtype))
