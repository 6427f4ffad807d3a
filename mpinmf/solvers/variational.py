"""Variational Bayes under the hierarchical prior: sides that also learn, and their free energy."""

import math
from typing import Any

import numpy as np

from mpinmf.arrays import Array, over
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.kernels.row_tile import LEAST_SHARE
from mpinmf.linalg.columns import uniform, vanishing
from mpinmf.objectives.constraints import NonNegative, Signed
from mpinmf.objectives.covariances import Covariances, are_cheap
from mpinmf.objectives.kullback_leibler import KullbackLeibler
from mpinmf.objectives.loss import Misfit, Partner
from mpinmf.objectives.penalties import Shift
from mpinmf.objectives.prior import Belief, Gaussian, RowPosteriors, fit_levels
from mpinmf.objectives.weighted import WeightedSquares
from mpinmf.runtime.slots import State, slots
from mpinmf.runtime.timing import phase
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
    return type(side.constraint) in (NonNegative, Signed) and type(side.loss) in (
        WeightedSquares,
        KullbackLeibler,
    )


class VariationalSide(Side):
    """A side whose rows are posterior means. Their covariances and their prior follow each update."""

    other: "VariationalSide"
    noise: float

    def __init__(self, side: Side, levels: tuple[Array, Array] | None, whole: bool) -> None:
        vars(self).update(vars(side))
        loss: Any = side.loss
        self.posteriors = RowPosteriors(loss, levels, side.held)
        X, seen = self.factor.values.astype(np.float64, copy=False), self.posteriors.is_seen
        (self.variances, self.axes), self.added_loss, self.divergence = (
            Covariances.zeros(len(X), X.shape[1], whole),
            0.0,
            0.0,
        )
        self.count = float(self._total(np.array([seen.sum(dtype=float)]))[0])
        self.mean, squares = self._total(np.array([seen @ X, seen @ X**2])) / self.count
        # The first prior is as wide as the start is large, so that the data has the first word.
        self.covariance = np.diag(
            np.where(squares > vanishing(self.factor.values.dtype), squares, squares.max() or 1)
        )
        self.typical = self._total((X.T * self.posteriors.curvatures) @ X)

    @property
    def prior(self) -> Gaussian:
        return Gaussian(self.mean, self.covariance)

    @property
    def covariances(self) -> Covariances:
        return Covariances(self.variances, self.axes)

    def state(self) -> State:
        shared = ("mean", "covariance", "typical", "axes", "noise", "added_loss", "divergence")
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
        self.learn(partner, belief)
        self.factor.values[~self.posteriors.is_seen, self.held :] = self.mean[self.held :]
        return self.measure(partner if measure else None)

    def learn(self, partner: Partner, belief: Belief | None = None) -> None:
        """The covariances that suit the means as they are, and then the prior."""
        X, belief = self.factor.values.astype(np.float64, copy=False), belief or self._belief(partner)
        with phase("update"):
            learned = self.posteriors.covariances(X, partner, belief, self.other.typical)
            self.variances, self.axes = learned.covariances
            self._learn_prior(X, learned.loss, learned.log_determinants)

    def minimise(self, partner: Partner, shift: Shift | None = None) -> bool:
        settled = descend(
            self.posteriors, self, partner, self._belief(partner), shift or self._shift(partner), True
        )
        self.measure()
        return not self._total(np.array([float(not settled)]))[0]

    def _belief(self, partner: Partner) -> Belief:
        other = self.other.covariances
        spread = self.posteriors.spread(other._replace(values=self.posteriors.loss.gathered(other.values)))
        return Belief(self.prior, self.noise, spread, self.posteriors.least(partner, self.noise))

    def _carry_on(self, momentum: float, least: Array) -> None:
        factor: Any = self.factor
        factor.carry_on(momentum, LEAST_SHARE)
        if factor.unextrapolated is not None and least.any():
            np.maximum(factor.values, np.minimum(factor.unextrapolated, least), out=factor.values)

    def _learn_prior(self, X: Array, added_loss: float, log_determinants: float) -> None:
        """The likeliest prior, and the posteriors' divergence from it. Unobserved rows take no part."""
        seen, curvatures, held, k = self.posteriors.is_seen, self.posteriors.curvatures, self.held, X.shape[1]
        covariances = self.covariances
        sums = self._total(np.append(seen @ X, [added_loss, log_determinants]))
        self.mean = sums[:k] / self.count
        self.added_loss = self.other.added_loss = float(sums[k])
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
        self.divergence = float(trace + self.count * (volume - (k - held)) - sums[k + 1]) / 2

    def _total(self, own: Array) -> Array:
        return self.loss.matrix.allreduce(own, "allreduce")


class VariationalIterate(Iterate):
    """It takes over an iterate whose losses are row-wise. If `seed` is given, the start is first evened out.

    With the noise at its likeliest, the free energy is a multiple of the logarithm of the objective:
    the loss to expect, with any penalties, times exp(2 * the posteriors' divergence / the observed entries).
    """

    w: VariationalSide
    h: VariationalSide

    def __init__(self, plain: Iterate, seed: int | None) -> None:
        losses: Any = [side.loss for side in plain.sides]
        observed, k = losses[0].observed, plain.w.factor.values.shape[1]
        self.levels = None if any(side.view.signed for side in plain.sides) else fit_levels(*losses)
        loss = self._baseline_loss(plain)
        if seed is not None and self.levels is not None:
            _even_out(plain, self.levels, seed)
        elif misfit := plain.w.measure(plain.h.view):
            loss = min(loss, misfit.loss)
        size = math.prod(observed.matrix.shape)
        whole = are_cheap(sum(observed.matrix.shape), min(observed.entries, size - observed.entries), k)
        both: Any = (None, None)
        if self.levels is not None and not plain.loss.is_quadratic:
            both = (
                (self.levels[0][plain.w.rows], self.levels[1]),
                (self.levels[1][plain.h.rows], self.levels[0]),
            )
        w, h = (VariationalSide(*pair, whole) for pair in zip(plain.sides, both, strict=True))
        w.other, h.other = h, w
        super().__init__(w, h, first=h if plain._first is plain.h else w)
        self._may_rescale, self._has_learned, self._entries = False, False, observed.entries
        self._settle_noise(loss)

    def state(self) -> State:
        return super().state() | slots(self, prior_has_learned="_has_learned")

    def evaluate(self) -> Fit:
        if not self._has_learned:
            # The factors are those of a checkpoint that has no covariances.
            self.w.learn(self.h.view)
            self.h.learn(self.w.view)
        return super().evaluate()

    def sharpen(self) -> bool:
        return False

    def count_dead(self) -> int:
        """A component that the prior has emptied is one that the data does not support."""
        return 0

    def _fit(self, misfit: Misfit) -> Fit:
        w, h = self.w, self.h
        fit = super()._fit(misfit._replace(loss=misfit.loss + w.added_loss))
        loss = self._settle_noise(fit.objective * self.scale)
        objective = loss * math.exp(min(2 * (w.divergence + h.divergence) / self._entries, 100))
        if not self._has_learned and objective > self.scale / 2:
            # It has no upper bound, but the stopping rule needs an objective below 1.
            self.scale = 2 * objective
        self._has_learned = True
        return fit._replace(objective=objective / self.scale)

    def _settle_noise(self, loss: float) -> float:
        loss = max(loss, 0) + _LEAST_ROUNDINGS * self.loss.noise * self.loss.trivial
        self.w.noise = self.h.noise = 2 * loss / self._entries
        return loss

    def _baseline_loss(self, plain: Iterate) -> float:
        """Of the rank-one fit, or for signed data of none."""
        if self.levels is None:
            return plain.loss.trivial
        W, H_t = (
            aligned_copy(levels[side.rows, None], plain.loss.matrix.dtype)
            for levels, side in zip(self.levels, plain.sides, strict=True)
        )
        misfit = plain.loss.measure(W, True, Partner(H_t, plain.h.loss.measure(H_t, True, None)[0]))[1]
        assert misfit is not None
        return misfit.loss


def _even_out(plain: Iterate, levels: tuple[Array, Array], seed: int) -> None:
    """Give each free component an equal share of the data, half as it was drawn and half as the rank-one fit.

    One that is faint in both factors, as singular vectors leave all but the first, would be shrunk to nothing
    before it had found its place. Communicates.
    """
    held, k = plain.h.held, plain.w.factor.values.shape[1]
    size = math.sqrt(levels[0].mean() * levels[1].mean() / k)
    for name, side, level in zip("WH", plain.sides, levels, strict=True):
        free, matrix = side.factor.values[:, held:], side.loss.matrix
        free *= over(size / 2 * len(level), side.view.moments.sums[held:])
        draws = uniform(matrix, k, seed, "even", name)[:, held:] + 0.5
        free += draws * (size / 2 * level[side.rows, None] / level.mean())
        side.measure()
