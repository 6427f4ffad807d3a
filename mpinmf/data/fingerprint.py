"""A few sums by which to recognise a matrix, however it is stored and its rows are spread."""

import math

import numpy as np

from mpinmf.arrays import Array, DenseOrSparse, row_squares

# Checkpoints hold sums that follow from these, so they must never change.
_FREQUENCIES = np.sqrt([[2, 3, 5, 7], [11, 13, 17, 19]])
_BLOCK_ENTRIES = 1 << 20
ROUNDING = 1e-11
"""Sums round differently at another rank count, or on another processor."""


def fingerprint(local: DenseOrSparse, first: int = 0) -> Array:
    """u^T A v for four pairs of waves, and ||A||^2, over rows that begin at number `first`.

    Those of a matrix's blocks of rows add up to its own. NaN and infinity count as -1.
    """
    sums, right = np.zeros(5), _waves(0, local.shape[1], 1)
    step = max(1, _BLOCK_ENTRIES * local.shape[0] // max(local.size, local.shape[0], 1))
    for top in range(0, local.shape[0], step):
        block = local[top : top + step].astype(np.float64)
        values = block if isinstance(block, np.ndarray) else block.data
        values[~np.isfinite(values)] = -1
        sums[:4] += (_waves(first + top, block.shape[0], 0) * (block @ right)).sum(axis=0)
        sums[4] += row_squares(block).sum()
    return sums


def fingerprint_of_ones(m: int, n: int) -> Array:
    return np.append(_waves(0, m, 0).sum(axis=0) * _waves(0, n, 1).sum(axis=0), m * n)


def agree(first: Array, second: Array, rounding: float = ROUNDING) -> bool:
    """Whether two fingerprints differ by no more than that share of the matrix's norm."""
    norm = math.sqrt(second[-1]) if 0 < second[-1] < math.inf else float(abs(second[:-1]).max())
    return bool(abs(first[:-1] - second[:-1]).max() <= rounding * norm)


def _waves(first: int, count: int, axis: int) -> Array:
    return np.cos(np.outer(np.arange(first + 1, first + 1 + count), _FREQUENCIES[axis]))
