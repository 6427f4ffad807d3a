"""The correntropy-induced metric (Du, Li and Shen, 2012): the sum of s^2 (1 - exp(-r^2 / (2 s^2))).

That is half the squared error for residuals r well below the bandwidth s, and levels off above it. The
bandwidth is the residuals' M-scale, which makes the fit an S-estimate (Rousseeuw and Yohai, 1984). It starts
wide and only ever narrows, which lowers the loss too, so a run has one objective that falls.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse

from mpinmf.arrays import Array
from mpinmf.kernels.entrywise import CORRENTROPY, Formula
from mpinmf.kernels.row_tile import Steps
from mpinmf.linalg.quantile import octave_above
from mpinmf.objectives.entrywise import Entrywise
from mpinmf.objectives.loss import Misfit, Partner
from mpinmf.objectives.observed import Observed
from mpinmf.objectives.penalties import Moments
from mpinmf.objectives.row_wise import Whole, _terms
from mpinmf.runtime.slots import State, slots

BREAKDOWN = 1 / 3
"""The share of the non-zeros that may be wild. Zeros do not count, or all else in sparse data would be."""
# While an iteration gains more than this share, a large residual may only be one that is not yet fitted.
_SETTLED = 0.02


@dataclass
class _Bandwidth:
    squared: float
    last_loss: float = math.inf


class Correntropy(Entrywise):
    """That of the columns shares its bandwidth with that `of_rows`."""

    def __init__(self, observed: Observed, unit: float, of_rows: "Correntropy | None" = None) -> None:
        values: Any = observed.values
        entries, matrix = values.data if issparse(values) else values, observed.matrix
        own = np.array([[np.count_nonzero(entries), max(entries.max(initial=0), -entries.min(initial=0))]])
        counts, largest = matrix.concatenate(own).T
        self._largest = float(largest.max()) or 1.0
        super().__init__(observed, unit)
        self._budget = BREAKDOWN * max(1, counts.sum()) * observed.mean_weight
        self.limit: float = (
            of_rows.limit if of_rows else 2 * octave_above(matrix, entries, self._largest, 1 - BREAKDOWN)
        )
        """The first bandwidth, which most entries are well within."""
        widest = self.limit**2
        self._bandwidth: _Bandwidth = of_rows._bandwidth if of_rows else _Bandwidth(widest)
        self._narrowest = float(np.finfo(matrix.dtype).eps) ** 1.5 * widest
        self.trivial = min(self.squared_norm / 2, widest * self._budget / BREAKDOWN)

    @property
    def formula(self) -> Formula:
        return Formula(CORRENTROPY, 0.5 / self._bandwidth.squared, -math.inf)

    def state(self) -> State:
        return slots(self._bandwidth, bandwidth="squared", last_loss="last_loss")

    def recall(self, figures: dict[str, float]) -> None:
        if "bandwidth" in figures:
            self._bandwidth.squared = (figures["bandwidth"] / self.unit) ** 2

    def measure(
        self, values: Array, with_sums: bool, partner: Partner | None
    ) -> tuple[Moments, Misfit | None]:
        """A misfit also narrows the bandwidth, by one step of the M-scale's fixed-point iteration."""
        moments, misfit = super().measure(values, with_sums, partner)
        if misfit is not None:
            bandwidth = self._bandwidth
            if misfit.loss > (1 - _SETTLED) * bandwidth.last_loss:
                bandwidth.squared = min(bandwidth.squared, max(misfit.loss / self._budget, self._narrowest))
            bandwidth.last_loss = misfit.loss
        return moments, misfit

    def begin_rows(self, values: Array, whole: Whole, held: int) -> None:
        """The loss has many minima. Follow that of least squares, halving the bandwidth to the fit's."""
        values[:, held:], fitted = 0, self._bandwidth.squared
        for halvings in range(math.ceil(math.log2(self._largest**2 / fitted) / 2), 0, -1):
            self._bandwidth.squared = fitted * 4.0**halvings
            self.update_rows(values, values, whole, _terms(None, values), Steps(sweeps=2, held=held), False)
        self._bandwidth.squared = fitted

    def figures(self, values: Array, partner: Partner, may_vanish: bool) -> dict[str, float]:
        return {"bandwidth": math.sqrt(self._bandwidth.squared) * self.unit}
