"""A quantile of numbers that are spread over the ranks."""

import numpy as np

from mpinmf.arrays import Array
from mpinmf.linalg.matrix import Matrix

_OCTAVES, _BLOCK = 128, 1 << 16


def octave_above(matrix: Matrix, numbers: Array, largest: float, share: float) -> float:
    """The least of `largest` and its halvings that at least that share of the non-zero magnitudes are within.

    `numbers` are this rank's, of any shape, and `largest` is over all ranks. Communicates.
    """
    counts, flat = np.zeros(_OCTAVES), numbers.ravel(order="K")
    for start in range(0, len(flat), _BLOCK):
        block = flat[start : start + _BLOCK]
        halvings = -np.frexp(block[block != 0] / largest)[1]
        counts += np.bincount(halvings.clip(0, _OCTAVES - 1), minlength=_OCTAVES)
    within = matrix.allreduce(counts)[::-1].cumsum()[::-1]
    return largest * 0.5 ** int(np.flatnonzero(within >= share * within[0])[-1] if within[0] else 0)
