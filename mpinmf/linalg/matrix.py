"""The seam between the solvers and the data, and its plain case: a matrix in this process."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import Array, DenseOrSparse, Sparse, row_squares
from mpinmf.kernels.buffers import aligned_empty
from mpinmf.kernels.csr import as_csr, as_scipy
from mpinmf.kernels.dense_product import dense_product
from mpinmf.kernels.moments import gram, inner, sum_and_squares
from mpinmf.kernels.product import band_cuts, sparse_product
from mpinmf.kernels.transpose import transpose
from mpinmf.runtime.timing import phase

# Below this share of ||A||^2, an error found by expanding the square has fewer than 9 good digits.
CANCELLATION_LIMIT = 1e-6
_BLOCK_ENTRIES = 1 << 20


class Matrix(ABC):
    """An m x n matrix, whose left factor may be spread by rows over several ranks.

    A "factor" is the tall array of the rows that this rank owns: `rows` of W, or `T.rows` of H^T.
    On a spread matrix every method communicates, so all of its ranks call it together.
    """

    shape: tuple[int, int]
    dtype: np.dtype
    stored: int
    """The entries that a product visits, over all ranks: the non-zeros, or m n."""
    is_sparse: bool
    rows: Array
    """The numbers of the rows that this rank owns, ascending."""

    @property
    @abstractmethod
    def T(self) -> "Matrix":
        """The transpose; it communicates nothing."""

    @abstractmethod
    def matmul(self, factor: Array, out: Array) -> None:
        """Put this rank's rows of A @ F in `out`, given its rows of F."""

    @property
    @abstractmethod
    def sum_and_squares(self) -> Array:
        """The sum of all entries, and of their squares. Only the first use communicates."""

    @abstractmethod
    def row_squares(self) -> Array:
        """The squared norm of each of `rows`."""

    @abstractmethod
    def squared_error(self, W: Array, H_t: Array) -> float:
        """||A - W H||^2, to many digits however small it is."""

    def refined_error(self, expanded: float, W: Array, H_t: Array) -> float:
        """`squared_error`, given what expanding the square made of it, which is often good enough."""
        is_good = self.dtype == np.float64 and expanded >= CANCELLATION_LIMIT * self.sum_and_squares[1]
        return expanded if is_good else self.squared_error(W, H_t)

    def allreduce(self, array: Array, name: str = "") -> Array:
        """The sum of a small array over the ranks. `name` is the phase to record it under."""
        return array

    def concatenate(self, array: Array) -> Array:
        """The ranks' small arrays, one after another."""
        return array

    def whole(self, factor: Array) -> Array:
        """The rows of F that this rank's block of A meets, given its own. The next call may spoil them."""
        return factor

    def inner_products(self, left: Array, right: Array) -> Array:
        """left.T @ right for two factors, summed over the ranks in float64."""
        return self.allreduce((left.T @ right).astype(np.float64))

    def times(self, factor: Array) -> Array:
        """`matmul`, into a new array of the factor's precision."""
        out = aligned_empty((len(self.rows), factor.shape[1]), factor.dtype)
        self.matmul(np.ascontiguousarray(factor), out)
        return out


class DenseMatrix(Matrix):
    """A float array in either memory order."""

    is_sparse = False

    def __init__(self, array: Array) -> None:
        self._array = array
        self.shape, self.dtype, self.stored = (array.shape[0], array.shape[1]), array.dtype, array.size
        self.rows = np.arange(len(array))

    @property
    def T(self) -> Matrix:
        return DenseMatrix(self._array.T)

    def matmul(self, factor: Array, out: Array) -> None:
        with phase("product"):
            dense_product(self._array, factor, out)

    @cached_property
    def sum_and_squares(self) -> Array:
        return sum_and_squares(self._array)

    def row_squares(self) -> Array:
        return row_squares(self._array)

    def squared_error(self, W: Array, H_t: Array) -> float:
        if not self._array.flags.c_contiguous and self._array.flags.f_contiguous:
            return self.T.squared_error(H_t, W)
        H = H_t.T.astype(np.float64)
        step = max(16, _BLOCK_ENTRIES // max(1, self.shape[1]))
        total = 0.0
        for start in range(0, len(W), step):
            residual = W[start : start + step].astype(np.float64) @ H
            residual -= self._array[start : start + step]
            total += inner(residual, residual)
        return total


class SparseMatrix(Matrix):
    """A CSR array. The transpose is a second copy, so that both products run along rows."""

    is_sparse = True

    def __init__(self, array: Sparse) -> None:
        self._array = array
        self._csr = as_csr(array)
        self._cuts = band_cuts(self._csr, array.shape[1])
        self.shape, self.dtype, self.stored = array.shape, array.dtype, array.nnz
        self.rows = np.arange(array.shape[0])

    @cached_property
    def T(self) -> Matrix:
        with phase("transpose"):
            return SparseMatrix(as_scipy(transpose(self._csr, self.shape[1]), self.shape[0]))

    def matmul(self, factor: Array, out: Array) -> None:
        with phase("product"):
            sparse_product(self._csr, self._cuts, factor, out)

    @cached_property
    def sum_and_squares(self) -> Array:
        return sum_and_squares(self._csr[2])

    def row_squares(self) -> Array:
        return row_squares(self._array)

    def squared_error(self, W: Array, H_t: Array) -> float:
        W, H_t = (np.ascontiguousarray(factor, np.float64) for factor in (W, H_t))
        cross = np.empty_like(W)
        sparse_product(self._csr, self._cuts, H_t, cross)
        squares = self.sum_and_squares[1]
        error = float(squares - 2 * inner(W, cross) + np.vdot(gram(W), gram(H_t)))
        if error > CANCELLATION_LIMIT * squares:
            return error
        from mpinmf.kernels.residual import precise_squared_error

        return precise_squared_error(self._array, csr_array(W), csr_array(H_t))


def local_matrix(array: DenseOrSparse) -> Matrix:
    """Wrap a float32 or float64 array that has passed validation."""
    return DenseMatrix(array) if isinstance(array, np.ndarray) else SparseMatrix(array)
