"""Moving the rows of a dense or sparse array between ranks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from mpinmf.arrays import Array, DenseOrSparse
from mpinmf.kernels.csr import as_csr, as_scipy
from mpinmf.parallel.comm import Communicator


def even_bounds(count: int, parts: int) -> Array:
    """Where `parts` consecutive, nearly equal ranges of `count` items begin, and where the last ends."""
    return count * np.arange(parts + 1) // parts


def count_indices(indices: Array, n: int) -> Array:
    """How often each of 0 to n - 1 occurs. In slices, because bincount widens what it is given to 64 bits."""
    step = max(n, 1 << 20)
    slices = (
        np.bincount(indices[start : start + step], minlength=n) for start in range(0, len(indices), step)
    )
    return sum(slices, np.zeros(n, np.int64))


def _take(array: DenseOrSparse, indices: Array, axis: int) -> DenseOrSparse:
    """Rows or columns of an array, without a copy where they are all of them or a dense range."""
    chosen: Array | slice = indices
    if len(indices) and (np.diff(indices) == 1).all():
        if len(indices) == array.shape[axis]:
            return array
        chosen = slice(int(indices[0]), int(indices[-1]) + 1)
    elif axis and not isinstance(array, np.ndarray):
        # Readers use this module, and need not wait for numba.
        from mpinmf.kernels.columns import take_columns

        return as_scipy(take_columns(as_csr(array), array.shape[1], indices), len(indices))
    return array[:, chosen] if axis else array[chosen]


def move_rows(
    comm: Communicator,
    local: DenseOrSparse,
    held: Array,
    wanted: Callable[[int], Array],
    columns: Callable[[int], Array] | None = None,
) -> DenseOrSparse:
    """This rank's rows `wanted(rank)`, in that order, of an array that is spread by rows. Communicates.

    `local` has the rows numbered `held`. No row is held twice, and one that no rank holds is zero.
    `columns(rank)` picks columns too. The result may share memory with `local`.
    """
    by_number = np.argsort(held, kind="stable")
    ascending = held[by_number]

    def sendbuf(rank: int) -> tuple[Array, DenseOrSparse] | None:
        if not len(held):
            return None
        rows = wanted(rank)
        positions = np.minimum(np.searchsorted(ascending, rows), len(held) - 1)
        places = np.flatnonzero(ascending[positions] == rows)
        if not len(places):
            return None
        found = _take(local, by_number[positions[places]], 0)
        return places, found if columns is None else _take(found, columns(rank), 1)

    buffers = [received for received in comm.alltoall(sendbuf) if received is not None]
    shape = (len(wanted(comm.rank)), local.shape[1] if columns is None else len(columns(comm.rank)))
    if len(buffers) == 1 and buffers[0][1].shape == shape:
        return buffers[0][1]
    if isinstance(local, np.ndarray):
        whole = np.zeros(shape, local.dtype)
        for places, rows in buffers:
            whole[places] = rows
        return whole
    # A last, empty row stands in for those that nobody sent.
    stacked = vstack(
        [*(rows for _, rows in buffers), csr_array((1, shape[1]), dtype=local.dtype)], format="csr"
    )
    sources = np.full(shape[0], stacked.shape[0] - 1)
    if buffers:
        sources[np.concatenate([places for places, _ in buffers])] = np.arange(stacked.shape[0] - 1)
    del buffers
    return stacked[sources]


def rows_to_ranges(comm: Communicator, local: DenseOrSparse, held: Array, bounds: Array) -> DenseOrSparse:
    """The rows bounds[r]:bounds[r + 1] on rank r. Communicates."""
    return move_rows(comm, local, held, lambda rank: np.arange(*bounds[rank : rank + 2]))


def rows_to_root(comm: Communicator, local: DenseOrSparse, held: Array, count: int) -> DenseOrSparse:
    """All `count` rows on the root, and none elsewhere. Communicates."""
    return rows_to_ranges(comm, local, held, np.array([0] + [count] * comm.size))


def scatter_rows(comm: Communicator, whole: Any, own: Array) -> DenseOrSparse:
    """The rows `own` of an array that only the root has. Communicates."""
    wanted = comm.gather(own)
    return comm.scatter(lambda rank: _take(whole, wanted[rank], 0))
