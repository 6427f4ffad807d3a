"""Entries that are hidden from a fit, and its error on them."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array

from mpinmf.arrays import Array, DenseOrSparse, Sparse
from mpinmf.errors import InputError
from mpinmf.result import Result

_ZEROS_PER_NONZERO = 2


class Holdout(NamedTuple):
    """Hidden entries. Each stands for `weights` entries of the whole matrix."""

    rows: Array
    columns: Array
    values: Array
    weights: Array

    def relative_error(self, result: Result) -> float:
        scale = np.abs(self.values).max()
        misses = (result.predict(self.rows, self.columns) - self.values) / scale
        return float(np.sqrt(self.weights @ misses**2 / (self.weights @ (self.values / scale) ** 2)))


def hide(
    matrix: Any, share: float, zeros_are_observed: bool, seed: int, is_symmetric: bool = False
) -> tuple[DenseOrSparse, Holdout]:
    """A copy of a float matrix in which about that share of the entries is NaN, and what they were.

    A sparse matrix stays sparse: its zeros are sampled more thinly, and count for more.
    """
    if is_symmetric:
        # An entry's mirror image would give it away.
        training, hidden = hide(matrix, share / 2, zeros_are_observed, seed)
        if isinstance(training, np.ndarray):
            return training + 0 * training.T, hidden
        both = np.append(hidden.rows, hidden.columns), np.append(hidden.columns, hidden.rows)
        entries = training.tocoo()
        values, rows, columns = map(
            np.concatenate,
            zip(
                (entries.data, *entries.coords),
                (np.full(len(both[0]), np.nan, matrix.dtype), *both),
                strict=True,
            ),
        )
        return coo_array((values, (rows, columns)), matrix.shape).tocsr(), hidden
    rng = np.random.default_rng(seed)
    dense = isinstance(matrix, np.ndarray)
    training = matrix.copy(order="C") if dense else matrix.tocoo(copy=True)
    values = training.reshape(-1) if dense else training.data
    chosen = np.flatnonzero((rng.random(len(values), np.float32) < share) & ~np.isnan(values))
    rows, columns = (
        np.divmod(chosen, matrix.shape[1]) if dense else (axis[chosen] for axis in training.coords)
    )
    hidden = Holdout(rows, columns, values[chosen].astype(np.float64), np.full(len(chosen), 1 / share))
    if not hidden.values.any():
        raise InputError("the matrix has too few non-zeros to hold some out.")
    values[chosen] = np.nan
    if dense:
        return training, hidden
    if zeros_are_observed:
        zeros = _some_zeros(matrix, share, _ZEROS_PER_NONZERO * len(chosen), rng)
        hidden = Holdout(*map(np.concatenate, zip(hidden, zeros, strict=True)))
        gaps = (np.full(len(zeros.rows), np.nan, matrix.dtype), zeros.rows, zeros.columns)
        values, rows, columns = map(np.concatenate, zip((values, *training.coords), gaps, strict=True))
        training = coo_array((values, (rows, columns)), matrix.shape)
    return training.tocsr(), hidden


def _some_zeros(matrix: Sparse, share: float, most: int, rng: np.random.Generator) -> Holdout:
    m, n = matrix.shape
    draws = max(1, min(round(share * m * n), most * m * n // max(1, m * n - matrix.nnz)))
    places = np.unique(rng.integers(m * n, size=draws))
    stored = np.repeat(np.arange(m) * n, np.diff(matrix.indptr)) + matrix.indices
    places = places[stored[np.minimum(np.searchsorted(stored, places), len(stored) - 1)] != places]
    weight = (m * n - matrix.nnz) / max(1, len(places))
    return Holdout(places // n, places % n, np.zeros(len(places)), np.full(len(places), weight))
