"""Runs a method built on products with one k x k matrix, on one tile of rows after another.

A tile holds the variables of `scaling`, one component after another. Each lane of a component is
a row of its own, so a method written for one row runs on the whole tile, inside the cache.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.buffers import CACHE_LINE
from mpinmf.kernels.jit import helper, inlined, share, threaded
from mpinmf.kernels.simd import (
    VECTOR_BYTES,
    at,
    lanes,
    load,
    maximum,
    multiply_add,
    pointer,
    prefetch,
    scratch_start,
    store,
    where_less,
    zeros,
)
from mpinmf.kernels.tiles import TILE_VECTORS, transpose


class Tiles(NamedTuple):
    """Pointers to one thread's tiles."""

    k: int
    matrix: Any
    """Entry [j, l] of the matrix is at [j // 4, l, j % 4], in the order that `multiply` reads."""
    x: Any
    c: Any
    state: Any
    """What the method carries from one update to the next; spare, if it carries nothing."""
    product: Any
    spare: Any


@inlined
def get(tile: Any, j: int) -> Any:
    """Component j of every row."""
    return load(at(tile, j * TILE_VECTORS * lanes(tile)), TILE_VECTORS, None)


@inlined
def put(tile: Any, j: int, component: Any) -> None:
    """Set component j of every row."""
    store(at(tile, j * TILE_VECTORS * lanes(tile)), component, None)


@helper
def multiply(tiles: Tiles, source: Any) -> None:
    """Set each row of `tiles.product` to the matrix times that row of `source`."""
    k, product = tiles.k, tiles.product
    for j in range(0, k, 4):
        terms = at(tiles.matrix, j * k)
        a = b = c = d = zeros(source, TILE_VECTORS)
        for other in range(k):
            value = get(source, other)
            a = multiply_add(terms[4 * other], value, a)
            b = multiply_add(terms[4 * other + 1], value, b)
            c = multiply_add(terms[4 * other + 2], value, c)
            d = multiply_add(terms[4 * other + 3], value, d)
        put(product, j, a)
        put(product, j + 1, b)
        put(product, j + 2, c)
        put(product, j + 3, d)


@helper
def _read(array: Any, rows: int, k: int, tile: Any) -> None:
    height = TILE_VECTORS * lanes(tile)
    if rows < height:
        for i in range(k * height):
            tile[i] = 0
    transpose(array, k, tile, height, rows, k)


def tile_driver(method: Any) -> Callable[..., None]:
    """Thread the helper `method(tiles, peak, steps, settings)`, which improves `tiles.x` in place.

    `peak` is each row's largest c, or 0. The result is called as `run(factor, cross, norms, matrix,
    steps, settings, state)`: `settings` are numbers for the method, and `state` is m x k or None.
    """

    def over_tiles(
        part: int,
        parts: int,
        factor: Array,
        cross: Array,
        state: Array,
        norms: Array,
        matrix: Array,
        steps: int,
        settings: Array,
    ) -> None:
        m, k = factor.shape
        height = TILE_VECTORS * lanes(pointer(factor))
        line = CACHE_LINE * lanes(pointer(factor)) // VECTOR_BYTES
        size = height * 4 * len(matrix)
        scratch = np.zeros(5 * size + 16, factor.dtype)
        x = scratch_start(pointer(scratch))
        c = at(x, size)
        tiles = Tiles(k, pointer(matrix), x, c, at(x, 2 * size), at(x, 3 * size), at(x, 4 * size))
        scale, inverse = pointer(norms), at(pointer(norms), k)
        first, last = share(part, parts, -(-m // height))
        for top in range(first * height, last * height, height):
            count = min(height, m - top)
            _read(at(pointer(factor), top * k), count, k, x)
            _read(at(pointer(cross), top * k), count, k, c)
            if len(state):
                _read(at(pointer(state), top * k), count, k, tiles.state)
            peak = zeros(x, TILE_VECTORS)
            for j in range(k):
                # Asks for the next tile, a little at a time, so that it arrives during the arithmetic.
                for i in range(0, height, line):
                    prefetch(at(pointer(factor), (top + height) * k + j * height + i))
                    prefetch(at(pointer(cross), (top + height) * k + j * height + i))
                scaled = get(c, j) * inverse[j]
                peak = maximum(peak, scaled)
                put(c, j, scaled)
                put(x, j, get(x, j) * scale[j])
            method(tiles, peak, steps, pointer(settings))
            for j in range(k):
                put(x, j, where_less(0, peak, get(x, j) * inverse[j], 0))
            transpose(x, height, at(pointer(factor), top * k), k, k, count)
            if len(state):
                transpose(tiles.state, height, at(pointer(state), top * k), k, k, count)
        scratch[0] = 0  # numba frees an array after its last use, which must follow the pointers'

    # The disk cache and the linker tell kernels apart by module and name.
    over_tiles.__module__ = method.__module__
    over_tiles.__name__ = over_tiles.__qualname__ = f"{method.__name__}_tiles"
    run_tiles = threaded(over_tiles)

    def run(
        factor: Array,
        cross: Array,
        norms: Array,
        matrix: Array,
        steps: int = 1,
        settings: Sequence[float] | Array = (),
        state: Array | None = None,
    ) -> None:
        m, k = factor.shape
        whole_groups = np.zeros((-(-k // 4) * 4, k), factor.dtype)
        whole_groups[:k] = matrix
        packed = whole_groups.reshape(-1, 4, k).transpose(0, 2, 1).copy()
        both = np.concatenate([norms, 1 / norms], dtype=factor.dtype)
        carried = factor[:0] if state is None else state
        numbers = np.array(settings, factor.dtype)
        run_tiles(m * k * (steps * (k + 8) + 16), factor, cross, carried, both, packed, steps, numbers)

    return run
