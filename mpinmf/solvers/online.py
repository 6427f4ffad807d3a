"""Online learning of H: solve a batch's rows of W, add their bound to the running one, and lower that."""

import math
from collections.abc import Callable

import numpy as np

from mpinmf.arrays import Array, over
from mpinmf.kernels.row_tile import Steps
from mpinmf.linalg.columns import vanishing
from mpinmf.linalg.ranking import descending
from mpinmf.objectives.constraints import NonNegative
from mpinmf.objectives.factor import DenseFactor
from mpinmf.objectives.loss import Loss, Update
from mpinmf.objectives.penalties import Moments, Penalties, Shift
from mpinmf.objectives.running import RunningRatio, RunningSquares
from mpinmf.runtime.slots import State, nested, slots
from mpinmf.runtime.timing import phase
from mpinmf.solvers.iterate import Iterate
from mpinmf.solvers.rules.hals import Hals
from mpinmf.solvers.side import Side

# The past is multiplied by the forget factor each time the rows seen grow by this much.
_GROWTH = 1.25


class _Roughly(Hals):
    """Solves a row's own problem well enough to learn from."""

    def row_steps(self, is_quadratic: bool, signed: bool) -> Steps:
        return Steps(multiplicative=3, sweeps=20, settled=0.03)


class Online:
    """Carries on an `Iterate` that one process has run on a sample of the rows. Every rank has all of it.

    The running sums are kept at the size of that sample, for which the penalties and regularisers were made.
    `seen` is how many rows the sample's H stands for. It can be pickled.
    """

    def __init__(self, iterate: Iterate, seen: float) -> None:
        w, h = iterate.w, iterate.h
        self.size, self.seen, self.steps = len(w.rows), float(seen), 0
        self._constraint, self._trivial = w.constraint, iterate.loss.trivial
        H_t, kind = h.factor.values, RunningSquares if h.loss.shares_gram else RunningRatio
        self._running = kind(h.loss, H_t, w.view)
        self.h = Side(
            self._running, DenseFactor(H_t), h.rule, h.penalties, h.constraint, h.held, h.regularisers
        )
        self.moments = moments_of(w.factor.values)
        """Of W, at the sample's size: its Gram matrix, with its sums below."""
        self._is_squares = h.loss.shares_gram
        self._is_free = all(type(side.constraint) is NonNegative for side in iterate.sides)
        self.explained = self.moments.diagonal() * h.squares * (self.seen / self.size / 2)
        """Half the squared norm of each component's term, over all the rows seen: nothing is forgotten."""

    def state(self) -> State:
        own = slots(self, seen="seen", steps="steps", moments="moments", explained="explained")
        return own | slots(self._running, self.h.rows, sums="sums") | nested(right=self.h.state())

    def penalise(self, penalties: Penalties, rows: int) -> None:
        """Take these penalties, which W sees in a matrix of that many rows."""
        self.h.penalties = for_share(penalties, self.size / rows).swapped

    def shift(self, loss: Loss) -> Shift | None:
        """The penalties on a batch's W."""
        if not (penalties := self.h.penalties.swapped):
            return None
        return penalties.shift(self._w_moments(), self.h.view.moments).times(loss.strength)

    def fit_rows(self, loss: Loss, exactly: bool = False) -> Side:
        """The W of a batch's rows, on one process."""
        loss.is_wide, h = self._running.is_wide, self.h
        factor = DenseFactor(np.zeros((len(loss.matrix.rows), len(h.squares)), loss.dtype))
        update = Update(_Roughly(True, 0), self.shift(loss))
        if exactly or loss.shares_gram or self._constraint.fixes_scale:
            self._constraint.minimise(loss, factor, h.view, update)
        else:
            factor.values[:] = over(1, np.sqrt(h.squares))
            self._constraint.update(loss, factor, h.view, update)
        return Side(loss, factor, h.rule, Penalties(), self._constraint)

    def learn(
        self, own: tuple[Side, Loss] | None, count: int, forget: float, allreduce: Callable[[Array], Array]
    ) -> None:
        """From a batch of `count` rows, given this rank's W and the loss of its columns, if it has any rows.

        The past is scaled by (1 - 1 / t)^rho at step t, as in Mairal et al.'s section 3.4.1. Communicates.
        """
        running, h, growth = self._running, self.h, 1 + count / self.seen
        kept = forget ** math.log(growth, _GROWTH) / growth
        weight = self._weight = (1 - kept) * self.size / count
        if own is None:
            terms, moments = np.zeros_like(running.sums), np.zeros_like(self.moments)
        else:
            w, columns = own
            terms = running.terms(columns, h.factor.values, w.view, weight * self.in_units(columns))
            moments = moments_of(w.factor.values)
        with phase("update"):
            running.sums *= kept
            running.sums += allreduce(terms)
            moments = allreduce(moments)
            self.moments = kept * self.moments + weight * moments
            self.explained += moments.diagonal() * h.squares / 2
        h.update(running.partner(self._w_moments()))
        self.seen, self.steps = self.seen + count, self.steps + 1

    def in_units(self, loss: Loss) -> float:
        """What takes a batch's loss into the sample's units, since each scales its own weights."""
        return self._running.strength / loss.strength

    def objective(self, loss: float, rows: float, moments: Array, trivial: float | None) -> float:
        """Given the loss of that many rows and their W's moments, as a share of `trivial` or the sample's."""
        h, share = self.h, self.size / rows
        W = Moments(share * moments[:-1], share * moments[-1])
        total = share * loss + self._running.strength * h.penalties.value(h.view.moments, W)
        total += sum(term.value(h.view, self._running.partner(W)) for term in h.regularisers)
        return total / ((self._trivial if trivial is None else share * trivial) or 1.0)

    def worth(self, rows: int) -> Array:
        """About what the loss of that many rows, or of those seen, would rise by without each component.

        It is infinite for one that may not be replaced. A row-wise loss can only tell which are unused.
        """
        h = self.h
        if h.penalties or h.regularisers or not self._is_free:
            return np.full(len(h.squares), np.inf)
        worth = self.explained * max(1, rows / self.seen) if self._is_squares else np.inf
        worth = np.where(np.minimum(self.moments.diagonal(), h.squares) > vanishing(h.loss.dtype), worth, 0)
        worth[: h.held] = np.inf
        return worth

    def replace(self, worth: Array, losses: Array, candidates: Array) -> None:
        """Put rows of the last batch, worst first, in the place of components worth less than their losses.

        Mairal et al. do so for unused atoms. It also catches the few huge rows that a sample misses.
        """
        weakest = descending(-np.minimum(worth, 2 * losses[0])).tolist()
        taken = np.zeros((0, candidates.shape[1]))
        for loss, row in zip(losses, candidates, strict=True):
            direction = over(row, np.linalg.norm(row))
            if row.any() and loss * (1 - np.square(taken @ direction).max(initial=0)) > worth[weakest[0]]:
                j, taken = weakest.pop(0), np.vstack((taken, direction))
                self.h.factor.values[:, j], self.explained[j] = row, loss
                # Its whole past is now this one row, with a coefficient of 1.
                self._running.restart(j, row, self._weight)
                self.moments[:, j] = self.moments[j] = 0
                self.moments[j, j] = self.moments[-1, j] = self._weight
        self.h.measure()

    def _w_moments(self) -> Moments:
        return Moments(self.moments[:-1], self.moments[-1])


def moments_of(W: Array) -> Array:
    """W^T W, with the sums of W's columns below it, in float64."""
    W = W.astype(np.float64, copy=False)
    return np.vstack((W.T @ W, W.sum(axis=0)))


def for_share(penalties: Penalties, share: float) -> Penalties:
    """The penalties, as W sees them, that act alike on that share of the rows."""
    if penalties.own:
        # Dividing the loss by the share weighs H's penalty as dividing W by its root would.
        other = penalties.other.rescaled(1, share**-0.5)
    else:
        # H's is then taken with W at unit norm, and W's norm grows with the root of the rows.
        other = penalties.other.rescaled(share**-0.5, 1)
    return Penalties(penalties.own, other, penalties.fixed)
