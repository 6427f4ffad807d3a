"""One HALS update of a sparse factor, with its product and its extrapolation, in a single pass.

The Gram matrix is non-negative, so an entry that is zero can only rise where `cross` is positive.
Sweeping over the pattern of `cross` united with the row's own is therefore exact. Rows go in tiles
that share one pattern, with a vector across the rows, so neighbouring rows should be alike.
"""

from typing import Any, NamedTuple

import numpy as np

from mpinmf.arrays import Array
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
from mpinmf.kernels.sparse_rows import add_product_row, build_rows, chunk_bounds, drain, mark, pointers

_HEIGHT = 24
_VECTORS = _HEIGHT * 8 // VECTOR_BYTES


class SparseFactor(NamedTuple):
    """A tall factor in CSR form. Extrapolation clips at zero, so both versions fit one pattern."""

    indptr: Array
    indices: Array
    values: Array
    unextrapolated: Array

    @property
    def csr(self) -> Csr:
        return self.indptr, self.indices, self.values


class Update(NamedTuple):
    factor: SparseFactor
    overlap: float
    """<cross, factor>."""
    explained: Array
    """How much of each row's squared norm the factor fits; only found if there are no sweeps."""


@helper
def _restrict(gram: Any, pattern: Any, size: int, inside: Any, local: Any) -> None:
    """Copy the Gram matrix's off-diagonal entries within the pattern, with places in a tile for indices."""
    indptr, indices, data = gram
    ends, places, values = local
    for place in range(size):
        inside[pattern[place]] = 1
    end = 0
    for place in range(size):
        j = pattern[place]
        inside[j] = 0
        for entry in range(indptr[j], indptr[j + 1]):
            # Writing always, and advancing only for a hit, has no branch to mispredict.
            places[end], values[end] = indices[entry] * _HEIGHT, -data[entry]
            end += inside[indices[entry]]
        inside[j] = 1
        ends[place + 1] = end
    for place in range(size):
        inside[pattern[place]] = 0


@inlined
def _left_over(place: int, j: int, local: Any, x: Any, cross: Any) -> Any:
    """cross[j] less what the other components account for."""
    ends, places, values = local
    total = load(at(cross, j * _HEIGHT), _VECTORS, None)
    for entry in range(ends[place], ends[place + 1]):
        total = multiply_add(values[entry], load(at(x, places[entry]), _VECTORS, None), total)
    return total


@helper
def _sweep_tile(pattern: Any, size: int, local: Any, x: Any, cross: Any, terms: Any, sweeps: int) -> None:
    coupled = zeros(x, _VECTORS)
    for place in range(size):
        j = pattern[place]
        coupled = multiply_add(terms[5 * j + 2], load(at(x, j * _HEIGHT), _VECTORS, None), coupled)
    for _ in range(sweeps):
        for place in range(size):
            j = pattern[place]
            inverse, linear, coupling, least = (
                terms[5 * j],
                terms[5 * j + 1],
                terms[5 * j + 2],
                terms[5 * j + 4],
            )
            if inverse == 0:
                continue
            total = _left_over(place, j, local, x, cross) - linear
            if coupling:
                coupled = multiply_add(-coupling, load(at(x, j * _HEIGHT), _VECTORS, None), coupled)
                total = multiply_add(-coupling, coupled, total)
            value = total * inverse
            value = where_less(value, least, zeros(x, _VECTORS), value)
            if coupling:
                coupled = multiply_add(coupling, value, coupled)
            store(at(x, j * _HEIGHT), value, None)


@helper
def _explain(pattern: Any, size: int, local: Any, x: Any, cross: Any, terms: Any, out: Any) -> None:
    """2 x . cross - x @ gram @ x, for each row."""
    total = zeros(x, _VECTORS)
    for place in range(size):
        j = pattern[place]
        value = load(at(x, j * _HEIGHT), _VECTORS, None)
        both = _left_over(place, j, local, x, cross) + load(at(cross, j * _HEIGHT), _VECTORS, None)
        total = multiply_add(value, multiply_add(-terms[5 * j + 3], value, both), total)
    store(out, total, None)


@helper
def _extrapolate_tile(
    pattern: Any, size: int, x: Any, before: Any, cross: Any, momentum: float, out: Any
) -> None:
    """Turn `before` into the extrapolated values, and add their products with `cross` to `out`."""
    total = load(out, _VECTORS, None)
    for place in range(size):
        offset = pattern[place] * _HEIGHT
        value = load(at(x, offset), _VECTORS, None)
        ahead = positive_part(multiply_add(momentum, value - load(at(before, offset), _VECTORS, None), value))
        store(at(before, offset), ahead, None)
        total = multiply_add(ahead, load(at(cross, offset), _VECTORS, None), total)
    store(out, total, None)


@threaded
def _update(
    part: int,
    parts: int,
    a_indptr: Array,
    a_indices: Array,
    a_data: Array,
    other_indptr: Array,
    other_indices: Array,
    other_data: Array,
    gram_indptr: Array,
    gram_indices: Array,
    gram_data: Array,
    old_indptr: Array,
    old_indices: Array,
    old_values: Array,
    old_unextrapolated: Array,
    terms: Array,
    sweeps: int,
    momentum: float,
    explained: Array,
    totals: Array,
    bounds: Array,
    starts: Array,
    counts: Array,
    indices: Array,
    values: Array,
) -> None:
    matrix = pointers(a_indptr, a_indices, a_data)
    other = pointers(other_indptr, other_indices, other_data)
    gram = pointers(gram_indptr, gram_indices, gram_data)
    k, entries = len(terms), len(gram_data) + 1
    floats, integers = np.zeros((3 * k + 2) * _HEIGHT + 16), np.zeros(4 * k + 2, np.int64)
    local_places, local_values = np.empty(entries, np.int64), np.empty(entries)
    x = scratch_start(pointer(floats))
    before, cross = at(x, k * _HEIGHT), at(x, 2 * k * _HEIGHT)
    overlaps, fitted = at(x, 3 * k * _HEIGHT), at(x, (3 * k + 1) * _HEIGHT)
    pattern = pointer(integers)
    inside, bitmap = at(pattern, k), at(pattern, 2 * k)
    local = (at(pattern, 3 * k + 1), pointer(local_places), pointer(local_values))
    nothing = zeros(x, _VECTORS)
    for chunk in range(part, len(bounds) - 1, parts):
        end, last = starts[chunk], starts[chunk + 1] - 1
        store(overlaps, nothing, None)
        for top in range(bounds[chunk], bounds[chunk + 1], _HEIGHT):
            height = min(_HEIGHT, bounds[chunk + 1] - top)
            for i in range(height):
                add_product_row(matrix, top + i, other, at(cross, i), _HEIGHT, bitmap)
                for entry in range(old_indptr[top + i], old_indptr[top + i + 1]):
                    j = pointer(old_indices)[entry]
                    x[j * _HEIGHT + i] = pointer(old_values)[entry]
                    before[j * _HEIGHT + i] = pointer(old_unextrapolated)[entry]
                    mark(bitmap, j)
            size = drain(bitmap, k // 64 + 1, pattern)
            _restrict(gram, pattern, size, inside, local)
            _sweep_tile(pattern, size, local, x, cross, pointer(terms), sweeps)
            if not sweeps:
                _explain(pattern, size, local, x, cross, pointer(terms), fitted)
            _extrapolate_tile(pattern, size, x, before, cross, momentum, overlaps)
            new_indices, ahead, plain = (
                pointer(indices),
                pointer(values),
                at(pointer(values), values.shape[1]),
            )
            for i in range(height):
                first = end
                for place in range(size):
                    j, slot = pattern[place], min(end, last)
                    new_indices[slot], ahead[slot], plain[slot] = (
                        j,
                        before[j * _HEIGHT + i],
                        x[j * _HEIGHT + i],
                    )
                    end += x[j * _HEIGHT + i] > 0
                counts[top + i + 1], explained[top + i] = end - first, fitted[i]
            for place in range(size):
                for tile in (x, before, cross):
                    store(at(tile, pattern[place] * _HEIGHT), nothing, None)
        totals[chunk] = 0
        for i in range(_HEIGHT):
            totals[chunk] += overlaps[i]
    # numba frees an array after its last use, which must follow the pointers'.
    floats[0] = integers[0] + local_places[0] + local_values[0]


def update_sparse(
    factor: SparseFactor, matrix: Csr, other: Csr, gram: Csr, terms: Array, sweeps: int, momentum: float
) -> Update:
    """Sweep against cross = matrix @ other, then go on by `momentum` times the change since last time.

    `terms` (k x 5) has, for each component, the inverse of its whole diagonal entry (0 holds it still),
    the linear and coupling shifts of the penalties, its entry on the diagonal of `gram`, and the
    least value that is not taken for zero.
    """
    rows, k = len(factor.indptr) - 1, len(terms)
    bounds = chunk_bounds(matrix[0])
    room = np.minimum(np.diff(bounds) * k, 2 * np.diff(factor.indptr[bounds]) + 4 * np.diff(bounds) + k)
    explained, totals = np.empty(rows), np.empty(len(room))
    work = 64 * (len(matrix[1]) + sweeps * len(factor.indices))
    inputs = (*matrix, *other, *gram, *factor, terms, sweeps, momentum, explained, totals, bounds)
    indptr, indices, values = build_rows(lambda *out: _update(work, *inputs, *out), bounds, room, 2)
    return Update(SparseFactor(indptr, indices, values[0], values[1]), float(totals.sum()), explained)
