"""Losses under which each row has a problem of its own, so that a rank needs whole rows and all the partner.

Coordinate descent and multiplicative steps have kernels for them. Every other rule solves least-squares
problems with one Gram matrix, and takes proximal Newton steps (Lee, Sun and Saunders, 2014): a row's Hessian
is modelled by its exact diagonal and by correlations that all rows share, and each row searches its line.
"""

import math
from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np

from mpinmf.arrays import Array, over, row_squares
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.kernels.csr import Csr, as_csr, as_scipy
from mpinmf.kernels.row_tile import LEAST_SHARE, Steps, Terms
from mpinmf.kernels.weighted import weighted_update
from mpinmf.linalg.matrix import local_matrix
from mpinmf.objectives.factor import DenseFactor
from mpinmf.objectives.loss import Constrained, Loss, Misfit, Partner, Solver, Update
from mpinmf.objectives.observed import Observed
from mpinmf.objectives.penalties import Moments, Shift
from mpinmf.runtime.timing import phase

_NOISE = {"float32": 5e-8, "float64": 1e-14}
# A row is at its minimum once a sweep moves it by less than this many roundings.
_SETTLED_ROUNDINGS = {"float32": 4, "float64": 1e4}
_MOST_SWEEPS = 5000
_LEAST_SCALE = 1e-4
_NEWTON_STEPS, _MOST_BACKTRACKS = 2, 12


class Whole(NamedTuple):
    """All rows of the partner."""

    values: Array
    moments: Moments
    signed: bool


class RowMisfits(NamedTuple):
    """The loss of each of this rank's rows, and their weighted squared error in all."""

    losses: Array
    squared_error: float


class Derivatives(NamedTuple):
    """For each entry of a factor, in float64: the gradient, as `rise` less `fall`, and the curvature."""

    rise: Array
    fall: Array
    curvature: Array


class RowWiseLoss(Loss):
    """For dense factors. `unit` is what the data has been divided by. Construction communicates."""

    shares_gram = False

    def __init__(self, observed: Observed, unit: float) -> None:
        self.observed, self.matrix, self.unit = observed, observed.matrix, unit
        self.noise, self.strength = _NOISE[self.matrix.dtype.name], unit ** (2 - self.power) / observed.unit
        self._offsets, self._listed = as_csr(observed.offsets), local_matrix(observed.offsets)
        values: Any = observed.values
        self.squares = row_squares(values) if observed.base else observed.row_sums(values * observed.weighted)
        self.squared_norm = self._total(self.squares)
        mean = abs(self.matrix.sum_and_squares[0]) / max(1, observed.total_weight)
        self.floor = float(np.finfo(values.dtype).eps) ** 2 * mean**self.power
        self._gathered: tuple[Partner, Whole] | None = None
        self._measured: RowMisfits | None = None

    @abstractmethod
    def update_rows(
        self, values: Array, previous: Array, whole: Whole, terms: Terms, steps: Steps, measure: bool
    ) -> RowMisfits | None:
        """Run the kernel in place. It communicates nothing."""

    @abstractmethod
    def derivatives(self, values: Array, whole: Whole) -> Derivatives:
        """It communicates nothing."""

    @property
    def entries(self) -> Csr:
        """What a row's curvature is summed over: the weights' offsets, or under KL the counts."""
        return self._offsets

    def linear_terms(self, whole: Whole) -> Array:
        """For the prior: the part of each row's loss that is linear in the row, or one for all rows."""
        raise NotImplementedError

    def gathered(self, own: Array) -> Array:
        """All rows of something that is spread as the partner is. The next `whole` may spoil them."""
        self._gathered = None
        return self.matrix.whole(own)

    def whole(self, partner: Partner) -> Whole:
        if self._gathered is None or self._gathered[0] is not partner:
            self._gathered = (
                partner,
                Whole(self.matrix.whole(partner.values), partner.moments, partner.signed),
            )
        return self._gathered[1]

    def descend(self, factor: DenseFactor, partner: Partner, update: Update) -> None:
        X, whole, previous = factor.values, self.whole(partner), factor.unextrapolated
        terms, steps = _terms(update.shift, X), update.rule.row_steps(self.is_quadratic, partner.signed)
        with phase("update"):
            if steps is None:
                for _ in range(_NEWTON_STEPS):
                    self._newton_step(X, whole, terms, update.rule, update.held)
                factor.carry_on(update.momentum, LEAST_SHARE)
                return
            steps = steps._replace(held=update.held, momentum=-1.0 if previous is None else update.momentum)
            previous = X if previous is None else previous
            self._measured = self.update_rows(X, previous, whole, terms, steps, update.measure)

    def minimise(self, factor: DenseFactor, partner: Partner, update: Update) -> bool:
        X, whole, held = factor.values, self.whole(partner), update.held
        terms, precision = _terms(update.shift, X), float(np.finfo(X.dtype).eps)
        sizes = np.sqrt(partner.moments.gram.diagonal())
        # Equal shares of the fit, at any scale: the first multiplicative step finds the right one.
        X[:, held:] = 0 if partner.signed else over(1, sizes)[held:]
        settled = _SETTLED_ROUNDINGS[X.dtype.name] * precision
        with phase("update"):
            steps = Steps(0 if partner.signed else 3, _MOST_SWEEPS, settled, held)
            self.update_rows(X, X, whole, terms, steps, False)
            before = X.copy()
            self.update_rows(X, X, whole, terms, Steps(sweeps=1, held=held), False)
        return not self._total(abs(X - before) @ sizes > math.sqrt(precision) * (abs(X) @ sizes))

    def measure(
        self, values: Array, with_sums: bool, partner: Partner | None
    ) -> tuple[Moments, Misfit | None]:
        moments, rows, self._measured = self._moments(values, True, None)[0], self._measured, None
        if partner is None:
            return moments, None
        rows = rows or self.misfits(values, self.whole(partner))
        totals = self.matrix.allreduce(np.array([rows.losses.sum(), rows.squared_error]), "allreduce")
        return moments, Misfit(*totals.tolist())

    def row_losses(self, values: Array, partner: Partner) -> Array:
        losses = self.misfits(values, self.whole(partner)).losses
        return np.where(losses > 10 * self.noise * self.trivial, losses, 0)

    def squared_error(self, values: Array, other: Array, expanded: float) -> float:
        return self._total(np.array(self.observed.squared_error(values, self.gathered(other))))

    def exposure(self, entries: Array, sums: Array) -> Array:
        """Each column of non-negative `entries`, with those `sums`, weighted and summed for each row."""
        whole = self.observed.base * sums[None]
        if not self._listed.stored:
            return whole
        # Where left-out entries cancel nearly all of a component, what remains is rounding.
        return np.maximum(whole + self._listed.times(entries), 16 * np.finfo(entries.dtype).eps * whole)

    def weighted_sums(self, values: Array) -> Array:
        """For each row, its entries' weights times their columns' rows of `values`, summed."""
        sums = self._listed.times(values)
        if self.observed.base:
            sums += values.sum(axis=0)
        return sums

    def _total(self, own: Array) -> float:
        return float(self.matrix.allreduce(np.array([own.sum(dtype=float)]))[0])

    def misfits(self, values: Array, whole: Whole) -> RowMisfits:
        misfits = self.update_rows(values, values, whole, _terms(None, values), Steps(), True)
        assert misfits is not None
        return misfits

    def _squares_update(
        self,
        values: Array,
        previous: Array,
        whole: Whole,
        cross: Array,
        terms: Terms,
        steps: Steps,
        measure: bool,
    ) -> Array:
        gram = whole.moments.gram if self.observed.base else np.empty((0, 0))
        steps = steps._replace(signed=whole.signed)
        return weighted_update(
            self._offsets, whole.values, gram, cross, values, previous, terms, steps, self.floor, measure
        )

    def _newton_step(self, X: Array, whole: Whole, terms: Terms, rule: Solver, held: int) -> None:
        if held == X.shape[1]:
            return
        linear, diagonal, coupling = terms
        rise, fall, curvature = self.derivatives(X, whole)
        gradient = rise - fall + linear + diagonal * X + np.outer(X @ coupling, coupling)
        scales, gram = (
            np.sqrt(curvature + diagonal + coupling**2),
            whole.moments.gram + np.outer(*[coupling] * 2),
        )
        norms = np.sqrt(gram.diagonal())
        correlations = over(gram, np.outer(norms, norms))[held:, held:]
        np.fill_diagonal(correlations, 1)
        free, scales = X[:, held:], np.broadcast_to(scales, X.shape)[:, held:]
        if isinstance(rule, Constrained):
            # A component without curvature, such as shade, can still take a share from the others.
            sizes = np.maximum(scales, np.sqrt(abs(gradient[:, held:]))).max(axis=1, keepdims=True)
            scales = np.maximum(scales, _LEAST_SCALE * np.where(sizes > 0, sizes, 1))
            rule = rule.in_units(scales)
        scaled = aligned_copy(free * scales)
        rule.update(scaled, correlations, scaled @ correlations - over(gradient[:, held:], scales))
        direction = np.zeros(X.shape)
        direction[:, held:] = over(scaled, scales) - free

        def objectives(values: Array) -> Array:
            penalties = (values * (linear + diagonal * values / 2)).sum(axis=1) + (values @ coupling) ** 2 / 2
            return self.misfits(values, whole).losses + penalties

        slopes, before = np.einsum("ij,ij->i", gradient, direction), objectives(X)
        slack = self.noise * self.trivial / self.matrix.shape[0]
        lengths, searching = np.ones(len(X)), slopes < 0
        for _ in range(_MOST_BACKTRACKS):
            if not searching.any():
                break
            trial = aligned_copy(X + (lengths * searching)[:, None] * direction, X.dtype)
            rises = objectives(trial) - before
            done = searching & (rises <= 0.1 * lengths * slopes + slack)
            X[done], searching = trial[done], searching & ~done
            # The minimum of the parabola through what is known.
            lengths *= np.clip(over(-lengths * slopes / 2, rises - lengths * slopes), 0.1, 0.6)


def entries_times(pattern: Csr, entries: Array, factor: Array) -> Array:
    """The product, in float64, of the matrix that has these float64 entries in the pattern's places."""
    matrix = as_scipy((pattern[0], pattern[1], entries), len(factor))
    return local_matrix(matrix).times(factor.astype(np.float64, copy=False))


def _terms(shift: Shift | None, values: Array) -> Terms:
    if shift is None:
        return Terms(none := np.zeros((1, values.shape[1])), none, none[0])
    shift = shift.without_gram(values)
    return Terms(np.atleast_2d(shift.linear), np.atleast_2d(shift.diagonal), shift.coupling)
