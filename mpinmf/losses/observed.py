"""The data and its weights, as whole rows and whole columns on each rank."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import Array, DenseOrSparse, Sparse
from mpinmf.data.job import Job
from mpinmf.data.missing import Weights
from mpinmf.kernels.csr import as_csr, as_scipy
from mpinmf.kernels.weighted import sampled_product
from mpinmf.linalg.matrix import Matrix, local_matrix
from mpinmf.parallel.stripes import Stripes

# A row's doubt, in observations, fades from the first figure to the second as it reaches so many
# observations per component. The second only keeps a component finite where no observation bounds it.
_MOST_DOUBT, _LEAST_DOUBT, _ENOUGH_PER_COMPONENT = 0.25, 1e-3, 3


@dataclass(frozen=True)
class Observed:
    """This rank's rows of A, or of A^T. Entry (i, j) has the weight base + offsets[i, j]."""

    matrix: Matrix
    """The whole of `weighted`, which communicates."""
    values: DenseOrSparse
    """Zero where left out."""
    weighted: DenseOrSparse
    """Each value times its weight."""
    base: int
    offsets: Sparse
    total_weight: float
    """Over all ranks."""
    entries: float
    """How many are observed, over all ranks."""
    unit: float
    """What the weights have been divided by."""
    doubt: Array
    """For each row, the weight with which each of its fitted values is drawn towards the rank-one fit.

    A row with few observations would otherwise fit them with any factor, however large, that the other
    factor's small entries call for. Along a row, the doubt adds up to less than one observation's weight.
    """

    @property
    def mean_weight(self) -> float:
        return self.total_weight / max(1, self.entries)

    @property
    def has_gaps(self) -> bool:
        return 0 < self.entries < math.prod(self.matrix.shape)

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


def observe(job: Job) -> tuple[Observed, Observed]:
    """The rows and the columns. Communicates. The job's matrix and weights are given away."""
    comm, problem = job.comm, job.problem
    A, weights, problem.weights = problem.take_local(), problem.weights, None
    weights = weights or Weights(1, csr_array(A.shape))
    base, offsets, unit = weights.base, weights.offsets, 1.0
    if not base:
        unit = max(comm.allgather(float(offsets.data.max(initial=0)))) or 1.0
        offsets = csr_array((offsets.data / unit, offsets.indices, offsets.indptr), offsets.shape)
    offsets = offsets.astype(problem.dtype)
    offsets.eliminate_zeros()
    if not base or job.options.loss == "kl":
        A = csr_array(A)

    own = np.array([offsets.nnz, offsets.data.sum(dtype=float)])
    listed, total = comm.allreduce(own) * (1 - 2 * base, 1) + base * math.prod(problem.shape)
    stripes = Stripes(comm, [A, offsets], problem.bounds)
    values, lists = stripes.cut(A), stripes.cut(offsets)
    del A, weights, offsets
    weighted = values if base else (lists[0] * values[0], lists[1] * values[1])
    matrix = stripes.matrix(weighted)

    def side(i: int, whole: Matrix) -> Observed:
        doubt = _doubt(base, lists[i], job.options.k) * total / max(listed, 1)
        return Observed(whole, values[i], weighted[i], base, lists[i], total, listed, unit, doubt)

    return side(0, matrix), side(1, matrix.T)


def _doubt(base: int, offsets: Sparse, k: int) -> Array:
    n, listed = offsets.shape[1], np.diff(offsets.indptr)
    seen = n - listed if base else listed
    return (
        np.maximum(_LEAST_DOUBT, _MOST_DOUBT * (1 - seen / (_ENOUGH_PER_COMPONENT * k))) * (1 - seen / n) / n
    )
