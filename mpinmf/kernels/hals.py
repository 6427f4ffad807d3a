"""HALS sweeps, on tiles of rows that are transposed so that one vector spans several rows.

A sweep sets x[j] = max(0, (cross[j] - sum over l != j of gram[j, l] x[l]) / gram[j, j]) for each
component j in turn. Four components are summed at once, like a matrix product, and the terms that
couple them are added as each is finished. All sweeps on a tile run while it is in the L1 cache.
"""

from typing import Any

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.jit import helper, kernel, share, threaded
from mpinmf.kernels.simd import (
    at,
    lanes,
    load,
    multiply_add,
    pointer,
    positive_part,
    scratch_start,
    store,
)
from mpinmf.kernels.tiles import TILE_VECTORS, transpose


@kernel
def _pack(gram: Array, packed: Array) -> None:
    """Lay out -gram[j, l] / gram[j, j] as packed[j // 4, l, j % 4], in the order that a sweep reads.

    Row k of a group holds 1 / gram[j, j], and the next three the terms within the group that
    multiply new values.
    """
    k = len(gram)
    for j in range(k):
        group, place = j // 4, j % 4
        inverse = 1 / gram[j, j]
        packed[group, k, place] = inverse
        for other in range(k):
            if other != j:
                is_new = j - place <= other < j
                packed[group, k + 1 + other % 4 if is_new else other, place] = -gram[j, other] * inverse


@helper
def _sweep(x: Any, cross: Any, packed: Any, k: int) -> None:
    height = TILE_VECTORS * lanes(x)
    for j in range(0, k, 4):
        terms = at(packed, j * (k + 4))
        own = at(terms, 4 * k)
        a = load(at(cross, j * height), TILE_VECTORS, None) * own[0]
        b = load(at(cross, (j + 1) * height), TILE_VECTORS, None) * own[1]
        c = load(at(cross, (j + 2) * height), TILE_VECTORS, None) * own[2]
        d = load(at(cross, (j + 3) * height), TILE_VECTORS, None) * own[3]
        for other in range(k):
            value = load(at(x, other * height), TILE_VECTORS, None)
            a = multiply_add(terms[4 * other], value, a)
            b = multiply_add(terms[4 * other + 1], value, b)
            c = multiply_add(terms[4 * other + 2], value, c)
            d = multiply_add(terms[4 * other + 3], value, d)
        a = positive_part(a)
        b = positive_part(multiply_add(own[5], a, b))
        c = positive_part(multiply_add(own[10], b, multiply_add(own[6], a, c)))
        d = positive_part(multiply_add(own[15], c, multiply_add(own[11], b, multiply_add(own[7], a, d))))
        store(at(x, j * height), a, None)
        store(at(x, (j + 1) * height), b, None)
        store(at(x, (j + 2) * height), c, None)
        store(at(x, (j + 3) * height), d, None)


@threaded
def _sweep_tiles(part: int, parts: int, factor: Array, packed: Array, cross: Array, sweeps: int) -> None:
    rows, k = factor.shape
    height = TILE_VECTORS * lanes(pointer(factor))
    size = height * 4 * len(packed)
    scratch = np.zeros(2 * size + 16, factor.dtype)
    x = scratch_start(pointer(scratch))
    c = at(x, size)
    first, last = share(part, parts, -(-rows // height))
    for top in range(first * height, last * height, height):
        count = min(height, rows - top)
        tile = at(pointer(factor), top * k)
        transpose(tile, k, x, height, count, k)
        transpose(at(pointer(cross), top * k), k, c, height, count, k)
        for _ in range(sweeps):
            _sweep(x, c, pointer(packed), k)
        transpose(x, height, tile, k, k, count)
    scratch[0] = 0  # numba frees an array after its last use, which must follow the pointers'


def hals_sweeps(factor: Array, gram: Array, cross: Array, sweeps: int) -> None:
    """Sweep `factor` (m x k) in place. `gram` (k x k) has a positive diagonal; `cross` is m x k."""
    rows, k = factor.shape
    packed = np.zeros((-(-k // 4), k + 4, 4), factor.dtype)
    _pack(gram, packed)
    _sweep_tiles(rows * k * (sweeps * k + 16), factor, packed, cross, sweeps)
