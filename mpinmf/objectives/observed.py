"""The data and its weights, as whole rows and whole columns on each rank."""

import math
from typing import Any, NamedTuple

import numpy as np

from mpinmf.arrays import Array, DenseOrSparse, Sparse
from mpinmf.kernels.csr import as_csr, as_scipy
from mpinmf.kernels.weighted import sampled_product
from mpinmf.linalg.matrix import Matrix, local_matrix


class Observed(NamedTuple):
    """This rank's rows of A, or of A^T. Entry (i, j) has the weight base + offsets[i, j]."""

    matrix: Matrix
    """The whole of `weighted`, which communicates."""
    values: DenseOrSparse
    """Zero where left out."""
    weighted: DenseOrSparse
    """Each value times its weight."""
    offsets: Sparse
    base: int
    total_weight: float
    """Over all ranks."""
    entries: float
    """How many are observed, over all ranks."""
    unit: float
    """What the weights have been divided by."""

    @property
    def mean_weight(self) -> float:
        return self.total_weight / max(1, self.entries)

    @property
    def has_gaps(self) -> bool:
        return 0 < self.entries < math.prod(self.matrix.shape)

    @property
    def counts(self) -> Array:
        """How many entries of each row are observed."""
        listed = np.diff(self.offsets.indptr)
        return self.offsets.shape[1] - listed if self.base else listed

    def row_sums(self, entries: Any) -> Array:
        """For a sparse matrix of this shape, in float64."""
        return np.asarray(entries @ np.ones(entries.shape[1]))

    def squared_error(self, W: Array, H_t: Array) -> float:
        """The weighted squared error of these rows, given all of H^T, to many digits however small it is."""
        _, indices, _ = pattern = as_csr(self.offsets)
        fitted = as_scipy((pattern[0], indices, sampled_product(pattern, W, H_t)), len(H_t))
        if not self.base:
            return float((self.values - fitted).power(2).multiply(self.offsets).sum())
        # Where the left-out entries hold their own fitted values, they add nothing.
        return local_matrix(self.values + fitted if fitted.nnz else self.values).squared_error(W, H_t)
