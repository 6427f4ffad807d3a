"""Assembling a sparse matrix, spread by rows, from pieces of rows that any rank may hold."""

from typing import NamedTuple

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.blocks import places_in_groups
from mpinmf.kernels.csr import Csr, stack
from mpinmf.kernels.regroup import entries_by_owner, join_rows, sort_entries
from mpinmf.parallel.comm import Communicator
from mpinmf.parallel.planned import alltoallv_planned


class Pieces(NamedTuple):
    """Sparse rows, and the row of the whole that each is a part of."""

    rows: Csr
    numbers: Array


def stacked(parts: list[Pieces], dtype: np.dtype) -> Pieces:
    nothing = Pieces(
        (np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0, dtype)), np.empty(0, np.int32)
    )
    rows, numbers = zip(*parts or [nothing], strict=True)
    return Pieces(stack(list(rows)), np.concatenate(numbers))


def assemble_rows(comm: Communicator, pieces: Pieces, bounds: Array) -> Csr:
    """The rows bounds[r]:bounds[r + 1] on rank r, with their pieces in the senders' order. Communicates."""
    rows, numbers = pieces
    del pieces
    if comm.size > 1:
        owners = bounds[1:].astype(numbers.dtype).searchsorted(numbers, side="right").astype(np.int32)
        places, counts = places_in_groups(owners, comm.size)
        if (owners[1:] < owners[:-1]).any():
            places += (counts.cumsum() - counts)[owners]
            rows, given, numbers = join_rows(rows, places, len(places)), numbers, np.empty_like(numbers)
            numbers[places] = given
        rows, numbers = _send(comm, rows, numbers, counts)
    first, last = bounds[comm.rank : comm.rank + 2].tolist()
    if len(numbers) == last - first and (numbers[1:] > numbers[:-1]).all():
        return rows
    return join_rows(rows, numbers - first, last - first)


def assemble_layers(comm: Communicator, rows: Csr, bounds: Array) -> Csr:
    """`assemble_rows` where every rank has a piece of every row. Communicates."""
    if comm.size == 1:
        return rows
    count = int(bounds[comm.rank + 1] - bounds[comm.rank])
    arrived, numbers = _send(comm, rows, np.arange(bounds[-1], dtype=np.int32), np.diff(bounds))
    return join_rows(arrived, numbers - int(bounds[comm.rank]), count)


def _send(comm: Communicator, rows: Csr, numbers: Array, counts: Array) -> Pieces:
    """`alltoallv` of rows with their numbers, in four calls. All ranks must give one dtype."""
    indptr, indices, data = rows
    sent = np.column_stack((counts, np.diff(indptr[np.append(0, counts.cumsum())])))
    received = alltoallv_planned(comm, sent.ravel(), *np.full((2, comm.size), 2)).reshape(-1, 2)
    heads = np.empty((len(numbers), 2), np.int32)
    heads[:, 0], heads[:, 1] = numbers, np.diff(indptr)
    heads = alltoallv_planned(comm, heads.ravel(), 2 * sent[:, 0], 2 * received[:, 0]).reshape(-1, 2)
    indices, data = (alltoallv_planned(comm, part, sent[:, 1], received[:, 1]) for part in (indices, data))
    return Pieces((np.append(0, heads[:, 1].cumsum()), indices, data), heads[:, 0].copy())


def transposed_pattern(comm: Communicator, rows: Csr, first: int, bounds: Array) -> tuple[Array, Array]:
    """The offsets and indices of this rank's columns, of a matrix whose rows from `first` on it has.

    `bounds` must go in equal steps until the columns run out. Communicates.
    """
    pairs, sent = entries_by_owner(*rows[:2], int(first), max(1, int(bounds[1])), comm.size)
    received = alltoallv_planned(comm, sent, *np.ones((2, comm.size), np.int64))
    pairs = alltoallv_planned(comm, pairs, sent, received)
    return sort_entries(pairs, *bounds[comm.rank : comm.rank + 2].tolist())
