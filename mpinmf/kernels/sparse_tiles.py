"""How a sparse factor is stored: in tiles of 64 rows, component by component.

Neighbouring rows use the same few components. So a tile lists those, each with a 64-bit mask of the rows
that have it, and no loop runs over the two or three entries of one row, whose end no processor can predict.
A tile's record is the number of its components, a (component, mask) pair for each in ascending order, and
then their values.
"""

from typing import Any, NamedTuple

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.bits import count_bits, drain, mark, rank_of, trailing_zeros
from mpinmf.kernels.csr import Csr
from mpinmf.kernels.jit import inlined, kernel
from mpinmf.kernels.simd import at, pointer

HEIGHT = 64


class Tiles(NamedTuple):
    """Tile t's record begins at words[starts[t]]. Both are int64; values are the bits of a float64."""

    starts: Array
    words: Array


@inlined
def pointers(starts: Array, words: Array) -> tuple[Any, Any, Any]:
    return pointer(starts), pointer(words), pointer(words.view(np.float64))


@inlined
def record(tiles: Any, tile: int) -> tuple[int, Any, Any]:
    """The number of a tile's components, and where its pairs and its values begin."""
    starts, words, values = tiles
    start = starts[tile]
    return words[start], at(words, start + 1), at(values, start + 1 + 2 * words[start])


@inlined
def expand(mask: int, values: Any, lanes: Any) -> Any:
    """Put packed values in the lanes that `mask` has, and return where the next ones begin."""
    count = count_bits(mask)
    for entry in range(count):
        lanes[trailing_zeros(mask)] = values[entry]
        mask &= mask - 1
    return at(values, count)


@kernel
def _from_rows(indptr: Array, indices: Array, data: Array, k: int, starts: Array, words: Array) -> None:
    bitmap, masks = np.zeros(k // 64 + 1, np.int64), np.zeros(k, np.int64)
    pattern, firsts, values = np.empty(k, np.int64), np.empty(k, np.int64), words.view(np.float64)
    end = 0
    for tile in range(len(starts)):
        top, bottom = tile * HEIGHT, min((tile + 1) * HEIGHT, len(indptr) - 1)
        starts[tile] = end
        for row in range(top, bottom if indptr[bottom] > indptr[top] else top):
            for entry in range(indptr[row], indptr[row + 1]):
                masks[indices[entry]] |= 1 << (row - top)
                mark(bitmap, indices[entry])
        words[end] = size = drain(pointer(bitmap), len(bitmap), pointer(pattern))
        head, end = end + 1, end + 1 + 2 * size
        for place in range(size):
            j = pattern[place]
            words[head + 2 * place], words[head + 2 * place + 1], firsts[j] = j, masks[j], end
            end += count_bits(masks[j])
            masks[j] = 0
        for entry in range(indptr[top], indptr[bottom]):
            values[firsts[indices[entry]]] = data[entry]
            firsts[indices[entry]] += 1
    bitmap[0] = pattern[0]


def as_tiles(rows: Csr, k: int) -> Tiles:
    """A float64 CSR matrix with k columns and no duplicates, whose rows need not be sorted."""
    count, entries = -(-(len(rows[0]) - 1) // HEIGHT), int(rows[0][-1])
    # Room that is never written costs no memory.
    tiles = Tiles(
        np.empty(count, np.int64), np.empty(count + entries + 2 * min(entries, count * k), np.int64)
    )
    _from_rows(*rows, max(k, 1), *tiles)
    return tiles


@kernel
def take_tile_rows(starts: Array, words: Array, rows: Array) -> Csr:
    """These rows, int64, as a sorted CSR matrix. Runs of ascending rows within one tile are fastest."""
    tiles = pointers(starts, words)
    indptr, ends = np.zeros(len(rows) + 1, np.int64), np.zeros(HEIGHT, np.int64)
    indices, data = np.empty(0, np.int32), np.empty(0)
    for is_writing in (False, True):
        last = 0
        while last < len(rows):
            first, tile, wanted = last, rows[last] // HEIGHT, 0
            while (
                last < len(rows)
                and rows[last] >> 6 == tile
                and (last == first or rows[last] > rows[last - 1])
            ):
                wanted |= 1 << (rows[last] & 63)
                ends[rows[last] & 63] = indptr[last]
                last += 1
            size, pairs, values = record(tiles, tile)
            if not is_writing:
                ends[:] = 0
            for place in range(size):
                mask = pairs[2 * place + 1]
                hits = mask & wanted
                while hits:
                    lane = trailing_zeros(hits)
                    if is_writing:
                        indices[ends[lane]], data[ends[lane]] = (
                            pairs[2 * place],
                            values[rank_of(mask, 1 << lane)],
                        )
                    ends[lane] += 1
                    hits &= hits - 1
                values = at(values, count_bits(mask))
            for i in range(first, first if is_writing else last):
                indptr[i + 1] = indptr[i] + ends[rows[i] & 63]
        if not is_writing:
            indices, data = np.empty(indptr[-1], np.int32), np.empty(indptr[-1])
    return indptr, indices, data


class TiledMatrix(NamedTuple):
    """A CSR matrix whose tiles know which rows of the other factor they meet.

    Tile t has the segments offsets[t]:offsets[t + 1], each a tile of that factor with the mask of its rows.
    An entry's index counts through those rows.
    """

    indptr: Array
    indices: Array
    data: Array
    offsets: Array
    segments: Array


@kernel
def _segment(indptr: Array, indices: Array, columns: int, offsets: Array, segments: Array) -> None:
    masks, firsts = np.zeros(columns // HEIGHT + 1, np.int64), np.empty(columns // HEIGHT + 1, np.int64)
    end = offsets[0] = 0
    for tile in range(len(offsets) - 1):
        first, last = indptr[tile * HEIGHT], indptr[min((tile + 1) * HEIGHT, len(indptr) - 1)]
        for entry in range(first, last):
            other = np.uint32(indices[entry] >> 6)
            segments[end, 0] = other
            end += masks[other] == 0
            masks[other] |= 1 << (indices[entry] & 63)
        count = 0
        for segment in range(offsets[tile], end):
            segments[segment, 1], firsts[segments[segment, 0]] = masks[segments[segment, 0]], count
            count += count_bits(segments[segment, 1])
        for entry in range(first, last):
            other = np.uint32(indices[entry] >> 6)
            indices[entry] = firsts[other] + rank_of(masks[other], 1 << (indices[entry] & 63))
        for segment in range(offsets[tile], end):
            masks[segments[segment, 0]] = 0
        offsets[tile + 1] = end


def tiled_matrix(matrix: Csr, columns: int) -> TiledMatrix:
    """It takes over the arrays, and rewrites the indices."""
    indptr, indices, _ = matrix
    count = -(-(len(indptr) - 1) // HEIGHT)
    offsets = np.empty(count + 1, np.int64)
    segments = np.empty((min(len(indices), count * (columns // HEIGHT + 1)) + 1, 2), np.int64)
    _segment(indptr, indices, columns, offsets, segments)
    return TiledMatrix(*matrix, offsets, segments[: offsets[-1]].copy())


@kernel
def row_squares(indptr: Array, data: Array) -> Array:
    squares = np.empty(len(indptr) - 1)
    for row in range(len(squares)):
        total = 0.0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total += data[entry] ** 2
        squares[row] = total
    return squares


def no_tiles(count: int) -> Tiles:
    """That many tiles of zeros."""
    return Tiles(np.zeros(count, np.int64), np.zeros(1, np.int64))


@kernel
def component_sums(starts: Array, words: Array, sums: Array, squares: Array) -> None:
    """Add each component's values to its place in `sums`, and their squares to that in `squares`."""
    tiles = pointers(starts, words)
    for tile in range(len(starts)):
        size, pairs, values = record(tiles, tile)
        for place in range(size):
            count, total, square = count_bits(pairs[2 * place + 1]), 0.0, 0.0
            for entry in range(count):
                total, square = total + values[entry], square + values[entry] ** 2
            sums[pairs[2 * place]] += total
            squares[pairs[2 * place]] += square
            values = at(values, count)


@kernel
def combine_tiles(left: Tiles, scales: Array, right: Tiles, targets: Array) -> tuple[Array, Array]:
    """The arrays of `left` with its components scaled, and with component j of `right` as targets[j].

    A scale of 0, or a target of -1, drops a component. No target may be a component that stays.
    """
    sources = pointers(*left), pointers(*right)
    room = len(left.starts)
    for tiles in sources:
        for tile in range(len(left.starts)):
            size, pairs, _ = record(tiles, tile)
            for place in range(size):
                room += 2 + count_bits(pairs[2 * place + 1])
    starts, words, end = np.empty(len(left.starts), np.int64), np.empty(room, np.int64), 0
    out, bitmap = words.view(np.float64), np.zeros(len(scales) // 64 + 1, np.int64)
    pattern, found = np.empty(len(scales), np.int64), np.empty((len(scales), 3), np.int64)
    for tile in range(len(starts)):
        for side in range(2):
            size, pairs, _ = record(sources[side], tile)
            entry = 0
            for place in range(size):
                j, mask = pairs[2 * place], pairs[2 * place + 1]
                if targets[j] >= 0 if side else scales[j] > 0:
                    j = targets[j] if side else j
                    found[j, 0], found[j, 1], found[j, 2] = mask, side, entry
                    mark(bitmap, j)
                entry += count_bits(mask)
        starts[tile], words[end] = end, drain(pointer(bitmap), len(bitmap), pointer(pattern))
        size, head, end = words[end], end + 1, end + 1 + 2 * words[end]
        for place in range(size):
            j = pattern[place]
            words[head + 2 * place], words[head + 2 * place + 1] = j, found[j, 0]
            values, scale = (
                at(record(sources[found[j, 1]], tile)[2], found[j, 2]),
                1.0 if found[j, 1] else scales[j],
            )
            for entry in range(count_bits(found[j, 0])):
                out[end + entry] = scale * values[entry]
            end += count_bits(found[j, 0])
    bitmap[0] = pattern[0]
    return starts, words


def scaled_tiles(tiles: Tiles, scales: Array) -> Tiles:
    return Tiles(*combine_tiles(tiles, scales, no_tiles(len(tiles.starts)), np.empty(0, np.int64)))
