"""Sums over a factor's rows: its Gram matrix, and its inner product with another array.

Short runs of rows are summed in the factor's precision and then added up in float64. The runs do
not depend on the number of threads, so neither does the rounding.
"""

from typing import Any

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.jit import helper, kernel, reassociated, share, threaded
from mpinmf.kernels.simd import add_widened, at, lanes, load, multiply_add, pointer, zeros

_RUN = 128
_MOST_CHUNKS = 48
_WORK_PER_CHUNK = 100_000
_WIDEST_WITHOUT_BLAS = 64


def _block_for(vectors: int) -> Any:
    """Make the loop that adds a block of 4 rows by `vectors` registers to a Gram matrix."""

    @helper
    def add_block(run: Any, rows: int, k: int, top: int, left: int, total: Any, stride: int) -> None:
        second, third, fourth = min(top + 1, k - 1), min(top + 2, k - 1), min(top + 3, k - 1)
        a = b = c = d = zeros(run, vectors)
        for i in range(rows):
            row = at(run, i * k)
            value = load(at(row, left), vectors, k - left)
            a, b = multiply_add(row[top], value, a), multiply_add(row[second], value, b)
            c, d = multiply_add(row[third], value, c), multiply_add(row[fourth], value, d)
        add_widened(at(total, top * stride + left), a)
        add_widened(at(total, (top + 1) * stride + left), b)
        add_widened(at(total, (top + 2) * stride + left), c)
        add_widened(at(total, (top + 3) * stride + left), d)

    return add_block


_NARROW, _WIDE = _block_for(1), _block_for(2)


@threaded
def _gram_chunks(part: int, parts: int, factor: Array, totals: Array) -> None:
    rows, k = factor.shape
    chunks, _, stride = totals.shape
    step = lanes(pointer(factor))
    for chunk in range(*share(part, parts, chunks)):
        total = at(pointer(totals), chunk * totals.shape[1] * stride)
        first, last = share(chunk, chunks, rows)
        for start in range(first, last, _RUN):
            run, count = at(pointer(factor), start * k), min(_RUN, last - start)
            for top in range(0, k, 4):
                for left in range(top, k, 2 * step):
                    if k - left > step:
                        _WIDE(run, count, k, top, left, total, stride)
                    else:
                        _NARROW(run, count, k, top, left, total, stride)


@kernel
def _merge_upper_triangles(totals: Array, out: Array) -> None:
    for chunk in range(len(totals)):
        for i in range(len(out)):
            for j in range(i, len(out)):
                out[i, j] += totals[chunk, i, j]
    for i in range(len(out)):
        for j in range(i):
            out[i, j] = out[j, i]


def _chunks(work: int) -> int:
    return min(_MOST_CHUNKS, 1 + work // _WORK_PER_CHUNK)


def gram(factor: Array) -> Array:
    """factor.T @ factor in float64, for a C-contiguous m x k factor."""
    rows, k = factor.shape
    out = np.zeros((k, k))
    if k > _WIDEST_WITHOUT_BLAS:
        for start in range(0, rows, 64 * _RUN):
            block = factor[start : start + 64 * _RUN]
            out += block.T @ block
        return out
    work = rows * k * (k + 8) // 2
    # Blocks overhang the matrix by up to 3 rows and one vector.
    totals = np.zeros((min(_chunks(work), 1 + rows // (2 * _RUN)), k + 3, k + 16))
    _gram_chunks(work, factor, totals)
    _merge_upper_triangles(totals, out)
    return out


@reassociated
def _dot(left: Any, right: Any, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += np.float64(left[i]) * np.float64(right[i])
    return total


@threaded
def _inner_chunks(part: int, parts: int, left: Array, right: Array, totals: Array) -> None:
    for chunk in range(*share(part, parts, len(totals))):
        first, last = share(chunk, len(totals), left.size)
        totals[chunk] = _dot(at(pointer(left), first), at(pointer(right), first), last - first)


def inner(left: Array, right: Array) -> float:
    """The sum of left * right in float64, for C-contiguous two-dimensional arrays."""
    work = 4 * left.size
    totals = np.empty(_chunks(work))
    _inner_chunks(work, left, right, totals)
    return sum(totals.tolist())


@reassociated
def _sum_and_squares(values: Any, count: int) -> tuple[float, float]:
    total = squares = 0.0
    for i in range(count):
        total += np.float64(values[i])
        squares += np.float64(values[i]) * np.float64(values[i])
    return total, squares


@threaded
def _sum_chunks(part: int, parts: int, values: Array, totals: Array) -> None:
    for chunk in range(*share(part, parts, len(totals))):
        first, last = share(chunk, len(totals), len(values))
        totals[chunk, 0], totals[chunk, 1] = _sum_and_squares(at(pointer(values), first), last - first)


def sum_and_squares(values: Array) -> Array:
    """The sum of a contiguous array's entries and the sum of their squares, in float64."""
    flat = values.ravel(order="K").view()
    flat.flags.writeable = False  # so that read-only input needs no second compilation
    totals = np.empty((_chunks(4 * flat.size), 2))
    _sum_chunks(4 * flat.size, flat, totals)
    return totals.sum(axis=0)
