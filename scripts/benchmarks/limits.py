"""One core, float64: each kernel's share of the limit that binds it, as measured in the same run.

The arithmetic limit is a large square product through BLAS. The bandwidth limit is a sum over an array as
large as what the kernel reads again and again: the matrix if it is dense, the factor if it is sparse.
"""

import numpy as np
from scipy.sparse import random_array
from threadpoolctl import threadpool_limits

from benchmarks.common import Inputs, fastest, header, row
from mpinmf.arrays import Array
from mpinmf.kernels.buffers import aligned_copy
from mpinmf.kernels.dense_product import dense_product
from mpinmf.kernels.hals import hals_sweeps
from mpinmf.kernels.moments import gram
from mpinmf.linalg.matrix import SparseMatrix

_ROWS = 20_000


def run(inputs: Inputs, cap: float) -> None:
    header("k", "sparse product", "dense product", "transposed", "4 HALS sweeps", "Gram matrix")
    rng = np.random.default_rng(0)
    square, dense = rng.random((600, 600)), rng.random((_ROWS, 1000))
    sparse = SparseMatrix(random_array((_ROWS, _ROWS), density=0.005, format="csr", rng=rng))
    with threadpool_limits(1):
        for k in (5, 10, 20, 50, 100):
            row(k, *_shares(sparse, dense, k, square))


def _shares(sparse: SparseMatrix, dense: Array, k: int, square: Array) -> list[str]:
    rng = np.random.default_rng(k)
    tall, out, short, short_out = (aligned_copy(rng.random((rows, k))) for rows in (_ROWS, _ROWS, 1000, 1000))
    matrix, entries = gram(tall), sparse.stored
    read_dense, read_tall = fastest(lambda: np.vdot(dense, dense), rounds=3) + fastest(
        lambda: np.vdot(tall, tall)
    )
    jobs = (
        (lambda: sparse.matmul(tall, out), entries * k, read_tall * entries / _ROWS),
        (lambda: dense_product(dense, short, out), dense.size * k, read_dense),
        (lambda: dense_product(dense.T, tall, short_out), dense.size * k, read_dense),
        (lambda: hals_sweeps(out, matrix, tall, 4), 4 * tall.size * k, 2 * read_tall),
        (lambda: gram(tall), tall.size * (k + 1) / 2, read_tall),
    )
    cells = []
    for work, multiply_adds, reading in jobs:
        reference, seconds = fastest(lambda: square @ square, work, rounds=5)
        computing = reference * multiply_adds / len(square) ** 3
        limit = "arithmetic" if computing > reading else "bandwidth"
        cells.append(f"{max(computing, reading) / seconds:.0%} of {limit}")
    return cells
