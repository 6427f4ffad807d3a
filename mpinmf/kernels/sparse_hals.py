"""One HALS update of a sparse factor, with its product and its extrapolation, in a single pass.

The Gram matrix is non-negative, so an entry that is zero can only rise where `cross` is positive.
Sweeping over the pattern of `cross` united with the row's own is therefore exact. A tile's rows share one
pattern, with vectors across the rows, so neighbouring rows should be alike.
"""

from typing import Any, NamedTuple

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.bits import count_bits, drain, mark, positive_lanes, trailing_zeros
from mpinmf.kernels.csr import Csr
from mpinmf.kernels.jit import helper, inlined, threaded
from mpinmf.kernels.simd import (
    VECTOR_BYTES,
    at,
    load,
    multiply_add,
    pointer,
    positive_part,
    scratch_start,
    store,
    where_less,
    zeros,
)
from mpinmf.kernels.sparse_product import GROUP, PANEL, mark_components, tile_product
from mpinmf.kernels.sparse_tiles import HEIGHT, TiledMatrix, Tiles, expand, pointers, record
from mpinmf.runtime.memory import require_memory

# Eight vectors at a time stay in registers, and hide the latency of their sums.
_VECTORS = 8
_STRIP = _VECTORS * VECTOR_BYTES // 8
_TILES_PER_CHUNK = 8


class Update(NamedTuple):
    ahead: Tiles
    """The new factor, extrapolated."""
    plain: Tiles
    figures: Array
    """For each row, its product with `cross`; or, after no sweeps, how much of its squared norm is fitted."""
    sizes: Array
    """The words that each chunk of tiles took."""
    work: Array
    """Over all tiles: their patterns' components, Gram entries in sweeps, vectors in products, and words."""


@helper
def _restrict(gram: Any, pattern: Any, size: int, slots: Any, local: Any) -> None:
    """Copy the Gram matrix's off-diagonal entries within the pattern, with places in a tile for indices."""
    indptr, indices, data = gram
    ends, places, values = local
    end = 0
    for slot in range(size):
        j = pattern[slot]
        slots[j] = -1
        for entry in range(indptr[j], indptr[j + 1]):
            # Writing always, and advancing only for a hit, has no branch to mispredict.
            places[end], values[end] = slots[indices[entry]] * HEIGHT, -data[entry]
            end += slots[indices[entry]] >= 0
        slots[j], ends[slot + 1] = slot, end


@inlined
def _left_over(slot: int, local: Any, x: Any, cross: Any) -> Any:
    """A component's `cross` less what the others account for."""
    ends, places, values = local
    total = load(at(cross, slot * HEIGHT), _VECTORS, None)
    for entry in range(ends[slot], ends[slot + 1]):
        total = multiply_add(values[entry], load(at(x, places[entry]), _VECTORS, None), total)
    return total


@helper
def _sweep(pattern: Any, size: int, local: Any, x: Any, cross: Any, terms: Any, sweeps: int) -> None:
    coupled = zeros(x, _VECTORS)
    for slot in range(size):
        coupling = terms[5 * pattern[slot] + 2]
        if coupling:
            coupled = multiply_add(coupling, load(at(x, slot * HEIGHT), _VECTORS, None), coupled)
    for _ in range(sweeps):
        for slot in range(size):
            own, line = at(terms, 5 * pattern[slot]), at(x, slot * HEIGHT)
            inverse, linear, coupling, least = own[0], own[1], own[2], own[4]
            if inverse == 0:
                continue
            total = _left_over(slot, local, x, cross) - linear
            if coupling:
                coupled = multiply_add(-coupling, load(line, _VECTORS, None), coupled)
                total = multiply_add(-coupling, coupled, total)
            value = total * inverse
            value = where_less(value, least, zeros(x, _VECTORS), value)
            if coupling:
                coupled = multiply_add(coupling, value, coupled)
            store(line, value, None)


@helper
def _explain(pattern: Any, size: int, local: Any, x: Any, cross: Any, terms: Any, out: Any) -> None:
    """2 x . cross - x @ gram @ x, for each row."""
    total = zeros(x, _VECTORS)
    for slot in range(size):
        value = load(at(x, slot * HEIGHT), _VECTORS, None)
        both = _left_over(slot, local, x, cross) + load(at(cross, slot * HEIGHT), _VECTORS, None)
        total = multiply_add(value, multiply_add(-terms[5 * pattern[slot] + 3], value, both), total)
    store(out, total, None)


@helper
def _extrapolate(size: int, x: Any, before: Any, cross: Any, momentum: float, out: Any) -> None:
    """Turn `before` into the extrapolated values, and put each row's product with `cross` in `out`."""
    total = zeros(x, _VECTORS)
    for offset in range(0, size * HEIGHT, HEIGHT):
        value = load(at(x, offset), _VECTORS, None)
        ahead = positive_part(multiply_add(momentum, value - load(at(before, offset), _VECTORS, None), value))
        store(at(before, offset), ahead, None)
        total = multiply_add(ahead, load(at(cross, offset), _VECTORS, None), total)
    store(out, total, None)


@helper
def _unpack(tiles: Any, tile: int, size: int, slots: Any, block: Any) -> None:
    for offset in range(0, size * HEIGHT, _STRIP):
        store(at(block, offset), zeros(block, _VECTORS), None)
    count, pairs, values = record(tiles, tile)
    for place in range(count):
        # A component outside the pattern goes to the spare line after it.
        slot = slots[pairs[2 * place]]
        values = expand(pairs[2 * place + 1], values, at(block, (size if slot < 0 else slot) * HEIGHT))


@helper
def _pack(pattern: Any, size: int, block: Any, masks: Any, tiles: Any, start: int, stop: int) -> int:
    """Write a tile's record at `start`, unless it would pass `stop`. Returns where it ends."""
    _, words, values = tiles
    count = entries = 0
    for slot in range(size):
        mask = 0
        for lane in range(0, HEIGHT, _STRIP):
            mask |= positive_lanes(load(at(block, slot * HEIGHT + lane), _VECTORS, None)) << lane
        masks[2 * count], masks[2 * count + 1] = slot, mask
        count, entries = count + (mask != 0), entries + count_bits(mask)
    end = start + 1 + 2 * count
    if end + entries > stop:
        return end + entries
    words[start] = count
    for place in range(count):
        slot, mask = masks[2 * place], masks[2 * place + 1]
        words[start + 1 + 2 * place], words[start + 2 + 2 * place] = pattern[slot], mask
        while mask:
            values[end] = block[slot * HEIGHT + trailing_zeros(mask)]
            end, mask = end + 1, mask & (mask - 1)
    return end


@inlined
def _has_marks(bitmap: Any, k: int) -> bool:
    union = 0
    for index in range((k + 63) // 64):
        union |= bitmap[index]
    return union != 0


@threaded
def _update(
    part: int,
    parts: int,
    indptr: Array,
    indices: Array,
    data: Array,
    offsets: Array,
    segments: Array,
    other_starts: Array,
    other_words: Array,
    ghost_starts: Array,
    ghost_words: Array,
    gram_indptr: Array,
    gram_indices: Array,
    gram_data: Array,
    old_starts: Array,
    old_words: Array,
    past_starts: Array,
    past_words: Array,
    terms: Array,
    sweeps: int,
    momentum: float,
    held: int,
    room: Array,
    starts: Array,
    words: Array,
    figures: Array,
    sizes: Array,
    work: Array,
) -> None:
    other = pointers(other_starts, other_words), pointers(ghost_starts, ghost_words), len(other_starts)
    gram = pointer(gram_indptr), pointer(gram_indices), pointer(gram_data)
    old, past = pointers(old_starts, old_words), pointers(past_starts, past_words)
    ahead, plain = pointers(starts, words[0]), pointers(starts, words[1])
    k, entries, lines = len(terms), len(gram_data) + 1, (len(terms) + GROUP) * HEIGHT
    widest = 0
    for tile in range(len(starts)):
        widest = max(widest, offsets[tile + 1] - offsets[tile])
    floats = np.empty(3 * lines + 2 * GROUP * HEIGHT + max(PANEL, 2 * GROUP * HEIGHT * widest) + entries + 16)
    integers = np.empty(6 * k + 2 * widest + entries + 4, np.int64)
    x = scratch_start(at(pointer(floats), entries))
    before, cross, sums = at(x, lines), at(x, 2 * lines), at(x, 3 * lines)
    slots = pointer(integers)
    pattern, masks, bitmap, ends = at(slots, k), at(slots, 2 * k), at(slots, 4 * k + 2), at(slots, 5 * k + 3)
    local = ends, at(ends, k + 1), pointer(floats)
    scratch = at(ends, k + 1 + entries), sums, at(sums, 2 * GROUP * HEIGHT)
    ends[0] = 0
    for j in range(k):
        slots[j], bitmap[j >> 6] = -1, 0

    for chunk in range(part, len(sizes), parts):
        end, stop = room[chunk], room[chunk + 1]
        for tile in range(chunk * _TILES_PER_CHUNK, min((chunk + 1) * _TILES_PER_CHUNK, len(starts))):
            top, own, count = (
                tile * HEIGHT,
                at(pointer(segments), 2 * offsets[tile]),
                offsets[tile + 1] - offsets[tile],
            )
            met = own, count, mark_components(own, count, other, bitmap)
            listed, pairs, _ = record(old, tile)
            for place in range(listed if not held or _has_marks(bitmap, k) else 0):
                mark(bitmap, pairs[2 * place])
            size, bottom = drain(bitmap, (k + 63) // 64, pattern), min(top + HEIGHT, len(indptr) - 1)
            first = 0
            for slot in range(size):
                slots[pattern[slot]] = slot
                first += pattern[slot] < held
            rows = at(pointer(indptr), top), pointer(indices), pointer(data)
            tile_product(rows, bottom - top, met, other, (pattern, size, slots), scratch, cross)
            _unpack(old, tile, size, slots, x)
            _unpack(past, tile, size, slots, before)
            _restrict(gram, pattern, size, slots, local)
            for lane in range(0, HEIGHT, _STRIP):
                strip, target, out = at(x, lane), at(cross, lane), at(pointer(figures), top + lane)
                _sweep(pattern, size, local, strip, target, pointer(terms), sweeps)
                _extrapolate(size, strip, at(before, lane), target, momentum, out)
                if not sweeps:
                    _explain(pattern, size, local, strip, target, pointer(terms), out)
            # Extrapolation clips at zero, so its record is never the longer one.
            free, left = at(pattern, first), size - first
            _pack(free, left, at(before, first * HEIGHT), masks, ahead, end, stop)
            starts[tile], end = end, _pack(free, left, at(x, first * HEIGHT), masks, plain, end, stop)
            for slot in range(size):
                slots[pattern[slot]] = -1
            work[0, chunk] += size
            work[1, chunk] += sweeps * ends[size]
            work[2, chunk] += (size + GROUP - 1) // GROUP * (indptr[bottom] - indptr[top])
        sizes[chunk] = work[3, chunk] = end - room[chunk]
    # numba frees an array after its last use, which must follow the pointers'.
    floats[0] = integers[0]


def update_sparse(
    own: tuple[Tiles, Tiles],
    matrix: TiledMatrix,
    other: tuple[Tiles, Tiles],
    gram: Csr,
    terms: Array,
    sweeps: int,
    momentum: float,
    sizes: Array | None = None,
    held: int = 0,
) -> Update:
    """Sweep against cross = matrix @ other, then go on by `momentum` times the change since last time.

    `own` is the factor and what it was before extrapolation; `other` is its partner and the partner's ghosts.
    `terms` (k x 5) has, for each component, the inverse of its whole diagonal entry (0 holds it still), the
    linear and coupling shifts of the penalties, its entry on the diagonal of `gram`, and the least value that
    is not taken for zero. The last update's `sizes` say how much room to try with. The first
    `held` components, which `other` must lack, are left out of the result.
    """
    count = len(own[0].starts)
    starts, figures = np.empty(count, np.int64), np.empty(count * HEIGHT)
    taken, usual = np.empty(-(-count // _TILES_PER_CHUNK), np.int64), HEIGHT * _TILES_PER_CHUNK
    room = np.zeros(len(taken) + 1, np.int64)
    wanted = np.full(len(taken), 6 * usual) if sizes is None else sizes + sizes // 2 + 2 * usual
    inputs = (*matrix, *other[0], *other[1], *gram, *own[0], *own[1], terms, sweeps, momentum, held)
    while True:
        np.cumsum(wanted, out=room[1:])
        words, work = np.empty((2, room[-1]), np.int64), np.zeros((4, len(taken)), np.int64)
        _update(
            32 * len(matrix.data) + 256 * len(figures), *inputs, room, starts, words, figures, taken, work
        )
        if (taken <= wanted).all():
            ahead, plain = Tiles(starts, words[0]), Tiles(starts, words[1])
            return Update(ahead, plain, figures[: len(matrix.indptr) - 1], taken, work.sum(axis=1))
        wanted = taken.copy()
        require_memory(16 * int(taken.sum()), "a sparse factor that has filled in", "Use a smaller k.")
