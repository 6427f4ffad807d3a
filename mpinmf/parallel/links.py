"""A sparse square matrix that multiplies factors whose rows are already spread in some way."""

import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import Array, Sparse
from mpinmf.linalg.matrix import local_matrix
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.rows import even_bounds, fetch_rows, rows_to_ranges
from mpinmf.runtime.timing import phase


class Links:
    """`local` is this rank's `rows` of it. A product fetches only the rows that they link to.

    Construction and `times` communicate.
    """

    def __init__(self, comm: Communicator, local: Sparse, rows: Array) -> None:
        self._is_alone = comm.size == 1
        if not self._is_alone:
            needed, bounds = np.unique(local.indices).astype(np.int64), even_bounds(local.shape[1], comm.size)
            directory = rows_to_ranges(comm, np.full(len(rows), comm.rank), rows, bounds)
            owners = np.asarray(fetch_rows(comm, directory, bounds, needed))
            needed = needed[np.argsort(owners, kind="stable")]
            self._exchange = comm.neighborhood(np.bincount(owners, minlength=comm.size))
            self._lent = rows.searchsorted(self._exchange.alltoallv(needed))
            local = csr_array(local[:, needed]).sorted_indices()
        self._matrix = local_matrix(local)

    def times(self, factor: Array) -> Array:
        if not self._is_alone:
            with phase("exchange"):
                factor = self._exchange.alltoallv(factor.take(self._lent, axis=0), reverse=True)
        return self._matrix.times(factor)
