"""The pass over a factor that projecting its columns onto simplices repeats."""

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.jit import kernel


@kernel
def _sum_above(points: Array, guide: Array, levels: Array, sums: Array, counts: Array) -> None:
    for i in range(len(points)):
        for j in range(len(levels)):
            chosen = guide[i, j] > levels[j]
            sums[j] += points[i, j] if chosen else 0.0
            counts[j] += 1.0 if chosen else 0.0


def sum_above(points: Array, guide: Array, levels: Array) -> Array:
    """2 x k: each column's sum of `points` where `guide` is above its level, and the number of those."""
    totals = np.zeros((2, len(levels)))
    _sum_above(points, guide, levels, totals[0], totals[1])
    return totals
