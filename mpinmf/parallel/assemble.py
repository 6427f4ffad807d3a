"""Assembling a sparse matrix, spread by rows, from pieces of rows that any rank may hold."""

from typing import NamedTuple

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.blocks import places_in_groups
from mpinmf.kernels.csr import Csr, stack
from mpinmf.kernels.regroup import join_rows
from mpinmf.parallel.comm import Communicator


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
        owners = np.searchsorted(bounds[1:].astype(numbers.dtype), numbers, side="right").astype(np.int32)
        places, counts = places_in_groups(owners, comm.size)
        if (owners[1:] < owners[:-1]).any():
            places += (counts.cumsum() - counts)[owners]
            rows, given, numbers = join_rows(rows, places, len(places)), numbers, np.empty_like(numbers)
            numbers[places] = given
        rows, numbers = comm.alltoallv(rows, counts)[0], comm.alltoallv(numbers, counts)[0]
    first, last = bounds[comm.rank : comm.rank + 2].tolist()
    if len(numbers) == last - first and (numbers[1:] > numbers[:-1]).all():
        return rows
    return join_rows(rows, numbers - first, last - first)


def assemble_layers(comm: Communicator, rows: Csr, bounds: Array) -> Csr:
    """`assemble_rows` where every rank has a piece of every row. Communicates."""
    if comm.size == 1:
        return rows
    count = int(bounds[comm.rank + 1] - bounds[comm.rank])
    arrived = comm.alltoallv(rows, np.diff(bounds))[0]
    return join_rows(arrived, np.tile(np.arange(count, dtype=np.int32), comm.size), count)
