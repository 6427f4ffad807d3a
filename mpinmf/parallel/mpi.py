"""`Communicator` over mpi4py."""

import pickle
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from typing import Any

import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5

from mpinmf.arrays import Array
from mpinmf.errors import InputError
from mpinmf.parallel.comm import Communicator, T
from mpinmf.runtime.timing import phase

# How long a failed rank waits to learn that all the others have failed too.
_GRACE_SECONDS = 3.0
# Open MPI counts bytes in 32 bits.
_MOST_BYTES = 2**30


def _completes(request: MPI.Request, within: float = inf) -> bool:
    """Wait for a request, sleeping more the longer it takes. MPI's own waits spin."""
    started = time.perf_counter()
    while not request.Test():
        waited = time.perf_counter() - started
        if waited > within:
            return False
        if waited > 1e-3:
            time.sleep(min(waited / 50, 2e-3))
    return True


@contextmanager
def _row_type(array: Array) -> Iterator[MPI.Datatype]:
    """One row as an MPI type, which keeps counts below 2^31 however long the message."""
    row = MPI.BYTE.Create_contiguous(array.shape[1] * array.itemsize).Commit()
    try:
        yield row
    finally:
        row.Free()


class MpiCommunicator(Communicator):
    """Objects travel by pickle protocol 5, which copies no array and has no 2 GiB limit."""

    def __init__(self, comm: MPI.Comm, to_free: list[MPI.Comm]) -> None:
        self._mpi = pkl5.Intracomm(comm)
        self.rank, self.size = comm.Get_rank(), comm.Get_size()
        self.agreed_failure: InputError | None = None
        self._to_free = to_free
        to_free.append(comm)

    def broadcast(self, value: Any) -> Any:
        received = self._mpi.bcast(value)
        return value if self.is_root else received

    def gather(self, value: T) -> list[T]:
        others = self._mpi.gather(None if self.is_root else value)
        return [value, *others[1:]] if others else []

    def allgather(self, value: T) -> list[T]:
        # pkl5's own allgather takes a round for each rank, so only long values go that way.
        packed = pickle.dumps(value, 5)
        short = MPI.Intracomm(self._mpi).allgather(packed if len(packed) * self.size < _MOST_BYTES else None)
        del packed
        return [
            self._mpi.bcast(value, rank) if item is None else pickle.loads(item)
            for rank, item in enumerate(short)
        ]

    def scatter(self, make: Callable[[int], T]) -> T:
        if not self.is_root:
            return self._mpi.recv(source=0)
        for rank in range(1, self.size):
            self._mpi.send(make(rank), rank)
        return make(0)

    def alltoall(self, make: Callable[[int], T]) -> list[T]:
        received = {}
        for shift in range(1, self.size):
            target, source = (self.rank + shift) % self.size, (self.rank - shift) % self.size
            received[source] = self._mpi.sendrecv(make(target), target, source=source)
        received[self.rank] = make(self.rank)
        return [received[rank] for rank in range(self.size)]

    def neighbor_exchange(self, buffers: dict[int, T], sources: list[int]) -> list[T]:
        requests = [self._mpi.isend(sendbuf, rank) for rank, sendbuf in buffers.items()]
        received = [self._mpi.recv(source=rank) for rank in sources]
        pkl5.Request.waitall(requests)
        return received

    def allreduce(self, array: Array, name: str = "") -> Array:
        array = np.ascontiguousarray(array)
        whole = np.empty_like(array)
        # The bytes are those of a reduce-scatter followed by an allgather.
        with phase(name or "agree", 2 * array.nbytes * (self.size - 1) / self.size):
            self._mpi.Allreduce(array, whole)
        return whole

    def allgather_rows(self, share: Array, block: Array, offsets: Array) -> None:
        with phase("allgather", share.nbytes * (self.size - 1)), _row_type(block) as row:
            self._mpi.Allgatherv([share, len(share), row], [block, np.diff(offsets), offsets[:-1], row])

    def reduce_scatter_rows(self, block: Array, share: Array, offsets: Array) -> None:
        # Pairwise exchange. MPI_Reduce_scatter does the same for long messages, but allocates and
        # copies a block at every call, and cannot count in rows.
        with phase("reduce-scatter", block.nbytes - share.nbytes), _row_type(block) as row:
            own = block[offsets[self.rank] : offsets[self.rank + 1]]
            for shift in range(1, self.size):
                target, source = (self.rank + shift) % self.size, (self.rank - shift) % self.size
                outgoing = block[offsets[target] : offsets[target + 1]]
                self._mpi.Sendrecv(
                    [outgoing, len(outgoing), row], target, 0, [share, len(share), row], source
                )
                np.add(own, share, out=share if shift == self.size - 1 else own)

    def any(self, flag: bool) -> bool:
        return bool(self.allreduce(np.array([int(flag)]))[0])

    def barrier(self) -> None:
        with phase("wait"):
            _completes(self._mpi.Ibarrier())

    def split(self, colour: int) -> Communicator:
        return self._wrapped(self._mpi.Split(colour, self.rank))

    def on_this_node(self) -> Communicator:
        return self._wrapped(self._mpi.Split_type(MPI.COMM_TYPE_SHARED, self.rank))

    @contextmanager
    def agreeing(self) -> Iterator[None]:
        failure = None
        try:
            yield
        except InputError as error:
            failure = error
        self.barrier()
        if self.any(failure is not None):
            message = next(filter(None, self.allgather(str(failure or ""))))
            self.agreed_failure = InputError(message)
            raise self.agreed_failure from (failure.__cause__ if failure else None)

    def _wrapped(self, comm: MPI.Comm) -> Communicator:
        part = MpiCommunicator(comm, self._to_free)
        return part if part.size > 1 else Communicator()


@contextmanager
def joined_over_mpi(comm: Any) -> Iterator[Communicator]:
    """See `joined`. It works on duplicates, so that its messages never meet the caller's."""
    if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
        raise InputError(f"comm must be an mpi4py intracommunicator that this rank belongs to, not {comm!r}.")
    if comm.Get_size() == 1:
        yield Communicator()
        return
    failures = comm.Dup()
    to_free: list[MPI.Comm] = [failures]
    world = MpiCommunicator(comm.Dup(), to_free)
    try:
        yield world
    except BaseException as error:
        if error is not world.agreed_failure and not _completes(failures.Ibarrier(), _GRACE_SECONDS):
            print(f"mpinmf: rank {world.rank} failed, which ends the job:", file=sys.stderr)
            traceback.print_exc()
            sys.stderr.flush()
            # The launcher drops output that it has not yet read when the job aborts.
            time.sleep(0.2)
            MPI.COMM_WORLD.Abort(1)
        raise
    finally:
        for used in to_free:
            used.Free()
