"""The transpose of a CSR matrix, by a counting sort that threads share."""

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.csr import Csr
from mpinmf.kernels.jit import kernel, share_of_rows, thread_count, threaded
from mpinmf.kernels.simd import at, pointer, prefetch

_LOOK_AHEAD = 12


@threaded
def _count(part: int, parts: int, indptr: Array, indices: Array, counts: Array) -> None:
    for chunk in range(part, len(counts), parts):
        first, last = share_of_rows(chunk, len(counts), pointer(indptr), len(indptr) - 1)
        own, columns = at(pointer(counts), chunk * counts.shape[1]), pointer(indices)
        for entry in range(indptr[first], indptr[last]):
            own[columns[entry]] += 1


@kernel
def _to_places(counts: Array, offsets: Array) -> None:
    """Turn each chunk's count of a column into where its first entry goes."""
    end = 0
    for j in range(counts.shape[1]):
        offsets[j] = end
        for chunk in range(len(counts)):
            counts[chunk, j], end = end, end + counts[chunk, j]
    offsets[-1] = end


@threaded
def _place(
    part: int,
    parts: int,
    indptr: Array,
    indices: Array,
    data: Array,
    places: Array,
    rows: Array,
    values: Array,
) -> None:
    for chunk in range(part, len(places), parts):
        first, last = share_of_rows(chunk, len(places), pointer(indptr), len(indptr) - 1)
        own, columns, end = at(pointer(places), chunk * places.shape[1]), pointer(indices), indptr[last] - 1
        for row in range(first, last):
            for entry in range(indptr[row], indptr[row + 1]):
                coming = own[columns[min(entry + _LOOK_AHEAD, end)]]
                prefetch(at(pointer(rows), coming))
                prefetch(at(pointer(values), coming))
                place = own[columns[entry]]
                own[columns[entry]] = place + 1
                pointer(rows)[place], pointer(values)[place] = row, pointer(data)[entry]


def transpose(matrix: Csr, columns: int) -> Csr:
    """The transpose of a matrix with that many columns. Its rows come out sorted."""
    indptr, indices, data = matrix
    entries = int(indptr[-1])
    # Every chunk counts every column, which must not outweigh the entries.
    counts = np.zeros((min(thread_count(), 1 + entries // (2 * columns + 10_000)), columns), np.int64)
    offsets, rows, values = (
        np.empty(columns + 1, np.int64),
        np.empty(entries, np.int32),
        np.empty(entries, data.dtype),
    )
    _count(8 * entries, indptr, indices, counts)
    _to_places(counts, offsets)
    _place(32 * entries, indptr, indices, data, counts, rows, values)
    return offsets, rows, values
