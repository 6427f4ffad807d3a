"""Cutting a CSR matrix into the blocks of a process grid, and moving a factor's rows into and out of one."""

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.csr import Csr
from mpinmf.kernels.jit import kernel

# So many sums stay in the first-level cache.
_STRETCH = 2048


@kernel
def _count(indptr: Array, indices: Array, first: Array, step: Array, group: Array, lengths: Array) -> None:
    for row in range(len(first)):
        base, stride = first[row], step[row]
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            lengths[np.uint64(base + stride * group[np.uint32(indices[entry])])] += 1


@kernel
def _fill(
    matrix: Csr,
    first: Array,
    step: Array,
    group: Array,
    place: Array,
    ends: Array,
    columns: Array,
    values: Array,
) -> None:
    indptr, indices, data = matrix
    for row in range(len(first)):
        base, stride = first[row], step[row]
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            column = np.uint32(indices[entry])
            target = np.uint64(base + stride * group[column])
            at = np.uint64(ends[target])
            columns[at], values[at] = place[column], data[entry]
            ends[target] += 1


@kernel
def _number(groups: Array, sizes: Array, places: Array) -> None:
    for index in range(len(groups)):
        places[index] = sizes[groups[index]]
        sizes[groups[index]] += 1


def places_in_groups(groups: Array, count: int) -> tuple[Array, Array]:
    """For each item, how many of its group come before it; and the size of each of the `count` groups."""
    places, sizes = np.empty(len(groups), np.int32), np.zeros(count, np.int64)
    _number(groups, sizes, places)
    return places, sizes


def cut_blocks(matrix: Csr, row_groups: Array, column_groups: Array, grid: tuple[int, int]) -> Csr:
    """Blocks (0, 0), (0, 1) and so on, one under another, given each row's and column's group as int32.

    Rows and columns keep their order, and each block numbers its columns from 0.
    """
    indptr, indices, data = matrix
    row_places, heights = places_in_groups(row_groups, grid[0])
    first = ((heights.cumsum() - heights) * grid[1])[row_groups] + row_places
    step, offsets = heights[row_groups], np.zeros(len(row_groups) * grid[1] + 1, np.int64)
    _count(indptr, indices, first, step, column_groups, offsets[1:])
    np.cumsum(offsets, out=offsets)
    columns, values = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], data.dtype)
    places = places_in_groups(column_groups, grid[1])[0]
    _fill(matrix, first, step, column_groups, places, offsets[:-1].copy(), columns, values)
    return offsets, columns, values


@kernel
def put_rows(source: Array, places: Array, target: Array, adds: bool) -> None:
    """target[places] = source, or += with places that may repeat."""
    for row in range(len(places)):
        given, found = source[row], target[places[row]]
        if adds:
            for column in range(len(given)):
                found[column] += given[column]
        else:
            for column in range(len(given)):
                found[column] = given[column]


@kernel
def sum_rows(terms: Array, first: int, out: Array) -> None:
    """Put in `out` the rows from `first` on of a sum of factors, each of which is one row of `terms`."""
    start, flat = first * out.shape[1], out.reshape(out.size)
    for left in range(0, len(flat), _STRETCH):
        total = flat[left : left + _STRETCH]
        total[:] = 0
        for term in range(len(terms)):
            added = terms[term, start + left :]
            for index in range(len(total)):
                total[index] += added[index]
