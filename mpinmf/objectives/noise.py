"""The noise of the hierarchical model: one variance or, in a table, one for each column.

A table's columns have units of their own, and few stand in for one that is missing. Under one variance a row
would trust a noisy column as it does the others, and extrapolate wildly from it. So, as in factor analysis, a
column may have more noise than the rest. Factor analysis would also give up the large columns to fit the
small ones exactly, which two bounds prevent: no column has less than the common variance, and none has more
than that times 1 + the average row's gaps. So a table that is nearly complete keeps to its plain loss.
"""

import math

import numpy as np

from mpinmf.arrays import Array, over
from mpinmf.runtime.slots import State, slots

_MOST_COLUMNS_OF_A_TABLE = 100
# The upper bound widens slowly, or a column would pass for noise before a component had taken it up.
_STEPS_TO_DOUBLE = 10


def is_table(shape: tuple[int, int]) -> bool:
    return shape[1] <= min(shape[0], _MOST_COLUMNS_OF_A_TABLE)


class Noise:
    """For so many observed `entries`, whose first `loss` is given. A table has `counts` in its columns.

    Twice the loss to expect of an entry of weight 1 is the `variance` over its column's `precision`.
    """

    def __init__(self, loss: float, entries: float, rows: int, counts: Array | None) -> None:
        self.variance, self._entries, self._counts = 2 * loss / entries, entries, counts
        self.precisions = None if counts is None else np.ones(len(counts))
        self._most, self._bound = 1.0 if counts is None else 1 + len(counts) - entries / rows, 1.0

    def state(self) -> State:
        return slots(self, noise_variance="variance", noise_precisions="precisions", noise_bound="_bound")

    def settle(self, of_columns: Array, rest: float, divergence: float) -> float:
        """Lower the free energy, given the losses to expect, and the posteriors' `divergence`.

        The free energy is half the entries times the logarithm of what is returned, which without
        a divergence and with one variance is the loss.
        """
        entries, precisions = self._entries, np.ones(1) if self.precisions is None else self.precisions
        # The likeliest variance is the first, but only the second keeps the columns on equal terms.
        likeliest, pooled = (2 * ((of_columns * each).sum() + rest) / entries for each in (precisions, 1))
        self.variance = float(min(max(self.variance, likeliest), pooled))
        if self._counts is not None:
            self._bound = min(self._most, self._bound * 2 ** (1 / _STEPS_TO_DOUBLE))
            own = over(2 * of_columns / self.variance, self._counts)
            self.precisions = precisions = 1 / own.clip(1, self._bound)
            divergence -= float(self._counts @ np.log(precisions)) / 2
        energy = ((of_columns * precisions).sum() + rest) / self.variance + divergence
        return entries * self.variance / 2 * math.exp(min(2 * energy / entries - 1, 100))
