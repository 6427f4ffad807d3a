"""One core, float64: the sparse product beside scipy's, and one HALS sweep beside scikit-learn's."""

from typing import Any

import numpy as np
from scipy.sparse import random_array
from sklearn.decomposition._cdnmf_fast import _update_cdnmf_fast
from threadpoolctl import threadpool_limits

from benchmarks.common import Inputs, fastest, header, row
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.kernels.hals import hals_sweeps
from mpinmf.linalg.matrix import SparseMatrix


def run(inputs: Inputs, cap: float) -> None:
    uniform = random_array((20_000, 20_000), density=0.005, format="csr", rng=np.random.default_rng(0))
    header("matrix", "k", "scipy, ms", "product, ms", "ratio", "scikit-learn, ms", "sweep, ms", "ratio")
    with threadpool_limits(1):
        for name, A in [("uniform, 2M non-zeros", uniform), *inputs.each(["20 Newsgroups"])]:
            for k in (20, 32, 100):
                row(name, k, *_measure(A, k))


def _measure(A: Any, k: int) -> list[float]:
    rng, matrix = np.random.default_rng(k), SparseMatrix(A)
    other, factor, cross = (
        aligned_copy(rng.random((rows, k))) for rows in (A.shape[1], A.shape[0], A.shape[0])
    )
    gram, order = other.T @ other, np.arange(k)
    pairs = (
        fastest(lambda: A @ other, lambda: matrix.matmul(other, cross)),
        fastest(
            lambda: _update_cdnmf_fast(factor, gram, cross, order),
            lambda: hals_sweeps(factor, gram, cross, 1),
        ),
    )
    return [figure for theirs, ours in pairs for figure in (1e3 * theirs, 1e3 * ours, theirs / ours)]
