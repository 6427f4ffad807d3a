"""Row updates under the Kullback-Leibler divergence, which visit only the non-zeros.

A row x, with counts b and fitted values p = x H, minimises -sum(b log p) plus its `Terms`, whose linear
part carries sum(p), and may be negative where the diagonal is positive.
The multiplicative step is that of Lee and Seung (2001). A sweep takes one scalar Newton
step per component (Hsieh and Dhillon, 2011), in a form that cannot overshoot and so needs no line search.
"""

from typing import Any

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.csr import Csr
from mpinmf.kernels.jit import helper, inlined, share_of_rows, threaded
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
from mpinmf.kernels.simd import (
    at,
    lane_max,
    lane_sum,
    lanes,
    logarithm,
    maximum,
    multiply_add,
    pointer,
    scratch_start,
    store,
    zeros,
)

# One step takes no more than this share from any fitted value.
_MOST_DROP = 0.9


@helper
def _multiply(row: Any, terms: Any, held: int, least: float) -> None:
    """No component that meets an entry is left with less than `least` of the fitted total."""
    x, k, tile, counts, fitted, ratios, width, floor = row
    linear, diagonal, coupling = terms
    predict(tile, x, k, fitted, width)
    for place in range(0, width, lanes(tile)):
        store(at(ratios, place), vector(counts, place) / maximum(vector(fitted, place), floor), None)
    coupled = short_dot(coupling, x, k)
    for j in range(held, k):
        if not (x[j] or least):
            continue
        pull = dot(ratios, at(tile, j * width), width)
        pull -= min(linear[j], 0.0)
        flat, rising = max(linear[j], 0.0), diagonal[j] * x[j] + coupling[j] * coupled
        cost = flat + rising
        if rising > flat and pull > 0:
            # The textbook step would swing to and fro. This one minimises the bound that it stands for.
            cost = (flat + np.sqrt(flat * flat + 4 * rising * pull)) / 2
        x[j] = max(np.float64(x[j]) * pull, least) / cost if pull > 0 and cost > 0 else 0


@inlined
def _newton_step(cost: float, bend: float, pull: float, curvature: float, steepest: float) -> float:
    """A step d towards the root of cost + bend d = sum(b h / (p + d h)), which never passes it.

    At d = 0 the sum is `pull` and its slope is -`curvature`; `steepest` is the largest h / p.
    """
    gap = pull - cost
    if gap <= 0:
        return gap / max(curvature + bend - gap * steepest, -gap * steepest / _MOST_DROP)
    # The sum's reciprocal is concave, and exactly linear where the component alone explains the entries.
    decay = curvature / pull
    slope = bend + cost * decay
    return 2 * gap / (slope + np.sqrt(slope * slope + 4 * bend * decay * gap)) if bend else gap / slope


@inlined
def _shift(row: Any, line: Any, step: float) -> None:
    """Move the fitted values along a line of the tile, and renew their reciprocals."""
    _, _, _, _, fitted, inverse, width, floor = row
    for place in range(0, width, lanes(line)):
        moved = maximum(multiply_add(step, vector(line, place), vector(fitted, place)), floor)
        store(at(fitted, place), moved, None)
        store(at(inverse, place), (zeros(line, 1) + 1) / moved, None)


@helper
def _sweep(row: Any, terms: Any, held: int) -> float:
    """Returns how much of the fitted total was moved."""
    x, k, tile, counts, fitted, inverse, width, _ = row
    linear, diagonal, coupling = terms
    predict(tile, x, k, fitted, width)
    _shift(row, tile, 0.0)
    coupled, moved = short_dot(coupling, x, k), 0.0
    for j in range(held, k):
        line = at(tile, j * width)
        pulls = curvatures = steepest = zeros(tile, 1)
        for place in range(0, width, lanes(tile)):
            slope = vector(line, place) * vector(inverse, place)
            part = slope * vector(counts, place)
            pulls, curvatures = pulls + part, multiply_add(part, slope, curvatures)
            steepest = maximum(steepest, slope)
        pull, old = lane_sum(pulls), np.float64(x[j])
        cost = linear[j] + diagonal[j] * old + coupling[j] * coupled
        if old == 0 and pull <= cost:
            continue
        bend = diagonal[j] + coupling[j] * coupling[j]
        if pull:
            step = _newton_step(cost, bend, pull, lane_sum(curvatures), lane_max(steepest))
        else:
            step = -cost / bend if linear[j] < 0 else -old
        if step < np.inf:
            x[j] = max(0.0, old + step)
            step = x[j] - old
            _shift(row, line, step)
            coupled, moved = coupled + coupling[j] * step, moved + abs(step * cost)
    return moved


@helper
def _measure(row: Any, out: Any) -> None:
    x, k, tile, counts, fitted, _, width, floor = row
    predict(tile, x, k, fitted, width)
    out[0] = out[1] = 0
    for place in range(0, width, lanes(tile)):
        b, p = vector(counts, place), maximum(vector(fitted, place), floor)
        out[0] += lane_sum(b * logarithm(b / p))
        out[1] += lane_sum(b * p)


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
    previous: Array,
    floor: float,
    sums: Array,
) -> None:
    steps, room = unpack(plan)
    scratch = np.empty(room, factor.dtype)
    for i in range(*share_of_rows(part, parts, pointer(indptr), len(factor))):
        row = (*gather_row((indptr, indices, data), i, other, factor, scratch_start(pointer(scratch))), floor)
        x, k, own = row[0], row[1], terms_of(linear, diagonal, coupling, i)
        for _ in range(steps.multiplicative):
            # A zero would be final if no sweep followed.
            _multiply(row, own, steps.held, 0.0 if steps.sweeps else floor)
        for _ in range(steps.sweeps):
            if _sweep(row, own, steps.held) <= steps.settled * abs(short_dot(own[0], x, k)):
                break
        carry_on(x, at(pointer(previous), i * k), k, steps.momentum)
        if len(sums):
            _measure(row, at(pointer(sums), 2 * i))
    scratch[0] = 0  # numba frees an array after its last use, which must follow the pointers'


def kl_update(
    counts: Csr,
    other: Array,
    factor: Array,
    previous: Array,
    terms: Terms,
    steps: Steps,
    floor: float,
    measure: bool,
) -> Array:
    """Update `factor` (m x k) in place, for m x n `counts` and the n x k `other`. `terms` are float64.

    Fitted values count as at least `floor`. `measure` returns each row's sum(b log(b / p)) and sum(b p).
    """
    sums = np.empty((len(factor) if measure else 0, 2))
    run_rows(_update_rows, counts, factor, terms, steps, other, previous, floor, sums)
    return sums
