"""Row updates that form each row's own Gram matrix, for a Gaussian prior that couples its components.

A row x, with fitted values p = x H at its listed entries, minimises x Q x / 2 + linear . x plus either
sum(entries p^2) / 2 or -sum(entries log p). The first is solved exactly. The second takes projected Newton
steps, which are halved until they descend. All numbers are float64.
"""

from inspect import unwrap
from typing import Any, NamedTuple

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.cholesky import System, padded, solve
from mpinmf.kernels.csr import Csr
from mpinmf.kernels.jit import helper, inlined, reassociated, share, share_of_rows, threaded
from mpinmf.kernels.pivoting import pivot_blocks
from mpinmf.kernels.row_tile import short_dot
from mpinmf.kernels.simd import (
    at,
    lane_sum,
    lanes,
    load,
    logarithm,
    multiply_add,
    pointer,
    prefetch,
    scratch_start,
    store,
    zeros,
)

# So many rows of the other factor are gathered at once, and stay in the first cache.
_CHUNK, _LOOK_AHEAD = 48, 12
# Damping, as a share of the diagonal, that keeps a Gram matrix with rounding errors positive definite.
_RIDGE = 2.0**-42
# One step takes no more than this share from any fitted value.
_MOST_DROP = 0.9
# A step that changes no fitted value by this share is sure to descend, and a test might only see rounding.
_SAFE_CHANGE = 0.25
_MOST_HALVINGS = 20

_dot = reassociated(unwrap(short_dot))


class Quadratic(NamedTuple):
    """The Q of row i: shared + scales[i] unlisted + diag(diagonal[i]) + the matrix in spread[i]."""

    shared: Array
    unlisted: Array
    """A Gram matrix of all the other factor, from which negative entries take their part; or zeros."""
    scales: Array
    diagonal: Array
    """With a row for each row of the factor, or one for all."""
    spread: Array
    """Each row has a lower triangle, by rows, or one multiple for the outer square of each of the `axes`."""
    axes: Array
    """k x k with an axis in each row, or 0 x k."""


@inlined
def _add_multiple(target: Any, multiple: float, source: Any, k: int) -> None:
    """`target` has room for whole vectors."""
    for j in range(0, k, lanes(target)):
        total = multiply_add(multiple, load(at(source, j), 1, k - j), load(at(target, j), 1, None))
        store(at(target, j), total, None)


@inlined
def _put_line(lines: Any, place: int, width: int, source: Any, weight: float, k: int) -> None:
    """A line is followed by its multiple."""
    for j in range(0, width, lanes(lines)):
        line = load(at(source, j), 1, k - j)
        store(at(lines, 2 * place * width + j), line, None)
        store(at(lines, (2 * place + 1) * width + j), line * weight, None)


@helper
def _add_outer_squares(gram: Any, stride: int, k: int, lines: Any, width: int, count: int) -> None:
    """Add to the lower triangle, and to some entries beside it, each line times its multiple."""
    for top in range(0, k, 4):
        for left in range(0, min(top + 4, k), lanes(gram)):
            a = b = c = d = zeros(gram, 1)
            for place in range(count):
                line, multiples = (
                    load(at(lines, 2 * place * width + left), 1, None),
                    at(lines, (2 * place + 1) * width + top),
                )
                a, b = multiply_add(multiples[0], line, a), multiply_add(multiples[1], line, b)
                c, d = multiply_add(multiples[2], line, c), multiply_add(multiples[3], line, d)
            block = at(gram, top * stride + left)
            store(block, a + load(block, 1, None), None)
            store(at(block, stride), b + load(at(block, stride), 1, None), None)
            store(at(block, 2 * stride), c + load(at(block, 2 * stride), 1, None), None)
            store(at(block, 3 * stride), d + load(at(block, 3 * stride), 1, None), None)


@helper
def _add_entries(row: Any, x: Any, gram: Any, stride: int, right: Any, floor: float) -> None:
    """Add the entries' curvature to `gram`. With a `floor` they are counts, and move Newton's `right` too."""
    indices, entries, count, ahead, other, k, lines, width, fitted = row
    for first in range(0, count, _CHUNK):
        for e in range(first, min(first + _CHUNK, count)):
            later = at(other, np.int64(indices[min(e + _LOOK_AHEAD, ahead - 1)]) * k)
            for j in range(0, k + 7, 8):
                prefetch(at(later, j))
            line, weight = at(other, np.int64(indices[e]) * k), entries[e]
            if floor:
                fitted[e] = max(_dot(line, x, k), floor)
                _add_multiple(right, 2 * weight / fitted[e], line, k)
                weight /= fitted[e] * fitted[e]
            _put_line(lines, e - first, width, line, weight, k)
        _add_outer_squares(gram, stride, k, lines, width, min(_CHUNK, count - first))


@helper
def _form(square: Any, i: int, quadratic: Any, row: Any, stride: int) -> None:
    """The lower triangle of row i's Q."""
    shared, unlisted, scale, diagonal, spread, axes, has_axes = quadratic
    k, lines, width = row[5:8]
    for a in range(k):
        target = at(square, a * stride)
        for j in range(0, a + 1, lanes(square)):
            store(at(target, j), load(at(shared, a * k + j), 1, k - j), None)
        _add_multiple(target, scale, at(unlisted, a * k), a + 1)
        if not has_axes:
            _add_multiple(target, 1.0, at(spread, a * (a + 1) // 2), a + 1)
        target[a] += diagonal[a]
    for first in range(0, k if has_axes else 0, _CHUNK):
        for a in range(first, min(first + _CHUNK, k)):
            _put_line(lines, a - first, width, at(axes, a * k), spread[a], k)
        _add_outer_squares(square, stride, k, lines, width, min(_CHUNK, k - first))


@helper
def _bilinear(square: Any, stride: int, left: Any, right: Any, k: int) -> float:
    """For the symmetric matrix with that lower triangle."""
    total = 0.0
    for a in range(k):
        line = at(square, a * stride)
        total += left[a] * _dot(line, right, a + 1) + right[a] * _dot(line, left, a)
    return total


@helper
def _minimise(
    system: System, square: Any, unlisted: Any, x: Any, right: Any, spare: Any, held: int, signed: bool
) -> None:
    """Solve for x[held:], where `square` is the lower triangle of the whole Gram matrix."""
    free, stride, gram = system.k, system.stride, system.gram
    for a in range(free):
        line = at(square, (held + a) * stride + held)
        for b in range(a):
            gram[a * stride + b] = gram[b * stride + a] = line[b]
        ridge = _RIDGE * max(line[a], unlisted[(held + a) * (held + free + 1)]) or 1.0
        gram[a * stride + a] = max(line[a], 0.0) + ridge
        right[held + a] += ridge * x[held + a] - _dot(at(line, -held), x, held)
    system.factored[0] = -1
    if not signed:
        pivot_blocks(system, at(x, held), at(right, held), spare, 1)
        return
    for a in range(free):
        system.members[a] = a
    solve(system, free, at(right, held))
    for a in range(free):
        x[held + a] = system.values[a]


@helper
def _step_length(row: Any, direction: Any, slope: float, bend: float) -> float:
    """How far to go, where all but the logarithms change by slope t + bend t^2 / 2."""
    indices, counts, count, _, other, k, _, _, ratios = row
    fastest = highest = 0.0
    for e in range(count):
        ratios[e] = _dot(at(other, np.int64(indices[e]) * k), direction, k) / ratios[e]
        fastest, highest = max(fastest, -ratios[e]), max(highest, ratios[e])
    if max(fastest, highest) < _SAFE_CHANGE:
        return 1.0
    length = min(1.0, _MOST_DROP / fastest) if fastest > 0 else 1.0
    for _ in range(_MOST_HALVINGS):
        gains = zeros(ratios, 1)
        for e in range(0, count, lanes(ratios)):
            growth = logarithm(load(at(ratios, e), 1, count - e) * length + 1.0)
            gains = multiply_add(load(at(counts, e), 1, count - e), growth, gains)
        if lane_sum(gains) >= length * (slope + length * bend / 2):
            return length
        length /= 2
    return 0.0


@threaded
def _update_rows(
    part: int,
    parts: int,
    indptr: Array,
    indices: Array,
    entries: Array,
    other: Array,
    factor: Array,
    linear: Array,
    shared: Array,
    unlisted: Array,
    scales: Array,
    diagonal: Array,
    spread: Array,
    axes: Array,
    least: Array,
    blank: Array,
    longest: int,
    floor: float,
    held: int,
    signed: bool,
) -> None:
    (m, k), stride = factor.shape, blank.shape[1]
    size = (k + 4) * stride
    numbers = np.zeros(3 * size + (2 * _CHUNK + 9) * stride + longest + 32)
    integers = np.zeros(2 * stride + 8, np.int64)
    gram = scratch_start(pointer(numbers))
    upper, square, lines = at(gram, size), at(gram, 2 * size), at(gram, 3 * size)
    new = at(lines, 2 * _CHUNK * stride)
    right, spare, step = at(new, stride), at(new, 2 * stride), at(new, 3 * stride)
    values, pivots, within, fitted = (
        at(new, 4 * stride),
        at(new, 5 * stride),
        at(new, 6 * stride),
        at(new, 8 * stride),
    )
    for j in range(blank.size):
        gram[j] = pointer(blank)[j]
    factored, width = pointer(integers), -(-k // lanes(gram)) * lanes(gram)
    system = System(k - held, stride, gram, at(factored, stride), values, factored, upper, pivots, within)
    for i in range(*share_of_rows(part, parts, pointer(indptr), m)):
        first, x, cost = indptr[i], at(pointer(factor), i * k), at(pointer(linear), i * k)
        listed = (
            at(pointer(indices), first),
            at(pointer(entries), first),
            indptr[i + 1] - first,
            len(entries) - first,
        )
        row = (*listed, pointer(other), k, lines, width, fitted)
        own = (at(pointer(diagonal), min(i, len(diagonal) - 1) * k), at(pointer(spread), i * spread.shape[1]))
        quadratic = (pointer(shared), pointer(unlisted), scales[i], *own, pointer(axes), len(axes) > 0)
        for j in range(k):
            new[j], right[j] = x[j], -cost[j]
        _form(square, i, quadratic, row, stride)
        _add_entries(row, x, square, stride, right, floor)
        if floor:
            for j in range(k):
                step[j] = min(least[j], x[j])
                new[j] -= step[j]
            for a in range(k):
                right[a] -= _dot(at(square, a * stride), step, a + 1)
                _add_multiple(right, -step[a], at(square, a * stride), a)
        _minimise(system, square, pointer(unlisted), new, right, spare, held, signed)
        length = 1.0
        if floor:
            for j in range(k):
                new[j] += step[j]
                step[j] = new[j] - x[j]
            _form(square, i, quadratic, row, stride)
            slope = _dot(cost, step, k) + _bilinear(square, stride, x, step, k)
            length = _step_length(row, step, slope, _bilinear(square, stride, step, step, k))
        for j in range(held, k):
            x[j] = length * new[j] + (1 - length) * x[j]
    numbers[0] = integers[0] = 0  # numba frees an array after its last use, which must follow the pointers'


def update_means(
    entries: Csr,
    other: Array,
    factor: Array,
    linear: Array,
    quadratic: Quadratic,
    least: Array,
    floor: float = 0.0,
    held: int = 0,
    signed: bool = False,
) -> None:
    """Update `factor` (m x k) in place but for its first `held` components, given the n x k `other`.

    With a `floor` the m x n `entries` are counts, whose fitted values count as at least that, and no
    component falls below its `least`. `linear` is m x k.
    """
    m, k = factor.shape
    blank = np.zeros((k - held + 4, padded(quadratic.shared).shape[1]))
    free = padded(quadratic.shared[held:, held:])
    blank[:, : free.shape[1]] = free
    longest = int(np.diff(entries[0]).max(initial=0)) if floor else 0
    work = k * k * (len(entries[2]) + m * (k + 32))
    _update_rows(
        work, *entries, other, factor, linear, *quadratic, least, blank, longest, float(floor), held, signed
    )


@threaded
def _invert_rows(part: int, parts: int, triangles: Array, k: int, log_determinants: Array) -> None:
    """Sweep each pivot in turn (Goodnight, 1979), which turns a matrix into minus its inverse."""
    width = -(-k // 8) * 8
    numbers = np.zeros((k + 1) * width + 16)
    square = scratch_start(pointer(numbers))
    line = at(square, k * width)
    for i in range(*share(part, parts, len(triangles))):
        packed, total = at(pointer(triangles), i * triangles.shape[1]), 0.0
        for a in range(k):
            for b in range(a + 1):
                square[a * width + b] = square[b * width + a] = packed[a * (a + 1) // 2 + b]
        for a in range(k):
            pivot = max(square[a * width + a], _RIDGE * packed[a * (a + 3) // 2])
            total += np.log(pivot)
            for b in range(k):
                line[b] = square[a * width + b]
            for b in range(k):
                multiple = line[b] / pivot
                _add_multiple(at(square, b * width), -multiple, line, width)
                square[b * width + a] = multiple
            for b in range(k):
                square[a * width + b] = line[b] / pivot
            square[a * width + a] = -1 / pivot
        for a in range(k):
            for b in range(a + 1):
                packed[a * (a + 1) // 2 + b] = -square[a * width + b]
        log_determinants[i] = total
    numbers[0] = 0


def invert_triangles(triangles: Array, k: int) -> Array:
    """Invert in place the positive definite matrices whose lower triangles are the rows.

    Returns the logarithms of the determinants that they had.
    """
    log_determinants = np.empty(len(triangles))
    _invert_rows(len(triangles) * k**3, triangles, k, log_determinants)
    return log_determinants
