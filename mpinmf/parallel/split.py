"""A sparse matrix split along its frontal tree, for products with sparse factors.

Rows and columns are numbered leaf by leaf. A rank owns a stretch of each, with those rows of W and of H^T,
and holds the whole rows of A and of A^T that go with them. The rows of the other factor that these meet on
other ranks are its ghosts, and lie in separators. Gram entries go only to ranks that have both components.
"""

import numpy as np

from mpinmf.arrays import Array, Sparse
from mpinmf.kernels.csr import Csr, as_scipy
from mpinmf.kernels.sparse_gram import add_up, entries_for, listed_entries
from mpinmf.kernels.sparse_tiles import HEIGHT, Tiles, row_squares, take_tile_rows, tiled_matrix
from mpinmf.parallel.comm import Communicator
from mpinmf.runtime.timing import phase


class SplitMatrix:
    """This rank's rows, in float64. Construction and every method but `as_rows` communicate.

    It takes over `block`, whose columns rank r owns from bounds[r] on. `rows` are the original numbers.
    """

    def __init__(self, comm: Communicator, block: Csr, rows: Array, bounds: Array) -> None:
        self.comm, self.rows = comm, rows
        indptr, indices, data = block
        first, last = bounds[comm.rank : comm.rank + 2].tolist()
        ghosts: Array = np.empty(0, np.int32)
        owned = -(-(last - first) // HEIGHT) * HEIGHT
        if comm.size > 1:
            indices -= first
            outside = np.flatnonzero(indices.view(np.uint32) >= last - first)
            numbers: Array = indices[outside] + first
            ghosts = np.unique(numbers)
            indices[outside] = owned + ghosts.searchsorted(numbers)
        self.block = tiled_matrix((indptr, indices, data.astype(np.float64, copy=False)), owned + len(ghosts))
        self._halo = comm.neighborhood(np.diff(ghosts.searchsorted(bounds)))
        self._lent = self._halo.alltoallv(ghosts).astype(np.int64) - first
        self._everyone = comm.neighborhood(np.ones(comm.size, np.int64))
        self._ranks = np.arange(comm.size + 1)

    def ghosts(self, factor: Tiles) -> Csr:
        """The rows of F that A @ F needs from other ranks, given this rank's."""
        with phase("exchange"):
            return self._halo.alltoallv(take_tile_rows(*factor, self._lent), reverse=True)

    def gram_among(self, own: Csr, wanted: Array) -> Csr:
        """The sum of the ranks' `own` k x k matrices, at least among the components `wanted`, (k,) bool."""
        if self.comm.size == 1:
            return own
        with phase("exchange"):
            bits = np.packbits(wanted, bitorder="little")[None]
            everyones = np.empty((self.comm.size, bits.shape[1]), np.uint8)
            self.comm.allgather_rows(bits, everyones, self._ranks)
            _, marks, values = self._everyone.alltoallv(entries_for(own, everyones))
            return add_up(*listed_entries(marks, values), len(wanted), len(wanted))

    def whole(self, own: Csr, columns: int) -> Csr:
        """The sum of the ranks' small sparse matrices."""
        if self.comm.size > 1:
            rows = np.repeat(np.arange(len(own[0]) - 1), np.diff(own[0]))
            entries = self.comm.allgatherv(np.column_stack((rows, *own[1:])))
            places = np.ascontiguousarray(entries[:, :2].T, np.int32)
            own = add_up(places, entries[:, 2].copy(), len(own[0]) - 1, columns)
        return own

    def as_rows(self, factor: Tiles, k: int) -> Sparse:
        return as_scipy(take_tile_rows(*factor, np.arange(len(self.rows))), k)

    def row_squares(self) -> Array:
        return row_squares(self.block.indptr, self.block.data)

    def allreduce(self, array: Array, name: str = "") -> Array:
        return self.comm.allreduce(array, name)

    def concatenate(self, array: Array) -> Array:
        return self.comm.allgatherv(array)
