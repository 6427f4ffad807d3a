"""The one message that a rank sends to each other one when a sparse factor has changed.

It is float64 throughout: a header, then the figures that all ranks add up, news of which components a rank
wants, the Gram entries among the components that the receiver wants, and the rows that it borrows.
"""

import numpy as np

from mpinmf.arrays import Array
from mpinmf.kernels.csr import Csr
from mpinmf.kernels.jit import kernel
from mpinmf.kernels.sparse_tiles import HEIGHT

HEADER = 2
"""A message's length, and whether the round must be repeated: for want of room, or of Gram entries."""
NO_ROOM, UNFORESEEN = 2, 1


@kernel
def _news(
    starts: Array,
    words: Array,
    lent: Array,
    bounds: Array,
    borrowed: Csr,
    filled: Array,
    rank: int,
    wanted: Array,
) -> tuple[Array, bool]:
    """The (rank, component) pairs that `wanted` lacks, and whether one of them is needed already.

    All components of a tile with a lent row count, since they are likely to reach that row soon.
    """
    found = [(rank, j) for j in filled if not wanted[rank, j]]
    is_late = len(found) > 0
    seen = np.full(wanted.shape[1], -1, np.int32)
    for other in range(len(wanted)):
        for entry in range(borrowed[0][bounds[other]], borrowed[0][bounds[other + 1]]):
            is_late |= not wanted[other, borrowed[1][entry]]
        for row in range(bounds[other], bounds[other + 1]):
            if row == bounds[other] or lent[row] // HEIGHT != lent[row - 1] // HEIGHT:
                start = starts[lent[row] // HEIGHT]
                for j in words[start + 1 : start + 1 + 2 * words[start] : 2]:
                    if not wanted[other, j] and seen[j] != other:
                        found.append((other, j))
                        seen[j] = other
    pairs = np.empty(2 * len(found))
    for index, (other, j) in enumerate(found):
        pairs[2 * index], pairs[2 * index + 1] = other, j
    return pairs, is_late


@kernel
def write_messages(
    tiles: tuple[Array, Array],
    lent: Array,
    bounds: Array,
    borrowed: Csr,
    gram: Csr,
    figures: Array,
    rank: int,
    wanted: Array,
    room: Array,
) -> tuple[Array, Array]:
    """The messages, cut or padded to their `room`, and their true lengths.

    Rank r borrows the rows lent[bounds[r]:bounds[r + 1]], which `borrowed` has. `wanted` is (ranks, k) bool;
    if it has no rows, every rank gets all of `gram`.
    """
    (indptr, indices, data), ranks, is_whole = gram, len(room), len(wanted) == 0
    filled = np.array([row for row in range(len(indptr) - 1) if indptr[row + 1] > indptr[row]], np.int64)
    news, is_late = _news(
        tiles[0], tiles[1], lent, bounds, borrowed, filled[: 0 if is_whole else len(filled)], rank, wanted
    )
    line = np.empty(
        HEADER + 4 + 2 * len(figures) + len(news) + 3 * len(data) + len(lent) + 2 * len(borrowed[1])
    )
    common = HEADER + 1
    for place in range(len(figures)):
        if figures[place]:
            line[common], line[common + 1] = place, figures[place]
            common += 2
    line[HEADER], line[common] = common, len(news)
    for place in range(len(news)):
        line[common + 1 + place] = news[place]
    common += 1 + len(news)

    out, lengths, top = np.zeros(room.sum()), np.empty(ranks, np.int64), 0
    verdict = UNFORESEEN * is_late
    for other in range(ranks):
        end = common + 1
        for row in filled:
            if is_whole or wanted[other, row]:
                for entry in range(indptr[row], indptr[row + 1]):
                    if is_whole or wanted[other, indices[entry]]:
                        line[end], line[end + 1], line[end + 2] = row, indices[entry], data[entry]
                        end += 3
        line[common] = end
        for row in range(bounds[other], bounds[other + 1]):
            line[end] = borrowed[0][row + 1] - borrowed[0][row]
            end += 1
            for entry in range(borrowed[0][row], borrowed[0][row + 1]):
                line[end], line[end + 1] = borrowed[1][entry], borrowed[2][entry]
                end += 2
        lengths[other] = line[0] = end
        verdict = NO_ROOM if end > room[other] else verdict
        for place in range(min(end, room[other])):
            out[top + place] = line[place]
        top += room[other]
    top = 0
    for other in range(ranks):
        out[top + 1], top = verdict, top + room[other]
    return out, lengths


@kernel
def read_headers(messages: Array, room: Array, lengths: Array) -> int:
    """Fill in the messages' true lengths, and return the worst that a sender had to say."""
    top = verdict = 0
    for other in range(len(room)):
        lengths[other], verdict, top = messages[top], max(verdict, int(messages[top + 1])), top + room[other]
    return verdict


@kernel
def read_messages(
    messages: Array, room: Array, figures: Array, wanted: Array
) -> tuple[Array, Array, Csr, int]:
    """Add to `figures` in the order of the ranks, and to `wanted`.

    Returns the Gram entries as `add_up` takes them, the borrowed rows, and how much news there was.
    """
    places, values = np.empty((len(messages) // 3, 2), np.int32), np.empty(len(messages) // 3)
    indptr, indices = np.empty(len(messages), np.int64), np.empty(len(messages) // 2, np.int32)
    data = np.empty(len(messages) // 2)
    top = count = rows = entries = news = indptr[0] = 0
    for other in range(len(room)):
        line, top = messages[top : top + room[other]], top + room[other]
        at = int(line[HEADER])
        for place in range(HEADER + 1, at, 2):
            figures[int(line[place])] += line[place + 1]
        for place in range(at + 1, at + 1 + int(line[at]), 2):
            wanted[int(line[place]), int(line[place + 1])] = True
            news += 1
        at += 1 + int(line[at])
        for place in range(at + 1, int(line[at]), 3):
            places[count, 0], places[count, 1], values[count] = line[place], line[place + 1], line[place + 2]
            count += 1
        at = int(line[at])
        while at < line[0]:
            for place in range(at + 1, at + 1 + 2 * int(line[at]), 2):
                indices[entries], data[entries] = line[place], line[place + 1]
                entries += 1
            rows, at = rows + 1, at + 1 + 2 * int(line[at])
            indptr[rows] = entries
    return places[:count], values[:count], (indptr[: rows + 1], indices[:entries], data[:entries]), news
