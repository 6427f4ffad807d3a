"""Sparse times dense, with each output row accumulated in registers."""

from typing import Any

from mpinmf.arrays import Array
from mpinmf.kernels.buffers import CACHE_LINE, aligned_empty
from mpinmf.kernels.jit import helper, inlined, share, share_of_rows, threaded
from mpinmf.kernels.simd import VECTOR_BYTES, at, lanes, load, multiply_add, pointer, prefetch, store, zeros

_PANEL_BYTES = 8 * VECTOR_BYTES
_LOOK_AHEAD = 16
_READS_THAT_REPAY_A_COPY = 12


def _loop_for(vectors: int) -> Any:
    """Make the loop for a panel of output columns that is `vectors` registers wide."""
    # Narrow panels have enough loads in flight without being told what comes next.
    lines = -(-vectors * VECTOR_BYTES // CACHE_LINE) if vectors > 2 else 0

    @inlined
    def add(total: Any, entry: int, end: int, indices: Any, data: Any, panel: Any, n: int, width: int) -> Any:
        coming = at(panel, indices[min(entry + _LOOK_AHEAD, end)] * n)
        for line in range(lines):
            prefetch(at(coming, line * lanes(panel) * CACHE_LINE // VECTOR_BYTES))
        return multiply_add(data[entry], load(at(panel, indices[entry] * n), vectors, width), total)

    @helper
    def multiply(
        first: int, last: int, matrix: Any, panel: Any, n: int, out: Any, k: int, width: int
    ) -> None:
        indptr, indices, data = matrix
        end = indptr[last] - 1
        for row in range(first, last):
            total = zeros(panel, vectors)
            for entry in range(indptr[row], indptr[row + 1]):
                total = add(total, entry, end, indices, data, panel, n, width)
            store(at(out, row * k), total, width)

    return multiply


_ONE, _TWO, _THREE, _FOUR, _FIVE, _SIX, _SEVEN, _EIGHT = map(_loop_for, range(1, 9))


@threaded
def _multiply_panel(
    part: int,
    parts: int,
    indptr: Array,
    indices: Array,
    data: Array,
    dense: Array,
    dense_left: int,
    out: Array,
    out_left: int,
    width: int,
) -> None:
    first, last = share_of_rows(part, parts, pointer(indptr), len(out))
    matrix = (pointer(indptr), pointer(indices), pointer(data))
    panel, target = at(pointer(dense), dense_left), at(pointer(out), out_left)
    job = (first, last, matrix, panel, dense.shape[1], target, out.shape[1], width)
    vectors = -(-width // lanes(panel))
    if vectors == 1:
        _ONE(*job)
    elif vectors == 2:
        _TWO(*job)
    elif vectors == 3:
        _THREE(*job)
    elif vectors == 4:
        _FOUR(*job)
    elif vectors == 5:
        _FIVE(*job)
    elif vectors == 6:
        _SIX(*job)
    elif vectors == 7:
        _SEVEN(*job)
    else:
        _EIGHT(*job)


@threaded
def _copy_panel(part: int, parts: int, dense: Array, left: int, width: int, panel: Array) -> None:
    for row in range(*share(part, parts, len(dense))):
        source, target = (
            at(pointer(dense), row * dense.shape[1] + left),
            at(pointer(panel), row * panel.shape[1]),
        )
        for j in range(width):
            target[j] = source[j]


def sparse_product(indptr: Array, indices: Array, data: Array, dense: Array, out: Array) -> None:
    """out (m x k) = A @ dense (n x k), for A in CSR form. The dense arrays are C-contiguous."""
    n, k = dense.shape
    work = 2 * (len(data) + len(out))
    panels = -(-k * out.itemsize // _PANEL_BYTES)
    # Panels are whole cache lines, or whole vectors if there is only one.
    step = (CACHE_LINE if panels > 1 else VECTOR_BYTES) // out.itemsize
    steps = -(-k // step)
    # The product is bound by cache bandwidth, and a copied panel is compact and aligned.
    copied = (panels > 1 or k % step > 0) and len(data) > _READS_THAT_REPAY_A_COPY * n
    panel = aligned_empty((n, step * -(-steps // panels)), out.dtype) if copied else dense
    for index in range(panels):
        left = step * (steps * index // panels)
        width = min(step * (steps * (index + 1) // panels), k) - left
        if copied:
            _copy_panel(4 * n * width, dense, left, width, panel)
        _multiply_panel(work * width, indptr, indices, data, panel, 0 if copied else left, out, left, width)
