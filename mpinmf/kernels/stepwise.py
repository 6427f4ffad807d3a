"""Stepwise selection of each row's components (Efroymson, 1960), by the loss itself.

A row x >= 0 has the loss x G x / 2 - c x, plus for each listed entry b, whose fitted value is p, either
-b log p (counts) or b p^2 / 2 (weights). Newton's method finds its minimum over a set of components. The
curvature there says which components are worth trying to drop or to add, and a refit decides.
"""

from typing import Any

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.csr import Csr
from mpinmf.kernels.jit import helper, reassociated, threaded
from mpinmf.kernels.quadratic_program import RIDGE, SPARE_LINES, factor_face, forward, minimise

_MOST_STEPS, _MOST_HALVINGS = 60, 30
_CANDIDATES = 4
"""How many absent components are tried, the most promising first, before a row is left as it is."""
# One step takes no more than this share from the fitted value of a count.
_MOST_DROP = 0.99


@reassociated
def _weighted_dot(left: Array, right: Array, weights: Array, count: int) -> float:
    total = 0.0
    for e in range(count):
        total += left[e] * right[e] * weights[e]
    return total


@helper
def _loss(row: Any, x: Array) -> float:
    """It leaves the fitted values in `lines[1]`."""
    G, c, tile, lines, count, floor = row
    total = 0.0
    for e in range(count):
        lines[1, e] = floor
    for j in range(len(x)):
        if x[j]:
            total -= c[j] * x[j]
            for i in range(len(x)):
                total += x[i] * G[j, i] * x[j] / 2
            for e in range(count):
                lines[1, e] += x[j] * tile[j, e]
    for e in range(count):
        total += lines[0, e] * (-np.log(lines[1, e]) if floor else lines[1, e] ** 2 / 2)
    return total


@helper
def _expand(row: Any, x: Array, allowed: Array, Q: Array, target: Array) -> None:
    """The `allowed` part of the quadratic x Q x / 2 - target x that matches the loss at x."""
    G, c, tile, lines, count, floor = row
    _loss(row, x)
    for e in range(count):
        lines[2, e] = lines[0, e] / lines[1, e] ** 2 if floor else lines[0, e]
    for j in range(len(x)):
        if allowed[j]:
            for i in range(j + 1):
                if allowed[i]:
                    Q[i, j] = Q[j, i] = G[j, i] + _weighted_dot(tile[i], tile[j], lines[2], count)
            # A component that meets no count has no curvature, but must still go to zero.
            ridge = RIDGE * (Q[j, j] or 1.0 + c[j] * c[j])
            Q[j, j] += ridge
            target[j] = c[j] + ridge * x[j]
            target[j] += 2 * _weighted_dot(tile[j], lines[1], lines[2], count) if floor else 0.0


@helper
def _refit(row: Any, space: Any, x: Array, allowed: Array, slack: float) -> float:
    """Minimise over the `allowed` components, until a step gains less than `slack`. Returns the loss."""
    Q, vectors, members, work, normal = space
    _, _, tile, lines, count, floor = row
    k, target, goal, trial, total = len(x), vectors[0], vectors[1], vectors[2], 0.0
    for j in range(k):
        x[j] *= allowed[j]
        total += x[j]
    if len(normal) and not total:
        return np.inf
    for j in range(k if len(normal) else 0):
        x[j] /= total
    # Building a set up is cheaper than taking all the components apart. Later steps go on from the last.
    is_whole = not len(normal)
    for j in range(k):
        is_whole &= x[j] > 0
    for j in range(k):
        goal[j] = 0.0 if is_whole else x[j]
    loss = _loss(row, x)
    for _ in range(_MOST_STEPS):
        _expand(row, x, allowed, Q, target)
        minimise(Q, target, normal, goal, allowed, members, work)
        length, before = 1.0, loss
        for e in range(count if floor else 0):
            drop = 0.0
            for j in range(k):
                drop += (x[j] - goal[j]) * tile[j, e]
            if length * drop > _MOST_DROP * lines[1, e]:
                length = _MOST_DROP * lines[1, e] / drop
        for _ in range(_MOST_HALVINGS):
            for j in range(k):
                trial[j] = x[j] + length * (goal[j] - x[j])
            loss = _loss(row, trial)
            if loss <= before + slack:
                break
            length /= 2
        if not loss <= before + slack:
            return before
        for j in range(k):
            x[j] = trial[j]
        if length == 1 and before - loss <= slack:
            break
    return loss


@helper
def _promises(row: Any, space: Any, x: Array, allowed: Array, out: Array) -> None:
    """To second order, how far the loss falls as an `allowed` component is dropped, or added if absent."""
    Q, vectors, members, work, _ = space
    target, z, count = vectors[0], vectors[1], 0
    _expand(row, x, allowed, Q, target)
    for j in range(len(x)):
        members[count] = j
        count += x[j] > 0
    factor_face(Q, members, count, work)
    for j in range(len(x)):
        out[j], slope = -np.inf, target[j]
        if allowed[j]:
            for i in range(count):
                z[i] = members[i] == j if x[j] else Q[j, members[i]]
                slope -= Q[j, members[i]] * x[members[i]]
            squares = forward(work, count, z)
            if x[j]:
                out[j] = -x[j] * x[j] / squares / 2
            elif slope > 0 or len(space[4]):
                out[j] = slope * slope / max(Q[j, j] - squares, RIDGE * Q[j, j]) / 2


@helper
def _first_largest(values: Array) -> int:
    best = 0
    for j in range(len(values)):
        # Equal components differ by rounding, which must not decide between them.
        best = j if values[j] - 1e-7 * abs(values[j]) > values[best] else best
    return best


@helper
def _eliminate(row: Any, space: Any, x: Array, allowed: Array, loss: float, price: float) -> float:
    """Drop components for as long as one costs less than the `price`. Returns the loss plus their prices."""
    k, promises, trial, dropped, size = len(x), space[1][3], space[1][4], True, 0
    while dropped:
        dropped, size = False, 0
        for j in range(k):
            allowed[j] = x[j] > 0
            size += allowed[j]
        _promises(row, space, x, allowed, promises)
        while size > 1 and not dropped:
            weakest = _first_largest(promises)
            if promises[weakest] <= -2 * price:
                break
            promises[weakest], allowed[weakest] = -np.inf, False
            for j in range(k):
                trial[j] = x[j]
            after = _refit(row, space, trial, allowed, 1e-3 * price)
            allowed[weakest], dropped = True, after < loss + price
            for j in range(k if dropped else 0):
                x[j], loss = trial[j], after
    return loss + size * price


@helper
def _select(row: Any, space: Any, x: Array, allowed: Array, loss: float, price: float) -> None:
    """Adding a component and then eliminating also exchanges one for a better one that is like it."""
    k, promises, trial, improved = len(x), space[1][5], space[1][6], True
    best = _eliminate(row, space, x, allowed, loss, price)
    while improved:
        for j in range(k):
            allowed[j], improved = True, False
        _promises(row, space, x, allowed, promises)
        for _ in range(_CANDIDATES):
            added = _first_largest(promises)
            if improved or promises[added] <= 0:
                break
            for j in range(k):
                trial[j], allowed[j] = x[j], x[j] > 0 or j == added
            promises[added], loss = -np.inf, _refit(row, space, trial, allowed, 1e-3 * price)
            after = _eliminate(row, space, trial, allowed, loss, price)
            improved = after < best - 1e-2 * price
            for j in range(k if improved else 0):
                x[j], best = trial[j], after
    for j in range(k):
        allowed[j] = x[j] > 0


@threaded
def _step_rows(
    part: int,
    parts: int,
    indptr: Array,
    indices: Array,
    data: Array,
    other: Array,
    G: Array,
    targets: Array,
    factor: Array,
    normal: Array,
    floor: float,
    slacks: Array,
    prices: Array,
    longest: int,
) -> None:
    k = len(G)
    tile, lines, allowed = np.empty((k, longest)), np.empty((3, longest)), np.empty(k, np.bool_)
    work, members = np.empty((k + SPARE_LINES, k)), np.empty(k + 1, np.int64)
    space = (np.empty((k, k)), np.zeros((7, k)), members, work, normal)
    for i in range(part, len(factor), parts):
        first, count = indptr[i], indptr[i + 1] - indptr[i]
        for e in range(count):
            lines[0, e] = data[first + e]
            for j in range(k):
                tile[j, e] = other[indices[first + e], j]
        row = (G, targets[i], tile, lines, count, floor)
        for j in range(k):
            allowed[j] = True
        if len(prices):
            _select(row, space, factor[i], allowed, _loss(row, factor[i]), prices[i])
        _refit(row, space, factor[i], allowed, slacks[i])


def step_rows(
    entries: Csr, other: Array, G: Array, targets: Array, factor: Array, *rest: Any, prices: Array
) -> None:
    """Select the components of each row of `factor` (m x k), which are at their minimum, and refit them.

    `entries` (m x n) are counts if the floor is positive, `other` is n x k and `targets` has each row's c.
    The `rest` is the simplex's normal or an empty array, a floor for fitted counts, and each row's rounding.
    With no `prices`, it only takes rows to their minimum. All are float64.
    """
    indptr, indices, data = entries
    longest, k = int(np.diff(indptr).max(initial=0)), len(G)
    arrays = indptr.astype(np.int64), indices.astype(np.int64), data.astype(float), other, G, targets, factor
    _step_rows(k * k * (len(data) + k * len(factor)), *arrays, *rest, prices, longest)
