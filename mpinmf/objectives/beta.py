"""The beta divergence (Basu, Harris, Hjort and Jones, 1998), of data a from its fit p:

    (a^beta + (beta - 1) p^beta - beta a p^(beta - 1)) / (beta (beta - 1)).

Its limits are Kullback-Leibler's at 1 and Itakura-Saito's, a / p - log(a / p) - 1, at 0.
"""

import math
from typing import Any

import numpy as np
from scipy.sparse import issparse

from mpinmf.arrays import Array, over
from mpinmf.errors import InputError
from mpinmf.kernels.entrywise import ITAKURA_SAITO, KULLBACK_LEIBLER, POWER, Formula
from mpinmf.kernels.entrywise_update import cancellation
from mpinmf.objectives.entrywise import Entrywise
from mpinmf.objectives.loss import Partner
from mpinmf.objectives.observed import Observed
from mpinmf.objectives.penalties import Moments
from mpinmf.objectives.row_wise import Whole

# See `Formula`. Between 0 and 1 the loss of a zero is concave, and an entry that falls fast is trapped there.
_KEPT, _KEPT_IF_CONCAVE, _NEGLIGIBLE = 0.4, 0.7, 1e-3


class Beta(Entrywise):
    def __init__(self, observed: Observed, unit: float, beta: float) -> None:
        matrix, limits = observed.matrix, np.finfo(observed.matrix.dtype)
        mean = float(matrix.sum_and_squares[0]) / (observed.total_weight or 1) or 1.0
        middle = math.sqrt(mean * _least_entry(observed, beta)) if beta <= 0 else mean
        super().__init__(observed, unit, 2.0 ** -math.frexp(middle)[1])
        self.power = beta
        self.strength = _power_of_two(2 * math.log2(unit) - self._log_unit) / observed.unit
        kind = {0.0: ITAKURA_SAITO, 1.0: KULLBACK_LEIBLER}.get(beta, POWER)
        # The second derivative has p^(beta - 3), which must not overflow.
        floor = float(limits.max) ** (0.85 / (min(beta, 2) - 3))
        kept = _KEPT_IF_CONCAVE if 0 < beta < 1 else _KEPT * (beta < 2)
        self._formula = Formula(
            kind, beta, floor if beta <= 0 else max(floor, float(limits.eps) ** 2), kept, _NEGLIGIBLE
        )
        self.noise *= cancellation(kind, beta)
        if kind == POWER:
            self._constants = _power_sums(observed, beta, self.scale) / (beta * (beta - 1))
        sums = matrix.allreduce(np.asarray(observed.weighted.sum(axis=0, dtype=float)))
        levels = np.maximum(sums / (mean * matrix.shape[0]), float(limits.eps) ** 2)
        self._column_roots = np.where(sums > 0, levels ** (beta / 2 - 1), 0)[:, None]
        # A constant's divergence, and its size, without which constant data would have no scale.
        ones, means = (
            np.full((count, 1), x, matrix.dtype) for count, x in ((len(matrix.rows), 1), (len(sums), mean))
        )
        constant = self.misfits(ones, Whole(means, Moments(None, sums), False)).losses
        self.trivial = self._total(constant) + observed.total_weight * (mean * self.scale) ** beta

    @property
    def formula(self) -> Formula:
        return self._formula

    @property
    def _log_unit(self) -> float:
        """The binary logarithm of what takes this loss into the data's units."""
        return self.power * (math.log2(self.unit) - math.log2(self.scale))

    def begin_rows(self, values: Array, whole: Whole, held: int) -> None:
        """Each component gets an equal share of the row's sum."""
        totals = np.asarray(self.observed.weighted.sum(axis=1, dtype=float))[:, None]
        shares = over(totals / values.shape[1], self.exposure(whole.values, whole.moments.sums))
        values[:, held:] = shares[:, held:]

    def figures(self, values: Array, partner: Partner, may_vanish: bool) -> dict[str, float]:
        divergence = max(0.0, self._total(self.misfits(values, self.whole(partner)).losses))
        return {"divergence": divergence * _power_of_two(self._log_unit) * self.observed.unit}


def _power_of_two(exponent: float) -> float:
    """Or the largest there is."""
    return 2.0 ** min(exponent, 1023)


def _least_entry(observed: Observed, beta: float) -> float:
    """Raises InputError if an observed entry is zero. Communicates."""
    entries: Any = observed.values.data if issparse(observed.values) else observed.values
    positive = entries > 0
    own = np.array([[np.count_nonzero(positive), entries.min(where=positive, initial=np.inf)]])
    counts, leasts = observed.matrix.concatenate(own).T
    if (zeros := int(observed.entries - counts.sum())) > 0:
        raise InputError(
            f"the input has {zeros:,} zero{'s' * (zeros > 1)}, whose divergence is infinite under beta <= 0 "
            f"(here {beta:g}). Add a small number to the data, leave the zeros out, or use a beta above 0."
        )
    return float(leasts.min())


def _power_sums(observed: Observed, beta: float, scale: float) -> Array:
    """Each row's weighted sum of (scale a)^beta."""
    values: Any = observed.values
    is_sparse = issparse(values)
    powers = np.multiply(values.data if is_sparse else values, scale, dtype=float)
    # The weighted values bring the last power of a, and so cancel the zeros.
    powers[powers == 0] = 1
    powers **= beta - 1
    powers *= scale
    if not is_sparse:
        return np.einsum("ij,ij->i", powers, observed.weighted)
    return observed.row_sums(
        type(values)((powers, values.indices, values.indptr), values.shape) * observed.weighted
    )
