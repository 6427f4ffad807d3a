"""One tile's rows of A @ F, for a tiled factor F.

The rows of F that the tile meets are unpacked into a small dense panel, whose columns are the components
that they have between them. An entry of A then costs one vector operation.
"""

from typing import Any

from mpinmf.kernels.bits import count_bits, rank_of, trailing_zeros
from mpinmf.kernels.jit import helper, inlined
from mpinmf.kernels.simd import VECTOR_BYTES, at, load, multiply_add, store, transpose_square, zeros
from mpinmf.kernels.sparse_tiles import HEIGHT, record

GROUP = 8
"""Components go in groups that fill a cache line."""
PANEL = 1 << 15
"""The numbers in a panel, unless two groups need more."""
_LANES = VECTOR_BYTES // 8
_ONE, _TWO = GROUP // _LANES, 2 * GROUP // _LANES


@inlined
def _source(factor: Any, tile: int) -> tuple[int, Any, Any]:
    own, ghosts, count = factor
    return record(own, tile) if tile < count else record(ghosts, tile - count)


@helper
def mark_components(segments: Any, count: int, factor: Any, bitmap: Any) -> int:
    """Mark the components of the rows that `count` segments name, and return how many rows those are.

    `factor` has the pointers of this rank's tiles and of its ghosts', and the number of the former.
    """
    rows = 0
    for segment in range(count):
        wanted = segments[2 * segment + 1]
        size, pairs, _ = _source(factor, segments[2 * segment])
        for place in range(size):
            j = pairs[2 * place]
            bitmap[j >> 6] |= (pairs[2 * place + 1] & wanted != 0) << (j & 63)
        rows += count_bits(wanted)
    return rows


@helper
def _fill_panel(
    segments: Any,
    count: int,
    factor: Any,
    slots: Any,
    first: int,
    last: int,
    width: int,
    cursors: Any,
    panel: Any,
) -> None:
    """Unpack components up to `last`, from the slot `first` on. `cursors` say where each segment stands."""
    for segment in range(count):
        wanted = segments[2 * segment + 1]
        for offset in range(0, count_bits(wanted) * width, GROUP):
            store(at(panel, offset), zeros(panel, _ONE), None)
        size, pairs, values = _source(factor, segments[2 * segment])
        place, entry = (cursors[2 * segment], cursors[2 * segment + 1]) if first else (0, 0)
        while place < size and pairs[2 * place] <= last:
            mask = pairs[2 * place + 1]
            hits, column = mask & wanted, at(panel, slots[pairs[2 * place]] - first)
            while hits:
                bit = 1 << trailing_zeros(hits)
                column[rank_of(wanted, bit) * width] = values[entry + rank_of(mask, bit)]
                hits ^= bit
            place, entry = place + 1, entry + count_bits(mask)
        cursors[2 * segment], cursors[2 * segment + 1] = place, entry
        panel = at(panel, count_bits(wanted) * width)


@helper
def _times_panel(
    matrix: Any, height: int, panel: Any, width: int, groups: int, sums: Any, cross: Any
) -> None:
    """The product with one or two groups of the panel, transposed into `cross`."""
    indptr, indices, data = matrix
    for row in range(height):
        if groups == 1:
            one = zeros(sums, _ONE)
            for entry in range(indptr[row], indptr[row + 1]):
                one = multiply_add(data[entry], load(at(panel, indices[entry] * width), _ONE, None), one)
            store(at(sums, 2 * GROUP * row), one, None)
        else:
            two = zeros(sums, _TWO)
            for entry in range(indptr[row], indptr[row + 1]):
                two = multiply_add(data[entry], load(at(panel, indices[entry] * width), _TWO, None), two)
            store(at(sums, 2 * GROUP * row), two, None)
    for row in range(height, HEIGHT):
        store(at(sums, 2 * GROUP * row), zeros(sums, _TWO), None)
    for slot in range(0, groups * GROUP, _LANES):
        for row in range(0, HEIGHT, _LANES):
            transpose_square(
                at(sums, 2 * GROUP * row + slot), 2 * GROUP, at(cross, slot * HEIGHT + row), HEIGHT
            )


@helper
def tile_product(
    matrix: Any, height: int, met: Any, factor: Any, tile: Any, scratch: Any, cross: Any
) -> None:
    """Put the product in `cross`, as a line of 64 numbers for each slot of the tile's pattern.

    `met` has the segments, their count and that of their rows; `tile` has the pattern, its size and each
    component's slot. `cross` needs a spare group.
    """
    (segments, count, rows), (pattern, size, slots), (cursors, sums, panel) = met, tile, scratch
    most = 2 * GROUP * max(1, PANEL // (2 * GROUP * max(rows, 1)))
    for first in range(0, size, most):
        last = min(first + most, size)
        width = (last - first + GROUP - 1) // GROUP * GROUP
        _fill_panel(segments, count, factor, slots, first, pattern[last - 1], width, cursors, panel)
        for slot in range(0, width, 2 * GROUP):
            groups, lines = min(2, (width - slot) // GROUP), at(cross, (first + slot) * HEIGHT)
            _times_panel(matrix, height, at(panel, slot), width, groups, sums, lines)
