"""The ranks that work on one job. `Communicator` itself has one rank, and needs no MPI."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from mpinmf.arrays import Array

T = TypeVar("T")


class Communicator:
    """Every method communicates, so all ranks call it together. Rank 0 is the root."""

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
        """`make(rank)` as called on the root, which holds one such value at a time."""
        return make(0)

    def alltoall(self, make: Callable[[int], T]) -> list[T]:
        """What each rank's `make(rank)` gave for this one. A rank holds one outgoing value at a time."""
        return [make(0)]

    def neighbor_exchange(self, buffers: dict[int, T], sources: list[int]) -> list[T]:
        """Send each buffer to its rank, and receive one from each source. Only those ranks take part."""
        return []

    def allreduce(self, array: Array, name: str = "") -> Array:
        """The sum of a small array over the ranks, booked under `name`."""
        return array

    def allgather_rows(self, share: Array, block: Array, offsets: Array) -> None:
        """Fill `block`, whose rows offsets[r]:offsets[r + 1] are rank r's `share`. Alone, both are one."""

    def reduce_scatter_rows(self, block: Array, share: Array, offsets: Array) -> None:
        """The reverse: put this rank's rows of the sum of all `block`s in `share`. `block` is spoilt."""

    def any(self, flag: bool) -> bool:
        return flag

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
