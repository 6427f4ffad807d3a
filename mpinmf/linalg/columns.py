"""The columns of a dense factor whose rows are spread as a `Matrix`'s are."""

import hashlib

import numpy as np

from mpinmf.arrays import Array, column_squares
from mpinmf.kernels.buffers import aligned_copy, aligned_empty
from mpinmf.kernels.elementwise import fill_uniform
from mpinmf.linalg.matrix import Matrix


def vanishing(dtype: np.dtype) -> float:
    """The squared norm below which a component counts as zero, since dividing by it could overflow."""
    return float(np.finfo(dtype).tiny / np.finfo(dtype).eps)


def stream_key(*labels: object) -> int:
    """A key for `fill_uniform`, from a seed and the names of what is drawn."""
    return int.from_bytes(hashlib.sha256(" ".join(map(str, labels)).encode()).digest()[:7], "little")


def uniform(matrix: Matrix, count: int, *labels: object) -> Array:
    """A factor with `count` columns, drawn from (0, 1) alike at any rank count."""
    block = aligned_empty((len(matrix.rows), count), matrix.dtype)
    fill_uniform(block, matrix.rows, stream_key(*labels))
    return block


def norms_of(matrix: Matrix, factor: Array) -> Array:
    """The norm of each column, or 0 where it is too small to divide by. Communicates."""
    squares = matrix.allreduce(column_squares(factor))
    return np.sqrt(squares * (squares > vanishing(matrix.dtype)))


def scaled(factor: Array, scales: Array) -> Array:
    """A new factor: each column times its scale."""
    return aligned_copy(factor * scales, factor.dtype)
