"""The Kullback-Leibler divergence: the weighted sum of a log(a / p) - a + p, for data a and its fit p."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import xlogy

from mpinmf.arrays import Array
from mpinmf.kernels.csr import Csr, as_csr
from mpinmf.kernels.kl import kl_update
from mpinmf.kernels.moments import gram
from mpinmf.kernels.row_tile import Steps, Terms
from mpinmf.kernels.weighted import sampled_product
from mpinmf.objectives.loss import Partner, Separable
from mpinmf.objectives.observed import Observed
from mpinmf.objectives.row_wise import Derivatives, RowMisfits, RowWiseLoss, Whole, entries_times


class KullbackLeibler(RowWiseLoss):
    """It visits only the non-zeros, so `observed` holds even dense data by those."""

    power = 1
    is_quadratic = False

    def __init__(self, observed: Observed, unit: float) -> None:
        super().__init__(observed, unit)
        self._counts = as_csr(observed.weighted)
        counts: Any = observed.weighted
        self._totals = self._constants = observed.row_sums(counts)
        if not observed.base:
            # The kernel takes the logarithm of the weighted values.
            self._constants = self._totals + observed.row_sums(
                _times_logarithm(observed.offsets) * observed.values
            )
        # A constant's divergence, and the total count, without which constant data would have no scale.
        total = self.matrix.sum_and_squares[0]
        whole = self._total(np.array(_times_logarithm(counts).data.sum(dtype=float) - self._constants.sum()))
        self.trivial = float(whole + 2 * total - xlogy(total, total / (observed.total_weight or 1)))

    def update_rows(
        self, values: Array, previous: Array, whole: Whole, terms: Terms, steps: Steps, measure: bool
    ) -> RowMisfits | None:
        exposure = self.exposure(whole.values, whole.moments.sums)
        terms = terms._replace(linear=terms.linear + exposure)
        sums = kl_update(self._counts, whole.values, values, previous, terms, steps, self.floor, measure)
        if not measure:
            return None
        if self.observed.base and not self._listed.stored:
            fitted = np.vdot(gram(values), whole.moments.gram)
        else:
            fitted = self._squares_update(values, values, whole, values, terms, Steps(), True).sum()
        losses = sums[:, 0] - self._constants + np.einsum("ij,ij->i", values, exposure, dtype=float)
        return RowMisfits(losses, self.squares.sum() - 2 * sums[:, 1].sum() + fitted)

    def derivatives(self, values: Array, whole: Whole) -> Derivatives:
        counts, other = self._counts, whole.values.astype(np.float64, copy=False)
        fitted = np.maximum(sampled_product(counts, values, whole.values), self.floor)
        ratios = counts[2] / fitted
        return Derivatives(
            np.broadcast_to(self.exposure(whole.values, whole.moments.sums), values.shape),
            entries_times(counts, ratios, other),
            entries_times(counts, ratios / fitted, np.square(other)),
        )

    @property
    def entries(self) -> Csr:
        return self._counts

    def linear_terms(self, whole: Whole) -> Array:
        return self.exposure(whole.values, whole.moments.sums)

    def separable(self, partner: Partner, alone: bool) -> Separable:
        other, counts = self.whole(partner).values, self._counts
        exposure, entries = self.exposure(other, partner.moments.sums), counts[2].astype(np.float64)
        if not alone:
            return Separable(exposure, np.zeros(1), entries_times(counts, entries, other > 0))
        # An entry that a component lacks counts as far below any that it could have.
        logarithms = np.log(np.maximum(other, np.finfo(other.dtype).tiny))
        return Separable(
            exposure, np.zeros(1), self._totals[:, None], -entries_times(counts, entries, logarithms)
        )

    def figures(self, values: Array, partner: Partner, may_vanish: bool) -> dict[str, float]:
        whole = self.whole(partner)
        divergence = self.misfits(values, whole).losses.sum()
        if may_vanish:
            # The kernel's floor is only for a column that no component has, which W could do nothing about.
            fitted = sampled_product(self._counts, values, whole.values)
            below = (fitted < self.floor) & (whole.values.any(axis=1) | (not whole.values.any()))[
                self._counts[1]
            ]
            with np.errstate(divide="ignore"):
                divergence += self._counts[2][below] @ (np.log(self.floor) - np.log(fitted[below]))
        return {"divergence": max(0.0, self._total(np.array(divergence))) * self.unit * self.observed.unit}


def _times_logarithm(entries: Any) -> Any:
    return csr_array((xlogy(entries.data, entries.data), entries.indices, entries.indptr), entries.shape)
