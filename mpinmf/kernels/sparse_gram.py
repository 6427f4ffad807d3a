"""Inner products between the components of tiled factors, as small sparse matrices."""

from typing import Any

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.csr import Csr
from mpinmf.kernels.jit import helper, inlined, kernel, share, threaded
from mpinmf.kernels.regroup import positive_entries
from mpinmf.kernels.simd import (
    VECTOR_BYTES,
    at,
    lane_sum,
    load,
    multiply_add,
    pointer,
    scratch_start,
    store,
    zeros,
)
from mpinmf.kernels.sparse_tiles import HEIGHT, Tiles, expand, pointers, record

_LANES = VECTOR_BYTES // 8
_VECTORS = HEIGHT // _LANES


@kernel
def _count_pairs(starts: Array, words: Array, other_starts: Array, other_words: Array) -> Array:
    left, right = pointers(starts, words), pointers(other_starts, other_words)
    offsets = np.zeros(len(starts) + 1, np.int64)
    for tile in range(len(starts)):
        (size, pairs, _), (other_size, other_pairs, _) = record(left, tile), record(right, tile)
        count = 0
        for a in range(size):
            for b in range(other_size):
                count += pairs[2 * a + 1] & other_pairs[2 * b + 1] != 0
        offsets[tile + 1] = offsets[tile] + count
    return offsets


@helper
def _unpack(size: int, pairs: Any, values: Any, block: Any) -> None:
    for place in range(size):
        store(at(block, place * HEIGHT), zeros(block, _VECTORS), None)
        values = expand(pairs[2 * place + 1], values, at(block, place * HEIGHT))


@inlined
def _dot(left: Any, right: Any) -> float:
    total = zeros(left, 1)
    for lane in range(0, HEIGHT, _LANES):
        total = multiply_add(load(at(left, lane), 1, None), load(at(right, lane), 1, None), total)
    return lane_sum(total)


@threaded
def _multiply_pairs(
    part: int,
    parts: int,
    starts: Array,
    words: Array,
    other_starts: Array,
    other_words: Array,
    is_symmetric: bool,
    k: int,
    width: int,
    offsets: Array,
    places: Array,
    products: Array,
) -> None:
    left, right = pointers(starts, words), pointers(other_starts, other_words)
    floats = np.empty(2 * k * HEIGHT + 16)
    x = scratch_start(pointer(floats))
    y = at(x, 0 if is_symmetric else k * HEIGHT)
    # Threads share the tiles; or, if they add to a dense matrix of this `width`, its rows.
    first, last = (0, len(starts)) if width else share(part, parts, len(starts))
    for tile in range(first, last):
        end = offsets[tile]
        if end == offsets[tile + 1]:
            continue
        (size, pairs, values), (other_size, other_pairs, other_values) = (
            record(left, tile),
            record(right, tile),
        )
        _unpack(size, pairs, values, x)
        _unpack(0 if is_symmetric else other_size, other_pairs, other_values, y)
        for a in range(size):
            if width and pairs[2 * a] % parts != part:
                continue
            for b in range(a if is_symmetric else 0, other_size):
                if pairs[2 * a + 1] & other_pairs[2 * b + 1]:
                    i, j, product = (
                        pairs[2 * a],
                        other_pairs[2 * b],
                        _dot(at(x, a * HEIGHT), at(y, b * HEIGHT)),
                    )
                    if width:
                        pointer(products)[i * width + j] += product
                        continue
                    places[end, 0], places[end, 1], products[end] = i, j, product
                    end += 1
                    if is_symmetric and a != b:
                        places[end, 0], places[end, 1], products[end] = j, i, product
                        end += 1
    # numba frees an array after its last use, which must follow the pointers'.
    floats[0] = 0


@kernel
def add_up(places: Array, values: Array, rows: int, columns: int) -> Csr:
    """The CSR matrix of entries at `places` (count, 2). Duplicates are added in order; rows are unsorted."""
    ends, order = np.zeros(rows + 1, np.int64), np.empty(len(values), np.int64)
    for entry in range(len(values)):
        ends[places[entry, 0] + 1] += 1
    for row in range(rows):
        ends[row + 1] += ends[row]
    for entry in range(len(values)):
        order[ends[places[entry, 0]]] = entry
        ends[places[entry, 0]] += 1
    indptr, found = np.zeros(rows + 1, np.int64), np.zeros(columns, np.int64)
    indices, data = np.empty(len(values), np.int32), np.empty(len(values))
    end = 0
    for row in range(rows):
        for position in range(ends[row - 1] if row else 0, ends[row]):
            j = places[order[position], 1]
            if found[j] <= indptr[row]:
                indices[end], data[end] = j, 0
                end += 1
                found[j] = end
            data[found[j] - 1] += values[order[position]]
        indptr[row + 1] = end
    return indptr, indices[:end], data[:end]


def tile_products(left: Tiles, right: Tiles, shape: tuple[int, int]) -> Csr:
    """left.T @ right, which has this shape. The sums do not depend on the thread count."""
    offsets = _count_pairs(*left, *right)
    count, width = offsets[-1], shape[1] * (4 * offsets[-1] > shape[0] * shape[1])
    places = np.empty((0 if width else count, 2), np.int32)
    products = np.zeros(shape[0] * shape[1]) if width else np.empty(count)
    _multiply_pairs(256 * count, *left, *right, left is right, max(shape), width, offsets, places, products)
    if not width:
        return add_up(places, products, *shape)
    dense = products.reshape(shape)
    return positive_entries(np.maximum(dense, dense.T, order="C") if left is right else dense, 0)


@kernel
def diagonal_and_overlap(gram: Csr, other: Csr, diagonal: Array) -> float:
    """Fill in the diagonal of one k x k matrix, and return the sum of its entries times another's."""
    line, total = np.zeros(len(diagonal)), 0.0
    for row in range(len(diagonal)):
        if gram[0][row] == gram[0][row + 1]:
            continue
        for entry in range(gram[0][row], gram[0][row + 1]):
            line[gram[1][entry]] = gram[2][entry]
        diagonal[row] = line[row]
        for entry in range(other[0][row], other[0][row + 1]):
            total += other[2][entry] * line[other[1][entry]]
        for entry in range(gram[0][row], gram[0][row + 1]):
            line[gram[1][entry]] = 0
    return total


@kernel
def closest_entries(gram: Csr, diagonal: Array) -> Array:
    """(count, 3): the entries (i, j, value) whose squared cosine is about the largest of row i."""
    indptr, indices, data = gram
    found, cosines, end = np.empty((len(data), 3)), np.zeros(len(data)), 0
    for i in range(len(diagonal)):
        most = 0.0
        for entry in range(indptr[i], indptr[i + 1]):
            if indices[entry] != i and data[entry] > 0:
                cosines[entry] = (data[entry] / diagonal[i]) * (data[entry] / diagonal[indices[entry]])
                most = max(most, cosines[entry])
        for entry in range(indptr[i], indptr[i + 1]):
            if cosines[entry] > max(0.0, most - 1e-8):
                found[end, 0], found[end, 1], found[end, 2] = i, indices[entry], data[entry]
                end += 1
    return found[:end]
