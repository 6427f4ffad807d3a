"""How a factor's rows get from their owners to the blocks of A that meet them, and sums get back."""

from functools import lru_cache

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.blocks import put_rows, sum_rows
from mpinmf.kernels.buffers import aligned_empty
from mpinmf.kernels.moments import gram
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.rows import even_bounds
from mpinmf.parallel.shared import SharedBlocks
from mpinmf.runtime.timing import phase

# Rows that are sent singly are also copied on both sides, which must be repaid.
HALO_COST = 1.5
_FORMS_KEPT = 3


class AxisCommunicator:
    """The ranks whose blocks meet a factor's rows `numbers`. Rank r owns offsets[r]:offsets[r + 1]."""

    def __init__(self, comm: Communicator, numbers: Array, offsets: Array) -> None:
        self.owned, self.height = numbers[offsets[comm.rank] : offsets[comm.rank + 1]], len(numbers)
        self._comm, self._offsets = comm, offsets
        self._buffer = np.empty((0, 0))

    def block_like(self, share: Array) -> Array:
        """An array for the rows that the block meets, given those that this rank owns. It is used again."""
        return self._private(share)

    def _private(self, share: Array) -> Array:
        shape = (self.height, share.shape[1])
        if self._comm.size == 1:
            return share
        if self._buffer.shape != shape or self._buffer.dtype != share.dtype:
            self._buffer = aligned_empty(shape, share.dtype)
        return self._buffer

    def gather(self, share: Array) -> Array:
        """The rows that the block meets. Communicates."""
        block = self._private(share)
        self._comm.allgather_rows(share, block, self._offsets)
        return block

    def reduce(self, block: Array, share: Array) -> None:
        """Put in `share` this rank's rows of the sum over all blocks. Communicates."""
        self._comm.reduce_scatter_rows(block, share, self._offsets)

    def omitted_gram(self, share: Array) -> Array:
        """The Gram matrix of the rows that `gather` leaves out, summed without cancellation. Communicates."""
        return np.zeros((share.shape[1], share.shape[1]))


class NodeAxis(AxisCommunicator):
    """Where the ranks share a node, they read one another's rows in place. Otherwise they send messages.

    Every method communicates. What a rank writes for the others is recorded as sent, once.
    """

    def __init__(self, comm: Communicator, numbers: Array, offsets: Array) -> None:
        super().__init__(comm, numbers, offsets)
        self._first, self._last = offsets[comm.rank : comm.rank + 2].tolist()
        self._terms = SharedBlocks(comm, comm.size, self.height)
        # As with messages, gathering a factor of another width must not spoil the last one.
        self._wholes = lru_cache(_FORMS_KEPT)(lambda *_: SharedBlocks(comm, 1, len(numbers)))

    def block_like(self, share: Array) -> Array:
        blocks = self._terms.like(share)
        return self._private(share) if blocks is None else blocks[self._comm.rank]

    def gather(self, share: Array) -> Array:
        if (blocks := self._wholes(share.shape[1], share.dtype).like(share)) is None:
            return self._by_messages(share)
        with phase("allgather"):
            # The others may still be reading the last one.
            self._comm.synchronize()
            self._place(share, blocks[0])
            self._comm.synchronize(share.nbytes, 1)
        return blocks[0]

    def reduce(self, block: Array, share: Array) -> None:
        if self._terms.like(share) is None:
            super().reduce(block, share)
            return
        comm = self._comm
        with phase("reduce-scatter"):
            comm.synchronize(block.nbytes - share.nbytes, comm.size - 1)
            sum_rows(self._terms.flat, self._first, share)
            comm.synchronize()

    def _by_messages(self, share: Array) -> Array:
        return super().gather(share)

    def _place(self, share: Array, block: Array) -> None:
        block[self._first : self._last] = share


class DealtAxis(NodeAxis):
    """All rows of a factor in their order, given the rank that owns each. It can only `gather`."""

    def __init__(self, comm: Communicator, owners: Array) -> None:
        self._order = np.argsort(owners.astype(np.min_scalar_type(comm.size)), kind="stable")
        super().__init__(comm, self._order, np.append(0, np.bincount(owners, minlength=comm.size).cumsum()))

    def _by_messages(self, share: Array) -> Array:
        block = aligned_empty((self.height, share.shape[1]), share.dtype)
        put_rows(super()._by_messages(share), self._order, block, False)
        return block

    def _place(self, share: Array, block: Array) -> None:
        put_rows(share, self.owned, block, False)


class HaloAxis(AxisCommunicator):
    """Only the rows that a block needs travel: the expand and fold of a parallel sparse product.

    The block has the rows `kept` of `numbers`: those that this rank owns, and the `needed` ones of others.
    """

    def __init__(self, comm: Communicator, numbers: Array, needed: Array) -> None:
        """Communicates."""
        owned, owners = _choose_owners(comm, needed, len(numbers))
        foreign = np.flatnonzero(owners != comm.rank)
        ghosts = needed[foreign[np.argsort(owners[foreign], kind="stable")]]
        self._halo = comm.neighborhood(np.bincount(owners[foreign], minlength=comm.size))
        self._lent = owned.searchsorted(self._halo.alltoallv(ghosts))
        self.kept = np.sort(np.concatenate((owned, needed[foreign])), kind="stable")
        self._own, self._ghosts = self.kept.searchsorted(owned), self.kept.searchsorted(ghosts)
        self.owned, self.height = numbers[owned], len(self.kept)
        self._comm, self._buffer = comm, np.empty((0, 0))

    def gather(self, share: Array) -> Array:
        with phase("allgather"):
            block, arrived = self.block_like(share), share.take(self._lent, axis=0)
            put_rows(self._halo.alltoallv(arrived, reverse=True), self._ghosts, block, False)
            put_rows(share, self._own, block, False)
        return block

    def reduce(self, block: Array, share: Array) -> None:
        with phase("reduce-scatter"):
            arrived = self._halo.alltoallv(block.take(self._ghosts, axis=0))
            # numpy fills `out` through a copy unless it may clip.
            block.take(self._own, axis=0, out=share, mode="clip")
            put_rows(arrived, self._lent, share, True)

    def omitted_gram(self, share: Array) -> Array:
        lent, whole = np.split(self._lent, self._halo.received.cumsum()[:-1]), gram(share)
        grams = np.array([gram(np.delete(share, rows, axis=0)) if len(rows) else whole for rows in lent])
        grams[self._comm.rank] = 0
        return self._comm.alltoallv(grams, np.ones(len(grams), int))[0].sum(axis=0)


def _choose_owners(comm: Communicator, needed: Array, count: int) -> tuple[Array, Array]:
    """Give each of `count` rows to a random one of the ranks that need it, if any do. Communicates.

    Each rank decides for a range. Returns this rank's rows, and the owners of the `needed` ones; all ascend.
    """
    bounds = even_bounds(count, comm.size)
    first, last = bounds[comm.rank : comm.rank + 2]
    asked, counts = comm.alltoallv(needed, np.diff(needed.searchsorted(bounds)))
    owners = np.arange(first, last, dtype=np.int32) % comm.size
    shuffled = np.random.default_rng(comm.rank).permutation(len(asked))
    owners[asked[shuffled] - first] = np.repeat(np.arange(comm.size), counts)[shuffled]
    owned = comm.alltoallv(
        first + np.argsort(owners, kind="stable"), np.bincount(owners, minlength=comm.size)
    )
    return owned[0], comm.alltoallv(owners[asked - first], counts)[0]


def dense_axis(comm: Communicator, numbers: Array) -> AxisCommunicator:
    return NodeAxis(comm, numbers, even_bounds(len(numbers), comm.size))
