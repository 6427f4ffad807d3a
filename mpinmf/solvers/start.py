"""Starting factors that do not depend on how the rows are spread, and that scale with the data."""

import numpy as np

from mpinmf.arrays import Array, column_squares
from mpinmf.linalg.columns import stream_key, uniform
from mpinmf.linalg.matrix import Matrix
from mpinmf.linalg.svd import leading_singular

OVERSAMPLING = 10
_SVD_ROUNDS = 3
# NNDSVD's zeros become this share of a random start, which multiplicative updates need to move them.
_BACKGROUND = 0.01


def random_start(matrix: Matrix, k: int, key: int) -> tuple[Array, Array]:
    """Uniform W and H^T, whose product has the data's mean. Communicates."""
    term = abs(matrix.sum_and_squares[0]) / max(1, matrix.shape[0] * matrix.shape[1] * k)
    W, H_t = uniform(matrix, k, key, "W"), uniform(matrix.T, k, key, "H")
    for factor in (W, H_t):
        factor[:] *= float(2 * np.sqrt(term))
    return W, H_t


def nndsvd_start(matrix: Matrix, k: int, key: int) -> tuple[Array, Array]:
    """The larger non-negative part of each singular pair (Boutsidis and Gallopoulos, 2008). Communicates."""
    count = min(k + OVERSAMPLING, *matrix.shape)
    U, values, V = leading_singular(matrix, count, stream_key(key, "svd"), _SVD_ROUNDS)
    U, values, V = U[:, :k], values[:k], V[:, :k]

    def part_norms(vectors: Array) -> Array:
        squares = [column_squares(part(vectors, 0)) for part in (np.maximum, np.minimum)]
        return np.sqrt(matrix.allreduce(np.array(squares)))

    left, right = part_norms(U), part_norms(V)
    side = (left[1] * right[1] > 1.0001 * left[0] * right[0]).astype(int)
    left, right = np.choose(side, left), np.choose(side, right)
    found = left * right > 0
    size = np.where(side == 0, 1, -1) * np.sqrt(values * left * right)

    W, H_t = random_start(matrix, k, key)
    for factor, vectors, norms in ((W, U, left), (H_t, V, right)):
        part = vectors * np.divide(size, norms, out=np.zeros_like(size), where=found)
        # Components beyond the data's rank stay wholly random.
        factor[:, : len(found)] *= np.where(found, _BACKGROUND, 1).astype(matrix.dtype)
        factor[:, : len(found)] += np.maximum(part, 0, out=part)
    return W, H_t


def lift_zeros(matrix: Matrix, factor: Array, share: float, *labels: object) -> None:
    """Raise the zeros to at most that share of the mean entry. Communicates.

    A multiplicative step could not move them, and no step could fit an entry whose row and column are zero.
    """
    total = matrix.allreduce(np.array([abs(factor).sum(dtype=float)]))[0]
    mean = total / (matrix.shape[0] * factor.shape[1]) if total else 1.0
    np.multiply(uniform(matrix, factor.shape[1], *labels), float(share * mean), out=factor, where=factor == 0)


STARTS = {"random": random_start, "nndsvd": nndsvd_start}
