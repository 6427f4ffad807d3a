"""Small quadratic programs over x >= 0, or over a simplex, by the primal active-set method.

See Nocedal and Wright (2006), section 16.5. Unlike `lawson_hanson`, each row may have its own matrix.
"""

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.jit import helper, share, threaded

RIDGE = 1e-11
"""This share of the diagonal, centred on the present point, makes every face solvable."""
SPARE_LINES = 3
"""A workspace has k + this many lines of k numbers."""
_ROUNDING = 1e-13


@helper
def factor_face(Q: Array, members: Array, count: int, work: Array) -> None:
    """Put the Cholesky factor of Q's first `count` `members` in `work`."""
    for i in range(count):
        for j in range(i + 1):
            total = Q[members[i], members[j]]
            for before in range(j):
                total -= work[i, before] * work[j, before]
            least = RIDGE * Q[members[i], members[i]]
            work[i, j] = total / work[j, j] if j < i else np.sqrt(max(total, least))


@helper
def forward(work: Array, count: int, z: Array) -> float:
    """Solve with the factor, in place. Returns the solution's squared norm."""
    squares = 0.0
    for i in range(count):
        for j in range(i):
            z[i] -= work[i, j] * z[j]
        z[i] /= work[i, i]
        squares += z[i] * z[i]
    return squares


@helper
def _solve_face(Q: Array, c: Array, normal: Array, members: Array, count: int, work: Array) -> float:
    """Leave the minimiser over the members in line k of `work`. Returns the equality's multiplier."""
    z, u, multiplier = work[len(c)], work[len(c) + 1], 0.0
    factor_face(Q, members, count, work)
    for i in range(count):
        z[i], u[i] = c[members[i]], normal[members[i]] if len(normal) else 0.0
    forward(work, count, z)
    if len(normal):
        squares, reached = forward(work, count, u), 0.0
        for i in range(count):
            reached += u[i] * z[i]
        multiplier = (reached - 1) / squares
    for i in range(count - 1, -1, -1):
        z[i] -= multiplier * u[i]
        for j in range(i + 1, count):
            z[i] -= work[j, i] * z[j]
        z[i] /= work[i, i]
    return multiplier


@helper
def minimise(
    Q: Array, c: Array, normal: Array, x: Array, allowed: Array, members: Array, work: Array
) -> None:
    """Take the feasible x to the minimum of x Q x / 2 - c x, over its `allowed` entries; the rest are zero.

    Unless `normal` is empty, normal . x stays 1. Q is positive definite. All are float64.
    """
    k, count, z = len(x), 0, work[len(x)]
    for j in range(k):
        members[count] = j
        count += x[j] > 0
    # Only rounding can make the method cycle, and then x is as good as it gets.
    for _ in range(10 * k):
        multiplier, reach, blocking = _solve_face(Q, c, normal, members, count, work), 1.0, -1
        for i in range(count):
            now = x[members[i]]
            if z[i] <= 0 and now <= reach * (now - z[i]):
                if now == 0:
                    return
                reach, blocking = now / (now - z[i]), i
        remaining = 0
        for i in range(count):
            j = members[i]
            x[j] = 0.0 if i == blocking else max(0.0, x[j] + reach * (z[i] - x[j]))
            members[remaining] = j
            remaining += x[j] > 0
        count = remaining
        if blocking >= 0:
            continue
        steepest, entering = 0.0, -1
        for j in range(k):
            if allowed[j] and x[j] == 0:
                slope = c[j] - _ROUNDING * abs(c[j]) - (multiplier * normal[j] if len(normal) else 0.0)
                for i in range(count):
                    slope -= Q[j, members[i]] * x[members[i]]
                if slope > steepest:
                    steepest, entering = slope, j
        if entering < 0:
            return
        members[count] = entering
        count += 1


@threaded
def _simplex_rows(part: int, parts: int, factor: Array, Q: Array, cross: Array, normals: Array) -> None:
    k = len(Q)
    x, c, work = np.empty(k), np.empty(k), np.empty((k + SPARE_LINES, k))
    members, allowed = np.empty(k + 1, np.int64), np.ones(k, np.bool_)
    for i in range(*share(part, parts, len(factor))):
        normal, total, nearest = normals[min(i, len(normals) - 1)], 0.0, 0
        for j in range(k):
            total += normal[j] * factor[i, j]
            nearest = (
                j if cross[i, j] - Q[j, j] / 2 > cross[i, nearest] - Q[nearest, nearest] / 2 else nearest
            )
        for j in range(k):
            x[j] = factor[i, j] / total if total > 0 else (j == nearest) / normal[j]
            c[j] = cross[i, j] + RIDGE * Q[j, j] * x[j]
        minimise(Q, c, normal, x, allowed, members, work)
        for j in range(k):
            factor[i, j] = x[j]


def solve_on_simplices(factor: Array, gram: Array, cross: Array, normals: Array) -> None:
    """As `Rule.update`, but exactly, and with normal . x = 1. `normals` is positive, and m x k or 1 x k."""
    m, k = factor.shape
    Q = gram + np.diag(RIDGE / (1 - RIDGE) * gram.diagonal())
    cross, normals = np.ascontiguousarray(cross, factor.dtype), np.array(normals, float, order="C")
    _simplex_rows(8 * m * (k + 8) ** 2, factor, Q, cross, normals)
