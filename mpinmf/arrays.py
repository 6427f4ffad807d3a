"""The array types that pass between the layers, and what is done alike to dense and sparse ones."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Array: TypeAlias = NDArray[Any]
Sparse: TypeAlias = csr_array
DenseOrSparse: TypeAlias = Array | Sparse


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
