"""Putting the rows of CSR matrices in other places and orders."""

import numpy as np
from numba import uint32, uint64

from mpinmf.arrays import Array
from mpinmf.kernels.csr import Csr
from mpinmf.kernels.jit import helper, kernel
from mpinmf.kernels.sparse_tiles import HEIGHT


@kernel
def _join(matrix: Csr, targets: Array, ends: Array, new_indices: Array, new_data: Array) -> None:
    indptr, indices, data = matrix
    for row in range(len(targets)):
        ends[uint32(targets[row]) + 2] += indptr[row + 1] - indptr[row]
    for row in range(2, len(ends)):
        ends[row] += ends[row - 1]
    for row in range(len(targets)):
        first, end = uint64(indptr[row]), uint64(ends[uint32(targets[row]) + 1])
        for step in range(uint64(indptr[row + 1]) - first):
            new_indices[end + step], new_data[end + step] = indices[first + step], data[first + step]
        ends[uint32(targets[row]) + 1] += indptr[row + 1] - indptr[row]


def join_rows(matrix: Csr, targets: Array, count: int) -> Csr:
    """`count` rows, each with the entries of all rows that have it for their target, in turn."""
    ends, entries = np.zeros(count + 2, np.int64), matrix[0][-1]
    indices, data = np.empty(entries, np.int32), np.empty(entries, matrix[2].dtype)
    _join(matrix, targets.astype(np.int32, copy=False), ends, indices, data)
    return ends[:-1], indices, data


@kernel
def cut_fronts(
    matrix: Csr, top: int, fronts: tuple[Array, Array, Array, Array], leaves: Array, where: Array, room: int
) -> tuple[Csr, Array]:
    """What a canonical matrix's rows, numbered from `top`, have of the fronts of these leaves.

    Returns rows with the fronts' own column numbers, and their places among all rows of those fronts.
    It keeps no more than `room` entries. `fronts` are the offsets and indices of a tree's rows and of its
    columns. `where` is scratch of -1 for each column.
    """
    (indptr, indices, data), (row_offsets, rows, column_offsets, columns) = matrix, fronts
    spans = np.empty((len(leaves), 2), np.int64)
    for i, leaf in enumerate(leaves):
        for side in range(2):
            spans[i, side] = _search(
                rows, row_offsets[leaf], row_offsets[leaf + 1], top + side * (len(indptr) - 1)
            )
    count = (spans[:, 1] - spans[:, 0]).sum()
    offsets, places = np.zeros(count + 1, np.int64), np.empty(count, np.int32)
    new_indices, new_data = np.empty(room + 1, np.int32), np.empty(room + 1, data.dtype)
    end = done = base = 0
    for i, leaf in enumerate(leaves):
        left, width = column_offsets[leaf], column_offsets[leaf + 1] - column_offsets[leaf]
        for place in range(left, left + width * (spans[i, 1] > spans[i, 0])):
            where[uint32(columns[uint64(place)])] = place
        for place in range(spans[i, 0], spans[i, 1]):
            entry, stop = indptr[rows[place] - top], indptr[rows[place] - top + 1]
            if stop - entry > 16 * width:
                # A row shared by many fronts can be far longer than one is wide: so search it.
                for j in range(width):
                    entry = min(_search(indices, entry, stop, columns[left + j]), stop - 1)
                    new_indices[end], new_data[end] = j, data[entry]
                    end += indices[entry] == columns[left + j] and end < room
            else:
                for position in range(uint64(entry), uint64(stop)):
                    j = where[uint32(indices[position])] - left
                    new_indices[uint64(end)], new_data[uint64(end)] = j, data[position]
                    end += (uint64(j) < uint64(width)) & (end < room)
            offsets[done + 1], places[done] = end, base + place - row_offsets[leaf]
            done += 1
        base += row_offsets[leaf + 1] - row_offsets[leaf]
    return (offsets, new_indices[:end], new_data[:end]), places


@helper
def _search(ascending: Array, low: int, high: int, value: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low


@kernel
def last_holders(offsets: Array, indices: Array, holder: Array) -> Array:
    """Put each index's last list in `holder`, which starts as -1. Returns how many each list got."""
    counts = np.zeros(len(offsets) - 1, np.int64)
    for which in range(len(counts) - 1, -1, -1):
        count = 0
        for place in range(uint64(offsets[which]), uint64(offsets[which + 1])):
            before = holder[uint32(indices[place])]
            count += before < 0
            holder[uint32(indices[place])] = max(before, which)
        counts[which] = count
    return counts


@kernel
def ball_order(matrix: Csr, transpose: Csr, waiting: Array, first: int) -> Array:
    """The rows that are `waiting`, in an order that makes compact tiles if it is numbered from `first`.

    Each tile grows by breadth-first search from beside the earliest row that still has a neighbour left.
    """
    (indptr, indices, _), (ends, rows, _) = matrix, transpose
    order, cursors = np.empty(waiting.sum(), np.int32), ends.copy()
    end = earliest = nearest = fresh = 0
    while end < len(order):
        limit = min(len(order), end + HEIGHT - (first + end) % HEIGHT)
        if nearest < end:
            row, nearest = order[nearest], nearest + 1
        elif earliest < end:
            row, limit = order[earliest], end + 1
        else:
            while not waiting[fresh]:
                fresh += 1
            order[end], waiting[fresh], end = fresh, False, end + 1
            continue
        for entry in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            column = uint32(indices[entry])
            cursor, stop = cursors[column], ends[column + 1]
            while cursor < stop and end < limit:
                other = uint32(rows[uint64(cursor)])
                order[uint64(end)] = other
                end += waiting[other]
                waiting[other], cursor = False, cursor + 1
            cursors[column] = cursor
        if end < limit and row == order[earliest]:
            earliest += 1
        if end == limit and (first + end) % HEIGHT == 0:
            nearest = end
    return order


@kernel
def positive_entries(dense: Array, first: int) -> Csr:
    """A dense matrix in CSR form, with its columns numbered from `first`."""
    room = 1
    for value in dense.ravel():
        room += value > 0
    indptr, end = np.zeros(len(dense) + 1, np.int64), uint64(0)
    indices, data = np.empty(room, np.int32), np.empty(room, dense.dtype)
    for row in range(len(dense)):
        for j in range(dense.shape[1]):
            indices[end], data[end] = first + j, dense[row, j]
            end += uint64(dense[row, j] > 0)
        indptr[row + 1] = end
    return indptr, indices[:-1], data[:-1]


@kernel
def entries_by_owner(indptr: Array, indices: Array, top: int, width: int, ranks: int) -> tuple[Array, Array]:
    """Each entry as column * 2^32 + row, grouped by ranks that own `width` columns each; and their counts."""
    counts, pairs, scale = np.zeros(ranks, np.int64), np.empty(indptr[-1], np.int64), 1 / width
    for entry in range(uint64(len(pairs))):
        counts[uint32((indices[entry] + 0.5) * scale)] += 1
    ends = counts.cumsum() - counts
    for row in range(len(indptr) - 1):
        for entry in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            owner = uint32((indices[entry] + 0.5) * scale)
            pairs[uint64(ends[owner])] = np.int64(indices[entry]) << 32 | top + row
            ends[owner] += 1
    return pairs, counts


@kernel
def sort_entries(pairs: Array, first: int, last: int) -> tuple[Array, Array]:
    """The offsets and the rows of the columns `first` to `last`, given what `entries_by_owner` made."""
    ends, rows = np.zeros(last - first + 2, np.int64), np.empty(len(pairs), np.int32)
    for pair in pairs:
        ends[uint64((pair >> 32) - first + 2)] += 1
    for column in range(2, len(ends)):
        ends[column] += ends[column - 1]
    for pair in pairs:
        column = uint64((pair >> 32) - first + 1)
        rows[uint64(ends[column])] = pair & 0xFFFFFFFF
        ends[column] += 1
    return ends[:-1], rows
