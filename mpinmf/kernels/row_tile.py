"""One row's own problem: the other factor's rows that its entries meet, gathered and transposed.

A tile has one line per component and one column per entry, so that vectors run along the entries and any
number of steps can follow one gather. Lines are `width` long, a whole number of vectors, and end in zeros.
Long sums have a spare that takes every other term, so that no multiply-add waits for the last.
"""

from typing import Any, NamedTuple

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.csr import Csr
from mpinmf.kernels.jit import helper, inlined
from mpinmf.kernels.simd import (
    at,
    lane_sum,
    lanes,
    load,
    multiply_add,
    pointer,
    prefetch,
    store,
    transpose_square,
    zeros,
)

_LOOK_AHEAD = 16
LEAST_SHARE = 0.25
"""Momentum leaves an entry at least this share of itself, so it never makes W H zero."""


class Steps(NamedTuple):
    """What to do to each row. With neither kind of step, a kernel only measures."""

    multiplicative: int = 0
    sweeps: int = 0
    """Of coordinate descent, after the multiplicative steps."""
    settled: float = 0.0
    """A row's sweeps end once one changes its fit by no more than this share."""
    held: int = 0
    """How many components, from the first, stand still."""
    momentum: float = -1.0
    """Unless negative, how far a row is carried on past its last unextrapolated value, which is renewed."""
    signed: bool = False
    """Whether the other factor or the data may be negative."""


class Terms(NamedTuple):
    """Adds linear . x + diagonal . x^2 / 2 + (coupling . x)^2 / 2 to the objective of each row x.

    `linear` and `diagonal` have a row for each row of the factor, or one for all.
    """

    linear: Array
    diagonal: Array
    coupling: Array


def run_rows(kernel: Any, matrix: Csr, factor: Array, terms: Terms, steps: Steps, *rest: Any) -> None:
    """Call a `threaded` row update, which can take no tuples.

    It is given the parts of `matrix`, `factor`, the parts of `terms`, a plan for `unpack`, and the `rest`.
    """
    rows, k = factor.shape
    work = 4 * k * (len(matrix[2]) + 8 * rows) * (2 + steps.multiplicative + steps.sweeps)
    # The longest row's tile, three more lines and a square.
    room = (k + 19) * (int(np.diff(matrix[0]).max(initial=0)) + 32)
    kernel(work, *matrix, factor, *terms, np.array([*steps, room], float), *rest)


@inlined
def unpack(plan: Array) -> tuple[Steps, int]:
    """The steps, and how many numbers of scratch a thread needs."""
    return Steps(int(plan[0]), int(plan[1]), plan[2], int(plan[3]), plan[4], plan[5] != 0), int(plan[6])


@inlined
def vector(line: Any, place: int) -> Any:
    return load(at(line, place), 1, None)


@inlined
def terms_of(linear: Array, diagonal: Array, coupling: Array, row: int) -> Any:
    """Pointers to one row's terms."""
    k = len(coupling)
    return (
        at(pointer(linear), min(row, len(linear) - 1) * k),
        at(pointer(diagonal), min(row, len(diagonal) - 1) * k),
        pointer(coupling),
    )


@inlined
def gather_row(matrix: Csr, i: int, other: Array, factor: Array, values: Any) -> Any:
    """Row i of `factor`, k, the tile, a line of the entries' values, two spare lines, and `width`.

    The lines and the tile lie in the scratch behind `values`.
    """
    indptr, indices, data = matrix
    k, step = factor.shape[1], lanes(values)
    first, count = indptr[i], indptr[i + 1] - indptr[i]
    width = -(-count // step) * step
    entries = (at(pointer(indices), first), at(pointer(data), first), count, len(data) - first)
    tile = _gather_tile(*entries, pointer(other), k, values, width)
    return at(pointer(factor), i * k), k, tile, values, at(values, width), at(values, 2 * width), width


@helper
def _gather_tile(
    indices: Any, data: Any, count: int, ahead: int, other: Any, k: int, values: Any, width: int
) -> Any:
    step = lanes(other)
    tile = at(values, 3 * width)
    square = at(tile, (k + step) * width)
    for first in range(0, count, step):
        store(at(values, first), load(at(data, first), 1, count - first), None)
        for left in range(0, k, step):
            for lane in range(step):
                entry = first + lane
                prefetch(at(other, np.int64(indices[min(entry + _LOOK_AHEAD, ahead - 1)]) * k + left))
                source = at(other, np.int64(indices[min(entry, count - 1)]) * k + left)
                store(at(square, lane * step), load(source, 1, min(k - left, step) * (entry < count)), None)
            transpose_square(square, step, at(tile, left * width + first), width)
    return tile


@helper
def predict(tile: Any, x: Any, k: int, fitted: Any, width: int) -> None:
    """W H at the row's entries."""
    for place in range(0, width, lanes(tile)):
        total = spare = zeros(tile, 1)
        for j in range(k):
            total, spare = spare, multiply_add(x[j], vector(tile, j * width + place), total)
        store(at(fitted, place), total + spare, None)


@inlined
def dot(left: Any, right: Any, width: int) -> float:
    total = spare = zeros(left, 1)
    for place in range(0, width, lanes(left)):
        total, spare = spare, multiply_add(vector(left, place), vector(right, place), total)
    return lane_sum(total + spare)


@inlined
def short_dot(left: Any, right: Any, k: int) -> float:
    total = 0.0
    for j in range(k):
        total += np.float64(left[j]) * right[j]
    return total


@helper
def carry_on(x: Any, previous: Any, k: int, momentum: float) -> None:
    """Extrapolate the row x, and leave in `previous` what it was. See `Steps.momentum`."""
    for j in range(k if momentum >= 0 else 0):
        plain = x[j]
        x[j] = max(plain + momentum * (plain - previous[j]), LEAST_SHARE * plain)
        previous[j] = plain
