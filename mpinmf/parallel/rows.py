"""Moving the rows of a dense or sparse array between ranks. Results may share memory with what was given."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from mpinmf.arrays import Array, DenseOrSparse, Sparse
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


def weighted_bounds(comm: Communicator, weights: Array, parts: int) -> Array:
    """Like `even_bounds`, for the ranks' items in turn, with positive whole `weights`. Communicates."""
    totals = np.cumsum([0, *comm.allgather(int(weights.sum()))])
    middles = 2 * (totals[comm.rank] + weights.cumsum()) - weights
    return comm.allreduce(middles.searchsorted(2 * even_bounds(totals[-1], parts)), "distribute")


def _is_range(numbers: Array, first: int, count: int) -> bool:
    return np.array_equal(numbers, np.arange(first, first + count))


def _take(array: DenseOrSparse, numbers: Array) -> DenseOrSparse:
    """Rows of an array, without a copy where they are all of them."""
    if _is_range(numbers, 0, array.shape[0]):
        return array
    return array.take(numbers, axis=0) if isinstance(array, np.ndarray) else array[numbers]


def _placed(rows: DenseOrSparse, places: Array, count: int) -> DenseOrSparse:
    """`count` rows, which are `rows` at the distinct `places` and zero elsewhere."""
    if _is_range(places, 0, count):
        return rows
    sources = np.full(count, -1)
    sources[places] = np.arange(len(places))
    if len(places) == count:
        return _take(rows, sources)
    if isinstance(rows, np.ndarray):
        whole = np.zeros((count, *rows.shape[1:]), rows.dtype)
        whole[places] = rows
        return whole
    # A last, empty row stands in for those that nobody has.
    padded = (rows.data, rows.indices, np.append(rows.indptr, rows.indptr[-1]))
    return csr_array(padded, (len(places) + 1, rows.shape[1]))[sources]


def send_rows(comm: Communicator, local: DenseOrSparse, owners: Array) -> DenseOrSparse:
    """The rows whose `owners` name this rank, by sender and then in their order. Communicates."""
    order = np.argsort(owners.astype(np.min_scalar_type(comm.size)), kind="stable")
    return comm.alltoallv(_take(local, order), np.bincount(owners, minlength=comm.size))[0]


def shift_rows(comm: Communicator, local: DenseOrSparse, bounds: Array, new_bounds: Array) -> DenseOrSparse:
    """From the rows bounds[r]:bounds[r + 1] on rank r to those that `new_bounds` say. Communicates."""
    if np.array_equal(bounds, new_bounds):
        return local
    if new_bounds[1] == bounds[-1]:
        return comm.gatherv(local)
    if bounds[1] == bounds[-1]:
        return comm.scatterv(local, np.diff(new_bounds))
    return comm.alltoallv(local, np.diff(np.clip(new_bounds, bounds[comm.rank], bounds[comm.rank + 1])))[0]


def rows_to_ranges(comm: Communicator, local: DenseOrSparse, held: Array, bounds: Array) -> DenseOrSparse:
    """The rows bounds[r]:bounds[r + 1] on rank r. Communicates.

    `local` has the rows numbered `held`. No row is held twice, and one that no rank holds is zero.
    """
    if (present := _bounds_of(comm, held)) is not None and present[-1] == bounds[-1]:
        return shift_rows(comm, local, present, bounds)
    if comm.size > 1 and bounds[1] == bounds[-1]:
        # All ranks put the rows in order, and the root only receives.
        return comm.gatherv(rows_to_ranges(comm, local, held, even_bounds(bounds[-1], comm.size)))
    order = np.argsort(held, kind="stable")
    numbers = held[order]
    counts = np.diff(numbers.searchsorted(bounds))
    rows, numbers = comm.alltoallv(_take(local, order), counts)[0], comm.alltoallv(numbers, counts)[0]
    first, last = bounds[comm.rank : comm.rank + 2]
    return _placed(rows, numbers - first, last - first)


def _bounds_of(comm: Communicator, held: Array) -> Array | None:
    """The ranks' ranges, if their rows are 0, 1, 2 and so on. Communicates."""
    first = int(held[0]) if len(held) else 0
    found = comm.allgather((first if _is_range(held, first, len(held)) else -1, len(held)))
    firsts, counts = np.transpose(found)
    bounds = np.append(0, counts.cumsum())
    return bounds if ((firsts == bounds[:-1]) | (counts == 0)).all() else None


def rows_to_root(comm: Communicator, local: DenseOrSparse, held: Array, count: int) -> DenseOrSparse:
    """All `count` rows on the root, and none elsewhere. Communicates."""
    return rows_to_ranges(comm, local, held, np.array([0] + [count] * comm.size))


def fetch_rows(comm: Communicator, local: DenseOrSparse, bounds: Array, wanted: Array) -> DenseOrSparse:
    """The rows `wanted`, in that order, where rank r has the rows bounds[r]:bounds[r + 1]. Communicates."""
    if comm.size == 1:
        return _take(local, wanted)
    order = np.argsort(wanted, kind="stable")
    numbers = wanted[order]
    asked, counts = comm.alltoallv(numbers, np.diff(numbers.searchsorted(bounds)))
    return _placed(comm.alltoallv(_take(local, asked - bounds[comm.rank]), counts)[0], order, len(order))


def scatter_rows(comm: Communicator, whole: Any, own: Array) -> DenseOrSparse:
    """The rows `own` of an array that only the root has. Communicates."""
    bounds = even_bounds(comm.broadcast(whole.shape[0] if comm.is_root else None), comm.size)
    return fetch_rows(comm, comm.scatterv(whole, np.diff(bounds)), bounds, own)


def move_rows(
    comm: Communicator,
    local: DenseOrSparse,
    held: Array,
    wanted: Callable[[int], Array],
) -> DenseOrSparse:
    """`fetch_rows` for this rank's rows `wanted(rank)`, from rows as `rows_to_ranges` takes them.

    Communicates.
    """
    own = wanted(comm.rank)
    count = 1 + max(comm.allgather(int(max(held.max(initial=-1), own.max(initial=-1)))))
    bounds = _bounds_of(comm, held)
    if bounds is None or bounds[-1] < count:
        bounds = even_bounds(count, comm.size)
        local = rows_to_ranges(comm, local, held, bounds)
    return fetch_rows(comm, local, bounds, own)


def send_columns(comm: Communicator, local: Sparse, owners: Array) -> Sparse:
    """The columns whose int32 `owners` name this rank, of the ranks' rows one after another. Communicates."""
    # Readers use this module, and need not wait for numba.
    from mpinmf.kernels.blocks import cut_blocks

    blocks = cut_blocks(as_csr(local), np.zeros(local.shape[0], np.int32), owners, (1, comm.size))
    arrived = comm.alltoallv(blocks, np.full(comm.size, local.shape[0]))[0]
    return as_scipy(arrived, int(np.count_nonzero(owners == comm.rank)))


def columns_to_ranges(comm: Communicator, local: DenseOrSparse, bounds: Array) -> DenseOrSparse:
    """The columns bounds[r]:bounds[r + 1] on rank r, of the ranks' rows one after another. Communicates."""
    if comm.size == 1:
        return local
    height, widths = local.shape[0], np.diff(bounds)
    if not isinstance(local, np.ndarray):
        return send_columns(comm, local, np.repeat(np.arange(comm.size, dtype=np.int32), widths))
    slabs = np.empty(local.size, local.dtype)
    for left, width in zip(bounds, widths, strict=False):
        slabs[left * height : (left + width) * height].reshape(height, width)[:] = local[
            :, left : left + width
        ]
    del local
    return comm.alltoallv(slabs, height * widths)[0].reshape(sum(comm.allgather(height)), widths[comm.rank])
