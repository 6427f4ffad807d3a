"""Which entries take part in a fit, and with what weight."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from mpinmf.arrays import Sparse
from mpinmf.data.gaps import Gaps
from mpinmf.data.validation import contiguous, prepare_option
from mpinmf.errors import InputError
from mpinmf.io.canonical import canonical_csr

_BLOCK_ENTRIES = 1 << 20


@dataclass(frozen=True)
class Weights:
    """Entry (i, j) has the weight base + offsets[i, j].

    With a base of 0 the offsets list the observed entries. With a base of 1 they are -1, and list the others.
    """

    base: int
    offsets: Sparse

    @property
    def gaps(self) -> Gaps:
        """The entries of weight 0."""
        return Gaps((self.offsets != 0).astype(np.float64), lists_gaps=bool(self.base))

    def listing_observed(self) -> "Weights":
        if not self.base:
            return self
        m, n = self.offsets.shape
        step = 1 + _BLOCK_ENTRIES // n
        blocks = [csr_array(1 + self.offsets[top : top + step].toarray()) for top in range(0, m or 1, step)]
        return Weights(0, vstack(blocks, format="csr"))


def leave_out(matrix: Any, missing: str | None, weights: Any) -> tuple[Any, Weights]:
    """The matrix with zeros for whatever its left-out entries held, and the weights. Raises InputError.

    `missing` and `weights` are the options, with the weights read and aligned. A sparse matrix stays sparse.
    """
    sparse = issparse(matrix)
    if missing == "unstored" and not sparse:
        raise InputError(
            "--missing unstored needs a sparse matrix. In a dense one, use NaN and --missing nan."
        )
    masked = missing is not None and np.ma.isMaskedArray(matrix)
    A: Any = canonical_csr(matrix) if sparse else contiguous(matrix.data if masked else matrix)
    given: Any = None if weights is None else checked_weights(weights)
    gaps: Any = csr_array(A.shape, dtype=bool)
    if missing and sparse:
        gaps = _marking(A, np.isnan(A.data))
    elif missing:
        gaps = csr_array(np.isnan(A) | (np.ma.getmask(matrix) if masked else False))
    if missing == "unstored":
        stored = _marking(A, np.ones(A.nnz, bool))
        given = stored if given is None else stored.multiply(given)
    if isinstance(given, np.ndarray) and ((given == 0) | (given == 1)).all():
        gaps, given = gaps + csr_array(given == 0), None

    if given is None:
        found, listed = Weights(1, -gaps.astype(np.float32)), gaps
    else:
        given = csr_array(given, dtype=np.float64)
        found = Weights(0, given - given.multiply(gaps))
        listed = found.offsets != 0
    if not sparse:
        return np.where(listed.toarray() != bool(found.base), A, 0), found
    # Sums and products would spread a left-out NaN, so the entries are picked by their numbers.
    numbers = csr_array((np.arange(1, A.nnz + 1), A.indices, A.indptr), A.shape)
    is_listed = np.zeros(A.nnz, bool)
    is_listed[numbers.multiply(listed).data - 1] = True
    values = np.where(is_listed != bool(found.base), A.data, 0)
    return csr_array((values, A.indices, A.indptr), A.shape), found


def _marking(A: Sparse, flags: Any) -> Sparse:
    """The stored entries that are flagged."""
    marks = csr_array((flags, A.indices.copy(), A.indptr.copy()), A.shape)
    marks.eliminate_zeros()
    return marks


def checked_weights(weights: Any) -> Any:
    is_mask = isinstance(weights, np.ndarray) and weights.dtype == bool
    return weights if is_mask else prepare_option(weights, "--weights", "float64")
