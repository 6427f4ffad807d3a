"""The array types that pass between the layers, and what is done alike to dense and sparse ones."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from mpinmf.runtime.memory import require_memory

Array: TypeAlias = NDArray[Any]
Sparse: TypeAlias = csr_array
DenseOrSparse: TypeAlias = Array | Sparse
Pair: TypeAlias = tuple[DenseOrSparse, DenseOrSparse]
"""W and H^T."""


def as_dense(matrix: DenseOrSparse) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def transposed(matrix: DenseOrSparse) -> DenseOrSparse:
    """The transpose, stored by rows."""
    return np.ascontiguousarray(matrix.T) if isinstance(matrix, np.ndarray) else matrix.T.tocsr()


def scale_columns(matrix: DenseOrSparse, scales: Array) -> DenseOrSparse:
    """A new array of the same precision, with no stored zeros."""
    if isinstance(matrix, np.ndarray):
        return matrix * scales.astype(matrix.dtype)
    scaled = matrix.copy()
    scaled.data *= scales[matrix.indices]
    scaled.eliminate_zeros()
    return scaled


def row_squares(matrix: DenseOrSparse) -> Array:
    """The squared norm of each row, in float64."""
    if isinstance(matrix, np.ndarray):
        return column_squares(matrix.T)
    filled = np.flatnonzero(np.diff(matrix.indptr))
    squares = np.zeros(matrix.shape[0])
    squares[filled] = np.add.reduceat(np.square(matrix.data), matrix.indptr[filled], dtype=np.float64)
    return squares


def column_squares(matrix: DenseOrSparse) -> Array:
    """The squared norm of each column, in float64."""
    if isinstance(matrix, np.ndarray):
        return np.einsum("ij,ij->j", matrix, matrix, dtype=np.float64)
    return np.bincount(matrix.indices, np.square(matrix.data, dtype=np.float64), matrix.shape[1]).astype(
        float
    )


def largest_in_rows(matrix: DenseOrSparse) -> Array:
    """(rows,): the first column with the row's largest value, or -1 if none is positive."""
    if isinstance(matrix, np.ndarray):
        return np.where(matrix.max(axis=1) > 0, matrix.argmax(axis=1), -1)
    # scipy's argmax loops over the rows in Python.
    lengths = np.diff(matrix.indptr)
    filled = np.flatnonzero(lengths)
    starts = matrix.indptr[filled]
    peaks = np.maximum.reduceat(matrix.data, starts)
    candidates = np.where(matrix.data == np.repeat(peaks, lengths[filled]), matrix.indices, matrix.shape[1])
    largest = np.full(matrix.shape[0], -1)
    largest[filled] = np.where(peaks > 0, np.minimum.reduceat(candidates, starts), -1)
    return largest


def densified(matrix: DenseOrSparse, name: str, advice: str) -> Array:
    """The matrix as an ndarray; InputError, with the `advice`, if that does not fit in memory."""
    if not isinstance(matrix, np.ndarray):
        require_memory(math.prod(matrix.shape) * matrix.dtype.itemsize, f"a dense copy of {name}", advice)
    return as_dense(matrix)


def over(numerator: Array | float, denominator: Array) -> Array:
    """The quotient, or 0 where the denominator is not positive."""
    return np.where(denominator > 0, numerator / np.where(denominator > 0, denominator, 1), 0)
