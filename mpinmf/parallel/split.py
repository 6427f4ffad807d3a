"""A sparse matrix split along its frontal tree, for products with sparse factors.

Rows and columns are numbered leaf by leaf. A rank owns a stretch of each, with those rows of W and of H^T,
and holds the whole rows of A and of A^T that go with them. The rows of the other factor that these meet on
other ranks are its ghosts, and lie in separators. After an update, one Alltoallv brings each rank its ghosts,
the Gram entries among the components that it has ever met, and the terms of a few sums.
"""

from typing import NamedTuple

import numpy as np

from mpinmf.arrays import Array, Sparse
from mpinmf.kernels.csr import Csr, as_scipy
from mpinmf.kernels.messages import HEADER, NO_ROOM, read_headers, read_messages, write_messages
from mpinmf.kernels.sparse_gram import add_up
from mpinmf.kernels.sparse_tiles import (
    HEIGHT,
    Tiles,
    as_tiles,
    no_tiles,
    row_squares,
    take_tile_rows,
    tiled_matrix,
)
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.planned import alltoallv_planned
from mpinmf.runtime.timing import phase

# Both ends plan for a message a little longer than the last, which spares sending its length first.
_SPARE_SHARE, _SPARE_WORDS = 4, 48
_NO_TILES = no_tiles(0)


class Wanted:
    """The components that each rank has had in its rows or ghosts, of either factor."""

    def __init__(self, ranks: int, k: int) -> None:
        self.table = np.zeros((ranks, k), bool)
        self.additions = 0


class Shared(NamedTuple):
    """What a rank has learnt of a factor from the others."""

    gram: Csr
    ghosts: Tiles
    figures: Array
    additions: int
    """Those of `Wanted` when the Gram entries were picked."""


class SplitMatrix:
    """This rank's rows, in float64. `lend`, `share`, `allreduce` and `concatenate` communicate.

    It takes over `block`, whose columns rank r owns from bounds[r] on. `rows` are the original numbers.
    """

    def __init__(self, comm: Communicator, block: Csr, rows: Array, bounds: Array) -> None:
        self.comm, self.rows = comm, rows
        indptr, indices, data = block
        first, last = bounds[comm.rank : comm.rank + 2].tolist()
        self.ghosts: Array = np.empty(0, np.int32)
        owned = -(-(last - first) // HEIGHT) * HEIGHT
        if comm.size > 1:
            indices -= first
            outside = np.flatnonzero(indices.view(np.uint32) >= last - first)
            numbers: Array = indices[outside] + first
            self.ghosts = np.unique(numbers)
            indices[outside] = owned + self.ghosts.searchsorted(numbers)
        self.block = tiled_matrix(
            (indptr, indices, data.astype(np.float64, copy=False)), owned + len(self.ghosts)
        )
        self._rooms = {is_whole: np.full((2, comm.size), HEADER) for is_whole in (False, True)}

    def lend(self, ghosts: Array, bounds: Array) -> None:
        """Learn which rows of this side's factor others need, given the transpose's `ghosts`."""
        asked, counts = self.comm.alltoallv(ghosts, np.diff(ghosts.searchsorted(bounds)))
        self._lent, self._lent_bounds = (
            asked.astype(np.int64) - bounds[self.comm.rank],
            np.append(0, counts.cumsum()),
        )

    def share(self, factor: Tiles, gram: Csr, figures: Array, wanted: Wanted | None = None) -> Shared:
        """Add up the ranks' square `gram` matrices and `figures`, and lend rows of this side's `factor`.

        Unless it is said which are `wanted`, every rank gets all entries.
        """
        if self.comm.size == 1:
            return Shared(gram, _NO_TILES, figures, 0)
        with phase("exchange"):
            k, rooms = len(gram[0]) - 1, self._rooms[wanted is None]
            wanted, lengths = wanted or Wanted(0, k), np.empty_like(rooms)
            lent = self._lent, self._lent_bounds, take_tile_rows(*factor, self._lent)
            while True:
                sent, lengths[0] = write_messages(
                    tuple(factor), *lent, gram, figures, self.comm.rank, wanted.table, rooms[0]
                )
                arrived, room = alltoallv_planned(self.comm, sent, rooms[0], rooms[1]), rooms[1].copy()
                verdict, additions = read_headers(arrived, room, lengths[1]), wanted.additions
                np.add(lengths, lengths // _SPARE_SHARE + _SPARE_WORDS, out=rooms)
                if verdict != NO_ROOM:
                    totals = np.zeros(len(figures))
                    places, values, ghosts, news = read_messages(arrived, room, totals, wanted.table)
                    wanted.additions += news
                    if not verdict:
                        return Shared(add_up(places, values, k, k), as_tiles(ghosts, k), totals, additions)

    def as_rows(self, factor: Tiles, k: int) -> Sparse:
        return as_scipy(take_tile_rows(*factor, np.arange(len(self.rows))), k)

    def row_squares(self) -> Array:
        return row_squares(self.block.indptr, self.block.data)

    def allreduce(self, array: Array, name: str = "") -> Array:
        return self.comm.allreduce(array, name)

    def concatenate(self, array: Array) -> Array:
        return np.concatenate(self.comm.allgather(array))
