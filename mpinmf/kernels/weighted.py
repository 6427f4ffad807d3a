"""Row updates under a weighted squared error, and W H at listed entries.

Entry (i, j) has the weight base + offsets[i, j]. A row x, with fitted values p = x H at its listed entries,
minimises x gram x / 2 + sum(offsets p^2) / 2 - cross . x plus its `Terms`, where gram = base H H^T. No
row's own Gram matrix is formed, so a step costs k per listed entry.
"""

from inspect import unwrap
from typing import Any

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.csr import Csr
from mpinmf.kernels.jit import helper, inlined, reassociated, share_of_rows, threaded
from mpinmf.kernels.row_tile import (
    Steps,
    Terms,
    carry_on,
    dot,
    gather_row,
    predict,
    run_rows,
    short_dot,
    terms_of,
    unpack,
    vector,
)
from mpinmf.kernels.simd import at, lane_sum, lanes, multiply_add, pointer, scratch_start, store, zeros

_long_dot = reassociated(unwrap(short_dot))


@inlined
def _weigh(row: Any) -> None:
    x, k, tile, offsets, fitted, weighted, width = row
    predict(tile, x, k, fitted, width)
    for place in range(0, width, lanes(tile)):
        store(at(weighted, place), vector(offsets, place) * vector(fitted, place), None)


@inlined
def _unlisted(gram: Array, x: Any, j: int) -> float:
    return _long_dot(at(pointer(gram), j * len(gram)), x, len(gram))


@helper
def _multiply(row: Any, terms: Any, gram: Array, cross: Any, held: int, floor: float, costs: Any) -> None:
    x, k, tile, _, _, weighted, width = row
    linear, diagonal, coupling = terms
    _weigh(row)
    coupled = short_dot(coupling, x, k)
    for j in range(held, k):
        fit = _unlisted(gram, x, j) + dot(weighted, at(tile, j * width), width)
        costs[j] = fit + linear[j] + diagonal[j] * x[j] + coupling[j] * coupled
    for j in range(held, k):
        x[j] = x[j] * cross[j] / costs[j] if costs[j] > 0 else x[j] * (cross[j] > 0)
        if cross[j] > 0:
            x[j] = max(x[j], floor / cross[j])


@inlined
def _weighted_squares(line: Any, offsets: Any, width: int) -> float:
    total = spare = zeros(line, 1)
    for place in range(0, width, lanes(line)):
        h = vector(line, place)
        total, spare = spare, multiply_add(h * h, vector(offsets, place), total)
    return lane_sum(total + spare)


@helper
def _sweep(
    row: Any, terms: Any, gram: Array, cross: Any, steps: Steps, rounding: float, squares: Any
) -> float:
    """Takes a row that has been weighed, and keeps it so. Returns how much of the overlap was moved.

    `squares` starts as zeros, and keeps each line's weighted squared norm for the row's later sweeps.
    """
    x, k, tile, offsets, _, weighted, width = row
    linear, diagonal, coupling = terms
    coupled, moved = short_dot(coupling, x, k), 0.0
    for j in range(steps.held, k):
        line = at(tile, j * width)
        old, whole = np.float64(x[j]), gram[j, j] if len(gram) else 0.0
        fit = _unlisted(gram, x, j) + dot(line, weighted, width)
        cost = fit + linear[j] + diagonal[j] * old + coupling[j] * coupled
        if old == 0 and cost >= cross[j]:
            continue
        if not squares[j]:
            squares[j] = _weighted_squares(line, offsets, width)
        # Where left-out entries cancel nearly all of a component, what remains is rounding.
        bend = max(whole + squares[j], rounding * whole) + diagonal[j] + coupling[j] * coupling[j]
        can_rise = bend > 0 and (cross[j] > 0 or steps.signed)
        x[j] = max(0.0, old + (cross[j] - cost) / bend) if can_rise else 0.0
        step = x[j] - old
        if step:
            for place in range(0, width, lanes(tile)):
                change = vector(line, place) * vector(offsets, place)
                store(at(weighted, place), multiply_add(step, change, vector(weighted, place)), None)
            coupled, moved = coupled + coupling[j] * step, moved + abs(step * cross[j])
    return moved


@threaded
def _update_rows(
    part: int,
    parts: int,
    indptr: Array,
    indices: Array,
    data: Array,
    factor: Array,
    linear: Array,
    diagonal: Array,
    coupling: Array,
    plan: Array,
    other: Array,
    gram: Array,
    cross: Array,
    previous: Array,
    floor: float,
    squares: Array,
) -> None:
    (rows, k), (steps, room) = factor.shape, unpack(plan)
    scratch, costs = np.empty(room, factor.dtype), np.empty(k)
    values, rounding = scratch_start(pointer(scratch)), 16 * np.finfo(factor.dtype).eps
    for i in range(*share_of_rows(part, parts, pointer(indptr), rows)):
        row = gather_row((indptr, indices, data), i, other, factor, values)
        x, own, target = row[0], terms_of(linear, diagonal, coupling, i), at(pointer(cross), i * k)
        for _ in range(steps.multiplicative):
            _multiply(row, own, gram, target, steps.held, floor, pointer(costs))
        if steps.sweeps:
            _weigh(row)
            for j in range(k):
                costs[j] = 0
        for _ in range(steps.sweeps):
            moved = _sweep(row, own, gram, target, steps, rounding, pointer(costs))
            if moved <= steps.settled * short_dot(target, x, k):
                break
        carry_on(x, at(pointer(previous), i * k), k, steps.momentum)
        if len(squares):
            _weigh(row)
            squares[i] = _long_dot(row[4], row[5], row[6])
            for j in range(len(gram)):
                squares[i] += x[j] * _unlisted(gram, x, j)
    scratch[0] = costs[0] = 0  # numba frees an array after its last use, which must follow the pointers'


def weighted_update(
    offsets: Csr,
    other: Array,
    gram: Array,
    cross: Array,
    factor: Array,
    previous: Array,
    terms: Terms,
    steps: Steps,
    floor: float,
    measure: bool,
) -> Array:
    """Update `factor` (m x k) in place, for m x n `offsets`, the n x k `other` and the m x k `cross`.

    `gram` and `terms` are float64, and `gram` is 0 x 0 for a base of 0. Multiplicative steps keep each
    x[j] cross[j] above `floor`. With `measure`, returns each row's weighted sum of squared fitted values.
    """
    squares = np.empty(len(factor) if measure else 0)
    run_rows(_update_rows, offsets, factor, terms, steps, other, gram, cross, previous, floor, squares)
    return squares


@threaded
def _sample(part: int, parts: int, indptr: Array, indices: Array, W: Array, H_t: Array, out: Array) -> None:
    k = W.shape[1]
    for i in range(*share_of_rows(part, parts, pointer(indptr), len(W))):
        for entry in range(indptr[i], indptr[i + 1]):
            out[entry] = _long_dot(at(pointer(W), i * k), at(pointer(H_t), np.int64(indices[entry]) * k), k)


def sampled_product(pattern: Csr, W: Array, H_t: Array) -> Array:
    """W H at the entries of an m x n `pattern`, in float64."""
    out = np.empty(len(pattern[1]))
    _sample(len(out) * W.shape[1], pattern[0], pattern[1], W, H_t, out)
    return out
