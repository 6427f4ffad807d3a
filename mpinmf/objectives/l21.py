"""The L2,1 norm of A - W H: the sum of the rows' residual norms (Kong, Ding and Huang, 2011).

A norm r lies below r^2 / (2 r0) + r0 / 2, and touches it at r0. So each update is one of the squared error,
with every row of A weighted by the inverse of its present residual norm, and any solver can make it.
"""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from mpinmf.arrays import Array, over
from mpinmf.kernels.row_tile import Steps, Terms
from mpinmf.linalg.quantile import octave_above
from mpinmf.objectives.factor import DenseFactor
from mpinmf.objectives.loss import Misfit, Partner, Separable, Update
from mpinmf.objectives.observed import Observed
from mpinmf.objectives.penalties import Moments, Shift
from mpinmf.objectives.row_wise import Derivatives, RowMisfits, RowWiseLoss, Whole
from mpinmf.objectives.weighted import WeightedSquares

_MOST_REWEIGHTINGS = 200


class _Squares(WeightedSquares):
    """If the partner's rows come multiplied by `roots`, so are the data's columns."""

    roots: Any = None

    def _cross(self, whole: Whole) -> Array:
        if self.roots is None:
            # Both sides ask for this product, with equal partners that are not one object.
            if self._crossed is None or not np.array_equal(self._crossed[0].values, whole.values):
                self._crossed = whole._replace(values=whole.values.copy()), self._weighted.times(whole.values)
        elif self._crossed is None or self._crossed[0] is not whole:
            self._crossed = whole, self._weighted.times(whole.values * self.roots)
        return self._crossed[1]


class _Reweighted(RowWiseLoss):
    """What the two sides share. Each remembers its factor, as it was last measured."""

    power = 1
    is_quadratic = False

    def __init__(self, observed: Observed, unit: float) -> None:
        super().__init__(observed, unit)
        self.bound, self.strength = _Squares(observed, unit), unit / math.sqrt(observed.unit)
        self.noise *= 10

    @property
    @abstractmethod
    def of_rows(self) -> "RowNorms":
        """W's loss. As an attribute of itself, it would keep the data after the fit."""

    def update_rows(
        self, values: Array, previous: Array, whole: Whole, terms: Terms, steps: Steps, measure: bool
    ) -> RowMisfits | None:
        raise NotImplementedError("the bound makes every update")

    def measure(
        self, values: Array, with_sums: bool, partner: Partner | None
    ) -> tuple[Moments, Misfit | None]:
        moments = self._moments(values, True, None)[0]
        self.own = Partner(values, moments)
        if partner is None:
            return moments, None
        rows = self.of_rows
        pair = (values, partner) if rows is self else (partner.values, self.own)
        norms, least = rows.norms(*pair), rows.least
        losses = np.where(norms < least, (over(norms**2, least) + least) / 2, norms)
        return moments, Misfit(*self.matrix.allreduce(np.array([losses.sum(), norms @ norms])).tolist())


class RowNorms(_Reweighted):
    """For W, whose rows the weights only set against the penalties."""

    def __init__(self, observed: Observed, unit: float) -> None:
        super().__init__(observed, unit)
        self.trivial = self._total(np.sqrt(self.squares))
        self.least = float(np.finfo(self.dtype).eps) ** (1 / 3) * np.sqrt(self.squares)
        """Below this, rounding would swamp a row's residual norm, so it is rounded off to a parabola."""

    @property
    def of_rows(self) -> "RowNorms":
        return self

    def norms(self, values: Array, partner: Partner) -> Array:
        """Of this rank's rows' residuals."""
        return self._norms(values, self.whole(partner))

    def shrinkage(self) -> Array:
        """A column of what brings each of this rank's rows down to about the median norm. Communicates."""
        sizes = np.sqrt(self.squares)
        largest = float(self.matrix.concatenate(np.array([sizes.max(initial=0)])).max()) or 1.0
        usual = octave_above(self.matrix, sizes, largest, 0.5)
        return (usual / np.maximum(sizes, usual)).astype(self.dtype)[:, None]

    def spreads(self, values: Array, partner: Partner) -> Array:
        """The inverses of the rows' weights, as a column."""
        return np.maximum(self.norms(values, partner), self.least)[:, None]

    def whole(self, partner: Partner) -> Whole:
        return self.bound.whole(partner)

    def gathered(self, own: Array) -> Array:
        return self.bound.gathered(own)

    def descend(self, factor: DenseFactor, partner: Partner, update: Update) -> None:
        self.bound.descend(factor, partner, self._weighed(update, factor.values, partner))

    def minimise(self, factor: DenseFactor, partner: Partner, update: Update) -> bool:
        X, precision = factor.values, float(np.finfo(self.dtype).eps)
        settled = self.bound.minimise(factor, partner, update._replace(shift=None))
        for _ in range(_MOST_REWEIGHTINGS if update.shift else 0):
            before = X.copy()
            self.bound.minimise(factor, partner, self._weighed(update, before, partner))
            if settled := not self._total(abs(X - before).max(axis=1) > precision**0.6 * X.max(axis=1)):
                break
        return settled

    def separable(self, partner: Partner, alone: bool) -> Separable:
        costs, spreads = self.bound.separable(partner, alone), self.spreads(self.own.values, partner)
        return Separable(over(costs.linear, spreads), over(costs.quadratic, spreads))

    def derivatives(self, values: Array, whole: Whole) -> Derivatives:
        spreads = np.maximum(self._norms(values, whole), self.least)[:, None]
        return Derivatives(*(over(part, spreads) for part in self.bound.derivatives(values, whole)))

    def row_losses(self, values: Array, partner: Partner) -> Array:
        norms = self.norms(values, partner)
        return np.where(norms > self.least, norms, 0)

    def figures(self, values: Array, partner: Partner, may_vanish: bool) -> dict[str, float]:
        return {
            "l21_norm": self._total(self.norms(values, partner)) * self.unit * math.sqrt(self.observed.unit)
        }

    def _norms(self, values: Array, whole: Whole) -> Array:
        return np.sqrt(np.maximum(2 * self.bound.misfits(values, whole).losses, 0))

    def _weighed(self, update: Update, X: Array, partner: Partner) -> Update:
        if update.shift is None:
            return update
        (linear, diagonal), spreads = update.shift.separable(X), self.spreads(X, partner)
        return update._replace(shift=Shift(linear * spreads, diagonal * spreads, np.zeros(X.shape[1])))


class ColumnsOfRowNorms(_Reweighted):
    """For H, whose partner's rows are scaled by the roots of their weights."""

    def __init__(self, observed: Observed, unit: float, of_rows: RowNorms) -> None:
        super().__init__(observed, unit)
        self._of_rows, self.trivial = of_rows, of_rows.trivial
        self.bound.trivial = self.trivial

    @property
    def of_rows(self) -> RowNorms:
        return self._of_rows

    def descend(self, factor: DenseFactor, partner: Partner, update: Update) -> None:
        self.bound.descend(factor, self._scaled(partner), update._replace(measure=False))

    def minimise(self, factor: DenseFactor, partner: Partner, update: Update) -> bool:
        """Only the bound, which is all that a start needs."""
        return self.bound.minimise(factor, self._scaled(partner), update)

    def separable(self, partner: Partner, alone: bool) -> Separable:
        return self.bound.separable(self._scaled(partner), alone)

    def whole(self, partner: Partner) -> Whole:
        return self.bound.whole(self._scaled(partner))

    def derivatives(self, values: Array, whole: Whole) -> Derivatives:
        return self.bound.derivatives(values, whole)

    def row_losses(self, values: Array, partner: Partner) -> Array:
        self.bound.roots = 1.0
        return self.bound.row_losses(values, partner)

    def _scaled(self, partner: Partner) -> Partner:
        rows = self.of_rows
        roots = np.sqrt(over(1, rows.spreads(rows.own.values, self.own))).astype(self.dtype)
        self.bound.roots, values = self.bound.gathered(roots).copy(), partner.values * roots
        return Partner(values, self._moments(values, True, None)[0], partner.signed)
