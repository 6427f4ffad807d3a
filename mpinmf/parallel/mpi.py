"""`Communicator` over mpi4py."""

import os
import pickle
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from math import inf
from time import perf_counter
from typing import Any

import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5

from mpinmf.arrays import Array
from mpinmf.errors import InputError
from mpinmf.parallel.buffers import (
    Collective,
    Spans,
    dtype_of,
    height,
    no_rows,
    row_bytes,
    row_type,
    transfer,
)
from mpinmf.parallel.comm import Communicator, Neighborhood, Rows, T
from mpinmf.parallel.threads import cores_on
from mpinmf.runtime.timing import phase, record_communication

# How long a failed rank waits to learn that all the others have failed too.
_GRACE_SECONDS = 3.0
# Open MPI counts in 32 bits.
_MOST_BYTES = 2**30


def _completes(request: MPI.Request, within: float = inf, spin: float = 1e-3) -> bool:
    """Wait for a request, sleeping more the longer it takes. MPI's own waits spin."""
    started = perf_counter()
    while not request.Test():
        waited = perf_counter() - started
        if waited > within:
            return False
        if waited > spin:
            time.sleep(min(waited / 50, 2e-3))
    return True


def _packed(value: Any) -> tuple[Any, int]:
    """A pickle that leaves arrays where they are, and its size in bytes."""
    buffers: list[pickle.PickleBuffer] = []
    stream = pickle.dumps(value, 5, buffer_callback=buffers.append)
    return (stream, buffers), len(stream) + sum(buffer.raw().nbytes for buffer in buffers)


def _unpacked(packed: Any) -> Any:
    return pickle.loads(packed[0], buffers=packed[1])


def _traffic(array: Array, counts: Array, own: int = 0) -> tuple[int, int]:
    """The bytes and messages that leave a rank which sends these numbers of rows, `own` of them to itself."""
    return (int(counts.sum()) - own) * row_bytes(array), int(np.count_nonzero(counts)) - (own > 0)


class MpiNeighborhood(Neighborhood):
    """MPI's neighbourhood collectives, on a graph that links two ranks if either sends to the other."""

    def __init__(self, graph: MPI.Distgraphcomm, sent: Array, received: Array, sleeps: bool) -> None:
        super().__init__(sent, received)
        self._graph, self._sleeps = graph, sleeps
        neighbors = np.flatnonzero(sent + received)
        self._spans = Spans.consecutive(sent[neighbors]), Spans.consecutive(received[neighbors])
        self._own = np.flatnonzero(neighbors == graph.Get_rank())
        self._tokens = [[token, 1, MPI.BYTE] for token in np.zeros((2, len(neighbors)), np.uint8)]

    def alltoallv(self, rows: Rows, *, reverse: bool = False) -> Rows:
        began = perf_counter()
        if self._sleeps:
            _completes(self._graph.Ineighbor_alltoall(*self._tokens), spin=0)
        else:
            self._graph.Neighbor_alltoall(*self._tokens)
        record_communication(began, perf_counter())
        sent, received = self._spans[::-1] if reverse else self._spans
        return transfer(self._collective, rows, sent, received, dtype_of(rows))

    def _collective(self, source: Array, sent: Spans, target: Array, received: Spans) -> None:
        began, row = perf_counter(), row_type(source)
        self._graph.Neighbor_alltoallv([source, *sent, row], [target, *received, row])
        record_communication(began, began, *_traffic(source, sent.counts, int(sent.counts[self._own].sum())))


class MpiCommunicator(Communicator):
    """The ranks meet before data moves, so that waiting is recorded apart from transfer.

    Short messages count as waiting altogether. Traffic is what a rank's data would need if it went straight
    to each receiver, whatever route MPI takes.
    """

    def __init__(self, comm: MPI.Comm, to_free: list[MPI.Comm], sleeps: bool = False) -> None:
        self._mpi, self._objects = MPI.Intracomm(comm), pkl5.Intracomm(comm)
        self.rank, self.size = comm.Get_rank(), comm.Get_size()
        self.agreed_failure: InputError | None = None
        self.sleeps = sleeps
        """Whether ranks sleep while they wait, which must be the same on all of them."""
        # MPI has only some thousand communicators, and a search for k asks for the same ones in every fit.
        self._parts: dict[tuple[int, ...], Communicator] = {}
        self._graphs: dict[tuple[int, ...], MPI.Distgraphcomm] = {}
        self._arrivals = np.empty(0, np.uint8)
        self._to_free = to_free
        to_free.append(comm)

    def broadcast(self, value: Any) -> Any:
        packed, size = _packed(value) if self.is_root else (None, 0)
        began, met = self._meet()
        packed = self._objects.bcast(packed)
        record_communication(began, met, size * (self.size - 1), self.is_root * (self.size - 1))
        return value if self.is_root else _unpacked(packed)

    def gather(self, value: T) -> list[T]:
        packed, size = (None, 0) if self.is_root else _packed(value)
        began, met = self._meet()
        others = self._objects.gather(packed)
        record_communication(began, met, size, not self.is_root)
        return [value, *map(_unpacked, others[1:])] if others else []

    def allgather(self, value: T) -> list[T]:
        # pkl5's own allgather takes a round for each rank, so only long values go that way.
        packed = pickle.dumps(value, 5)
        size, (began, met) = len(packed), self._meet()
        short = self._mpi.allgather(packed if size * self.size < _MOST_BYTES else None)
        del packed
        values = [
            self._objects.bcast(value, rank) if item is None else pickle.loads(item)
            for rank, item in enumerate(short)
        ]
        record_communication(began, met, size * (self.size - 1), self.size - 1)
        return values

    def scatter(self, make: Callable[[int], T]) -> T:
        pickles = [pickle.dumps(make(rank), 5) for rank in range(self.size * self.is_root)]
        stream = np.frombuffer(b"".join(pickles), np.uint8)
        return pickle.loads(self.scatterv(stream, np.array(list(map(len, pickles)))))

    def neighbor_exchange(self, buffers: dict[int, T], sources: list[int]) -> list[T]:
        packed = {rank: _packed(value) for rank, value in buffers.items()}
        began = perf_counter()
        requests = [self._objects.isend(value, rank) for rank, (value, _) in packed.items()]
        for rank in sources:
            self._mpi.Probe(rank, 0)
        met = perf_counter()
        received = [self._objects.recv(source=rank) for rank in sources]
        pkl5.Request.waitall(requests)
        record_communication(began, met, sum(size for _, size in packed.values()), len(packed))
        return [_unpacked(value) for value in received]

    def alltoallv(self, rows: Rows, counts: Array) -> tuple[Rows, Array]:
        def collective(source: Array, sent: Spans, target: Array, received: Spans) -> None:
            self._mpi.Alltoallv([source, *sent, row_type(source)], [target, *received, row_type(source)])

        dtype, arriving = self._survey(rows)[0], self._transposed(counts)
        return self._transfer(collective, rows, Spans.consecutive(counts), arriving, dtype), arriving

    def gatherv(self, rows: Rows) -> Rows:
        def collective(source: Array, _: Spans, target: Array, received: Spans) -> None:
            self._mpi.Gatherv([source, len(source), row_type(source)], [target, *received, row_type(source)])

        dtype, heights = self._survey(rows)
        sent = Spans.consecutive(np.eye(1, self.size, dtype=int)[0] * height(rows))
        return self._transfer(collective, rows, sent, heights * self.is_root, dtype)

    def allgatherv(self, rows: Rows) -> Rows:
        def collective(source: Array, _: Spans, target: Array, received: Spans) -> None:
            row = row_type(source)
            self._mpi.Allgatherv([source, len(source), row], [target, *received, row])

        dtype, heights = self._survey(rows)
        sent = Spans(np.full(self.size, height(rows)), np.zeros(self.size, np.int64))
        return self._transfer(collective, rows, sent, heights, dtype)

    def scatterv(self, rows: Any, counts: Array | None) -> Any:
        def collective(source: Array, sent: Spans, target: Array, _: Spans) -> None:
            self._mpi.Scatterv([source, *sent, row_type(source)], [target, len(target), row_type(source)])

        empty, counts = self.broadcast((no_rows(rows), np.asarray(counts)) if self.is_root else None)
        arriving = np.eye(1, self.size, dtype=int)[0] * counts[self.rank]
        sent = Spans.consecutive(counts * self.is_root)
        return self._transfer(collective, rows if self.is_root else empty, sent, arriving, dtype_of(empty))

    def neighborhood(self, counts: Array) -> Neighborhood:
        sent, received = np.asarray(counts, np.int64), self._transposed(counts)
        neighbors = np.flatnonzero(sent + received).tolist()
        key = tuple(self.allgather(hash(tuple(neighbors))))
        if key not in self._graphs:
            self._graphs[key] = self._mpi.Create_dist_graph_adjacent(neighbors, neighbors, reorder=False)
            self._to_free.append(self._graphs[key])
        return MpiNeighborhood(self._graphs[key], sent, received, self.sleeps)

    def allreduce(self, array: Array, name: str = "") -> Array:
        array = np.ascontiguousarray(array)
        whole = np.empty_like(array)
        with phase(name or "agree"):
            began = perf_counter()
            if self.sleeps:
                self._meet()
            self._mpi.Allreduce(array, whole)
            # The bytes are those of a reduce-scatter followed by an allgather.
            sent = 2 * array.nbytes * (self.size - 1) / self.size
            record_communication(began, perf_counter(), sent, (self.size - 1).bit_length())
        return whole

    def allgather_rows(self, share: Array, block: Array, offsets: Array) -> None:
        with phase("allgather"):
            row, (began, met) = row_type(block), self._meet()
            self._mpi.Allgatherv([share, len(share), row], [block, np.diff(offsets), offsets[:-1], row])
            record_communication(began, met, share.nbytes * (self.size - 1), self.size - 1)

    def reduce_scatter_rows(self, block: Array, share: Array, offsets: Array) -> None:
        # MPI_Reduce_scatter allocates and copies a block at every call, and cannot count in rows.
        with phase("reduce-scatter"):
            if self._arrivals.size < (size := self.size * share.nbytes):
                self._arrivals = np.empty(size, np.uint8)
            terms = self._arrivals[:size].view(share.dtype).reshape(self.size, *share.shape)
            row, (began, met) = row_type(block), self._meet()
            self._mpi.Alltoallv([block, np.diff(offsets), offsets[:-1], row], [terms, len(share), row])
            record_communication(began, met, block.nbytes - share.nbytes, self.size - 1)
            np.add.reduce(terms, axis=0, out=share)

    def any(self, flag: bool) -> bool:
        return bool(self.allreduce(np.array([int(flag)]))[0])

    def synchronize(self, bytes_sent: float = 0, messages: int = 0) -> None:
        record_communication(*self._meet(), bytes_sent, messages)

    def barrier(self) -> None:
        with phase("wait"):
            began = perf_counter()
            request = self._mpi.Ibarrier()
            if _waits_yield():
                request.Wait()
            else:
                _completes(request)
            record_communication(began, perf_counter())

    def split(self, colour: int) -> Communicator:
        key = tuple(self.allgather(int(colour)))
        if key not in self._parts:
            self._parts[key] = self._wrapped(self._mpi.Split(colour, self.rank))
        return self._parts[key]

    def on_this_node(self) -> Communicator:
        return self._node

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

    @cached_property
    def _node(self) -> Communicator:
        self._meet()
        return self._wrapped(self._mpi.Split_type(MPI.COMM_TYPE_SHARED, self.rank))

    def _wrapped(self, comm: MPI.Comm) -> Communicator:
        part = MpiCommunicator(comm, self._to_free, self.sleeps)
        return part if part.size > 1 else Communicator()

    def _meet(self) -> tuple[float, float]:
        """Wait for all ranks; returns when the wait began and ended."""
        began = perf_counter()
        if self.sleeps:
            _completes(self._mpi.Ibarrier(), spin=0)
        else:
            self._mpi.Barrier()
        return began, perf_counter()

    def _survey(self, rows: Any) -> tuple[np.dtype, Array]:
        """The dtype that holds every rank's rows, and how many each has."""
        dtypes, heights = zip(*self.allgather((dtype_of(rows).str, height(rows))), strict=True)
        return np.result_type(*set(dtypes)), np.array(heights, np.int64)

    def _transposed(self, counts: Array) -> Array:
        """What each rank's `counts` have for this one."""
        arriving, (began, met) = np.empty(self.size, np.int64), self._meet()
        self._mpi.Alltoall(np.ascontiguousarray(counts, np.int64), arriving)
        record_communication(began, met, 8 * (self.size - 1), self.size - 1)
        return arriving

    def _transfer(self, native: Collective, rows: Any, sent: Spans, arriving: Array, dtype: np.dtype) -> Any:
        return transfer(partial(self._move, native), rows, sent, Spans.consecutive(arriving), dtype)

    def _move(self, native: Collective, source: Array, sent: Spans, target: Array, received: Spans) -> None:
        began, largest = perf_counter(), np.array([max(source.nbytes, target.nbytes)])
        if self.sleeps:
            self._meet()
        self._mpi.Allreduce(MPI.IN_PLACE, largest, MPI.MAX)
        met = perf_counter()
        (native if largest[0] <= _MOST_BYTES else self._in_pieces)(source, sent, target, received)
        record_communication(began, met, *_traffic(source, sent.counts, int(sent.counts[self.rank])))

    def _in_pieces(self, source: Array, sent: Spans, target: Array, received: Spans) -> None:
        """Any of the collectives as single messages, each short enough to be counted."""
        requests = []
        for post, array, spans in ((self._mpi.Irecv, target, received), (self._mpi.Isend, source, sent)):
            for rank, (count, start) in enumerate(zip(*spans, strict=True)):
                raw = array[start : start + count].reshape(-1).view(np.uint8)
                requests += [
                    post(raw[at : at + _MOST_BYTES], rank, 1) for at in range(0, len(raw), _MOST_BYTES)
                ]
        MPI.Request.Waitall(requests)


def _waits_yield() -> bool:
    """Whether MPICH has been told to sleep in its own waits, which costs less than polling from Python."""
    return os.environ.get("MPIR_CVAR_CH4_PROGRESS_THROTTLE", "").lower() in ("1", "true", "yes", "on")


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
        node = world.on_this_node()
        world.sleeps = world.any(node.size > cores_on(node) and not _waits_yield())
        if isinstance(node, MpiCommunicator):
            node.sleeps = world.sleeps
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
