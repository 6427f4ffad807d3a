"""The ranks that work on one job. `Communicator` itself has one rank, and needs no MPI."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from mpinmf.arrays import Array, DenseOrSparse, Sparse
from mpinmf.kernels.csr import Csr

T = TypeVar("T")
Rows = TypeVar("Rows", Array, Sparse, Csr, DenseOrSparse)
"""What travels as buffers: an array along its first axis, or the rows of a CSR matrix."""


class Neighborhood:
    """A fixed pattern in which each rank sends rows to a few others, planned once and used often."""

    def __init__(self, sent: Array, received: Array) -> None:
        self.sent, self.received = sent, received
        """(ranks,): the rows that go to each rank, and that come from it."""

    def alltoallv(self, rows: Rows, *, reverse: bool = False) -> Rows:
        """`Communicator.alltoallv`, or with `reverse` the way back. Communicates, with neighbours only.

        All ranks must give the same dtype, even those that send nothing.
        """
        return rows


class Communicator:
    """Every method communicates, so all ranks call it together. Rank 0 is the root.

    The methods that take `Rows` move buffers of any size, and may return what they were given. Ranks give
    rows of one kind and width. The others pickle, and are for small or irregular objects.
    """

    rank = 0
    size = 1

    @property
    def is_root(self) -> bool:
        return self.rank == 0

    def broadcast(self, value: Any) -> Any:
        """The root's value."""
        return value

    def gather(self, value: T) -> list[T]:
        """Every rank's value on the root; an empty list elsewhere."""
        return [value]

    def allgather(self, value: T) -> list[T]:
        return [value]

    def scatter(self, make: Callable[[int], T]) -> T:
        """`make(rank)` as called on the root."""
        return make(0)

    def neighbor_exchange(self, buffers: dict[int, T], sources: list[int]) -> list[T]:
        """Send each buffer to its rank, and receive one from each source. Only those ranks take part."""
        return []

    def alltoallv(self, rows: Rows, counts: Array) -> tuple[Rows, Array]:
        """Send the first counts[0] rows to rank 0, the next counts[1] to rank 1, and so on.

        Returns the rows that arrive, in the order of their senders, and how many came from each.
        """
        return rows, np.asarray(counts)

    def gatherv(self, rows: Rows) -> Rows:
        """The ranks' rows one after another on the root, and no rows elsewhere."""
        return rows

    def allgatherv(self, rows: Rows) -> Rows:
        return rows

    def scatterv(self, rows: Any, counts: Array | None) -> Any:
        """`alltoallv` in which only the root has `Rows` to send. The others pass None twice."""
        return rows

    def neighborhood(self, counts: Array) -> Neighborhood:
        """Plan exchanges in which counts[r] rows go to rank r."""
        return Neighborhood(np.asarray(counts), np.asarray(counts))

    def allreduce(self, array: Array, name: str = "") -> Array:
        """The sum of a small array over the ranks, recorded under `name`."""
        return array

    def allgather_rows(self, share: Array, block: Array, offsets: Array) -> None:
        """Fill `block`, whose rows offsets[r]:offsets[r + 1] are rank r's `share`. Alone, both are one."""

    def reduce_scatter_rows(self, block: Array, share: Array, offsets: Array) -> None:
        """The reverse: put this rank's rows of the sum of all `block`s in `share`. `block` is spoilt."""

    def any(self, flag: bool) -> bool:
        return flag

    def synchronize(self, bytes_sent: float = 0, messages: int = 0) -> None:
        """A barrier for short waits, after which others may read what this rank wrote in shared memory."""

    def barrier(self) -> None:
        """A barrier for long waits, which leaves the cores to the ranks that are working."""

    def split(self, colour: int) -> "Communicator":
        """The ranks that give the same colour, in their present order."""
        return self

    def on_this_node(self) -> "Communicator":
        return self

    @contextmanager
    def agreeing(self) -> Iterator[None]:
        """A block that does not communicate. An InputError from any rank is raised on all of them."""
        yield

    def on_root(self, work: Callable[[], T]) -> T | None:
        """`work()` on the root and None elsewhere, as `agreeing` runs it."""
        with self.agreeing():
            return work() if self.is_root else None
