"""Variational Bayes under the hierarchical prior: sides that also learn, and their free energy."""

import math
import weakref
from typing import Any

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.row_tile import LEAST_SHARE
from mpinmf.linalg.columns import vanishing
from mpinmf.linalg.matrix import Matrix
from mpinmf.objectives.constraints import NonNegative, Signed
from mpinmf.objectives.covariances import Covariances, are_cheap
from mpinmf.objectives.kullback_leibler import KullbackLeibler
from mpinmf.objectives.loss import Misfit, Partner
from mpinmf.objectives.noise import Noise, is_table
from mpinmf.objectives.penalties import Shift
from mpinmf.objectives.prior import Belief, Gaussian, RowPosteriors, fit_levels
from mpinmf.objectives.weighted import WeightedSquares
from mpinmf.runtime.slots import State, slots
from mpinmf.runtime.timing import phase
from mpinmf.solvers.even_start import baseline_loss, bring_to_scale, even_out
from mpinmf.solvers.iterate import Fit, Iterate
from mpinmf.solvers.rule import Rule
from mpinmf.solvers.side import Side

_MOST_NEWTON_STEPS, _SETTLED = 200, 1e-9
# The loss counts as at least so many of its roundings, which leaves exact data a little noise to divide by.
_LEAST_ROUNDINGS = 4


def descend(
    rows: RowPosteriors,
    side: Side,
    partner: Partner,
    belief: Belief,
    shift: Shift | None,
    to_the_end: bool = False,
) -> bool:
    """Update the side's means. Returns whether this rank's have settled. Communicates."""
    X, constraint = side.factor.values, side.constraint
    sizes, settled = np.sqrt(partner.moments.gram.diagonal()), max(_SETTLED, 8 * float(np.finfo(X.dtype).eps))
    for _ in range(_MOST_NEWTON_STEPS):
        before = X.copy() if to_the_end and not side.loss.is_quadratic else None
        rows.update_means(X, partner, belief, shift, isinstance(constraint, Signed))
        if has_settled := before is None or bool((abs(X - before) @ sizes <= settled * (X @ sizes)).all()):
            break
    if to_the_end:
        X[~rows.is_seen, side.held :] = belief.prior.mean[side.held :]
    return has_settled


def takes_prior(side: Side) -> bool:
    """Whether the rows may be any that a Gaussian could draw, and the loss is one that has a kernel."""
    is_free = type(side.constraint) in (NonNegative, Signed)
    return is_free and type(side.loss) in (WeightedSquares, KullbackLeibler)


class VariationalSide(Side):
    """A side whose rows are posterior means. Their covariances and their prior follow each update."""

    other: "VariationalSide"

    def __init__(
        self, side: Side, levels: tuple[Array, Array] | None, whole: bool, noise: Noise, is_h: bool
    ) -> None:
        vars(self).update(vars(side))
        loss: Any = side.loss
        self.posteriors, self.noise, self._is_h = RowPosteriors(loss, levels, side.held), noise, is_h
        self.variances, self.axes = Covariances.zeros(len(self.rows), len(self.squares), whole)
        self.added_losses, self.divergence = np.zeros(len(self.rows)), 0.0
        self.count = float(self._total(np.array([self.posteriors.is_seen.sum(dtype=float)]))[0])
        self.begin()

    def begin(self) -> None:
        """The first prior is as wide as the factor is large, so that the data has the first word."""
        X, seen = self.factor.values.astype(np.float64, copy=False), self.posteriors.is_seen
        self.mean, squares = self._total(np.array([seen @ X, seen @ X**2])) / self.count
        squares[squares <= vanishing(self.factor.values.dtype)] = squares.max() or 1
        self.covariance, self.typical = np.diag(squares), self._total((X.T * self.posteriors.curvatures) @ X)

    @property
    def prior(self) -> Gaussian:
        return Gaussian(self.mean, self.covariance)

    @property
    def covariances(self) -> Covariances:
        return Covariances(self.variances, self.axes)

    def state(self) -> State:
        shared = ("mean", "covariance", "typical", "axes")
        # The result has the last covariances, so they are kept as long as the best factors are.
        tall = slots(self, self.rows, variances_for_best="variances")
        return super().state() | tall | slots(self, **{f"prior_{name}": name for name in shared})

    def update(
        self, partner: Partner, momentum: float = 0.0, measure: bool = False, rule: Rule | None = None
    ) -> Any:
        belief = self._belief(partner)
        with phase("update"):
            descend(self.posteriors, self, partner, belief, self._shift(partner))
            self._carry_on(momentum, belief.least)
            X = self.factor.values.astype(np.float64, copy=False)
            learned = self.posteriors.covariances(X, partner, belief, self.other.typical)
            (self.variances, self.axes), self.added_losses = learned[:2]
            self._learn_prior(X, learned.log_determinants)
        self.factor.values[~self.posteriors.is_seen, self.held :] = self.mean[self.held :]
        return self.measure(partner if measure else None)

    def minimise(self, partner: Partner, shift: Shift | None = None) -> bool:
        settled = descend(
            self.posteriors, self, partner, self._belief(partner), shift or self._shift(partner), True
        )
        self.measure()
        return not self._total(np.array([float(not settled)]))[0]

    def _belief(self, partner: Partner) -> Belief:
        other, precisions = self.other.covariances, self.noise.precisions
        if precisions is not None:
            self.posteriors.precisions = [precisions[self.rows], None] if self._is_h else [None, precisions]
        spread = self.posteriors.spread(other._replace(values=self.posteriors.loss.gathered(other.values)))
        return Belief(self.prior, self.noise.variance, spread, self.least(partner))

    def least(self, partner: Partner) -> Array:
        """`Belief.least`. A penalty is there to make zeros, so it gets no floor."""
        least = np.minimum(self.posteriors.least(partner, self.noise.variance), abs(self.mean))
        return 0 * least if self.is_penalised else least

    def _carry_on(self, momentum: float, least: Array) -> None:
        factor: Any = self.factor
        factor.carry_on(momentum, LEAST_SHARE)
        if factor.unextrapolated is not None and least.any():
            np.maximum(factor.values, np.minimum(factor.unextrapolated, least), out=factor.values)

    def _learn_prior(self, X: Array, log_determinants: float) -> None:
        """The likeliest prior, and the posteriors' divergence from it. Unobserved rows take no part."""
        seen, curvatures, held, k = self.posteriors.is_seen, self.posteriors.curvatures, self.held, X.shape[1]
        covariances = self.covariances
        sums = self._total(np.append(seen @ X, log_determinants))
        self.mean = sums[:k] / self.count
        deviations = X - self.mean
        deviations[~seen] = 0
        own = [deviations.T @ deviations + covariances.total(seen), np.zeros((k, k))]
        if not covariances.is_whole:
            own[1] = np.multiply(X, curvatures[:, None], out=deviations).T @ X + covariances.total(curvatures)
        scatter, self.typical = self._total(np.array(own))
        self.covariance = Gaussian(self.mean, scatter / self.count).widened().covariance
        whitening = self.prior.whitening(held)
        volume = -2 * np.log(whitening[:, held:].diagonal()).sum()
        trace = np.vdot(whitening @ scatter, whitening)
        self.divergence = float(trace + self.count * (volume - (k - held)) - sums[k]) / 2

    def _total(self, own: Array) -> Array:
        return self.loss.matrix.allreduce(own, "allreduce")


class VariationalIterate(Iterate):
    """It takes over an iterate whose sides take the prior, and whose start was given or else `is_drawn`.

    The objective is what `Noise.settle` makes of the free energy.
    """

    w: VariationalSide
    h: VariationalSide

    def __init__(self, plain: Iterate, seed: int, is_drawn: bool) -> None:
        losses: Any = [side.loss for side in plain.sides]
        observed, k = losses[0].observed, plain.w.factor.values.shape[1]
        self.levels = None if any(side.view.signed for side in plain.sides) else fit_levels(*losses)
        loss = baseline_loss(plain, self.levels)
        if not is_drawn:
            bring_to_scale(plain, observed.total_weight)
        if self.levels is not None:
            even_out(plain, self.levels, seed, every=is_drawn)
        if not is_drawn and (misfit := plain.w.measure(plain.h.view)):
            loss = min(loss, misfit.loss)
        shape, entries = observed.matrix.shape, observed.entries
        whole = are_cheap(sum(shape), min(entries, math.prod(shape) - entries), k)
        counts = _in_order(losses[1].matrix, losses[1].observed.counts) if is_table(shape) else None
        self._rounding = _LEAST_ROUNDINGS * plain.loss.noise * plain.loss.trivial
        self.data_noise = noise = Noise(max(loss, 0) + self._rounding, entries, shape[0], counts)
        on_w = on_h = None
        if self.levels is not None and not plain.loss.is_quadratic:
            of_rows, of_columns = self.levels
            on_w, on_h = (of_rows[plain.w.rows], of_columns), (of_columns[plain.h.rows], of_rows)
        w, h = (
            VariationalSide(plain.w, on_w, whole, noise, False),
            VariationalSide(plain.h, on_h, whole, noise, True),
        )
        # A cycle would keep the data after the fit.
        w.other, h.other = weakref.proxy(h), weakref.proxy(w)
        super().__init__(w, h)
        self._may_rescale, self._objective = False, math.inf

    def state(self) -> State:
        return super().state() | self.data_noise.state() | slots(self, free_energy="_objective")

    def evaluate(self) -> Fit:
        """The objective is the last step's, since the covariances are."""
        misfit = self.w.measure(self.h.view)
        assert misfit is not None
        if math.isinf(self._objective):
            # The factors are those of a checkpoint that has no prior.
            self.w.begin()
            self.h.begin()
        return Fit(min(1.0, self._objective / self.scale), misfit.squared_error / self.loss.squared_norm)

    def sharpen(self) -> bool:
        return False

    def count_dead(self) -> int:
        """A component that the prior has emptied is one that the data does not support."""
        return 0

    def _fit(self, misfit: Misfit) -> Fit:
        w, h, loss, precisions = self.w, self.h, self.h.posteriors.loss, self.data_noise.precisions
        fit = super()._fit(misfit._replace(loss=0.0))
        if precisions is None:
            losses = misfit.loss + loss.matrix.allreduce(h.added_losses.sum(keepdims=True), "allreduce")
        else:
            own = (
                loss.misfits(h.factor.values, loss.whole(w.view)).losses + h.added_losses / precisions[h.rows]
            )
            losses = _in_order(loss.matrix, own)
        rest = max(0.0, fit.objective * self.scale) + self._rounding
        objective = self.data_noise.settle(losses.clip(0), rest, w.divergence + h.divergence)
        if math.isinf(self._objective):
            # It has no upper bound, but the stopping rule needs an objective below 1.
            self.scale = max(self.scale, 2 * objective)
        self._objective = objective
        return fit._replace(objective=objective / self.scale)


def _in_order(matrix: Matrix, own: Array) -> Array:
    """A value for each of all the rows, which need not be dealt out in their order. Communicates."""
    return matrix.concatenate(own)[np.argsort(matrix.concatenate(matrix.rows))]
