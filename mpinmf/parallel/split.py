"""A sparse matrix split along its frontal tree, for products with sparse factors.

Each rank holds whole rows of A (or whole columns), and owns those rows of the factor. The columns
that several ranks touch lie in separators. One of those ranks owns each, and the others hold it as
a ghost: they are sent its row of H, and send back their share of its row of A^T W.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array, hstack

from mpinmf.arrays import Array, Sparse, row_squares
from mpinmf.kernels.csr import Csr, as_csr, as_scipy, stack, take_rows
from mpinmf.kernels.sparse_rows import multiply
from mpinmf.kernels.transpose import transpose
from mpinmf.parallel.comm import Communicator
from mpinmf.runtime.timing import phase


@dataclass(frozen=True)
class Halo:
    """One side of a rank's block: its `owned` indices, and then its ghosts in the order of their owners."""

    owned: Array
    ghosts: dict[int, Array]
    """For each owner, the positions of its indices among the ghosts."""
    lent: dict[int, Array]
    """For each other rank, the positions among `owned` of its ghosts."""


class SplitMatrix:
    """This rank's block, in float64. A factor is the rows `rows` of it. Every method communicates."""

    def __init__(self, comm: Communicator, block: Sparse, left: Halo, right: Halo) -> None:
        self.comm, self._left, self._right = comm, left, right
        self.rows = left.owned
        self._block = block
        owned = block[: len(self.rows)] if left.ghosts else block
        self._ghost_rows = as_csr(block[len(self.rows) :]) if left.ghosts else None
        if left.lent:
            # Shares that arrive from other ranks are added as further terms of the product.
            targets = np.concatenate(list(left.lent.values()))
            entries = (np.ones(len(targets)), (targets, np.arange(len(targets))))
            owned = hstack([owned, csr_array(entries, (len(self.rows), len(targets)))], format="csr")
        self._owned_rows = as_csr(owned)

    @cached_property
    def T(self) -> "SplitMatrix":
        """It communicates nothing."""
        return SplitMatrix(self.comm, self._block.T.tocsr(), self._right, self._left)

    def operands(self, factor: Csr, k: int) -> tuple[Csr, Csr]:
        """Two matrices whose product is this rank's rows of A @ F, given its rows of F."""
        factor = stack([factor, *self._neighbor_exchange(factor, self._right.lent, self._right.ghosts)])
        with phase("product"):
            shares = factor if self._ghost_rows is None else multiply(self._ghost_rows, factor, k)
        return self._owned_rows, stack(
            [factor, *self._neighbor_exchange(shares, self._left.ghosts, self._left.lent)]
        )

    def times(self, factor: Sparse) -> Sparse:
        k = factor.shape[1]
        return as_scipy(multiply(*self.operands(as_csr(factor), k), k), k)

    def row_squares(self) -> Array:
        own, ghosts = np.split(row_squares(self._block), [len(self.rows)])
        buffers = {rank: ghosts[positions] for rank, positions in self._left.ghosts.items()}
        shares = self.comm.neighbor_exchange(buffers, list(self._left.lent))
        for positions, share in zip(self._left.lent.values(), shares, strict=True):
            own[positions] += share
        return own

    def inner_products(self, left: Sparse, right: Sparse) -> Sparse:
        """left.T @ right for two factors, summed over the ranks."""
        shape = (left.shape[1], right.shape[1])
        with phase("gram"):
            own = as_scipy(multiply(transpose(as_csr(left), shape[0]), as_csr(right), shape[1]), shape[1])
        if self.comm.size == 1:
            return own
        own = own.tocoo()
        with phase("allgather", 16 * own.nnz * (self.comm.size - 1)):
            parts = self.comm.allgather((own.data, *own.coords))
            values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
            return coo_array((values, (rows, columns)), shape).tocsr()

    def allreduce(self, array: Array, name: str = "") -> Array:
        return self.comm.allreduce(array, name)

    def concatenate(self, array: Array) -> Array:
        return np.concatenate(self.comm.allgather(array))

    def _neighbor_exchange(
        self, source: Csr, outgoing: dict[int, Array], incoming: dict[int, Array]
    ) -> list[Csr]:
        if not outgoing and not incoming:
            return []
        buffers = {rank: take_rows(source, rows) for rank, rows in outgoing.items()}
        with phase("exchange", sum(array.nbytes for sendbuf in buffers.values() for array in sendbuf)):
            return self.comm.neighbor_exchange(buffers, list(incoming))


def split_rows(comm: Communicator, A: Sparse | None, orders: tuple[Array, Array] | None) -> SplitMatrix:
    """Give each rank a stretch of the root's rows, with equal non-zeros. Communicates.

    Rows and columns are taken in the given `orders`. Empty ones go to no rank.
    """
    with phase("distribute"):
        make: Any = Splitter(A, *orders, comm.size).share if A is not None and orders else None
        comm.barrier()
        block, rows, columns, ghosts, wanted = comm.scatter(make)
        by_number = np.argsort(columns)
        asked = comm.alltoall(wanted.get)
        lent = {
            rank: by_number[np.searchsorted(columns, numbers, sorter=by_number)]
            for rank, numbers in enumerate(asked)
            if numbers is not None
        }
        return SplitMatrix(comm, block, Halo(rows, {}, {}), Halo(columns, ghosts, lent))


class Splitter:
    """The root's plan. A column goes to the rank of its last entry."""

    def __init__(self, A: Sparse, order: Array, column_order: Array, ranks: int) -> None:
        order = order[np.diff(A.indptr)[order] > 0]
        self._matrix = A = A[order]
        self._order, self._column_order = order, column_order
        load = A.indptr + np.arange(len(order) + 1)
        self._bounds = np.searchsorted(load, load[-1] * np.arange(ranks + 1) // ranks)
        self._anchor = np.full(A.shape[1], -1)
        self._anchor[A.indices] = np.repeat(np.arange(len(order), dtype=np.int32), np.diff(A.indptr))
        self._place = np.empty(A.shape[1], A.indices.dtype)

    def share(self, rank: int) -> tuple[Sparse, Array, Array, dict[int, Array], dict[int, Array]]:
        """A rank's block, its rows and own columns, and by owner its ghosts' positions and numbers."""
        first, last = self._bounds[rank : rank + 2]
        indptr = self._matrix.indptr[first : last + 1]
        indices, data = (array[indptr[0] : indptr[-1]] for array in (self._matrix.indices, self._matrix.data))
        touched = np.zeros(len(self._place), bool)
        touched[indices] = True
        columns = self._column_order[touched[self._column_order]]
        owners = np.searchsorted(self._bounds, self._anchor[columns], side="right") - 1
        others = np.flatnonzero(owners != rank)
        others = others[np.argsort(owners[others], kind="stable")]
        own, foreign, owners = columns[owners == rank], columns[others], owners[others]
        self._place[np.concatenate((own, foreign))] = np.arange(len(columns))
        entries = (data.astype(np.float64, copy=False), self._place[indices], indptr - indptr[0])
        ghosts = {int(owner): np.flatnonzero(owners == owner) for owner in np.unique(owners)}
        wanted = {owner: foreign[positions] for owner, positions in ghosts.items()}
        return csr_array(entries, (last - first, len(columns))), self._order[first:last], own, ghosts, wanted
