"""Rows of dense and sparse arrays as the plain buffers that MPI moves."""

from collections.abc import Callable
from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI

from mpinmf.arrays import Array
from mpinmf.kernels.csr import as_csr, as_scipy


class Spans(NamedTuple):
    """For each rank, how many rows of a buffer are its own, and where they start."""

    counts: Array
    starts: Array

    @classmethod
    def consecutive(cls, counts: Any) -> "Spans":
        counts = np.asarray(counts, np.int64)
        return cls(counts, counts.cumsum() - counts)

    def of_entries(self, indptr: Array) -> "Spans":
        """The same rows' entries in a CSR matrix."""
        starts = indptr[self.starts]
        return Spans(indptr[self.starts + self.counts] - starts, starts)


Collective = Callable[[Array, Spans, Array, Spans], None]
"""Fills a receive buffer from a send buffer, given each with its spans."""


def row_bytes(array: Array) -> int:
    return array.itemsize * prod(array.shape[1:])


@cache
def _bytes_type(size: int) -> MPI.Datatype:
    return MPI.BYTE.Create_contiguous(size).Commit()


def row_type(array: Array) -> MPI.Datatype:
    """One row as an MPI type, which keeps counts small however long the message."""
    return _bytes_type(row_bytes(array))


def height(rows: Any) -> int:
    return len(rows[0]) - 1 if isinstance(rows, tuple) else rows.shape[0]


def dtype_of(rows: Any) -> np.dtype:
    return (rows[2] if isinstance(rows, tuple) else rows).dtype


def no_rows(rows: Any) -> Any:
    """Empty `Rows` of the same kind."""
    return (np.zeros(1, np.int64), rows[1][:0], rows[2][:0]) if isinstance(rows, tuple) else rows[:0]


def transfer(collective: Collective, rows: Any, sent: Spans, received: Spans, dtype: np.dtype) -> Any:
    """The `Rows` that arrive. Sparse ones travel as lengths, column indices and values. Communicates."""
    if isinstance(rows, np.ndarray):
        arrived = np.empty((int(received.counts.sum()), *rows.shape[1:]), dtype)
        if row_bytes(rows):
            collective(np.ascontiguousarray(rows, dtype), sent, arrived, received)
        return arrived
    indptr, indices, data = rows if isinstance(rows, tuple) else as_csr(rows)
    index = np.dtype(np.int32)
    lengths = transfer(collective, np.diff(indptr), sent, received, index)
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    entries = sent.of_entries(indptr), received.of_entries(offsets)
    matrix = (
        offsets,
        transfer(collective, indices, *entries, index),
        transfer(collective, data, *entries, dtype),
    )
    return matrix if isinstance(rows, tuple) else as_scipy(matrix, rows.shape[1])
