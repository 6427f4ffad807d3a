"""The one form in which kernels take a sparse matrix, so that each is compiled once per precision."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from mpinmf.arrays import Array, Sparse

Csr: TypeAlias = tuple[Array, Array, Array]
"""Row offsets (int64), column indices (int32) and values."""


def as_csr(matrix: Any, dtype: DTypeLike | None = None) -> Csr:
    """The arrays of a scipy sparse matrix, shared with it where they already have the right type.

    So the matrix must not change afterwards, and many scipy methods sort an unsorted one in place.
    """
    matrix = matrix.tocsr()
    return (
        np.require(matrix.indptr, np.int64, ["C", "W"]),
        np.require(matrix.indices, np.int32, ["C", "W"]),
        np.require(matrix.data, dtype or matrix.dtype, ["C", "W"]),
    )


def as_scipy(matrix: Csr, columns: int) -> Sparse:
    """The reverse of `as_csr`."""
    indptr, indices, data = matrix
    # Given 64-bit offsets, scipy would copy the indices to match.
    offsets = indptr.astype(np.int32) if len(data) < 2**31 else indptr
    return csr_array((data, indices, offsets), shape=(len(indptr) - 1, columns))


def stack(matrices: list[Csr]) -> Csr:
    """One matrix under another."""
    if len(matrices) == 1:
        return matrices[0]
    counts = np.concatenate([[0], *(np.diff(matrix[0]) for matrix in matrices)])
    indices, data = (np.concatenate([matrix[part] for matrix in matrices]) for part in (1, 2))
    return np.cumsum(counts), indices, data


def take_rows(matrix: Csr, rows: Array) -> Csr:
    indptr, indices, data = matrix
    counts = indptr[rows + 1] - indptr[rows]
    offsets = np.concatenate(([0], np.cumsum(counts)))
    entries = np.repeat(indptr[rows] - offsets[:-1], counts) + np.arange(offsets[-1])
    return offsets, indices[entries], data[entries]
