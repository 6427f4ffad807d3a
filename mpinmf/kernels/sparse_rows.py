"""Products of sparse matrices, row by row (Gustavson), in float64.

A row is summed in a dense array while a bitmap records its pattern, which then comes out sorted.
The rows are cut into chunks that do not depend on the thread count. Each chunk writes into its own
stretch of the output, and one that runs out of room says how much it needs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from mpinmf.arrays import Array
from mpinmf.kernels.csr import Csr
from mpinmf.kernels.jit import helper, inlined, kernel, threaded
from mpinmf.kernels.simd import pointer
from mpinmf.runtime.memory import require_memory

_MOST_CHUNKS = 240
_ENTRIES_PER_CHUNK = 2000


@inlined
def pointers(indptr: Array, indices: Array, data: Array) -> tuple[Any, Any, Any]:
    return pointer(indptr), pointer(indices), pointer(data)


@inlined
def mark(bitmap: Any, j: int) -> None:
    bitmap[j >> 6] |= 1 << (j & 63)


@inlined
def add_product_row(left: Any, row: int, right: Any, sums: Any, stride: int, bitmap: Any) -> None:
    """Add a row of left @ right to every `stride`-th of `sums`, and mark its pattern."""
    indptr, indices, data = left
    right_indptr, right_indices, right_data = right
    for entry in range(indptr[row], indptr[row + 1]):
        value, first, last = data[entry], right_indptr[indices[entry]], right_indptr[indices[entry] + 1]
        for other in range(first, last):
            j = right_indices[other]
            sums[j * stride] += value * right_data[other]
            mark(bitmap, j)


@helper
def drain(bitmap: Any, words: int, pattern: Any) -> int:
    """Move the marks to `pattern`, ascending, and return how many there are."""
    size = 0
    for index in range(words):
        word = bitmap[index]
        if word:
            bitmap[index] = 0
            while word:
                pattern[size] = 64 * index + trailing_zeros(word)
                size += 1
                word &= word - 1
    return size


def chunk_bounds(indptr: Array) -> Array:
    """The first row of each chunk, and the end: about equal numbers of rows plus entries."""
    load = indptr + np.arange(len(indptr))
    chunks = min(_MOST_CHUNKS, 1 + int(load[-1]) // _ENTRIES_PER_CHUNK)
    return np.searchsorted(load, load[-1] * np.arange(chunks + 1) // chunks)


@kernel
def _close_gaps(starts: Array, sizes: Array, indices: Array, values: Array) -> None:
    end = 0
    for chunk in range(len(sizes)):
        for entry in range(starts[chunk], starts[chunk] + sizes[chunk]):
            indices[end] = indices[entry]
            for layer in range(len(values)):
                values[layer, end] = values[layer, entry]
            end += 1


def build_rows(
    fill: Callable[..., None], bounds: Array, room: Array, layers: int
) -> tuple[Array, Array, Array]:
    """Offsets, indices and `layers` rows of values, from a kernel that writes rows chunk by chunk.

    `fill(starts, counts, indices, values)` puts each row's length in counts[row + 1], and its entries
    from starts[chunk] on, never passing starts[chunk + 1]; the last slot is spare. `room` is the first guess.
    """
    counts, room = np.zeros(bounds[-1] + 1, np.int64), room + 1
    while True:
        starts = np.concatenate(([0], np.cumsum(room)))
        indices, values = np.empty(starts[-1], np.int32), np.empty((layers, starts[-1]))
        fill(starts, counts, indices, values)
        indptr = np.cumsum(counts)
        sizes = np.diff(indptr[bounds])
        if (sizes < room).all():
            _close_gaps(starts, sizes, indices, values)
            return indptr, indices[: indptr[-1]], values[:, : indptr[-1]]
        room = sizes + 1
        require_memory(
            int(room.sum()) * (4 + 8 * layers), "a sparse factor that has filled in", "Use a smaller k."
        )


@threaded
def _multiply(
    part: int,
    parts: int,
    left_indptr: Array,
    left_indices: Array,
    left_data: Array,
    right_indptr: Array,
    right_indices: Array,
    right_data: Array,
    k: int,
    bounds: Array,
    starts: Array,
    counts: Array,
    indices: Array,
    values: Array,
) -> None:
    left = pointers(left_indptr, left_indices, left_data)
    right = pointers(right_indptr, right_indices, right_data)
    sums, bitmap, pattern = np.zeros(k), np.zeros(k // 64 + 1, np.int64), np.empty(k, np.int64)
    for chunk in range(part, len(bounds) - 1, parts):
        end = starts[chunk]
        for row in range(bounds[chunk], bounds[chunk + 1]):
            add_product_row(left, row, right, pointer(sums), 1, pointer(bitmap))
            size = drain(pointer(bitmap), len(bitmap), pointer(pattern))
            counts[row + 1] = size
            for place in range(size):
                j = pattern[place]
                if end < starts[chunk + 1]:
                    indices[end], values[0, end] = j, sums[j]
                    end += 1
                sums[j] = 0


def multiply(left: Csr, right: Csr, k: int) -> Csr:
    """left @ right, which has k columns."""
    bounds = chunk_bounds(left[0])
    per_entry = 1 + len(right[1]) // max(1, len(right[0]) - 1)
    # Room that is never written costs no memory.
    room = np.minimum(np.diff(bounds) * k, 2 * per_entry * np.diff(left[0][bounds]) + k)
    work = 32 * per_entry * len(left[1])
    indptr, indices, values = build_rows(
        lambda *out: _multiply(work, *left, *right, k, bounds, *out), bounds, room, 1
    )
    return indptr, indices, values[0]
