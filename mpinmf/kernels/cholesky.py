"""Solves and products with the part of a Gram matrix that a passive set of variables selects.

The factorization is L D L^T, left-looking, four pivots at a time. It survives from one solve to the
next, and only what follows the first changed member of the set is computed again.
"""

from typing import Any, NamedTuple

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.buffers import aligned_empty
from mpinmf.kernels.jit import helper, inlined
from mpinmf.kernels.simd import VECTOR_BYTES, at, gather, lanes, load, multiply_add, store, zeros

_PRODUCT_VECTORS = 4
_LANES = VECTOR_BYTES // 8


class System(NamedTuple):
    """Pointers to one thread's float64 and int64 workspace. Every vector has `stride` places."""

    k: int
    stride: int
    gram: Any
    """As `padded` returns it."""
    members: Any
    """The passive variables, in any order."""
    values: Any
    """One number for each member: what `solve` returns and `multiply` takes."""
    factored: Any
    """The members of the last factorization, and then -1."""
    upper: Any
    """D L^T, in the shape of `gram`."""
    inverse_pivots: Any
    within: Any
    """For each four pivots, 8 places: the 6 entries of L that couple them."""


def padded(gram: Array) -> Array:
    """`gram` (k x k) and four uncoupled variables that fill up a set, in rows of whole vectors."""
    k, panel = len(gram), _PRODUCT_VECTORS * _LANES
    # Two spare vectors also keep the stride off the powers of two, which crowd into few cache sets.
    result = aligned_empty((k + 4, -(-k // panel) * panel + 2 * _LANES), np.float64)
    result[...] = 0
    result[:k, :k] = gram
    np.fill_diagonal(result[k:, k:], 1)
    return result


@inlined
def _factor_block(block: Any, stride: int, inverse: Any, within: Any) -> None:
    """Factor 4 x 4 numbers into their inverse pivots and the entries of L below the diagonal."""
    a, b, c, d = block, at(block, stride), at(block, 2 * stride), at(block, 3 * stride)
    first = 1 / a[0]
    ba, ca, da = a[1] * first, a[2] * first, a[3] * first
    second = 1 / (b[1] - ba * a[1])
    b2, b3 = b[2] - ba * a[2], b[3] - ba * a[3]
    cb, db = b2 * second, b3 * second
    third = 1 / (c[2] - ca * a[2] - cb * b2)
    c3 = c[3] - ca * a[3] - cb * b3
    dc = c3 * third
    inverse[3] = 1 / (d[3] - da * a[3] - db * b3 - dc * c3)
    inverse[0], inverse[1], inverse[2] = first, second, third
    within[0], within[1], within[2], within[3], within[4], within[5] = ba, ca, cb, da, db, dc


@inlined
def _eliminate(within: Any, a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any, Any]:
    """Forward substitution among four pivots, on scalars or vectors; the first stays as it is."""
    b = b - a * within[0]
    c = c - a * within[1] - b * within[2]
    return b, c, d - a * within[3] - b * within[4] - c * within[5]


@inlined
def _store_rows(target: Any, stride: int, a: Any, b: Any, c: Any, d: Any) -> None:
    store(target, a, None)
    store(at(target, stride), b, None)
    store(at(target, 2 * stride), c, None)
    store(at(target, 3 * stride), d, None)


@helper
def _factor(system: System, size: int) -> None:
    """Bring the factorization up to date with the first `size` members, a multiple of four."""
    _, stride, gram, members, _, factored, upper, inverse, _ = system
    kept = 0
    while kept < size and members[kept] == factored[kept]:
        kept += 1
    if kept == size:
        return
    kept -= kept % 4
    for i in range(kept, size):
        factored[i] = members[i]
    factored[size] = -1
    for j in range(0, size, 4):
        within = at(system.within, 2 * j)
        for i in range(max(j, kept), size, lanes(gram)):
            columns = at(members, i)
            a = gather(at(gram, members[j] * stride), columns)
            b = gather(at(gram, members[j + 1] * stride), columns)
            c = gather(at(gram, members[j + 2] * stride), columns)
            d = gather(at(gram, members[j + 3] * stride), columns)
            for pivot in range(j):
                above = at(upper, pivot * stride)
                multiple = load(at(above, i), 1, None) * -inverse[pivot]
                a = multiply_add(above[j], multiple, a)
                b = multiply_add(above[j + 1], multiple, b)
                c = multiply_add(above[j + 2], multiple, c)
                d = multiply_add(above[j + 3], multiple, d)
            block = at(upper, j * stride + i)
            if i == j:
                _store_rows(block, stride, a, b, c, d)
                _factor_block(block, stride, at(inverse, j), within)
            b, c, d = _eliminate(within, a, b, c, d)
            _store_rows(block, stride, a, b, c, d)


@helper
def solve(system: System, count: int, right: Any) -> None:
    """Set `values` to gram[P, P]^-1 right[P], for P the first `count` members; right[k : k + 4] is 0."""
    k, stride, _, members, z, _, upper, inverse, _ = system
    size = (count + 3) & -4
    for i in range(count, count + 3 + _LANES):
        members[i] = k + (i & 3)
    _factor(system, size)
    for j in range(0, size, 4):
        a, b, c, d = right[members[j]], right[members[j + 1]], right[members[j + 2]], right[members[j + 3]]
        for pivot in range(j):
            above, known = at(upper, pivot * stride + j), z[pivot]
            a, b, c, d = (
                a - above[0] * known,
                b - above[1] * known,
                c - above[2] * known,
                d - above[3] * known,
            )
        b, c, d = _eliminate(at(system.within, 2 * j), a, b, c, d)
        z[j], z[j + 1] = a * inverse[j], b * inverse[j + 1]
        z[j + 2], z[j + 3] = c * inverse[j + 2], d * inverse[j + 3]
    for j in range(size - 4, -1, -4):
        a = b = c = d = 0.0
        for i in range(size - 1, j + 3, -1):
            column, known = at(upper, j * stride + i), z[i]
            a, b = a + column[0] * known, b + column[stride] * known
            c, d = c + column[2 * stride] * known, d + column[3 * stride] * known
        within = at(system.within, 2 * j)
        d = z[j + 3] - d * inverse[j + 3]
        c = z[j + 2] - c * inverse[j + 2] - d * within[5]
        b = z[j + 1] - b * inverse[j + 1] - d * within[4] - c * within[2]
        a = z[j] - a * inverse[j] - d * within[3] - c * within[1] - b * within[0]
        z[j], z[j + 1], z[j + 2], z[j + 3] = a, b, c, d


@helper
def multiply(system: System, count: int, out: Any) -> None:
    """Set `out` to gram[:, P] @ values, for P the first `count` members."""
    k, stride, gram, members, values = system[:5]
    for left in range(0, k, _PRODUCT_VECTORS * _LANES):
        total = zeros(out, _PRODUCT_VECTORS)
        for i in range(count):
            panel = load(at(gram, members[i] * stride + left), _PRODUCT_VECTORS, None)
            total = multiply_add(values[i], panel, total)
        store(at(out, left), total, None)


@inlined
def select_nonzeros(system: System, vector: Any) -> int:
    """Make the non-zeros of `vector` the members and their values; returns how many there are."""
    count = 0
    for j in range(system.k):
        system.members[count], system.values[count] = j, vector[j]
        count += vector[j] != 0
    return count
