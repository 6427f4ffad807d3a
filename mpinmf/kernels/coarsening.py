"""Loops over one rank's vertices of a spread graph, whose results do not depend on the order of the edges.

The vertices are numbered from `first`, their neighbours from 0, and `label` covers the neighbours.
"""

import numpy as np
from numba import uint32, uint64

from mpinmf.arrays import Array
from mpinmf.kernels.csr import Csr
from mpinmf.kernels.jit import inlined, kernel


@inlined
def _luck(vertex: int) -> int:
    """A bijection of the 32-bit integers that scatters neighbouring ones: multiplications and xorshifts."""
    word = uint32(uint32(vertex + 1) * uint32(0x9E3779B1))
    word = uint32(uint32(word ^ (word >> uint32(15))) * uint32(0x85EBCA6B))
    return uint32(word ^ (word >> uint32(13)))


@kernel
def choose_seeds(
    offsets: Array, neighbours: Array, first: int, base: int, size: Array, target: float
) -> Array:
    """A vertex's own number if it is a seed, or else -1. `base` is added to the neighbours' numbers.

    Seeds are luckier than all their neighbours, as in a round of Luby's independent set, or are drawn
    with the probability size / target.
    """
    label = np.empty(len(size), np.int32)
    for vertex in range(len(size)):
        own, least = _luck(first + vertex), uint32(0xFFFFFFFF)
        for edge in range(uint64(offsets[vertex]), uint64(offsets[vertex + 1])):
            least = min(least, _luck(base + neighbours[edge]))
        label[vertex] = first + vertex if own < least or own * target < size[vertex] * 2.0**32 else -1
    return label


@kernel
def join_strongest(offsets: Array, neighbours: Array, weights: Array, label: Array, own: Array) -> None:
    """Give each vertex whose `own` label is -1 that of the labelled neighbour with the heaviest edge."""
    for vertex in range(len(own)):
        if own[vertex] < 0:
            best = -1
            for edge in range(uint64(offsets[vertex]), uint64(offsets[vertex + 1])):
                # A label of -1 makes the whole key -1.
                best = max(
                    best,
                    np.int64(weights[edge] if len(weights) else 0) << 32 | label[uint32(neighbours[edge])],
                )
            own[vertex] = np.int32(best)


@kernel
def join_majority(offsets: Array, neighbours: Array, label: Array, own: Array, votes: Array) -> None:
    """Give each vertex the label that most neighbours have, keeping its `own` in a tie. `votes` are zeros."""
    for vertex in range(len(own)):
        first, last = uint64(offsets[vertex]), uint64(offsets[vertex + 1])
        best, most = own[vertex], 0
        for edge in range(first, last):
            most += label[uint32(neighbours[edge])] == best
        if 2 * most < last - first:
            for edge in range(first, last):
                votes[label[neighbours[edge]]] += 1
            for edge in range(first, last):
                other = label[neighbours[edge]]
                if votes[other] > most or (votes[other] == most and best != own[vertex] and other < best):
                    best, most = other, votes[other]
                votes[other] = 0
            own[vertex] = best


@kernel
def labels_met(offsets: Array, neighbours: Array, label: Array, seen: Array) -> Csr:
    """A row for each vertex with its neighbours' distinct labels. `seen` has -1 for each label."""
    indptr, met, end = np.zeros(len(offsets), np.int64), np.empty(len(neighbours) + 1, np.int32), 0
    for vertex in range(len(offsets) - 1):
        for edge in range(uint64(offsets[vertex]), uint64(offsets[vertex + 1])):
            met[uint64(end)] = other = label[uint32(neighbours[edge])]
            end += seen[uint32(other)] != vertex
            seen[uint32(other)] = vertex
        indptr[vertex + 1] = end
    return indptr, met[:end], np.zeros(end, np.int8)


@kernel
def renumber(label: Array, numbers: Array) -> int:
    """Number the labels from 0 in their order, in place, and return their count. `numbers` are zeros."""
    for vertex in range(len(label)):
        numbers[uint32(label[vertex])] = 1
    count = 0
    for old in range(len(numbers)):
        numbers[old], count = count, count + numbers[old]
    for vertex in range(len(label)):
        label[vertex] = numbers[uint32(label[vertex])]
    return count


@kernel
def induce_part(graph: Csr, members: Array, part: Array, place: Array) -> Csr:
    """The weighted graph on the ascending `members` of one `part`. `place` is scratch for each vertex."""
    offsets, neighbours, weights = graph
    room = 1
    for index, vertex in enumerate(members):
        place[vertex] = index
        room += offsets[vertex + 1] - offsets[vertex]
    indptr, end = np.zeros(len(members) + 1, np.int64), 0
    indices, data = np.empty(room, np.int32), np.empty(room, np.int32)
    for index, vertex in enumerate(members):
        for edge in range(offsets[vertex], offsets[vertex + 1]):
            indices[end], data[end] = place[neighbours[edge]], weights[edge]
            end += part[neighbours[edge]] == part[vertex]
        indptr[index + 1] = end
    return indptr, indices[:end], data[:end]


@kernel
def count_columns(indices: Array, counts: Array) -> int:
    """Add to each column's count, and return the largest."""
    most = 0
    for column in indices:
        counts[uint32(column)] += 1
        most = max(most, counts[uint32(column)])
    return most


@kernel
def reached_bits(indptr: Array, indices: Array, bits: Array) -> Array:
    """For each row, the union of its columns' `bits`."""
    reached = np.empty(len(indptr) - 1, np.uint8)
    for row in range(len(reached)):
        union = 0
        for entry in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            union |= bits[uint32(indices[entry])]
        reached[row] = union
    return reached
