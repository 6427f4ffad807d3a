"""A loss as the rows of one factor see it: how to update them, and how well they then fit."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import xlogy

from mpinmf.arrays import Array, row_squares
from mpinmf.kernels.csr import as_csr
from mpinmf.kernels.kl import kl_update
from mpinmf.kernels.moments import gram
from mpinmf.kernels.row_tile import Steps, Terms
from mpinmf.kernels.weighted import weighted_update
from mpinmf.linalg.matrix import local_matrix
from mpinmf.losses.levels import Levels
from mpinmf.losses.observed import Observed
from mpinmf.losses.prior import Prior
from mpinmf.runtime.timing import phase
from mpinmf.solvers.penalties import Moments

# The prior cancels no more than this share of what holds an entry of a factor down.
_MOST_RELIEF = 0.9


class Summary(NamedTuple):
    """Sums over all rows of a factor."""

    moments: Moments
    centre: Array
    """The multiple of the rows' levels that is nearest to each component. The rest is its deviation."""
    spread: Array
    """Each component's squared deviations."""
    doubted: Array
    """The same, weighted by their rows' doubt."""


class Partner(NamedTuple):
    """All rows of the factor that stands still."""

    factor: Array
    summary: Summary
    seen_squares: Array | None = None
    """The `Loss.exposure` of its squared deviations, if the prior will need that."""


class Misfit(NamedTuple):
    """The loss of each of this rank's rows, and their weighted squared error in all."""

    losses: Array
    squared_error: float


class Loss(ABC):
    """Construction, `summarise`, `sizes` and `pulls` communicate; nothing else does."""

    power: int
    """The power of the data's unit that the loss has."""
    trivial: float
    """The size of a trivial model's loss."""

    def __init__(self, observed: Observed, levels: Levels) -> None:
        self.observed, self.levels, self._offsets = observed, levels, as_csr(observed.offsets)
        self._doubt, self._listed = observed.doubt, local_matrix(observed.offsets)
        values: Any = observed.values
        self.squares = row_squares(values) if observed.base else observed.row_sums(values * observed.weighted)
        self.squared_norm = float(observed.matrix.allreduce(np.array([self.squares.sum()]))[0])
        mean = observed.matrix.sum_and_squares[0] / max(1, observed.total_weight)
        self._floor = float(np.finfo(values.dtype).eps) ** 2 * mean**self.power
        # Near a fitted value p, the divergence is half the squared error over p.
        typical = self.squared_norm / observed.matrix.sum_and_squares[0] if mean else 1.0
        self.prior = Prior(observed.matrix.shape, observed.entries, typical ** (2 - self.power))

    def summarise(self, factor: Array) -> Summary:
        k, levels, total = factor.shape[1], self.levels.own, self.observed.matrix.allreduce
        with phase("gram"):
            local = np.vstack((gram(factor), np.einsum("ij->j", factor, dtype=float)))
        whole = total(local, "allreduce")
        moments = Moments(whole[:k], whole[k])
        if not self.observed.has_gaps:
            return Summary(moments, *np.zeros((3, k)))
        overlaps = total(np.append(levels @ factor, levels @ levels), "allreduce")
        centre = overlaps[:k] / (overlaps[k] or 1)
        squares = _squared_deviations(factor, levels, centre)
        sums = np.array([squares.sum(axis=0, dtype=float), self._doubt @ squares])
        return Summary(moments, centre, *total(sums, "allreduce"))

    def doubt(self, own: Summary, other: Summary) -> float:
        """What the doubt of rows and columns adds to the objective."""
        return float(own.doubted @ _sums(other, 2) + other.doubted @ _sums(own, 2)) / (2 * self.prior.span)

    @abstractmethod
    def update(
        self, factor: Array, previous: Array, partner: Partner, terms: Terms, steps: Steps, measure: bool
    ) -> Misfit:
        """Update this rank's rows in place; `terms` are penalties and priors. The result needs `measure`."""

    def exposure(self, entries: Array, sums: Array) -> Array:
        """Each column of `entries`, which has those `sums`, weighted and summed for each row, or any row."""
        whole = self.observed.base * sums[None]
        if not self._listed.stored:
            return whole
        # Where left-out entries cancel nearly all of a component, what remains is rounding.
        return np.maximum(whole + self._listed.times(entries), 16 * np.finfo(entries.dtype).eps * whole)

    def for_prior(self, partner: Partner) -> Partner:
        """The partner, ready for `sizes` and `with_priors`."""
        squares = _squared_deviations(partner.factor, self.levels.other, partner.summary.centre)
        return partner._replace(seen_squares=self.exposure(squares, squares.sum(axis=0, dtype=float)))

    def sizes(self, factor: Array, summary: Summary, partner: Partner) -> Array:
        """The two sizes of each component that the `Prior` compares."""
        matrix, squares = self.observed.matrix, _squared_deviations(factor, self.levels.own, summary.centre)
        own = (squares * partner.seen_squares).sum(axis=0, dtype=float)
        seen = matrix.allreduce(own, "allreduce") * math.prod(matrix.shape) / self.observed.total_weight
        return np.array([summary.spread * partner.summary.spread, seen])

    def pulls(self, noise: float, factor: Array, summary: Summary, partner: Partner) -> Array:
        """The two rows of `Prior.pulls`, and a third for what rows gain by moving the centre.

        That is a weight on the rank-one part of each component, whose gradient raises the rows.
        """
        pulls, levels = self.prior.pulls(noise, self.sizes(factor, summary, partner)), self.levels.own
        slopes = self._stiffness(partner, pulls) * (factor - np.outer(levels, summary.centre))
        sums = self.observed.matrix.allreduce(np.append(levels @ slopes, levels @ levels), "allreduce")
        scale = sums[-1] * summary.centre * _sums(partner.summary, 2)
        return np.vstack((pulls, np.divide(sums[:-1], scale, out=np.zeros_like(scale), where=scale > 0)))

    def _stiffness(self, partner: Partner, pulls: Array | None) -> Array:
        """The weight of each entry's halved squared deviation. It may be negative."""
        other = partner.summary
        stiffness = np.outer(self._doubt, _sums(other, 2) / self.prior.span)
        if pulls is not None:
            stiffness += pulls[0] * self.observed.mean_weight * other.spread - pulls[1] * partner.seen_squares
        return stiffness

    def with_priors(
        self, terms: Terms, factor: Array, centre: Array, partner: Partner, pulls: Array | None
    ) -> Terms:
        """The terms, those of the doubt, and those of any `pulls`, for rows that are now `factor`."""
        other, targets = partner.summary, np.outer(self.levels.own, centre)
        stiffness = self._stiffness(partner, pulls)
        # Results of earlier releases have no third row.
        slopes = -targets * (0 if pulls is None else pulls[2:].sum(axis=0) * _sums(other, 2))
        if self.power == 1:
            # A concave term lies below its tangent, which takes its place.
            slopes += np.minimum(stiffness, 0) * (factor - targets)
            slopes = np.maximum(slopes, -_MOST_RELIEF * self.exposure(partner.factor, _sums(other, 1)))
            stiffness = np.maximum(stiffness, 0)
        elif stiffness.min(initial=0) < 0:
            seen = self.exposure(np.square(partner.factor), _sums(other, 2))
            stiffness = np.maximum(stiffness, -_MOST_RELIEF * seen)
        diagonal = terms.diagonal + stiffness + other.doubted / self.prior.span
        return terms._replace(linear=terms.linear + slopes - stiffness * targets, diagonal=diagonal)

    def _squares_update(
        self,
        factor: Array,
        previous: Array,
        partner: Partner,
        cross: Array,
        terms: Terms,
        steps: Steps,
        measure: bool,
    ) -> Array:
        whole = partner.summary.moments.gram if self.observed.base else np.empty((0, 0))
        return weighted_update(
            self._offsets, partner.factor, whole, cross, factor, previous, terms, steps, self._floor, measure
        )


class SquaredError(Loss):
    """Half the weighted sum of squared errors."""

    power = 2

    def __init__(self, observed: Observed, levels: Levels) -> None:
        super().__init__(observed, levels)
        self.trivial = self.squared_norm / 2
        self._weighted = local_matrix(observed.weighted)

    def update(
        self, factor: Array, previous: Array, partner: Partner, terms: Terms, steps: Steps, measure: bool
    ) -> Misfit:
        cross = self._weighted.times(partner.factor)
        with phase("update"):
            drawn = cross
            if terms.linear.min(initial=0) < 0:
                # The kernel takes what raises an entry apart from what lowers it.
                drawn = cross - np.minimum(terms.linear, 0).astype(cross.dtype)
                terms = terms._replace(linear=np.maximum(terms.linear, 0))
            errors = self._squares_update(factor, previous, partner, drawn, terms, steps, measure)
            if measure:
                errors += self.squares - 2 * np.einsum("ij,ij->i", factor, cross, dtype=float)
        return Misfit(errors / 2, errors.sum())


class Divergence(Loss):
    """The weighted sum of a log(a / p) - a + p, for data a and fitted values p."""

    power = 1

    def __init__(self, observed: Observed, levels: Levels) -> None:
        super().__init__(observed, levels)
        self._counts = as_csr(observed.weighted)
        counts: Any = observed.weighted
        self._constants = observed.row_sums(counts)
        if not observed.base:
            # The kernel takes the logarithm of the weighted values.
            self._constants += observed.row_sums(_times_logarithm(observed.offsets) * observed.values)
        # A constant's divergence, and the total count, without which constant data would have no scale.
        total = observed.matrix.sum_and_squares[0]
        own = _times_logarithm(counts).data.sum(dtype=float) - self._constants.sum()
        whole = observed.matrix.allreduce(np.array([own]))[0]
        self.trivial = float(whole + 2 * total - xlogy(total, total / (observed.total_weight or 1)))

    def update(
        self, factor: Array, previous: Array, partner: Partner, terms: Terms, steps: Steps, measure: bool
    ) -> Misfit:
        exposure = self.exposure(partner.factor, _sums(partner.summary, 1))
        with phase("update"):
            terms = terms._replace(linear=terms.linear + exposure)
            sums = kl_update(
                self._counts, partner.factor, factor, previous, terms, steps, self._floor, measure
            )
            if not measure:
                return Misfit(np.empty(0), 0.0)
            if self.observed.base and not self._listed.stored:
                fitted = np.vdot(gram(factor), partner.summary.moments.gram)
            else:
                fitted = self._squares_update(factor, factor, partner, factor, terms, Steps(), True).sum()
            losses = sums[:, 0] - self._constants + np.einsum("ij,ij->i", factor, exposure, dtype=float)
        return Misfit(losses, self.squares.sum() - 2 * sums[:, 1].sum() + fitted)


def _sums(summary: Summary, power: int) -> Array:
    return summary.moments.sums if power == 1 else summary.moments.gram.diagonal()


def _squared_deviations(factor: Array, levels: Array, centre: Array) -> Array:
    deviations = factor - np.outer(levels, centre).astype(factor.dtype, copy=False)
    return np.square(deviations, out=deviations)


def _times_logarithm(entries: Any) -> Any:
    return csr_array((xlogy(entries.data, entries.data), entries.indices, entries.indptr), entries.shape)


LOSSES: dict[str, type[Loss]] = {"frobenius": SquaredError, "kl": Divergence}
