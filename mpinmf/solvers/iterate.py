"""The one block-coordinate iterate: two sides that are updated in turn."""

from math import frexp

import numpy as np

from mpinmf.arrays import Array
from mpinmf.linalg.columns import vanishing
from mpinmf.linalg.ranking import largest_rows
from mpinmf.objectives.constraints import NonNegative
from mpinmf.objectives.loss import Misfit
from mpinmf.runtime.slots import State, nested, slots
from mpinmf.runtime.timing import phase
from mpinmf.solvers.monitor import Fit
from mpinmf.solvers.reinitialise import Trials, move_components
from mpinmf.solvers.rules.hals import Hals
from mpinmf.solvers.side import Side

_STEPS_BETWEEN_BALANCING = 4
_MOST_LEAD = 30
# What float32 factors leave of rounding in an error that is summed entry by entry.
_PRECISE_NOISE = 1e-14


class Iterate:
    """Every method communicates, and every figure is the same on all ranks.

    `first` is the side that a step begins with, and `seeded` the one that an empty component is started in
    again. Both are W unless given.
    """

    trials: type[Trials] = Trials

    def __init__(self, w: Side, h: Side, first: Side | None = None, seeded: Side | None = None) -> None:
        self.w, self.h, self._seeded = w, h, seeded or w
        self._first, self._last = (h, w) if first is h else (w, h)
        self.sides: tuple[Side, ...] = (w,) if h is w else (w, h)
        self.loss, self.extrapolates = w.loss, w.extrapolates or h.extrapolates
        self.scale, self.noise = self.loss.trivial, self.loss.noise
        self._vanishing = vanishing(self.loss.dtype)
        self._is_free = h is not w and all(type(side.constraint) is NonNegative for side in self.sides)
        """Whether a component may be any pair of non-negative vectors."""
        self._may_rescale = self._is_free and not (w.penalties.own and w.penalties.other)
        self._steps = self._moves = 0
        self._is_precise = False

    def state(self) -> State:
        """All that the next step depends on, once `resumed` has been called."""
        sides = sorted(self.sides, key=lambda side: not side.constraint.is_exclusive)
        own = slots(self, steps="_steps", moves="_moves", scale="scale", precise="_is_precise", noise="noise")
        return own | nested(
            **{name: side.state() for name, side in zip(("left", "right"), sides, strict=False)}
        )

    def resumed(self) -> None:
        for side in self.sides:
            side.measure()

    def step(self, momentum: float) -> Fit:
        """Update both factors, carrying each on by `momentum` times its change."""
        if self._may_rescale and self._steps % _STEPS_BETWEEN_BALANCING == 0:
            self._balance()
        self._first.update(self._last.view, momentum)
        fit = self._fit(self._last.update(self._first.view, momentum, measure=True))
        self._steps += 1
        return fit

    def evaluate(self) -> Fit:
        """The fit of the factors as they are."""
        misfit = self.w.measure(self.h.view)
        assert misfit is not None
        return self._fit(misfit)

    def retreat(self) -> None:
        """Take back what momentum added in the last step. A side that has none follows the other."""
        for side, other in ((self._first, self._last), (self._last, self._first))[: len(self.sides)]:
            if side.extrapolates:
                side.factor.retreat()
                side.measure()
            else:
                side.update(other.view)

    def keep(self) -> None:
        for side in self.sides:
            side.factor.keep()

    def restore(self) -> None:
        for side in self.sides:
            side.factor.restore()
            side.measure()

    def sharpen(self) -> bool:
        """Sum a float32 fit's error entry by entry from now on, at about twice the cost. False if no use."""
        if (
            self._is_precise
            or self.noise <= _PRECISE_NOISE
            or not (self.loss.is_quadratic and self.loss.has_entries)
        ):
            return False
        self._is_precise, self.noise = True, _PRECISE_NOISE
        return True

    def gives_up(self) -> bool:
        """Whether another kind of storage should go on from here."""
        return False

    def on_any_rank(self, flag: bool) -> bool:
        return bool(self.loss.matrix.allreduce(np.array([float(flag)]))[0])

    def count_dead(self) -> int:
        """How many components contribute nothing."""
        if min(self.w.squares) > self._vanishing < min(self.h.squares):
            return 0
        return int(np.count_nonzero(self._dead()))

    def move(self, least_gain: float | None) -> bool:
        """Re-initialise components from the rows that are fitted worst; returns whether any changed.

        Dead ones are. Where trials can be grown in the residual, so are any whose replacement would gain
        `least_gain`, in the units of a `Fit`.
        """
        self._moves += 1
        with phase("move", whole=True):
            if not (self._is_free and self.loss.shares_gram):
                return self._seed()
            own, other = self.sides if self._moves % 2 else self.sides[::-1]
            gain = least_gain and least_gain * self.loss.squared_norm
            return move_components(self.trials(own), self.trials(other), gain)

    def _seed(self) -> bool:
        """Each dead component gets one row, and the other side's update then fits what that row lacks."""
        seeded, dead = self._seeded, np.flatnonzero(self._dead())
        own, other = (
            (self.h, self.w) if seeded.constraint.is_exclusive and seeded is self.h else (self.w, self.h)
        )
        losses, X = own.loss.row_losses(own.factor.values, other.view), seeded.factor.values
        if seeded.constraint.is_exclusive:
            losses[X[:, : seeded.held].any(axis=1)] = 0
        if not len(seeds := largest_rows(own.loss.matrix, losses, len(dead))):
            return False
        _, rows, which = np.intersect1d(own.rows, seeds, return_indices=True)
        X[:, dead] = 0
        if seeded.constraint.is_exclusive:
            X[rows] = 0
        X[rows, dead[which]] = (2 * losses[rows]) ** (0.5 / max(1, self.loss.power))
        seeded.measure()
        for side in set(self.sides) - {seeded}:
            # A multiplicative rule could not leave the zeros.
            side.update(seeded.view, rule=Hals(accelerate=False, product_cost=0))
        return True

    def _fit(self, misfit: Misfit) -> Fit:
        w, h, (objective, squared_error) = self.w, self.h, misfit
        if self._is_precise:
            squared_error = self.loss.squared_error(w.factor.values, h.expanded(), 0.0)
            objective = squared_error / 2
        if w.is_penalised:
            objective += self.loss.strength * w.penalties.value(w.view.moments, h.view.moments)
        if w.regularisers or h.regularisers:
            for own, other in ((w, h), (h, w))[: len(self.sides)]:
                objective += sum(term.value(own.view, other.view) for term in own.regularisers)
        if not self.loss.shares_gram or objective > self.scale:
            if not self._steps and not self.loss.is_quadratic and objective > self.scale:
                # A divergence has no upper bound, but the stopping rule needs an objective below 1.
                self.scale = 2 * objective
            for side in self.sides:
                side.rule.observe(objective / self.scale)
        return Fit(objective / self.scale, squared_error / self.loss.squared_norm)

    def _balance(self) -> None:
        """Stop scale from drifting between the factors until one overflows, as it can under ALS."""
        w, h = self.w, self.h
        lead = [frexp(right)[1] - frexp(left)[1] for left, right in zip(w.squares, h.squares, strict=True)]
        if max(map(abs, lead)) > _MOST_LEAD and not (w.regularisers or h.regularisers):
            # Powers of two change no digit of any later iterate.
            exponents = np.where(self._dead(), 0, np.array(lead) // 4)
            exponents[: w.penalties.fixed] = 0
            if exponents.any():
                for side, sign in ((w, 1), (h, -1)):
                    side.factor.scale(np.ldexp(1.0, sign * exponents))
                    side.measure()

    def _dead(self) -> Array:
        dead = np.minimum(self.w.squares, self.h.squares) <= self._vanishing
        dead[: self.w.penalties.fixed] = False
        return dead
