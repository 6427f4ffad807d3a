"""Updates of whole tiles of rows, under the losses of `entrywise`.

The multiplicative step is that of Févotte and Idier (2011). The other is a proximal Newton step (Lee, Sun and
Saunders, 2014): coordinate descent on a quadratic model, and then each row searches its own line. The model
has the row's own diagonal, and either correlations that all rows share or the row's own, which cost k times
as much. No row's result depends on the others in its tile.
"""

from typing import Any

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.elementary import exponential, square_root
from mpinmf.kernels.entrywise import (
    CHUNK,
    CORRENTROPY,
    DIAGONAL,
    HESSIAN,
    LOSS,
    PARTS,
    POWER,
    Formula,
    add_pass,
    get,
    line_at,
    put,
)
from mpinmf.kernels.jit import helper, inlined, share, threaded
from mpinmf.kernels.row_tile import Steps, Terms, carry_on, terms_of, unpack
from mpinmf.kernels.simd import (
    add_widened,
    any_positive,
    at,
    lanes,
    logarithm,
    maximum,
    multiply_add,
    pointer,
    scratch_start,
    where_less,
    zeros,
)

_SHARED_SWEEPS, _OWN_SWEEPS, _MOST_BACKTRACKS = 5, 40, 12
# A row's own model is near to Newton's. A shared one is no flatter than Fisher's, so few rows backtrack.
_LEAST_OWN_BEND, _LEAST_SHARED_BEND = 0.05, 1.0


@inlined
def _coupled(x: Any, terms: Any, k: int) -> Any:
    total = zeros(x, 2)
    for j in range(k):
        total = multiply_add(terms[2][j], get(x, j), total)
    return total


@helper
def _multiply(x: Any, found: Any, terms: Any, k: int, size: int, held: int, formula: Formula) -> None:
    linear, diagonal, coupling = terms
    beta, coupled = 2.0 if formula.kind == CORRENTROPY else formula.parameter, _coupled(x, terms, k)
    power = 1 / (2 - beta) if beta < 1 else 1 / max(1.0, beta - 1)
    for j in range(held, k):
        old, raised = get(x, j), maximum(get(linear, j), 0)
        rise = get(found, j) + raised + get(diagonal, j) * old + coupled * coupling[j]
        fall = get(found, size + j) + (raised - get(linear, j))
        ratio = fall / rise if power == 1 else exponential(logarithm(fall / rise) * power)
        put(x, j, where_less(0, rise, where_less(0, fall, old * ratio, 0), old))


@helper
def _direction(x: Any, found: Any, terms: Any, k: int, size: int, held: int, model: Any, step: Any) -> None:
    """Put the model's minimiser, less x, in `step`. The line after its last gets the step's relative size."""
    (linear, diagonal, coupling), (correlations, is_own, formula) = terms, model
    gradient, roots, hessian = found, line_at(found, size), line_at(found, 2 * size)
    scaled = line_at(step, size + 1)
    coupled, total, tiny = _coupled(x, terms, k), zeros(x, 2), np.finfo(np.float32).tiny
    for j in range(k):
        slope = get(linear, j) + get(diagonal, j) * get(x, j) + coupled * coupling[j]
        put(gradient, j, get(gradient, j) + slope)
        put(roots, j, square_root(get(roots, j)))
        put(step, j, zeros(x, 2))
        total = multiply_add(get(roots, j), get(x, j), total)
    for sweep in range(_OWN_SWEEPS if is_own else _SHARED_SWEEPS):
        for j in range(held, k):
            root, old, pull = get(roots, j), get(x, j), zeros(x, 2)
            spare = zeros(x, 2)
            if is_own:
                for i in range(held, j):
                    pull, spare = spare, multiply_add(get(hessian, j * size + i), get(step, i), pull)
                for i in range(j + 1, k):
                    pull, spare = spare, multiply_add(get(hessian, i * size + j), get(step, i), pull)
                pull = pull + spare
            else:
                for i in range(held, k if sweep else j):
                    pull, spare = spare, multiply_add(correlations[j * k + i], get(scaled, i), pull)
                pull = (pull + spare) * root
            if coupling[j]:
                pull = pull + (_coupled(step, terms, k) - get(step, j) * coupling[j]) * coupling[j]
            bend = root * root + get(diagonal, j) + coupling[j] * coupling[j]
            lowest = old * (where_less(old * root, total * formula.negligible, 0, formula.kept) - 1)
            pull = pull + get(gradient, j)
            idle = where_less(0, pull, lowest, 0)
            put(step, j, where_less(0, bend, maximum(pull / bend * -1, lowest), idle))
            put(scaled, j, get(step, j) * root)
    moved = zeros(x, 2)
    for j in range(held, k):
        moved = multiply_add(maximum(get(step, j), get(step, j) * -1), get(roots, j), moved)
    put(step, k, moved / maximum(total, tiny))


@inlined
def _add_penalties(x: Any, terms: Any, k: int, sums: Any) -> None:
    total = _coupled(x, terms, k)
    total = total * total * 0.5
    for j in range(k):
        total = multiply_add(get(x, j), get(terms[0], j) + get(terms[1], j) * get(x, j) * 0.5, total)
    add_widened(sums, total)


@helper
def _search(
    tile: Any, formula: Formula, row: Any, step: Any, lengths: Any, wanted: int, slack: float
) -> None:
    """Move x along `step`. `lengths` are 1 for the rows that may move. `found` and `sums` are then of x."""
    x, terms, k, found, sums = row
    height, trial = 2 * lanes(x), line_at(step, tile[6] + 1)
    bounds, after = at(sums, 3 * height), at(sums, 4 * height)
    _add_penalties(x, terms, k, sums)
    for lane in range(height):
        bounds[lane] = sums[lane] + slack * (abs(sums[lane]) + sums[2 * height + lane])
    for attempt in range(_MOST_BACKTRACKS + 1):
        for j in range(k):
            moved = maximum(multiply_add(get(lengths, 0), get(step, j), get(x, j)), 0)
            put(trial, j, where_less(0, get(lengths, 0), moved, get(x, j)))
        add_pass(tile, formula, trial, wanted, _LEAST_OWN_BEND, found, sums)
        is_done = True
        for lane in range(height):
            after[lane] = sums[lane]
        _add_penalties(trial, terms, k, after)
        for lane in range(height):
            if lengths[lane] and not after[lane] <= bounds[lane]:
                lengths[lane] *= 0.4 * (attempt < _MOST_BACKTRACKS - 1)
                is_done = False
        if is_done:
            break
    for j in range(k):
        put(x, j, get(trial, j))


@helper
def _descend(
    tile: Any, formula: Formula, row: Any, steps: Steps, shared: Any, step: Any, slack: float
) -> None:
    """Newton steps, whose last trial is also the first multiplicative step's pass."""
    x, terms, k, found, sums = row
    size, is_own = tile[6], steps.sweeps > 1
    lengths = line_at(step, 2 * size + 1)
    if steps.sweeps:
        least = _LEAST_OWN_BEND if is_own else _LEAST_SHARED_BEND
        add_pass(tile, formula, x, HESSIAN if is_own else DIAGONAL, least, found, sums)
        put(lengths, 0, zeros(x, 2) + 1)
    for _ in range(steps.sweeps):
        _direction(x, found, terms, k, size, steps.held, (shared, is_own, formula), step)
        if is_own:
            put(lengths, 0, where_less(steps.settled, get(step, k), where_less(0, get(lengths, 0), 1, 0), 0))
            if not any_positive(get(lengths, 0)):
                return
        wanted = HESSIAN if is_own else PARTS if steps.multiplicative else LOSS
        _search(tile, formula, row, step, lengths, wanted, slack)
    for done in range(steps.multiplicative):
        if done or not steps.sweeps:
            add_pass(tile, formula, x, PARTS, 0.0, found, sums)
        _multiply(x, found, terms, k, size, steps.held, formula)


@threaded
def _update_tiles(
    part: int,
    parts: int,
    data: Array,
    weights: Array,
    other: Array,
    correlations: Array,
    factor: Array,
    previous: Array,
    linear: Array,
    diagonal: Array,
    coupling: Array,
    plan: Array,
    out: Array,
) -> None:
    (steps, wanted), slack = unpack(plan), plan[7]
    formula = Formula(int(plan[8]), plan[9], plan[10], plan[11], plan[12])
    (tiles, n, height), (m, k), size = data.shape, factor.shape, other.shape[2]
    lines = 3 * CHUNK + 7 * size + 2 + size * size * (steps.sweeps > 1)
    scratch, sums = np.zeros(lines * height + 16, factor.dtype), np.empty(5 * height)
    x = scratch_start(pointer(scratch))
    terms, step = (line_at(x, size), line_at(x, 2 * size), pointer(coupling)), line_at(x, 3 * size)
    chunks, found = line_at(x, 5 * size + 2), line_at(x, 5 * size + 2 + 3 * CHUNK)
    partner, squares = pointer(other), at(pointer(other), other.size // 2)
    for index in range(*share(part, parts, tiles)):
        top, count = index * height, min(height, m - index * height)
        entries = line_at(pointer(data), index * n), line_at(pointer(weights), index * n), len(weights) > 0
        tile = (*entries, n, partner, squares, size, chunks)
        for lane in range(height):
            i = top + min(lane, count - 1)
            own = terms_of(linear, diagonal, coupling, i)
            for j in range(k):
                line_at(x, j)[lane] = factor[i, j]
                line_at(terms[0], j)[lane], line_at(terms[1], j)[lane] = own[0][j], own[1][j]
        row = (x, terms, k, found, pointer(sums))
        _descend(tile, formula, row, steps, pointer(correlations), step, slack)
        for lane in range(count if steps.sweeps or steps.multiplicative else 0):
            i = top + lane
            for j in range(k):
                factor[i, j] = line_at(x, j)[lane]
            carry_on(at(pointer(factor), i * k), at(pointer(previous), i * k), k, steps.momentum)
            for j in range(k):
                line_at(x, j)[lane] = factor[i, j]
        if len(out):
            add_pass(tile, formula, x, wanted, _LEAST_SHARED_BEND, found, pointer(sums))
            for lane in range(count):
                out[top + lane, 0], out[top + lane, 1] = sums[lane], sums[height + lane]
                for j in range(out.shape[1] - 2):
                    out[top + lane, 2 + j] = line_at(found, j // k * size + j % k)[lane]
    scratch[0] = sums[0] = 0  # numba frees an array after its last use, which must follow the pointers'


def update_tiles(
    tiles: tuple[Array, Array],
    partner: tuple[Array, Array],
    factor: Array,
    previous: Array,
    terms: Terms,
    steps: Steps,
    formula: Formula,
    wanted: int | None,
) -> Array:
    """Update the m x k `factor` in place. More than one of `steps.sweeps` use each row's own correlations.

    `tiles` are the data and any weights, each tiles x n x height, with the last row repeated to fill them.
    `partner` is H^T and its squares, padded with zeros and stacked; and k x k correlations, zero on the
    diagonal. Unless nothing is `wanted`, returns for each row its loss, its squared error, and the 2 k
    numbers that `add_pass` finds.
    """
    (m, k), beta = factor.shape, formula.parameter
    out = np.empty((0 if wanted is None else m, 2 + 2 * k * bool(wanted)))
    slack = 16 * np.finfo(factor.dtype).eps * cancellation(formula.kind, beta)
    plan = np.array([*steps, wanted or LOSS, slack, *formula], float)
    work = tiles[0].size * (3 * k + 40) * (1 + steps.multiplicative + steps.sweeps)
    _update_tiles(work, *tiles, *partner, factor, previous, *terms, plan, out)
    return out


def cancellation(kind: int, beta: float) -> float:
    """How many times larger than a loss its terms are, which sets its rounding."""
    return max(1.0, 1 / abs(beta * (beta - 1))) if kind == POWER else 1.0
