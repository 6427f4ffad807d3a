"""One pass over a tile of rows, under a loss that is a function of each entry a and its fitted value p.

Vectors run across the rows, so a *line* has one number for each row of the tile, and the partner's entries
are broadcast. W H is formed a few columns at a time, and never leaves the first-level cache. Every loss here
has the slope c (p - a), for a weight c that depends on p.
"""

from typing import Any, NamedTuple

import numpy as np

from mpinmf.arrays import Array, DenseOrSparse
from mpinmf.kernels.buffers import aligned_empty
from mpinmf.kernels.elementary import exponential
from mpinmf.kernels.jit import helper, inlined
from mpinmf.kernels.simd import (
    VECTOR_BYTES,
    add_widened,
    at,
    lanes,
    load,
    logarithm,
    maximum,
    multiply_add,
    prefetch,
    store,
    zeros,
)

LINE_BYTES = 2 * VECTOR_BYTES
BLOCK = 4
"""The columns and the components are padded to a multiple of this."""
CHUNK = 64
POWER, ITAKURA_SAITO, KULLBACK_LEIBLER, CORRENTROPY = range(4)
LOSS, PARTS, DIAGONAL, HESSIAN = range(4)
"""What a pass finds beside the loss: nothing, the gradient's two parts, or the gradient and curvatures."""


class Formula(NamedTuple):
    kind: int
    parameter: float
    """Beta, or 1 / (2 sigma^2) under correntropy."""
    floor: float
    """Fitted values count as at least this."""
    kept: float = 0.0
    """A step leaves an entry this share of itself: near p = 0, a divergence is nothing like a parabola."""
    negligible: float = 0.0
    """But an entry that has less than this share of its row's fit may become zero."""


@inlined
def line_at(lines: Any, index: int) -> Any:
    return at(lines, 2 * lanes(lines) * index)


@inlined
def get(lines: Any, index: int) -> Any:
    return load(line_at(lines, index), 2, None)


@inlined
def put(lines: Any, index: int, line: Any) -> None:
    store(line_at(lines, index), line, None)


@helper
def clear(lines: Any, count: int) -> None:
    for index in range(count):
        put(lines, index, zeros(lines, 2))


@helper
def _add_products(lines: Any, count: int, factor: Any, step: int, gap: int, out: Any, outs: int) -> None:
    """out[q] += the sum over t of lines[t] factor[t step + q gap]."""
    for q in range(0, outs, BLOCK):
        a = b = c = d = zeros(lines, 2)
        for t in range(count):
            line, row = get(lines, t), at(factor, t * step + q * gap)
            a, b = multiply_add(row[0], line, a), multiply_add(row[gap], line, b)
            c, d = multiply_add(row[2 * gap], line, c), multiply_add(row[3 * gap], line, d)
        put(out, q, get(out, q) + a)
        put(out, q + 1, get(out, q + 1) + b)
        put(out, q + 2, get(out, q + 2) + c)
        put(out, q + 3, get(out, q + 3) + d)


@inlined
def _entry(formula: Formula, a: Any, fitted: Any, one: Any) -> tuple[Any, Any, Any]:
    """The loss, less any term in a alone under POWER; the weight c; and the second derivative over c."""
    kind, parameter, floor = formula[:3]
    if kind == CORRENTROPY:
        half_square = (a - fitted) * (a - fitted) * parameter
        weight = exponential(half_square * -1)
        return (one - weight) * (0.5 / parameter), weight, one - half_square * 2
    p = maximum(fitted, floor)
    inverse = one / p
    ratio = a * inverse
    if kind == ITAKURA_SAITO:
        return ratio - 1 - logarithm(ratio), inverse * inverse, ratio * 2 - 1
    if kind == KULLBACK_LEIBLER:
        return a * logarithm(ratio) + (fitted - a), inverse, ratio
    slope = exponential(logarithm(p) * (parameter - 1))
    loss = slope * (fitted * (1 / parameter) - a * (1 / (parameter - 1)))
    return loss, slope * inverse, ratio * (2 - parameter) + (parameter - 1)


@helper
def add_pass(tile: Any, formula: Formula, x: Any, wanted: int, least: float, found: Any, sums: Any) -> None:
    """For the k lines `x`. A second derivative counts as at least `least` times c.

    `found` gets k lines of the gradient and k of its derivatives' diagonal, or the k lines each that raise
    and lower the gradient. For the HESSIAN, k x k lines follow, of which the lower triangle is filled.
    `sums` are three float64 lines: the loss, the squared error, and the sum of c p^2.
    """
    data, weights, is_weighted, n, other, squares, k, first = tile
    second, third, height = line_at(first, CHUNK), line_at(first, 2 * CHUNK), 2 * lanes(x)
    if wanted != LOSS:
        clear(found, 2 * k + k * k * (wanted == HESSIAN))
    for place in range(3 * height):
        sums[place] = 0
    for start in range(0, n, CHUNK):
        count, partner = min(CHUNK, n - start), at(other, start * k)
        clear(first, CHUNK)
        _add_products(x, k, partner, 1, k, first, count)
        losses = errors = sizes = zeros(x, 2)
        for j in range(count):
            prefetch(line_at(data, start + j + CHUNK))
            prefetch(at(line_at(data, start + j + CHUNK), lanes(x)))
            a, p = get(data, start + j), get(first, j)
            loss, c, bend = _entry(formula, a, p, zeros(x, 2) + 1)
            error = (p - a) * (p - a)
            if is_weighted:
                weight = get(weights, start + j)
                loss, c, error = loss * weight, c * weight, error * weight
            losses, errors, sizes = losses + loss, errors + error, multiply_add(c * p, p, sizes)
            p = maximum(p, formula.floor)
            put(first, j, c * p if wanted == PARTS else c * (p - a))
            put(second, j, c * a if wanted == PARTS else c * maximum(bend, least))
        add_widened(sums, losses)
        add_widened(at(sums, height), errors)
        add_widened(at(sums, 2 * height), sizes)
        if wanted != LOSS:
            _add_products(first, count, partner, k, 1, found, k)
            against = partner if wanted == PARTS else at(squares, start * k)
            _add_products(second, count, against, k, 1, line_at(found, k), k)
        for row in range(k if wanted == HESSIAN else 0):
            for j in range(count):
                put(third, j, get(second, j) * partner[j * k + row])
            _add_products(third, count, partner, k, 1, line_at(found, (2 + row) * k), row)


def packed_partner(other: Array, scale: float) -> Array:
    """The n x k `other` times `scale`, and the squares of that, padded with zeros and stacked."""
    n, k = other.shape
    packed = np.zeros((2, -(-n // BLOCK) * BLOCK, -(-k // BLOCK) * BLOCK), other.dtype)
    np.multiply(other, scale, out=packed[0, :n, :k])
    np.square(packed[0], out=packed[1])
    return packed


def as_tiles(rows: DenseOrSparse, scale: float) -> Array:
    """The m x n `rows` times `scale`, as tiles x n x height. Copies of the last row fill them up."""
    (m, n), height = rows.shape, LINE_BYTES // rows.dtype.itemsize
    whole, rest = divmod(m, height)
    tiles = aligned_empty((-(-m // height) * n, height), rows.dtype).reshape(-1, n, height)
    if isinstance(rows, np.ndarray):
        np.multiply(rows[: m - rest].reshape(whole, height, n).transpose(0, 2, 1), scale, out=tiles[:whole])
        tiles[whole:, :, :rest] = rows[m - rest :].T * scale
    else:
        tiles[:] = 0
        numbers, lengths = np.arange(m), np.diff(rows.indptr)
        places = np.repeat(numbers // height * (n * height) + numbers % height, lengths)
        tiles.reshape(-1)[places + rows.indices * np.int64(height)] = rows.data * scale
    tiles[whole:, :, rest:] = tiles[whole:, :, rest - 1, None]
    return tiles
