"""Half the squared error, with entries weighted or left out."""

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.row_tile import Steps, Terms
from mpinmf.kernels.weighted import sampled_product
from mpinmf.linalg.matrix import local_matrix
from mpinmf.objectives.loss import Partner, Separable
from mpinmf.objectives.observed import Observed
from mpinmf.objectives.row_wise import Derivatives, RowMisfits, RowWiseLoss, Whole, entries_times


class WeightedSquares(RowWiseLoss):
    def __init__(self, observed: Observed, unit: float) -> None:
        super().__init__(observed, unit)
        self.trivial = self.squared_norm / 2
        self._weighted = local_matrix(observed.weighted)
        self._crossed: tuple[Whole, Array] | None = None

    def update_rows(
        self, values: Array, previous: Array, whole: Whole, terms: Terms, steps: Steps, measure: bool
    ) -> RowMisfits | None:
        drawn = cross = self._cross(whole)
        if terms.linear.min(initial=0) < 0:
            # The kernel takes what raises an entry apart from what lowers it.
            drawn = cross - np.minimum(terms.linear, 0).astype(cross.dtype)
            terms = terms._replace(linear=np.maximum(terms.linear, 0))
        errors = self._squares_update(values, previous, whole, drawn, terms, steps, measure)
        if not measure:
            return None
        errors += self.squares - 2 * np.einsum("ij,ij->i", values, cross, dtype=float)
        return RowMisfits(errors / 2, errors.sum())

    def derivatives(self, values: Array, whole: Whole) -> Derivatives:
        fitted = sampled_product(self._offsets, values, whole.values) * self._offsets[2]
        rise = entries_times(self._offsets, fitted, whole.values)
        if self.observed.base:
            rise += values @ whole.moments.gram
        return Derivatives(rise, self._cross(whole).astype(np.float64, copy=False), self._curvature(whole))

    def linear_terms(self, whole: Whole) -> Array:
        return -self._cross(whole)

    def separable(self, partner: Partner, alone: bool) -> Separable:
        whole = self.whole(partner)
        return Separable(-self._cross(whole), self._curvature(whole))

    def _curvature(self, whole: Whole) -> Array:
        return self.exposure(np.square(whole.values), whole.moments.gram.diagonal())

    def _cross(self, whole: Whole) -> Array:
        if self._crossed is None or self._crossed[0] is not whole:
            self._crossed = whole, self._weighted.times(whole.values)
        return self._crossed[1]
